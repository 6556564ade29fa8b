"""Small reads and writes that are made without ever waiting, so that one thread can make hundreds at once."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias, TypeGuard

from filesystems._base.checksum import crc32c
from filesystems.errors import TransientError
from filesystems.http.exchange import Exchange
from filesystems.http.pool import Pool, send_if_idle
from filesystems.http.ranges import ObjectReader
from filesystems.http.response import Response
from filesystems.http.statuses import if_success
from filesystems.ops import Writer

_Request: TypeAlias = tuple[Pool, str, str, Mapping[str, str], Sequence[bytes | memoryview]]
"""A pool, and the method, URL, headers and body to give it."""


class ReadFlight:
    """A reader's first request. If the flight is given up, the reader's own first read takes the reply."""

    def __init__(self, reader: ObjectReader, exchange: Exchange, offset: int, length: int) -> None:
        self.reader, self.exchange = reader, exchange
        self._offset, self._length = offset, length

    @staticmethod
    def is_possible(reader: object) -> TypeGuard[ObjectReader]:
        """Not for a subclass, which may change what is read."""
        return type(reader) is ObjectReader and reader._can_send_early()

    @classmethod
    def start(cls, reader: ObjectReader, offset: int, length: int) -> Self | None:
        """Send the request, unless the store declines or there is no idle connection."""
        exchange = reader._send_early(offset, length)
        return None if exchange is None else cls(reader, exchange, offset, length)

    def is_all(self, data: bytes, *, to_the_end: bool) -> bool:
        """Whether `data`, which the reader has just read, needs no other request and passes its checksum."""
        entry = self.reader._entry
        assert entry is not None
        if self._offset + len(data) < entry.size:
            return len(data) == self._length and not to_the_end
        if self._offset:
            return True
        return not self.reader._always_checksummed if entry.crc32c is None else entry.crc32c == crc32c(data)


class WriteFlight:
    """The one request that stores a small file. Unless it succeeds, the writer's own `commit` takes over."""

    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._unsent: _Request | None = writer.plain_commit()
        self._exchange: Exchange | None = None

    @classmethod
    def prepare(cls, writer: Writer, data: bytes) -> Self | None:
        """Take over a new writer. A subclass or a wrapper, which may change the commit, is aborted."""
        if "plain_commit" not in vars(type(writer)):
            writer.abort()
            return None
        if data:
            writer.write([memoryview(data)])
        return cls(writer)

    def send_if_idle(self) -> Exchange | None:
        """Send the request, unless there is no idle connection. One that broke off is not sent again."""
        if request := self._unsent:
            self._unsent = None
            with contextlib.suppress(TransientError):
                self._exchange = send_if_idle(*request)
                self._unsent = None if self._exchange else request
        return self._exchange

    def commit(self) -> None:
        """Take the reply, sending the request first if need be. After any error, this can be repeated."""
        if (reply := self._take_reply()) and if_success(reply):
            with reply:
                self._writer.plain_committed(reply)
        else:
            self._writer.commit()

    def close(self) -> None:
        """Give up on the reply, if it was never taken, and on the write, if it is still to be sent."""
        exchange, self._exchange = self._exchange, None
        if exchange:
            exchange.withdraw()

    def _take_reply(self) -> Response | None:
        request, exchange = self._unsent, self._exchange
        self._unsent = self._exchange = None
        if request:
            return request[0].request(*request[1:])
        return exchange.reply() if exchange else None
