"""Opening a `.keras` archive, an HDF5 file, or the shards that a `.weights.json` names."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.transfer import Download
from tensorferry.checkpoint.core import limits
from tensorferry.checkpoint.core.errors import blaming, refuse_lfs_pointer
from tensorferry.checkpoint.formats.archives.directory import Member, data_offsets, read_directory
from tensorferry.checkpoint.formats.archives.excerpt import Excerpt
from tensorferry.checkpoint.formats.archives.header import SIGNATURE
from tensorferry.checkpoint.formats.archives.members import read_member
from tensorferry.checkpoint.formats.keras.naming import HDF5_MAGIC, NAME, WEIGHTS_MEMBER
from tensorferry.checkpoint.formats.safetensors.index import within_folder
from tensorferry.checkpoint.formats.safetensors.naming import beside
from tensorferry.checkpoint.formats.safetensors.objects import decode_object
from tensorferry.checkpoint.formats.views.reader import Contents, ViewReader, check_growth
from tensorferry.checkpoint.formats.views.view import Storage
from tensorferry.checkpoint.storage.piece_reader import explaining_missing
from tensorferry.checkpoint.storage.small_file import NO_SUCH_FILE, SmallFile

_TRAINING_GROUPS = ("optimizer/", "optimizer_weights/", "metrics/")
_LEGACY_MODEL_GROUP = "model_weights/"


class _File(NamedTuple):
    uri: str
    version: str | None
    contents: Contents
    metadata: dict[str, Any]


class KerasReader(ViewReader):
    """A tensor's name is its dataset's path, such as `layers/dense/vars/0`."""

    def __init__(self, files: Sequence[_File], index_file: SmallFile | None = None) -> None:
        joined = Contents({}, [storage for file in files for storage in file.contents.storages])
        for file in files:
            if repeated := joined.tensors.keys() & file.contents.tensors.keys():
                raise DataLossError(f"Tensor {min(repeated)!r} is in two shards", file.uri)
            joined.tensors |= file.contents.tensors
        super().__init__(NAME, [(file.uri, file.version) for file in files], joined, index_file)
        self.metadata = {key: value for file in files for key, value in file.metadata.items()}

    def weight_names(self) -> dict[str, str]:
        """The tensors that `save_weights` would write for the model alone, by their names there."""
        kept = (name for name in self.specs if not name.startswith(_TRAINING_GROUPS))
        return {name.removeprefix(_LEGACY_MODEL_GROUP): name for name in kept}


def open_file(uri: str) -> KerasReader | None:
    try:
        return KerasReader([_read_file(uri, 0)])
    except NO_SUCH_FILE:
        return None


def open_sharded(uri: str) -> KerasReader | None:
    if (index_file := SmallFile.read(uri, limits.MAX_INDEX_BYTES)) is None:
        return None
    refuse_lfs_pointer(index_file.data, uri)
    with blaming(uri), explaining_missing(index_file):
        groups = _decode_index(index_file.data)
        # One at a time, since h5py holds a lock for the whole process.
        files = [_read_file(beside(uri, name), shard) for shard, name in enumerate(groups)]
    for file, expected in zip(files, groups.values(), strict=True):
        if missing := expected - {name.rpartition("/")[0] for name in file.contents.tensors}:
            raise DataLossError(f"{min(missing)!r} is not in the shard that the index gives for it", file.uri)
    return KerasReader(files, index_file)


def _decode_index(data: bytes) -> dict[str, set[str]]:
    """The groups that each shard holds. A large layer's group is spread over several."""
    weight_map = decode_object(data, "index").get("weight_map")
    if not isinstance(weight_map, dict):
        raise DataLossError("This is not an index of shards: it has no weight_map from groups to file names")
    groups: dict[str, set[str]] = {}
    for group, shards in weight_map.items():
        for shard in shards if isinstance(shards, list) and shards else [shards]:
            if not isinstance(shard, str):
                raise DataLossError(f"The index gives no file name for {group!r}")
            groups.setdefault(within_folder(shard), set()).add(group.strip("/"))
    if len(groups) > limits.MAX_SHARDS:
        raise DataLossError(f"The index is over the limit of {limits.MAX_SHARDS} files")
    return groups


def _read_file(uri: str, shard: int) -> _File:
    with Download(uri) as source, blaming(uri):
        file = Excerpt.whole(source)
        if file.read(0, len(SIGNATURE)) == SIGNATURE:
            contents, metadata = _read_archive(file, shard)
        else:
            contents, metadata = _read_weights(file, Storage("the file", shard, file.size, offset=0))
        return _File(uri, source.stat().version, contents, metadata)


def _read_archive(file: Excerpt, shard: int) -> tuple[Contents, dict[str, Any]]:
    members = read_directory(file)
    if (weights := members.get(WEIGHTS_MEMBER)) is None:
        raise UnsupportedError(f"This zip archive has no {WEIGHTS_MEMBER}, as a .keras archive does")
    if weights.deflated:
        raise UnsupportedError(
            "The archive was compressed after Keras wrote it; unzip it and open the folder"
        )
    storages = {
        name: Storage(name, shard, member.size, member.crc, member=member) for name, member in members.items()
    }
    storages[WEIGHTS_MEMBER].offset = offset = data_offsets(file, [weights])[0]
    contents, _ = _read_weights(Excerpt(file.file, offset, weights.size), storages[WEIGHTS_MEMBER])
    contents.storages = list(storages.values())
    metadata = _json_member(file, members, "metadata.json")
    return contents, metadata | {"model_config": _json_member(file, members, "config.json")}


def _read_weights(file: Excerpt, storage: Storage) -> tuple[Contents, dict[str, Any]]:
    if not (head := file.read(0, 64)).startswith(HDF5_MAGIC):
        refuse_lfs_pointer(head, file.uri)
        raise DataLossError("This is not an HDF5 file or a .keras archive, nor any other checkpoint")
    from tensorferry.checkpoint.formats.keras.hdf5 import read_hdf5

    tensors, attributes = read_hdf5(file, storage)
    check_growth(tensors.values(), file.size)
    metadata: dict[str, Any] = dict(attributes)
    for name in (name for name in attributes if name.endswith("_config")):
        with contextlib.suppress(ValueError, RecursionError):
            metadata[name] = json.loads(attributes[name])
    return Contents(dict(tensors), [storage]), metadata


def _json_member(file: Excerpt, members: Mapping[str, Member], name: str) -> dict[str, Any]:
    if name not in members:
        return {}
    return decode_object(read_member(file, members[name], limits.MAX_INDEX_BYTES), name)
