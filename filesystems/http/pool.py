"""Sending requests over connections that are kept for the next one."""

import os
import re
import weakref
from collections.abc import Callable, Mapping, Sequence

from filesystems._base.buffers import byte_view
from filesystems.http.exchange import Exchange
from filesystems.http.response import Response
from filesystems.http.routes import Route, environment_proxy
from filesystems.http.servers import Server
from filesystems.http.trust import Trust

_URL = re.compile(r"(https?://[^/?#@\s]+)([/?][!-~]*)?")


class Pool:
    """Connections to any number of servers, for any number of threads.

    Each request is one attempt, and no redirect is followed. It fails only after `settings().timeout` seconds
    in which no byte moved, however long it takes in all. Cancelling its transfer ends it at once.

    Args:
        ca_file: A file or folder of the certificates to trust. The default is `REQUESTS_CA_BUNDLE` or
            `CURL_CA_BUNDLE`, and without those the system's certificates and certifi's.
        proxy_for: Given `scheme://host[:port]`, returns the URL of its proxy or `None`. The default follows
            `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`, and reaches `http://` servers directly.
        trust_advice: What the error for a rejected certificate tells the user to do.
        strict_x509: Whether to keep `ssl.VERIFY_X509_STRICT`, which Python sets from 3.13 on.
    """

    def __init__(
        self,
        ca_file: str | None = None,
        *,
        proxy_for: Callable[[str], str | None] = environment_proxy,
        trust_advice: str = "To trust a private authority, give its certificate as the option ca_file",
        strict_x509: bool = True,
    ) -> None:
        bundle = ca_file or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        self._trust = Trust(bundle, strict=strict_x509)
        self._trust_advice = trust_advice
        self._proxy_for = proxy_for
        self._servers: dict[str, Server] = {}
        weakref.finalize(self, _close_idle, self._servers)

    def close(self) -> None:
        """Close the idle connections. The pool stays usable."""
        _close_idle(self._servers)

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        body: Sequence[bytes | memoryview] = (),
        *,
        see_through: bool = False,
        undo: Callable[[], object] | None = None,
    ) -> Response:
        """Send a request, and wait for the reply's status and headers.

        Args:
            method: Such as `"GET"`.
            url: An `http://` or `https://` URL that is already escaped. It is sent as it is.
            headers: `Host`, `Content-Length`, `User-Agent` and `Accept-Encoding: identity` are added where
                missing. With `Expect: 100-continue`, the server may refuse before the body is sent.
            body: Flat buffers of bytes, sent in order without a copy.
            see_through: Once the whole request is sent, wait for the reply even if the transfer is cancelled.
                Use it for a request whose effect must be known in order to be undone.
            undo: Removes what the request stores. If the framework repeats a slow part that was already
                wholly sent, another thread calls this once the server is done with the first request.

        Returns:
            The reply, whatever its status: see `status_error`.

        Raises:
            TransientError: The connection failed or went silent.
            ConnectionError: The server's certificate was rejected.
            PermissionError: The proxy refused.
            ValueError: The URL, a header, the proxy or `ca_file` is malformed.
        """
        views = list(filter(None, map(byte_view, body)))
        size, headers = sum(map(len, views)), headers or {}
        server, head = self._head(method, url, headers, size if size or method in ("POST", "PUT") else None)
        exchange = Exchange(server, server.take_idle(), method, undo)
        exchange.send(head, views, ask_first="Expect" in headers, see_through=see_through)
        return exchange.reply()

    def _head(
        self, method: str, url: str, headers: Mapping[str, str], size: int | None
    ) -> tuple[Server, memoryview]:
        match = _URL.fullmatch(url)
        if match is None:
            raise ValueError("A URL must be http:// or https://, a host with no login, and an escaped path")
        server = self._server(match[1])
        target = "/" + (match[2] or "").removeprefix("/")
        return server, server.route.head(method, target, _with_defaults(headers, server.route.host, size))

    def _server(self, origin: str) -> Server:
        return self._servers.get(origin) or self._servers.setdefault(
            origin, Server(Route(origin, self._proxy_for(origin)), self._trust, self._trust_advice)
        )


def send_if_idle(
    pool: Pool, method: str, url: str, headers: Mapping[str, str], body: Sequence[bytes | memoryview] = ()
) -> Exchange | None:
    """Send a small request if a connection is idle, and do not wait for its reply."""
    server, head = pool._head(method, url, headers, sum(map(len, body)) if body else None)
    if (connection := server.take_idle()) is None:
        return None
    exchange = Exchange(server, connection, method, None)
    exchange.send_early(memoryview(b"".join([head, *body])))
    return exchange


def _with_defaults(headers: Mapping[str, str], host: str, size: int | None) -> dict[str, str]:
    defaults = {"Host": host, "User-Agent": "tensorferry", "Accept-Encoding": "identity"}
    if size is not None:
        defaults["Content-Length"] = str(size)
    for name in headers:
        defaults.pop(name.title(), None)
    defaults.update(headers)
    return defaults


def _close_idle(servers: dict[str, Server]) -> None:
    for server in list(servers.values()):
        server.close_idle()
