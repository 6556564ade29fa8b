"""What an upload remembers of its buffers: those that wait for a part, and the checksums that are known."""

from collections import deque
from collections.abc import Iterable, Sequence

from filesystems._base.checksum import Chunk, crc32c_concat, crc32c_each


class Pending:
    """Bytes that were written, and not yet assigned to a part."""

    def __init__(self) -> None:
        # Not one queue of pairs: thousands of those would make Python collect garbage.
        self._buffers: deque[memoryview] = deque()
        self._are_copies: deque[bool] = deque()
        self.size = 0
        self.copied = 0

    def add(self, buffer: memoryview, *, is_copy: bool) -> None:
        self._buffers.append(buffer)
        self._are_copies.append(is_copy)
        self.size += len(buffer)
        self.copied += is_copy * len(buffer)

    def add_borrowed(self, buffers: Sequence[memoryview]) -> None:
        self._buffers.extend(filter(None, buffers))
        self._are_copies.extend([False] * (len(self._buffers) - len(self._are_copies)))
        self.size += sum(map(len, buffers))

    def take(self, count: int) -> tuple[list[memoryview], int]:
        """The first `count` bytes, and how many of them are our own copies."""
        taken, copied = [], 0
        self.size -= count
        while count:
            buffer, is_copy = self._buffers.popleft(), self._are_copies.popleft()
            if len(buffer) > count:
                self._buffers.appendleft(buffer[count:])
                self._are_copies.appendleft(is_copy)
                buffer = buffer[:count]
            taken.append(buffer)
            count -= len(buffer)
            copied += is_copy * len(buffer)
        self.copied -= copied
        return taken, copied


class KnownChecksums:
    """The CRC32C of lent buffers, by their offset in the file, so that none is computed twice."""

    def __init__(self) -> None:
        self._chunks: dict[int, Chunk] = {}

    def note(self, offset: int, buffers: Sequence[memoryview], checksums: Sequence[int]) -> None:
        """The buffers are consecutive, from `offset` on."""
        for buffer, crc in zip(buffers, checksums, strict=True):
            if buffer:
                self._chunks[offset] = crc, len(buffer)
                offset += len(buffer)

    def of(self, offset: int, buffers: Sequence[memoryview]) -> list[int | None] | None:
        """The checksum of each of these consecutive buffers that has one, or `None` if none has."""
        if not self._chunks:
            return None
        found: list[int | None] = []
        for buffer in buffers:
            crc, length = self._chunks.get(offset, (None, 0))
            found.append(crc if length == len(buffer) else None)
            offset += len(buffer)
        return found if found.count(None) < len(found) else None

    def complete(self, loans: Iterable[tuple[int, memoryview]]) -> list[int]:
        """The checksum of each view, given after its offset. Only the bytes without one are read."""
        known, unknown = [], []
        for offset, view in loans:
            chunks, done = [], 0
            while (chunk := self._chunks.get(offset + done)) and done + chunk[1] <= len(view):
                chunks.append(chunk)
                done += chunk[1]
            known.append(chunks)
            unknown.append(view[done:])
        return [
            crc32c_concat([*chunks, (crc, len(rest))] if rest else chunks)
            for chunks, rest, crc in zip(known, unknown, crc32c_each(unknown), strict=True)
        ]
