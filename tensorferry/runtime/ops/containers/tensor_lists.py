"""Tensor lists: the immutable values in which TF2 loops collect their results."""

from typing import Any

import numpy as np

from tensorferry.dtypes import Array, DType
from tensorferry.runtime.engines import TracingEngine
from tensorferry.runtime.ops.containers.list_values import (
    Rows,
    TensorList,
    merged_shape,
    shape_from,
    split_axis,
    unstacked,
)
from tensorferry.runtime.registry import Engine, Kernel, Tensor, op
from tensorferry.runtime.values import zeros

_TYPES = ("element_dtype", "shape_type")


def _blanks(count: int) -> list[None]:
    if count < 0:
        raise ValueError(f"a list cannot have {count} elements")
    return [None] * count


@op("EmptyTensorList", static=(0, 1), ignore=_TYPES)
def empty(engine: Engine) -> Kernel:
    return lambda element_shape, capacity: TensorList([], shape_from(element_shape), capacity.item())


@op("TensorListReserve", static=(0, 1), ignore=_TYPES)
def reserve(engine: Engine) -> Kernel:
    return lambda element_shape, count: TensorList(_blanks(count.item()), shape_from(element_shape))


def _traced_from_tensor(engine: TracingEngine, tensor: Tensor, element_shape: Array) -> Any:
    if not engine.tracing.is_known(element_shape):
        return NotImplemented
    merged_shape(shape_from(element_shape), tensor.shape[1:])
    return TensorList(Rows(tensor), shape_from(element_shape))


@op("TensorListFromTensor", static=(1,), ignore=_TYPES, traced=_traced_from_tensor)
def from_tensor(engine: Engine) -> Kernel:
    def kernel(tensor: Tensor, element_shape: Array) -> TensorList:
        merged_shape(shape_from(element_shape), tensor.shape[1:])
        return TensorList(unstacked(tensor), shape_from(element_shape))

    return kernel


@op("TensorListLength")
def length(engine: Engine) -> Kernel:
    return lambda tensors: np.array(len(tensors.items), np.int32)


@op("TensorListElementShape")
def element_shape(engine: Engine, *, shape_type: DType) -> Kernel:
    return lambda tensors: np.array(
        -1 if tensors.element_shape is None else tensors.element_shape, shape_type
    )


def _traced_get_item(
    engine: TracingEngine, tensors: TensorList, index: Tensor, hint: Array, *, element_dtype: DType
) -> Any:
    if engine.tracing.is_known(index) or not engine.tracing.is_known(hint):
        return NotImplemented
    engine.indexing.check_bounds(index, len(tensors.items))
    rows = tensors.as_tensor(engine, shape_from(hint), element_dtype)
    return engine.tracing.dynamic_index(rows, index, 0, allow_negative=False)


@op("TensorListGetItem", static=(2,), traced=_traced_get_item)
def get_item(engine: Engine, *, element_dtype: DType) -> Kernel:
    return lambda tensors, index, hint: tensors.or_zeros(tensors.at(index.item()), hint, element_dtype)


def _traced_set_item(
    engine: TracingEngine,
    tensors: TensorList,
    index: Tensor,
    item: Tensor,
    *,
    resize_if_index_out_of_bounds: bool = False,
) -> Any:
    is_stacked = isinstance(tensors.items, Rows)
    if engine.tracing.is_known(index) and (resize_if_index_out_of_bounds or not is_stacked):
        return NotImplemented
    # A list that would have to grow fails this check too, and so is left to the host.
    engine.indexing.check_bounds(index, len(tensors.items))
    rows = tensors.as_tensor(engine, item.shape, item.dtype)
    merged_shape(rows.shape[1:], item.shape)
    return tensors.holding(Rows(engine.tracing.dynamic_update(rows, index, item)))


@op("TensorListSetItem", ignore=_TYPES, traced=_traced_set_item)
def set_item(engine: Engine, *, resize_if_index_out_of_bounds: bool = False) -> Kernel:
    def kernel(tensors: TensorList, index: Tensor, item: Tensor) -> TensorList:
        position = index.item()
        items = list(tensors.items)
        if resize_if_index_out_of_bounds and position >= len(items):
            items += _blanks(position + 1 - len(items))
        else:
            tensors.at(position)
        items[position] = tensors.checked(item)
        return tensors.holding(items)

    return kernel


@op("TensorListPushBack", ignore=_TYPES)
def push_back(engine: Engine) -> Kernel:
    def kernel(tensors: TensorList, item: Tensor) -> TensorList:
        if len(tensors.items) == tensors.capacity:
            raise ValueError(f"the list is full, with {tensors.capacity} elements")
        return tensors.holding([*tensors.items, tensors.checked(item)])

    return kernel


@op("TensorListPopBack", outputs=("output_handle", "tensor"), static=(1,))
def pop_back(engine: Engine, *, element_dtype: DType) -> Kernel:
    def kernel(tensors: TensorList, hint: Array) -> tuple[TensorList, Tensor]:
        if not tensors.items:
            raise ValueError("the list is empty")
        return tensors.holding(tensors.items[:-1]), tensors.or_zeros(tensors.items[-1], hint, element_dtype)

    return kernel


@op("TensorListResize", static=(1,))
def resize(engine: Engine) -> Kernel:
    return lambda tensors, size: tensors.holding([*tensors.items, *_blanks(size.item())][: size.item()])


def _traced_stack(
    engine: TracingEngine, tensors: TensorList, hint: Array, *, element_dtype: DType, num_elements: int = -1
) -> Any:
    if isinstance(tensors.items, Rows) and num_elements in (-1, len(tensors.items)):
        return tensors.items.tensor
    return NotImplemented


@op("TensorListStack", static=(1,), traced=_traced_stack)
def stack(engine: Engine, *, element_dtype: DType, num_elements: int = -1) -> Kernel:
    def kernel(tensors: TensorList, hint: Array) -> Tensor:
        if num_elements not in (-1, len(tensors.items)):
            raise ValueError(f"the list has {len(tensors.items)} elements, not {num_elements}")
        return tensors.stacked(engine, tensors.items, shape_from(hint), element_dtype)

    return kernel


@op("TensorListGather", static=(1, 2))
def gather(engine: Engine, *, element_dtype: DType) -> Kernel:
    def kernel(tensors: TensorList, indices: Array, hint: Array) -> Tensor:
        items = [tensors.at(index) for index in indices.tolist()]
        return tensors.stacked(engine, items, shape_from(hint), element_dtype)

    return kernel


@op("TensorListScatterIntoExistingList", static=(2,), ignore=_TYPES)
def scatter_into(engine: Engine) -> Kernel:
    return _scattered


@op("TensorListScatterV2", static=(1, 2, 3), ignore=_TYPES)
def scatter(engine: Engine) -> Kernel:
    def kernel(tensor: Tensor, indices: Array, element_shape: Array, count: Array) -> TensorList:
        return _scattered(
            TensorList(_blanks(max(count.item(), 0)), shape_from(element_shape)), tensor, indices
        )

    return kernel


def _scattered(tensors: TensorList, tensor: Tensor, indices: Array) -> TensorList:
    if indices.min(initial=0) < 0:
        raise ValueError("a list has no negative indices")
    missing = int(indices.max(initial=-1)) + 1 - len(tensors.items)
    items = [*tensors.items, *_blanks(max(missing, 0))]
    for index, item in zip(indices.tolist(), unstacked(tensor), strict=True):
        items[index] = item
    return tensors.holding(items)


@op("TensorListSplit", static=(1, 2), ignore=_TYPES)
def split(engine: Engine) -> Kernel:
    def kernel(tensor: Tensor, element_shape: Array, lengths: Array) -> TensorList:
        return TensorList(split_axis(tensor, 0, lengths.tolist()), shape_from(element_shape))

    return kernel


@op("TensorListConcatV2", outputs=("tensor", "lengths"), static=(1, 2), ignore=("shape_type",))
def concat(engine: Engine, *, element_dtype: DType) -> Kernel:
    def kernel(tensors: TensorList, hint: Array, leading_dims: Array) -> tuple[Tensor, Array]:
        shape = merged_shape(tensors.element_shape, shape_from(hint))
        rows = TensorList([item[:0] for item in tensors.items if item is not None], shape and (0, *shape[1:]))
        empty = zeros(rows.known_shape(None), element_dtype)

        def blank(index: int) -> Array:
            length = shape[0] if shape and shape[0] >= 0 else leading_dims[index]
            return zeros((length, *empty.shape[1:]), element_dtype)

        items = [blank(index) if item is None else item for index, item in enumerate(tensors.items)]
        return engine.xp.concatenate([empty, *items]), np.array([len(item) for item in items], np.int64)

    return kernel
