"""Writing one safetensors file, or shards under fresh names and then their index."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import filesystems as fs
from filesystems.transfer import Meter
from filesystems.uri import basename, parent
from tensorferry import dtypes
from tensorferry.checkpoint.core import limits
from tensorferry.checkpoint.core.batching import batches, scaled
from tensorferry.checkpoint.core.extras import saved_metadata
from tensorferry.checkpoint.core.reader import Reader
from tensorferry.checkpoint.core.writer import SaveOptions, TensorStream
from tensorferry.checkpoint.formats.safetensors import naming
from tensorferry.checkpoint.formats.safetensors.header import (
    EXTRAS_FIELD,
    check_storable,
    is_unicode,
    storage_order,
)
from tensorferry.checkpoint.formats.safetensors.index import Index, decode_index, encode_index
from tensorferry.checkpoint.formats.safetensors.reader import SafetensorsReader
from tensorferry.checkpoint.formats.safetensors.shard import write_file
from tensorferry.checkpoint.formats.safetensors.streaming import stream_file
from tensorferry.checkpoint.storage.commit import Commit, current_index, predecessor, single_file
from tensorferry.checkpoint.storage.looking import file_names
from tensorferry.checkpoint.storage.scan import COPY_WINDOW
from tensorferry.checkpoint.storage.small_file import SmallFile
from tensorferry.dtypes import Array

_WriteFile: TypeAlias = Callable[[str, Sequence[str], Mapping[str, Any], SaveOptions], int]
"""Writes the named tensors to a file with these extras, and returns the bytes of data."""

_Shards: TypeAlias = Mapping[str, SaveOptions]
"""The names of the files to write, in order, each with its options."""

_SHARD_BYTES = 5 * 10**9
_METADATA = {"format": "pt"}
"""transformers refuses a file whose metadata has no format. With this one it takes the tensors unchanged."""


def save(uri: str, arrays: Mapping[str, Array], extras: Mapping[str, Any], options: SaveOptions) -> None:
    check_storable({name: dtypes.from_numpy(array.dtype) for name, array in arrays.items()})
    sizes = {name: array.nbytes for name, array in arrays.items()}
    advance = Meter(options.progress, sum(sizes.values())).advance
    metadata = _METADATA | _as_text(extras)

    def write(file: str, names: Sequence[str], extras: Mapping[str, Any], options: SaveOptions) -> int:
        return write_file(file, {name: arrays[name] for name in names}, metadata, extras, options, advance)

    _write(uri, _split(uri, sizes, options), write, extras, options)


def stream(uri: str, tensors: TensorStream, options: SaveOptions) -> None:
    specs, metadata = tensors.specs, {**_METADATA, **_as_text(tensors.extras), **tensors.metadata}
    if tensors.specs_are_final:
        check_storable({name: spec.code for name, spec in specs.items()})
    shards = _split(uri, {name: spec.nbytes for name, spec in specs.items()}, options)
    orders = (storage_order({name: specs[name].code for name in names}) for names in shards)
    # A user's function sees the tensors in their own order. The format does not require alignment.
    arrays = tensors.read(list(itertools.chain.from_iterable(orders)) if tensors.specs_are_final else specs)

    def write(file: str, names: Sequence[str], extras: Mapping[str, Any], options: SaveOptions) -> int:
        known = {name: specs[name] if tensors.specs_are_final else None for name in names}
        return stream_file(file, known, itertools.islice(arrays, len(names)), metadata, extras, options)

    _write(uri, shards, write, tensors.extras, options)


def copy(reader: Reader, uri: str, options: SaveOptions) -> None:
    """Each file keeps its bytes. Shards get fresh names, as in a save."""
    assert isinstance(reader, SafetensorsReader)
    index = reader.index
    if not uri.endswith(suffix := naming.INDEX_SUFFIX if index else naming.FILE_SUFFIX):
        raise ValueError(f"The destination must end in {suffix}; got {uri!r}. `convert` changes the format")
    advance = Meter(options.progress, sum(file.data_bytes for file in reader.shards)).advance

    def copy_file(shard: int, target: str, options: SaveOptions) -> None:
        file = reader.shards[shard]
        with single_file(target, options, len(file.start) + file.data_bytes) as sink:
            sink.lend(file.start)
            for chunk in reader.stored_bytes(
                file.stored_pieces, COPY_WINDOW, scaled(advance, file.data_bytes)
            ):
                sink.write(chunk)

    if index is None:
        copy_file(0, uri, options)
        return

    def copy_shards(names: _Shards) -> Index:
        for shard, name in enumerate(names):
            copy_file(shard, naming.beside(uri, name), names[name])
        renamed = dict(zip(index.shard_names, names, strict=True))
        return index._replace(weight_map={name: renamed[old] for name, old in index.weight_map.items()})

    _commit_shards(uri, len(reader.shards), copy_shards, options)


def _as_text(extras: Mapping[str, Any]) -> dict[str, str]:
    """The user's metadata for other readers to see, in the format's own field, which holds only strings."""
    given = {key: value for key, value in (saved_metadata(extras) or {}).items() if key != EXTRAS_FIELD}
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
    return {key: text for key, text in texts.items() if is_unicode(key + text)}


def _split(uri: str, sizes: Mapping[str, int], options: SaveOptions) -> list[list[str]]:
    """The names of the tensors in each file."""
    return batches(sizes, options.shard_bytes or _SHARD_BYTES) if naming.is_sharded(uri) else [list(sizes)]


def _write(
    uri: str, shards: Sequence[list[str]], write: _WriteFile, extras: Mapping[str, Any], options: SaveOptions
) -> None:
    if not naming.is_sharded(uri):
        write(uri, shards[0], extras, options)
        return

    def write_shards(files: _Shards) -> Index:
        weight_map, size = {}, 0
        for file, names in zip(files, shards, strict=True):
            size += write(naming.beside(uri, file), names, {}, files[file])
            weight_map.update(dict.fromkeys(names, file))
        return Index(weight_map, {"total_size": size}, extras)

    _commit_shards(uri, len(shards), write_shards, options)


def _commit_shards(uri: str, count: int, write: Callable[[_Shards], Index], options: SaveOptions) -> None:
    """Have `write` make `count` files of the given names beside `uri`, then commit the index it returns."""
    if count > limits.MAX_SHARDS:
        raise ValueError(f"{count} shards are over the limit of {limits.MAX_SHARDS}; make them larger")
    steps = Commit.prepare(uri, uri, _shards_of, current_index(uri), options, _strays(uri))
    names = {
        name: replace(options, access_like=predecessor(steps.predecessors, shard))
        for shard, name in enumerate(naming.fresh_shard_names(uri, count))
    }
    steps.finish([naming.beside(uri, name) for name in names], lambda: encode_index(write(names)))


def _strays(uri: str) -> list[str]:
    """The shards that our saves have written for this index, unless a copy of the index may need them."""
    try:
        names = file_names(parent(uri))
    except (PermissionError, fs.UnsupportedError):
        return []
    if any("index" in name and name != basename(uri) for name in names):
        return []
    return [naming.beside(uri, name) for name in names if naming.is_fresh_name(name, uri)]


def _shards_of(index: SmallFile) -> list[str]:
    """An index that was copied or edited may also name another's shards, which are not its to remove."""
    try:
        names = decode_index(index.data).shard_names
    except fs.DataLossError:
        return []
    return [naming.beside(index.uri, name) for name in names if naming.is_named_after(name, index.uri)]
