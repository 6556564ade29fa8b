"""The restore graph of a model that was saved without one, as TensorFlow Hub's first modules were."""

from typing import Any

from google.protobuf.message import DecodeError

from tensorferry.proto.saved_model_pb2 import MetaGraphDef
from tensorferry.runtime.errors import malformed
from tensorferry.savedmodel.graph.editing import GraphEditor

_COLLECTION = "variables"
_SCOPE = "default saver"  # TensorFlow's own names have no spaces.


def lacks_saver(meta_graph: MetaGraphDef) -> bool:
    return not meta_graph.saver_def.restore_op_name and _COLLECTION in meta_graph.collection_def


def add_saver(meta_graph: MetaGraphDef) -> None:
    """Restore each variable from the tensor of the same name, as TensorFlow does."""
    from tensorferry.proto.variables_pb2 import VariableCollection  # Few models need this schema.

    try:
        listed = VariableCollection.FromString(meta_graph.collection_def[_COLLECTION].SerializeToString())
    except DecodeError:
        raise malformed("the list of variables cannot be parsed") from None
    editor = GraphEditor(meta_graph.graph_def)
    prefix, everything = editor.add(f"{_SCOPE}/prefix", "Placeholder"), editor.add(_SCOPE, "NoOp")
    for number, variable in enumerate(listed.bytes_list.value):
        handle, partition = editor.node(variable.variable_name), variable.save_slice_info_def
        name = f"{_SCOPE}/{number}"
        keys = editor.add_strings(f"{name}/key", [(partition.full_name or handle.name).encode()])
        specs = editor.add_strings(f"{name}/partition", [_spec(partition).encode()])
        read = editor.add(f"{name}/read", "RestoreV2", [prefix.name, keys, specs])
        read.attr["dtypes"].list.type.append(handle.attr["dtype"].type)
        editor.add(
            name, "AssignVariableOp" if handle.op == "VarHandleOp" else "Assign", [handle.name, read.name]
        )
        everything.input.append(f"^{name}")
    meta_graph.saver_def.filename_tensor_name = prefix.name
    meta_graph.saver_def.restore_op_name = everything.name


def _spec(partition: Any) -> str:
    """Such as `10 4 5,2:0,4`: the whole shape, then a start and a length for each axis."""
    axes = (f"{start},{size}" for start, size in zip(partition.var_offset, partition.var_shape, strict=False))
    return " ".join([*map(str, partition.full_shape), ":".join(axes)])
