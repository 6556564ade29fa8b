"""Running a trace: one graph that was made from a Python function, which TensorFlow calls concrete."""

import functools
import itertools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorferry.dtypes import Array
from tensorferry.runtime import Hook, UnsupportedOpsError
from tensorferry.runtime.building.context import is_tracing
from tensorferry.runtime.errors import malformed
from tensorferry.runtime.graph import add_nodes
from tensorferry.savedmodel.engines import Runner
from tensorferry.savedmodel.objects.object_graph import ObjectGraph
from tensorferry.savedmodel.objects.structures import Unsupported, decode, filled, leaves, spec
from tensorferry.savedmodel.specs import TensorSpec, put_together
from tensorferry.savedmodel.starter import Starter

_DEEPEST_CREATION = 16
"""A table is created by a function, which may capture other tables."""


class _Call(NamedTuple):
    fetches: list[str]
    feeds: list[str]
    targets: list[str]


class Traces:
    """A model's traces. Each becomes a call node in the model's graph when it is first needed.

    So traces and signatures share their variables and tables, and run on the same engine.
    """

    def __init__(self, objects: ObjectGraph, assets: Sequence[str], starter: Starter, runner: Runner) -> None:
        """`assets` names the tensor that holds each asset's path."""
        self.objects = objects
        self.starter = starter
        self.runner = runner
        self.editor = starter.startup.editor
        self.lock = threading.RLock()
        self._assets = assets
        self._traces: dict[str, Trace] = {}
        self._numbers = itertools.count()
        self._handles = objects.handles()

    def __getitem__(self, name: str) -> "Trace":
        with self.lock:
            if name not in self._traces:
                self._traces[name] = Trace(name, self)
            return self._traces[name]

    def tensor_of(self, number: int, depth: int = 0) -> str:
        """The tensor that a trace takes when it captures this object."""
        saved = self.objects[number]
        match saved.WhichOneof("kind"):
            case "constant":
                return saved.constant.operation
            case "asset" if 0 <= saved.asset.asset_file_def_index < len(self._assets):
                return self._assets[saved.asset.asset_file_def_index]
            case "variable" | "resource" if number in self._handles:
                return self._handles[number]
            case "resource" if depth < _DEEPEST_CREATION and (creator := self._creator(number)):
                # A table's name joins this handle to the one that the init graph fills.
                self._handles[number] = self.add_call(creator, 0, depth + 1)[0]
                return self._handles[number]
        raise UnsupportedOpsError([f"a captured {saved.WhichOneof('kind') or 'object'} that is not restored"])

    def add_call(self, function: str, argument_count: int, depth: int = 0) -> tuple[str, list[str]]:
        """Add a call to the graph. Returns its node, and a placeholder for each argument."""
        signature = self.editor.function(function).signature
        bound = self.objects.concrete_function(function).bound_inputs
        if argument_count + len(bound) != len(signature.input_arg):
            raise malformed(f"the function {function!r} does not take the inputs that were saved for it")
        captured = [self.tensor_of(number, depth) for number in bound]
        name = f"saved function {next(self._numbers)}"  # TensorFlow's own names have no spaces.
        feeds = [f"{name}/argument {index}" for index in range(argument_count)]
        placeholders = [self.editor.add(feed, "Placeholder") for feed in feeds]
        call = self.editor.add(name, "StatefulPartitionedCall", [*feeds, *captured])
        call.attr["f"].func.name = function
        call.attr["Tin"].list.type.extend(argument.type for argument in signature.input_arg)
        call.attr["Tout"].list.type.extend(output.type for output in signature.output_arg)
        add_nodes(self.starter.graph, [*placeholders, call])
        return name, feeds

    def _creator(self, number: int) -> str | None:
        for child in self.objects[number].children:
            if child.local_name == "_create_resource":
                saved = self.objects[child.node_id]
                bare = saved.bare_concrete_function.concrete_function_name
                return next(iter(saved.function.concrete_functions), bare)
        return None


class Trace:
    """`args`, `kwargs` and `result` are the structures that it takes and returns."""

    def __init__(self, name: str, traces: Traces) -> None:
        saved = traces.objects.concrete_function(name)
        self._name = name
        self._traces = traces
        self._ready = False
        self.result = decode(saved.output_signature)
        match decode(saved.canonicalized_input_signature):
            case (tuple(args) | list(args), dict(kwargs)):
                self.args, self.kwargs = list(args), kwargs
            case _:  # A function cut out of a TensorFlow 1 graph has no structure, only tensors.
                inputs = traces.editor.function(name).signature.input_arg
                own = inputs[: len(inputs) - len(saved.bound_inputs)]
                self.args, self.kwargs = [spec("dense", None, each.type) for each in own], {}
        self._outputs = [leaf for leaf in leaves(self.result) if isinstance(leaf, TensorSpec)]

    def unsupported_ops(self) -> list[str]:
        try:
            return self._traces.starter.obstacles(*self._call)
        except UnsupportedOpsError as error:
            return error.ops

    def run(self, arrays: Sequence[Array], hooks: Sequence[Hook], timeout: float | None) -> Any:
        results = iter(self._add_to_trace(arrays) if is_tracing() else self._results(arrays, hooks, timeout))
        values = (put_together(each, [next(results) for _ in each.tensors]) for each in self._outputs)
        return filled(self.result, values)

    def _add_to_trace(self, tensors: Sequence[Any]) -> list[Any]:
        from tensorferry.savedmodel.exporting.embedding import call_function_in_trace

        inputs = [leaf for leaf in leaves([self.args, self.kwargs]) if isinstance(leaf, TensorSpec)]
        return call_function_in_trace(self._traces.starter, self._call, inputs, self._outputs, tensors)

    def _results(
        self, arrays: Sequence[Array], hooks: Sequence[Hook], timeout: float | None
    ) -> Sequence[Any]:
        fetches, feeds, targets = self._call
        if not self._ready:
            self._traces.starter.start_for(fetches, feeds, targets, timeout)
            self._ready = True
        arguments = dict(zip(feeds, arrays, strict=True))
        return self._traces.runner.run(fetches, arguments, targets, hooks=hooks, timeout=timeout)

    @functools.cached_property
    def _call(self) -> _Call:
        inputs = list(leaves([self.args, self.kwargs]))
        if refused := [
            each.name for each in [*inputs, *leaves(self.result)] if isinstance(each, Unsupported)
        ]:
            raise UnsupportedOpsError(refused)
        with self._traces.lock:
            node, feeds = self._traces.add_call(self._name, _tensor_count(inputs))
        return _Call([f"{node}:{index}" for index in range(_tensor_count(self._outputs))], feeds, [node])


def _tensor_count(specs: Sequence[Any]) -> int:
    return sum(len(each.tensors) for each in specs if isinstance(each, TensorSpec))
