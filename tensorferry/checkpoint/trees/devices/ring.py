"""Copying a PyTorch tensor to or from a GPU in chunks, through a ring of pinned buffers.

The GPU copies one chunk while the CPU works on another. The CPU touches a buffer only after the event that
follows its last copy. Copies go on the current stream, so they are ordered with the caller's own kernels.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch

from filesystems.ops import MIB
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.core.deferred import Deferred
from tensorferry.checkpoint.trees.devices import cuda
from tensorferry.dtypes import DType

_BUFFERS = 4
_BUFFER_BYTES = 4 * MIB
_SMALL_BYTES = 64 << 10


def suits(tensor: Any) -> bool:
    """Whether the tensor is on a GPU, and too large to be worth copying in one plain call."""
    return bool(tensor.is_cuda and tensor.nbytes > _SMALL_BYTES)


def upload(source: Any, target: Any) -> None:
    """`target.copy_(source)`, for a source on the host and a target of its shape and dtype on any device."""
    if not suits(target):
        target.copy_(source)
        return
    with _Ring(target) as ring:
        for number, index in enumerate(ring.chunks):
            ring.wait(number)
            staged = ring.buffer(number).copy_(source[index])
            target[index].copy_(staged, non_blocking=True)
            ring.mark(number)


def moved(source: Any, device: Any) -> Any:
    """`source.to(device)`, for a source on the host."""
    if torch.device(device).type != "cuda":
        return source.to(device)
    target = torch.empty_like(source, device=device)
    upload(source, target)
    return target


class OnGpu(Deferred):
    """A tensor that `suits` the ring, for a writer to fetch as it goes."""

    def __init__(self, tensor: Any, dtype: DType) -> None:
        super().__init__(tuple(tensor.shape), dtype)
        self._tensor = tensor

    @classmethod
    def once_computed(cls, tensor: Any, dtype: DType) -> Self:
        """The writer may run on another thread, whose stream would not wait for this one's kernels."""
        cuda.mark(tensor.device).synchronize()
        return cls(tensor, dtype)

    def __getitem__(self, index: Any) -> "OnGpu":
        return OnGpu(self._tensor[index], self.dtype)

    def transpose(self, order: Sequence[int]) -> "OnGpu":
        return OnGpu(self._tensor.permute(*order), self.dtype)

    def chunks(self) -> Iterator[memoryview]:
        with _Ring(self._tensor) as ring:

            def request(number: int) -> None:
                if number < len(ring.chunks):
                    values = self._tensor[ring.chunks[number]].resolve_conj().resolve_neg()
                    ring.buffer(number).copy_(values, non_blocking=True)
                    ring.mark(number)

            for number in range(_BUFFERS):
                request(number)
            for number in range(len(ring.chunks)):
                ring.wait(number)
                yield np.from_dlpack(ring.bytes(number)).data
                request(number + _BUFFERS)


class _Ring:
    """The chunks of a tensor in C order, and the buffers that they take turns to use."""

    def __init__(self, tensor: Any) -> None:
        self._dtype, self._device, shape = tensor.dtype, tensor.device, tuple(tensor.shape)
        cover = list(boxes.contiguous_cover(boxes.whole(shape), shape, tensor.itemsize, _BUFFER_BYTES))
        self.chunks = list(map(boxes.as_index, cover))
        self._shapes = list(map(boxes.shape_of, cover))
        self._memory = cuda.pinned_bytes((_BUFFERS, _BUFFER_BYTES), self._device)
        self._events: dict[int, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for event in self._events.values():
            event.synchronize()

    def bytes(self, number: int) -> Any:
        return self._memory[number % _BUFFERS, : math.prod(self._shapes[number]) * self._dtype.itemsize]

    def buffer(self, number: int) -> Any:
        """The memory for a chunk, in its shape and dtype."""
        return self.bytes(number).view(self._dtype).view(self._shapes[number])

    def mark(self, number: int) -> None:
        """Note that a copy of this chunk has just been queued."""
        self._events[number % _BUFFERS] = cuda.mark(self._device)

    def wait(self, number: int) -> None:
        """Wait until the GPU is done with the buffer for this chunk."""
        if (event := self._events.pop(number % _BUFFERS, None)) is not None:
            event.synchronize()
