"""The calls that move bytes to or from one bucket: which of them may start, and which to drop and repeat.

A dropped request ends like one whose connection broke, and is repeated by its own thread. So two requests
never use the same memory, and a read keeps the bytes that have arrived.
"""

import bisect
import math
import operator
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from filesystems._base.cancellation import check_cancelled
from filesystems._base.interrupts import SIGNAL_POLL
from filesystems._base.observer import log
from filesystems._base.watch import Watch
from filesystems.ops import MIB
from filesystems.transfer import stragglers, width
from filesystems.transfer.stragglers import Peer

LARGE = MIB + 1
"""A smaller call, such as a file's first read, is never dropped and does not queue behind large ones."""

_TICK = 0.05
_MOST_DROPS = 3
_SPARE_SHARE = 0.1
"""The most bytes that dropped requests may waste, as a share of the bytes asked for."""
_IN_TRANSIT = 128 << 10
"""What a dropped request is assumed to waste beyond the bytes that are known to have arrived."""
_REMEMBERED = 64
_STUCK_SECONDS = 1.0


@dataclass(eq=False)
class Turn:
    """One attempt at a call, from when the link lets it start."""

    size: int
    first_began: float
    """When the first attempt began. All the calls in flight since then are its peers."""
    drops: int
    began: float
    look_began: float
    moved_before_look: int = 0
    watch: Watch = field(init=False)

    def __post_init__(self) -> None:
        self.watch = Watch(counts_bytes=self.size >= LARGE)  # Counting takes two system calls.


class Link:
    """One direction of traffic with one bucket, shared by all the transfers of the process."""

    def __init__(self, *, resumes: bool, clock: Callable[[], float] = time.monotonic) -> None:
        """`resumes` says that a repeated call goes on where the dropped one stopped, as a read does."""
        self.clock = clock
        self._resumes = resumes
        self._speed_limit, self._throttle_limit = width.SpeedLimit(), width.ThrottleLimit()
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._turns: set[Turn] = set()
        self._large: list[Turn] = []
        self._finished: deque[tuple[float, Peer]] = deque(maxlen=_REMEMBERED)
        self._spare = 0.0
        self._moved_by_ended = self._moved_before_sample = 0
        self._last_start = self._last_tick = self._sample_began = clock()
        self._stop_ticking: threading.Event | None = None

    def begin(self, size: int, earlier: Turn | None = None) -> Turn:
        """Wait until a call of `size` bytes may start. `earlier` is its previous attempt."""
        with self._lock:
            while not (self.has_room(size) or self._is_stuck()):
                self._changed.wait(SIGNAL_POLL)
                check_cancelled()
            now = self._last_start = self.clock()
            if earlier is None:
                turn = Turn(size, now, 0, now, now)
                self._spare += size * _SPARE_SHARE
            else:
                turn = Turn(size, earlier.first_began, earlier.drops + earlier.watch.dropped, now, now)
            self._turns.add(turn)
            if size >= LARGE:
                self._large.append(turn)
            return turn

    def end(self, turn: Turn, *, succeeded: bool) -> None:
        with self._lock:
            now = self.clock()
            if turn.watch.throttled:
                self._throttle_limit.throttled(len(self._turns), turn.began, now)
            elif succeeded:
                self._throttle_limit.succeeded()
            self._turns.remove(turn)
            self._changed.notify_all()
            if turn.size < LARGE:
                return
            self._large.remove(turn)
            moved = turn.watch.moved()
            self._moved_by_ended += moved
            if succeeded and moved and not turn.watch.dropped:  # What a cache served does not count.
                self._finished.append((now, Peer(moved, now - turn.began)))
            if not self._large and self._stop_ticking is not None:
                self._stop_ticking.set()
                self._stop_ticking = None

    @property
    def is_throttled(self) -> bool:
        return self._throttle_limit.requests < math.inf

    def has_room(self, size: int) -> bool:
        return len(self._turns) + 1 <= self._throttle_limit.requests and (
            size < LARGE or len(self._large) + 1 <= self._speed_limit.streams
        )

    def keep_ticking(self) -> None:
        """Have a thread call `tick` until no large call is left. A call that has no peer needs none."""
        with self._lock:
            if self._stop_ticking or not self._large or len(self._large) + len(self._finished) < 2:
                return
            stop = self._stop_ticking = threading.Event()

        def run() -> None:
            while not stop.wait(_TICK):
                self.tick()

        try:
            threading.Thread(target=run, name="filesystems-link", daemon=True).start()
        except RuntimeError:  # The interpreter is exiting, or the system has no thread to give.
            log.debug("No thread is free to look for slow requests")

    def tick(self) -> None:
        """Measure the calls in flight, and act on what that shows."""
        with self._lock:
            now = self.clock()
            # If this thread could not run, then perhaps the others could not: that is not their fault.
            was_paused, self._last_tick = now - self._last_tick > 4 * _TICK, now
            moved = {turn: turn.watch.moved() for turn in self._large}
            if now - self._sample_began >= width.SAMPLE_SECONDS:
                self._sample(now, moved)
            sizes = sorted(turn.size for turn in moved)
            for turn, count in moved.items():
                if was_paused or self._speed_limit.is_crowded or self._judge(turn, now, count, sizes):
                    turn.look_began, turn.moved_before_look = now, count

    def _sample(self, now: float, moved: dict[Turn, int]) -> None:
        total = self._moved_by_ended + sum(moved.values())
        speed = (total - self._moved_before_sample) / (now - self._sample_began)
        self._sample_began, self._moved_before_sample = now, total
        moving = [turn for turn in moved if turn.watch.is_requesting and moved[turn] < turn.size]
        before = self._speed_limit.streams
        self._speed_limit.sample(speed, len(moving))
        if (limit := self._speed_limit.streams) < before:
            log.debug("The link moves %.0f kB/s, so it gets %d streams", speed / 1e3, limit)
            for turn in sorted(moving, key=moved.__getitem__)[: -int(limit)]:
                self._drop(turn, moved[turn])
        self._changed.notify_all()

    def _judge(self, turn: Turn, now: float, moved: int, sizes_in_flight: list[int]) -> bool:
        """Drop the call if it straggles. Return whether its speed is now to be measured afresh."""
        looked_for = now - turn.look_began
        if looked_for < stragglers.SHORTEST_LOOK or turn.drops >= _MOST_DROPS:
            return False
        earlier = bisect.bisect(self._finished, turn.first_began, key=operator.itemgetter(0))
        # Listing the peers of every call on each tick would hold the GIL longer than all else in a transfer.
        if stragglers.is_too_early(turn.size, len(self._finished) - earlier, sizes_in_flight):
            return True
        peers = [peer for _, peer in self._finished][earlier:]
        peers += [Peer(other.size) for other in self._large if other is not turn]
        usual = stragglers.usual_seconds(turn.size, peers)
        if not stragglers.is_ready_to_judge(usual, now - turn.began, looked_for):
            return usual == math.inf
        speed = (moved - turn.moved_before_look) / looked_for
        if stragglers.is_straggler(turn.size, usual, turn.size - moved, speed) and self._drop(turn, moved):
            log.debug("Repeating a request that moves %.0f kB/s, far less than its peers", speed / 1e3)
        return True

    def _drop(self, turn: Turn, moved: int) -> bool:
        waste = _IN_TRANSIT if self._resumes else min(moved + _IN_TRANSIT, turn.size)
        if turn.watch.dropped or waste > self._spare or not turn.watch.drop():
            return False
        self._spare -= waste
        return True

    def _is_stuck(self) -> bool:
        """Calls that make no request may be waiting for this one: a layer can start transfers of its own."""
        is_idle = not any(turn.watch.is_requesting for turn in self._turns)
        return is_idle and self.clock() - self._last_start > _STUCK_SECONDS
