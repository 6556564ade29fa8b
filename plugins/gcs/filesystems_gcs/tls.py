"""Whom to trust, and sockets that decrypt in bulk."""

import contextlib
import os
import queue
import ssl
from collections.abc import Callable
from typing import Any, cast

_RECORD_BYTES = 16 << 10
_TURNS = os.cpu_count() or 1
_LONGEST_WAIT = 0.1


def client_context(ca_file: str | None) -> ssl.SSLContext:
    context = _trusting(ca_file or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"))

    class Socket(_DrainingSocket):
        turns = queue.SimpleQueue[None]()  # Not global, or a fork would inherit it.

    for _ in range(_TURNS):
        Socket.turns.put(None)
    context.sslsocket_class = Socket
    return context


def _trusting(bundle: str | None) -> ssl.SSLContext:
    if not bundle:
        import certifi

        context = ssl.create_default_context()
        context.load_verify_locations(certifi.where())
        return context
    try:
        if os.path.isdir(bundle):
            return ssl.create_default_context(capath=bundle)
        return ssl.create_default_context(cafile=bundle)
    except OSError as error:
        raise ValueError(f"No CA certificates can be read from {bundle!r}: {error.strerror}") from None


class _DrainingSocket(ssl.SSLSocket):
    """Reads all the records that have arrived, where `SSLSocket` reads one.

    Each record gives up the GIL, which costs a thread switch if another stream is waiting for it. So streams
    take `turns`, one for each core, and never wait for the network during one.
    """

    turns: queue.SimpleQueue[None]

    def recv_into(self, buffer: Any, nbytes: int | None = None, flags: int = 0) -> int:
        count = super().recv_into(buffer, nbytes, flags)
        with memoryview(buffer) as view:
            wanted = nbytes or len(view)
            return count + self._drain(view[count:wanted]) if count and wanted > _RECORD_BYTES else count

    def _drain(self, view: memoryview) -> int:
        count, timeout = 0, self.gettimeout()
        read = cast("Callable[[int, memoryview], int]", self.read)  # Given a buffer, it returns a count.
        with contextlib.suppress(queue.Empty):  # A Ctrl-C can make a turn vanish, and this replaces it.
            self.turns.get(timeout=_LONGEST_WAIT)
        try:
            self.settimeout(0)
            with contextlib.suppress(ssl.SSLWantReadError, ssl.SSLWantWriteError):
                while count < len(view) and (got := read(len(view) - count, view[count:])):
                    count += got
        finally:
            if self.turns.qsize() < _TURNS:
                self.turns.put(None)
            self.settimeout(timeout)
        return count
