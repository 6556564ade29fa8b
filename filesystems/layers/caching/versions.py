"""One version of one file: each block comes from the cache, or is downloaded once and stored."""

import contextlib
import functools
import operator
import time
from collections.abc import Callable, Iterable, Sequence

from filesystems._base.checksum import Chunk, crc32c_concat
from filesystems._base.observer import count, log
from filesystems._base.settings import settings
from filesystems.layers.caching.blocks import BLOCK_BYTES, Block, checksums_between, cover, runs, split
from filesystems.layers.caching.folder import CacheFolder
from filesystems.layers.caching.segments import SEGMENT_BYTES, Segment
from filesystems.ops import Entry

_SEGMENT_BLOCKS = SEGMENT_BYTES // BLOCK_BYTES


class CachedVersion:
    """`key` names the version in the folder, and `download(offset, buffers)` fills buffers from the store."""

    def __init__(
        self, folder: CacheFolder, key: str, entry: Entry, download: Callable[[int, list[memoryview]], None]
    ) -> None:
        self._folder = folder
        self._key = key
        self._entry = entry
        self._download = download
        # Each block has a lock. A clash with another version's only makes one of them wait.
        self._first_lock = 1 + (int(key[:10], 16) << 22)

    def read_into(
        self, offset: int, buffers: Sequence[memoryview], spare_bytes: int, known: list[Chunk]
    ) -> int | None:
        """Read up to the end of a segment and return the count, or `None` if the cache has no room for it.

        If all the bytes were in the cache, `known` gets the checksums by which they were verified.
        """
        size = self._entry.size
        number = offset // SEGMENT_BYTES
        end = min(offset + sum(map(len, buffers)), size, (number + 1) * SEGMENT_BYTES)
        if end <= offset:
            return 0
        segment = self._folder.find(*self._segment(number)) or self._folder.create(*self._segment(number))
        if segment is None:
            return None
        with contextlib.closing(segment):
            segment.mark_used()
            stretches = cover(offset, end, buffers, size, spare_bytes)
            missed = segment.read(stretches)
            downloaded = self._fill(segment, missed)
            if downloaded and None not in segment.checksums():
                self._check_whole_file()
        end = min(end, stretches[-1].end)
        if not missed:
            known += checksums_between(offset, end, stretches)
        fresh = sum(min(block.end, end) - max(block.start, offset) for block in downloaded)
        count(bytes_from_cache=end - offset - fresh)
        return end - offset

    def holds(self, ranges: Iterable[tuple[int, int]]) -> bool:
        """Whether every block under these pairs of an offset and a length is recorded as stored."""
        recorded = functools.cache(self._checksums)
        for offset, length in ranges:
            first, last = offset // BLOCK_BYTES, (offset + length - 1) // BLOCK_BYTES
            numbers = range(first // _SEGMENT_BLOCKS, last // _SEGMENT_BLOCKS + 1)
            checksums = functools.reduce(operator.add, map(recorded, numbers))
            if None in checksums[first % _SEGMENT_BLOCKS :][: last + 1 - first]:
                return False
        return True

    def _checksums(self, number: int) -> list[int | None]:
        """As `Segment.checksums`, also for a segment that is missing."""
        if (segment := self._folder.find(*self._segment(number))) is None:
            return [None] * _SEGMENT_BLOCKS
        with contextlib.closing(segment):
            return segment.checksums()

    def _fill(self, segment: Segment, stretches: list[Block]) -> list[Block]:
        """Fill stretches that are not wholly stored, and return the blocks that this call downloaded."""
        locks, downloaded = self._folder.locks, []
        missing = segment.read([block for stretch in stretches for block in split(stretch)])
        while missing and not self._folder.is_paused:
            by_lock = {self._first_lock + block.number: block for block in missing}
            taken = locks.take_first_run(by_lock) or self._wait_for(next(iter(by_lock)))
            if not taken:
                break
            try:
                # Read again: the last holder of the locks may have just stored these blocks.
                downloaded += self._fetch(segment, segment.read([by_lock.pop(lock) for lock in taken]))
            finally:
                locks.release(taken)
            missing = segment.read(list(by_lock.values()))
        return downloaded + self._fetch(segment, missing)

    def _wait_for(self, lock: int) -> list[int]:
        """Wait for another reader's download. Give up in the end, since its process may be suspended."""
        started = time.perf_counter()
        is_taken = self._folder.locks.take(lock, settings().retry_deadline)
        seconds = time.perf_counter() - started
        count(seconds_waited=seconds)
        log.debug("Waited %.0f ms for another reader's download into the cache", seconds * 1e3)
        return [lock] if is_taken else []

    def _fetch(self, segment: Segment, blocks: list[Block]) -> list[Block]:
        for run in runs(blocks):
            self._download(run[0].start, [view for block in run for view in block.buffers])
            if not self._folder.is_paused:
                try:
                    segment.write(run)
                except OSError as error:
                    self._folder.pause(error)
        return blocks

    def _check_whole_file(self) -> None:
        """Once every block is stored, drop them all if they fail the store's checksum.

        Otherwise bytes that were damaged on their way here would be served again and again.
        """
        size = self._entry.size
        if self._entry.crc32c is None:
            return
        numbers = range(-(-size // SEGMENT_BYTES))
        checksums: list[int] = []
        for number in reversed(numbers):  # The last segment is the most likely to be missing.
            found = self._checksums(number)
            if None in found:
                return
            checksums += [crc for crc in reversed(found) if crc is not None]
        lengths = (min(BLOCK_BYTES, size - start) for start in range(0, size, BLOCK_BYTES))
        if crc32c_concat(zip(reversed(checksums), lengths, strict=True)) != self._entry.crc32c:
            log.debug("Removing a file from the cache: it fails the store's checksum")
            for number in numbers:
                self._folder.remove(self._segment(number)[0])

    def _segment(self, number: int) -> tuple[str, int]:
        """A segment's name, and the length of its data."""
        return f"{self._key}.{number}", min(SEGMENT_BYTES, self._entry.size - number * SEGMENT_BYTES)
