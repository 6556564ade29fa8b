"""Reading many small objects on one thread, which keeps hundreds of requests in flight.

A thread for each request would spend more time on passing the GIL around than on the reads. This thread
never waits for one of them: whatever is large, slow or unusual goes to the threads that read the usual way.
"""

import contextlib
import functools
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

from filesystems._base import observer
from filesystems._base.cancellation import check_cancelled
from filesystems._base.interrupts import SIGNAL_POLL
from filesystems._base.tasks import Job, TaskGroup, parallel_map
from filesystems._dispatch.location import Location
from filesystems._dispatch.stack import Stack
from filesystems.http.flight import Flight
from filesystems.ops import Reader
from filesystems.transfer.download import FIRST_GUESS
from filesystems.transfer.pacing import is_throttled

SmallRead: TypeAlias = tuple[Location, int, int | None]
"""A file, an offset, and a length of at most `FIRST_GUESS` or `None` for the rest of the file."""
Deliver: TypeAlias = Callable[[str, bytes], None]
ReadUsually: TypeAlias = Callable[[str, Reader | None], None]
"""Takes a URI, and perhaps a reader of it whose first request is on its way."""

_FLIGHTS_A_THREAD = 4
_READS_WORTH_A_CONNECTION = 16
"""A TLS handshake costs about as much CPU as this many small reads."""
_MOST_HANDOVERS_A_DELIVERY = 4
_PATIENCE_SECONDS = 1.0
_THREADS_POLL = 0.005


class _Batch:
    def __init__(
        self, reads: Collection[SmallRead], width: int, deliver: Deliver, usually: ReadUsually
    ) -> None:
        self._reads, self._count = deque(reads), len(reads)
        self._deliver, self._usually = deliver, usually
        self._threads, self._width = TaskGroup(width), width
        # Each flight takes a socket, and a process may have as few as 256.
        self._most = max(min(_FLIGHTS_A_THREAD * width, os.sysconf("SC_OPEN_MAX") // 4), width)
        self._most_to_open = min(max(len(reads) // _READS_WORTH_A_CONNECTION, width), self._most)
        self._unable: set[Stack] = set()
        self._flights: dict[int, tuple[Flight, SmallRead]] = {}
        self._handed_over: dict[str, Reader | None] = {}
        self._unsubmitted: list[Job] = []
        self._left_to_threads: list[SmallRead] = []
        self._poller = select.poll()
        self._landing = memoryview(bytearray(FIRST_GUESS))

    def run(self, others: Sequence[str]) -> None:
        with self._closing(), self._threads:
            self._threads.submit_all(self._job(uri, None) for uri in others)
            while self._reads or self._flights:
                check_cancelled()
                self._start_reads()
                self._wait()
            # Only now, so that no reply waits in the queue behind them.
            self._threads.submit_all(self._job(read[0].uri, None) for read in self._left_to_threads)

    def _start_reads(self) -> None:
        """Begin as many reads as there is room for, here or on threads."""
        on_threads = self._threads.unfinished()
        while self._reads and len(self._flights) + on_threads < self._most and on_threads < 2 * self._width:
            if flight := self._flight_for(self._reads[0]):
                self._flights[flight.descriptor] = flight, self._reads.popleft()
                self._poller.register(flight.descriptor, select.POLLIN)
            elif on_threads < self._width and len(self._flights) + on_threads < self._most_to_open:
                # The thread opens a connection, which later flights can use. A job that had to queue would
                # instead take the one that the job before it has left.
                self._hand_over(self._reads.popleft(), None)
                self._submit()
                on_threads = self._threads.unfinished()
            else:
                return

    def _flight_for(self, read: SmallRead) -> Flight | None:
        location, offset, length = read
        if location.stack in self._unable or is_throttled(location, "down"):
            return None
        try:
            reader = location.backend.open(location.path)
            if Flight.is_possible(reader):
                return Flight.start(reader, offset, length or FIRST_GUESS)
            self._unable.add(location.stack)
            reader.close()
        except OSError:  # The thread that tries again reports it.
            pass
        return None

    def _wait(self) -> None:
        on_threads = self._threads.unfinished()
        if not self._flights:
            self._threads.wait_for_cost(on_threads - 1)
            return
        for descriptor, _ in self._poller.poll(1e3 * (_THREADS_POLL if on_threads else SIGNAL_POLL)):
            if (is_whole := self._flights[descriptor][0].receive()) is not None:
                self._end(descriptor, is_whole=is_whole)
        overdue = time.monotonic() - _PATIENCE_SECONDS
        while self._flights and (oldest := next(iter(self._flights.values()))[0]).began < overdue:
            self._end(oldest.descriptor, is_whole=False)
        if self._unsubmitted:
            self._submit()

    def _end(self, descriptor: int, *, is_whole: bool) -> None:
        flight, read = self._flights.pop(descriptor)
        self._poller.unregister(descriptor)
        if not is_whole:
            self._hand_over(read, flight.reader)
        elif (data := self._bytes_of(flight, read)) is None:
            self._hand_over(read, None)
        else:
            self._deliver(read[0].uri, data)

    def _bytes_of(self, flight: Flight, read: SmallRead) -> bytes | None:
        location, offset, length = read
        landing = self._landing[:length]
        try:
            count = location.attempt(flight.reader.read_into, offset, [landing])
        except OSError:  # The thread that tries again reports it.
            return None
        observer.count(bytes_read=count)
        data = bytes(landing[:count])
        return data if flight.is_all(data, to_the_end=length is None) else None

    def _hand_over(self, read: SmallRead, reader: Reader | None) -> None:
        self._handed_over[read[0].uri] = reader
        self._unsubmitted.append(self._job(read[0].uri, reader))

    def _submit(self) -> None:
        self._threads.submit_all(self._unsubmitted)
        self._unsubmitted.clear()
        if self._is_in_vain():
            self._left_to_threads += self._reads
            self._reads.clear()

    def _is_in_vain(self) -> bool:
        """Whether threads read nearly every file. They are then quicker if they get all the rest at once."""
        delivered = self._count - len(self._reads) - len(self._flights) - len(self._handed_over)
        to_open_connections = 2 * self._most_to_open  # Some of those threads find one idle.
        return len(self._handed_over) - to_open_connections > _MOST_HANDOVERS_A_DELIVERY * delivered

    def _job(self, uri: str, reader: Reader | None) -> Job:
        return Job(functools.partial(self._usually, uri, reader), cost=1)  # So `wait_for_cost` counts jobs.

    @contextlib.contextmanager
    def _closing(self) -> Iterator[None]:
        """After an error, some replies were never taken."""
        try:
            yield
        finally:
            in_flight = [flight.reader for flight, _ in self._flights.values()]
            for reader in filter(None, [*self._handed_over.values(), *in_flight]):
                reader.close()


class _Turn:
    """One batch at a time has flights. The GIL leaves no time for a second, and sockets are limited."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()


_turn = _Turn()
os.register_at_fork(after_in_child=_turn.reset)


def read_with_flights(
    small: Mapping[str, SmallRead], others: Sequence[str], width: int, deliver: Deliver, usually: ReadUsually
) -> None:
    """`deliver` takes what a flight has read. `usually` reads any other file, on one of `width` threads."""
    lock = _turn.lock
    if not lock.acquire(blocking=False):
        parallel_map(lambda uri: usually(uri, None), [*small, *others], width)
        return
    try:
        _Batch(small.values(), width, deliver, usually).run(others)
    finally:
        lock.release()
