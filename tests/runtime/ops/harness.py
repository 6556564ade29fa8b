"""Seeded differential tests against `tf.raw_ops`.

A family's test module lists `CASES` and sets `test_matches_tensorflow = differential(CASES)`.
"""

import inspect
import zlib
from collections import Counter

import numpy as np
import pytest

from tensorferry.proto import graph_pb2
from tensorferry.runtime import attributes, execute, registry
from tensorferry.runtime.values import as_tensor
from tests.runtime.ops import on_jax

ENGINES = {"numpy": execute, "jax": on_jax.execute_compiled}
"""How each engine runs one op: `run(name, *inputs, **attributes)`."""

_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2, "float64": 1e-9, "complex128": 1e-9}
_RENAMED = dict.fromkeys(("dim", "reduction_indices", "split_dim", "squeeze_dims"), "axis")
_RENAMED |= {"input": "condition", "t": "x", "e": "y"}
"""What `tf.raw_ops` calls the arguments that it does not name as the op's definition does."""


def floats(*shape, dtype=np.float32, low=-2.0, high=2.0):
    """Random real or complex numbers. An input that is a function is called with the case's generator."""

    def draw(rng):
        values = rng.uniform(low, high, shape)
        if np.dtype(dtype).kind == "c":
            values = values + 1j * rng.uniform(low, high, shape)
        return np.asarray(values).astype(dtype)

    return draw


def ints(*shape, dtype=np.int32, low=-9, high=10):
    return lambda rng: np.asarray(rng.integers(low, high, shape)).astype(dtype)


def bools(*shape):
    return lambda rng: np.asarray(rng.random(shape) < 0.5)


def assert_same(actual, expected, tolerance=None):
    """Equal in dtype and shape; floats are close, relative to the largest finite one."""
    assert isinstance(actual, np.ndarray)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype == object:
        assert all(type(text) is bytes for text in actual.flat)
    if expected.dtype.kind not in "fc" and expected.dtype.name != "bfloat16":
        np.testing.assert_array_equal(actual, expected)
        return
    if tolerance is None:
        tolerance = _TOLERANCES.get(expected.dtype.name, 1e-5)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * min(scale, 1))


class Case:
    """One call of an op: its inputs in TensorFlow's order, a list for a list input, and then attributes."""

    def __init__(self, op, /, *inputs, **attrs):
        self.ops = (op,)
        self._op = op
        self._inputs = inputs
        self._attrs = attrs
        self._compare = assert_same
        self._reference = None
        self._error = None

    def within(self, tolerance):
        return self.compared_by(lambda actual, expected: assert_same(actual, expected, tolerance))

    def compared_by(self, compare):
        """`compare(actual, expected)` asserts on each output, for ops such as the random ones."""
        self._compare = compare
        return self

    def against(self, reference):
        """Where TensorFlow has no CPU kernel (NCHW, say), `reference(tf, *inputs)` computes the answer."""
        self._reference = reference
        return self

    def fails(self, match=""):
        """TensorFlow refuses this call, and so must we."""
        self._error = match
        return self

    def can_compile(self):
        rng = np.random.default_rng(0)
        given = [item for each in self._inputs for item in (each if isinstance(each, list) else [each])]
        return on_jax.can_compile(
            self._op, [as_tensor(item(rng) if callable(item) else item) for item in given]
        )

    def check(self, tf, engine, seed):
        from tensorflow.python.framework import op_def_registry

        definition = op_def_registry.get(self._op)
        rng = np.random.default_rng(seed)
        inputs = {
            arg.name: [_draw(tf, arg, item, rng) for item in given]
            if _is_list(arg)
            else _draw(tf, arg, given, rng)
            for arg, given in zip(definition.input_arg, self._inputs, strict=True)
        }
        flat = tf.nest.flatten(list(inputs.values()))
        stripped, complete = _attributes(tf, definition, inputs, self._attrs)
        if self._error is not None:
            with pytest.raises((tf.errors.OpError, ValueError)):
                self._expected(tf, inputs)
            with pytest.raises((ValueError, IndexError, ArithmeticError), match=self._error or None):
                ENGINES[engine](self._op, *flat, **stripped)
            return
        expected = self._expected(tf, inputs)
        _check_output_names(definition, complete)
        # Without the attributes that have defaults, ours are tested; with them, that we know them all.
        once = engine == "jax" or stripped.keys() == complete.keys()  # Compiling is what takes the time.
        for attrs in [stripped] if once else [stripped, complete]:
            actual = ENGINES[engine](self._op, *flat, **attrs)
            for ours, theirs in zip(actual if isinstance(actual, tuple) else [actual], expected, strict=True):
                self._compare(ours, theirs)

    def _expected(self, tf, inputs):
        tensors = tf.nest.map_structure(tf.constant, inputs)
        if self._reference:
            result = self._reference(tf, *(tensors[name] for name in inputs))
        else:
            result = _call_raw_op(getattr(tf.raw_ops, self._op), tensors | self._attrs)
        return [to_array(tensor) for tensor in tf.nest.flatten(result) if tensor is not None]


def _call_raw_op(raw_op, arguments):
    known = inspect.signature(raw_op).parameters
    return raw_op(**{name if name in known else _RENAMED[name]: value for name, value in arguments.items()})


def to_array(tensor):
    value = tensor.numpy() if hasattr(tensor, "numpy") else tensor
    return np.array(value, object) if isinstance(value, bytes) else np.asarray(value)


def differential(cases):
    """The test of these cases on every engine. A case's name, such as `MatMul-2`, is its seed."""
    seen = Counter()
    named = []
    for case in cases:
        name = f"{case.ops[0]}-{seen[case.ops[0]]}"
        seen[case.ops[0]] += 1
        seed = zlib.crc32(name.encode())
        engines = ["numpy"] if isinstance(case, Case) and not case.can_compile() else ENGINES
        named += [pytest.param(case, seed, engine, id=f"{name}-{engine}") for engine in engines]

    @pytest.mark.parametrize(("case", "seed", "engine"), named)
    def test(tf, case, seed, engine):
        case.check(tf, engine, seed)

    return test


def _is_list(arg):
    return bool(arg.number_attr or arg.type_list_attr)


def _draw(tf, arg, given, rng):
    """Read-only, so that a kernel which writes to its input fails."""
    array = np.array(as_tensor(given(rng) if callable(given) else given))
    if arg.type:
        array = array.astype(tf.as_dtype(arg.type).as_numpy_dtype)
    array.flags.writeable = False
    return array


def _attributes(tf, definition, inputs, given):
    """The node's attributes as a graph would hold them: with the defaults stripped, and with them all."""
    from tensorflow.python.framework.op_def_library import value_to_attr_value

    values = {}
    for arg in definition.input_arg:
        types = [tf.as_dtype(array.dtype) for array in tf.nest.flatten(inputs[arg.name])]
        values |= {arg.number_attr: len(types), arg.type_list_attr: types}
        if types:
            values[arg.type_attr] = types[0]
    values |= given
    stripped, complete = {}, {}
    for attr in definition.attr:
        proto = attr.default_value
        if attr.name in values:
            proto = value_to_attr_value(values[attr.name], attr.type, attr.name)
        complete[attr.name] = attributes.decode(graph_pb2.AttrValue.FromString(proto.SerializeToString()))
        if not attr.HasField("default_value") or proto != attr.default_value:
            stripped[attr.name] = complete[attr.name]
    return stripped, complete


def _check_output_names(definition, attrs):
    op = registry.find(definition.name)
    if op.outputs is None:
        assert [_is_list(arg) for arg in definition.output_arg] == [False], "the op must declare `outputs`"
        return
    counts = [
        attrs[arg.number_attr or arg.type_list_attr] if _is_list(arg) else 1 for arg in definition.output_arg
    ]
    assert list(op.output_sizes(attrs).items()) == [
        (arg.name, count if isinstance(count, int) else len(count))
        for arg, count in zip(definition.output_arg, counts, strict=True)
    ]
