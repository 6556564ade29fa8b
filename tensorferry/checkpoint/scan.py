"""Streaming every byte of some pieces through one buffer, checking each piece as it ends."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from filesystems.ops import crc32c_concat
from filesystems.progress import Meter, Progress
from tensorferry.checkpoint.arrays import byte_view
from tensorferry.checkpoint.pieces import DataFiles, Piece

Check: TypeAlias = Callable[[Piece, memoryview], object]


class _Fragment(NamedTuple):
    piece: Piece
    skipped: int
    view: memoryview


def scan(
    files: DataFiles,
    pieces: Sequence[Piece],
    window_bytes: int,
    checks: Mapping[int, Check],
    progress: Progress | None,
) -> Iterator[memoryview]:
    """The pieces' bytes, end to end. Each view lasts until the next is asked for; the last proves them all.

    `checks` has the types whose checksum is not simply that of their bytes. Such a piece is held whole.
    """
    total = sum(piece.size for piece in pieces)
    advance = Meter(progress, total).advance
    window = byte_view(np.empty(min(total, window_bytes), np.uint8))
    crc, held = 0, bytearray()
    for fragments in _fill(window, pieces):
        found = files.read(
            [(piece.shard, piece.offset + skipped, view) for piece, skipped, view in fragments], advance
        )
        for (piece, skipped, view), fragment_crc in zip(fragments, found, strict=True):
            ends = skipped + len(view) == piece.size
            if piece.code in checks:
                held += view
                if ends:
                    checks[piece.code](piece, memoryview(held))
                    held = bytearray()
            else:
                crc = crc32c_concat([(crc, skipped), (fragment_crc, len(view))]) if skipped else fragment_crc
                if ends:
                    files.check_crc(piece, crc)
        yield window[: sum(len(fragment.view) for fragment in fragments)]


def _fill(window: memoryview, pieces: Sequence[Piece]) -> Iterator[list[_Fragment]]:
    """Cut the pieces into successive fillings of `window`."""
    fragments: list[_Fragment] = []
    free = window
    for piece in pieces:
        skipped = 0
        while piece.size - skipped > len(free):
            yield [*fragments, _Fragment(piece, skipped, free)]
            skipped += len(free)
            fragments, free = [], window
        fragments.append(_Fragment(piece, skipped, free[: piece.size - skipped]))
        free = free[piece.size - skipped :]
    yield fragments
