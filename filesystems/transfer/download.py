"""Reading one version of a file, in parallel, straight into the caller's memory."""

import errno
import io
import mmap
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Self

from filesystems._base import observer
from filesystems._base.buffers import Bytes, byte_view, skip
from filesystems._base.checksum import CRC32C, Chunk, Crc, crc32c, crc32c_concat
from filesystems._dispatch.cached import CachedReader
from filesystems._dispatch.location import Location
from filesystems.errors import DataLossError, VersionMismatchError, os_error
from filesystems.ops import MIB, Entry, Reader, Tuning
from filesystems.transfer.pacing import Paced
from filesystems.transfer.planning import GAP, Request, plan_reads
from filesystems.transfer.progress import Advance
from filesystems.transfer.streams import Streams, for_a_disk, for_a_download
from filesystems.uri import Uri, absolute

# Asked for before the file's size is known, so that a small file takes one request and not two.
FIRST_GUESS = MIB
# Each thread keeps that much memory for its next first read: clearing it would cost more than a small file.
_spare = threading.local()


class _Result(io.BytesIO):
    def __del__(self) -> None:
        """Do not close: that fails, with a printed warning, while a collected traceback still has a view."""


def new_bytes(count: int) -> io.BytesIO:
    """Memory to fill through `getbuffer`, which `getvalue` then turns into `bytes` without a copy."""
    return _Result(bytes(count))


def _untouched_memory(count: int) -> memoryview:
    """Unlike in a `bytearray`, only the pages that are written to cost time and memory."""
    return memoryview(mmap.mmap(-1, count, access=mmap.ACCESS_COPY))


def _portions(request: Request, chunks: Iterable[Chunk]) -> list[tuple[int, int, int]]:
    """The range that each chunk belongs to, with its checksum and length. No chunk spans two buffers."""
    portions, supply = [], iter(chunks)
    for owner, buffer in zip(request.owners, request.buffers, strict=True):
        left = len(buffer)
        while left:
            crc, length = next(supply)
            left -= length
            if owner != GAP:
                portions.append((owner, crc, length))
    return portions


class Download:
    """One version of a file, open for reading. It is safe across threads, `fork` and `pickle`.

    Opening may make no request, so any method can be the first to raise the errors below.

    Args:
        uri: The file.
        version: The version to read. By default, the one that the first request finds.

    Attributes:
        uri: The file's URI, as text.
        tuning: The `Tuning` of its backend.

    Raises:
        FileNotFoundError: There is no such file.
        IsADirectoryError: `uri` is a folder.
        VersionMismatchError: The store no longer has that version.

    Example:
        >>> import filesystems as fs
        >>> _ = fs.write_bytes("memory://download/a", b"hello world")
        >>> first, last = bytearray(5), bytearray(5)
        >>> with Download("memory://download/a") as file:
        ...     _ = file.read_ranges([(0, memoryview(first)), (6, memoryview(last))])
        >>> bytes(first), bytes(last)
        (b'hello', b'world')
    """

    def __init__(self, uri: Uri, version: str | None = None) -> None:
        self._location = Location.of(uri)
        self.uri = self._location.uri
        self.tuning = self._location.tuning
        if self._location.path.endswith("/"):
            raise os_error(errno.EISDIR, self.uri)
        self._absolute_uri = absolute(uri)
        self._version = version
        self._entry: Entry | None = None
        self._closed = False
        self._reconnecting = threading.Lock()
        self._reader: Reader
        self._connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._absolute_uri, self.stat().version)

    def close(self) -> None:
        """Release the file. Later reads raise `ValueError`."""
        if not self._closed:
            self._closed = True
            if not self._is_inherited():
                self._reader.close()

    def stat(self) -> Entry:
        """Return the `Entry` of the version being read. Only the first call can make a request."""
        if self._entry is None:
            entry = self._location.call(self._live_reader().stat)
            if self._version not in (None, entry.version):
                raise self._replaced()
            self._entry, self._version = entry, entry.version
        return self._entry

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        """Read a range into new memory.

        Args:
            offset: The first byte.
            length: The most bytes to read. By default, all that follow `offset`.

        Returns:
            The bytes: fewer than `length` only at the end of the file.

        Raises:
            ValueError: `offset` or `length` is negative.
            DataLossError: The whole file was read, and fails the store's checksum.
        """
        if offset < 0 or (length is not None and length < 0):
            raise ValueError(f"Cannot read {length} bytes at offset {offset} of {self.uri!r}")
        head = self._read_head(offset, length) if self._entry is None and length != 0 else b""
        available = max(self.stat().size - offset, 0)
        count = available if length is None else min(length, available)
        if len(head) == count:
            self._read_rest(offset, memoryview(head), count)
            return head
        result = new_bytes(count)
        with result.getbuffer() as view:
            view[: len(head)] = head
            self._read_rest(offset, view, len(head))
        return result.getvalue()

    def read_into(self, offset: int, buffer: Bytes) -> int:
        """Read a range into the caller's memory.

        Args:
            offset: The first byte.
            buffer: Writable, contiguous memory. Its size is the length of the range.

        Returns:
            The count of bytes read: less than the buffer's size only at the end of the file.

        Raises:
            DataLossError: The whole file was read, and fails the store's checksum.
        """
        view = byte_view(buffer)
        done = 0
        if self._entry is None and 0 < len(view) <= self.tuning.min_range:
            done = self._fill(offset, [view], len(view))
        view = view[: max(self.stat().size - offset, 0)]
        self._read_rest(offset, view, done)
        return len(view)

    def read_ranges(
        self,
        ranges: Sequence[tuple[int, memoryview]],
        checksums: bool | Crc = False,
        progress: Advance | None = None,
    ) -> list[int]:
        """Read many ranges in parallel. Close ones share a request, and large ones are split.

        Args:
            ranges: Pairs of an offset and the flat byte view to fill from there. The views must not overlap.
            checksums: Whether to compute the CRC32C of each range, or another kind of checksum to compute.
            progress: Called, from any thread, with the count of bytes that have just arrived.

        Returns:
            The checksum of each range, or an empty list without `checksums`.

        Raises:
            DataLossError: The file ends before one of the ranges does.
        """
        tuning, requests = self._plan(ranges)
        kind = CRC32C if checksums is True else checksums or None
        streams = Streams(tuning)

        def fetch(request: Request) -> list[tuple[int, int, int]]:
            with streams.moving(request.length):
                return self._fetch(request, kind, progress)

        fetched = streams.map(fetch, requests)
        if kind is None:
            return []
        joined = [0] * len(ranges)
        for portions in fetched:
            for owner, crc, length in portions:
                joined[owner] = kind.concat([(joined[owner], 0), (crc, length)]) if joined[owner] else crc
        return joined

    def check_whole(self, crc: int) -> None:
        """Compare a checksum with the one that the store keeps for the file, if it keeps one.

        Args:
            crc: The CRC32C of all the file's bytes, as they were read.

        Raises:
            DataLossError: The two differ.
        """
        if self.stat().crc32c not in (None, crc):
            raise DataLossError("The bytes received do not match the stored CRC32C", self.uri)

    def _adopt(self, reader: Reader) -> None:
        """Before any read, take over a reader of the same file whose first request is already on its way."""
        self._reader.close()
        self._reader = reader

    def _plan(self, ranges: Sequence[tuple[int, memoryview]]) -> tuple[Tuning, list[Request]]:
        reader, tuning = self._live_reader(), for_a_download(self.tuning)
        requests = plan_reads(ranges, tuning)
        if len(requests) > 1 and isinstance(reader, CachedReader):
            spans = [(each.offset, each.length) for each in requests]
            if self._location.call(reader.holds, spans):
                tuning = for_a_disk(self.tuning)
                requests = plan_reads(ranges, tuning)
        return tuning, requests

    def _read_head(self, offset: int, length: int | None) -> bytes:
        # Taken away while in use: a layer may read within this read, and a failed one may still write to it.
        landing = vars(_spare).pop("landing", None) or _untouched_memory(FIRST_GUESS)
        wanted = landing[:length]
        head = bytes(wanted[: self._fill(offset, [wanted], len(wanted))])
        _spare.landing = landing
        return head

    def _read_rest(self, offset: int, view: memoryview, done: int) -> None:
        entry = self.stat()
        checked = entry.crc32c is not None and offset == 0 and len(view) == entry.size
        if done < len(view):
            crcs = self.read_ranges([(offset + done, view[done:])], checked)
            if checked:
                self.check_whole(crc32c_concat([(crc32c(view[:done]), done), (crcs[0], len(view) - done)]))
        elif checked:
            self.check_whole(crc32c(view))

    def _fetch(
        self, request: Request, kind: Crc | None, progress: Advance | None
    ) -> list[tuple[int, int, int]]:
        known: list[Chunk] = []
        if self._fill(request.offset, request.buffers, request.length, known) < request.length:
            needed = request.offset + request.length
            raise DataLossError(
                f"The file is cut short: it has {self.stat().size} bytes, not {needed}", self.uri
            )
        wanted = [pair for pair in zip(request.owners, request.buffers, strict=True) if pair[0] != GAP]
        if progress is not None:
            progress(sum(len(buffer) for _, buffer in wanted))
        if kind is None:
            return []
        if known and kind is CRC32C and sum(length for _, length in known) == request.length:
            return _portions(request, known)
        # Computed here, so that it runs in parallel and while the bytes are still in the CPU's cache.
        crcs = kind.compute_each(buffer for _, buffer in wanted)
        return [(owner, crc, len(buffer)) for (owner, buffer), crc in zip(wanted, crcs, strict=True)]

    def _fill(
        self, offset: int, buffers: list[memoryview], length: int, known: list[Chunk] | None = None
    ) -> int:
        """Read until the buffers are full or the file ends, resuming after each short read.

        `known` gets the checksums that a cache has computed of those bytes.
        """
        reader, done = self._live_reader(), 0
        # The method's owner is what counts, since a layer may put its own method on the cache's reader.
        is_cached = isinstance(getattr(reader.read_into, "__self__", None), CachedReader)
        more = {"known": known} if is_cached else {}
        with Paced(self._location, "down") as paced:
            while True:
                count = paced.call(length - done, reader.read_into, offset + done, buffers, **more)
                observer.count(bytes_read=count)
                done += count
                size = self.stat().size  # `stat` also checks that this is the version asked for.
                if done == length or offset + done >= size:
                    return done
                if count == 0:
                    raise DataLossError(
                        f"The store sent {offset + done} of the file's {size} bytes", self.uri
                    )
                buffers = skip(buffers, count)

    def _connect(self) -> None:
        self._reader = self._location.call(self._location.backend.open, self._location.path)
        self._pid = os.getpid()

    def _is_inherited(self) -> bool:
        return self._pid != os.getpid() and self._location.stack.holds_connections

    def _live_reader(self) -> Reader:
        if self._closed:
            raise ValueError(f"{self.uri!r} is closed")
        if self._is_inherited():
            with self._reconnecting:
                if self._is_inherited():
                    self._inherited_reader = self._reader  # Collecting it would close the parent's socket.
                    self._location, self._entry = Location.of(self._absolute_uri), None
                    self._connect()
        return self._reader

    def _replaced(self) -> VersionMismatchError:
        return VersionMismatchError("The file was replaced since it was opened", self.uri)
