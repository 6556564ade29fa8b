"""Working through an array in pieces that fit the cache."""

import contextvars
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

Tile: TypeAlias = tuple[int | slice, ...]

CACHED_BYTES = 1 << 19
"""How much may be copied out and still be in cache when it is read."""


def each_tile(work: Callable[[Tile], object], shape: Sequence[int], limit: int, *, helped: bool) -> None:
    """Calls `work` on like, contiguous pieces of at most `limit` elements of an array of this shape.

    If `helped`, a second thread takes tiles as it is able, so a busy machine loses little by it. A
    millisecond or two of work repays starting one, and none is left idle to be lost in a fork.
    """
    tiles = _tiles(shape, max(limit, 1))
    errors: list[Exception] = []

    def drain() -> None:
        try:
            for tile in tiles:
                work(tile)
        except Exception as error:
            errors.append(error)

    if helped:
        helper = threading.Thread(target=contextvars.copy_context().run, args=[drain])  # Keeps `np.errstate`.
        helper.start()
    drain()
    if helped:
        helper.join()
    if errors:
        raise errors[0]


def _tiles(shape: Sequence[int], limit: int) -> Iterator[Tile]:
    """Not a generator, which two threads could not share."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    pieces = math.ceil(shape[axis] / (limit // math.prod(shape[axis + 1 :])))
    cuts = [
        slice(shape[axis] * piece // pieces, shape[axis] * (piece + 1) // pieces) for piece in range(pieces)
    ]
    return iter([(*outer, cut) for outer in itertools.product(*map(range, shape[:axis])) for cut in cuts])
