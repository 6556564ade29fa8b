"""The seam at which an engine turns a part of a graph into a callable."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from tensorferry.dtypes import Array
from tensorferry.runtime import Graph, Hook


class Runner(Protocol):
    """Gives an array for each fetch. Feeds are by tensor name, with the right dtypes, in one order."""

    def __call__(
        self, feeds: Mapping[str, Array], hooks: Sequence[Hook], timeout: float | None, /
    ) -> Sequence[Array]: ...


Engine: TypeAlias = Callable[[Graph, Sequence[str], Sequence[str]], Runner]
"""Called once for a signature, with the restored graph, the fetches and the targets."""


def _numpy(graph: Graph, fetches: Sequence[str], targets: Sequence[str]) -> Runner:
    return lambda feeds, hooks, timeout: graph.run(fetches, feeds, targets, hooks=hooks, timeout=timeout)


_ENGINES: dict[str, Engine] = {"numpy": _numpy}


def engine_named(name: str) -> Engine:
    if name not in _ENGINES:
        raise ValueError(f"There is no engine {name!r}; choose from {list(_ENGINES)}")
    return _ENGINES[name]
