"""A reply whose body is still on the connection."""

import http.client
from collections.abc import Callable, Sequence
from typing import Self

from filesystems._base.buffers import take
from filesystems._base.watch import Dropped
from filesystems.errors import TransientError
from filesystems.http.connection import Connection, NetworkErrors

_BLOCK = 256 << 10


class Response:
    """The reply to `Pool.request`. Close it, or use it in a `with` block, to give its connection back.

    Attributes:
        status: The status code.
        headers: The headers. A name's case does not matter, and a missing one gives `None`.
    """

    def __init__(
        self,
        parser: http.client.HTTPResponse,
        connection: Connection,
        errors: NetworkErrors,
        release: Callable[[bool], None],
    ) -> None:
        self.status = parser.status
        self.headers = parser.headers
        self._parser = parser
        self._connection = connection
        self._errors = errors
        self._release: Callable[[bool], None] | None = release
        self._broken = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give the connection back. It is used again only if the whole body was read."""
        release, self._release = self._release, None
        if release is not None:
            release(self._is_complete() and not (self._broken or self._parser.will_close))

    def read(self, limit: int | None = None) -> bytes:
        """The rest of the body, as it was sent: nothing is decompressed.

        Args:
            limit: The most bytes to return.

        Raises:
            TransientError: The connection broke, or went silent.
        """
        body = bytearray()
        with self._errors:
            self._check_open()
            while not self._is_complete() and (limit is None or len(body) < limit):
                size = min(self._parser.length or _BLOCK, _BLOCK if limit is None else limit - len(body))
                block = memoryview(bytearray(size))
                body += block[: self._fill([block])]
        return bytes(body)

    def read_into(self, buffers: Sequence[memoryview]) -> int:
        """Receive the next bytes of the body straight into `buffers`.

        Args:
            buffers: Flat, writable views of bytes, filled in order.

        Returns:
            The count. It is short at the end of the body, and if the connection broke after some bytes.

        Raises:
            TransientError: The connection broke, or went silent, before the first byte.
        """
        connection, start, counted = self._connection, self._connection.consumed, 0
        try:
            with self._errors:
                self._check_open()
                for group in ([buffer] for buffer in buffers) if self._parser.chunked else [buffers]:
                    counted += self._fill(group)
        except (TransientError, Dropped):
            # A chunked body has framing between its bytes, so it is counted only between buffers.
            counted = counted if self._parser.chunked else connection.consumed - start
            if not counted:
                raise
        return counted

    def _fill(self, buffers: Sequence[memoryview]) -> int:
        """Fill `buffers`, or as much of them as the body has left."""
        parser, self._broken = self._parser, True
        if parser.chunked:
            count = sum(map(parser.readinto, buffers))
        else:
            buffers = buffers if parser.length is None else take(buffers, parser.length)
            count = self._connection.fill(buffers)
            if count < sum(map(len, buffers)):
                # With no stated length, an interrupt looks like the end of the body.
                if parser.length is not None or self._connection.interrupted:
                    raise ConnectionError("the reply was cut short")
                parser.length = 0
            elif parser.length is not None:
                parser.length -= count
        self._broken = False
        return count

    def _is_complete(self) -> bool:
        return self._parser.isclosed() if self._parser.chunked else self._parser.length == 0

    def _check_open(self) -> None:
        if self._release is None:
            raise ValueError("The response is closed")
        if self._broken:
            raise ConnectionError("the reply was cut short")
