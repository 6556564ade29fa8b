"""Stopping the threads of a transfer that failed or was interrupted."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar


class Cancelled(BaseException):
    """Raised by a file operation whose `Scope` was cancelled. The code that made the scope catches it."""


class Scope:
    """A switch that cancels every file operation running `within` it, on any thread.

    Attributes:
        cancelled: An event that is set once `cancel` has been called.
    """

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self._interrupts: dict[object, Callable[[], object]] = {}
        self._lock = threading.RLock()  # Re-entrant: garbage collection can call `cancel` at any point.

    def cancel(self) -> None:
        """Make the operations raise `Cancelled`, now and from now on. This does not wait for them."""
        with self._lock:
            self.cancelled.set()
            for interrupt in list(self._interrupts.values()):
                with contextlib.suppress(OSError):
                    interrupt()

    @contextlib.contextmanager
    def interrupting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Have `cancel` call `interrupt` while the block runs.

        Args:
            interrupt: Wakes the block up. An `OSError` from it is ignored.

        Raises:
            Cancelled: The scope is already cancelled.
        """
        disarm = self._arm(interrupt)
        try:
            yield
        finally:
            disarm()

    def _arm(self, interrupt: Callable[[], object]) -> Callable[[], None]:
        key = object()

        def disarm() -> None:
            with self._lock:
                self._interrupts.pop(key, None)

        with self._lock:
            if self.cancelled.is_set():
                raise Cancelled
            self._interrupts[key] = interrupt
        return disarm


_current: ContextVar[Scope | None] = ContextVar("cancellation scope", default=None)


@contextlib.contextmanager
def within(scope: Scope | None) -> Iterator[None]:
    """Let `scope` cancel the file operations that this thread makes in the block.

    Args:
        scope: Replaces any outer scope. With None the block cannot be cancelled, which suits clean-up.
    """
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)


def check_cancelled() -> None:
    """Stop if this thread's transfer was cancelled. Call it now and then in a long loop.

    Raises:
        Cancelled: The transfer was cancelled. Let this propagate.
    """
    scope = _current.get()
    if scope is not None and scope.cancelled.is_set():
        raise Cancelled


def on_cancel(interrupt: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
    """Make a blocking call cancellable: `with on_cancel(interrupt): ...`.

    Args:
        interrupt: Wakes the blocked call, for example by shutting its socket down. It is called from another
            thread if the transfer is cancelled while the block runs.

    Raises:
        Cancelled: The transfer is already cancelled.
    """
    scope = _current.get()
    return contextlib.nullcontext() if scope is None else scope.interrupting(interrupt)


def arm(interrupt: Callable[[], object]) -> Callable[[], None] | None:
    """`on_cancel` for work that outlasts a block. Call the result, if there is one, when the work ends."""
    scope = _current.get()
    return None if scope is None else scope._arm(interrupt)


def sleep(seconds: float) -> None:
    """`time.sleep`, but raise `Cancelled` as soon as this thread's transfer is cancelled."""
    scope = _current.get()
    if scope is None:
        time.sleep(seconds)
    elif scope.cancelled.wait(seconds):
        raise Cancelled
