"""The nodes of a graph, with their kernels built, and sorting them by dependency."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from tensorferry.proto.graph_pb2 import NodeDef
from tensorferry.runtime.errors import OpError, malformed, op_error
from tensorferry.runtime.registry import Kernel, Op


class Port(NamedTuple):
    """One output of a node."""

    node: str
    output: int = 0


@dataclass(slots=True)
class Node:
    name: str
    op: Op
    kernel: Kernel
    inputs: Sequence[Port]
    controls: Sequence[str] = ()
    width: int = 1
    """The number of outputs."""
    function: str | None = None
    """The function whose body holds the node."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """The builder's arguments, kept so that the compiler can build the kernel again for JAX."""
    definition: NodeDef | None = None

    def failure(self, error: Exception) -> OpError:
        name = self.name if self.definition is None else self.definition.name  # Inlining renames nodes.
        advice = "check the inputs that lead to this node" if self.inputs and not self.op.stateful else ""
        return op_error(name, self.op.name, self.function, error, advice)


class Unbuilt(NamedTuple):
    """A node whose op is unsupported. Its edges are kept, to find any other such nodes upstream."""

    name: str
    inputs: Sequence[Port]
    controls: Sequence[str]


N = TypeVar("N", bound=Node | Unbuilt)


@dataclass(frozen=True)
class Cut:
    """A subgraph to run, given by its inputs, its outputs, and the nodes to run for their side effects."""

    feeds: Sequence[Port]
    fetches: Sequence[Port]
    targets: Sequence[str] = ()


BACK_EDGE = -1
"""Marks an edge from `NextIteration` to `Merge`, which is not a dependency within one iteration."""


def ordered(cut: Cut, lookup: Callable[[str], N]) -> list[N]:
    """The nodes that the cut needs, each after those it depends on.

    The order is depth first, which computes a value close to its use and so keeps few in memory.
    """
    fed = set(cut.feeds)
    done: dict[str, N] = {}
    entered: dict[str, N] = {}
    roots = _needed(cut.fetches, cut.targets, fed)
    for root in roots:
        stack = [(root, False)]
        while stack:
            name, finished = stack.pop()
            if finished:
                done[name] = entered.pop(name)
            elif name in entered:
                raise malformed(f"the graph has a cycle through the node {name!r}")
            elif name not in done:
                node = entered[name] = lookup(name)
                stack.append((name, True))
                stack += [(source, False) for source in reversed(_needed(node.inputs, node.controls, fed))]
                roots += [port.node for port in node.inputs if port.output == BACK_EDGE and port not in fed]
    return list(done.values())


def _needed(ports: Iterable[Port], controls: Iterable[str], fed: Container[Port]) -> list[str]:
    sources = [name for name in controls if Port(name) not in fed]
    return sources + [port.node for port in ports if port not in fed and port.output != BACK_EDGE]
