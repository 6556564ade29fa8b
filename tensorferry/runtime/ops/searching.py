"""Finding, ranking and telling elements apart."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorferry.dtypes import Array, DType
from tensorferry.runtime.ops.precision import FLOAT32, INT32, INT64, widened
from tensorferry.runtime.registry import Engine, Kernel, Tensor, op


@op("Where", host=True)
def where(engine: Engine) -> Kernel:
    return lambda condition: np.argwhere(condition).astype(INT64, copy=False)


@op("TopKV2", outputs=("values", "indices"), static=(1,), ignore=("Tk", "sorted"))
def top_k(engine: Engine, *, index_type: DType = INT32) -> Kernel:
    """Always sorted, which is one of the orders that `sorted=False` allows."""

    def kernel(x: Tensor, k: Array) -> Sequence[Tensor]:
        if not x.ndim or not 0 <= k.item() <= x.shape[-1]:
            raise ValueError(f"a tensor of shape {x.shape} has no top {k}")
        values, indices = engine.indexing.top_k(widened(x), k.item())
        return values.astype(x.dtype, copy=False), indices.astype(index_type)

    return kernel


def _bound(engine: Engine, side: str, out_type: DType) -> Kernel:
    def kernel(rows: Tensor, values: Tensor) -> Tensor:
        if not rows.ndim == values.ndim == 2 or len(rows) != len(values):
            raise ValueError(f"cannot search rows of shape {rows.shape} for values of shape {values.shape}")
        pairs = zip(widened(rows), widened(values), strict=True)
        found = [engine.xp.searchsorted(row, wanted, side) for row, wanted in pairs]
        return engine.xp.array(found, out_type).reshape(values.shape)

    return kernel


@op("LowerBound")
def lower_bound(engine: Engine, *, out_type: DType = INT32) -> Kernel:
    return _bound(engine, "left", out_type)


@op("UpperBound")
def upper_bound(engine: Engine, *, out_type: DType = INT32) -> Kernel:
    return _bound(engine, "right", out_type)


@op("Bucketize")
def bucketize(engine: Engine, *, boundaries: list[float]) -> Kernel:
    edges = np.array(boundaries, FLOAT32)

    def kernel(x: Tensor) -> Tensor:
        if boundaries != sorted(boundaries):
            raise ValueError("the boundaries must be sorted")
        # As in TensorFlow, integers are compared as float32.
        values = x if x.dtype.kind == "f" else x.astype(FLOAT32)
        return engine.xp.searchsorted(edges, values, "right").astype(INT32)

    return kernel


def _vector(x: Array) -> list[Any]:
    if x.ndim != 1:
        raise ValueError(f"the input must be a vector, not of shape {x.shape}")
    return list(x.tolist())


def _distinct(x: Array, axes: Array | None, out_idx: DType) -> tuple[Array, Array, Array]:
    """The distinct slices in order of first appearance, which of them each slice is, and their counts."""
    axis = 0 if axes is None or not axes.size else axes.item()
    if x.ndim == 1 or axes is None or not axes.size:
        keys = _vector(x)
    else:
        slices = np.moveaxis(x, axis, 0)
        keys = list(map(tuple, slices.reshape(len(slices), math.prod(slices.shape[1:])).tolist()))
    numbers: dict[Any, int] = {}
    ids = np.array([numbers.setdefault(key, len(numbers)) for key in keys], out_idx)
    _, firsts, counts = np.unique(ids, return_index=True, return_counts=True)
    return x.take(firsts, axis), ids, counts.astype(out_idx)


@op("Unique", "UniqueV2", outputs=("y", "idx"), host=True)
def unique(engine: Engine, *, out_idx: DType = INT32) -> Kernel:
    return lambda x, axes=None: _distinct(x, axes, out_idx)[:2]


@op("UniqueWithCounts", "UniqueWithCountsV2", outputs=("y", "idx", "count"), host=True)
def unique_with_counts(engine: Engine, *, out_idx: DType = INT32) -> Kernel:
    return lambda x, axes=None: _distinct(x, axes, out_idx)


@op("ListDiff", outputs=("out", "idx"), host=True)
def list_diff(engine: Engine, *, out_idx: DType = INT32) -> Kernel:
    def kernel(x: Array, y: Array) -> Sequence[Array]:
        unwanted = set(_vector(y))
        kept = np.array([place for place, value in enumerate(_vector(x)) if value not in unwanted], out_idx)
        return x[kept], kept

    return kernel
