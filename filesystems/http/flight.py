"""A small read that is made without ever waiting, so that one thread can make hundreds at once."""

import time
from typing import Self, TypeGuard

from filesystems._base.checksum import crc32c
from filesystems.http.exchange import Exchange
from filesystems.http.ranges import ObjectReader


class Flight:
    """A reader's first request. If the flight is given up, the reader's own first read takes the reply."""

    def __init__(self, reader: ObjectReader, exchange: Exchange, offset: int, length: int) -> None:
        self.reader = reader
        self.descriptor = exchange.descriptor
        self.began = time.monotonic()
        self._exchange, self._offset, self._length = exchange, offset, length

    @staticmethod
    def is_possible(reader: object) -> TypeGuard[ObjectReader]:
        """Not for a subclass, which may change what is read."""
        return type(reader) is ObjectReader and reader._can_send_early()

    @classmethod
    def start(cls, reader: ObjectReader, offset: int, length: int) -> Self | None:
        """Send the request, unless the store declines or there is no idle connection."""
        exchange = reader._send_early(offset, length)
        return None if exchange is None else cls(reader, exchange, offset, length)

    def receive(self) -> bool | None:
        """Take in what has arrived: true if the reply is whole, false if it needs a thread, else `None`."""
        return self._exchange.receive_small()

    def is_all(self, data: bytes, *, to_the_end: bool) -> bool:
        """Whether `data`, which the reader has just read, needs no other request and passes its checksum."""
        entry = self.reader._entry
        assert entry is not None
        if self._offset + len(data) < entry.size:
            return len(data) == self._length and not to_the_end
        if self._offset:
            return True
        return not self.reader._always_checksummed if entry.crc32c is None else entry.crc32c == crc32c(data)
