"""Parsing TensorFlow's messages, in binary or as text."""

import contextlib
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.ops import MIB, Entry
from filesystems.transfer import Download
from tensorferry.checkpoint.core.errors import refuse_lfs_pointer
from tensorferry.proto.saved_model_pb2 import AssetFileDef, SavedModel

M = TypeVar("M", bound=Message)

_LARGEST_MESSAGE = 2**31


def read_message(uri: str, kind: type[M]) -> tuple[M, Entry]:
    """The message in a file, and the file's entry. A `.pb` that is not binary is tried as text."""
    with Download(uri) as source:
        data = source.read(0, MIB)  # The reply includes the size, so a small file takes one request.
        if source.stat().size >= _LARGEST_MESSAGE:
            raise UnsupportedError(f"A {kind.__name__} must be under 2 GiB", uri)
        if source.stat().size > len(data):
            data = source.read()  # From the start, so that the store's checksum is verified.
        refuse_lfs_pointer(data, uri)
        if not uri.endswith(".pbtxt"):
            with contextlib.suppress(DecodeError):
                return kind.FromString(data), source.stat()
        message = _from_text(data, kind, uri)
        if isinstance(message, SavedModel) and b"object_graph_def" in data:
            _add_object_graphs(message, data, uri)
        return message, source.stat()


def _add_object_graphs(model: SavedModel, text: bytes, uri: str) -> None:
    """Text needs a second pass for these, since `SavedModel` keeps them as bytes."""
    from tensorferry.proto.objects_pb2 import SavedModelObjects

    parsed = _from_text(text, SavedModelObjects, uri)
    for meta_graph, objects in zip(model.meta_graphs, parsed.meta_graphs, strict=True):
        meta_graph.serialized_objects = objects.object_graph_def.SerializeToString()


def _from_text(data: bytes, kind: type[M], uri: str) -> M:
    from google.protobuf import text_format

    types: Any = _PackedTypes()
    try:
        return text_format.Parse(
            data.decode("utf-8-sig"), kind(), allow_unknown_field=True, descriptor_pool=types
        )
    except (text_format.ParseError, UnicodeDecodeError, RecursionError) as error:
        place = f" (line {error.GetLine()})" if isinstance(error, text_format.ParseError) else ""
        advice = "check the path, or fetch it again"
        message = f"The file is damaged, cut short, or not a {kind.__name__}{place}; {advice}"
        raise DataLossError(message, uri) from None  # The parser's error quotes the untrusted file.


class _PackedTypes:
    """Resolves the type names of `Any` fields in text. Only assets are needed; all else parses as empty."""

    def FindMessageTypeByName(self, name: str) -> Any:
        from google.protobuf.empty_pb2 import Empty

        return (AssetFileDef if name == "tensorflow.AssetFileDef" else Empty).DESCRIPTOR
