"""Built models give the same answers in TensorFlow's two loaders, on both engines, and eagerly."""

import io
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from tensorferry.runtime import Table, Variable, cond, function, while_loop
from tensorferry.runtime import raw_ops as ops
from tensorferry.savedmodel.storage import writing
from tests.runtime.ops.harness import assert_same
from tests.savedmodel.exporting import classifier

LOADERS = ["numpy", "jax", "tf.saved_model.load", "session"]


def test_a_classifier_that_was_saved_to_a_bucket_without_tensorflow(gcs_folder, loaders, tmp_path):
    subprocess.run([sys.executable, classifier.__file__, f"{gcs_folder}/1"], check=True)
    ferry.copy(ferry.latest_saved_model(gcs_folder), tmp_path)
    answers = [loaders[name](tmp_path)("serving_default", text=classifier.TEXTS) for name in LOADERS]
    for answer in [*answers, classifier.build()(classifier.TEXTS)]:
        assert answer["score"].tolist() == classifier.SCORES
        assert answer["label"].tolist() == [b"positive", b"negative", b"negative", b"negative"]
    assert (tmp_path / "assets/words.txt").read_bytes() == b"wonderful\ncalm\nlate\nrough\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    ferry.save_model(folder, {"serving_default": classifier.build()})
    return folder


def test_saved_model_cli(tf, saved, capsys):
    from tensorflow.python.tools import saved_model_cli

    saved_model_cli._show_all(str(saved))
    saved_model_cli.run_saved_model_with_feed_dict(
        str(saved), "serve", "serving_default", {"text": ["calm"]}, None, False
    )
    printed = capsys.readouterr().out
    assert "inputs['text'] tensor_info:\n        dtype: DT_STRING\n        shape: (-1)" in printed
    assert "N/A" not in printed


def test_variables_are_named_everywhere(tf, saved):
    assert (
        tf.train.load_variable(str(saved / "variables/variables"), "repeats/.ATTRIBUTES/VARIABLE_VALUE")
        == 0.5
    )
    theirs, ours = tf.saved_model.load(str(saved)), ferry.load_saved_model(saved)
    assert theirs.embedding.weights.name == "embedding/weights:0"
    assert list(ours.variables) == ["embedding/weights", "repeats"]
    np.testing.assert_array_equal(ours.root.embedding.weights, theirs.embedding.weights)


def test_tensorflow_can_save_it_again(tf, saved, tmp_path):
    model = tf.saved_model.load(str(saved))
    tf.saved_model.save(model, str(tmp_path), model.signatures)
    answer = ferry.load_saved_model(tmp_path).signatures["serving_default"](text=classifier.TEXTS)
    assert answer["score"].tolist() == classifier.SCORES


def test_operators_mean_what_they_do_in_numpy(loaders, tmp_path):
    matrix = np.arange(6, dtype=np.float32).reshape(3, 2)

    def operators(x, n, text):
        return (
            *(x + 1, 2 - x, -x * x, 1 / x, x // 0.1, 3 // x, x % 0.7, abs(x) ** 0.5, 2**x),
            *(n / 2, n / n[:1], n // -2, 7 % n, n & 6, 1 | n, n ^ 5, ~n, n.astype("uint8")),
            *((x > 0) & (x <= 1), ~(x < 0) | (x >= 2), (x == x[0]) ^ (x != 1), matrix[:, 0] < x),
            *(x @ matrix, matrix.T @ x[0], x[0] @ matrix, x[0] @ x[1], x[None] @ matrix),
            *(x[-1, ::-1], x[..., None, 1:], x[n[0], n[0] :], x[n[:1]], *n, text + b"!", text == b"a"),
            *(~(text[:1] == b"a"), ~(text[0] == text), ~(text[0, ...] == b"a"), text[0] != b"a"),
            ~(ops.Unique(text)[0] + b"!" == b"a!"),  # Its rank is not known while tracing.
        )

    inputs = {
        "x": np.array([[1, -2, 0.5], [3, 0.25, -1]], np.float32),
        "n": np.array([1, -3, 4], np.int32),
        "text": np.array([b"a", b"b\0"], object),
    }
    ferry.save_model(tmp_path, {"f": function(operators, ["float32[?, 3]", "int32[3]", "string[?]"])})
    for name in LOADERS:
        answers = loaders[name](tmp_path)("f", **inputs)
        for index, expected in enumerate(operators(**inputs)):
            assert_same(answers[f"output_{index}"], np.asarray(expected))


def test_floor_division_is_numpys_at_the_edges(loaders, tmp_path):
    edges = [0.0, 0.1, 0.7, 1.0, 3.0, 1000.0, 2**-10, np.inf]
    values = np.array([*edges, *(-each for each in edges), np.nan])
    types = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]

    def quotients(x):
        return [(x.astype(each)[:, None] // x.astype(each)).astype(np.float64) for each in types]

    ferry.save_model(tmp_path, {"f": function(quotients, ["float64[?]"])})
    with np.errstate(all="ignore"):
        expected = np.array(quotients(values))
    for name in LOADERS:
        answers = loaders[name](tmp_path)("f", x=values)
        found = np.array([answers[f"output_{index}"] for index in range(len(types))])
        np.testing.assert_array_equal(found, expected, name)
        np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]), name)


def stateful():
    total, calls = Variable(1.0, "total"), Variable(0, "calls")
    count = function(lambda: calls.assign_add(1), [])

    def update(x):
        before = total + 0
        total.assign(total * 2)

        def step(index):
            cond(index % 2 == 0, lambda: total.assign_add(x), count)
            return index + 1

        while_loop(lambda index: index < 5, step, [0])
        after = total + 0
        total.assign(after + 1)  # No output depends on it.
        return {"before": before, "after": after}

    return {"update": function(update, ["float32[]"]), "read": function(lambda: (total, calls), [])}


@pytest.mark.parametrize("loader", [*LOADERS, "eager"])
def test_effects_happen_in_the_order_written(loader, loaders, tmp_path):
    signatures = stateful()
    ferry.save_model(tmp_path, signatures)
    call = (lambda key, **x: signatures[key](**x)) if loader == "eager" else loaders[loader](tmp_path)
    assert call("update", x=10) == {"before": 1, "after": 32}
    assert call("update", x=1) == {"before": 33, "after": 69}
    assert call("read") in [(70, 4), {"output_0": 70, "output_1": 4}]


def test_a_tensor_list_in_a_loop(loaders, tmp_path):
    def squares(n):
        def step(index, items):
            return index + 1, ops.TensorListSetItem(items, index, index * index)

        empty = ops.TensorListReserve(-1, n, element_dtype="int32")
        _, items = while_loop(lambda index, _: index < n, step, (0, empty))
        return ops.TensorListStack(items, -1, element_dtype="int32")

    traced = function(squares, ["int32[]"])
    ferry.save_model(tmp_path, {"f": traced})
    for answer in [traced(4), *(loaders[name](tmp_path)("f", n=4)["output_0"] for name in LOADERS)]:
        assert answer.tolist() == [0, 1, 4, 9]


@pytest.mark.parametrize("loader", ["numpy", "tf.saved_model.load", "session"])
def test_things_with_one_name_stay_apart(loader, loaders, tmp_path):
    names = ["w", "w", "w/slot", "w_1", "signatures", "signatures/x", "a/_b", "a/b.c"]
    variables = [Variable(index, name) for index, name in enumerate(names)]
    tables = [
        Table.from_asset(name, text) for name, text in [("v", b"a\n"), ("v", b"b\na\n"), ("V", b"b\nc\na\n")]
    ]
    tables.append(Table.from_asset("same as v", b"a\n", default=7))
    both = function(
        lambda **x: (ops.Pack(variables), *(t.lookup(x["a b"]) for t in tables)), {"a b": "string[?]"}
    )
    one, other = (function(lambda x, key=key: {key: x}, ["int32[]"]) for key in ("one", "other"))
    ferry.save_model(tmp_path, {"a/b": both, "a b": both, "one": one, "other": other})
    call = loaders[loader](tmp_path)
    answers = call("a b", **{"a b": ["a", "z"]})
    assert [answers[key].tolist() for key in sorted(answers)] == [
        [*range(8)],
        [0, -1],
        [1, -1],
        [2, -1],
        [0, 7],
    ]
    assert ferry.load_saved_model(tmp_path).variables["w_1"] == names.index("w_1")
    assert (call("one", x=1), call("other", x=2)) == ({"one": 1}, {"other": 2})


def test_gradients_come_from_the_jax_engine(tmp_path):
    import jax

    weights = Variable([1.0, 2.0], "weights")
    ferry.save_model(
        tmp_path, {"f": function(lambda x: {"y": ops.Sum((x * weights) ** 2, 0)}, ["float32[2]"])}
    )
    pure, params = ferry.load_saved_model(tmp_path).signatures["f"].pure()
    assert jax.grad(lambda params: pure(params, x=[3, 1])["y"])(params)["weights"].tolist() == [18, 4]


def test_gradients_pass_through_a_loop_here_and_in_tensorflow(tf, tmp_path):
    import jax

    base = Variable(2.0, "base")

    def cube():
        return while_loop(
            lambda at, end, _: at < end, lambda at, end, y: (at + 1, end, y * base), (-1, 2, 1.0)
        )[2]

    ferry.save_model(tmp_path, {"f": function(cube, [])})
    pure, params = ferry.load_saved_model(tmp_path).signatures["f"].pure()
    assert jax.grad(lambda params: pure(params)["output_0"])(params) == {"base": 12}
    theirs = tf.saved_model.load(str(tmp_path))
    with tf.GradientTape() as tape:
        tape.watch(theirs.base)
        cubed = theirs.signatures["f"]()["output_0"]
    assert tape.gradient(cubed, theirs.base) == 12


def test_assets_of_labels_and_of_columns(loaders, tmp_path):
    labels = Table.from_asset("labels.txt", b"cat\ndog\n", "?", keys="number", values="line")
    weights = Table.from_asset("weights.csv", b"1.5,dog\n4,cat\n", 0.0, keys=1, values=0, delimiter=",")
    weigh = function(lambda ids: {"weight": weights.lookup(labels.lookup(ids))}, ["int64[?]"])
    ferry.save_model(tmp_path, {"f": weigh})
    for answer in [weigh([1, 0, 2]), *(loaders[name](tmp_path)("f", ids=[1, 0, 2]) for name in LOADERS)]:
        assert answer["weight"].tolist() == [1.5, 4, 0]


def scaler(value, offset=0):
    scale, table = Variable(value, "scale"), Table.from_asset("words.txt", b"a\nb\n")
    return {"f": function(lambda x: table.lookup(x).astype("float32") * scale + offset, ["string[]"])}


def test_the_same_model_has_its_variables_replaced_and_another_is_refused(tmp_path):
    ferry.save_model(tmp_path, scaler(2.0))
    ferry.save_model(tmp_path, scaler(3.0))
    with pytest.raises(FileExistsError, match="another graph"):
        ferry.save_model(tmp_path, scaler(4.0, offset=1))
    assert ferry.load_saved_model(tmp_path).signatures["f"](x="b") == {"output_0": 3}


def test_the_model_appears_only_once_it_is_whole(tmp_path, monkeypatch):
    def write(uri, *args, **kwargs):
        if uri.endswith("words.txt"):
            raise ConnectionError("cut")
        real(uri, *args, **kwargs)

    real = writing.write_small_file
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(writing, "write_small_file", write)
        ferry.save_model(tmp_path, scaler(2.0))
    assert not fs.exists(tmp_path / "saved_model.pb")
    ferry.save_model(tmp_path, scaler(5.0))
    assert ferry.verify(tmp_path)


@pytest.mark.parametrize(
    ("signatures", "message"),
    [
        ({}, "one or more functions"),
        ({"f": lambda x: x}, "must come from"),
        ({"f": function(lambda: None, [])}, "must return a tensor"),
        ({"f": function(lambda: {"a": {"b": 1}}, [])}, "flat dict"),
        ({"__saved_model_init_op": function(lambda: 1, [])}, "cannot name a signature"),
        ({"f": function(lambda **_: 1, {"a-b": "int32[]", "a_b": "int32[]"})}, "more than punctuation"),
    ],
)
def test_bad_signatures_write_nothing(signatures, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        ferry.save_model(tmp_path, signatures)
    assert list(tmp_path.iterdir()) == []


def test_two_tokenizers_stay_apart(loaders, tmp_path):
    """`tf.saved_model.load` would share one between all the nodes of the same name."""
    import sentencepiece
    import tensorflow_text  # noqa: F401

    def tokenizer(text):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([text]), model_writer=model, vocab_size=6, model_type="char", minloglevel=2
        )

        def tokenize(x):
            handle = ops.SentencepieceOp(model=model.getvalue())
            return ops.SentencepieceTokenizeOp(handle, x, 0, 1.0, False, False, False)[0][-1]

        return function(tokenize, ["string[1]"])

    first, second = tokenizer("aaab"), tokenizer("bbba")
    both = function(lambda x: {"first": first(x), "second": second(x)}, ["string[1]"])
    ferry.save_model(tmp_path, {"f": both})
    answers = loaders["tf.saved_model.load"](tmp_path)("f", x=["a"])
    assert answers == both(["a"])
    assert answers["first"] != answers["second"]
