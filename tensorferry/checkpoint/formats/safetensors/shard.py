"""Writing one file from arrays in memory. The header holds their checksums, so those are computed first."""

import threading
from collections.abc import Mapping
from typing import Any

from filesystems.ops import MIB, crc32c, crc32c_concat, crc32c_each, parallel_map
from filesystems.transfer import Advance, Upload
from tensorferry import dtypes
from tensorferry.checkpoint.core.arrays import byte_view, converted_chunks, is_storage_order
from tensorferry.checkpoint.core.writer import SaveOptions
from tensorferry.checkpoint.formats.safetensors.header import encode_header, storage_order
from tensorferry.checkpoint.storage.commit import single_file
from tensorferry.checkpoint.storage.pieces import Piece
from tensorferry.dtypes import Array

_CHUNK_BYTES = MIB // 2
"""The upload reuses the checksum of each chunk that is not cut between two parts."""
_MOST_CHUNKS = 16_384
"""Each takes about 400 bytes of memory, so a huge file gets larger ones."""


def write_file(
    uri: str,
    arrays: Mapping[str, Array],
    metadata: Mapping[str, str],
    extras: Mapping[str, Any],
    options: SaveOptions,
    advance: Advance,
) -> int:
    """Return the bytes of data written. The arrays go out from their own memory."""
    step = max(_CHUNK_BYTES, sum(array.nbytes for array in arrays.values()) // _MOST_CHUNKS)
    large = {name: _chunks(array, step) for name, array in arrays.items() if _is_large(array)}
    chunk_crcs = dict(zip(large, parallel_map(crc32c_each, large.values()), strict=True))
    codes = {name: dtypes.from_numpy(array.dtype) for name, array in arrays.items()}
    pieces, size = {}, 0
    for name in storage_order(codes):
        array = arrays[name]
        if name in large:
            crc = crc32c_concat(zip(chunk_crcs[name], map(len, large[name]), strict=True))
        else:
            crc = _checksum(array)
        pieces[name] = Piece(name, codes[name], array.shape, None, 0, size, array.nbytes, crc)
        size += array.nbytes
    header = encode_header([pieces[name] for name in arrays], metadata, extras)
    with single_file(uri, options, len(header) + size, _after(len(header), advance)) as sink:
        sink.lend(header)
        for name in pieces:
            if name in large:
                sink.lend_all(large[name], chunk_crcs[name])
            else:
                _send_array(arrays[name], sink)
    return size


def _is_large(array: Array) -> bool:
    """Whether a thread should checksum it where it lies. Others take turns, since each needs a buffer."""
    return array.nbytes >= _CHUNK_BYTES and is_storage_order(array)


def _chunks(array: Array, step: int) -> list[memoryview]:
    view = byte_view(array)
    return [view[start : start + step] for start in range(0, len(view), step)]


def _checksum(array: Array) -> int:
    crc = 0
    for chunk in [byte_view(array)] if is_storage_order(array) else converted_chunks(array):
        crc = crc32c(chunk, crc)
    return crc


def _send_array(array: Array, sink: Upload) -> None:
    if is_storage_order(array):
        sink.lend(byte_view(array))
    else:
        for chunk in converted_chunks(array):
            sink.write(chunk)


def _after(skipped: int, advance: Advance) -> Advance:
    """Wrap `advance` to leave out the first `skipped` bytes: progress counts tensors, not the header."""
    lock = threading.Lock()

    def report(count: int) -> None:
        nonlocal skipped
        with lock:
            ignored = min(count, skipped)
            skipped -= ignored
        advance(count - ignored)

    return report
