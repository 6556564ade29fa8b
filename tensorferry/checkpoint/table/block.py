"""A block: records whose keys share prefixes, restart offsets, a compression byte and a checksum."""

import struct
from collections.abc import Iterator

from filesystems.errors import DataLossError
from filesystems.ops import crc32c
from tensorferry.checkpoint.limits import MAX_BLOCK_BYTES, MAX_EXPANSION
from tensorferry.checkpoint.table.coding import decode_varint, encode_varint, mask

TRAILER_BYTES = 5
_UNCOMPRESSED, _SNAPPY = 0, 1


class BlockBuilder:
    """Collects records, which must come in key order."""

    def __init__(self, restart_interval: int) -> None:
        self.records = bytearray()
        self.last_key = b""
        self._restart_interval = restart_interval
        self._restarts: list[int] = []
        self._count = 0

    def add(self, key: bytes, value: bytes) -> None:
        if self._count % self._restart_interval:
            shared = _shared_length(self.last_key, key)
        else:
            shared = 0
            self._restarts.append(len(self.records))
        lengths = (shared, len(key) - shared, len(value))
        self.records += bytes(lengths) if max(lengths) < 0x80 else b"".join(map(encode_varint, lengths))
        self.records += key[shared:] + value
        self.last_key = key
        self._count += 1

    def finish(self) -> bytes:
        """The block, trailer included."""
        restarts = self._restarts or [0]
        ending = struct.pack(f"<{len(restarts) + 1}IB", *restarts, len(restarts), _UNCOMPRESSED)
        block = bytes(self.records) + ending
        return block + struct.pack("<I", mask(crc32c(block)))


def _shared_length(left: bytes, right: bytes) -> int:
    # As big-endian numbers, the keys first differ at the top bit of their XOR. This beats a loop severalfold.
    length = min(len(left), len(right))
    difference = int.from_bytes(left[:length]) ^ int.from_bytes(right[:length])
    return length - (difference.bit_length() + 7) // 8


def read_block(stored: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The records of a block, given with its trailer."""
    block = _contents(stored)
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    if end < 0:
        raise DataLossError("A table block is too short for its restart offsets")
    position, key, key_allowance = 0, b"", MAX_EXPANSION * len(block)
    while position < end:
        shared, fresh, value_length = block[position : position + 3]
        if shared | fresh | value_length < 0x80:
            position += 3
        else:
            shared, position = decode_varint(block, position)
            fresh, position = decode_varint(block, position)
            value_length, position = decode_varint(block, position)
        value_start = position + fresh
        key_allowance -= shared
        if shared > len(key) or value_start + value_length > end or key_allowance < 0:
            raise DataLossError("A table record does not fit its block")
        key = key[:shared] + block[position:value_start]
        position = value_start + value_length
        yield key, block[value_start:position]


def _contents(stored: bytes) -> bytes:
    checksum = int.from_bytes(stored[-4:], "little")
    if len(stored) < TRAILER_BYTES or mask(crc32c(memoryview(stored)[:-4])) != checksum:
        raise DataLossError("A table block fails its checksum")
    compression, body = stored[-TRAILER_BYTES], stored[:-TRAILER_BYTES]
    if compression == _UNCOMPRESSED:
        return body
    if compression == _SNAPPY:
        return _decompress(body)
    raise DataLossError(f"A table block has the unknown compression type {compression}")


def _decompress(body: bytes) -> bytes:
    import cramjam  # Few checkpoints are compressed.

    claimed, _ = decode_varint(body, 0)
    most = min(MAX_BLOCK_BYTES, MAX_EXPANSION * len(body))
    if claimed > most:
        raise DataLossError(f"A compressed table block claims {claimed} bytes, over its limit of {most}")
    try:
        return bytes(cramjam.snappy.decompress_raw(body))
    except cramjam.DecompressionError as error:
        raise DataLossError("A table block is not valid snappy data") from error
