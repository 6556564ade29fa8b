"""Timing libraries that save and load the same tensors, each in its own format."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import filesystems as fs
import tensorferry as ferry
from benchmarks.harness import require_equal, timings
from tensorferry.dtypes import Array

Tensors: TypeAlias = Mapping[str, Array]
Timings: TypeAlias = tuple[dict[str, float], dict[str, float]]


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

    def check(_: str, found: Tensors) -> None:
        require_equal(found, tensors)
        _warm_free_memory()

    measured = timings(loads, rounds=rounds, after=check)
    fs.rmtree(root)
    return measured


def _warm_free_memory() -> None:
    """A hypervisor takes idle pages back, and the next contender to touch them would pay for that."""
    np.ones(2 << 30, np.uint8)
