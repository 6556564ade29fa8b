"""Widening a read to whole blocks, the unit in which the cache downloads and verifies. No I/O."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from filesystems._base.buffers import Discard
from filesystems._base.checksum import Chunk, PartBuffers

BLOCK_BYTES = 256 << 10
_STRETCH_BYTES = 16 * BLOCK_BYTES
"""Read and verified in one go: large enough to seldom wait for the GIL, small enough for the CPU's cache."""


class Block(NamedTuple):
    """A block of a file or a stretch of several, and the memory that all of its bytes are read into."""

    start: int
    end: int
    buffers: list[memoryview]

    @property
    def number(self) -> int:
        return self.start // BLOCK_BYTES


def cover(offset: int, end: int, buffers: Sequence[memoryview], size: int, spare_bytes: int) -> list[Block]:
    """The stretches of whole blocks that hold bytes `offset` to `end` of a file of `size` bytes.

    Wanted bytes go straight into `buffers`. The others need new memory, since they are checksummed and
    stored too. The list ends early once that new memory is over `spare_bytes`.
    """
    head = offset % BLOCK_BYTES
    padding = memoryview(Discard(BLOCK_BYTES if head or end < size else 0))
    position, last, views = offset - head, min(_block_end(end), size), []
    for current in itertools.chain([padding[:head]], buffers, [padding]):
        while current and position < last:
            view = current[: last - position]
            if isinstance(view.obj, Discard):
                view = memoryview(bytearray(min(len(view), BLOCK_BYTES - position % BLOCK_BYTES)))
                spare_bytes -= len(view)
            views.append(view)
            position, current = position + len(view), current[len(view) :]
            if spare_bytes < 0:
                last = min(last, _block_end(position))
        if position == last:
            break
    return split(Block(offset - head, last, views), _STRETCH_BYTES)


def split(stretch: Block, most_bytes: int = BLOCK_BYTES) -> list[Block]:
    supply, current, blocks = iter(stretch.buffers), memoryview(b""), []
    for start in range(stretch.start, stretch.end, most_bytes):
        block = Block(start, min(start + most_bytes, stretch.end), PartBuffers())
        needed = block.end - start
        while needed:
            current = current or next(supply)
            view, current = current[:needed], current[needed:]
            needed -= len(view)
            block.buffers.append(view)
        blocks.append(block)
    return blocks


def checksums_between(start: int, end: int, stretches: Sequence[Block]) -> Iterator[Chunk]:
    """The checksums that verifying left in the buffers for bytes `start` to `end`."""
    for stretch in stretches:
        position = stretch.start
        for buffer, crc in zip(
            stretch.buffers, getattr(stretch.buffers, "checksums", None) or (), strict=False
        ):
            if start <= position < end:
                yield crc, len(buffer)
            position += len(buffer)


def runs(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """Split ascending blocks into runs of consecutive ones."""
    for _, run in itertools.groupby(enumerate(blocks), lambda pair: pair[1].number - pair[0]):
        yield [block for _, block in run]


def _block_end(position: int) -> int:
    return position + -position % BLOCK_BYTES
