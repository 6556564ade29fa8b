"""Indexing that checks its bounds or writes in place."""

import functools
import math
from typing import Any

import numpy as np

from tensorferry.dtypes import Array
from tensorferry.runtime.engines.primitives import Combiner

_COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "multiply": np.multiply,
    "subtract": np.subtract,
}
_SHORT_ROW = 64
"""Up to this length, sorting a whole row is as quick as partitioning it first."""

argmax = np.argmax
argmin = np.argmin


def check_range(name: str, indices: Array, limit: int) -> None:
    # On the few indices that most gathers have, `min` and `max` take several times as long as these.
    if indices.size and (indices.item(indices.argmin()) < 0 or indices.item(indices.argmax()) >= limit):
        bad = np.extract((indices < 0) | (indices >= limit), indices)[0]
        raise ValueError(f"{name} {bad} is not in [0, {limit})")


check_bounds = functools.partial(check_range, "the index")


def take(x: Array, indices: Array, axis: int) -> Any:
    check_bounds(indices, x.shape[axis])
    if x.flags.c_contiguous and x.flags.aligned:
        return x.take(indices, axis)
    subscript: Any = (*[slice(None)] * axis, indices)
    return x[subscript]  # `take` would copy all of x first.


def replace(x: Array, subscript: Any, value: Array) -> Array:
    result = x.copy()
    result[subscript] = value
    return result


def scatter(x: Array, rows: Array, updates: Array, combine: Combiner) -> Array:
    width = math.prod(x.shape[1:])
    result = x.copy()
    rows, updates = rows.ravel().astype(np.intp, copy=False), updates.reshape(rows.size, width)
    if rows.size and rows.item(rows.argmin()) < 0:
        rows, updates = rows[rows >= 0], updates[rows >= 0]
    if combine == "set":
        result.reshape(len(x), width)[rows] = updates
    else:
        # `ufunc.at` is fast only on vectors, so flatten everything.
        offsets = rows if width == 1 else (rows[:, None] * width + np.arange(width)).ravel()
        _COMBINERS[combine].at(result.reshape(-1), offsets, updates.ravel())
    return result


def top_k(x: Array, k: int) -> tuple[Array, Array]:
    few = k and x.shape[-1] > max(_SHORT_ROW, 2 * k)
    indices = _top_by_partition(x, k) if few and not np.isnan(x).any() else _descending(x)[..., :k]
    return np.take_along_axis(x, indices, -1), indices


def _descending(x: Array) -> Any:
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


def _top_by_partition(x: Array, k: int) -> Array:
    least = np.partition(x, -k)[..., -k, None]
    chosen = x > least
    tied = x == least
    wanted = k - chosen.sum(-1, keepdims=True)
    if (tied.sum(-1, keepdims=True) > wanted).any():
        tied &= tied.cumsum(-1) <= wanted
    places = np.flatnonzero(chosen | tied)
    indices = (places % x.shape[-1]).reshape(*x.shape[:-1], k)
    return np.take_along_axis(indices, _descending(np.take_along_axis(x, indices, -1)), -1)
