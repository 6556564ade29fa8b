"""A bundle's index, to and from bytes: a header, then a record for each tensor and for each slice of one."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from filesystems.errors import DataLossError, UnsupportedError
from tensorferry import dtypes
from tensorferry.checkpoint import boxes, records
from tensorferry.checkpoint.boxes import Box, Shape
from tensorferry.checkpoint.extras import decode_extras, encode_extras
from tensorferry.checkpoint.limits import MAX_INDEX_BYTES, MAX_TENSORS
from tensorferry.checkpoint.pieces import Piece
from tensorferry.checkpoint.reader import Spec
from tensorferry.checkpoint.table.coding import mask, unmask
from tensorferry.checkpoint.table.table import Table, build_table
from tensorferry.proto.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto
from tensorferry.proto.tensor_pb2 import DT_STRING, VersionDef

_BUNDLE_VERSION = 1


@dataclass(frozen=True)
class Index:
    shard_count: int
    big_endian: bool
    extras: Mapping[str, Any]
    specs: Mapping[str, Spec]
    pieces: Mapping[str, Sequence[Piece]]
    """Of each tensor. A partitioned one may lack some, which is an error only when they are needed."""

    def all_pieces(self) -> Iterator[Piece]:
        return itertools.chain.from_iterable(self.pieces.values())

    def shards(self) -> list[int]:
        """The shards in use, which may be far fewer than `shard_count`."""
        return sorted({piece.shard for piece in self.all_pieces()})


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
    for key, value in table.items():
        if not key.startswith(records.SLICE_KEY_START):
            decoder.add(key, value)
    big_endian = header.endianness == BundleHeaderProto.BIG
    return Index(header.num_shards, big_endian, decode_extras(header.extras), decoder.specs, decoder.pieces)


class _EntryDecoder:
    def __init__(self, table: Mapping[bytes, bytes], shard_count: int) -> None:
        self.specs: dict[str, Spec] = {}
        self.pieces: dict[str, Sequence[Piece]] = {}
        self._table = table
        self._shard_count = shard_count
        self._known_specs: dict[tuple[int, bytes, int], Spec] = {}

    def add(self, key: bytes, value: bytes) -> None:
        name, entry = records.decode_name(key), BundleEntryProto.FromString(value)
        if entry.slices:
            shape = records.decode_shape(name, entry.shape)
            pieces = self.pieces[name] = list(self._slices(key, entry, shape))
            self.specs[name] = Spec(entry.dtype, shape, sum(piece.size for piece in pieces))
        else:
            spec = self.specs[name] = self._spec(name, entry)
            self.pieces[name] = (self._piece(name, entry, spec, spec.shape, None),)

    def _slices(self, key: bytes, entry: BundleEntryProto, shape: Shape) -> Iterator[Piece]:
        name = records.decode_name(key)
        if len(entry.slices) > MAX_TENSORS:
            raise DataLossError(f"Tensor {name!r} is over the limit of {MAX_TENSORS} slices")
        for proto in entry.slices:
            box = records.decode_slice(name, proto, shape)
            if (value := self._table.get(records.slice_key(key, proto))) is not None:
                stored = BundleEntryProto.FromString(value)
                spec = self._spec(name, stored)
                if (spec.code, spec.shape) != (entry.dtype, boxes.shape_of(box)):
                    raise DataLossError(f"A slice of tensor {name!r} has the wrong type or shape")
                yield self._piece(name, stored, spec, shape, box)

    def _spec(self, name: str, entry: BundleEntryProto) -> Spec:
        code, encoded_shape, size = key = entry.dtype, entry.shape, entry.size
        if key not in self._known_specs:
            shape = records.decode_shape(name, encoded_shape)
            if not _can_hold(size, code, math.prod(shape)):
                raise DataLossError(
                    f"Tensor {name!r}, {dtypes.name_of(code)} {shape}, cannot take {size} bytes"
                )
            self._known_specs[key] = Spec(code, shape, size)
        return self._known_specs[key]

    def _piece(self, name: str, entry: BundleEntryProto, spec: Spec, shape: Shape, box: Box | None) -> Piece:
        shard, offset = entry.shard_id, entry.offset
        if not 0 <= shard < self._shard_count or not 0 <= offset < (1 << 62) - spec.nbytes:
            raise DataLossError(f"Tensor {name!r} lies outside the data files")
        return Piece(name, spec.code, shape, box, shard, offset, spec.nbytes, unmask(entry.crc32c))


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
    table = [(b"", header.SerializeToString())]
    partitioned: dict[str, list[Piece]] = defaultdict(list)
    for piece in pieces:
        if piece.box is None:
            table.append((records.encode_name(piece.name), _encode_piece(piece)))
        else:
            partitioned[piece.name].append(piece)
    for slices in partitioned.values():
        table.extend(_partitioned_records(slices))
    check_count(len(table) - 1)
    table.sort()
    for (key, _), (next_key, _) in itertools.pairwise(table):
        if key == next_key:
            raise ValueError(f"Tensor {records.decode_name(key)!r} was written twice")
    data = build_table(table)
    if len(data) > MAX_INDEX_BYTES:
        raise ValueError(f"The index would take {len(data)} bytes, over the limit of {MAX_INDEX_BYTES}")
    return data


def check_count(tensors: int) -> None:
    if tensors > MAX_TENSORS:
        raise ValueError(f"{tensors} tensors are over the limit of {MAX_TENSORS}")


def _encode_piece(piece: Piece) -> bytes:
    assert piece.crc is not None
    entry = BundleEntryProto(
        dtype=piece.code,  # type: ignore[arg-type]
        shape=records.encode_shape(piece.stored_shape),
        shard_id=piece.shard,
        offset=piece.offset,
        size=piece.size,
        crc32c=mask(piece.crc),
    )
    return entry.SerializeToString()


def _partitioned_records(slices: Sequence[Piece]) -> Iterator[tuple[bytes, bytes]]:
    name, code, shape = slices[0].name, slices[0].code, slices[0].shape
    if any((piece.code, piece.shape) != (code, shape) for piece in slices):
        raise ValueError(f"The slices of tensor {name!r} disagree on its type or shape")
    if not boxes.tile((piece.stored_box for piece in slices), boxes.whole(shape)):
        raise ValueError(f"The slices of tensor {name!r} leave a gap or overlap")
    key, protos = records.encode_name(name), [records.encode_slice(piece.stored_box) for piece in slices]
    entry = BundleEntryProto(dtype=code, shape=records.encode_shape(shape), slices=protos)  # type: ignore[arg-type]
    yield key, entry.SerializeToString()
    for proto, piece in zip(protos, slices, strict=True):
        yield records.slice_key(key, proto), _encode_piece(piece)
