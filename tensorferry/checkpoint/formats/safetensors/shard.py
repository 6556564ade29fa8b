"""Writing one file from arrays in memory. The header holds their checksums, so those are computed first."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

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
_MOST_REORDERING = 6
"""Each thread that checksums a strided array holds up to 8 MiB of it."""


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
    large = {name: array for name, array in arrays.items() if _is_worth_a_thread(array)}
    lent = {name: _chunks(array, step) for name, array in large.items() if is_storage_order(array)}
    chunk_crcs = dict(zip(lent, parallel_map(crc32c_each, lent.values()), strict=True))
    strided = {name: array for name, array in large.items() if name not in lent}
    sums = dict(zip(strided, parallel_map(_checksum, strided.values(), _MOST_REORDERING), strict=True))
    sums |= {name: crc32c_concat(zip(chunk_crcs[name], map(len, lent[name]), strict=True)) for name in lent}
    codes = {name: dtypes.from_numpy(array.dtype) for name, array in arrays.items()}
    pieces, size = {}, 0
    for name in storage_order(codes):
        array = arrays[name]
        crc = sums[name] if name in sums else _checksum(array)
        pieces[name] = Piece(name, codes[name], array.shape, None, 0, size, array.nbytes, crc)
        size += array.nbytes
    header = encode_header([pieces[name] for name in arrays], metadata, extras)
    with single_file(uri, options, len(header) + size, _after(len(header), advance)) as sink:
        sink.lend(header)
        for name in pieces:
            if name in lent:
                sink.lend_all(lent[name], chunk_crcs[name])
            else:
                _send_array(arrays[name], sink)
    return size


def _is_worth_a_thread(array: Array) -> bool:
    """Tensors on a device take turns, since each would need pinned buffers of its own."""
    return array.nbytes >= _CHUNK_BYTES and isinstance(array, np.ndarray)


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
