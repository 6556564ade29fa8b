import numpy as np
import pytest

from tensorferry import serialize_example


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("é", {"bytes_list": {"value": ["é".encode()]}}),
        ([b"\xff\0", "a"], {"bytes_list": {"value": [b"\xff\0", b"a"]}}),
        (np.array([["a"], ["bc"]]), {"bytes_list": {"value": [b"a", b"bc"]}}),
        (2**63 - 1, {"int64_list": {"value": [2**63 - 1]}}),
        ([True, np.False_, np.uint8(3)], {"int64_list": {"value": [1, 0, 3]}}),
        (np.arange(4).reshape(2, 2).T, {"int64_list": {"value": [0, 2, 1, 3]}}),
        ([1, 2.5, np.float32(3)], {"float_list": {"value": [1, 2.5, 3]}}),
        (np.float16(2), {"float_list": {"value": [2]}}),
        ([], {}),
        (None, {}),
    ],
)
def test_tensorflow_reads_the_feature(tf, value, stored):
    example = tf.train.Example.FromString(serialize_example({"größe": value}))
    assert example == tf.train.Example(features={"feature": {"größe": stored}})


@pytest.mark.parametrize("value", [[1, "a"], 2**63, 1j, {"a": 1}, [[1], [2, 3]], [1, None]])
def test_a_value_that_does_not_fit_is_named(value):
    with pytest.raises(ValueError, match="feature 'fare'"):
        serialize_example({"seats": 1, "fare": value})
