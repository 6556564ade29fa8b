"""Small reads in sequence, served from blocks that are fetched ahead of them."""

import os
import threading
from collections import deque

from filesystems._base.checksum import crc32c
from filesystems._base.settings import settings
from filesystems._base.tasks import TaskGroup
from filesystems.transfer.download import Download

_SMALLEST_BLOCK = 256 << 10
_BLOCKS_IN_FLIGHT = 8
_BLOCKS_IN_A_WINDOW = 24
"""Once it is fully open. A smaller block arrives sooner, but each takes a thread and a request."""
_LARGEST_SHARE = 16
"""No block is larger than one budget divided by this."""
_STEP_BACK = 1 << 20
"""Bytes kept behind the current position, since TensorFlow's buffered readers read some of them again."""
_GROWTH = 8
"""Fetch ahead this many times the bytes read in sequence so far, so that stopping early wastes little."""


class _Block:
    def __init__(self, source: Download, offset: int, data: memoryview) -> None:
        self.offset = offset
        self.end = offset + len(data)
        self.data = data
        self.has_arrived = False
        self.fetch = TaskGroup(1)
        self.fetch.submit(lambda: source.read_ranges([(offset, data)]))


class ReadAhead:
    """Positional reads of a `Download`, for any thread. Reading a whole file in order checks its CRC32C."""

    def __init__(self, source: Download, budgets: int = 1) -> None:
        """At most `budgets` times `settings().buffer_bytes` is fetched ahead."""
        self.source = source
        self._budgets = budgets
        self._checked_until = self._crc = 0
        self._reset()

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fill `buffer`, or as much of it as the file has after `offset`."""
        if self._pid != os.getpid():  # After a fork, the threads that were fetching are gone.
            self._reset()
        with self._lock:
            try:
                done = self._read_in_sequence(offset, buffer) if self._continues(offset) else 0
            except BaseException:
                self._drop_blocks()
                raise
            self._streak += len(buffer)
            self._position = offset + len(buffer)
        if done < len(buffer):
            done += self.source.read_into(offset + done, buffer[done:])
        self._check(offset, buffer[:done])
        return done

    def close(self) -> None:
        if self._pid == os.getpid():
            self._drop_blocks()
        self.source.close()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._blocks: deque[_Block] = deque()
        self._position = self._streak = 0

    def _continues(self, offset: int) -> bool:
        if offset == self._position or (
            self._blocks and self._blocks[0].offset <= offset < self._blocks[-1].end
        ):
            return self._streak > 0
        self._drop_blocks()
        self._streak = 0
        return False

    def _read_in_sequence(self, offset: int, buffer: memoryview) -> int:
        window = min(max(_GROWTH * self._streak, _SMALLEST_BLOCK), self._budgets * settings().buffer_bytes)
        # A large read uses the blocks already requested, and reads the rest directly, without a copy.
        is_small = 2 * len(buffer) <= window
        done = 0
        while done < len(buffer):
            position, spare = offset + done, None
            while self._blocks and self._blocks[0].end <= max(offset, position - _STEP_BACK):
                passed = self._blocks.popleft()
                passed.fetch.abandon()
                spare = passed.data if passed.has_arrived else None
            if is_small:
                self._fetch_ahead(position, window, spare)
            block = next((block for block in self._blocks if block.end > position), None)
            if block is None:
                break
            if not block.has_arrived:
                block.fetch.wait()
                block.has_arrived = True
            chunk = block.data[position - block.offset :][: len(buffer) - done]
            buffer[done : done + len(chunk)] = chunk
            done += len(chunk)
        return done

    def _fetch_ahead(self, position: int, window: int, spare: memoryview | None) -> None:
        """`spare` is the memory of a block that has been read. Fresh memory costs about as much as TLS."""
        size = self.source.stat().size
        budget = settings().buffer_bytes
        largest = min(self._budgets * budget // _BLOCKS_IN_A_WINDOW, budget // _LARGEST_SHARE)
        preferred = min(window // _BLOCKS_IN_FLIGHT, largest)
        length = min(max(preferred, _SMALLEST_BLOCK), window)
        start, end = (self._blocks[0].offset, self._blocks[-1].end) if self._blocks else (position, position)
        while end < size and end + length - start <= window:
            count = min(length, size - end)
            data = spare if spare is not None and len(spare) == count else memoryview(bytearray(count))
            self._blocks.append(_Block(self.source, end, data))
            end, spare = end + length, None

    def _drop_blocks(self) -> None:
        while self._blocks:
            self._blocks.pop().fetch.abandon()

    def _check(self, offset: int, data: memoryview) -> None:
        entry = self.source.stat()
        with self._lock:
            if offset == 0:  # Many programs look at the start of a file, and then read it from there again.
                self._checked_until = self._crc = 0
            if entry.crc32c is None or offset != self._checked_until or len(data) == entry.size:
                return  # `Download` itself checks a file that is read in one call.
            self._crc = crc32c(data, self._crc)
            self._checked_until += len(data)
            if self._checked_until == entry.size:
                self.source.check_whole(self._crc)
