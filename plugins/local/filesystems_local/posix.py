"""System calls, with their limits and their durability rules."""

import contextlib
import fcntl
import io
import os
import stat
from collections.abc import Iterator, Sequence

from filesystems.ops import Entry

MOST_BUFFERS = 1024
"""What one `preadv` or `pwritev` takes."""


def entry_of(status: os.stat_result, *, is_link: bool = False) -> Entry:
    if stat.S_ISDIR(status.st_mode):
        return Entry(mtime_ns=status.st_mtime_ns, is_dir=True, is_link=is_link)
    # Inode numbers recur, so they alone are no version.
    version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"
    return Entry(status.st_size, status.st_mtime_ns, version, is_link=is_link)


def entry_at(path: str) -> Entry:
    """The entry of a link's target, or of the link itself if it leads nowhere."""
    status = os.lstat(path)
    is_link = stat.S_ISLNK(status.st_mode)
    if is_link:
        with contextlib.suppress(OSError):
            status = os.stat(path)
    return entry_of(status, is_link=is_link)


def write_at(file: io.FileIO, offset: int, buffers: Sequence[memoryview]) -> None:
    """Takes the file and not its descriptor, which may be another file's once an abort has closed it."""
    for start in range(0, len(buffers), MOST_BUFFERS):
        batch = list(buffers[start : start + MOST_BUFFERS])
        end = offset + sum(map(len, batch))
        while (offset := offset + (count := os.pwritev(file.fileno(), batch, offset))) < end:
            while count >= len(batch[0]):
                count -= len(batch.pop(0))
            batch[0] = batch[0][count:]


@contextlib.contextmanager
def opened_folder(path: str) -> Iterator[int]:
    descriptor = os.open(path or ".", os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def locked_folder(path: str) -> Iterator[int]:
    """Every change to a name holds its folder's lock, so that a compare and its swap are one step."""
    with opened_folder(path) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if a fork shares the descriptor.


def sync_folder(path: str) -> None:
    with opened_folder(path) as descriptor:
        os.fsync(descriptor)


def make_folders(path: str, *, durable: bool = True) -> None:
    missing = []
    folder = os.path.abspath(path)
    while not os.path.exists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    if missing:
        os.makedirs(path, exist_ok=True)
    if durable:
        for folder in missing:
            sync_folder(os.path.dirname(folder))
