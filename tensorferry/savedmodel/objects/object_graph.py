"""A model's object graph, and which tensor of the graph stands for each of its variables and tables."""

from collections import Counter
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.ops import MIB
from tensorferry.proto.objects_pb2 import SavedConcreteFunction, SavedObject, SavedObjectGraph
from tensorferry.runtime.errors import malformed
from tensorferry.savedmodel.graph.editing import data_inputs, variable_name
from tensorferry.savedmodel.graph.startup import Startup

_LARGEST = 64 * MIB
MOST_OBJECTS = 1_000_000


class ObjectGraph:
    """The saved objects, each known by its number. Number 0 is the root."""

    def __init__(self, serialized: bytes, startup: Startup, uri: str) -> None:
        if len(serialized) > _LARGEST:
            raise UnsupportedError(f"The object graph is over the limit of {_LARGEST // MIB} MiB", uri)
        try:
            self._saved = SavedObjectGraph.FromString(serialized)
        except DecodeError:
            raise DataLossError(
                "The object graph is damaged, or nested too deeply; fetch or export it again", uri
            ) from None
        if len(self._saved.nodes) > MOST_OBJECTS:
            raise UnsupportedError(f"The object graph is over the limit of {MOST_OBJECTS:,} objects", uri)
        self._startup = startup

    def __getitem__(self, number: int) -> SavedObject:
        if not 0 <= number < len(self._saved.nodes):
            raise malformed(f"the object graph has no object {number}")
        return self._saved.nodes[number]

    def concrete_function(self, name: str) -> SavedConcreteFunction:
        if name not in self._saved.concrete_functions:
            raise malformed(f"the object graph has no function {name!r}")
        return self._saved.concrete_functions[name]

    def join_handles(self) -> None:
        """Where the graph has two variables for one object and restores only one, make them the same.

        Keras 3 wraps each variable. The restore graph fills the wrapper, and signatures read what is inside.
        """
        editor, restored = self._startup.editor, self._restored()
        unrestored = self._startup.unrestored_handles()
        for number, tensor in self._captured():
            handle = editor.origin(tensor)
            if handle.name in unrestored and number in restored:
                filled = editor.origin(restored[number])
                handle.attr["shared_name"].s = variable_name(filled).encode(errors="surrogateescape")

    def handles(self) -> dict[int, str]:
        """The graph's handle of each variable, and of each table that it restores or passes to a call."""
        editor, copies = self._startup.editor, self._startup.initial_copies()
        handles = dict(self._captured()) | self._restored()
        if not copies:
            return handles
        # Where Keras stored a weight twice, use the copy that the signatures use, so that both see a change.
        by_name = {variable_name(node): node.name for node in editor.graph.node if node.op == "VarHandleOp"}
        names = {number: variable_name(editor.origin(tensor)) for number, tensor in handles.items()}
        return {
            number: by_name.get(copies.get(names[number], ""), tensor) for number, tensor in handles.items()
        }

    def _captured(self) -> Iterator[tuple[int, str]]:
        """The objects that the graph's own calls capture, each with the tensor that is passed for it."""
        for name, inputs in self._startup.calls:
            if name in self._saved.concrete_functions:
                bound = self._saved.concrete_functions[name].bound_inputs
                yield from zip(reversed(bound), reversed(inputs), strict=False)

    def _restored(self) -> dict[int, str]:
        """The objects that the restore graph fills whole, each with its handle."""
        editor, reads, keys = self._startup.editor, self._startup.reads, _Keys(self._saved)
        found, pieces = {}, Counter(stored.key for stored in set(reads.values()))
        for action in map(editor.node, self._startup.restore_actions):
            if len(inputs := data_inputs(action)) > 1:
                stored = reads.get(editor.origin(inputs[1]).name)
                # A sharded variable is saved as one variable, whose only partition is all of it.
                if stored and pieces[stored.key] == 1 and (number := keys.owner(stored.key)) is not None:
                    found[number] = inputs[0]
        return found


class _Keys:
    """Reads checkpoint keys, each of which spells a path of attributes from the root."""

    def __init__(self, saved: SavedObjectGraph) -> None:
        self._children: dict[tuple[int | None, str], int] = {}
        self._slots: dict[tuple[int | None, int | None, str], int] = {}
        for number, node in enumerate(saved.nodes):
            for child in node.children:
                self._children[number, _escaped(child.local_name)] = child.node_id
            for slot in node.slot_variables:
                place = (slot.original_variable_node_id, number, _escaped(slot.slot_name))
                self._slots[place] = slot.slot_variable_node_id

    def owner(self, key: str) -> int | None:
        """The object of `PATH/.ATTRIBUTES/NAME`. A path may be `VARIABLE/.OPTIMIZER_SLOT/OWNER/SLOT`."""
        path, is_slot, rest = key.partition("/.ATTRIBUTES/")[0].partition("/.OPTIMIZER_SLOT/")
        if not is_slot:
            return self._at(path)
        optimizer, _, slot = rest.rpartition("/")
        return self._slots.get((self._at(path), self._at(optimizer), slot))

    def _at(self, path: str) -> int | None:
        number: int | None = 0
        for name in path.split("/") if path else ():
            number = self._children.get((number, name))
        return number


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")
