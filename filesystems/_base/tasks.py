"""Running the tasks of a transfer on threads.

There is no thread pool. Each `TaskGroup` starts its own threads, up to a limit for the whole process. A group
that cannot start any runs its tasks on the calling thread. So nested transfers cannot deadlock, and a forked
child inherits no queue of work.
"""

import functools
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from types import TracebackType
from typing import Any, NamedTuple, Self, TypeVar

from filesystems._base import cancellation
from filesystems._base.interrupts import MOMENT, SIGNAL_POLL, count_interrupts
from filesystems._base.settings import settings

T = TypeVar("T")
R = TypeVar("R")

_INTERRUPT_GRACE = 1.0
"""The seconds that tasks get to stop after Ctrl-C."""
_inherited: list[ContextVar[Any]] = []


def inherited(variable: ContextVar[T]) -> ContextVar[T]:
    """Give the threads of each `TaskGroup` the value that `variable` had where the group was made."""
    _inherited.append(variable)
    return variable


class Job(NamedTuple):
    """A task, with the memory that it needs."""

    run: Callable[[], object]
    cost: int = 0
    """The size in bytes of the buffers that the task holds until it ends."""


class _Allowance:
    """Keeps the number of worker threads in the process within `settings().threads`."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._taken = 0
        self._lock = threading.Lock()

    def room(self) -> int:
        return settings().threads - self._taken

    def take(self, limit: int) -> bool:
        """Only a worker calls this, since Ctrl-C on the main thread could lose the place for good."""
        with self._lock:
            granted = self._taken < limit
            self._taken += granted
            return granted

    def give_back(self) -> None:
        with self._lock:
            self._taken -= 1


_allowance = _Allowance()
os.register_at_fork(after_in_child=_allowance.reset)


def _start_threads(work: Callable[[], None], count: int) -> int:
    """Run `work` on `count` new threads of the allowance, and return how many of them could not be had.

    Each thread first starts two others. A start waits for the GIL twice, which beside a busy thread takes
    10 ms, and this way those waits overlap.
    """
    outcomes: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def fail(share: int) -> None:
        for _ in range(share):
            outcomes.put(False)

    def start(share: int) -> None:
        try:
            threading.Thread(target=run, args=[share], name="filesystems-transfer", daemon=True).start()
        except RuntimeError:  # The interpreter is exiting, or the system has no thread to give.
            fail(share)

    def run(share: int) -> None:
        if not _allowance.take(limit):
            fail(share)
            return
        for half in filter(None, [share // 2, (share - 1) // 2]):
            start(half)
        outcomes.put(True)
        work()

    limit = settings().threads
    start(count)
    return sum(not outcomes.get() for _ in range(count))


class TaskGroup:
    """Tasks that run on at most `width` threads, and succeed or fail together.

    The first error cancels the other tasks, and is raised by the next call that submits or waits. The end of
    a `with` block waits for all the tasks.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self._scope = cancellation.Scope()
        self._context = [(variable, variable.get()) for variable in _inherited]
        self._queue: deque[Job] = deque()
        # Ctrl-C can land inside a condition's own `with`, which is Python, and leave the lock held.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._workers = 0
        self._pending = 0
        self._pending_cost = 0
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self.wait()
        except BaseException as failure:
            error = failure
            raise
        finally:
            if error is not None:
                self.cancel(patient=not isinstance(error, KeyboardInterrupt))

    def submit(self, task: Callable[[], object]) -> None:
        """Start one task."""
        self.submit_all([Job(task)])

    def submit_all(self, jobs: Iterable[Job]) -> None:
        """Start several jobs, which is quicker than one by one."""
        waiting = deque(jobs)
        while waiting:
            with self._lock:
                self._raise_failure()
                self._start_workers(min(len(waiting), self._width - self._workers))
                if self._workers:
                    self._pending_cost += sum(job.cost for job in waiting)
                    self._pending += len(waiting)
                    self._queue += waiting
                    return
            waiting.popleft().run()

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Use the group up on one call for each item, and return the results in order."""
        if len(items) <= 1 or self._width == 1:
            return [function(item) for item in items]
        results: dict[int, R] = {}

        def run(index: int) -> None:
            results[index] = function(items[index])

        with self:
            self.submit_all(Job(functools.partial(run, index)) for index in range(len(items)))
        return [results[index] for index in range(len(items))]

    def widen(self, most: int) -> None:
        """Allow one more thread, if the width is below `most`."""
        with self._lock:
            self._width += self._width < most
            self._start_workers(min(len(self._queue), self._width - self._workers))

    def unfinished(self) -> int:
        """The tasks that run or wait to. Like the calls that wait, this raises the first error."""
        self._raise_failure()
        return self._pending

    def wait(self) -> None:
        """Block until every task has ended."""
        self._wait_until(lambda: self._pending == 0)

    def wait_for_cost(self, most: int) -> None:
        """Block until the unfinished tasks hold at most this many bytes."""
        self._wait_until(lambda: self._pending_cost <= max(most, 0))

    def cancel(self, *, patient: bool = True) -> None:
        """Stop the tasks, and wait until none uses its buffers. Unless `patient`, wait a second at most."""
        self._scope.cancel()
        grace = MOMENT if count_interrupts(sys.exception()) > 1 else _INTERRUPT_GRACE
        with self._lock:
            self._changed.wait_for(lambda: self._pending == 0, None if patient else grace)

    def abandon(self) -> None:
        """Stop the tasks without waiting. This is safe only if nothing else will use their buffers."""
        self._scope.cancel()

    def _wait_until(self, done: Callable[[], bool]) -> None:
        with cancellation.on_cancel(self._scope.cancel), self._lock:
            while not self._changed.wait_for(lambda: done() or self._error is not None, SIGNAL_POLL):
                pass
            self._raise_failure()

    def _raise_failure(self) -> None:
        if self._error is not None:
            raise self._error

    def _start_workers(self, count: int) -> None:
        """The caller holds the lock, so no worker begins a task that would delay the start of the others."""
        if count > 0 and (count := min(count, _allowance.room())) > 0:
            self._workers += count
            self._workers -= _start_threads(self._work, count)

    def _work(self) -> None:
        for variable, value in self._context:
            variable.set(value)
        with cancellation.within(self._scope):
            while self._run_next():
                pass

    def _run_next(self) -> bool:
        with self._lock:
            if not self._queue:
                self._workers -= 1
                _allowance.give_back()
                return False
            task, cost = self._queue.popleft()
        try:
            cancellation.check_cancelled()
            task()
        except BaseException as error:
            with self._lock:
                self._error = self._error or error
            self._scope.cancel()
        del task  # Free its buffers before waking a thread that waits for that memory.
        with self._lock:
            self._pending -= 1
            self._pending_cost -= cost
            if cost or not self._pending or self._error is not None:  # Nothing else is waited for.
                self._changed.notify_all()
        return True


def parallel_map(function: Callable[[T], R], items: Iterable[T], width: int | None = None) -> list[R]:
    """Call `function` on each item, on threads. The first error cancels the other calls, and is raised.

    Args:
        function: Takes one item.
        items: The inputs. They are all taken before the first call.
        width: The most calls at a time. The default is `settings().threads`.

    Returns:
        The results, in the order of `items`.

    Example:
        >>> parallel_map(len, ["a", "bc"])
        [1, 2]
    """
    inputs = list(items)
    if len(inputs) <= 1:
        return [function(item) for item in inputs]
    return TaskGroup(width or settings().threads).map(function, inputs)
