"""The features of a batch of `tf.Example`s or `tf.SequenceExample`s, as dense, sparse and ragged tensors."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from tensorferry.dtypes import STRING, Array, DType
from tensorferry.proto.example_pb2 import Example, Feature, Features, SequenceExample
from tensorferry.runtime.attributes import Shape
from tensorferry.runtime.ops.common.rows import flat, lengths_of, places, row_splits, sparse_layout, splits_of
from tensorferry.runtime.ops.common.string_tensors import listed
from tensorferry.runtime.values import zeros

Message = TypeVar("Message", Example, SequenceExample)

_KINDS: dict[DType, str] = {
    STRING: "bytes_list",
    np.dtype(np.float32): "float_list",
    np.dtype(np.int64): "int64_list",
}


def parse(serialized: Array, message: type[Message]) -> list[Message]:
    if serialized.ndim > 1:
        raise ValueError(f"the examples must be a scalar or a vector, but have shape {serialized.shape}")
    messages = []
    for number, data in enumerate(listed(serialized)):
        try:
            messages.append(message.FromString(data))
        except DecodeError:
            raise ValueError(f"input {number} is not a serialized tf.{message.__name__}") from None
    return messages


class Columns:
    """Features by name. Without `batched` there is one example, and no tensor has a batch axis."""

    def __init__(self, examples: Iterable[Features], batched: bool) -> None:
        self._examples = [example.feature for example in examples]
        self._batched = batched

    def sparse(self, key: str, dtype: DType) -> tuple[Array, Array, Array]:
        rows = [row or () for row in self._rows(key, dtype)]
        return _sparse([lengths_of(rows)], flat(rows, dtype), self._batched)

    def ragged(self, key: str, dtype: DType, split_type: DType) -> tuple[Array, Array]:
        rows = [row or () for row in self._rows(key, dtype)]
        splits = row_splits(rows, split_type)
        return flat(rows, dtype), splits if self._batched else splits[:0]

    def dense(self, key: str, shape: Shape, default: Array) -> Array:
        """An empty default makes the feature required. With an unknown first size, it is the padding."""
        if shape is None or -1 in shape[1:]:
            raise ValueError(f"only the first size of the feature {key!r} may be unknown")
        read = self._padded if shape[:1] == (-1,) else self._fixed
        values = read(key, shape, default)
        return values if self._batched else values[0, ...]

    def _fixed(self, key: str, shape: tuple[int, ...], default: Array) -> Array:
        if default.size and default.shape != shape:
            raise ValueError(f"the default of the feature {key!r} has shape {default.shape}, not {shape}")
        rows, fallback = [], listed(default)
        for number, row in enumerate(self._rows(key, default.dtype)):
            if row is None and not fallback:
                raise ValueError(f"example {number} lacks the required feature {key!r}")
            rows.append(fallback if row is None else row)
        return _stacked(key, rows, shape, default.dtype)

    def _padded(self, key: str, shape: tuple[int, ...], padding: Array) -> Array:
        if padding.size != 1:
            raise ValueError(f"the padding of the feature {key!r} must be one value, not {padding.size}")
        rows = [row or () for row in self._rows(key, padding.dtype)]
        lengths, stride = lengths_of(rows), math.prod(shape[1:])
        if not stride or (lengths % stride).any():
            raise ValueError(f"the number of values of the feature {key!r} must be a multiple of {stride}")
        longest = lengths.max(initial=0)
        values = np.full((len(rows), longest), padding.reshape(()), padding.dtype)
        values[places(lengths)] = flat(rows, padding.dtype)
        return values.reshape(len(rows), longest // stride, *shape[1:])

    def _rows(self, key: str, dtype: DType) -> list[Sequence[Any] | None]:
        return [_values(key, example.get(key), dtype) for example in self._examples]


class Sequences:
    """Feature lists by name: as `Columns`, with an axis for the steps."""

    def __init__(self, examples: Iterable[SequenceExample], batched: bool, optional: Iterable[str]) -> None:
        self._examples = [example.feature_lists.feature_list for example in examples]
        self._optional = set(optional)
        self._batched = batched

    def sparse(self, key: str, dtype: DType) -> tuple[Array, Array, Array]:
        counts, steps = self._steps(key, dtype)
        return _sparse([counts, lengths_of(steps)], flat(steps, dtype), self._batched)

    def ragged(self, key: str, dtype: DType, split_type: DType) -> tuple[Array, Array, Array]:
        counts, steps = self._steps(key, dtype)
        return flat(steps, dtype), splits_of(counts, split_type), row_splits(steps, split_type)

    def dense(self, key: str, dtype: DType, shape: Shape) -> tuple[Array, Array]:
        """The steps, padded to the longest sequence, and how many each sequence has."""
        if shape is None or -1 in shape:
            raise ValueError(f"the feature list {key!r} must have a known shape")
        for number, example in enumerate(self._examples):
            if key not in example and key not in self._optional:
                raise ValueError(f"example {number} lacks the required feature list {key!r}")
        counts, steps = self._steps(key, dtype)
        stacked = _stacked(key, steps, shape, dtype)
        if not self._batched:
            return stacked, counts.reshape(())
        values = zeros((len(counts), counts.max(initial=0), *shape), dtype)
        values[places(counts)] = stacked
        return values, counts

    def _steps(self, key: str, dtype: DType) -> tuple[Array, list[Sequence[Any]]]:
        sequences = [example[key].feature if key in example else () for example in self._examples]
        steps = [_values(key, step, dtype) or () for step in chain.from_iterable(sequences)]
        return lengths_of(sequences), steps


def _values(key: str, feature: Feature | None, dtype: DType) -> Sequence[Any] | None:
    """None for a feature that is absent or has no type."""
    kind = None if feature is None else feature.WhichOneof("kind")
    if kind is None:
        return None
    if kind != _KINDS.get(dtype):
        raise ValueError(f"the feature {key!r} has type {kind}, but must have {_KINDS.get(dtype, dtype)}")
    values: Sequence[Any] = getattr(feature, kind).value[:]
    return values


def _stacked(key: str, rows: Sequence[Sequence[Any]], shape: tuple[int, ...], dtype: DType) -> Array:
    if wrong := set(map(len, rows)) - {math.prod(shape)}:
        raise ValueError(f"the feature {key!r} must have shape {shape}, but has {min(wrong)} values")
    return flat(rows, dtype).reshape(len(rows), *shape)


def _sparse(nested_lengths: Sequence[Array], values: Array, batched: bool) -> tuple[Array, Array, Array]:
    indices, shape = sparse_layout(nested_lengths)
    return (indices, values, shape) if batched else (indices[:, 1:], values, shape[1:])
