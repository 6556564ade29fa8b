"""A file that is written out of sight and then takes its name in one step."""

import contextlib
import errno
import os
import re
import secrets
import stat
import time
from collections.abc import Sequence

from filesystems import UnsupportedError, VersionMismatchError
from filesystems.ops import ABSENT, ANY, WriteOptions
from filesystems_local.posix import (
    entry_of,
    locked_folder,
    make_folders,
    opened_folder,
    sync_folder,
    write_at,
)

TEMPORARY_NAME = re.compile(r"\.tensorferry-[0-9a-f]{16}\.tmp")


class LocalWriter:
    """Both a `Writer` and a `PartWriter`."""

    def __init__(self, path: str, options: WriteOptions) -> None:
        self._path = os.path.realpath(path)  # Write through a link, and do not replace it.
        self._folder = os.path.dirname(self._path)
        self._temporary = os.path.join(self._folder, f".tensorferry-{secrets.token_hex(8)}.tmp")
        self._options = options
        self._end = 0
        replaced = _replaceable(self._path)
        make_folders(self._folder, durable=options.durable)
        descriptor = _open_unnamed(self._folder)
        self._is_named = descriptor is None
        self._file = open(self._temporary, "xb", 0) if descriptor is None else open(descriptor, "wb", 0)  # noqa: SIM115
        if replaced is not None:
            with contextlib.suppress(PermissionError):  # Some mounts have no modes.
                os.fchmod(self._file.fileno(), replaced.st_mode & 0o777)

    def reserve(self) -> None:
        """Claim the blocks at once, which is quicker than one by one, and fails early on a full disk."""
        # Filesystems with unnamed files can do this. Elsewhere the C library may imitate it, very slowly.
        if self._options.size and not self._is_named:
            os.posix_fallocate(self._file.fileno(), 0, self._options.size)

    def write(self, buffers: Sequence[memoryview]) -> None:
        write_at(self._file, self._end, buffers)
        self._end += sum(map(len, buffers))

    def write_part(self, index: int, offset: int, buffers: Sequence[memoryview]) -> None:
        write_at(self._file, offset, buffers)
        if self._options.durable and hasattr(os, "posix_fadvise"):
            # Starts the write-back now, so that the disk works while later parts are still being copied.
            os.posix_fadvise(self._file.fileno(), offset, sum(map(len, buffers)), os.POSIX_FADV_DONTNEED)

    def commit(self) -> str | None:
        descriptor = self._file.fileno()
        # The kernel's own stamp is milliseconds coarse: two quick writes could share a version.
        with contextlib.suppress(PermissionError):
            os.utime(descriptor, ns=(time.time_ns(),) * 2)
        if self._options.durable:
            os.fsync(descriptor)
        version = entry_of(os.fstat(descriptor)).version
        if not self._is_named:
            with opened_folder("/proc/self/fd") as descriptors:
                os.link(str(descriptor), self._temporary, src_dir_fd=descriptors)
        self._file.close()  # A network filesystem may report a full disk only now.
        with locked_folder(self._folder):
            self._take_name()
        if self._options.durable:
            sync_folder(self._folder)
        return version

    def abort(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._temporary)

    def _take_name(self) -> None:
        expect = self._options.expect
        if expect is ABSENT:
            return self._take_free_name()
        if expect is not ANY:
            current = _replaceable(self._path)
            if current is None or entry_of(current).version != expect:
                raise VersionMismatchError("The file is not the expected version")
        return os.replace(self._temporary, self._path)

    def _take_free_name(self) -> None:
        try:
            os.link(self._temporary, self._path)  # Unlike the lock, this also holds against other programs.
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                raise
            if os.path.lexists(self._path):  # No hard links here, so the lock must do.
                raise FileExistsError(self._path) from None
            os.replace(self._temporary, self._path)
        else:
            os.unlink(self._temporary)


def _replaceable(path: str) -> os.stat_result | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(path)
    if not stat.S_ISREG(status.st_mode):
        raise UnsupportedError("A device, pipe or socket cannot be replaced by a file")
    return status


def _open_unnamed(folder: str) -> int | None:
    """A file with no name, which even `kill -9` cannot leave behind, where the system has those."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
