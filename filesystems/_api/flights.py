"""Making many small requests from one thread, which keeps hundreds of them in flight.

A thread for each request would spend more time on passing the GIL around than on the work. This thread never
waits for one reply: whatever is large, slow or unusual goes to threads that work the usual way.
"""

import contextlib
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

from filesystems._base.cancellation import check_cancelled
from filesystems._base.interrupts import SIGNAL_POLL
from filesystems._base.tasks import Job, TaskGroup, parallel_map
from filesystems.http.exchange import Exchange

_FLIGHTS_A_THREAD = 4
_ERRANDS_WORTH_A_CONNECTION = 16
"""A TLS handshake costs about as much CPU as this many small requests."""
_MOST_HANDOVERS_A_SUCCESS = 4
_PATIENCE_SECONDS = 1.0
_THREADS_POLL = 0.005


class Errand(Protocol):
    """Work on one file that usually takes one small request."""

    def send(self) -> Exchange | None:
        """Send the request, if that needs no waiting. After `None`, this may be called again."""

    def finish(self) -> bool:
        """Take the reply, a success that has wholly arrived. False if `run` must do more."""

    def run(self) -> None:
        """Do all that is left, on a thread that may wait. This is the only method to raise `OSError`."""

    def close(self) -> None:
        """Give up on the reply, if it was never taken."""


class _InFlight(NamedTuple):
    errand: Errand
    exchange: Exchange
    began: float


class _Batch:
    def __init__(self, errands: Collection[Errand], width: int) -> None:
        self._errands, self._count = deque(errands), len(errands)
        self._threads, self._width = TaskGroup(width), width
        # Each flight takes a socket, and a process may have as few as 256.
        self._most = max(min(_FLIGHTS_A_THREAD * width, os.sysconf("SC_OPEN_MAX") // 4), width)
        self._most_to_open = min(max(len(errands) // _ERRANDS_WORTH_A_CONNECTION, width), self._most)
        self._flights: dict[int, _InFlight] = {}
        self._handed_over: list[Errand] = []
        self._unsubmitted: list[Job] = []
        self._left_to_threads: list[Errand] = []
        self._poller = select.poll()

    def run(self, others: Sequence[Callable[[], object]]) -> None:
        with self._closing(), self._threads:
            self._threads.submit_all(map(_job, others))
            while self._errands or self._flights:
                check_cancelled()
                self._start_errands()
                self._wait()
            # Only now, so that no reply waits in the queue behind them.
            self._threads.submit_all(_job(errand.run) for errand in self._left_to_threads)

    def _start_errands(self) -> None:
        """Begin as many errands as there is room for, here or on threads."""
        on_threads = self._threads.unfinished()
        while self._errands and len(self._flights) + on_threads < self._most and on_threads < 2 * self._width:
            if exchange := self._errands[0].send():
                flight = _InFlight(self._errands.popleft(), exchange, time.monotonic())
                self._flights[exchange.descriptor] = flight
                self._poller.register(exchange.descriptor, select.POLLIN)
            elif on_threads < self._width and len(self._flights) + on_threads < self._most_to_open:
                # The thread opens a connection, which later flights can use. A job that had to queue would
                # instead take the one that the job before it has left.
                self._hand_over(self._errands.popleft())
                self._submit()
                on_threads = self._threads.unfinished()
            else:
                return

    def _wait(self) -> None:
        on_threads = self._threads.unfinished()
        if not self._flights:
            self._threads.wait_for_cost(on_threads - 1)
            return
        for descriptor, _ in self._poller.poll(1e3 * (_THREADS_POLL if on_threads else SIGNAL_POLL)):
            if (is_whole := self._flights[descriptor].exchange.receive_small()) is not None:
                self._end(descriptor, is_whole=is_whole)
        overdue = time.monotonic() - _PATIENCE_SECONDS
        while self._flights and self._flights[oldest := next(iter(self._flights))].began < overdue:
            self._end(oldest, is_whole=False)
        if self._unsubmitted:
            self._submit()

    def _end(self, descriptor: int, *, is_whole: bool) -> None:
        errand = self._flights.pop(descriptor).errand
        self._poller.unregister(descriptor)
        if not (is_whole and errand.finish()):
            self._hand_over(errand)

    def _hand_over(self, errand: Errand) -> None:
        self._handed_over.append(errand)
        self._unsubmitted.append(_job(errand.run))

    def _submit(self) -> None:
        self._threads.submit_all(self._unsubmitted)
        self._unsubmitted.clear()
        if self._is_in_vain():
            self._left_to_threads += self._errands
            self._errands.clear()

    def _is_in_vain(self) -> bool:
        """Whether threads do nearly all the work. They are then quicker if they get the rest at once."""
        finished = self._count - len(self._errands) - len(self._flights) - len(self._handed_over)
        to_open_connections = 2 * self._most_to_open  # Some of those threads find one idle.
        return len(self._handed_over) - to_open_connections > _MOST_HANDOVERS_A_SUCCESS * finished

    @contextlib.contextmanager
    def _closing(self) -> Iterator[None]:
        """After an error, some replies were never taken."""
        try:
            yield
        finally:
            for errand in [*self._handed_over, *(flight.errand for flight in self._flights.values())]:
                errand.close()


def _job(run: Callable[[], object]) -> Job:
    return Job(run, cost=1)  # So `wait_for_cost` counts jobs.


class _Turn:
    """One batch at a time has flights. The GIL leaves no time for a second, and sockets are limited."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()


_turn = _Turn()
os.register_at_fork(after_in_child=_turn.reset)


def run_errands(errands: Collection[Errand], width: int, others: Sequence[Callable[[], object]] = ()) -> None:
    """Do the errands on this thread and on `width` more, which also run `others`. An error ends them all."""
    lock = _turn.lock
    if not lock.acquire(blocking=False):
        parallel_map(lambda run: run(), [*(errand.run for errand in errands), *others], width)
        return
    try:
        _Batch(errands, width).run(others)
    finally:
        lock.release()
