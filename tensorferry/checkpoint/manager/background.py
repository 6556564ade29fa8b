"""Work that goes on after the call that started it, and that no exit or fork may lose or repeat."""

import atexit
import concurrent.futures.thread  # noqa: F401  (boto3 needs it, and it cannot be imported once exit has begun)
import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Callable


def spawn(work: Callable[[], None], *, name: str, daemon: bool) -> None:
    try:
        threading.Thread(target=work, name=name, daemon=daemon).start()
    except RuntimeError:  # The interpreter is exiting, or the system has no thread to give.
        work()


class Job:
    """Its thread is no daemon, so it ends before any exit handler takes away what it needs."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.done = threading.Event()
        self.error: BaseException | None = None
        self._work = [work]
        spawn(self._run, name="tensorferry-save", daemon=False)

    def _run(self) -> None:
        try:
            self._work.pop()()  # So the snapshot is freed before the next one is taken.
        except BaseException as error:
            self.error = error
        self.done.set()


class _Exit:
    """Closes the managers that are still open at exit, and makes a failure the status of the process.

    An exit handler cannot set the status, except by cutting the others short. But `atexit` holds the only
    reference to this one, and drops it when all have run.
    """

    def __init__(self) -> None:
        self._has_failed = False

    def __call__(self) -> None:
        self._has_failed = not _close_all()

    def __del__(self) -> None:
        _exit_unless(_close_all() and not self._has_failed)  # A later handler may have begun a save.


_unclosed: dict[Callable[[], None], None] = {}
atexit.register(_Exit())
os.register_at_fork(after_in_child=_unclosed.clear)


def close_at_exit(close: Callable[[], None]) -> None:
    multiprocessing = sys.modules.get("multiprocessing")
    if not _unclosed and multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        # Its forked workers run no `atexit` handler.
        Finalize(None, lambda: _exit_unless(_close_all()), exitpriority=0)
    _unclosed[close] = None


def closed(close: Callable[[], None]) -> None:
    _unclosed.pop(close, None)


def _close_all() -> bool:
    failed = False
    while _unclosed:
        close, _ = _unclosed.popitem()
        try:
            close()
        except BaseException as error:
            failed = True
            print("tensorferry: a checkpoint was not saved before exit", file=sys.stderr)
            traceback.print_exc()
            error.__traceback__ = None  # Its frames lead to `_Exit`, which nothing else may keep alive.
    return not failed


def _exit_unless(succeeded: bool) -> None:
    if not succeeded:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()
        os._exit(1)
