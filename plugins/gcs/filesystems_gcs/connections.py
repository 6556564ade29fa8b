"""Kept-alive connections to one endpoint, with TLS verification, proxies, time-outs and cancellation."""

import base64
import contextlib
import errno
import http.client
import re
import selectors
import socket
import ssl
import urllib.request
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self
from urllib.parse import SplitResult, unquote, urlsplit

from filesystems.ops import TransientError, check_cancelled, on_cancel, settings
from filesystems_gcs.tls import client_context

_SLICE = 1 << 20
_GATHER_BELOW = 64 << 10
_MOST_IDLE = 64


class Body(NamedTuple):
    pieces: Iterable[bytes | memoryview]
    size: int

    @classmethod
    def of(cls, *pieces: bytes | memoryview) -> Self:
        return cls(pieces, sum(map(len, pieces)))


def slices(buffers: Iterable[memoryview]) -> Iterator[memoryview]:
    """Views small enough to stay in cache, and to move within a time-out on a slow link."""
    for buffer in buffers:
        for start in range(0, len(buffer), _SLICE):
            yield buffer[start : start + _SLICE]


def parse_endpoint(endpoint: str) -> SplitResult:
    """A URL, or a bare `host:port` for plain HTTP as `STORAGE_EMULATOR_HOST` often holds."""
    url = urlsplit(endpoint.strip() if "://" in endpoint else f"http://{endpoint.strip()}")
    well_formed = re.fullmatch(r"([\w.-]+|\[[\w:]+\])(:\d{1,5})?", url.netloc) and not url.query
    if url.scheme not in ("http", "https") or not well_formed:
        raise ValueError("A GCS endpoint is a URL such as https://host or http://127.0.0.1:9023")
    return url._replace(path=url.path.rstrip("/").removesuffix("/storage/v1"))


class Pool:
    def __init__(self, endpoint: SplitResult, ca_file: str | None) -> None:
        self.endpoint = endpoint
        secure = endpoint.scheme == "https"
        self._tls = client_context(ca_file) if secure else None
        self._proxy = _https_proxy(endpoint) if secure else None
        self._idle: deque[http.client.HTTPConnection] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def close(self) -> None:
        _close_all(self._idle)

    @contextlib.contextmanager
    def exchange(
        self, method: str, target: str, headers: Mapping[str, str], body: Body, *, see_through: bool = False
    ) -> Iterator[http.client.HTTPResponse]:
        """Send a request and lend its response, whose body is to be read under `network_errors`.

        With `see_through`, a cancellation no longer interrupts once the whole request is out.
        """
        connection = self._take()
        reusable = False
        try:
            with contextlib.ExitStack() as stack:
                with self.network_errors():
                    if connection.sock is None:
                        connection.connect()
                    sock = connection.sock
                    sock.settimeout(settings().timeout)
                    # The TLS socket's own `shutdown` would let a racing send go out in the clear.
                    stack.enter_context(on_cancel(lambda: socket.socket.shutdown(sock, socket.SHUT_RDWR)))
                    length = {"Content-Length": str(body.size)} if body.size or method != "GET" else {}
                    connection.request(method, target, _gathered(body.pieces), {**headers, **length})
                    if see_through:
                        stack.close()
                    response = stack.enter_context(connection.getresponse())
                try:
                    yield response
                finally:
                    reusable = response.isclosed() and not response.length and not response.will_close
        finally:
            if reusable and len(self._idle) < _MOST_IDLE:
                self._idle.append(connection)
            else:
                connection.close()

    @contextlib.contextmanager
    def network_errors(self) -> Iterator[None]:
        host = self.endpoint.netloc
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            message = (
                f"The certificate of {host} is not trusted ({error.verify_message}); see the option ca_file"
            )
            raise OSError(errno.ECONNABORTED, message) from None
        except (OSError, http.client.HTTPException) as error:
            check_cancelled()
            if re.match(r"Tunnel connection failed: 40[0-7]", str(error)):
                raise OSError(errno.EACCES, f"The proxy refuses to reach {host} ({error})") from None
            raise TransientError(f"The connection to {host} failed: {error!r}") from None

    def _take(self) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):
            while _was_dropped(connection := self._idle.pop()):
                connection.close()
            return connection
        timeout = settings().timeout
        if self._tls is None:
            return http.client.HTTPConnection(self.endpoint.netloc, timeout=timeout)
        if self._proxy is None:
            return http.client.HTTPSConnection(self.endpoint.netloc, timeout=timeout, context=self._tls)
        host, port = self._proxy.hostname or "", self._proxy.port or 80
        connection = http.client.HTTPSConnection(host, port, timeout=timeout, context=self._tls)
        connection.set_tunnel(self.endpoint.netloc, headers=_proxy_headers(self._proxy))
        return connection


def _close_all(idle: deque[http.client.HTTPConnection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().close()


def _was_dropped(connection: http.client.HTTPConnection) -> bool:
    """An idle connection has something to read only once the server has hung up."""
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return bool(selector.select(0))


def _gathered(pieces: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    """Large pieces as they lie, and runs of small ones joined to spare system calls."""
    small = bytearray()
    for piece in slices(map(memoryview, pieces)):
        if len(piece) < _GATHER_BELOW:
            small += piece
        if small and max(len(small), len(piece)) >= _GATHER_BELOW:
            yield bytes(small)
            small.clear()
        if len(piece) >= _GATHER_BELOW:
            yield piece
    if small:
        yield bytes(small)


def _https_proxy(endpoint: SplitResult) -> SplitResult | None:
    proxies = urllib.request.getproxies()
    address = proxies.get("https") or proxies.get("all")
    if not address or urllib.request.proxy_bypass(endpoint.netloc):
        return None
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    if proxy.scheme != "http":
        raise ValueError(f"HTTPS_PROXY must be an http:// proxy, not {proxy.scheme}://")
    return proxy


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    login = unquote(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
