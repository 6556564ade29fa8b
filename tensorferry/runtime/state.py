"""What a graph keeps between runs, and the readers that are its only access to files."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tensorferry.dtypes import Array, DType
from tensorferry.runtime.attributes import FunctionRef

AssetReader: TypeAlias = Callable[[str], bytes]
TensorReader: TypeAlias = Callable[[Sequence[str]], Mapping[str, Array]]
R = TypeVar("R")


class Variable:
    """A variable. Its array is replaced, never changed in place, so a read needs no lock or copy."""

    def __init__(self, name: str, dtype: DType) -> None:
        self.name = name
        self.dtype = dtype
        self.value: Array | None = None
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<variable {self.name!r}>"

    def read(self) -> Array:
        if self.value is None:
            raise ValueError(
                f"the variable {self.name!r} has not been initialised; run its initializer first"
            )
        return self.value

    def assign(self, value: Array) -> None:
        copy = np.array(value, order="C")  # The value may be a view of a caller's input.
        with self._lock:
            self._replace(copy)

    def update(self, change: Callable[[Array], Array]) -> None:
        """Atomically replaces the value with the new array that `change` makes of it."""
        with self._lock:
            self._replace(np.asarray(change(self.read())))

    def _replace(self, value: Array) -> None:
        if value.dtype != self.dtype:
            raise ValueError(f"the variable {self.name!r} holds {self.dtype}, not {value.dtype}")
        value.flags.writeable = False
        self.value = value


class RefVariable(Variable):
    """A TF1 variable. It flows along edges in place of its value, and is read when an op consumes it."""


def dereferenced(value: Any) -> Any:
    """The value of a TF1 variable. Anything else is returned unchanged."""
    return value.read() if type(value) is RefVariable else value


@dataclass
class State:
    read_asset: AssetReader | None = None
    read_tensors: TensorReader | None = None
    resources: dict[tuple[type, str, str], Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Site:
    """A node's name and its graph's state, for ops such as variables and calls that need more than inputs."""

    name: str
    state: State
    function: Callable[[FunctionRef], Callable[..., Sequence[Any]]]
    """Gives a function of the graph's library as a callable."""

    def resource(self, container: str, shared_name: str, fresh: R) -> R:
        """The variable or table called `shared_name`, or else by the node's name. If new, it is `fresh`."""
        key = (type(fresh), container, shared_name or self.name)
        shared: R = self.state.resources.setdefault(key, fresh)
        return shared
