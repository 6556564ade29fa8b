"""A URI bound to its backend. Every call into a plugin passes through here."""

import errno
import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec, Self, TypeVar, cast

from filesystems._base.details import check_text
from filesystems._base.observer import count, log
from filesystems._base.retry import retry
from filesystems._dispatch.abilities import DEFAULT_TUNING, FullBackend
from filesystems._dispatch.registry import registry
from filesystems._dispatch.stack import Stack
from filesystems.errors import UnsupportedError
from filesystems.ops import ABSENT, ANY, Details, Expect, Guarantee, KeepsDetails, PathGuarantees, Tuning
from filesystems.uri import Uri, as_folder, as_text, join, split_scheme

P = ParamSpec("P")
T = TypeVar("T")

_CODES: dict[type[OSError], int] = {
    FileExistsError: errno.EEXIST,
    FileNotFoundError: errno.ENOENT,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
    PermissionError: errno.EACCES,
}


@dataclass(frozen=True, slots=True)
class Location:
    """A URI, the path within its store, and the backend and layers that serve it."""

    uri: str
    path: str
    stack: Stack

    @classmethod
    def of(cls, uri: Uri) -> Self:
        text = as_text(uri)
        scheme, path = split_scheme(text)
        try:
            return cls(text, path, registry.stack(scheme, path.partition("/")[0]))
        except OSError as error:
            if error.filename is None:
                _name(error, text)
            raise

    @property
    def backend(self) -> FullBackend:
        return self.stack.backend

    @property
    def tuning(self) -> Tuning:
        return getattr(self.backend, "tuning", DEFAULT_TUNING)

    @property
    def guarantees(self) -> Guarantee:
        """What the backend promises for this path."""
        if not self.has(PathGuarantees):
            return self.backend.guarantees
        return self.backend.guarantees & self.call(self.backend.guarantees_at, self.path)

    @property
    def is_plain_bucket(self) -> bool:
        """Whether the store caps only each connection, and has no layer, which must see every call."""
        return self.tuning.widens and self.stack is self.stack.bottom

    def has(self, ability: type) -> bool:
        """Whether the backend has the methods of this optional protocol of the ops table."""
        return ability in self.stack.abilities

    def is_in_store_of(self, other: "Location") -> bool:
        """Whether the same plugin backend serves both, whatever their layers: equal paths are one file."""
        return self.stack.bottom is other.stack.bottom

    def can_reach(self, other: "Location") -> bool:
        """Whether one call may name both paths. If their layers differ, such a call would bypass some."""
        return self.stack is other.stack

    def child(self, name: str) -> "Location":
        if not self.path:  # The name starts with a bucket, which may have options and layers of its own.
            return Location.of(join(self.uri, name))
        return Location(join(self.uri, name), as_folder(self.path) + name, self.stack)

    def call(self, operation: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a backend's operation, retrying transient failures, and put the URI in its errors."""
        return self.with_named_errors(lambda: retry(lambda: self.attempt(operation, *args, **kwargs)))

    def with_named_errors(self, work: Callable[[], T]) -> T:
        """Run `work`, and put the URI in its errors."""
        try:
            return work()
        except OSError as error:
            _name(error, self.uri)
            raise

    def attempt(self, operation: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a backend's operation once, and count and log it."""
        outcome = "ok"
        started = time.perf_counter()
        try:
            return operation(*args, **kwargs)
        except BaseException as error:
            outcome = type(error).__name__
            raise
        finally:
            seconds = time.perf_counter() - started
            count(requests=1, seconds=seconds)
            if log.isEnabledFor(logging.DEBUG):
                # The URI's `repr` hides its secrets. Paths and error messages might not, so they stay out.
                name = getattr(operation, "__name__", "call")
                log.debug(
                    "%s %s%s: %s in %.1f ms", name, repr(self.uri), _range(args), outcome, seconds * 1e3
                )

    def require(self, expect: Expect) -> None:
        """Refuse an `expect` that the backend never guarantees. Per-path limits are its own to check."""
        if expect is ANY:
            return
        if expect is not ABSENT and not isinstance(expect, str):
            raise TypeError(f"expect must be ANY, ABSENT or a version from stat(), not {expect!r}")
        needed = Guarantee.CREATE_IF_ABSENT if expect is ABSENT else Guarantee.COMPARE_AND_SWAP
        if needed not in self.backend.guarantees:
            raise UnsupportedError(f"This backend does not guarantee {needed.name}", self.uri)

    def accept(self, details: Details | None) -> Details | None:
        """Refuse details that the store would not give back, and return the value for `WriteOptions`."""
        if details is None:
            return None
        check_text(details)
        if self.has(KeepsDetails):
            self.backend.check_details(details)
            return details
        if details != Details():
            raise UnsupportedError("This store keeps no details: write the file without them", self.uri)
        return None


def _range(arguments: tuple[object, ...]) -> str:
    """The size and offset of a read or write, for the log."""
    match arguments:
        case (*_, int(offset), [memoryview(), *_] as buffers):
            return f", {sum(map(len, cast(list[memoryview], buffers)))} bytes at {offset}"
    return ""


def _name(error: OSError, uri: str) -> None:
    """Make `uri` the error's `filename`."""
    if error.errno is None:  # Raised with only a message, which `str` drops once `filename` is set.
        message = str(error)
        error.errno = _CODES.get(type(error), errno.EIO)
        error.strerror = os.strerror(error.errno) if message in uri else message
    error.filename = uri
    del error.filename2
    if type(error).__module__ == "builtins":
        error.args = (error.errno, error.strerror)  # Pickle rebuilds the error from `args`.
