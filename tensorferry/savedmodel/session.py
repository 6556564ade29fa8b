"""`Session`, which computes any tensor of a graph by name, and loading a frozen graph as one."""

from collections.abc import Mapping, Sequence
from typing import Any

from filesystems.errors import DataLossError
from filesystems.uri import Uri, absolute
from tensorferry import dtypes
from tensorferry.dtypes import Array
from tensorferry.proto.graph_pb2 import GraphDef, NodeDef
from tensorferry.proto.tensor_pb2 import DT_DOUBLE, DT_FLOAT, DT_HALF
from tensorferry.runtime import Graph, Hook
from tensorferry.runtime.attributes import Shape, decode_shape
from tensorferry.runtime.values import as_tensor
from tensorferry.savedmodel.conversion import check_shape, convert, reworded
from tensorferry.savedmodel.graph.editing import GraphEditor
from tensorferry.savedmodel.storage.messages import read_message

_PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})
_FLOATS = frozenset({DT_HALF, DT_FLOAT, DT_DOUBLE})


def load_graph(uri: Uri) -> "Session":
    """Load a frozen `GraphDef`. The graph can read no files.

    Args:
        uri: The graph's file, binary or text, on any scheme.

    Returns:
        A `Session` that runs it.

    Raises:
        FileNotFoundError: There is no such file.
        DataLossError: The file is damaged, is not a `GraphDef`, or has no nodes.
        UnsupportedError: The file has 2 GiB or more.

    Example:
        >>> import filesystems as fs
        >>> import tensorferry as ferry
        >>> text = b'node { name: "x" op: "Placeholder" } node { name: "y" op: "Neg" input: "x" }'
        >>> _ = fs.write_bytes("memory://graphs/negate.pbtxt", text)
        >>> ferry.load_graph("memory://graphs/negate.pbtxt").run("y", {"x": [1, 2]})
        array([-1, -2], dtype=int32)
    """
    definition, _ = read_message(absolute(uri), GraphDef)
    if not definition.node:
        raise DataLossError("The file is not a GraphDef, or has no nodes; check the path", absolute(uri))
    return Session(Graph(definition), GraphEditor(definition))


class Session:
    """A graph with its variables and tables, as `load_graph` returns it. It is thread-safe."""

    def __init__(self, graph: Graph, editor: GraphEditor) -> None:
        self._graph = graph
        self._editor = editor

    def run(
        self,
        fetches: str | Sequence[str] | Mapping[Any, str],
        feeds: Mapping[str, Any] | None = None,
        *,
        targets: Sequence[str] = (),
        hooks: Sequence[Hook] = (),
        timeout: float | None = None,
    ) -> Any:
        """Compute tensors of the graph, as a TensorFlow session does.

        Args:
            fetches: A tensor's name (`node` or `node:1`), a list of names, or a dict whose values are names.
            feeds: Values for any tensors, by name. Nothing upstream of these runs.
            targets: Nodes to run for their side effects.
            hooks: Functions to call with an `OpEvent` after each op.
            timeout: Seconds after which no further op starts.

        Returns:
            An array, a list of arrays or a dict of arrays, to match `fetches`.

        Raises:
            TypeError: A feed cannot be converted to its tensor's dtype.
            ValueError: A feed has the wrong shape.
            GraphError: The graph is malformed, a name is unknown, or a fetch has no array as its value.
            UnsupportedOpsError: An op or attribute is not implemented. Nothing has run.
            OpError: A node failed.
            TimeoutError: `timeout` has passed.
        """
        names = _names(fetches)
        arrays = {name: self._feed(name, value) for name, value in (feeds or {}).items()}
        self._prepare(names, list(arrays), _names(targets), timeout)
        results = self._graph.run(names, arrays, _names(targets), hooks=hooks, timeout=timeout)
        if isinstance(fetches, Mapping):
            return dict(zip(fetches, results, strict=True))
        return results[0] if isinstance(fetches, str) else results

    def unsupported_ops(
        self, fetches: str | Sequence[str], feeds: Sequence[str] = (), *, targets: Sequence[str] = ()
    ) -> list[str]:
        """List what `run` would refuse, without running anything.

        Args:
            fetches: A tensor's name, or a list of names.
            feeds: The names of the tensors that would be fed.
            targets: As for `run`.

        Returns:
            The ops and attributes that are not implemented, sorted.

        Raises:
            GraphError: The graph is malformed, or a name is unknown.
            OpError: A node has invalid attributes.
        """
        return self._unsupported(_names(fetches), _names(feeds), _names(targets))

    def _unsupported(self, fetches: list[str], feeds: list[str], targets: list[str]) -> list[str]:
        return self._graph.unsupported(fetches, feeds, targets)

    def _prepare(
        self, fetches: list[str], feeds: list[str], targets: list[str], timeout: float | None
    ) -> None:
        """A frozen graph needs no preparation."""

    def _feed(self, name: str, value: object) -> Array:
        node = self._editor.node(name)
        try:
            array = _as_output_of(node, value)
            check_shape(array, required_shape(node))
        except (TypeError, ValueError) as error:
            raise reworded(error, f"Cannot feed {name!r}: {error}") from None
        return array


def required_shape(node: NodeDef) -> Shape:
    """The shape that a placeholder requires. `()` is not enforced: old graphs wrote it to mean any shape."""
    if node.op in _PLACEHOLDERS and "shape" in node.attr:
        return decode_shape(node.attr["shape"].shape) or None
    return None


def _as_output_of(node: NodeDef, value: object) -> Array:
    """Convert a value to the dtype of a node's output, as far as the node reveals it.

    Graphs do not record their tensors' types. A `dtype` attribute gives one, and `T` a float's width.
    """
    if "dtype" in node.attr and dtypes.has_numpy(node.attr["dtype"].type):
        return convert(value, node.attr["dtype"].type)
    array = as_tensor(value)
    if array.dtype.kind == "f" and "T" in node.attr and node.attr["T"].type in _FLOATS:
        return convert(value, node.attr["T"].type)
    return array


def _names(names: str | Sequence[str] | Mapping[Any, str]) -> list[str]:
    if isinstance(names, str):
        return [names]
    return list(names.values() if isinstance(names, Mapping) else names)
