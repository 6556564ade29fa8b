"""One request on one connection, from its first byte until its reply is closed."""

import contextlib
import http.client
import re
import threading
from collections.abc import Callable, Sequence

from filesystems._base.cancellation import arm
from filesystems._base.settings import settings
from filesystems._base.watch import Dropped, Watch, current_watch
from filesystems.http.connection import Connection, NetworkErrors
from filesystems.http.response import Response
from filesystems.http.servers import Server

_CONTINUE_SECONDS = 1.0
_LONGEST_LINE = 64 << 10
_LENGTH = re.compile(r"[0-9]+\s*")
_THROTTLING = (429, 503)
_SURELY_UNSENT = 256 << 10
"""A slow connection cannot send this many bytes in the moment that it takes to close it."""


class Exchange:
    """Send the request, on `idle` or else a new connection. Then call either `reply` or `close`, once."""

    def __init__(
        self, server: Server, idle: Connection | None, method: str, undo: Callable[[], object] | None
    ) -> None:
        self._server, self._method, self._undo = server, method, undo
        self._connection, self._is_open = idle or Connection(), idle is not None
        self._errors = NetworkErrors(self._connection, server.route.host, server.trust_advice)
        self._disarm: Callable[[], None] | None = None
        self._watch: Watch | None = None
        self._all_sent = False
        self._needs_attending = True
        """False once `_attend` has run, or the whole reply is buffered and no wait is left."""

    @property
    def descriptor(self) -> int:
        return self._connection.descriptor

    def send(
        self, head: memoryview, body: Sequence[memoryview], *, ask_first: bool, see_through: bool
    ) -> None:
        try:
            self._attend()
            with self._errors:
                if not self._is_open:
                    self._server.route.open(self._connection, self._server.trust)
                self._all_sent = _send(self._connection, head, body, ask_first=ask_first)
            if self._all_sent and see_through and self._disarm:
                self._disarm()
        except BaseException:
            self.close()
            raise

    def send_early(self, request: memoryview) -> None:
        """Send a whole small request. Until `reply`, which any thread may call, nothing times it out."""
        try:
            with self._errors:
                self._connection.send_now(request)
        except BaseException:
            self.close()
            raise
        self._all_sent = True

    def receive_small(self) -> bool | None:
        """Buffer what has arrived. True if that is a whole small success, and `None` if it may become one."""
        is_whole = self._connection.receive_small()
        self._needs_attending = not is_whole
        return is_whole

    def reply(self) -> Response:
        """Wait for the reply's status and headers. The result and the errors are those of `Pool.request`."""
        try:
            if self._needs_attending:
                self._attend()
            with self._errors:
                if self._all_sent and self._undo is not None:
                    self._connection.await_reply()
                reply = _final_reply(self._connection, self._method)
                if self._watch is not None and reply.status in _THROTTLING:
                    self._watch.throttled = True
                if reply.status < 300 and not self._all_sent:
                    raise ConnectionError("the server reported success before it had the whole request")
                return Response(reply, self._connection, self._errors, self._release)
        except BaseException as error:
            may_arrive = self._all_sent and self._connection.traffic().unsent < _SURELY_UNSENT
            if isinstance(error, Dropped) and may_arrive and self._undo is not None:
                self._detach()
                _undo_later(self._connection, self._undo)
            else:
                self.close()
            raise

    def close(self) -> None:
        """Give up on the reply, and close the connection."""
        self._release(False)

    def withdraw(self) -> None:
        """Like `close`, but what the kernel has not sent yet never reaches the server."""
        self._connection.interrupted = True
        self.close()

    def _attend(self) -> None:
        """From now on silence counts, and the calling thread's transfer can cancel or drop the request."""
        self._needs_attending = False
        self._disarm = arm(self._connection.interrupt)
        self._watch = current_watch()
        if self._watch is not None:
            self._watch.follow(self._connection)
        self._connection.allow_silence(settings().timeout)

    def _detach(self) -> None:
        """After this no other thread touches the connection."""
        if self._disarm:
            self._disarm()
        if self._watch is not None:
            self._watch.leave(self._connection)

    def _release(self, reusable: bool) -> None:
        self._detach()
        if reusable and self._all_sent and not self._connection.interrupted:
            self._server.keep(self._connection)
        else:
            self._connection.hang_up()


def _send(connection: Connection, head: memoryview, body: Sequence[memoryview], *, ask_first: bool) -> bool:
    """Send the request. Return false if the server ended it early, in which case its reply may say why."""
    unsent = [head, *body]
    if ask_first and body:
        connection.send([unsent.pop(0)])
        if not _may_continue(connection):
            return False
    try:
        connection.send(unsent)
    except ConnectionError:
        return False
    return True


def _may_continue(connection: Connection) -> bool:
    connection.allow_silence(_CONTINUE_SECONDS)
    try:
        return connection.peek_line(_LONGEST_LINE).split()[1:2] == [b"100"]
    except TimeoutError:  # Not every server or proxy answers `Expect`.
        return True
    finally:
        connection.allow_silence(settings().timeout)


def _final_reply(connection: Connection, method: str) -> http.client.HTTPResponse:
    while (parser := connection.parser(method)).status < 200:
        pass
    # `http.client` would pick one of several lengths, and treat a malformed one as missing.
    lengths = set(parser.headers.get_all("Content-Length", ()))
    if len(lengths) > 1 or not all(map(_LENGTH.fullmatch, lengths)):
        raise ConnectionError("the reply has a malformed Content-Length")
    return parser


def _undo_later(connection: Connection, undo: Callable[[], object]) -> None:
    def see_through() -> None:
        connection.dropped = False
        with contextlib.suppress(OSError):
            connection.peek_line(1)
        connection.hang_up()
        undo()

    try:
        # Not a daemon: a program that exits now would leave behind what the request stores.
        threading.Thread(target=see_through, name="filesystems-undo", daemon=False).start()
    except RuntimeError:  # The interpreter is exiting, or the system has no thread to give.
        see_through()
