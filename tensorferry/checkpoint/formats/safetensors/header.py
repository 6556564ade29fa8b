"""The start of a file: a length, then JSON that says where each tensor lies. No I/O."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from filesystems.errors import DataLossError
from filesystems.ops import crc32c
from tensorferry import dtypes
from tensorferry.checkpoint.core import limits
from tensorferry.checkpoint.core.errors import quoted
from tensorferry.checkpoint.core.extras import decode_extras, encode_extras
from tensorferry.checkpoint.formats.safetensors.objects import decode_object
from tensorferry.checkpoint.storage.pieces import Piece
from tensorferry.proto import tensor_pb2 as pb

LENGTH_BYTES = 8
EXTRAS_FIELD = "tensorferry"

_METADATA = "__metadata__"
_CHECKSUMS = "crc32c"
_TYPES: dict[str, tuple[int, int]] = {
    "BOOL": (pb.DT_BOOL, 1),
    "U8": (pb.DT_UINT8, 1),
    "I8": (pb.DT_INT8, 1),
    "F8_E4M3": (pb.DT_FLOAT8_E4M3FN, 1),
    "F8_E4M3FNUZ": (pb.DT_FLOAT8_E4M3FNUZ, 1),
    "F8_E5M2": (pb.DT_FLOAT8_E5M2, 1),
    "F8_E5M2FNUZ": (pb.DT_FLOAT8_E5M2FNUZ, 1),
    "F8_E8M0": (dtypes.FLOAT8_E8M0, 1),
    "F4": (dtypes.FLOAT4_PAIR, 1),
    "U16": (pb.DT_UINT16, 2),
    "I16": (pb.DT_INT16, 2),
    "F16": (pb.DT_HALF, 2),
    "BF16": (pb.DT_BFLOAT16, 2),
    "U32": (pb.DT_UINT32, 4),
    "I32": (pb.DT_INT32, 4),
    "F32": (pb.DT_FLOAT, 4),
    "U64": (pb.DT_UINT64, 8),
    "I64": (pb.DT_INT64, 8),
    "F64": (pb.DT_DOUBLE, 8),
    "C64": (pb.DT_COMPLEX64, 8),
}
"""The code and the element's bytes for each label."""
_LONGEST_LABEL = 64
_LABELS = {code: label for label, (code, _) in _TYPES.items()}

# Our checksums are trusted only in a header that starts with exactly these bytes. A tool that changes the
# tensors may copy our metadata, stale checksums included, but its JSON will not have this line break.
# Damage cannot switch the checks off either: flipping any bit of the line break makes the JSON invalid.
_SEAL = b'{"__metadata__":\n'
# Our field opens with the CRC32C, in hex, of all the header that follows those digits.
_OPENING = _SEAL + rb'{"tensorferry":"{\"header_crc32c\":\"'
_DIGITS = 8


class Header(NamedTuple):
    pieces: list[Piece]
    """In the header's order, with offsets from the start of the file."""
    metadata: dict[str, str]
    """All of `__metadata__` but our field."""
    extras: dict[str, Any]


def check_storable(codes: Mapping[str, int]) -> None:
    """Raise unless the format can hold tensors of these names and types."""
    if refused := [name for name, code in codes.items() if code not in _LABELS]:
        kinds = " or ".join(sorted({dtypes.name_of(codes[name]) for name in refused}))
        advice = "leave them out, as by converting the weights only"
        raise TypeError(f"safetensors has no {kinds} type, so it cannot hold {quoted(refused)}; {advice}")
    if refused := [name for name in codes if name == _METADATA or not is_unicode(name)]:
        raise ValueError(f"safetensors cannot hold a tensor named {quoted(refused)}; rename it")
    if len(codes) > limits.MAX_TENSORS:
        raise ValueError(f"{len(codes)} tensors are over the limit of {limits.MAX_TENSORS}; save fewer")


def storage_order(codes: Mapping[str, int]) -> list[str]:
    """The names, with the widest types first, so that every tensor is aligned for its type."""
    return sorted(codes, key=lambda name: -_TYPES[_LABELS.get(codes[name], "U8")][1])


def encode_header(
    pieces: Sequence[Piece], metadata: Mapping[str, str], extras: Mapping[str, Any], size: int = 0
) -> bytes:
    """All that comes before the data, padded to `size`. The pieces' offsets count from its end."""
    checksums = [piece.crc for piece in pieces]
    ours = encode_extras({"header_crc32c": "0" * _DIGITS, **extras, _CHECKSUMS: checksums})
    entries: dict[str, Any] = {_METADATA: {EXTRAS_FIELD: ours, **metadata}}
    for piece in pieces:
        offsets = (piece.offset, piece.offset + piece.size)
        shape = _counting_halves(piece) if piece.code == dtypes.FLOAT4_PAIR else piece.shape
        entries[piece.name] = {"dtype": _LABELS[piece.code], "shape": shape, "data_offsets": offsets}
    text = _SEAL + json.dumps(entries, separators=(",", ":")).encode().removeprefix(_SEAL.rstrip())
    text = text.ljust(size - LENGTH_BYTES)
    text += b" " * (-len(text) % 8)  # Readers that map the file need aligned data.
    if len(text) > limits.MAX_SAFETENSORS_HEADER_BYTES:
        raise ValueError(f"The header would be over the limit of {limits.MAX_SAFETENSORS_HEADER_BYTES} bytes")
    rest = text[len(_OPENING) + _DIGITS :]
    return len(text).to_bytes(LENGTH_BYTES, "little") + _sealed_start(rest) + rest


def header_length(head: bytes, file_size: int) -> int:
    """The length of the JSON, given the first bytes of a file."""
    length = int.from_bytes(head[:LENGTH_BYTES], "little")
    if length > limits.MAX_SAFETENSORS_HEADER_BYTES:
        raise DataLossError(
            f"This is no safetensors file: its header would take {length} bytes, "
            f"over the limit of {limits.MAX_SAFETENSORS_HEADER_BYTES}"
        )
    if LENGTH_BYTES + length > file_size:
        raise DataLossError(f"The file is cut short within its header, at {file_size} bytes")
    return length


def decode_header(text: bytes, shard: int, file_size: int) -> Header:
    """Check every rule of the format, so that each piece is known to lie within the file."""
    rest = text[len(_OPENING) + _DIGITS :]
    if (sealed := text.startswith(_SEAL)) and not text.startswith(_sealed_start(rest)):
        raise DataLossError("The header fails its checksum")
    entries = decode_object(text, "header")
    metadata = _decode_metadata(entries.pop(_METADATA, None))
    if len(entries) > limits.MAX_TENSORS:
        raise DataLossError(f"The file has {len(entries)} tensors, over the limit of {limits.MAX_TENSORS}")
    ours = metadata.pop(EXTRAS_FIELD, "")
    extras = decode_extras(ours) if sealed else {}
    extras.pop("header_crc32c", None)
    checksums = extras.pop(_CHECKSUMS, [None] * len(entries))
    if not isinstance(checksums, list) or len(checksums) != len(entries):
        raise DataLossError("The header does not have one checksum for each tensor")
    start = LENGTH_BYTES + len(text)
    pieces = [
        _decode_entry(name, entry, shard, start, crc)
        for (name, entry), crc in zip(entries.items(), checksums, strict=True)
    ]
    _check_layout(pieces, start, file_size)
    return Header(pieces, metadata, extras)


def _counting_halves(piece: Piece) -> tuple[int, ...]:
    """The header counts 4-bit values, where an array counts pairs of them."""
    if not piece.shape:
        raise ValueError(f"safetensors cannot hold {piece.name!r}: a pair of 4-bit floats needs an axis")
    return *piece.shape[:-1], 2 * piece.shape[-1]


def _sealed_start(rest: bytes) -> bytes:
    return _OPENING + b"%08x" % crc32c(rest)


def is_unicode(name: str) -> bool:
    """False for a name that was read from bytes which are not UTF-8."""
    return name.encode(errors="replace").decode() == name


def _decode_metadata(field: object) -> dict[str, str]:
    if field is None:
        return {}
    if not isinstance(field, dict) or not all(isinstance(value, str) for value in field.values()):
        raise DataLossError(f"The header's {_METADATA} is not a map of strings")
    return field


def _decode_entry(name: str, entry: object, shard: int, start: int, crc: int | None) -> Piece:
    match entry:
        case {"dtype": str(label), "shape": list(sizes), "data_offsets": [begin, end]}:
            if not all(type(number) is int and number >= 0 for number in (*sizes, begin, end)):
                raise DataLossError(f"Tensor {name!r} has a size or offset that is not a natural number")
        case _:
            raise DataLossError(f"Tensor {name!r} lacks a dtype, a shape or two data_offsets")
    if len(sizes) > limits.MAX_RANK or math.prod(filter(None, sizes)) > limits.MAX_ELEMENTS:
        raise DataLossError(
            f"Tensor {name!r} is over the limit of {limits.MAX_RANK} axes or {limits.MAX_ELEMENTS} elements"
        )
    if label not in _TYPES or (label == "F4" and (not sizes or sizes[-1] % 2)):
        # No array can hold it, but the file's other tensors can still be read.
        if end < begin:
            raise DataLossError(f"Tensor {name!r} ends before it begins")
        code = dtypes.foreign_code(label[:_LONGEST_LABEL])
        return Piece(name, code, tuple(sizes), None, shard, start + begin, end - begin, crc)
    if label == "F4":
        sizes[-1] //= 2
    code, width = _TYPES[label]
    if (size := math.prod(sizes) * width) != end - begin:
        raise DataLossError(f"Tensor {name!r} needs {size} bytes, but its offsets span {end - begin}")
    return Piece(name, code, tuple(sizes), None, shard, start + begin, size, crc)


def _check_layout(pieces: Sequence[Piece], start: int, file_size: int) -> None:
    end = start
    for piece in sorted(pieces, key=lambda piece: (piece.offset, piece.size)):
        if piece.offset != end:
            raise DataLossError(f"Tensor {piece.name!r} overlaps another, or follows a gap")
        end += piece.size
        if end > file_size:
            raise DataLossError(
                f"Tensor {piece.name!r} ends at byte {end} of a file cut short at {file_size}"
            )
    if end < file_size:
        raise DataLossError(f"The file has {file_size - end} bytes after its last tensor")
