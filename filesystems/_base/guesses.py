"""Running work on what a cache last knew, while the store is asked whether that still holds."""

import contextlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from filesystems._base.settings import settings
from filesystems._base.tasks import TaskGroup, inherited

T = TypeVar("T")


class WrongGuess(BaseException):
    """A file does not have the version that was assumed. No `except Exception` on the way may handle this."""


guess_checks: ContextVar[TaskGroup | None] = inherited(ContextVar("guess checks", default=None))
"""Set while guessing is allowed. Each guess adds a task that raises `WrongGuess` unless it was right."""


def optimistically(work: Callable[[], T]) -> T:
    """Run `work` without waiting for a `Cache` to ask the store for each file's version.

    The cache serves the versions that it saw last, and asks meanwhile. If one has changed, the outcome of
    `work` is thrown away and it runs again, in the usual way. So the result is never stale.

    Args:
        work: Reads files, closes them, and has no effect but its result.

    Returns:
        What `work` returns.
    """
    with contextlib.suppress(WrongGuess), TaskGroup(settings().threads) as checks:
        token = guess_checks.set(checks)
        try:
            return work()
        except Exception:
            checks.wait()  # An old version may be the cause.
            raise
        finally:
            guess_checks.reset(token)
    return work()
