"""A cluster: nodes that are compiled together, into one XLA executable for each shape of their inputs."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import jax
import numpy as np

from tensorferry.runtime.compiler.known import HOST_ONLY, NotCompilableError, holding
from tensorferry.runtime.compiler.partition import partitioned
from tensorferry.runtime.compiler.placement import Placement, can_hold
from tensorferry.runtime.compiler.tracing import Trace, calls_functions, full_precision, unknown_statics
from tensorferry.runtime.engines.jax.checks import checked
from tensorferry.runtime.errors import OpError
from tensorferry.runtime.executor import planner
from tensorferry.runtime.executor.nodes import Cut, Node, Port
from tensorferry.runtime.executor.program import Program
from tensorferry.runtime.ops.containers.list_values import TensorList
from tensorferry.runtime.ops.flow.calls import WhileLoop
from tensorferry.runtime.registry import Tensor
from tensorferry.runtime.state import Variable

_log = logging.getLogger("tensorferry.jax")

_Runner: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]
"""Takes the inputs twice: as host values, and as placed on the devices."""

_MOST_EXECUTABLES = 128
_DEEPEST_SPLIT = 16
_SMALLEST_WEIGHT = 256
"""A float constant this large is passed as an argument, so that the executables do not each hold a copy."""
_LARGEST_SHAPE = 8


class _UntraceableError(Exception):
    """A node cannot be traced. It might be, if the values of the `wanted` tensors were known."""

    def __init__(self, node: Node, wanted: Collection[Port]) -> None:
        self.node = node
        self.wanted = frozenset(wanted)


class Cluster:
    """A kernel that runs many nodes. Any that fail to compile run on NumPy instead."""

    def __init__(
        self, placement: Placement, depth: int, nodes: Sequence[Node], cut: Cut, for_host: Collection[Port]
    ) -> None:
        self._placement = placement
        self._depth = depth
        self._nodes = nodes
        self._cut = cut
        self._for_host = [port in for_host for port in cut.fetches]
        self._static: frozenset[Port] = frozenset()
        """The inputs that decide shapes. Each value of them gets an executable of its own."""
        self._runners: dict[Hashable, _Runner] = {}
        self._splits: dict[Hashable, Program] = {}
        self._compiling = threading.Lock()

    def __call__(self, *inputs: Any) -> list[Any]:
        key, placed = self._placed(inputs)
        runner = self._runners.get(key)
        while runner is None:
            with self._compiling:
                key, placed = self._placed(inputs)
                runner = self._runners.get(key) or self._prepare(key, inputs, placed)
        results = zip(runner(inputs, placed), self._for_host, strict=True)
        return [jax.tree.map(np.asarray, result) if for_host else result for result, for_host in results]

    def _placed(self, inputs: Sequence[Any]) -> tuple[Hashable, list[Any]]:
        """The cache key of the executable, and its arguments on the devices: None where it takes none."""
        key: list[Hashable] = []
        placed = []
        static = self._static
        for port, given in zip(self._cut.feeds, inputs, strict=True):
            value: Any = given.value if isinstance(given, Variable) else given
            argument = None
            if can_hold(value):
                if static and port in static:
                    key.append(value.tobytes())
                elif given is value:
                    argument = self._placement.batch(value)
                else:
                    argument = self._placement.weight(given, value)
                key += value.shape, value.dtype
            elif isinstance(value, TensorList) and all(map(can_hold, jax.tree.leaves(value))):
                argument = jax.tree.map(self._placement.whole, value)
                items, structure = jax.tree.flatten(value)
                key += structure, *((item.shape, item.dtype) for item in items)
            else:
                key.append(None)
            placed.append(argument)
        return tuple(key), placed

    def _prepare(self, key: Hashable, inputs: Sequence[Any], placed: Sequence[Any]) -> _Runner | None:
        """Compile and cache a runner. Returns None after marking more inputs as static: call it again."""
        try:
            runner = self._compile(inputs, placed)
        except _UntraceableError as failure:
            if failure.wanted and failure.wanted <= set(self._cut.feeds) - self._static:
                self._static |= failure.wanted
                return None
            _log.info("splitting a cluster at %s", failure.__cause__)
            runner = _on_host(self._split(failure))
        except Exception as error:
            _log.info("leaving %d ops to NumPy: %s", len(self._nodes), error)
            runner = _on_host(self._interpreted)
        if len(self._runners) >= _MOST_EXECUTABLES:
            del self._runners[next(iter(self._runners))]
        self._runners[key] = runner
        return runner

    def _compile(self, inputs: Sequence[Any], placed: Sequence[Any]) -> _Runner:
        def cluster(arguments: Sequence[Any], constants: Sequence[Tensor]) -> tuple[list[Any], Tensor]:
            given = zip(self._cut.feeds, map(self._stand_in, self._cut.feeds, inputs, arguments), strict=True)
            return checked(
                lambda: self._traced(Trace([*zip(self._constants, constants, strict=True), *given]))
            )

        def run(inputs: Sequence[Any], placed: Sequence[Any]) -> Sequence[Any]:
            results, failed = executable(placed, weights)
            # Compiled code only flags a failed check, so repeat the run on NumPy to raise the real error.
            return self._interpreted.call(inputs) if failed is not None and failed else results

        started = time.perf_counter()
        weights = list(self._constants.values())
        with full_precision():
            executable, cached = self._placement.executable(cluster, placed, weights)
        message = "loaded %d ops from the cache in %.2f s" if cached else "compiled %d ops in %.2f s"
        _log.info(message, len(self._nodes), time.perf_counter() - started)
        return run

    def _stand_in(self, port: Port, given: Any, argument: Any) -> Any:
        """What the trace sees for an input: a traced value, a static one, or `HOST_ONLY`."""
        if argument is None:
            return given if port in self._static and can_hold(getattr(given, "value", given)) else HOST_ONLY
        return holding(given, argument) if isinstance(given, Variable) else argument

    def _traced(self, trace: Trace) -> list[Any]:
        for node in self._nodes:
            try:
                trace.run(node)
            except OpError as error:
                raise _UntraceableError(node, _wanted(node, trace.read(node.inputs), error)) from error
        return trace.read(self._cut.fetches)

    def _split(self, failure: _UntraceableError) -> Program:
        if self._depth >= _DEEPEST_SPLIT:
            return self._interpreted
        key = failure.node.name, failure.wanted
        if key not in self._splits:
            make_cluster = functools.partial(Cluster, self._placement, self._depth + 1)
            on_host = () if failure.wanted else (failure.node.name,)
            self._splits[key] = partitioned(
                list(_in_sequence(self._nodes)), self._cut, make_cluster, on_host, failure.wanted
            )
        return self._splits[key]

    @functools.cached_property
    def _interpreted(self) -> Program:
        return planner.plan(self._nodes, self._cut)

    @functools.cached_property
    def _constants(self) -> dict[Port, Tensor]:
        values = {Port(node.name): node.kernel() for node in self._nodes if node.op.role == "constant"}
        return {
            port: self._placement.whole(value)
            for port, value in values.items()
            if value.dtype.kind == "f" and value.size >= _SMALLEST_WEIGHT
        }


def _on_host(program: Program) -> _Runner:
    return lambda inputs, placed: program.call(inputs)


def _in_sequence(nodes: Sequence[Node]) -> Iterator[Node]:
    """Add control edges that keep variable reads in order with calls, which may write to variables."""
    last_call: list[str] = []
    reads: list[str] = []
    for node in nodes:
        if calls_functions(node):
            yield replace(node, controls=last_call + reads)
            last_call, reads = [node.name], []
        elif node.op.stateful:
            yield replace(node, controls=last_call)
            reads.append(node.name)
        else:
            yield node


def _wanted(node: Node, arguments: Sequence[Any], error: OpError) -> list[Port]:
    """The inputs whose values may let `node` be traced. For control flow: any likely size or flag."""
    if not calls_functions(node):
        return [node.inputs[index] for index in unknown_statics(node, arguments)]
    if isinstance(node.kernel, WhileLoop) and isinstance(error.__cause__, NotCompilableError):
        return []
    return [
        port
        for port, value in zip(node.inputs, arguments, strict=True)
        if isinstance(value, jax.Array)
        if value.dtype.kind in "bi" and value.ndim <= 1 and value.size <= _LARGEST_SHAPE
    ]
