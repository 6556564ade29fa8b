"""TensorStore's OCDBT database: a manifest that leads to a B+tree, whose leaves locate the values.

Each node stores its entries column by column. The format is defined in TensorStore's `kvstore/ocdbt` docs.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from filesystems.errors import DataLossError, UnsupportedError
from tensorferry.checkpoint.core import limits
from tensorferry.checkpoint.core.errors import blaming, refuse_lfs_pointer
from tensorferry.checkpoint.formats.orbax.coding import ZSTD_RATIO, decompress, without_crc
from tensorferry.checkpoint.formats.orbax.fetch import read_small
from tensorferry.checkpoint.formats.orbax.folder import Folder, Place, Value
from tensorferry.checkpoint.formats.orbax.naming import MANIFEST
from tensorferry.checkpoint.formats.tensorflow.table.coding import decode_varint

K = TypeVar("K")

_MANIFEST_MAGIC = b"\x0c\xdb\x3a\x2a"
_NODE_MAGIC = b"\x0c\xdb\x20\xde"
_UUID_BYTES = 16
_NO_ROOT = 2**64 - 1
"""The offset of an empty database's root."""
_ENTRY_BYTES = 128
"""What an entry counts for in the budget, besides its text."""


class _Pointer(NamedTuple):
    """A range of a data file. The paths in a node that is stored there start from `base`."""

    base: str
    path: str
    offset: int
    size: int


class _Node(NamedTuple):
    pointer: _Pointer
    height: int
    key_prefix: bytes


def read_database(folder: Folder, prefix: str) -> dict[str, Value]:
    """The latest value of each key. `prefix` is the database's path in `folder`."""
    manifest = folder.find([prefix + MANIFEST])[prefix + MANIFEST]
    parser = _Parser()
    with blaming(manifest.uri):
        level = parser.roots(read_small({0: manifest})[0], prefix)
    seen: set[Place] = set()
    while level:
        places = _places(folder, {node: node.pointer for node in level})
        seen_before = len(seen)
        seen.update(places.values())
        if len(seen) != seen_before + len(level):
            raise DataLossError("The database reaches one of its nodes twice", manifest.uri)
        level = []
        for node, data in read_small(places).items():
            with blaming(places[node].uri):
                level += parser.children(node, data)
    stored = _places(folder, parser.pointers)
    if sum(place.size for place in stored.values()) > sum(place.size for place in folder.files.values()):
        raise DataLossError("The database's values claim more bytes than its files hold", manifest.uri)
    return {**parser.inline, **stored}


def _places(folder: Folder, pointers: Mapping[K, _Pointer]) -> dict[K, Place]:
    files = folder.find(pointer.path for pointer in pointers.values())
    places = {}
    for key, (_, path, offset, size) in pointers.items():
        if (file := files.get(path)) is None:
            raise DataLossError(f"The shard {path!r} is missing")
        if offset + size > file.size:
            refuse_lfs_pointer(read_small({0: file._replace(size=min(file.size, 64))})[0], file.uri)
            message = f"The shard is cut short: it has {file.size} bytes, not {offset + size}"
            raise DataLossError(message, file.uri)
        places[key] = Place(file.uri, offset, size)
    return places


class _Cursor:
    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def take(self, count: int) -> bytes:
        start, self._position = self._position, self._position + count
        if self._position > len(self._data):
            raise DataLossError("A node of the database is cut short")
        return bytes(self._data[start : self._position])

    def number(self) -> int:
        value, self._position = decode_varint(self._data, self._position)
        return value

    def numbers(self, count: int) -> list[int]:
        return [self.number() for _ in range(count)]

    def rest(self) -> memoryview:
        return self._data[self._position :]


class _Parser:
    """Collects the values of one database. All its nodes share a budget, since they are compressed."""

    def __init__(self) -> None:
        self.inline: dict[str, bytes] = {}
        self.pointers: dict[str, _Pointer] = {}
        self._budget = limits.MAX_OCDBT_BYTES

    def roots(self, manifest: bytes, base: str) -> list[_Node]:
        """The root of the latest version, unless that is empty."""
        body = self._body(manifest, _MANIFEST_MAGIC)
        body.take(_UUID_BYTES)
        if body.number():
            raise UnsupportedError(
                "The database has numbered manifests, which Orbax does not write; read it with TensorStore"
            )
        body.numbers(2)  # The limits on inline values and on nodes.
        body.take(1)  # The arity of the tree of versions.
        if body.number():
            body.take(4)  # The level of compression.
        files = self._files(body, base)
        count = self._count(body)
        body.numbers(count)  # The generations, in rising order.
        heights = body.take(count)
        pointers = _pointers(files, body.numbers(count), body.numbers(count), body.numbers(count))
        return [_Node(pointers[-1], heights[-1], b"")] if count and pointers[-1].offset != _NO_ROOT else []

    def children(self, node: _Node, data: bytes) -> list[_Node]:
        """A leaf has none, and its values are collected."""
        body = self._body(data, _NODE_MAGIC)
        if body.take(1)[0] != node.height:
            raise DataLossError("A node of the database is not at the height that its parent gives")
        files = self._files(body, node.pointer.base)
        count = self._count(body)
        shared, own = body.numbers(count - 1), body.numbers(count)
        common = body.numbers(count if node.height else 0)
        keys = list(self._spell_out(body, shared, own))
        self._spend(count * len(node.key_prefix))
        if not node.height:
            self._collect(body, files, [_text(node.key_prefix + key) for key in keys])
            return []
        pointers = _pointers(files, body.numbers(count), body.numbers(count), body.numbers(count))
        return [
            _Node(pointer, node.height - 1, node.key_prefix + key[:length])
            for pointer, key, length in zip(pointers, keys, common, strict=True)
        ]

    def _collect(self, body: _Cursor, files: list[tuple[str, str]], keys: list[str]) -> None:
        sizes, kinds = body.numbers(len(keys)), body.numbers(len(keys))
        if not set(kinds) <= {0, 1}:
            raise UnsupportedError("The database holds a value of an unknown kind; try reading it with Orbax")
        expected = len(self.inline) + len(self.pointers) + len(keys)
        entries = list(zip(keys, sizes, kinds, strict=True))
        apart = {key: size for key, size, kind in entries if kind}
        pointers = _pointers(files, body.numbers(len(apart)), body.numbers(len(apart)), list(apart.values()))
        self.pointers.update(zip(apart, pointers, strict=True))
        self.inline.update((key, body.take(size)) for key, size, kind in entries if not kind)
        if len(self.inline) + len(self.pointers) != expected or body.rest():
            raise DataLossError("A leaf of the database repeats a key, or has bytes left over")

    def _body(self, data: bytes, magic: bytes) -> _Cursor:
        if not data.startswith(magic) or int.from_bytes(data[4:12], "little") != len(data):
            refuse_lfs_pointer(data, "")
            raise DataLossError("This is not a node of an OCDBT database, or it is cut short")
        header = _Cursor(without_crc(memoryview(data), "A node of the database")[12:])
        version, compression = header.numbers(2)
        if version or compression > 1:
            raise UnsupportedError(
                f"OCDBT version {version} with compression {compression} is not supported; try it in Orbax"
            )
        if not compression:
            return _Cursor(header.rest())
        # Room for the worst case is cheap: the system gives memory only to the pages that are written.
        out = np.empty(min(len(data) * ZSTD_RATIO, limits.MAX_BLOCK_BYTES), np.uint8).data
        size = decompress(header.rest(), out, "A node of the database")
        self._spend(size)
        return _Cursor(out[:size])

    def _files(self, body: _Cursor, base: str) -> list[tuple[str, str]]:
        """The base and the path of each data file that a node refers to."""
        count = self._count(body)
        shared, own, base_lengths = body.numbers(count - 1), body.numbers(count), body.numbers(count)
        self._spend(count * len(base))
        paths = zip(self._spell_out(body, shared, own), base_lengths, strict=True)
        return [(base + _text(path[:length]), base + _text(path)) for path, length in paths]

    def _spell_out(self, body: _Cursor, shared: list[int], own: list[int]) -> Iterator[bytes]:
        """Each string is the start of the one before, and then bytes of its own."""
        self._spend(sum(shared))
        text = b""
        for kept, added in zip([0, *shared], own, strict=False):
            if kept > len(text):
                raise DataLossError("A key in the database is malformed")
            yield (text := text[:kept] + body.take(added))

    def _count(self, body: _Cursor) -> int:
        count = body.number()
        self._spend(count * _ENTRY_BYTES)
        return count

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise DataLossError(
                f"The database's nodes expand past the limit of {limits.MAX_OCDBT_BYTES} bytes"
            )


def _pointers(
    files: list[tuple[str, str]], numbers: list[int], offsets: list[int], sizes: list[int]
) -> list[_Pointer]:
    if any(number >= len(files) for number in numbers):
        raise DataLossError("The database refers to a file that it does not list")
    return [_Pointer(*files[number], *rest) for number, *rest in zip(numbers, offsets, sizes, strict=True)]


def _text(stored: bytes) -> str:
    return stored.decode(errors="surrogateescape")
