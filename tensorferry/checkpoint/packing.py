"""Reading thousands of small tensors as a few large ranges. Neighbours become views of one allocation."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

import numpy as np

from filesystems.ops import MIB, crc32c
from tensorferry import dtypes
from tensorferry.checkpoint.pieces import DataFiles, Piece, Range
from tensorferry.checkpoint.reader import Request
from tensorferry.dtypes import Array
from tensorferry.proto.tensor_pb2 import DT_STRING

_FEWEST_TENSORS = 1000
"""Below this the bookkeeping for each tensor costs nothing to speak of, and each gets memory of its own."""
_LARGEST_TENSOR = 64 << 10
_PACK_BYTES = MIB
"""The most that one surviving tensor can keep alive."""


def packable(requests: Sequence[Request], pieces: Mapping[str, Sequence[Piece]]) -> dict[str, Piece]:
    """The small numeric tensors that are wanted whole and as new arrays, if there are many."""
    if len(requests) < _FEWEST_TENSORS:
        return {}
    stored = [pieces[name] for name, box, out in requests if box is None and out is None]
    small = [each[0] for each in stored if len(each) == 1 and 0 < each[0].size <= _LARGEST_TENSOR]
    numeric = {code for code in {piece.code for piece in small} if dtypes.has_numpy(code)} - {DT_STRING}
    chosen = {piece.name: piece for piece in small if piece.box is None and piece.code in numeric}
    # A tensor that is asked for twice must not share memory with itself.
    is_distinct = len({request.name for request in requests}) == len(requests)
    return chosen if len(chosen) >= _FEWEST_TENSORS and is_distinct else {}


class Packs:
    """Memory for little-endian pieces: fill `ranges`, and then take the `arrays`."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._packs = [
            (members, np.empty(members[-1].offset + members[-1].size - members[0].offset, np.uint8))
            for members in _neighbours(pieces)
        ]

    @property
    def ranges(self) -> list[Range]:
        return [(members[0].shard, members[0].offset, memory.data) for members, memory in self._packs]

    def arrays(self, files: DataFiles) -> dict[str, Array]:
        """Each piece by name, verified."""
        arrays: dict[str, Array] = {}
        for members, memory in self._packs:
            start, view = members[0].offset, memory.data
            for piece in members:
                name, code, shape, _, _, offset, size, crc = piece
                offset -= start
                if (found := crc32c(view[offset : offset + size])) != crc:
                    files.check_crc(piece, found)
                arrays[name] = np.ndarray(shape, dtypes.to_numpy(code), memory, offset)
        return arrays


def _neighbours(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Runs with no gap, in which each piece is aligned for its type."""
    alignments = {code: dtypes.to_numpy(code).itemsize for code in {piece.code for piece in pieces}}
    members: list[Piece] = []
    shard = start = end = -1
    for piece in sorted(pieces, key=attrgetter("shard", "offset")):
        filled = end - start
        fits = filled + piece.size <= _PACK_BYTES and not filled % alignments[piece.code]
        if piece.offset != end or piece.shard != shard or not fits:
            if members:
                yield members
            members, shard, start = [], piece.shard, piece.offset
        members.append(piece)
        end = piece.offset + piece.size
    if members:
        yield members
