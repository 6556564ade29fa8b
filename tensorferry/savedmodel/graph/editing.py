"""Walking and editing a `GraphDef`, with no knowledge of what its ops compute."""

from collections.abc import Container, Iterable, Iterator, Sequence

from tensorferry.proto.graph_pb2 import FunctionDef, GraphDef, NodeDef
from tensorferry.proto.tensor_pb2 import DT_STRING
from tensorferry.runtime.errors import GraphError, malformed

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})


def node_name(reference: str) -> str:
    """The node in `node`, `^node`, `node:1` or `node:output_name:1`."""
    return reference.removeprefix("^").partition(":")[0]


def tensor_name(reference: str) -> str:
    return reference if ":" in reference else f"{reference}:0"


def data_inputs(node: NodeDef) -> list[str]:
    return [source for source in node.input if not source.startswith("^")]


def control_inputs(node: NodeDef) -> list[str]:
    return [source for source in node.input if source.startswith("^")]


def shared_name(node: NodeDef) -> str:
    return node.attr["shared_name"].s.decode(errors="surrogateescape") if "shared_name" in node.attr else ""


def variable_name(handle: NodeDef) -> str:
    return shared_name(handle) or handle.name


def _is_known_by_node_name(node: NodeDef) -> bool:
    is_shared_table = "use_node_name_sharing" in node.attr and node.attr["use_node_name_sharing"].b
    return (node.op == "VarHandleOp" or is_shared_table) and not shared_name(node)


class GraphEditor:
    def __init__(self, graph: GraphDef) -> None:
        self.graph = graph
        self._nodes = {node.name: node for node in graph.node}
        self._functions = {function.signature.name: function for function in graph.library.function}
        self._inlined: set[str] = set()

    def has(self, reference: str) -> bool:
        return node_name(reference) in self._nodes

    def node(self, reference: str) -> NodeDef:
        if (name := node_name(reference)) not in self._nodes:
            raise GraphError(f"the graph has no node {name!r}")
        return self._nodes[name]

    def function(self, name: str) -> FunctionDef:
        if name not in self._functions:
            raise malformed(f"the graph has no function {name!r}")
        return self._functions[name]

    def origin(self, reference: str, through: Container[str] = ("Identity",)) -> NodeDef:
        """The node that produces a tensor, skipping the ops in `through`, which pass their input on."""
        node = self.node(reference)
        for _ in range(len(self._nodes)):  # Bounded, since a malformed graph may have a cycle.
            if node.op not in through or not node.input:
                break
            node = self.node(node.input[0])
        return node

    def upstream(self, references: Iterable[str], fed: Container[str] = ()) -> Iterator[NodeDef]:
        """These nodes and all that they depend on, stopping at the tensors in `fed`."""
        stack, seen = list(references), set()
        while stack:
            reference = stack.pop()
            if node_name(reference) not in seen and tensor_name(reference) not in fed:
                node = self.node(reference)
                seen.add(node.name)
                yield node
                stack += node.input

    def within_functions(self, nodes: Iterable[NodeDef]) -> Iterator[NodeDef]:
        """The nodes of every function that these may call, at any depth."""
        stack = list(nodes)
        seen: set[str] = set()
        while stack:
            node = stack.pop()
            called = {each.name for attr in node.attr.values() for each in (attr.func, *attr.list.func)}
            for name in (called | {node.op}) - seen:
                if name in self._functions:
                    seen.add(name)
                    yield from self._functions[name].node_def
                    stack += self._functions[name].node_def

    def add(self, name: str, op: str, inputs: Sequence[str] = ()) -> NodeDef:
        if name in self._nodes:
            raise GraphError(f"the graph already has a node {name!r}")
        node = self._nodes[name] = self.graph.node.add(name=name, op=op, input=inputs)
        return node

    def add_strings(self, name: str, values: Sequence[bytes]) -> str:
        """Add a constant vector."""
        tensor = self.add(name, "Const").attr["value"].tensor
        tensor.dtype = DT_STRING
        tensor.tensor_shape.dim.add(size=len(values))
        tensor.string_val.extend(values)
        return name

    def replace(self, node: NodeDef, op: str, inputs: Sequence[str] = ()) -> None:
        node.op = op
        node.input[:] = inputs
        node.attr.clear()

    def replace_with_text(self, reference: str, text: str) -> None:
        node = self.node(reference)
        self.replace(node, "Const")
        node.attr["dtype"].type = node.attr["value"].tensor.dtype = DT_STRING
        node.attr["value"].tensor.string_val.append(text.encode(errors="surrogateescape"))

    def inline(self, call: NodeDef) -> None:
        """Put a function's body in the graph, leaving `call` as an `IdentityN` of its results.

        A function is inlined only once, so that no recursion can make the graph grow without end.
        """
        target = call.attr["f"].func
        function = self._functions.get(target.name)
        if function is None or target.attr or target.name in self._inlined:
            return
        self._inlined.add(target.name)
        results = self._copy_body(function, call)
        self.replace(call, "IdentityN", results)
        call.attr["T"].list.type.extend(output.type for output in function.signature.output_arg)

    def _copy_body(self, function: FunctionDef, call: NodeDef) -> list[str]:
        """Returns the function's results, and then a control input for each of its effects."""
        signature = function.signature
        if len(signature.input_arg) != len(data_inputs(call)):
            raise malformed(f"the node {call.name!r} calls {signature.name!r} with the wrong inputs")
        arguments = dict(zip((each.name for each in signature.input_arg), call.input, strict=False))
        scope, controls = f"{call.name}/{signature.name}/", control_inputs(call)

        def outside(reference: str) -> str:
            name = node_name(reference)
            if reference.startswith("^"):
                return "^" + node_name(arguments.get(name, scope + name))
            return arguments.get(name, scope + reference)

        for inner in function.node_def:
            node = self.add(scope + inner.name, inner.op, [*map(outside, inner.input), *controls])
            node.attr.MergeFrom(inner.attr)
            if _is_known_by_node_name(inner):
                node.attr["shared_name"].s = inner.name.encode()
        results = [function.ret.get(output.name, "") for output in signature.output_arg]
        effects = [f"^{name}" for name in sorted(function.control_ret.values())]
        return [*map(outside, results + effects), *controls]
