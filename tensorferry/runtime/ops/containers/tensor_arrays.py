"""TF1's TensorArrays. Each lives for one run; its `flow` scalar only puts the ops that use it in order."""

import numpy as np

from tensorferry.dtypes import Array, DType
from tensorferry.runtime.attributes import Shape
from tensorferry.runtime.engines import Tensor
from tensorferry.runtime.ops.containers.list_values import fully_known, merged_shape, split_axis, unstacked
from tensorferry.runtime.registry import Engine, Kernel, Traits, op
from tensorferry.runtime.values import zeros

_ON_HOST = Traits(stateful=True, host=True)


class TensorArray:
    def __init__(self, size: int, element_shape: Shape, *, grows: bool, clears: bool, uniform: bool) -> None:
        if size < 0:
            raise ValueError(f"a TensorArray cannot have {size} elements")
        self.size = size
        self.element_shape = element_shape
        self._grows = grows
        self._clears = clears
        self._uniform = uniform
        self._items: dict[int, Tensor | None] = {}
        """An item that was never written is absent, and one that was cleared is None."""

    def write(self, index: int, item: Tensor) -> None:
        if self._grows:
            self.size = max(self.size, index + 1)
        self._check(index)
        if index in self._items:
            raise ValueError(f"element {index} has already been written")
        if item.shape != self.element_shape:
            shape = merged_shape(self.element_shape, item.shape)
            self.element_shape = shape if self._uniform else self.element_shape
        self._items[index] = item

    def read(self, index: int, dtype: DType) -> Tensor:
        self._check(index)
        item = self._items[index] if index in self._items else zeros(fully_known(self.element_shape), dtype)
        if item is None:
            raise ValueError(f"element {index} was cleared when it was first read")
        if self._clears:
            self._items[index] = None
        return item

    def _check(self, index: int) -> None:
        if not 0 <= index < self.size:
            raise ValueError(f"a TensorArray of {self.size} elements has no element {index}")


@op("TensorArrayV3", **_ON_HOST | Traits(outputs=("handle", "flow"), ignore=("dtype", "tensor_array_name")))
def create(
    engine: Engine,
    *,
    element_shape: Shape = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
) -> Kernel:
    def kernel(size: Array) -> tuple[TensorArray, Array]:
        array = TensorArray(
            size.item(),
            element_shape,
            grows=dynamic_size,
            clears=clear_after_read,
            uniform=identical_element_shapes,
        )
        return array, np.zeros((), np.float32)

    return kernel


@op("TensorArraySizeV3", **_ON_HOST)
def size(engine: Engine) -> Kernel:
    return lambda array, flow: np.array(array.size, np.int32)


@op("TensorArrayReadV3", **_ON_HOST)
def read(engine: Engine, *, dtype: DType) -> Kernel:
    return lambda array, index, flow: array.read(index.item(), dtype)


@op("TensorArrayWriteV3", **_ON_HOST)
def write(engine: Engine) -> Kernel:
    def kernel(array: TensorArray, index: Array, value: Array, flow: Array) -> Array:
        array.write(index.item(), value)
        return flow

    return kernel


@op("TensorArrayGatherV3", **_ON_HOST)
def gather(engine: Engine, *, dtype: DType, element_shape: Shape = None) -> Kernel:
    def kernel(array: TensorArray, indices: Array, flow: Array) -> Array:
        array.element_shape = merged_shape(array.element_shape, element_shape)
        if not indices.size:
            return zeros((0, *fully_known(array.element_shape)), dtype)
        return np.stack([array.read(index, dtype) for index in indices.tolist()])

    return kernel


@op("TensorArrayScatterV3", **_ON_HOST)
def scatter(engine: Engine) -> Kernel:
    def kernel(array: TensorArray, indices: Array, value: Array, flow: Array) -> Array:
        for index, item in zip(indices.tolist(), unstacked(value), strict=True):
            array.write(index, item)
        return flow

    return kernel


@op("TensorArraySplitV3", **_ON_HOST)
def split(engine: Engine) -> Kernel:
    def kernel(array: TensorArray, value: Array, lengths: Array, flow: Array) -> Array:
        for index, item in enumerate(split_axis(value, 0, lengths.tolist())):
            array.write(index, item)
        return flow

    return kernel


@op("TensorArrayConcatV3", **_ON_HOST | Traits(outputs=("value", "lengths")))
def concat(engine: Engine, *, dtype: DType, element_shape_except0: Shape = None) -> Kernel:
    def kernel(array: TensorArray, flow: Array) -> tuple[Array, Array]:
        items = [array.read(index, dtype) for index in range(array.size)]
        lengths = np.array([len(item) for item in items], np.int64)
        if not items:
            return zeros((0, *fully_known(element_shape_except0)), dtype), lengths
        return np.concatenate(items), lengths

    return kernel


@op("TensorArrayCloseV3", **_ON_HOST | Traits(outputs=()))
def close(engine: Engine) -> Kernel:
    return lambda array: ()
