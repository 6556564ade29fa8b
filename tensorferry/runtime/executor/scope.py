"""Reading a graph, or a function's body, into nodes."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorferry.proto.graph_pb2 import AttrValue, FunctionDef, NodeDef
from tensorferry.runtime import attributes, registry
from tensorferry.runtime.attributes import FunctionRef
from tensorferry.runtime.engines import NUMPY
from tensorferry.runtime.errors import GraphError, malformed, op_error
from tensorferry.runtime.executor import planner
from tensorferry.runtime.executor.nodes import BACK_EDGE, Cut, Node, Port, Unbuilt, ordered
from tensorferry.runtime.executor.program import Program
from tensorferry.runtime.registry import Kernel, Op
from tensorferry.runtime.state import Site, State

_MOST_OUTPUTS = 1 << 20
_MOST_VARIANTS = 10_000
"""The limit on distinct (function, attributes) pairs. A recursive function could otherwise make billions."""


class Library:
    """A graph's functions, each made once for each set of attributes."""

    def __init__(self, definitions: Iterable[FunctionDef], state: State) -> None:
        self.state = state
        self._definitions = {definition.signature.name: definition for definition in definitions}
        self._functions: dict[tuple[Any, ...], Function] = {}

    def function(self, ref: FunctionRef) -> "Function":
        if ref.name not in self._definitions:
            raise malformed(f"the graph has no function {ref.name!r}")
        key = (ref.name, *sorted((name, ref.attrs[name].SerializeToString()) for name in ref.attrs))
        if key not in self._functions:
            if len(self._functions) > len(self._definitions) + _MOST_VARIANTS:
                raise GraphError(f"the functions are over the limit of {_MOST_VARIANTS} sets of attributes")
            self._functions[key] = Function(self._definitions[ref.name], ref.attrs, self)
        return self._functions[key]

    def op(self, node: NodeDef) -> Op | None:
        """A node's op. Old graphs call a function by using its name as an op."""
        if node.op not in self._definitions:
            return registry.find(node.op)

        def call(engine: Any, site: Site, **_: Any) -> Kernel:
            return site.function(FunctionRef(node.op, node.attr))

        outputs = [output.name for output in self._definitions[node.op].signature.output_arg]
        return Op(node.op, call, outputs=outputs, stateful=True)


@dataclasses.dataclass
class Survey:
    """The nodes that a cut needs, the unsupported ops among them, and the functions that they call."""

    nodes: list[Node] = dataclasses.field(default_factory=list)
    unsupported: list[str] = dataclasses.field(default_factory=list)
    callees: list["Function"] = dataclasses.field(default_factory=list)


class _Built(NamedTuple):
    kernel: Kernel
    attributes: dict[str, Any]
    callees: list["Function"]


class Scope:
    """The nodes of the graph or of one function. A node's kernel is built once, when first needed."""

    def __init__(
        self,
        definitions: Iterable[NodeDef],
        library: Library,
        function: str | None = None,
        bindings: Mapping[str, AttrValue] | None = None,
    ) -> None:
        self._definitions = {definition.name: definition for definition in definitions}
        self._library = library
        self._function = function
        self._bindings = bindings or {}
        self._kernels: dict[str, _Built] = {}

    def add(self, definitions: Iterable[NodeDef]) -> None:
        self._definitions |= {definition.name: definition for definition in definitions}

    def survey(self, cut: Cut) -> Survey:
        survey = Survey()
        found = ordered(cut, lambda name: self._node(self.definition(name), survey))
        survey.nodes = [node for node in found if isinstance(node, Node)]
        return survey

    def definition(self, name: str) -> NodeDef:
        if name not in self._definitions:
            where = "the graph" if self._function is None else f"the function {self._function!r}"
            raise GraphError(f"{where} has no node {name!r}")
        return self._definitions[name]

    def port(self, tensor: str) -> Port:
        """Reads `node`, `node:1` or, as functions write it, `node:output_name:1`."""
        match tensor.split(":"):
            case [node]:
                return Port(node)
            case [node, index] if index.isdecimal():
                return Port(node, int(index))
            case [node, output, index] if index.isdecimal():
                return Port(node, self._offset(self.definition(node), output) + int(index))
        raise GraphError(f"{tensor!r} is not the name of a tensor")

    def _node(self, definition: NodeDef, survey: Survey) -> Node | Unbuilt:
        name = definition.name
        inputs = [self.port(source) for source in definition.input if not source.startswith("^")]
        controls = [source[1:] for source in definition.input if source.startswith("^")]
        op = self._library.op(definition)
        if op is None:
            survey.unsupported.append(definition.op if definition.op.isidentifier() else repr(definition.op))
            return Unbuilt(name, inputs, controls)
        if op.role == "merge":
            inputs = [self._marked_if_back_edge(port) for port in inputs]
        try:
            width = 1 if op.outputs is None else sum(self._output_sizes(definition, op).values())
            if name not in self._kernels:
                self._kernels[name] = self._build(definition, op)
        except NotImplementedError as error:
            survey.unsupported.append(f"{op.name} ({error})")
            return Unbuilt(name, inputs, controls)
        except Exception as error:
            raise op_error(name, op.name, self._function, error, "check the node's attributes") from error
        kernel, values, callees = self._kernels[name]
        survey.callees += callees
        return Node(name, op, kernel, inputs, controls, width, self._function, values, definition)

    def _build(self, definition: NodeDef, op: Op) -> _Built:
        callees: list[Function] = []

        def function(ref: FunctionRef) -> Callable[..., Sequence[Any]]:
            bound = {name: self._bound(ref.attrs[name]) for name in ref.attrs}
            callees.append(self._library.function(FunctionRef(ref.name, bound)))
            return callees[-1]

        site = [Site(definition.name, self._library.state, function)] if op.needs_site else []
        values = self._attributes(definition, op.select(definition.attr))
        return _Built(op.builder(NUMPY, *site, **values), values, callees)

    def _attributes(self, definition: NodeDef, names: Iterable[str]) -> dict[str, Any]:
        attrs = definition.attr
        return {name: attributes.decode(self._bound(attrs[name])) for name in names if name in attrs}

    def _bound(self, attr: AttrValue) -> AttrValue:
        return self._bindings.get(attr.placeholder, attr) if attr.placeholder else attr

    def _output_sizes(self, definition: NodeDef, op: Op) -> dict[str, int]:
        counters = [output.partition("*")[2] for output in op.outputs or ()]
        sizes = op.output_sizes(self._attributes(definition, counters))
        if not all(0 <= size <= _MOST_OUTPUTS for size in sizes.values()):
            raise malformed(f"the node {definition.name!r} claims an impossible number of outputs")
        return sizes

    def _offset(self, definition: NodeDef, output: str) -> int:
        """Where a named output starts among all of the node's."""
        op = self._library.op(definition)
        if op is None or op.outputs is None or len(op.outputs) == 1:
            return 0
        sizes = self._output_sizes(definition, op)
        if output not in sizes:
            raise GraphError(f"the node {definition.name!r} ({op.name}) has no output {output!r}")
        return sum(list(sizes.values())[: list(sizes).index(output)])

    def _marked_if_back_edge(self, port: Port) -> Port:
        source = self._definitions.get(port.node)
        op = None if source is None else self._library.op(source)
        return Port(port.node, BACK_EDGE) if op is not None and op.role == "next_iteration" else port


class Function:
    """A function of the library. It is surveyed with its first caller, and planned at its first call."""

    def __init__(self, definition: FunctionDef, bindings: Mapping[str, AttrValue], library: Library) -> None:
        signature = definition.signature
        self.name = signature.name
        self.scope = Scope(definition.node_def, library, self.name, bindings)
        self.nodes: list[Node] | None = None
        self._definition = definition
        self._program: Program | None = None

    def cut(self) -> Cut:
        signature, returned = self._definition.signature, self._definition.ret
        return Cut(
            [Port(argument.name) for argument in signature.input_arg],
            [self.scope.port(returned.get(output.name, "")) for output in signature.output_arg],
            sorted(self._definition.control_ret.values()),
        )

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if self._program is None:
            assert self.nodes is not None
            self._program = planner.plan(self.nodes, self.cut())
        return self._program.call(arguments)


def survey_all(scope: Scope, cut: Cut) -> Survey:
    """Survey a cut and all the functions that it may call. If every op is supported, they become callable."""
    whole = scope.survey(cut)
    bodies: dict[Function, list[Node]] = {}
    for function in whole.callees:
        if function.nodes is None and function not in bodies:
            body = function.scope.survey(function.cut())
            bodies[function] = body.nodes
            whole.unsupported += body.unsupported
            whole.callees += body.callees
    if not whole.unsupported:
        for function, nodes in bodies.items():
            function.nodes = nodes
    return whole
