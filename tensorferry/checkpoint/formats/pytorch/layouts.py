"""Finding the pickle and the storages in each of the layouts that `torch.save` has used."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

from filesystems.errors import DataLossError, UnsupportedError
from tensorferry.checkpoint.core import limits
from tensorferry.checkpoint.formats.archives.directory import read_directory
from tensorferry.checkpoint.formats.archives.excerpt import Excerpt
from tensorferry.checkpoint.formats.archives.members import read_member
from tensorferry.checkpoint.formats.pytorch.leaves import element_type
from tensorferry.checkpoint.formats.pytorch.pickles import Global, parse
from tensorferry.checkpoint.formats.pytorch.types import STORAGE_TYPES
from tensorferry.checkpoint.formats.views.view import Storage, Unreadable, View

_LEGACY_VERSION = 1001
_COUNT_BYTES = 8
_FIRST_READ_BYTES = 128 << 10
_FREE_PICKLE_BYTES = 64 << 10
"""A deflated pickle may always grow to this. Each of its bytes can become an object of 250."""
_FREE_STEPS = 1_000_000
_STEPS_PER_STORED_BYTE = 4
"""Only a deflated pickle can have more than one. PyTorch never deflates it, but other tools may."""
_LONGEST_KEY = 200
_CARRIERS = {
    "UntypedStorage": "uint8",
    **dict.fromkeys(("QInt8Storage", "QUInt8Storage", "QUInt4x2Storage", "QUInt2x4Storage"), "uint8"),
    "QInt32Storage": "int32",
}
"""Storages that only tensors with a type of their own use. All that matters is their elements' size."""


class Saved(NamedTuple):
    """One call of `torch.save`. In `parsed`, each reference to a storage is a flat view of it."""

    parsed: Any
    pickle_bytes: int
    stored_bytes: int
    """Fewer than `pickle_bytes` if the pickle is deflated."""
    storages: list[Storage]


def read_zip(archive: Excerpt, shard: int) -> Saved:
    """The layout since PyTorch 1.6: a zip archive of `data.pkl`, and a member for each storage."""
    listed = read_directory(archive)
    folder = next(iter(listed), "").partition("/")[0] + "/"
    members = {name.removeprefix(folder): member for name, member in listed.items()}
    if (pickled := members.get("data.pkl")) is None:
        raise UnsupportedError("This zip archive has no data.pkl, so torch.save did not write it")
    checked = pickled.crc != 0  # After `set_crc32_options(False)`, every checksum is zero.
    storages = {
        name: Storage(each.name, shard, each.size, each.crc if checked else None, member=each)
        for name, each in members.items()
    }
    order = (
        read_member(archive, members["byteorder"], 16, checked=checked) if "byteorder" in members else None
    )
    if order not in (None, b"little", b"big"):
        raise DataLossError(f"The archive has the unknown byte order {order!r}")

    def storage_for(key: str, size: int) -> Storage:
        if (storage := storages.get(f"data/{key}")) is None or storage.size < size:
            raise DataLossError(f"The storage {key!r} is missing from the archive, or too short")
        return storage

    most_bytes = min(_FREE_PICKLE_BYTES + limits.MAX_EXPANSION * pickled.stored_size, limits.MAX_INDEX_BYTES)
    data = read_member(archive, pickled, most_bytes, checked=checked)
    most_steps = min(_FREE_STEPS + _STEPS_PER_STORED_BYTE * pickled.stored_size, limits.MAX_PICKLE_STEPS)
    parsed = parse(
        io.BytesIO(data), lambda reference: _resolve(reference, storage_for, order == b"big"), most_steps
    )
    return Saved(parsed, len(data), pickled.stored_size, list(storages.values()))


def read_legacy(file: Excerpt, shard: int) -> Saved:
    """The layout before 1.6: five pickles, then each storage after its count of elements."""
    length = _FIRST_READ_BYTES
    while True:  # Only parsing the pickles shows where they end.
        stream = io.BytesIO(file.read(0, length))
        try:
            return _parse_legacy(stream, file.size, shard)
        except DataLossError as error:
            if stream.tell() < length or length >= file.size:
                raise
            if length >= limits.MAX_INDEX_BYTES:
                raise DataLossError(f"The pickle is over the limit of {length} bytes") from error
            length = min(8 * length, limits.MAX_INDEX_BYTES)


def _parse_legacy(stream: io.BytesIO, file_size: int, shard: int) -> Saved:
    _magic, version, _machine = (parse(stream) for _ in range(3))
    if type(version) is not int or version != _LEGACY_VERSION:
        raise UnsupportedError("The file is in an unknown version of PyTorch's old layout")
    storages: dict[str, Storage] = {}

    def storage_for(key: str, size: int) -> Storage:
        return storages.setdefault(key, Storage(key, shard, size))

    parsed, keys = parse(stream, lambda reference: _resolve(reference, storage_for, False)), parse(stream)
    are_texts = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
    if not are_texts or len(keys) != len(storages) or set(keys) != storages.keys():
        raise DataLossError("The list of storages does not match those that the tensors use")
    end = stream.tell()
    for key in keys:
        storages[key].offset = end + _COUNT_BYTES
        end += _COUNT_BYTES + storages[key].size
    if end > file_size:
        raise DataLossError(f"The file is cut short: its storages end past its {file_size} bytes")
    return Saved(parsed, stream.tell(), stream.tell(), list(storages.values()))


def _resolve(reference: Any, storage_for: Callable[[str, int], Storage], big_endian: bool) -> Any:
    match reference:
        case ("module", Global() as kind, *_):  # The old layout kept the source of each module's class.
            return kind
        case ("storage", Global(kind), str(key), _, int(count), *rest) if 0 <= count <= limits.MAX_ELEMENTS:
            if len(key) > _LONGEST_KEY:
                raise DataLossError(f"The name of a storage is over the limit of {_LONGEST_KEY} characters")
            short_name = kind.rpartition(".")[2]
            dtype = element_type(Global(STORAGE_TYPES.get(short_name) or _CARRIERS.get(short_name, "")))
            if isinstance(dtype, Unreadable):
                raise UnsupportedError(f"The file has a storage of the unknown class {kind}")
            storage, start = storage_for(key, count * dtype.itemsize), 0
            match rest:
                case [(_, int(start), int(count))] if min(start, count) >= 0:
                    pass  # Before 0.4, a storage could itself be a part of another.
                case [] | [None]:
                    pass
                case _:
                    raise DataLossError(f"The reference to the storage {key!r} is malformed")
            view = View(storage, dtype, (int(count),), start * dtype.itemsize, (dtype.itemsize,), big_endian)
            return view.check_bounds(key)
    raise DataLossError("The pickle refers to something that is not a storage")
