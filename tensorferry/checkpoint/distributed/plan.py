"""Who writes what. Every process works out the same plan from the same offers, with no I/O."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from filesystems.ops import crc32c
from tensorferry import dtypes
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.core.boxes import Box, Shape
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.formats.tensorflow.bundle.index import check_count
from tensorferry.checkpoint.formats.tensorflow.bundle.shard import check_storable, stored_size

_COMPARED_BYTES = 64 << 10
"""Unsharded tensors up to this size, such as seeds and counters, are compared between the processes."""
_MOST_PIECES = 32
_SMALLEST_PIECE = 64 << 10


class Offer(NamedTuple):
    """A tensor, or a box of one, that a process could write."""

    name: str
    code: int
    shape: Shape
    box: Box | None
    size: int
    digest: int | None

    @classmethod
    def of(cls, offered: Slice) -> Self:
        code = dtypes.from_numpy(offered.array.dtype)
        check_storable(offered.name, code)
        array, size = offered.array, stored_size(offered.array)
        box, shape = offered.within or (None, array.shape)
        digest = None
        if box is None and size <= _COMPARED_BYTES:
            digest = crc32c(b"\0".join(array.flat) if array.dtype.hasobject else array.tobytes())
        return cls(offered.name, code, shape, box, size, digest)

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Self:
        name, code, shape, box, size, digest = fields
        return cls(name, code, tuple(shape), box_from_json(box), size, digest)


def box_from_json(box: Sequence[Sequence[int]] | None) -> Box | None:
    return None if box is None else tuple((start, stop) for start, stop in box)


class Plan:
    def __init__(self, offers: Sequence[Sequence[Offer]], names: Sequence[str]) -> None:
        """`ValueError` unless the offers, by rank, make up all of `names` and agree on every tensor."""
        self._holders: dict[tuple[str, Box | None], dict[int, Offer]] = defaultdict(dict)
        for rank, own in enumerate(offers):
            for offer in own:
                self._holders[offer.name, offer.box][rank] = offer
        check_count(len(self._holders))
        _check_agreement(offers, names)
        self._box_counts = Counter(name for name, _ in self._holders)
        self._writers = self._assign()

    def differing(self) -> list[str]:
        """The unsharded tensors whose values differ between the processes."""
        return [
            name
            for (name, _), holders in self._holders.items()
            if len({offer.digest for offer in holders.values()}) > 1
        ]

    def written_by(self, rank: int, slices: Sequence[Slice]) -> list[Slice]:
        """Of the slices that a process offered, those that it must write."""
        own = [
            offered
            for offered in slices
            if self._writers[offered.name, offered.within and offered.within[0]] == rank
        ]
        return [
            thin
            for offered in own
            for thin in _split(offered, _MOST_PIECES // self._box_counts[offered.name])
        ]

    def _assign(self) -> dict[tuple[str, Box | None], int]:
        """Choose each writer: the lowest rank for a whole tensor, and the least loaded holder for a box."""
        writers = {}
        loads: Counter[int] = Counter()
        for key, holders in sorted(
            self._holders.items(), key=lambda item: (item[0][1] is not None, len(item[1]))
        ):
            rank = writers[key] = min(holders) if key[1] is None else min(holders, key=loads.__getitem__)
            loads[rank] += holders[rank].size
        return writers


def _check_agreement(offers: Sequence[Sequence[Offer]], names: Sequence[str]) -> None:
    first: dict[str, tuple[int, Offer]] = {}
    covered: dict[str, set[Box | None]] = {name: set() for name in names}
    for rank, own in enumerate(offers):
        for offer in own:
            first_rank, other = first.setdefault(offer.name, (rank, offer))
            if (other.code, other.shape) != (offer.code, offer.shape):
                raise ValueError(
                    f"{offer.name!r} is {dtypes.name_of(other.code)} {other.shape} in process {first_rank}, "
                    f"but {dtypes.name_of(offer.code)} {offer.shape} in process {rank}"
                )
            covered.setdefault(offer.name, set()).add(offer.box)
    for name, found in covered.items():
        whole = boxes.whole(first[name][1].shape) if found else ()
        if found != {None} and not boxes.tile((whole if box is None else box for box in found), whole):
            raise ValueError(f"The processes' shards of {name!r} leave a gap or overlap; check its sharding")


def _split(offered: Slice, most: int) -> Iterator[Slice]:
    """Split a slice into thinner ones, along the axis that it was sharded on.

    Each gets a checksum of its own. A job with another number of processes can then verify what it reads
    without fetching much more than it needs.
    """
    count = min(most, offered.array.nbytes // _SMALLEST_PIECE)
    if offered.within is None or count < 2 or math.prod(offered.within[1]) == offered.array.size:
        yield offered
        return
    box, shape = offered.within
    sizes = offered.array.shape
    axis = max(axis for axis, size in enumerate(shape) if sizes[axis] < size)
    count = min(count, sizes[axis])
    cuts = (box[axis][0] + sizes[axis] * number // count for number in range(count + 1))
    for span in itertools.pairwise(cuts):
        thin = (*box[:axis], span, *box[axis + 1 :])
        yield Slice(offered.name, offered.array[boxes.as_index(boxes.relative(thin, box))], (thin, shape))
