"""Varints, protobuf's numeric fields and masked checksums."""

from typing import TypeVar

import numpy as np

from filesystems.errors import DataLossError
from tensorferry.dtypes import Array

_MASK_DELTA = 0xA282EAD8
_UINT32 = 0xFFFFFFFF
Crcs = TypeVar("Crcs", int, Array)


def encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def decode_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise DataLossError("A stored number is cut short or too long")


def varint_fields(number: int, values: Array) -> list[bytes]:
    """Protobuf's encoding of each value, which is not negative, as the field `number`, which is below 16."""
    rows = np.empty((len(values), 10), np.uint8)
    rows[:, 0] = np.where(values, number << 3, 0)  # A field whose value is 0 is left out.
    for digit in range(9):
        rest = values >> 7 * digit
        rows[:, 1 + digit] = np.where(rest > 0x7F, rest | 0x80, rest)
    return list(rows.view("S10").ravel().tolist())  # This type drops the zeros at the end.


def fixed32_fields(number: int, values: Array) -> list[bytes]:
    """Like `varint_fields`, for a field of four bytes."""
    rows = np.empty(len(values), [("tag", "u1"), ("value", "<u4")])
    rows["tag"], rows["value"] = number << 3 | 5, values
    return list(np.where(values, rows.view("V5").astype(object), b"").tolist())


def mask(crc: Crcs) -> Crcs:
    """Checksums are stored scrambled, since the CRC of bytes that hold their own CRC is weak."""
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & _UINT32


def unmask(masked: Array) -> Array:
    """Undo `mask`, for an array of 64-bit integers."""
    rotated = (masked - _MASK_DELTA) & _UINT32
    crcs: Array = (rotated >> 17 | rotated << 15) & _UINT32
    return crcs
