"""Engines: an array namespace, and the few primitives that cannot be written once against it."""

import importlib
from functools import cached_property
from typing import Any

import numpy as np


class Engine:
    """What an op definition computes with. Each group of primitives is a module of the engine's package."""

    def __init__(self, name: str, xp: Any) -> None:
        self.name = name
        self.xp = xp

    @cached_property
    def nn(self) -> Any:
        """Convolution and pooling."""
        return self._primitives("nn")

    @cached_property
    def special(self) -> Any:
        """The functions that NumPy lacks, such as `erf`."""
        return self._primitives("special")

    @cached_property
    def indexing(self) -> Any:
        """Scatters, segment reductions, dynamic slices and top-k."""
        return self._primitives("indexing")

    def _primitives(self, group: str) -> Any:
        return importlib.import_module(f"{__name__}.{self.name}.{group}")


NUMPY = Engine("numpy", np)

# glibc hands freed memory back to the system until it has seen a block this large come and go, so each call
# of a model would fault its intermediates in afresh. The block is never touched, and costs nothing.
np.empty(30 << 20, np.uint8)
