"""Running work on what a cache last knew, while the store is asked whether that still holds."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from filesystems._base.settings import settings
from filesystems._base.tasks import TaskGroup, inherited

T = TypeVar("T")


class WrongGuess(BaseException):
    """A file does not have the version that was assumed. No `except Exception` on the way may handle this."""


class Guesses:
    """Those of one run. Each guess adds to `checks` a task that raises `WrongGuess` unless it was right."""

    def __init__(self, *, are_allowed: bool) -> None:
        self.are_allowed = are_allowed
        self.checks = TaskGroup(settings().threads)

    def run(self, work: Callable[[], T]) -> T:
        with self.checks:
            token = current_guesses.set(self)
            try:
                return work()
            except Exception:
                self.checks.wait()  # An old version may be the cause.
                raise
            finally:
                self.are_allowed = False  # Nobody would wait for the check of a later guess.
                current_guesses.reset(token)

    def stop_if_wrong(self) -> None:
        self.checks.unfinished()


current_guesses: ContextVar[Guesses | None] = inherited(ContextVar("guesses", default=None))
os.register_at_fork(after_in_child=lambda: current_guesses.set(None))


def optimistically(work: Callable[[], T]) -> T:
    """Run `work` without waiting for a `Cache` to ask the store for each file's version.

    The cache serves the versions that it saw last, and asks meanwhile. If one has changed, the outcome of
    `work` is thrown away and it runs again, in the usual way. So the result is never stale.

    Args:
        work: Reads files, closes them, and has no effect but its result.

    Returns:
        What `work` returns.
    """
    try:
        return Guesses(are_allowed=True).run(work)
    except WrongGuess as wrong:
        wrong.__traceback__ = wrong.__context__ = None  # They hold the memory that the first run has filled.
    return Guesses(are_allowed=False).run(work)
