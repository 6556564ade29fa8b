"""Opening a file of `torch.save`, or the shards that Hugging Face's `*.bin.index.json` names."""

import contextlib

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.ops import parallel_map
from filesystems.transfer import Download
from tensorferry.checkpoint.core.errors import blaming, refuse_lfs_pointer, refuse_other_format
from tensorferry.checkpoint.core.extras import is_newer
from tensorferry.checkpoint.core.limits import MAX_INDEX_BYTES
from tensorferry.checkpoint.formats.archives.annex import Annex
from tensorferry.checkpoint.formats.archives.excerpt import Excerpt
from tensorferry.checkpoint.formats.archives.header import SIGNATURE
from tensorferry.checkpoint.formats.base import HEAD_BYTES
from tensorferry.checkpoint.formats.pytorch.layouts import read_legacy, read_zip
from tensorferry.checkpoint.formats.pytorch.signatures import NAME, is_legacy, is_tar
from tensorferry.checkpoint.formats.pytorch.tree import TreeBuilder
from tensorferry.checkpoint.formats.safetensors.index import decode_index
from tensorferry.checkpoint.formats.safetensors.naming import beside
from tensorferry.checkpoint.formats.views.reader import Contents, ViewReader, check_growth
from tensorferry.checkpoint.storage.piece_reader import explaining_missing
from tensorferry.checkpoint.storage.small_file import NO_SUCH_FILE, SmallFile
from tensorferry.checkpoint.trees import structure


def open_file(uri: str) -> ViewReader | None:
    try:
        version, contents = _read_file(uri, 0)
    except NO_SUCH_FILE:
        return None
    return ViewReader(NAME, [(uri, version)], contents)


def open_sharded(uri: str) -> ViewReader | None:
    if (index_file := SmallFile.read(uri, MAX_INDEX_BYTES)) is None:
        return None
    refuse_lfs_pointer(index_file.data, uri)
    with blaming(uri):
        index = decode_index(index_file.data)
    uris = [beside(uri, name) for name in index.shard_names]
    with explaining_missing(index_file):
        files = parallel_map(lambda shard: _read_file(uris[shard], shard), range(len(uris)))
    held = {name: contents for name, (_, contents) in zip(index.shard_names, files, strict=True)}
    joined = Contents({}, [storage for contents in held.values() for storage in contents.storages])
    for name, shard in index.weight_map.items():
        if name not in held[shard].tensors:
            message = f"Tensor {name!r} is not in the file that the index gives for it"
            raise DataLossError(message, beside(uri, shard))
        joined.tensors[name] = held[shard].tensors[name]
    shards = [(each, version) for each, (version, _) in zip(uris, files, strict=True)]
    return ViewReader(NAME, shards, joined, index_file)


def _read_file(uri: str, shard: int) -> tuple[str | None, Contents]:
    with Download(uri) as source, blaming(uri):
        file = Excerpt.whole(source)
        head, annex = file.read(0, HEAD_BYTES), Annex()
        if head.startswith(SIGNATURE):
            saved, annex = read_zip(file, shard), Annex.of(file)
        elif is_legacy(head):
            saved = read_legacy(file, shard)
        elif is_tar(head):
            raise UnsupportedError(
                "This is the tar layout of PyTorch 0.1; load it in PyTorch and save it again"
            )
        else:
            refuse_other_format(source, uri)
            raise DataLossError("This is not a file that torch.save wrote, nor any other checkpoint")
        builder = TreeBuilder(_saved_kinds(annex))
        tree = builder.build(saved)
        contents = builder.contents(tree, saved.storages, uri)
        check_growth(contents.tensors.values(), file.size)
        contents.restore_types(annex, file)
        if is_newer(annex.extras) or structure.FIELD in annex.extras:
            contents.extras = annex.extras
        else:
            contents.extras = {**annex.extras, **contents.extras}
        return source.stat().version, contents


def _saved_kinds(annex: Annex) -> dict[str, str] | None:
    with contextlib.suppress(DataLossError, UnsupportedError):  # The tensors load without the structure.
        if root := structure.stored_in(annex.extras):
            return structure.leaf_kinds(root)
    return None
