"""Rows of different lengths, laid end to end. Row `i` lies between `splits[i]` and `splits[i + 1]`."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

from tensorferry.dtypes import Array
from tensorferry.runtime.engines.numpy.indexing import check_range as check_range


def lengths_of(rows: Sequence[Sequence[Any]]) -> Array:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def splits_of(lengths: Array, dtype: npt.DTypeLike = np.int64) -> Array:
    splits = np.zeros(len(lengths) + 1, dtype)
    splits[1:] = lengths.cumsum()
    return splits


def row_splits(rows: Sequence[Sequence[Any]], dtype: npt.DTypeLike = np.int64) -> Array:
    return splits_of(lengths_of(rows), dtype)


def flat(rows: Iterable[Sequence[Any]], dtype: npt.DTypeLike) -> Array:
    return np.fromiter(chain.from_iterable(rows), dtype)


def is_sorted(vector: Array) -> bool:
    # On a short vector, `any` takes several times as long.
    return not np.count_nonzero(vector[1:] < vector[:-1])


def check_splits(splits: Array, size: int) -> None:
    if splits.ndim != 1 or not splits.size or splits.item(0) != 0 or splits.item(-1) != size:
        raise ValueError(f"row splits must be a vector that runs from 0 to {size}, the number of values")
    if len(splits) > 2 and not is_sorted(splits):
        raise ValueError("row splits must be sorted")


def check_nested(nested_splits: Sequence[Array], values: Array) -> None:
    if not values.ndim:
        raise ValueError("the values of a ragged tensor must not be a scalar")
    sizes = [*(splits.size - 1 for splits in nested_splits[1:]), len(values)]
    for splits, size in zip(nested_splits, sizes, strict=True):
        check_splits(splits, size)


def cut(values: Array, splits: Array) -> list[list[Any]]:
    if values.ndim != 1:
        raise ValueError(f"the values must be a vector, but have shape {values.shape}")
    check_splits(splits, len(values))
    items = values.tolist()
    return [items[start:stop] for start, stop in pairwise(splits.tolist())]


def places(lengths: Array) -> tuple[Array, Array]:
    """The row of each value, and its position in that row."""
    rows = np.arange(len(lengths)).repeat(lengths)
    return rows, np.arange(len(rows)) - (lengths.cumsum() - lengths).repeat(lengths)


def sparse_layout(nested_lengths: Sequence[Array]) -> tuple[Array, Array]:
    """The indices and the dense shape of the values, given the lengths of the rows at each depth."""
    coordinates = list(places(nested_lengths[0]))
    for lengths in nested_lengths[1:]:
        rows, positions = places(lengths)
        coordinates = [*(outer[rows] for outer in coordinates), positions]
    indices = np.empty((len(coordinates[0]), len(coordinates)), np.int64)
    for axis, column in enumerate(coordinates):
        indices[:, axis] = column
    longest = [lengths.item(lengths.argmax()) if lengths.size else 0 for lengths in nested_lengths]
    return indices, np.array([len(nested_lengths[0]), *longest], np.int64)
