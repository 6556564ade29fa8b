"""A subgraph as a pure JAX function of its variables and inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tensorferry.runtime.compiler.flattening import flattened
from tensorferry.runtime.compiler.known import NotCompilableError, holding
from tensorferry.runtime.compiler.tracing import evaluate, full_precision, has_effects, is_traceable
from tensorferry.runtime.engines.jax.checks import checked
from tensorferry.runtime.executor.nodes import Cut, Port
from tensorferry.runtime.executor.program import running
from tensorferry.runtime.graph import Graph, needed_nodes
from tensorferry.runtime.registry import Tensor
from tensorferry.runtime.state import Variable


class PureGraph:
    """A subgraph that JAX can transform.

    An op with side effects, or one that needs the host, raises `OpError`: on construction, or if it is inside
    control flow, when traced.
    """

    def __init__(
        self, graph: Graph, fetches: Sequence[str], feeds: Sequence[str], targets: Sequence[str]
    ) -> None:
        with running():
            nodes, cut = needed_nodes(graph, tuple(fetches), tuple(feeds), tuple(targets))
            nodes, _ = flattened(nodes, cut)
        handles: dict[Port, Variable] = {
            Port(node.name): node.kernel() for node in nodes if node.op.role == "handle"
        }
        self._nodes = [node for node in nodes if node.op.role != "handle"]
        self._cut = Cut([*cut.feeds, *handles], cut.fetches)
        self._variables = [holding(variable, variable.value) for variable in handles.values()]
        self._refuse_impurity()

    @property
    def variables(self) -> dict[str, Any]:
        """The variables that the subgraph uses, with their values at construction."""
        return {variable.name: variable.value for variable in self._variables}

    def __call__(self, params: Mapping[str, Tensor], arguments: Sequence[Tensor]) -> list[Tensor]:
        """Checks on traced values, such as the bounds of indices, are left out."""
        variables = [holding(each, params.get(each.name, each.value)) for each in self._variables]
        with running(), jax.enable_x64(True), full_precision():
            results, _ = checked(lambda: evaluate(self._nodes, self._cut, [*arguments, *variables]))
            return [jnp.asarray(result) for result in results]

    def _refuse_impurity(self) -> None:
        varying = {port.node for port in self._cut.feeds}
        for node in self._nodes:
            if not node.op.shape_only and any(port.node in varying for port in node.inputs):
                varying.add(node.name)
            if has_effects(node) or (node.name in varying and not is_traceable(node)):
                reason = "runs only on the host" if node.op.host else "has effects or state"
                raise node.failure(NotCompilableError(f"it {reason}, so no pure function can contain it"))
