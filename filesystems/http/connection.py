"""One connection to a server: opening it, buffering what it sends, and deciding when it has gone silent."""

import contextlib
import errno
import http.client
import re
import socket
import ssl
import struct
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from filesystems._base.buffers import skip
from filesystems._base.cancellation import check_cancelled
from filesystems._base.watch import Dropped
from filesystems.errors import TransientError
from filesystems.http.channels import Channel, Patience
from filesystems.http.heads import parse_usual
from filesystems.http.native import socket_channel
from filesystems.http.trust import Trust

_READ_AHEAD = 16 << 10
_END_OF_HEAD = b"\r\n\r\n"
_SUCCESS_WITH_LENGTH = re.compile(rb"(?is)HTTP/1\.1 20[06] .*?\ncontent-length: *(\d{1,18})\r")
_SMALL_BODY = 256 << 10
_CTRL_C_SECONDS = 0.1
_DROP_SECONDS = 0.05
_DISCARD_UNSENT = struct.pack("ii", 1, 0)  # A `struct linger` of no seconds.
# From Linux's `struct tcp_info`: tcpi_bytes_acked, tcpi_bytes_received and tcpi_notsent_bytes.
_TCP_INFO = struct.Struct("=120xQQ8xI")


class Traffic(NamedTuple):
    """The kernel's counts of a connection's bytes. All are 0 where it does not tell."""

    acknowledged: int = 0
    received: int = 0
    unsent: int = 0


class _NoPatience:
    period = 0.0

    def check(self) -> None:
        raise BlockingIOError


_NO_PATIENCE = _NoPatience()


class Connection:
    """Also a `Wire`, its channel's `Patience`, and as much of a socket and a file as `http.client` reads."""

    channel: Channel

    def __init__(self) -> None:
        self.interrupted = self.dropped = False
        self._keeps_open = False
        self._socket: socket.socket | None = None
        self._unread = bytearray()

    @property
    def descriptor(self) -> int:
        return self._socket.fileno() if self._socket else -1

    def allow_silence(self, seconds: float) -> None:
        """Start the clock again, for a wait on the calling thread."""
        self._timeout = seconds
        on_main_thread = threading.current_thread() is threading.main_thread()
        self.period = min(seconds / 4, _CTRL_C_SECONDS if on_main_thread else 1.0)
        self._last_counts: object = None
        self._last_sign = time.monotonic()

    def check(self) -> None:
        if self.dropped:
            raise ConnectionAbortedError
        # On a slow link the kernel keeps sending long after our last write, so its counts matter too.
        counts, now = (self.channel.sent, self.channel.received, self.traffic()), time.monotonic()
        if counts != self._last_counts:
            self._last_counts, self._last_sign = counts, now
        elif now - self._last_sign >= self._timeout:
            raise TimeoutError(f"silent for {self._timeout:g} s")

    def traffic(self) -> Traffic:
        if sys.platform == "linux" and self._socket is not None:
            with contextlib.suppress(OSError, struct.error):
                info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
                return Traffic(*_TCP_INFO.unpack(info))
        return Traffic()

    def moved(self) -> int:
        acknowledged, received, _ = self.traffic()
        if acknowledged or not hasattr(self, "channel"):
            return acknowledged + received
        return self.channel.sent + self.channel.received

    def connect(self, host: str, port: int) -> None:
        """Like `socket.create_connection`, but `interrupt` can end the wait."""
        *others, last = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        for family, *_, address in others:
            with contextlib.suppress(OSError):
                return self._connect_to(family, address)
        return self._connect_to(last[0], last[-1])

    def start_tls(self, trust: Trust, host: str) -> None:
        if self._unread:
            raise ConnectionError("data arrived before the TLS handshake")
        self.channel = trust.secure(self.channel, host, self)

    def interrupt(self) -> None:
        """Wake the thread that uses the connection, and make its call fail."""
        self.interrupted = True
        if self._socket is not None:
            self._socket.shutdown(socket.SHUT_RDWR)

    def drop(self) -> None:
        self.dropped = True
        if not self._keeps_open:
            self.interrupt()

    def await_reply(self) -> None:
        """Wait for a reply to begin. A `drop` meanwhile ends the wait, but leaves the connection open."""
        period, self.period, self._keeps_open = self.period, min(self.period, _DROP_SECONDS), True
        try:
            self.peek_line(1)
        finally:
            self.period, self._keeps_open = period, False

    def hang_up(self) -> None:
        if self._socket is not None:
            if self.interrupted or self.dropped:  # Or the kernel would go on sending what it holds.
                with contextlib.suppress(OSError):
                    self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _DISCARD_UNSENT)
            self._socket.close()

    def is_reusable(self) -> bool:
        return not (self.interrupted or self.dropped or self._unread) and self.channel.is_quiet()

    def send(self, buffers: Sequence[memoryview]) -> None:
        self.channel.send(buffers, self)

    def send_now(self, request: memoryview) -> None:
        """Send a few bytes on an idle connection. This fails unless the kernel has room for them."""
        self.channel.send([request], _NO_PATIENCE)

    def receive_small(self) -> bool | None:
        """See `Exchange.receive_small`. This only chooses who reads the reply, so it need not be strict."""
        try:
            while self._read_ahead(_NO_PATIENCE):
                if (end := self._unread.find(_END_OF_HEAD)) >= 0:
                    success = _SUCCESS_WITH_LENGTH.match(self._unread, 0, end + 2)
                    if success is None or int(success[1]) > _SMALL_BODY:
                        return False
                    if len(self._unread) >= end + len(_END_OF_HEAD) + int(success[1]):
                        return True
                elif len(self._unread) > _READ_AHEAD:
                    return False
        except BlockingIOError:
            return None
        except OSError:  # The next read fails too.
            pass
        return False

    @property
    def consumed(self) -> int:
        """Grows by one for each byte that `fill` stores, and never before the byte is there."""
        return self.channel.received - len(self._unread)

    def fill(self, buffers: Sequence[memoryview]) -> int:
        """Fill `buffers`. The count is short only if the server has hung up."""
        done = 0
        for buffer in buffers:
            if not self._unread:
                break
            count = min(len(buffer), len(self._unread))
            buffer[:count] = self._unread[:count]
            del self._unread[:count]
            done += count
        rest = skip(buffers, done)
        return done + (self.channel.receive(rest, True, self) if rest else 0)

    def peek_line(self, limit: int) -> bytes:
        while not (end := self._unread.find(b"\n", 0, limit) + 1):
            if len(self._unread) >= limit or not self._read_ahead():
                return bytes(self._unread[:limit])
        return bytes(self._unread[:end])

    def parser(self, method: str) -> http.client.HTTPResponse:
        """The next reply, with its status and headers read."""
        parser = http.client.HTTPResponse(self, method=method)  # type: ignore[arg-type]
        if not self._unread:
            self._read_ahead()
        end = self._unread.find(_END_OF_HEAD, 0, _READ_AHEAD) + len(_END_OF_HEAD)
        if end >= len(_END_OF_HEAD) and parse_usual(self._unread[:end].decode("latin-1"), method, parser):
            del self._unread[:end]
        else:
            parser.begin()
        return parser

    def makefile(self, mode: str) -> Self:
        return self

    def readline(self, limit: int) -> bytes:
        line = self.peek_line(limit)
        del self._unread[: len(line)]
        return line

    def readinto(self, buffer: Any) -> int:
        return self.fill([memoryview(buffer)])

    def read(self, size: int) -> bytes:
        while len(self._unread) < size and self._read_ahead():
            pass
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def close(self) -> None:
        """`http.client` is done with one reply. The connection stays open for the next."""

    flush = close

    def _read_ahead(self, patience: Patience | None = None) -> int:
        landing = memoryview(bytearray(_READ_AHEAD))
        count = self.channel.receive([landing], False, patience or self)
        self._unread += landing[:count]
        return count

    def _connect_to(self, family: int, address: Any) -> None:
        self.hang_up()
        self._socket = socket.socket(family, socket.SOCK_STREAM)
        check_cancelled()
        self._socket.settimeout(self._timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.connect(address)
        check_cancelled()
        self.channel = socket_channel(self._socket)


class RefusedError(Exception):
    """Carries an error that no retry would cure past `NetworkErrors`."""

    def __init__(self, error: OSError) -> None:
        self.error = error


class NetworkErrors:
    """A `with` block that turns a connection's failures into our errors.

    They never show the URL, which may hold a secret.
    """

    def __init__(self, connection: Connection, host: str, trust_advice: str) -> None:
        self._connection, self._host, self._trust_advice = connection, host, trust_advice

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        if isinstance(error, RefusedError):
            raise error.error from None
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = f"{self._host} is not trusted ({error.verify_message})"
            message = f"The server's certificate was rejected: {cause}. {self._trust_advice}"
            raise OSError(errno.ECONNABORTED, message.rstrip(". ")) from None
        if isinstance(error, OSError | http.client.HTTPException):
            check_cancelled()
            if self._connection.dropped:
                raise Dropped from None
            cause = repr(error) if isinstance(error, OSError) else type(error).__name__
            raise TransientError(f"The connection to {self._host} failed: {cause}") from None
