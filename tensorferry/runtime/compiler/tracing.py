"""Running nodes under a JAX trace. Ops with known inputs run at once on NumPy, so shapes stay static."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tensorferry.runtime.compiler import control_flow
from tensorferry.runtime.compiler.known import HOST_ONLY, NotCompilableError, is_known
from tensorferry.runtime.engines.jax import JAX
from tensorferry.runtime.errors import OpError
from tensorferry.runtime.executor.nodes import Cut, Node, Port
from tensorferry.runtime.executor.program import current_run
from tensorferry.runtime.executor.scope import Function
from tensorferry.runtime.ops.flow.calls import Conditional, WhileLoop
from tensorferry.runtime.state import dereferenced
from tensorferry.runtime.values import boxed


def full_precision() -> AbstractContextManager[None]:
    """Unless the user has chosen a precision. Left alone, a GPU rounds float32 factors to 10 bits."""
    ours = None if jax.default_backend() == "cpu" else "highest"
    return jax.default_matmul_precision(jax.config.jax_default_matmul_precision or ours)


def calls_functions(node: Node) -> bool:
    return isinstance(node.kernel, Function | Conditional | WhileLoop)


def has_effects(node: Node) -> bool:
    """Whether the node itself has side effects. The nodes in any function that it calls are not counted."""
    stateful = node.op.stateful or node.op.needs_site
    return stateful and not calls_functions(node) and node.op.role not in ("read", "check")


def is_traceable(node: Node) -> bool:
    return not has_effects(node) and (not node.op.host or node.op.traced is not None)


def unknown_statics(node: Node, arguments: Sequence[Any]) -> list[int]:
    """The positions of the inputs that the op declares static, but that are traced."""
    return [index for index in _statics(node) if not is_known(arguments[index])]


def _statics(node: Node) -> list[int]:
    return [index % len(node.inputs) for index in node.op.static if index < len(node.inputs)]


class Trace:
    """The values of one graph or function body so far."""

    def __init__(self, given: Iterable[tuple[Port, Any]]) -> None:
        self._values = dict(given)

    def read(self, ports: Iterable[Port]) -> list[Any]:
        return [dereferenced(self._values[port]) for port in ports]

    def run(self, node: Node) -> None:
        current_run().check_deadline()
        try:
            result = _apply(node, self.read(node.inputs))
            outputs = [result] if node.op.outputs is None else result
            for index, value in zip(range(node.width), outputs, strict=True):
                self._values.setdefault(Port(node.name, index), boxed(value))
        except OpError:
            raise
        except Exception as error:
            raise node.failure(error) from error


def evaluate(nodes: Iterable[Node], cut: Cut, arguments: Sequence[Any]) -> list[Any]:
    trace = Trace(zip(cut.feeds, arguments, strict=True))
    for node in nodes:
        trace.run(node)
    return trace.read(cut.fetches)


def _apply(node: Node, arguments: list[Any]) -> Any:
    kernel, op = node.kernel, node.op
    if op.role == "check":
        arguments = [argument for argument in arguments if argument is not HOST_ONLY]
    if any(argument is HOST_ONLY for argument in arguments):
        raise NotCompilableError("it takes a value that exists only on the host")
    if has_effects(node):
        raise NotCompilableError("it has effects or state")
    if isinstance(kernel, Function):
        return control_flow.Body.of(kernel, evaluate)(arguments)
    if isinstance(kernel, Conditional):
        return control_flow.choose(kernel, arguments, evaluate)
    if isinstance(kernel, WhileLoop):
        return control_flow.TracedLoop(kernel, evaluate).run(arguments)
    if op.shape_only or all(map(is_known, arguments)):
        return kernel(*arguments)
    if op.traced is not None:
        result = op.traced(JAX, *arguments, **node.attributes)
        if result is not NotImplemented:
            return result
    if op.host:
        raise NotCompilableError("it runs only on the host")
    if unknown := unknown_statics(node, arguments):
        raise ValueError(f"its input {unknown[0]} decides a shape, so it cannot be a traced value")
    if isinstance(arguments[0], np.ndarray) and 0 not in _statics(node):
        arguments[0] = jnp.asarray(arguments[0])  # A NumPy array cannot be indexed by a traced one.
    return op.builder(JAX, **node.attributes)(*arguments)
