"""Hashing strings into buckets, alone or crossed with other features."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from tensorferry.dtypes import STRING, Array, DType
from tensorferry.runtime.ops.rows import check_range, places, sparse_layout, splits_of
from tensorferry.runtime.ops.string_tensors import listed, mapped, strings
from tensorferry.runtime.registry import Engine, Kernel, op

_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)


def _fingerprint64() -> Callable[[bytes], int]:
    try:
        from farmhash import Fingerprint64
    except ImportError:
        raise NotImplementedError("hashing needs FarmHash: pip install 'tensorferry[farmhash]'") from None
    fingerprint: Callable[[bytes], int] = Fingerprint64
    return fingerprint


@op("StringToHashBucketFast", host=True)
def string_to_hash_bucket_fast(engine: Engine, *, num_buckets: int) -> Kernel:
    if num_buckets < 1:
        raise ValueError(f"num_buckets must be positive, but is {num_buckets}")
    fingerprint = _fingerprint64()
    return lambda texts: (mapped(fingerprint, texts, np.uint64) % np.uint64(num_buckets)).astype(np.int64)


@op(
    "SparseCross",
    outputs=("output_indices", "output_values", "output_shape"),
    host=True,
    ignore=("dense_types", "out_type", "internal_type"),
)
def sparse_cross(
    engine: Engine, *, sparse_types: Sequence[DType], hashed_output: bool, num_buckets: int, hash_key: int
) -> Kernel:
    count = len(sparse_types)

    def hashed(columns: Sequence[Array]) -> Array:
        hashes = [
            mapped(_fingerprint64(), column, np.uint64)
            if column.dtype == STRING
            else column.astype(np.uint64)
            for column in columns
        ]
        crossed = reduce(_concatenate_fingerprints, hashes, np.array(hash_key % 2**64, np.uint64))
        return (crossed % np.uint64(num_buckets or 2**63 - 1)).astype(np.int64)

    def kernel(*inputs: Array) -> tuple[Array, Array, Array]:
        indices, values, shapes = (inputs[part * count : (part + 1) * count] for part in range(3))
        features = [*map(_sparse_feature, indices, values, shapes), *map(_dense_feature, inputs[3 * count :])]
        if len({len(lengths) for _, lengths in features}) != 1:
            raise ValueError("the features to cross must have one batch size")
        columns, lengths = _combinations(features)
        output_indices, shape = sparse_layout([lengths])
        return output_indices, hashed(columns) if hashed_output else _spelled_out(columns), shape

    return kernel


def _sparse_feature(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    if indices.shape != (len(values), 2) or shape.shape != (2,):
        raise ValueError("a sparse feature must be a matrix with one index for each value")
    check_range("row", indices[:, 0], shape[0])
    return values, np.bincount(indices[:, 0], minlength=shape[0])


def _dense_feature(values: Array) -> tuple[Array, Array]:
    if values.ndim != 2:
        raise ValueError(f"a dense feature must be a matrix, but has shape {values.shape}")
    return values.ravel(), np.full(len(values), values.shape[1])


def _combinations(features: Sequence[tuple[Array, Array]]) -> tuple[list[Array], Array]:
    """Each row's Cartesian product, with the last feature varying fastest, and the size of each product."""
    sizes = np.prod([lengths for _, lengths in features], axis=0)
    rows, remainder = places(sizes)
    columns = []
    for values, lengths in reversed(features):
        remainder, choice = np.divmod(remainder, lengths[rows])
        columns.append(values[splits_of(lengths)[rows] + choice])
    return columns[::-1], sizes


def _spelled_out(columns: Sequence[Array]) -> Array:
    texts = [column if column.dtype == STRING else mapped(b"%d".__mod__, column) for column in columns]
    return strings(map(b"_X_".join, zip(*map(listed, texts), strict=True)))


def _concatenate_fingerprints(first: Array, second: Array) -> Array:
    mixed = (first ^ _MULTIPLIER ^ (_fold(second * _MULTIPLIER) * _MULTIPLIER)) * _MULTIPLIER
    return _fold(_fold(mixed) * _MULTIPLIER)


def _fold(bits: Array) -> Array:
    folded: Array = bits ^ (bits >> np.uint64(47))
    return folded
