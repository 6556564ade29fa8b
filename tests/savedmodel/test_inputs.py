"""What a signature accepts, and what it says about the rest."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tensorferry as ferry
from tensorferry.runtime import FirstNaN, Profile
from tensorferry.savedmodel import open_saved_model

TYPES = ["float32", "float16", "bfloat16", "int32", "int64", "uint8", "uint64", "bool", "complex64", "string"]


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.fixture(scope="module")
def echo(tf, export):
    functions = {name: (lambda x: {"y": x}, tf.TensorSpec(None, name, "x")) for name in TYPES}
    signatures = ferry.load_saved_model(export(**functions)).signatures
    return lambda dtype, value: signatures[dtype](x=value)["y"]


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("float32", 0.1, np.float32(0.1)),
        ("float32", [[1, 2]], [[1, 2]]),
        ("float32", np.array([np.inf, np.nan]), [np.inf, np.nan]),
        ("float32", np.array([1.5], ">f4"), [1.5]),
        ("float32", np.array([1.5], ml_dtypes.bfloat16), [1.5]),
        ("float32", np.array([1, 2.5], object), [1, 2.5]),
        ("float32", OnlyDLPack(np.arange(6.0)[::2]), [0, 2, 4]),
        ("bfloat16", [1.5], [1.5]),
        ("int32", [3.0, -4.0], [3, -4]),
        ("int32", [[], []], np.empty((2, 0))),
        ("int64", 2**53 + 1, 2**53 + 1),
        ("int64", [2**53 + 1, 2.0], [2**53 + 1, 2]),
        ("uint64", [2**64 - 1, 1], np.array([2**64 - 1, 1], np.uint64)),
        ("uint8", [True, False], [1, 0]),
        ("bool", [0, 1], [False, True]),
        ("complex64", [1, 2.5], [1, 2.5]),
        ("string", "größe", np.array("größe".encode(), object)),
        ("string", [b"\xff\0", "a\0", bytearray(b"b")], np.array([b"\xff\0", b"a\0", b"b"], object)),
        ("string", np.array([["a", "bc"]]), np.array([[b"a", b"bc"]], object)),
        ("string", [], []),
    ],
)
def test_converts_where_no_meaning_is_lost(echo, dtype, value, expected):
    result = echo(dtype, value)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, np.asarray(expected, dtype.replace("string", "O")), strict=True)


@pytest.mark.parametrize(
    ("dtype", "value", "reason"),
    [
        ("int32", [1.5], "float64 1.5, which int32 cannot"),
        ("int32", [np.nan], "nan"),
        ("int32", 2**31, "2147483648"),
        ("int64", 2**70, "object"),
        ("uint8", [-1], "-1"),
        ("uint64", np.int64(-1), "-1"),
        ("bool", [2], "2"),
        ("float16", [1e6], "1000000"),
        ("float32", 2**53 + 1, "9007199254740993"),
        ("float32", [1j], "complex128"),
        ("float32", ["1.5"], "strings where float32"),
        ("float32", None, "object"),
        ("float32", np.ma.array([1.0], mask=[True]), "masked"),
        ("float32", [[1], [1, 2]], "inhomogeneous"),
        ("string", [1], "int where strings"),
        ("string", [["a"], ["a", "b"]], "rows differ"),
    ],
)
def test_refuses_the_rest_and_shows_the_signature(echo, dtype, value, reason):
    with pytest.raises(
        (TypeError, ValueError), match=rf"input 'x': .*{reason}.*{dtype}\(x: {dtype}\[\.\.\.\]\)"
    ):
        echo(dtype, value)


def test_takes_tensorflows_tensors(tf, echo):
    assert echo("float32", tf.constant([1.5], tf.bfloat16)).tolist() == [1.5]
    assert echo("int64", tf.constant([7])).tolist() == [7]
    assert echo("string", tf.constant([b"a\0"])).tolist() == [b"a\0"]


def test_takes_pytorchs_and_jaxs_tensors(echo):
    import jax.numpy as jnp
    import torch

    values = [[1.5, -2.0], [0.0, 3.0]]
    plain = torch.tensor(values)
    given = [plain.T.contiguous().T, plain.bfloat16(), torch.nn.Parameter(plain), list(plain)]
    for tensor in (*given, jnp.array(values), jnp.array(values, jnp.bfloat16)):
        np.testing.assert_array_equal(echo("float32", tensor), np.float32(values), strict=True)
    for tensor in (plain.to("meta"), list(torch.nn.Parameter(plain))):
        with pytest.raises(TypeError, match="The signature is"):
            echo("float32", tensor)


def test_an_output_is_the_callers_own(echo):
    given = np.ones(2, np.float32)
    echo("float32", given)[:] = 0
    assert given.tolist() == [1, 1]


@pytest.fixture(scope="module")
def divide(export_v1):
    def build(v1):
        x = v1.placeholder("float32", [None, 2], "x")
        by = v1.placeholder_with_default(2.0, [], "by")
        wrong = v1.saved_model.build_tensor_info(x)
        wrong.dtype = x.dtype._as_ref.as_datatype_enum
        wrong.tensor_shape.Clear()
        return {"self": wrong, "a/b:0": x, "timeout": by}, {"y": v1.divide(x, by, "y")}, {}

    return ferry.load_saved_model(export_v1(build)).signatures["serving_default"]


def test_keywords_are_only_ever_inputs(divide):
    assert divide(self=[[3, 6]], timeout=3)["y"].tolist() == [[1, 2]]


def test_a_placeholder_with_a_default_may_be_left_out(divide):
    assert divide(self=[[3, 6]])["y"].tolist() == [[1.5, 3]]


def test_two_names_for_one_tensor_must_agree(divide):
    assert divide.run({"self": [[2, 4]], "a/b:0": [[2, 4]]})["y"].tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="'x:0' too, with a different value"):
        divide.run({"self": [[2, 4]], "a/b:0": [[2, 5]]})


def test_wrong_names_and_shapes_show_the_signature(divide):
    with pytest.raises(TypeError, match=r"Missing the input 'a/b:0', 'self'\. .*-> \{y: float32\[\?, 2\]\}"):
        divide(timeout=1)
    with pytest.raises(TypeError, match=r"no input 'z'\. The signature is serving_default\("):
        divide(self=[[1, 2]], z=1)
    with pytest.raises(ValueError, match=r"shape \(2,\), but must have \(None, 2\)\. The signature"):
        divide(self=[1, 2])


def test_inputs_without_names_show_the_signature(divide):
    for call, given in [
        (divide, [[1, 2]]),
        (divide, {"self": [[1, 2]]}),
        (divide.run, np.ones((1, 2))),
        (divide.output_specs, (1, 2)),
    ]:
        with pytest.raises(TypeError, match=r"Inputs go by name.*The signature is serving_default\("):
            call(given)


def test_hooks_see_a_signatures_ops(divide):
    profile, first_nan = Profile(), FirstNaN()
    divide.run({"self": [[0, 1]], "timeout": 0}, hooks=[profile, first_nan])
    assert profile.calls["RealDiv"] == 1
    assert first_nan.event.node == "y"


def test_defaults_that_the_signature_records(tf, export, edit):
    specs = tf.TensorSpec([], tf.float32, "x"), tf.TensorSpec([], tf.float32, "by")
    folder = export(scale=(lambda x, by: {"y": x * by}, *specs))
    edit(folder, lambda meta: meta.signature_def["scale"].defaults["by"].CopyFrom(tf.make_tensor_proto(4.0)))
    scale = ferry.load_saved_model(folder).signatures["scale"]
    assert (scale(x=2)["y"], scale(x=2, by=3)["y"]) == (8, 6)


def test_concurrent_first_calls(scorer):
    score = open_saved_model(scorer).signatures["score"]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda count: score(words=["kitten"] * count)["score"].tolist(), range(32))
        assert list(results) == [[3.5] * count for count in range(32)]


@pytest.fixture(scope="module")
def composite(tf, export_v1):
    def build(v1):
        sparse = v1.sparse_placeholder("float32")
        ragged = v1.ragged.placeholder("int32", 2, [])
        outputs = {"sparse": sparse.with_values(sparse.values * 2), "ragged": ragged + 1}
        return {"sparse": sparse, "ragged": ragged}, outputs, {}

    return ferry.load_saved_model(export_v1(build)).signatures["serving_default"]


SPARSE = ferry.Sparse([[0, 1], [1, 0]], [1, 2], [2, 2])
ROWS = [[[1, 2], []], [], [[3]]]


def test_sparse_and_ragged_go_in_and_come_out(tf, composite):
    assert str(composite.inputs["ragged"]) == "ragged int32[?, ?, ?]"
    first = composite(sparse=SPARSE, ragged=ROWS)
    assert first["sparse"].to_dense().tolist() == [[0, 2], [4, 0]]
    assert first["ragged"].to_list() == [[[2, 3], []], [], [[4]]]
    assert composite(**first)["ragged"].to_list() == [[[3, 4], []], [], [[5]]]
    theirs = composite(sparse=tf.SparseTensor(*SPARSE), ragged=tf.ragged.constant(ROWS))
    np.testing.assert_equal(theirs, first)
    empty = composite(sparse=ferry.Sparse([], [], [1, 2]), ragged=[])
    assert (empty["sparse"].to_dense().tolist(), empty["ragged"].to_list()) == ([[0, 0]], [])


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"sparse": [[0, 1]]}, "must be a Sparse"),
        ({"sparse": SPARSE._replace(values=[1])}, "a row of indices for each value"),
        ({"sparse": SPARSE._replace(dense_shape=[2, 1])}, "outside its shape"),
        ({"ragged": [[1, 2]]}, "nested 3 deep"),
        ({"ragged": ferry.Ragged([1], ([0, 1],))}, "2 components, but must have 3"),
        ({"ragged": ferry.Ragged([1], ([0, 1], [0, 2]))}, "rise from 0 to 1"),
    ],
)
def test_malformed_composites(composite, given, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        composite.run({"sparse": SPARSE, "ragged": ROWS} | given)


def test_tf2_flattens_composite_inputs_but_not_outputs(tf, export):
    def convert(rows):
        return {"ragged": rows * 2, "sparse": tf.SparseTensor([[1]], rows.values[:1], [3])}

    folder = export(convert=(convert, tf.RaggedTensorSpec([None, None], tf.float32)))
    outputs = ferry.load_saved_model(folder).signatures["convert"](rows=[1, 2, 3], rows_1=[0, 1, 3])
    assert outputs["ragged"].to_list() == [[2], [4, 6]]
    assert outputs["sparse"].to_dense().tolist() == [0, 1, 0]
