"""Timing libraries that save and load the same tensors, each in its own format."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import filesystems as fs
import tensorferry as ferry
from benchmarks.harness import require_equal, timings
from benchmarks.results import Comparison
from tensorferry.dtypes import Array

Tensors: TypeAlias = Mapping[str, Array]
Timings: TypeAlias = tuple[dict[str, float], dict[str, float]]

_CIPHER_BOUND = (
    "A profile of our CPU time shows the kernel's copy and fresh pages, the cipher, OpenSSL's own copies and "
    "the checksum. Python is about a tenth. The cipher is that of Python's OpenSSL 3.0, which takes about "
    "twice the time of TensorStore's BoringSSL on a processor with VAES."
)


class Library(NamedTuple):
    """Both functions take the URI of a folder that is theirs alone."""

    save: Callable[[str], object]
    load: Callable[[str], Mapping[str, Any]]


def ours(tensors: Tensors, *, durable: bool = True, name: str = "model") -> Library:
    return Library(
        lambda folder: ferry.save(f"{folder}/{name}", tensors, durable=durable),
        lambda folder: ferry.load(f"{folder}/{name}"),
    )


def time_saves(libraries: Mapping[str, Library], tensors: Tensors, root: str, rounds: int) -> Timings:
    """Each save goes to a new folder, and is then read back, compared and removed."""
    numbers = itertools.count()

    def save(name: str) -> str:
        folder = f"{root}/{next(numbers)}"
        libraries[name].save(folder)
        return folder

    def check(name: str, folder: str) -> None:
        require_equal(libraries[name].load(folder), tensors)
        fs.rmtree(folder)
        _warm_free_memory()

    return timings({name: partial(save, name) for name in libraries}, rounds=rounds, after=check)


def time_loads(
    libraries: Mapping[str, Library],
    tensors: Tensors,
    root: str,
    rounds: int,
    settle: Callable[[], object] = tuple,
) -> Timings:
    """`settle` runs between the saves and the timed loads."""
    loads = {}
    for number, (name, library) in enumerate(libraries.items()):
        library.save(f"{root}/{number}")
        loads[name] = partial(library.load, f"{root}/{number}")
    settle()
    measured = time_calls(loads, tensors, rounds)
    fs.rmtree(root)
    return measured


def time_calls(
    loads: Mapping[str, Callable[[], Mapping[str, Any]]], tensors: Tensors, rounds: int
) -> Timings:
    """Time loads of what is already saved. Each must return `tensors`."""

    def check(_: str, found: Tensors) -> None:
        require_equal(found, tensors)
        _warm_free_memory()

    return timings(loads, rounds=rounds, after=check)


def gigabytes(tensors: Tensors) -> float:
    return sum(tensor.nbytes for tensor in tensors.values()) / 1e9


def speed_and_cpu(
    job: str, tensors: Tensors, measured: Timings, peer: str = "", speed: float = 0, cpu: float = 0
) -> Iterator[Comparison]:
    """Two rows. `speed` and `cpu` are the targets against `peer`, if there are any."""
    seconds, cpu_seconds = measured
    size = gigabytes(tensors)
    yield Comparison(f"{job}, {size * 1e3:.0f} MB", seconds, {peer: speed} if speed else {})
    per_gigabyte = {name: value / size for name, value in cpu_seconds.items()}
    yield Comparison(f"{job}, CPU", per_gigabyte, {peer: cpu} if cpu else {}, "s/GB", _CIPHER_BOUND)


def _warm_free_memory() -> None:
    """A hypervisor takes idle pages back, and the next contender to touch them would pay for that."""
    np.ones(2 << 30, np.uint8)
