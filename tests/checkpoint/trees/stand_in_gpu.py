"""A stand-in for a CUDA device, on which the code that is meant for a real one runs unchanged.

Its copies are asynchronous, and as late as CUDA allows: each happens only when an event that follows it is
waited for. So reusing a pinned buffer too early, or reading one too early, always gives wrong values.

`tracemalloc` sees the host's memory alone, since that comes from NumPy and the device's from PyTorch.
"""

import contextlib
import functools
import threading
from collections import deque
from types import SimpleNamespace

import numpy as np
import torch

_empty = torch.empty


class Stream:
    def __init__(self):
        self.queued = deque()
        self.done = self.most_in_flight = 0
        self._lock = threading.Lock()

    def enqueue(self, work):
        self.queued.append(work)
        self.most_in_flight = max(self.most_in_flight, len(self.queued))

    def record_event(self):
        with self._lock:  # A copy that another thread is running is in neither of the two counts.
            count = self.done + len(self.queued)
        return SimpleNamespace(synchronize=functools.partial(self._run_until, count))

    def synchronize(self):
        self.record_event().synchronize()

    def _run_until(self, count):
        with self._lock:
            while self.done < count:
                self.queued.popleft()()
                self.done += 1


class GpuTensor(torch.Tensor):
    stream: Stream
    is_cuda, is_cpu, device = True, False, torch.device("cuda", 0)

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.copy_:
            cls.stream.enqueue(functools.partial(torch.Tensor.copy_, *map(_plain, args[:2])))
            if not kwargs.get("non_blocking"):
                cls.stream.synchronize()
            return args[0]
        if function is torch.Tensor.cpu:
            return _on_host(args[0].shape, args[0].dtype).copy_(args[0])
        if function in (torch.Tensor.numpy, torch.Tensor.__dlpack__):
            raise TypeError("The host cannot see a GPU's memory")
        return super().__torch_function__(function, types, args, kwargs)


def on_gpu(tensor):
    return tensor.clone().as_subclass(GpuTensor)


def values_of(tensor):
    """What the device's memory holds now, without waiting for any copy."""
    assert isinstance(tensor, GpuTensor)
    return _plain(tensor)


def _plain(tensor):
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.as_subclass(torch.Tensor)


def _on_host(shape, dtype):
    memory = np.full(torch.Size(shape).numel() * dtype.itemsize, 0xEE, np.uint8)
    return torch.from_numpy(memory).view(dtype).view(shape) if memory.size else _empty(shape, dtype=dtype)


def _allocate(function, *arguments, device=None, **options):
    if device is not None and torch.device(device).type == "cuda":
        return function(*arguments, **options).as_subclass(GpuTensor)
    return function(*arguments, device=device, **options)


def install(monkeypatch):
    stream = GpuTensor.stream = Stream()

    def empty(*shape, device=None, pin_memory=False, **options):
        if pin_memory:
            return _on_host(*shape, **options)
        return _allocate(_empty, *shape, device=device, **options)

    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(torch, "empty_like", functools.partial(_allocate, torch.empty_like))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    return stream
