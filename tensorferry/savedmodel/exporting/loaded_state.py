"""The variables and tables of a loaded model, as resources that a traced function can capture."""

import contextlib
from typing import Any

import numpy as np

from tensorferry import dtypes
from tensorferry.proto.graph_pb2 import NodeDef
from tensorferry.runtime.attributes import decode_shape
from tensorferry.runtime.building.body import Resource
from tensorferry.runtime.building.known import Known, relaxed, shape_of
from tensorferry.runtime.building.resources import Asset, Entries, StoredTable
from tensorferry.runtime.executor.program import running
from tensorferry.savedmodel.graph.editing import variable_name
from tensorferry.savedmodel.starter import Starter
from tensorferry.savedmodel.storage import assets

VARIABLES = ("Variable", "VariableV2")
"""TF1's, whose nodes stand for their values too."""
TABLES = (
    *("HashTable", "HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2"),
    "MutableDenseHashTableV2",
)


def refusal(node: NodeDef, reason: str) -> NotImplementedError:
    return NotImplementedError(
        f"The node {node.name!r} ({node.op}) cannot be built into a function: {reason}; "
        "call that model on its own instead"
    )


class LoadedState:
    """A variable stays the model's own, so it is saved with the value that it has then. A table is copied."""

    def __init__(self, starter: Starter) -> None:
        self._graph = starter.graph
        self._startup = starter.startup
        self._tables: dict[Any, StoredTable] = {}

    def resource(self, handle: NodeDef) -> Resource:
        if handle.op in TABLES:
            return self._stored(handle, self._evaluated(handle.name))
        live = self._shared(handle)
        if live is None or live.value is None:
            raise refusal(handle, "the model gives this variable no value")
        declared = shape_of(decode_shape(handle.attr["shape"].shape)) if "shape" in handle.attr else None
        # A resource variable that is declared with unknown sizes may be assigned others.
        shape = live.value.shape if handle.op in VARIABLES else relaxed(declared, live.value.shape)
        return Resource(live.name, Known(dtypes.from_numpy(live.dtype), shape), live, live)

    def table(self, handle: NodeDef) -> StoredTable:
        """The table that a node of a function shares by name."""
        return self._stored(handle, self._shared(handle))

    def asset_name(self, constant: NodeDef) -> str | None:
        """The file name of the asset whose path a constant holds, if it holds one."""
        asset = self._asset(constant)
        return None if asset is None else asset[0]

    def _stored(self, handle: NodeDef, live: Any) -> StoredTable:
        if live is None or live.entries is None:
            raise refusal(handle, "the model does not fill this table")
        if live not in self._tables:
            self._tables[live] = StoredTable(live, self._vocabulary(live) or _entries(live))
        return self._tables[live]

    def _vocabulary(self, table: Any) -> Asset | None:
        """The asset that the model fills a table from, if there is one."""
        editor = self._startup.editor
        for action in map(editor.node, [*self._startup.init_actions, *self._startup.table_actions]):
            if (
                action.op.startswith("InitializeTableFromTextFile")
                and self._evaluated(action.input[0]) is table
            ):
                file = self._asset(editor.origin(action.input[1]))
                options = {key: action.attr[key] for key in action.attr if not key.startswith("_")}
                asset = None if file is None else Asset(file[0], file[1], options)
                # Another initialiser may have filled the table first.
                if asset and asset.read(table.key_dtype, table.value_dtype).entries == table.entries:
                    return asset
        return None

    def _asset(self, node: NodeDef) -> tuple[str, bytes] | None:
        texts = node.attr["value"].tensor.string_val[:2] if node.op == "Const" else []
        read = self._graph._state.read_asset
        if len(texts) == 1 and f"/{assets.FOLDER}/".encode() in texts[0] and read:
            path = texts[0].decode(errors="surrogateescape")
            with contextlib.suppress(PermissionError):  # It is some other text.
                return path.rpartition("/")[2], read(path)
        return None

    def _evaluated(self, handle: str) -> Any:
        with running():
            return self._graph._program((handle,), (), ()).call([])[0]

    def _shared(self, handle: NodeDef) -> Any:
        container = handle.attr["container"].s.decode() if "container" in handle.attr else ""
        resources = list(self._graph._state.resources.items())
        return next((each for key, each in resources if key[1:] == (container, variable_name(handle))), None)


def _entries(table: Any) -> Entries:
    with table.lock:
        entries = dict(table.entries)
    values = np.array(list(entries.values()), table.value_dtype).reshape(len(entries), *table.value_shape)
    return Entries(np.array(list(entries), table.key_dtype), values)
