"""Writing a file as parallel parts, straight from the caller's memory, published by one commit."""

import contextlib
import errno
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from types import TracebackType
from typing import NoReturn, Self

from filesystems._base import observer
from filesystems._base.buffers import Bytes, byte_view
from filesystems._base.checksum import PartBuffers, crc32c_each
from filesystems._base.retry import clean_up
from filesystems._base.settings import settings
from filesystems._base.tasks import Job
from filesystems._dispatch.location import Location
from filesystems.errors import UnsupportedError, os_error
from filesystems.ops import (
    ANY,
    MIB,
    Details,
    Expect,
    Folders,
    PartUploads,
    PartWriter,
    Tuning,
    WriteOptions,
    Writer,
)
from filesystems.transfer.pacing import Paced
from filesystems.transfer.pending import KnownChecksums, Pending
from filesystems.transfer.planning import ceil_div, even_size
from filesystems.transfer.progress import Advance
from filesystems.transfer.streams import Streams
from filesystems.uri import Uri, split_scheme

_ONE_AT_A_TIME = Tuning(streams=1)


class _InOrder:
    """Adapts a `Writer` to the `PartWriter` interface. The parts must be sent one at a time, in order."""

    def __init__(self, writer: Writer) -> None:
        self._write, self.commit, self.abort = writer.write, writer.commit, writer.abort

    def write_part(self, index: int, offset: int, buffers: list[memoryview]) -> None:
        self._write(buffers)


class Upload:
    """A file being written. Nothing shows at `uri` before `commit`, and any failure aborts the upload.

    As a context manager, it commits when the block ends cleanly and aborts otherwise.

    Args:
        uri: The file to create or replace.
        expect: What the commit must find there: `ANY`, `ABSENT`, or a version.
        durable: Whether the file must survive a power failure once committed. Only disks make a difference.
        size: The exact size of the file, if known. It allows better part sizes.
        progress: Called, from any thread, with the count of bytes that have just been sent.
        follow_link: If `uri` is a symbolic link, whether to write the file it points to or replace the link.
        access_like: A file in the same store whose access rights a new file takes.
        details: The content type, metadata and so on, with which the file appears.

    Attributes:
        uri: The file's URI, as text.
        version: The file's version once it is committed, if the store reports one.

    Raises:
        IsADirectoryError: `uri` is a folder.
        TypeError: `expect` is not one of the above.
        UnsupportedError: The backend cannot guarantee `expect`, or keeps no details.
        ValueError: The store cannot keep these `details` as they are.

    Example:
        >>> import filesystems as fs
        >>> with Upload("memory://upload/a") as file:
        ...     file.write(b"hello ")
        ...     file.lend(b"world")
        >>> fs.read_bytes("memory://upload/a")
        b'hello world'
    """

    def __init__(
        self,
        uri: Uri,
        *,
        expect: Expect = ANY,
        durable: bool = True,
        size: int | None = None,
        progress: Advance | None = None,
        follow_link: bool = True,
        access_like: Uri | None = None,
        details: Details | None = None,
    ) -> None:
        self._location = Location.of(uri)
        self.uri = self._location.uri
        self.version: str | None = None
        self._location.require(expect)
        if self._location.path.endswith("/"):
            raise os_error(errno.EISDIR, self.uri)
        like = None if access_like is None else split_scheme(access_like)[1]
        self._options = WriteOptions(expect, durable, size, follow_link, like, self._location.accept(details))
        self._tuning = self._location.tuning
        self._progress = progress
        self._pending = Pending()
        self._writer: PartWriter | _InOrder | None = None
        self._tasks = Streams(_ONE_AT_A_TIME)
        self._parts = self._offset = 0
        self._known = KnownChecksums()
        self._equal_size = 0
        """If the backend needs equal parts, the size of the first."""
        self._reserved = 0
        self._waiting: list[Job] = []
        """The parts that hold reserved bytes, and so are sent last."""
        self._part_size = self._part_size_for(size or 0)
        self._state = "open"
        self._pid = os.getpid()
        if self._location.has(Folders):
            # Starting is cheap on a disk, and a path that cannot be written should fail at once.
            self._start(in_parts=size is None or size > self._part_size)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self.abort(patient=not isinstance(error, KeyboardInterrupt))
        elif self._state != "committed":
            self.commit()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"Cannot pickle the open writer of {self.uri!r}: open it in the process that writes")

    def reserve(self, size: int) -> memoryview | None:
        """Leave room at the start for a header that depends on what follows. Call this first.

        Args:
            size: The header's length.

        Returns:
            Memory to fill at any time before the commit. `None` if the store takes bytes only in order:
            nothing has then been added.

        Raises:
            ValueError: Something was already written.
        """
        self._check_open()
        if self._offset + self._pending.size:
            raise ValueError(f"Only the start of {self.uri!r} can be reserved, and it is already written")
        is_one_part = self._options.size is not None and self._options.size <= self._smallest_part()
        if not is_one_part and isinstance(self._writer or self._start(in_parts=True), _InOrder):
            return None
        header, self._reserved = memoryview(bytearray(size)), size
        self._pending.add(header, is_copy=True)
        return header

    def lend(self, data: Bytes) -> None:
        """Add bytes without copying them. They are sent in the background.

        Args:
            data: Contiguous memory, which must not change until the upload is committed or aborted.

        Raises:
            ValueError: The upload has ended, or was opened by another process.
        """
        self.lend_all([byte_view(data)])

    def lend_all(self, views: Sequence[memoryview], checksums: Sequence[int] | None = None) -> None:
        """Add many buffers at once, as `lend` adds one.

        Args:
            views: Flat byte views, which must not change until the upload is committed or aborted.
            checksums: The CRC32C of each, if known. The backend then reads a view for its checksum only if
                it is cut between two parts. They must be right: Azure stores a wrong one unchecked, and
                reading that file then raises `DataLossError`.

        Raises:
            ValueError: The upload has ended, or was opened by another process. Or there is not one checksum
                for each view.
        """
        self._check_open()
        if checksums is not None and len(checksums) != len(views):
            raise ValueError(f"Give one checksum for each view: got {len(checksums)} for {len(views)}")
        if checksums is not None and self._tuning.checksums_parts:
            self._known.note(self._offset + self._pending.size, views, checksums)
        self._pending.add_borrowed(views)
        if self._pending.size > self._part_size:
            self._send_full_parts()

    def write(self, data: Bytes) -> None:
        """Add bytes. They are copied or sent before this returns.

        Args:
            data: Contiguous memory, which may be reused afterwards.

        Raises:
            ValueError: The upload has ended, or was opened by another process.
        """
        view = byte_view(data)
        self._check_open()
        while view and self._offset < self._reserved:  # These bytes wait for the header, so copy them.
            self._copy(view[:MIB])
            view = view[MIB:]
        if len(view) > 2 * self._part_size or (
            self._options.size is None and len(view) > 2 * self._smallest_part()
        ):
            view = self._send_in_place(view)
        self._copy(view)

    def checksums(self, loans: Iterable[tuple[int, memoryview]]) -> list[int]:
        """Get the CRC32C of views that were lent, reading no byte that the backend checksums anyway.

        Args:
            loans: Each view, after its offset in the file.

        Returns:
            Their checksums, in order.

        Raises:
            OSError: A part could not be sent. This call may wait for the parts that are on their way.
        """
        if not (self._tuning.checksums_parts and self._parts):
            return crc32c_each(view for _, view in loans)
        with self._aborting():
            self._send(self._last_part())
            self._tasks.wait()
        return self._known.complete(loans)

    def commit(self) -> str | None:
        """Send what is left, and publish the file.

        Returns:
            The new version, or `None` if the store does not report one.

        Raises:
            FileExistsError: `expect` was `ABSENT`, and the file exists.
            VersionMismatchError: `expect` was a version, and the file has another.
            ValueError: The bytes written are not `size`, or the upload has ended.
        """
        self._check_open()
        with self._aborting():
            written = self._offset + self._pending.size
            if self._options.size not in (None, written):
                raise ValueError(
                    f"{written} bytes were written to {self.uri!r}, not the {self._options.size} declared"
                )
            if self._parts:
                self._send([self._cut(self._pending.size)] if self._pending.size else [])
                self._tasks.submit_all(self._waiting)
                self._tasks.wait()
            writer = self._writer or self._start(in_parts=False)
            if not self._parts and (written or not isinstance(writer, _InOrder)):
                self._write_part(writer, 0, 0, self._pending.take(written)[0])  # One part needs no thread.
            with Paced(self._location, "up") as paced:
                self.version = paced.call(0, writer.commit)
        self._state = "committed"
        return self.version

    def abort(self, *, patient: bool = True) -> None:
        """Discard the file. This does nothing once the upload has ended, or in a forked child.

        Args:
            patient: Whether to wait until no thread is reading the lent buffers, or only briefly.
        """
        if self._state != "open" or self._pid != os.getpid():
            return
        self._state = "aborted"
        self._pending = Pending()
        self._tasks.cancel(patient=patient)
        if self._writer is not None:
            abort = functools.partial(self._location.attempt, self._writer.abort)
            clean_up(abort, f"the aborted write to {self.uri!r}")

    @contextlib.contextmanager
    def _aborting(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.abort(patient=not isinstance(error, KeyboardInterrupt))
            raise

    def _check_open(self) -> None:
        if self._state != "open":
            raise ValueError(f"The write to {self.uri!r} was {self._state}: start a new one")
        if self._pid != os.getpid():
            raise ValueError(f"The write to {self.uri!r} belongs to the process that opened it")

    def _smallest_part(self) -> int:
        tuning = self._tuning
        if self._options.size is not None:
            return max(tuning.min_part, self._equal_size, ceil_div(self._options.size, tuning.max_parts))
        # The file's size is unknown: double the part size ten times over the store's limit on parts, or if
        # parts should be equal, over the second half of that.
        steady = tuning.max_parts // 2 if tuning.equal_parts else 0
        doublings = 10 * max(self._parts - steady, 0) // (tuning.max_parts - steady)
        return max(tuning.min_part << doublings, self._equal_size)

    def _part_size_for(self, size: int) -> int:
        tuning = self._tuning
        best = self._equal_size or even_size(size, tuning.streams, tuning.min_part, tuning.max_part)
        return max(best, self._smallest_part())

    def _start(self, *, in_parts: bool) -> PartWriter | _InOrder:
        location, backend = self._location, self._location.backend
        if in_parts and location.has(PartUploads):
            try:
                self._writer = location.call(backend.create_parts, location.path, self._options)
            except UnsupportedError:
                return self._start(in_parts=False)
            self._tasks = Streams(self._tuning)
        else:
            self._writer = _InOrder(location.call(backend.create, location.path, self._options))
        return self._writer

    def _copy(self, view: memoryview) -> None:
        with self._aborting():  # After an interruption, the caller cannot know how much was written.
            for start in range(0, len(view), MIB):
                self._pending.add(memoryview(bytes(view[start : start + MIB])), is_copy=True)
                if self._pending.size > self._smallest_part():
                    self._send_full_parts()

    def _send_in_place(self, view: memoryview) -> memoryview:
        """Send most of a large buffer without a copy, wait for that, and return the rest."""
        with self._aborting():
            if isinstance(self._writer or self._start(in_parts=True), _InOrder):
                return view  # A `Writer` may keep its buffers until the commit, so they must be copied.
            part_size = self._part_size_for(self._options.size or len(view))
            parts = []
            while self._pending.size + len(view) > max(part_size, self._smallest_part()):
                room = max(part_size, self._smallest_part()) - self._pending.size
                if room > 0:
                    self._pending.add(view[:room], is_copy=False)
                    view = view[room:]
                parts.append(self._cut(self._pending.size))
            if len(view) >= self._smallest_part():
                self._pending.add(view, is_copy=False)
                parts.append(self._cut(self._pending.size))
                view = view[:0]
            self._send(parts)
            self._tasks.wait()
        return view

    def _send_full_parts(self) -> None:
        with self._aborting():
            parts = []
            while True:
                # Copied bytes count against `buffer_bytes`, so send them as soon as they fill a part.
                smallest = self._smallest_part()
                size = smallest if self._pending.copied > smallest else max(self._part_size, smallest)
                if self._pending.size <= size:
                    break
                parts.append(self._cut(size))
            if parts:
                self._send(parts + self._last_part())

    def _last_part(self) -> list[Job]:
        """Once all the declared bytes are written, the last part need not wait for the commit."""
        is_all = self._offset + self._pending.size == self._options.size
        return [self._cut(self._pending.size)] if is_all and self._pending.size else []

    def _cut(self, size: int) -> Job:
        """The job that sends the first `size` pending bytes as the next part."""
        writer = self._writer or self._start(in_parts=True)
        if self._tuning.equal_parts and not self._parts:
            self._equal_size = self._part_size = size
        buffers, copied = self._pending.take(size)
        if not copied:
            buffers = PartBuffers(buffers)
            buffers.given = self._known.of(self._offset, buffers)
        part = Job(functools.partial(self._write_part, writer, self._parts, self._offset, buffers), copied)
        if self._offset < self._reserved:
            self._waiting.append(part)
        self._parts += 1
        self._offset += size
        return part

    def _send(self, parts: Sequence[Job]) -> None:
        parts = [part for part in parts if not any(part is each for each in self._waiting)]
        if copied := sum(part.cost for part in parts):
            self._tasks.wait_for_cost(settings().buffer_bytes - copied - self._smallest_part())
        self._tasks.submit_all(parts)

    def _write_part(
        self, writer: PartWriter | _InOrder, index: int, offset: int, buffers: list[memoryview]
    ) -> None:
        size = sum(map(len, buffers))
        if isinstance(writer, _InOrder):  # It would add the bytes again if it were dropped and repeated.
            self._location.call(writer.write_part, index, offset, buffers)
        else:
            with self._tasks.moving(size), Paced(self._location, "up") as paced:
                paced.call(size, writer.write_part, index, offset, buffers)
        if isinstance(buffers, PartBuffers) and buffers.checksums:
            self._known.note(offset, buffers, buffers.checksums)
        observer.count(bytes_written=size)
        if self._progress is not None:
            self._progress(size)
