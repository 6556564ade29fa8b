"""The connections to one server that are kept for the next request."""

import contextlib
import os
from collections import deque

from filesystems._base.settings import settings
from filesystems.http.connection import Connection
from filesystems.http.routes import Route
from filesystems.http.trust import Trust

_IDLE_ALWAYS_KEPT = 64


class Server:
    """`trust_advice` is what the error for a rejected certificate tells the user to do."""

    def __init__(self, route: Route, trust: Trust, trust_advice: str) -> None:
        self.route, self.trust, self.trust_advice = route, trust, trust_advice
        self._idle: deque[Connection] = deque()

    def take_idle(self) -> Connection | None:
        try:
            while not (connection := self._idle.pop()).is_reusable():
                connection.hang_up()
        except IndexError:
            return None
        return connection

    def keep(self, connection: Connection) -> None:
        # Descriptors are numbered from the lowest free one, so a high number means that few are left.
        if (
            len(self._idle) < _IDLE_ALWAYS_KEPT
            or connection.descriptor < os.sysconf("SC_OPEN_MAX") // 2
            or len(self._idle) < settings().threads
        ):
            self._idle.append(connection)
        else:
            connection.hang_up()

    def close_idle(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().hang_up()
