"""The target for `tf.Example` and `tf.SequenceExample`, with its seeds."""

import numpy as np

from tensorferry import serialize_example
from tensorferry.proto.example_pb2 import Example, SequenceExample
from tensorferry.runtime.eager import execute

_FEATURES = {"floats": [1.5, 2.5], "integers": [1, -2], "texts": ["a", "bc"]}
_TYPES = [np.dtype(np.float32), np.dtype(np.int64), np.dtype(object)]
_SPLITS = [np.dtype(np.int32)] * 3
_KEYS = np.array([key.encode() for key in _FEATURES], object)
_NONE = np.array([], object)


def example(data):
    batch = np.array([data, b""], object)
    execute(
        "ParseSequenceExampleV2",
        *(batch, _NONE, _NONE, _NONE, _NONE, _KEYS, _KEYS, _KEYS, np.ones(3, bool)),
        feature_list_sparse_types=_TYPES,
        feature_list_dense_types=_TYPES,
        feature_list_dense_shapes=[(2,)] * 3,
        feature_list_ragged_value_types=_TYPES,
        feature_list_ragged_split_types=_SPLITS,
    )
    execute(
        "ParseExampleV2",
        *(batch, _NONE, _KEYS, _KEYS, _KEYS, np.zeros(2, np.float32), np.int64(0), b""),
        sparse_types=_TYPES,
        dense_shapes=[(2,), (-1, 2), (-1,)],
        ragged_value_types=_TYPES,
        ragged_split_types=_SPLITS,
    )


def example_seeds():
    plain = serialize_example(_FEATURES)
    sequence = SequenceExample(context=Example.FromString(plain).features)
    for key, feature in sequence.context.feature.items():
        sequence.feature_lists.feature_list[key].feature.extend([feature, feature])
    return [plain, sequence.SerializeToString(), serialize_example({"floats": None, "other": 1})]
