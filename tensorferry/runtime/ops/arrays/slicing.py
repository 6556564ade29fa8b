"""Slicing and splitting. On NumPy every result is a view."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tensorferry.dtypes import Array
from tensorferry.runtime.engines import NUMPY, TracingEngine
from tensorferry.runtime.ops.common.staged import Staged
from tensorferry.runtime.ops.containers.list_values import split_axis
from tensorferry.runtime.registry import Engine, Kernel, Tensor, op


def _traced_slice(engine: TracingEngine, x: Tensor, begin: Tensor, size: Tensor) -> Any:
    """Only the size of a slice must be known while compiling, not its start."""
    is_known = engine.tracing.is_known
    if is_known(begin) or not is_known(size) or (size < 0).any():
        return NotImplemented
    engine.special.refuse((begin < 0) | (begin + size > np.array(x.shape)), "the slice is outside the tensor")
    return engine.tracing.dynamic_slice(x, begin, size.tolist())


@op("Slice", static=(1, 2), traced=_traced_slice)
def slice_(engine: Engine) -> Kernel:
    def kernel(x: Tensor, begin: Array, size: Array) -> Tensor:
        if not begin.shape == size.shape == (x.ndim,):
            raise ValueError(f"begin {begin} and size {size} do not suit a tensor of shape {x.shape}")
        index = []
        for start, length, limit in zip(begin.tolist(), size.tolist(), x.shape, strict=True):
            stop = limit if length == -1 else start + length
            if not 0 <= start <= stop <= limit:
                raise ValueError(f"the slice at {begin} of size {size} is outside the shape {x.shape}")
            index.append(slice(start, stop))
        return x[*index, ...]

    return kernel


def _traced_strided_slice(
    engine: TracingEngine, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, **masks: int
) -> Any:
    """Handles subscripts such as `x[:, i]`, in which only single indices are traced."""
    is_known = engine.tracing.is_known
    if all(map(is_known, (begin, end, strides))):
        # JAX would clamp an index that is out of range, so let NumPy try it first.
        strided_slice(NUMPY, **masks)(np.broadcast_to(False, x.shape), begin, end, strides)
    if is_known(begin) or not is_known(strides) or (strides != 1).any() or masks.get("new_axis_mask"):
        return NotImplemented
    whole = masks.get("begin_mask", 0) & masks.get("end_mask", 0)
    skipped, picked = 0, []
    for place in range(len(strides)):
        if masks.get("ellipsis_mask", 0) >> place & 1:
            skipped = x.ndim - len(strides)
        elif masks.get("shrink_axis_mask", 0) >> place & 1:
            picked.append((place + skipped, begin[place]))
        elif not whole >> place & 1:
            return NotImplemented
    for axis, index in reversed(picked):
        outside = (index < -x.shape[axis]) | (index >= x.shape[axis])
        engine.special.refuse(outside, "the index is outside the tensor")
        x = engine.tracing.dynamic_index(x, index, axis, allow_negative=True)
    return x


@op("StridedSlice", static=(1, 2, 3), traced=_traced_strided_slice)
@op("TensorStridedSliceUpdate", static=(1, 2, 3))
def strided_slice(
    engine: Engine,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Kernel:
    """Reads the slice, or replaces it if a value follows. The inputs and masks encode a Python subscript."""

    def item(bit: int, start: int, stop: int, step: int) -> Any:
        if ellipsis_mask & bit:
            return ...
        if new_axis_mask & bit:
            return None
        if shrink_axis_mask & bit:
            if step <= 0:
                raise ValueError(f"a single index cannot have a stride of {step}")
            return start
        return slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)

    @functools.lru_cache(maxsize=1)
    def decode(*bounds: tuple[int, ...]) -> tuple[Any, ...]:
        items = tuple(item(1 << place, *each) for place, each in enumerate(zip(*bounds, strict=True)))
        return items if ... in items else (*items, ...)

    def prepare(begin: Array, end: Array, strides: Array, value: Tensor | None = None) -> Kernel:
        match begin.tolist(), end.tolist(), strides.tolist():
            case [start], [stop], [step] if not ellipsis_mask:  # A loop's `x[i]`, which no cache would help.
                subscript = item(1, start, stop, step), ...
            case starts, stops, steps:
                subscript = decode(tuple(starts), tuple(stops), tuple(steps))
        if value is None:
            return operator.itemgetter(subscript)
        return lambda x: engine.indexing.replace(x, subscript, value)

    return Staged(prepare)


@op("StridedSliceGrad", static=(0, 1, 2, 3), ignore=("T", "Index"))
def strided_slice_gradient(engine: Engine, **masks: int) -> Kernel:
    replace = strided_slice(engine, **masks)
    return lambda shape, *others: replace(engine.xp.zeros(shape.tolist(), others[-1].dtype), *others)


@op("Split", outputs=("output*num_split",), static=(0,))
def split(engine: Engine, *, num_split: int) -> Kernel:
    def kernel(along: Array, x: Tensor) -> list[Tensor]:
        axis = normalize_axis_index(along.item(), x.ndim)
        return split_axis(x, axis, [x.shape[axis] // num_split] * num_split)

    return kernel


@op("SplitV", outputs=("output*num_split",), static=(1, 2))
def split_by_sizes(engine: Engine, *, num_split: int) -> Kernel:
    def kernel(x: Tensor, size_splits: Array, along: Array) -> list[Tensor]:
        axis = normalize_axis_index(along.item(), x.ndim)
        sizes = size_splits.tolist()
        if -1 in sizes:
            sizes[sizes.index(-1)] = x.shape[axis] - (sum(sizes) + 1)
        return split_axis(x, axis, sizes)

    return kernel


@op("Unpack", outputs=("output*num",))
def unpack(engine: Engine, *, num: int, axis: int = 0) -> Kernel:
    def kernel(x: Tensor) -> list[Tensor]:
        before = (slice(None),) * normalize_axis_index(axis, x.ndim)
        if x.shape[axis] != num:
            raise ValueError(f"axis {axis} of shape {x.shape} does not hold {num} tensors")
        return [x[*before, index, ...] for index in range(num)]

    return kernel
