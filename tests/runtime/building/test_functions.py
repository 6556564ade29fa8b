"""Tracing as a user sees it. What the graphs compute is tested in `savedmodel/exporting`."""

import operator
import subprocess
import sys
import traceback

import numpy as np
import pytest

from tensorferry.runtime import Table, Variable, cond, function, raw_ops, while_loop

COUNT = Variable([0, 0], "count")
WORDS = Table(["a"], [1], 0)
MATRIX = np.ones((4, 2), np.float32)

MISTAKES = [
    (
        lambda x: x @ MATRIX,
        ValueError,
        r"MatMul\(float32\[\?, 3\], float32\[4, 2\]\): the inner sizes 3 and 4",
    ),
    (lambda x: x + MATRIX, ValueError, "do not broadcast"),
    (lambda x: x + np.ones(3), TypeError, "must be float32, not float64; convert it with `astype`"),
    (lambda x: x.astype("int32") * 0.5, TypeError, "int32 is wanted, not float32"),
    (lambda x: x.astype("uint8") + 256, TypeError, "uint8 cannot represent 256"),
    (lambda x: x[:, 3], ValueError, "the index 3 is outside"),
    (lambda x: x[x > 0], TypeError, "'Tindices' cannot be bool"),
    (lambda x: x[:, [0, 1]], TypeError, "is not one integer"),
    (lambda x: x if x[0, 0] > 0 else -x, TypeError, "`cond` and `while_loop` in place of"),
    (lambda x: list(x), TypeError, "is not known"),
    (lambda x: np.asarray(COUNT), TypeError, "has no value while it is traced"),
    (lambda x: raw_ops.AsString(x) == "a", TypeError, "write b'a'"),
    (lambda x: raw_ops.AsString(x) == np.array(["a"]), TypeError, "the array holds `str`"),
    (lambda x: raw_ops.AsString(x) + b"a\0", TypeError, "would drop the zero bytes"),
    (lambda x: ~(raw_ops.AsString(x)[0, 0] == b"a"), TypeError, "`~True` is -2"),
    (lambda x: ~((raw_ops.AsString(x[0, 0]) + b"a" != b"b") | False), TypeError, "`~True` is -2"),
    (lambda x: ~operator.eq(*raw_ops.AsString(x[0, :2])), TypeError, "`~True` is -2"),
    (lambda x: x // x.astype("float16"), TypeError, "must be float32, not float16"),
    (lambda x: x - [0.5, 0.4, 0.3], TypeError, r"write np.array\(\[...\], 'float32'\)"),
    (lambda x: (1, 2, 3) / x, TypeError, "A tuple has no dtype"),
    (lambda x: operator.itruediv(x, 255), TypeError, "never changed in place"),
    (lambda x: operator.iadd(COUNT, 1), TypeError, "`assign` a variable"),
    (lambda x: raw_ops.Sum(x, 2), ValueError, "out of bounds"),
    (lambda x: raw_ops.Sqrt(x > 0), TypeError, "'T' cannot be bool"),
    (lambda x: raw_ops.Matmul(x, x), AttributeError, "the nearest are .*'MatMul'"),
    (lambda x: raw_ops.MatMul(x), TypeError, r"takes the inputs \['a', 'b'\]"),
    (lambda x: raw_ops.MatMul(x, x, flip=True), TypeError, "'flip' is none of its inputs"),
    (lambda x: raw_ops.MatMul(x, x, transpose_b="no"), TypeError, "must be a bool"),
    (lambda x: raw_ops.Cast(x), TypeError, "the attribute 'DstT' is missing"),
    (lambda x: raw_ops.ConcatV2([x], 0), ValueError, "'N' must be at least 2"),
    (lambda x: raw_ops.MirrorPad(x, [[0, 0], [1, 1]], mode="WRAP"), ValueError, "cannot be 'WRAP'"),
    (lambda x: raw_ops.TopK(x, k=1), ValueError, "does not accept it in a new graph"),
    (lambda x: raw_ops.While([x]), ValueError, "not called by name"),
    (lambda x: raw_ops.LookupTableInsertV2(WORDS, ["b"], [2]), ValueError, "cannot be changed"),
    (lambda x: WORDS.lookup(x), TypeError, "must be string, not float32"),
    (lambda x: COUNT.assign([1, 2, 3]), ValueError, "do not match"),
    (lambda x: COUNT.assign(x[0, :2]), TypeError, "must be int32"),
    (lambda x: Variable(0, "late"), ValueError, "outside the function"),
    (lambda x: cond(x > 0, lambda: x, lambda: -x), ValueError, r"the predicate as bool\[\]"),
    (lambda x: cond(True, lambda: x, lambda: 0), TypeError, "the same dtypes"),
    (lambda x: cond(True, lambda: {"a": x}, lambda: {"b": x}), TypeError, "the same structure"),
    (lambda x: while_loop(lambda y: True, lambda y: y > 0, [x]), TypeError, "the same dtypes"),
]


@pytest.mark.parametrize(("fn", "kind", "message"), MISTAKES)
def test_a_mistake_is_raised_at_the_users_line(fn, kind, message):
    with pytest.raises(kind, match=message) as caught:
        function(fn, ["float32[?, 3]"])
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.filename, last.lineno) == (__file__, fn.__code__.co_firstlineno)
    assert raw_ops.Neg(1) == -1  # The failed trace has ended.


def test_a_tensor_cannot_leave_its_function():
    escaped = []

    def leaky(x):
        cond(x > 0, lambda: escaped.append(x + 1), lambda: None)
        return escaped[0] * 2

    with pytest.raises(ValueError, match="'if_true' is used outside it"):
        function(leaky, ["int32[]"])
    with pytest.raises(ValueError, match="used after tracing"):
        escaped[0] + 1


@pytest.mark.parametrize("spec", ["float[3]", "float32", "float32[-1]", "float32[3,,]", (3, 4), None])
def test_a_bad_spec(spec):
    with pytest.raises(TypeError, match="such as 'float32"):
        function(lambda x: x, [spec])


def test_an_eager_call_converts_and_checks_its_inputs():
    scale = function(lambda x, by: x * by, {"x": np.zeros(2, np.float64), "by": "float64[]"})
    assert scale([1, 0.1], by=3).tolist() == [3, 0.1 * 3]
    with pytest.raises(ValueError, match=r"the input 'x' as float64\[2\]"):
        scale([1, 2, 3], 3)
    with pytest.raises(TypeError, match="each once"):
        scale([1, 2], x=3)


def test_a_loop_forgets_the_sizes_that_it_changes():
    def grow(x):
        return while_loop(
            lambda a, b: raw_ops.Size(a) < 9, lambda a, b: (raw_ops.ConcatV2([a, a], 0), a), [x, x]
        )

    assert repr(function(grow, ["int32[1, 2]"])).endswith("(int32[?, 2], int32[?, 2])>")


def test_a_registered_op_is_available_by_name(define):
    define(
        "Halves", lambda x: (x[: len(x) // 2], x.sum(dtype=np.float64)), outputs=("head", "total"), host=True
    )
    halves = function(lambda x: raw_ops.Halves(x), ["int32[?]"])
    assert repr(halves).endswith("(int32[...], float64[...])>")
    assert halves([1, 2])[1] == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Variable(0, "a b"), "name is like"),
        (lambda: Table(["a", "a"], [1, 2], 0), "two values"),
        (lambda: Table(["a"], [1, 2], 0), "one length"),
        (lambda: Table([], [], 0), "above 0"),
        (lambda: Table([1.5], [1], 0), "no table from float32 to int64"),
        (lambda: Table(["a"], [1], "none"), "int64 is wanted"),
        (lambda: Table.from_asset("../words.txt", b"a\n"), "plain file name"),
        (lambda: Table.from_asset("words.txt", "/data/words.txt"), "read the file first"),
        (lambda: Table.from_asset("words.txt", b"a\n\nb\n"), "line 2 is empty"),
        (lambda: Table.from_asset("a.txt", b"a\n", values=1), "line 1 has 1 columns"),
        (lambda: Table.from_asset("a.txt", b"a\n", keys=-1), "a column's index from 0"),
        (lambda: Table.from_asset("a.txt", b"a\n", values="line"), "string is wanted"),
        (lambda: Table.from_asset("a.txt", b"a\t1\n", False, values=1), "cannot read a column as bool"),
        (lambda: Table.from_asset("a.txt", b"a\n", delimiter=", "), "one ASCII character"),
    ],
)
def test_a_bad_variable_or_table(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_loading_a_model_does_not_import_the_builder():
    script = "import sys, tensorferry.savedmodel; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if ".building." in name or ".exporting" in name] == [
        "tensorferry.runtime.building.context"
    ]
