"""Making the calls that move a file's bytes through the `Link` to its bucket."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable
from typing import Literal, ParamSpec, Self, TypeAlias, TypeVar

from filesystems._base import observer
from filesystems._base.retry import retry_by
from filesystems._base.watch import Dropped, current_watch, watching
from filesystems._dispatch.location import Location
from filesystems.transfer.link import Link, Turn

P = ParamSpec("P")
T = TypeVar("T")

Direction: TypeAlias = Literal["down", "up"]
_Key: TypeAlias = tuple[object, str, Direction]


class _Links:
    """A link lasts only while calls use it, so what it has learned is never stale."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._links: dict[_Key, Link] = {}
        self._users: Counter[_Key] = Counter()
        self._lock = threading.RLock()

    def join(self, key: _Key) -> Link:
        with self._lock:
            self._users[key] += 1
            return self._links.get(key) or self._links.setdefault(key, Link(resumes=key[-1] == "down"))

    def find(self, key: _Key) -> Link | None:
        return self._links.get(key)

    def leave(self, key: _Key) -> None:
        with self._lock:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key], self._links[key]


_links = _Links()
os.register_at_fork(after_in_child=_links.reset)


def _key_of(location: Location, direction: Direction) -> _Key:
    return location.stack.bottom, location.path.partition("/")[0], direction


def is_throttled(location: Location, direction: Direction) -> bool:
    """Whether the bucket has told the transfers in progress to slow down."""
    link = _links.find(_key_of(location, direction))
    return link is not None and link.is_throttled


class Paced:
    """A `with` block that holds the calls for one range, part or commit."""

    def __init__(self, location: Location, direction: Direction) -> None:
        self._location = location
        self._key = _key_of(location, direction)
        self._link: Link | None = None
        self._turn: Turn | None = None
        self._queued = 0.0

    def __enter__(self) -> Self:
        # A layer's own transfer, inside a call that has its turn already, must not wait for another.
        if self._location.stack.holds_connections and current_watch() is None:
            self._link = _links.join(self._key)
        return self

    def __exit__(self, *_: object) -> None:
        if self._link is not None:
            _links.leave(self._key)

    def call(self, size: int, operation: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Like `Location.call`, for an operation that moves `size` bytes. With 0, it is never dropped."""
        location, link = self._location, self._link
        if link is None:
            return location.call(operation, *args, **kwargs)

        def attempt() -> T:
            while True:
                with contextlib.suppress(Dropped):
                    return self._in_turn(link, size, lambda: location.attempt(operation, *args, **kwargs))

        # Waiting for a turn is not failing, so it does not count against the retry deadline.
        return location.with_named_errors(lambda: retry_by(lambda: link.clock() - self._queued, attempt))

    def _in_turn(self, link: Link, size: int, attempt: Callable[[], T]) -> T:
        arrived, succeeded = link.clock(), False
        turn = self._turn = link.begin(size, self._turn)
        try:
            self._queued += turn.began - arrived
            link.keep_ticking()
            with watching(turn.watch):
                result = attempt()
            succeeded = True
            return result
        finally:
            link.end(turn, succeeded=succeeded)
            if turn.watch.dropped:
                observer.count(retries=1)
