"""The ops table on a local disk."""

import contextlib
import errno
import os
import stat
from collections.abc import Sequence

from filesystems import UnsupportedError, VersionMismatchError
from filesystems.ops import Entry, Guarantee, Page, Tuning, WriteOptions
from filesystems_local.posix import (
    MOST_BUFFERS,
    entry_at,
    entry_of,
    locked_folder,
    make_folders,
    sync_folder,
    write_at,
)
from filesystems_local.writer import TEMPORARY_NAME, LocalWriter


class LocalBackend:
    ops_version = 1
    guarantees = Guarantee.ALL
    # Ranges small enough to be checksummed while still in cache; more streams than cores only contend.
    tuning = Tuning(
        streams=min(max(os.cpu_count() or 1, 2), 16),
        min_range=1 << 20,
        max_range=4 << 20,
        merge_gap=4 << 10,
        min_part=4 << 20,
        max_part=8 << 20,
        max_parts=1 << 30,
    )

    def stat(self, path: str) -> Entry:
        return entry_of(os.stat(path), is_link=os.path.islink(path))

    def open(self, path: str) -> "LocalReader":
        return LocalReader(path)

    def create(self, path: str, options: WriteOptions) -> LocalWriter:
        return LocalWriter(path, options)

    def create_parts(self, path: str, options: WriteOptions) -> LocalWriter:
        writer = LocalWriter(path, options)
        try:
            writer.reserve()
        except OSError:
            writer.abort()
            raise
        return writer

    def delete(self, path: str) -> None:
        with locked_folder(os.path.dirname(path)):
            os.unlink(path)

    def list_page(self, path: str, token: str | None) -> Page:
        folder, prefix = os.path.split(path)
        children = []
        for name in os.listdir(folder or "."):
            if name.startswith(prefix) and not TEMPORARY_NAME.fullmatch(name):
                with contextlib.suppress(FileNotFoundError):
                    children.append((name, entry_at(os.path.join(folder, name))))
        return Page(children)

    def make_folder(self, path: str) -> None:
        make_folders(path)

    def remove_folder(self, path: str) -> None:
        # What crashed writers left is in no listing, so nobody else can remove it.
        for name in filter(TEMPORARY_NAME.fullmatch, os.listdir(path)):
            os.unlink(os.path.join(path, name))
        os.rmdir(path)

    def rename(self, source: str, target: str) -> None:
        os.lstat(source)  # Before any parent is made for it.
        folder = os.path.dirname(target.rstrip("/"))
        make_folders(folder)
        try:
            with locked_folder(folder):
                os.replace(source, target)
        except OSError as error:
            if error.errno == errno.EXDEV:
                raise UnsupportedError("The two paths are on different devices") from None
            raise
        sync_folder(folder)

    def append(self, path: str, buffers: Sequence[memoryview]) -> None:
        path = os.path.realpath(path)
        make_folders(os.path.dirname(path))
        # The lock of writers too: one that replaced the file meanwhile would take these bytes with it.
        with locked_folder(os.path.dirname(path)) as folder:
            existed = os.path.exists(path)
            with open(path, "ab", 0) as file:
                size = os.fstat(file.fileno()).st_size
                try:
                    write_at(file, size, buffers)
                    os.fsync(file.fileno())
                except BaseException:
                    if existed:
                        file.truncate(size)
                    else:
                        os.unlink(path)
                    raise
            if not existed:
                os.fsync(folder)


class LocalReader:
    """An open descriptor outlives a replaced or deleted name. Only a write in place changes what it sees."""

    def __init__(self, path: str) -> None:
        # Non-blocking, so that opening a pipe is refused and does not hang.
        self._file = open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
        status = os.fstat(self._file.fileno())
        if not stat.S_ISREG(status.st_mode):
            self._file.close()
            raise UnsupportedError("A device, pipe or socket cannot be read by position")
        self._entry = entry_of(status)

    def read_into(self, offset: int, buffers: Sequence[memoryview]) -> int:
        if offset >= self._entry.size:
            return 0
        count = os.preadv(self._file.fileno(), buffers[:MOST_BUFFERS], offset)
        if entry_of(os.fstat(self._file.fileno())) != self._entry:
            raise VersionMismatchError("The file was changed in place while it was being read")
        return count

    def stat(self) -> Entry:
        return self._entry

    def close(self) -> None:
        self._file.close()
