"""A bundle's index, to and from bytes: a header, then a record for each tensor and for each slice of one."""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from filesystems.errors import DataLossError, UnsupportedError
from tensorferry import dtypes
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.core.boxes import Box, Shape
from tensorferry.checkpoint.core.columns import Columns
from tensorferry.checkpoint.core.extras import decode_extras, encode_extras
from tensorferry.checkpoint.core.limits import MAX_INDEX_BYTES, MAX_TENSORS
from tensorferry.checkpoint.core.reader import Spec
from tensorferry.checkpoint.formats.tensorflow import records
from tensorferry.checkpoint.formats.tensorflow.table.coding import fixed32_fields, mask, unmask, varint_fields
from tensorferry.checkpoint.formats.tensorflow.table.table import Table, build_table
from tensorferry.checkpoint.storage.pieces import Piece
from tensorferry.dtypes import Array
from tensorferry.proto.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto
from tensorferry.proto.tensor_pb2 import DT_STRING, VersionDef

_BUNDLE_VERSION = 1
_PLACE = np.dtype([(field, np.int64) for field in ("shard", "offset", "size", "crc")])
# Looked up once: these run for every tensor, and protobuf's attributes are slow to find.
_parse_entry = BundleEntryProto.FromString
_kind_of = attrgetter("dtype", "shape", "size")
_place_of = attrgetter("shard_id", "offset", "size", "crc32c")


@dataclass(frozen=True)
class Index:
    shard_count: int
    big_endian: bool
    extras: Mapping[str, Any]
    specs: Mapping[str, Spec]
    rows: Mapping[str, int]
    """The row in `places` of each unpartitioned tensor."""
    places: Array
    """Where those tensors are stored. It is one array, since making an object for each would slow a load."""
    slices: Mapping[str, Sequence[Piece]]
    """The pieces of each partitioned tensor. A missing one is an error only when it is needed."""

    def pieces_of(self, name: str) -> Sequence[Piece]:
        if name in self.slices:
            return self.slices[name]
        code, shape, _ = self.specs[name]
        return (Piece(name, code, shape, None, *self.places.item(self.rows[name])),)

    def places_of(self, names: Iterable[str]) -> Array:
        """A copy of the `shard`, `offset`, `size` and `crc` of these whole tensors."""
        return self.places.take(np.fromiter(map(self.rows.__getitem__, names), int))

    def all_pieces(self) -> Iterator[Piece]:
        return itertools.chain.from_iterable(map(self.pieces_of, self.specs))

    def shards(self) -> list[int]:
        """The shards in use, which may be far fewer than `shard_count`."""
        of_slices = {piece.shard for pieces in self.slices.values() for piece in pieces}
        return sorted(of_slices.union(self.places["shard"].tolist()))


def decode_index(data: bytes) -> Index:
    """Parse and validate a whole index."""
    listed = list(itertools.islice(Table.from_bytes(data), MAX_TENSORS + 2))
    if len(listed) > MAX_TENSORS + 1:
        raise DataLossError(f"The index is over the limit of {MAX_TENSORS} tensors")
    table = dict(listed)
    if len(table) != len(listed):
        raise DataLossError("The index lists a tensor twice")
    if b"" not in table:
        raise DataLossError("The index has no header")
    header = BundleHeaderProto.FromString(table.pop(b""))
    if header.version.min_consumer > _BUNDLE_VERSION or _BUNDLE_VERSION in header.version.bad_consumers:
        raise UnsupportedError(f"The bundle needs a reader newer than version {_BUNDLE_VERSION}")
    decoder = _EntryDecoder(table, header.num_shards)
    specs, rows, slices = {}, dict[str, int](), {}
    numbers: list[int] = []
    for key, value in table.items():
        if key[:1] == records.SLICE_KEY_START:
            continue
        name, entry = records.decode_name(key), _parse_entry(value)
        if entry.slices:
            specs[name], slices[name] = decoder.partitioned(name, entry)
        else:
            specs[name], rows[name] = decoder.spec(name, entry), len(rows)
            numbers += _place_of(entry)
    big_endian, extras = header.endianness == BundleHeaderProto.BIG, decode_extras(header.extras)
    return Index(header.num_shards, big_endian, extras, specs, rows, decoder.places(rows, numbers), slices)


class _EntryDecoder:
    def __init__(self, table: Mapping[bytes, bytes], shard_count: int) -> None:
        self._table = table
        self._shard_count = shard_count
        self._known_specs: dict[tuple[int, bytes, int], Spec] = {}

    def spec(self, name: str, entry: BundleEntryProto) -> Spec:
        kind = _kind_of(entry)
        return self._known_specs.get(kind) or self._new_spec(name, *kind)

    def places(self, names: Iterable[str], numbers: Sequence[int]) -> Array:
        """`numbers` holds the `_place_of` each of these tensors in turn."""
        places = np.array(numbers, np.int64).view(_PLACE)
        shard, offset, size = places["shard"], places["offset"], places["size"]
        outside = (shard < 0) | (shard >= self._shard_count) | (offset < 0) | (offset >= (1 << 62) - size)
        if outside.any():
            name = next(itertools.compress(names, outside))
            raise DataLossError(f"Tensor {name!r} lies outside the data files")
        places["crc"] = unmask(places["crc"])
        return places

    def partitioned(self, name: str, entry: BundleEntryProto) -> tuple[Spec, Sequence[Piece]]:
        if len(entry.slices) > MAX_TENSORS:
            raise DataLossError(f"Tensor {name!r} is over the limit of {MAX_TENSORS} slices")
        key, shape = records.encode_name(name), records.decode_shape(name, entry.shape)
        found: list[Box] = []
        numbers: list[int] = []
        for proto in entry.slices:
            box = records.decode_slice(name, proto, shape)
            if (value := self._table.get(records.slice_key(key, proto))) is not None:
                stored = _parse_entry(value)
                if self.spec(name, stored)[:2] != (entry.dtype, boxes.shape_of(box)):
                    raise DataLossError(f"A slice of tensor {name!r} has the wrong type or shape")
                found.append(box)
                numbers += _place_of(stored)
        places = self.places(itertools.repeat(name), numbers).tolist()
        pieces = [
            Piece(name, entry.dtype, shape, box, *place) for box, place in zip(found, places, strict=True)
        ]
        return Spec(entry.dtype, shape, sum(piece.size for piece in pieces)), pieces

    def _new_spec(self, name: str, code: int, encoded_shape: bytes, size: int) -> Spec:
        shape = records.decode_shape(name, encoded_shape)
        if not _can_hold(size, code, math.prod(shape)):
            raise DataLossError(f"Tensor {name!r}, {dtypes.name_of(code)} {shape}, cannot take {size} bytes")
        spec = self._known_specs[code, encoded_shape, size] = Spec(code, shape, size)
        return spec


def _can_hold(size: int, code: int, elements: int) -> bool:
    if code == DT_STRING:
        return size >= elements
    if dtypes.base_code(code) != code:
        return False
    return size == elements * dtypes.to_numpy(code).itemsize if dtypes.has_numpy(code) else size >= 0


def encode_index(
    pieces: Iterable[Piece], shard_count: int, extras: Mapping[str, Any], *, big_endian: bool = False
) -> bytes:
    """The index of `pieces`, given in any order. `ValueError` unless they make up whole tensors."""
    header = BundleHeaderProto(
        num_shards=shard_count,
        endianness=BundleHeaderProto.BIG if big_endian else BundleHeaderProto.LITTLE,
        version=VersionDef(producer=_BUNDLE_VERSION),
        extras=encode_extras(extras).encode(),
    )
    table = _records(Columns.of(Piece, pieces)) | {b"": header.SerializeToString()}
    keys = sorted(table)
    data = build_table(zip(keys, map(table.__getitem__, keys), strict=True))
    if len(data) > MAX_INDEX_BYTES:
        raise ValueError(f"The index would take {len(data)} bytes, over the limit of {MAX_INDEX_BYTES}")
    return data


def check_count(tensors: int) -> None:
    if tensors > MAX_TENSORS:
        raise ValueError(f"{tensors} tensors are over the limit of {MAX_TENSORS}")


def _records(pieces: Columns[Piece]) -> dict[bytes, bytes]:
    keys, values = [], []
    if pieces.column("box").count(None) == len(pieces):
        stored, stored_keys = pieces, list(map(records.encode_name, pieces.column("name")))
    else:
        stored = Columns.of(Piece, (piece._replace(shape=piece.stored_shape) for piece in pieces))
        stored_keys = list(map(_key_of, pieces))
        for name, slices in _slices_by_name(pieces).items():
            keys.append(records.encode_name(name))
            values.append(_partitioned_entry(slices))
    keys += stored_keys
    check_count(len(keys))
    table = dict(zip(keys, values + _entries(stored), strict=True))
    if len(table) < len(keys) or b"" in table:
        ((key, _),) = Counter([b"", *keys]).most_common(1)
        raise ValueError(f"Tensor {records.decode_name(key)!r} was written twice")
    return table


def _key_of(piece: Piece) -> bytes:
    key = records.encode_name(piece.name)
    return key if piece.box is None else records.slice_key(key, records.encode_slice(piece.box))


def _slices_by_name(pieces: Iterable[Piece]) -> dict[str, list[Piece]]:
    partitioned = defaultdict(list)
    for piece in pieces:
        if piece.box is not None:
            partitioned[piece.name].append(piece)
    return partitioned


def _entries(pieces: Columns[Piece]) -> list[bytes]:
    """The encoded `BundleEntryProto` of each piece, whose `shape` must be the stored one.

    A message is its fields joined together. Three of them recur, and NumPy encodes the rest.
    """
    kinds = map(functools.cache(_kind_fields), *map(pieces.column, ["code", "shape", "shard"]))
    offsets, sizes, crcs = np.array(list(map(pieces.column, ["offset", "size", "crc"])), np.int64)
    fields = (
        varint_fields(BundleEntryProto.OFFSET_FIELD_NUMBER, offsets),
        varint_fields(BundleEntryProto.SIZE_FIELD_NUMBER, sizes),
        fixed32_fields(BundleEntryProto.CRC32C_FIELD_NUMBER, mask(crcs)),
    )
    return list(map(b"".join, zip(kinds, *fields, strict=True)))


def _kind_fields(code: Any, shape: Shape, shard: int) -> bytes:
    return BundleEntryProto(dtype=code, shape=records.encode_shape(shape), shard_id=shard).SerializeToString()


def _partitioned_entry(slices: Sequence[Piece]) -> bytes:
    name, code, shape = slices[0].name, slices[0].code, slices[0].shape
    if any((piece.code, piece.shape) != (code, shape) for piece in slices):
        raise ValueError(f"The slices of tensor {name!r} disagree on its type or shape")
    if not boxes.tile((piece.stored_box for piece in slices), boxes.whole(shape)):
        raise ValueError(f"The slices of tensor {name!r} leave a gap or overlap")
    protos = [records.encode_slice(piece.stored_box) for piece in slices]
    entry = BundleEntryProto(dtype=code, shape=records.encode_shape(shape), slices=protos)  # type: ignore[arg-type]
    return entry.SerializeToString()
