"""Splitting a model's restore and init graphs into actions that can run independently.

Run as a whole, such a graph would fail on one unsupported op, even if no signature needed its result.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tensorferry.proto.graph_pb2 import NodeDef
from tensorferry.proto.saved_model_pb2 import MetaGraphDef
from tensorferry.runtime.errors import malformed
from tensorferry.savedmodel.graph.editing import (
    CALLS,
    GraphEditor,
    control_inputs,
    data_inputs,
    node_name,
    shared_name,
    tensor_name,
    variable_name,
)

INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_TABLE_COLLECTION = "table_initializer"
_GROUPING = frozenset({"NoOp", "Identity", "IdentityN"})
_WITHOUT_EFFECT = _GROUPING | {"Const", "Placeholder", "PlaceholderWithDefault", "RestoreV2"}
_ASSIGNMENTS = frozenset({"Assign", "AssignVariableOp"})
_WRITES = (
    "Assign",
    "LookupTableImport",
    "LookupTableInsert",
    "LookupTableRemove",
    "ResourceScatter",
    "Scatter",
)
"""How the names begin of the ops that change a variable or a table."""
_PASSES_HANDLES = frozenset({"Identity", "Enter", "RefEnter", "Switch", "RefSwitch"})
_ANONYMOUS_TABLES = {
    f"Anonymous{kind}": f"{kind}V2"
    for kind in ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
}


class Stored(NamedTuple):
    """Where a variable is in the checkpoint. `partition` is empty, or a spec such as `10 4 5,2:-`."""

    key: str
    partition: str


@dataclass(frozen=True)
class Startup:
    """What to run before a model is used. An action is the name of a node with a side effect."""

    editor: GraphEditor
    restore_actions: list[str]
    init_actions: list[str]
    reads: dict[str, Stored]
    """What each restoring node reads."""
    table_actions: list[str]
    """The table initialisers of a model with no init op. Each runs only once its table is needed."""
    calls: list[tuple[str, list[str]]]
    """The function and the inputs of each call in the graph as it was saved."""
    asset_paths: frozenset[str]
    signature_roots: list[str]
    """The dense outputs of all the signatures."""

    @property
    def keys(self) -> set[str]:
        return {stored.key for stored in self.reads.values()}

    @functools.cached_property
    def written(self) -> set[str]:
        """The variables and tables that some action sets up."""
        return {name for action in self._all_actions for name in self._set_up_by(action)}

    @functools.cached_property
    def _all_actions(self) -> set[str]:
        return {*self.restore_actions, *self.init_actions, *self.table_actions}

    def keys_read_by(self, actions: Iterable[str]) -> list[str]:
        """The checkpoint keys that these actions read, repeated as often as each is read."""
        return [
            self.reads[node.name].key for node in self.editor.upstream(actions) if node.name in self.reads
        ]

    def variables(self) -> dict[str, Stored]:
        """The variables that the checkpoint fills, by the names that the graph gives them."""
        found = {}
        for action in map(self.editor.node, self.restore_actions):
            if action.op in _ASSIGNMENTS and len(inputs := data_inputs(action)) == 2:
                variable, value = map(self.editor.origin, inputs)
                if value.name in self.reads:
                    found[variable_name(variable)] = self.reads[value.name]
        return dict(sorted(found.items()))

    def unrestored_handles(self) -> set[str]:
        """The nodes of variables that are passed to a call, but that the checkpoint does not fill."""
        passed = map(self.editor.node, {source for _, inputs in self.calls for source in inputs})
        handles = [node for node in passed if node.op == "VarHandleOp"]
        restored = self.variables()
        return {node.name for node in handles if variable_name(node) not in restored}

    def initial_copies(self) -> dict[str, str]:
        """Each stored variable that the graph would initialise from another, with the name of that other."""
        stored, copies = self.variables(), {}
        for node in self.editor.graph.node:
            if node.op == "AssignVariableOp" and len(inputs := data_inputs(node)) == 2:
                handle, value = map(self.editor.origin, inputs)
                if value.op == "ReadVariableOp" and value.input:
                    copy, source = variable_name(handle), variable_name(self.editor.origin(value.input[0]))
                    if copy != source and copy in stored and source in stored:
                        copies[copy] = source
        return copies

    def needed(self, actions: Iterable[str], roots: Iterable[str], feeds: Iterable[str]) -> list[str]:
        """Those of `actions` that set up a variable or table that `roots` may use."""
        used = self._resources(self.editor.upstream(roots, set(map(tensor_name, feeds))))
        return [action for action in actions if used & self._set_up_by(action)]

    def written_by(self, node: NodeDef) -> set[str]:
        """The variables and tables that a node may change: its first input, or any that a function gets."""
        inputs = data_inputs(node) if self._calls_functions(node) else data_inputs(node)[:1]
        return self._resources([node, *(self.editor.origin(each, _PASSES_HANDLES) for each in inputs)])

    def _set_up_by(self, action: str) -> set[str]:
        """What an action may change, by itself or through the nodes that only run for its sake."""
        found, stack, seen = self.written_by(self.editor.node(action)), [action], {action}
        while stack:
            for node in map(self.editor.node, self.editor.node(stack.pop()).input):
                if node.name not in seen and node.name not in self._all_actions:
                    seen.add(node.name)
                    stack.append(node.name)
                    if node.op.startswith(_WRITES) or self._calls_functions(node):
                        found |= self.written_by(node)
        return found

    def _calls_functions(self, node: NodeDef) -> bool:
        return any(self.editor.within_functions([node]))

    def _resources(self, nodes: Iterable[NodeDef]) -> set[str]:
        """The names that variables and tables could have in these nodes, or in the functions they call."""
        outer = [node for node in nodes if node.op != "Const"]
        names = {shared_name(node) or node.name for node in outer}
        return names | set(filter(None, map(shared_name, self.editor.within_functions(outer))))


def plan_startup(meta_graph: MetaGraphDef, asset_paths: Mapping[str, str]) -> Startup:
    """Edit the graph so that its actions need no feeds. `asset_paths` gives each asset tensor's value."""
    editor, saver = GraphEditor(meta_graph.graph_def), meta_graph.saver_def
    for tensor, path in asset_paths.items():
        editor.replace_with_text(tensor, path)
    for node in editor.graph.node:
        if node.op in _ANONYMOUS_TABLES:  # `tf.saved_model.load` creates each once, not on every run.
            node.op = _ANONYMOUS_TABLES[node.op]
    calls = [(node.attr["f"].func.name, data_inputs(node)) for node in editor.graph.node if node.op in CALLS]
    restore_roots = [saver.restore_op_name] if saver.restore_op_name else []
    if restore_roots:
        editor.replace_with_text(saver.filename_tensor_name, "")  # The runtime has only the one checkpoint.
    restore_actions = _actions(editor, restore_roots)
    reads = _separate_reads(editor, restore_actions)
    init_roots = _init_roots(meta_graph)
    table_actions = [] if init_roots else _table_actions(editor, meta_graph)
    outputs = [info.name for each in meta_graph.signature_def.values() for info in each.outputs.values()]
    return Startup(
        editor,
        restore_actions,
        _actions(editor, init_roots),
        reads,
        table_actions,
        calls,
        frozenset(asset_paths.values()),
        list(filter(editor.has, outputs)),
    )


def _init_roots(meta_graph: MetaGraphDef) -> list[str]:
    if INIT_SIGNATURE in meta_graph.signature_def:
        return [output.name for output in meta_graph.signature_def[INIT_SIGNATURE].outputs.values()]
    for name in _INIT_COLLECTIONS:
        if name in meta_graph.collection_def:
            return list(meta_graph.collection_def[name].node_list.value)
    return []


def _table_actions(editor: GraphEditor, meta_graph: MetaGraphDef) -> list[str]:
    """The table initialisers, less those that need a feed, which only the caller can give."""
    if _TABLE_COLLECTION not in meta_graph.collection_def:
        return []
    actions = _actions(editor, meta_graph.collection_def[_TABLE_COLLECTION].node_list.value)
    return [each for each in actions if all(node.op != "Placeholder" for node in editor.upstream([each]))]


def _actions(editor: GraphEditor, roots: Iterable[str]) -> list[str]:
    """The nodes with side effects under `roots`, found by following control edges and inlining calls."""
    stack, seen, actions = list(roots), set(), []
    while stack:
        node = editor.node(stack.pop())
        if node.name not in seen:
            seen.add(node.name)
            if node.op in CALLS:
                editor.inline(node)
            if node.op not in _WITHOUT_EFFECT:
                actions.append(node.name)
            stack += reversed(node.input if node.op in _GROUPING else control_inputs(node))
    return actions


def _separate_reads(editor: GraphEditor, actions: Iterable[str]) -> dict[str, Stored]:
    """Split each `RestoreV2` into one for each tensor, so that an unreadable one does not stop the rest."""
    nodes = list(editor.upstream(actions))
    batches = {node.name: node for node in nodes if node.op == "RestoreV2" and _is_literal(editor, node)}
    reads: dict[str, Stored] = {}
    for node in nodes:
        for position, source in enumerate(data_inputs(node)):
            if batch := batches.get(node_name(source)):
                index = tensor_name(source).rpartition(":")[2]
                node.input[position] = name = f"{batch.name}/tensor {index}"
                if name not in reads:
                    reads[name] = _add_read(editor, name, batch, index)
    for batch in batches.values():
        editor.replace(batch, "NoOp", control_inputs(batch))
    return reads


def _is_literal(editor: GraphEditor, restore: NodeDef) -> bool:
    return [editor.origin(source).op for source in data_inputs(restore)[1:]] == ["Const", "Const"]


def _add_read(editor: GraphEditor, name: str, batch: NodeDef, index: str) -> Stored:
    keys, partitions = (editor.origin(source).attr["value"].tensor.string_val for source in batch.input[1:3])
    types = batch.attr["dtypes"].list.type
    if not index.isdecimal() or int(index) >= min(len(keys), len(types)):
        raise malformed(f"the node {batch.name!r} has no output {index}")
    key = keys[int(index)]
    # A TensorProto may list fewer values than its shape needs. The last one then fills the rest.
    partition = partitions[min(int(index), len(partitions) - 1)] if partitions else b""
    inputs = [editor.add_strings(f"{name}/key", [key]), editor.add_strings(f"{name}/partition", [partition])]
    read = editor.add(name, "RestoreV2", [batch.input[0], *inputs])
    read.attr["dtypes"].list.type.append(types[int(index)])
    return Stored(key.decode(errors="surrogateescape"), partition.decode(errors="surrogateescape"))
