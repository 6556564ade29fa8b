"""CRC32C and CRC32, and the arithmetic that joins the checksums of chunks read or sent in parallel."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from fastcrc import crc32

try:
    from filesystems._base import _crc
except ImportError:  # There was no compiler, or the processor lacks the instruction.
    _NATIVE = False
else:
    _NATIVE = hasattr(_crc, "concat")  # An editable install may hold an older build.

# Polynomials are bit-reversed: the top bit is x^0.
_ONE = 1 << 31
_X_TO_THE_8 = 1 << 23
_MOST_TO_JOIN = 64  # Joining in Python costs more than reading a small buffer again.


Chunk: TypeAlias = tuple[int, int]
"""The checksum of some bytes, and their length."""


class PartBuffers(list[memoryview]):
    """Buffers in which `crc32c_all` leaves the checksum of each, so that nobody computes it again."""

    checksums: list[int] | None = None
    given: list[int | None] | None = None
    """Checksums that were known already. Only the first attempt trusts them, in case the bytes changed."""


def crc32c(data: bytes | bytearray | memoryview, crc: int = 0) -> int:
    """Compute a CRC32C. The GIL is released, unless `data` is small.

    Args:
        data: The bytes.
        crc: The checksum of the bytes before them, to continue from.

    Returns:
        The checksum, as an unsigned integer.
    """
    return crc32.iscsi(data, crc)  # Not `google-crc32c`, which holds the GIL for anything but `bytes`.


def crc32c_each(buffers: Iterable[memoryview]) -> list[int]:
    """Compute the CRC32C of each buffer. Unlike a loop over `crc32c`, this waits for the GIL only once.

    Args:
        buffers: Flat views of bytes.

    Returns:
        Their checksums, in order.
    """
    views = tuple(buffers)
    return _crc.checksums(views)[0] if _NATIVE and len(views) > 1 else list(map(crc32c, views))


def crc32c_all(buffers: Iterable[memoryview]) -> int:
    """Compute the CRC32C of several buffers joined together, waiting for the GIL only once.

    Args:
        buffers: Flat views of bytes.

    Returns:
        The checksum.
    """
    views = tuple(buffers)
    if isinstance(buffers, PartBuffers) and (given := buffers.given):
        buffers.given = None
        missing = iter(crc32c_each(view for view, crc in zip(views, given, strict=True) if crc is None))
        each = [next(missing) if crc is None else crc for crc in given]
        joined = crc32c_concat(zip(each, map(len, views), strict=True))
    elif _NATIVE and len(views) > 1:
        each, joined = _crc.checksums(views)
    elif len(views) <= _MOST_TO_JOIN:
        each = list(map(crc32c, views))
        joined = crc32c_concat(zip(each, map(len, views), strict=True))
    else:
        return functools.reduce(lambda crc, view: crc32c(view, crc), views, 0)
    if isinstance(buffers, PartBuffers):
        buffers.checksums = each
    return joined


def crc32c_concat(pieces: Iterable[tuple[int, int]]) -> int:
    """Compute the CRC32C of a concatenation from the checksums of its chunks, without their bytes.

    Args:
        pieces: The `(checksum, length)` of each chunk, in order.

    Returns:
        The checksum of them all.

    Example:
        >>> crc32c_concat([(crc32c(b"ab"), 2), (crc32c(b"c"), 1)]) == crc32c(b"abc")
        True
    """
    return CRC32C.concat(pieces)


@dataclass(frozen=True)
class Crc:
    """A kind of 32-bit checksum: `CRC32C`, which the stores use, or `CRC32`, which zip archives use.

    Attributes:
        compute: Takes bytes and the checksum so far, as `crc32c` does.
        compute_each: Takes buffers and gives a checksum for each, as `crc32c_each` does.
        polynomial: With its bits reversed.
    """

    compute: Callable[[bytes | bytearray | memoryview, int], int]
    compute_each: Callable[[Iterable[memoryview]], list[int]]
    polynomial: int

    def concat(self, pieces: Iterable[tuple[int, int]]) -> int:
        """Compute the checksum of a concatenation, as `crc32c_concat` does.

        Args:
            pieces: The `(checksum, length)` of each chunk, in order.

        Returns:
            The checksum of them all.
        """
        if _NATIVE and self.polynomial == CRC32C.polynomial:
            return _crc.concat(tuple(pieces))
        joined, polynomial = 0, self.polynomial
        for crc, length in pieces:
            joined = _multiply(joined, _byte_shift(length, polynomial), polynomial) ^ crc if joined else crc
        return joined


def _crc32(data: bytes | bytearray | memoryview, crc: int) -> int:
    return crc32.iso_hdlc(data, crc)  # The same sum as `zlib.crc32`, several times as fast.


def _crc32_each(buffers: Iterable[memoryview]) -> list[int]:
    return [_crc32(buffer, 0) for buffer in buffers]


CRC32C = Crc(crc32c, crc32c_each, 0x82F63B78)
CRC32 = Crc(_crc32, _crc32_each, 0xEDB88320)


@functools.lru_cache(maxsize=4096)
def _byte_shift(length: int, polynomial: int) -> int:
    """x^(8 * length), by repeated squaring."""
    if length == 0:
        return _ONE
    half = _byte_shift(length // 2, polynomial)
    square = _multiply(half, half, polynomial)
    return _multiply(square, _X_TO_THE_8, polynomial) if length % 2 else square


def _multiply(left: int, right: int, polynomial: int) -> int:
    product = 0
    while left:
        if left & _ONE:
            product ^= right
        left = (left << 1) & 0xFFFFFFFF
        right = (right >> 1) ^ (polynomial if right & 1 else 0)
    return product
