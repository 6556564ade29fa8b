"""Reading many small objects from one thread."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from filesystems._api.flights import run_errands
from filesystems._base import observer
from filesystems._dispatch.location import Location
from filesystems._dispatch.stack import Stack
from filesystems.http.exchange import Exchange
from filesystems.http.flight import ReadFlight
from filesystems.ops import Reader
from filesystems.transfer.download import FIRST_GUESS
from filesystems.transfer.pacing import is_throttled

SmallRead: TypeAlias = tuple[Location, int, int | None]
"""A file, an offset, and a length of at most `FIRST_GUESS` or `None` for the rest of the file."""
Deliver: TypeAlias = Callable[[str, bytes], None]
ReadUsually: TypeAlias = Callable[[str, Reader | None], None]
"""Takes a URI, and perhaps a reader of it whose first request is on its way."""


@dataclass
class _Shared:
    deliver: Deliver
    usually: ReadUsually
    unable: set[Stack] = field(default_factory=set)
    landing: memoryview = field(default_factory=lambda: memoryview(bytearray(FIRST_GUESS)))


class _Read:
    """An `Errand`."""

    def __init__(self, shared: _Shared, read: SmallRead) -> None:
        self._shared = shared
        self._file, self._offset, self._length = read
        self._flight: ReadFlight | None = None

    def send(self) -> Exchange | None:
        file = self._file
        if file.stack in self._shared.unable or is_throttled(file, "down"):
            return None
        try:
            reader = file.backend.open(file.path)
            if ReadFlight.is_possible(reader):
                self._flight = ReadFlight.start(reader, self._offset, self._length or FIRST_GUESS)
            else:
                self._shared.unable.add(file.stack)
                reader.close()
        except OSError:  # `run` tries again, and reports it.
            pass
        return self._flight.exchange if self._flight else None

    def finish(self) -> bool:
        flight, self._flight, landing = self._flight, None, self._shared.landing[: self._length]
        assert flight is not None
        try:
            count = self._file.attempt(flight.reader.read_into, self._offset, [landing])
        except OSError:  # `run` tries again, and reports it.
            return False
        observer.count(bytes_read=count)
        data = bytes(landing[:count])
        if is_all := flight.is_all(data, to_the_end=self._length is None):
            self._shared.deliver(self._file.uri, data)
        return is_all

    def run(self) -> None:
        self._shared.usually(self._file.uri, self._flight.reader if self._flight else None)

    def close(self) -> None:
        if self._flight:
            self._flight.reader.close()


def read_with_flights(
    small: Collection[SmallRead], others: Sequence[str], width: int, deliver: Deliver, usually: ReadUsually
) -> None:
    """`deliver` takes what a flight has read. `usually` reads any other file, on one of `width` threads."""
    shared = _Shared(deliver, usually)
    reads = [_Read(shared, read) for read in small]
    run_errands(reads, width, [functools.partial(usually, uri, None) for uri in others])
