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
from collections.abc import Callable, Iterator, Mapping, Sequence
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
_PATIENCE_SECONDS = 1.0
_THREADS_POLL = 0.005


class _Batch:
    def __init__(self, width: int, deliver: Deliver, usually: ReadUsually) -> None:
        self._threads, self._width = TaskGroup(width), width
        self._deliver, self._usually = deliver, usually
        self._unable: set[Stack] = set()
        self._flights: dict[int, tuple[Flight, SmallRead]] = {}
        self._handed_over: set[Reader] = set()
        self._poller = select.poll()
        self._landing = memoryview(bytearray(FIRST_GUESS))

    def run(self, reads: deque[SmallRead], others: Sequence[str]) -> None:
        # Each flight takes a socket, and a process may have as few as 256.
        most = max(min(_FLIGHTS_A_THREAD * self._width, os.sysconf("SC_OPEN_MAX") // 4), 1)
        most_to_open = min(max(len(reads) // _READS_WORTH_A_CONNECTION, self._width), most)
        with self._closing(), self._threads:
            self._threads.submit_all(self._job(uri, None) for uri in others)
            while reads or self._flights:
                check_cancelled()
                while reads and self._start(reads[0], most, most_to_open):
                    reads.popleft()
                self._wait()

    def _start(self, read: SmallRead, most: int, most_to_open: int) -> bool:
        """Begin the read, here or on a thread, unless there is no room for it now."""
        on_threads = self._threads.unfinished()
        begun = len(self._flights) + on_threads
        if begun >= most or on_threads >= 2 * self._width:
            return False
        if flight := self._flight_for(read):
            self._flights[flight.descriptor] = flight, read
            self._poller.register(flight.descriptor, select.POLLIN)
        elif begun < most_to_open:  # The thread opens a connection, which later flights can use.
            self._hand_over(read, None)
        else:
            return False
        return True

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
        if reader is not None:
            self._handed_over.add(reader)
        self._threads.submit_all([self._job(read[0].uri, reader)])

    def _job(self, uri: str, reader: Reader | None) -> Job:
        return Job(functools.partial(self._usually, uri, reader), cost=1)  # So `wait_for_cost` counts jobs.

    @contextlib.contextmanager
    def _closing(self) -> Iterator[None]:
        """After an error, some replies were never taken."""
        try:
            yield
        finally:
            for reader in [*self._handed_over, *(flight.reader for flight, _ in self._flights.values())]:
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
        _Batch(width, deliver, usually).run(deque(small.values()), others)
    finally:
        lock.release()
