"""Copying many small files from a local disk to a bucket, from one thread."""

import contextlib
import time
from collections.abc import Callable
from typing import TypeAlias

from filesystems._api.flights import run_errands
from filesystems._api.listing import Listing
from filesystems._base import observer
from filesystems._base.settings import settings
from filesystems._dispatch.location import Location
from filesystems.http.exchange import Exchange
from filesystems.http.flight import WriteFlight
from filesystems.ops import ANY, Entry, WriteOptions
from filesystems.transfer.download import Download
from filesystems.transfer.pacing import Paced, is_throttled
from filesystems.transfer.progress import Advance

CopyUsually: TypeAlias = Callable[[str, Entry], None]

_SAMPLE = 32
_QUICK_READ = 0.0005
"""The seconds to read a file that is in memory, with a margin. Slower reads must overlap, on threads."""
_FIRST_GRACE = 0.02
_LATER_GRACE = 1.0
"""Once threads are opening connections, a read also waits for the GIL."""


class _Folders:
    """The two ends of the copy, and whether one thread can read the source quickly enough."""

    def __init__(
        self, origin: Location, destination: Location, advance: Advance, usually: CopyUsually
    ) -> None:
        self.origin, self.destination, self.advance, self.usually = origin, destination, advance, usually
        self._spare_seconds = _FIRST_GRACE

    @property
    def is_quick(self) -> bool:
        return self._spare_seconds > 0

    def passes_trial(self, files: Listing) -> bool:
        """Whether the store takes such writes, and a sample of the files is quick to read."""
        for name, entry in files[:: len(files) // _SAMPLE + 1]:
            if self.flight_for(name, entry) is None:
                return False
        self._spare_seconds = _LATER_GRACE
        return True

    def flight_for(self, name: str, entry: Entry) -> WriteFlight | None:
        """Read the file, and prepare its request. `None` leaves the file, and its errors, to a thread."""
        with contextlib.suppress(OSError):
            if self.is_quick and (data := self._read(name, entry)) is not None:
                target = self.destination.child(name)
                writer = target.backend.create(target.path, WriteOptions(ANY, size=len(data)))
                return WriteFlight.prepare(writer, data)
        return None

    def _read(self, name: str, entry: Entry) -> bytes | None:
        began = time.perf_counter()
        try:
            with Download(self.origin.child(name).uri) as source:
                data = source.read(0, entry.size)
                return data if source.stat().size == entry.size else None
        finally:
            self._spare_seconds += _QUICK_READ - (time.perf_counter() - began)


class _Copy:
    """An `Errand`."""

    def __init__(self, folders: _Folders, name: str, entry: Entry) -> None:
        self._folders, self._name, self._entry = folders, name, entry
        self._flight: WriteFlight | None = None

    def send(self) -> Exchange | None:
        if is_throttled(self._folders.destination, "up"):
            return None
        self._flight = self._flight or self._folders.flight_for(self._name, self._entry)
        return self._flight.send_if_idle() if self._flight else None

    def finish(self) -> bool:
        assert self._flight is not None
        try:
            self._target().attempt(self._flight.commit)
        except OSError:  # `run` tries again, and reports it.
            return False
        self._count()
        return True

    def run(self) -> None:
        if self._flight is None:
            self._folders.usually(self._name, self._entry)
            return
        with Paced(self._target(), "up") as paced:
            paced.call(0, self._flight.commit)
        self._count()

    def close(self) -> None:
        if flight := self._flight:
            flight.close()

    def _target(self) -> Location:
        return self._folders.destination.child(self._name)

    def _count(self) -> None:
        self._flight = None  # It holds the file's bytes.
        observer.count(bytes_written=self._entry.size)
        self._folders.advance(self._entry.size)


def copy_with_flights(
    origin: Location, files: Listing, destination: Location, advance: Advance, usually: CopyUsually
) -> bool:
    """Copy all of `files` and return true, or copy none if threads would be quicker."""
    folders = _Folders(origin, destination, advance, usually)
    if not folders.passes_trial(files):
        return False
    run_errands([_Copy(folders, name, entry) for name, entry in files], settings().threads)
    return True
