"""A tensor that a save leaves on its device, so that the host never holds more than a few chunks of it."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from tensorferry.checkpoint.core.boxes import Shape
from tensorferry.dtypes import Array, DType


class Deferred:
    """Passed to writers in place of an array. It is never in storage order, so they use `converted_chunks`.

    It has the attributes that describe an array, and `np.asarray` fetches all its values.
    """

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self.shape, self.dtype = shape, dtype
        self.size, self.itemsize = math.prod(shape), dtype.itemsize
        self.nbytes = self.size * self.itemsize

    def chunks(self) -> Iterator[memoryview]:
        """The values in C order. Each chunk is valid only until the next is asked for."""
        raise NotImplementedError

    def __getitem__(self, index: Any) -> "Deferred":
        """A box of the tensor, still on the device."""
        raise NotImplementedError

    def transpose(self, order: Sequence[int]) -> "Deferred":
        """The tensor with its axes in this order, still on the device."""
        raise NotImplementedError

    def view(self, dtype: npt.DTypeLike) -> Self:
        """The same bits as another type of the same width."""
        viewed = copy.copy(self)
        viewed.dtype = np.dtype(dtype)
        return viewed

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        data = bytearray()
        for chunk in self.chunks():
            data += chunk
        return np.asarray(np.ndarray(self.shape, self.dtype, data), dtype)
