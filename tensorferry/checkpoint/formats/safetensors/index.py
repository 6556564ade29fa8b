"""Hugging Face's `*.safetensors.index.json`, which says the file of each tensor. No I/O."""

import json
import posixpath
from collections.abc import Mapping
from typing import Any, NamedTuple

from filesystems.errors import DataLossError
from tensorferry.checkpoint.core import limits
from tensorferry.checkpoint.core.extras import decode_extras, encode_extras
from tensorferry.checkpoint.formats.safetensors.header import EXTRAS_FIELD
from tensorferry.checkpoint.formats.safetensors.objects import decode_object


class Index(NamedTuple):
    weight_map: dict[str, str]
    metadata: dict[str, Any]
    """All but our field."""
    extras: Mapping[str, Any]

    @property
    def shard_names(self) -> list[str]:
        return sorted(set(self.weight_map.values()))


def encode_index(index: Index) -> bytes:
    metadata = {**index.metadata, EXTRAS_FIELD: encode_extras(index.extras)}
    return json.dumps({"metadata": metadata, "weight_map": index.weight_map}, indent=2).encode() + b"\n"


def decode_index(data: bytes) -> Index:
    fields = decode_object(data, "index")
    weight_map, metadata = fields.get("weight_map"), fields.get("metadata") or {}
    if not isinstance(weight_map, dict) or not all(isinstance(file, str) for file in weight_map.values()):
        raise DataLossError("This is not an index of shards: it has no weight_map from tensors to file names")
    if not isinstance(metadata, dict):
        raise DataLossError("The index's metadata is not a JSON object")
    files = {file: within_folder(file) for file in set(weight_map.values())}
    if len(weight_map) > limits.MAX_TENSORS or len(files) > limits.MAX_SHARDS:
        raise DataLossError(
            f"The index is over the limit of {limits.MAX_TENSORS} tensors or {limits.MAX_SHARDS} files"
        )
    extras = decode_extras(str(metadata.pop(EXTRAS_FIELD, "")))
    return Index({name: files[file] for name, file in weight_map.items()}, metadata, extras)


def within_folder(file: str) -> str:
    steps = file.split("/")
    if "" in steps or ".." in steps or "\\" in file or not file.isprintable():
        raise DataLossError(f"The index names {file!r}, which is not a file within its own folder")
    return posixpath.normpath(file)
