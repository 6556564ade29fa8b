"""Deciding that a request is far slower than its peers. Arithmetic only: no I/O and no clock."""

import bisect
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

SHORTEST_LOOK = 0.1
"""A request's speed is measured over at least this many seconds."""

_FAR_SLOWER = 4
_OVERDUE = 1.5
_YOUNGEST = 0.25
"""Seconds. Shorter delays are as likely to come from a busy processor."""
_SMALLEST_PEER = 1 / 4
"""The time of a much smaller request is mostly latency, and says little about speed."""


class Peer(NamedTuple):
    """A request that was in flight at the same time as the one being judged."""

    size: int
    seconds: float = math.inf
    """How long it took, or infinity if it is still in flight."""


def usual_seconds(size: int, peers: Iterable[Peer]) -> float:
    """How long `size` bytes should take. It is infinite until half of the peers have finished."""
    times = [peer.seconds * max(size / peer.size, 1) for peer in peers if peer.size >= size * _SMALLEST_PEER]
    return sorted([*times, math.inf])[len(times) // 2]  # The median, with the request itself still in flight.


def is_too_early(size: int, finished: int, sizes_in_flight: Sequence[int]) -> bool:
    """A quick sign that `usual_seconds` is infinite. The sizes are sorted, and include the request's own."""
    return finished < len(sizes_in_flight) - bisect.bisect_left(sizes_in_flight, size * _SMALLEST_PEER)


def is_ready_to_judge(usual: float, age: float, looked_for: float) -> bool:
    """Whether a request of this `age` is overdue, and its speed was measured for long enough to count."""
    return age >= max(_OVERDUE * usual, _YOUNGEST) and looked_for >= usual / 2


def is_straggler(size: int, usual: float, left: int, speed: float) -> bool:
    """Whether a request with `left` bytes to go at `speed` is far slower than usual, and worth repeating."""
    return speed * _FAR_SLOWER < size / usual and (left <= 0 or left > speed * usual)
