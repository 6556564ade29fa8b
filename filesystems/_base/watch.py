"""How the transfer engine follows the HTTP requests inside a plugin's call, without the plugin's help."""

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Protocol

from filesystems._base.cancellation import Cancelled


class Dropped(Cancelled):
    """The request was dropped on purpose. This passes through the plugin, and the call is repeated."""


class Wire(Protocol):
    """The connection under a request. Any thread may use this much of it."""

    def moved(self) -> int:
        """The bytes that have crossed the network so far, in both directions."""

    def drop(self) -> None:
        """Make the request end as if the connection had broken. This does not wait."""


class Watch:
    """The requests that one thread makes, one after another, while it is `watching`."""

    def __init__(self, *, counts_bytes: bool = True) -> None:
        self._counts_bytes = counts_bytes
        self.dropped = False
        self.throttled = False
        """Whether the server has answered that it is overloaded."""
        self._wire: Wire | None = None
        self._moved = 0
        self._lock = threading.Lock()

    @property
    def is_requesting(self) -> bool:
        return self._wire is not None

    def moved(self) -> int:
        """The bytes of all the requests so far, headers included."""
        with self._lock:
            return self._moved + self._moved_by(self._wire)

    def drop(self) -> bool:
        """Drop the request in flight, and return whether there was one."""
        with self._lock, contextlib.suppress(OSError):
            if self._wire is not None:
                self.dropped = True
                self._wire.drop()
        return self.dropped

    def follow(self, wire: Wire) -> None:
        """A request begins."""
        with self._lock:
            if self._wire is None:  # A plugin may make a request while it holds another's reply.
                self._wire = wire
                self._moved -= self._moved_by(wire)

    def leave(self, wire: Wire) -> None:
        """The request has ended. `wire` is never touched again, and may serve another."""
        with self._lock:
            if self._wire is wire:
                self._wire = None
                self._moved += self._moved_by(wire)

    def _moved_by(self, wire: Wire | None) -> int:
        return wire.moved() if wire and self._counts_bytes else 0


_current: ContextVar[Watch | None] = ContextVar("watch", default=None)


def current_watch() -> Watch | None:
    return _current.get()


@contextlib.contextmanager
def watching(watch: Watch) -> Iterator[None]:
    token = _current.set(watch)
    try:
        yield
    finally:
        _current.reset(token)
