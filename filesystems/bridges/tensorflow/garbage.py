"""Keeping Python's cycle collector from deadlocking TensorFlow.

Freeing a dataset iterator waits for the iterator's threads. The collector runs on whichever thread happens to
allocate: that may be one of those threads, or one that holds a lock or fetches a block that they wait for.
"""

import _thread
import contextlib
import gc
import sys
import traceback

_OLDEST = 2


class Guard:
    """A `gc` callback. A collection inside a filesystem call frees nothing: its garbage waits for another."""

    def __init__(self) -> None:
        self._kept: list[object] = []

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            if _is_inside_filesystem():
                for generation in range(info["generation"] + 1):
                    self._kept += gc.get_objects(generation)
        elif self._kept:
            self._kept.clear()
            if info["generation"] == _OLDEST:
                with contextlib.suppress(RuntimeError):  # Python is exiting.
                    _thread.start_new_thread(_collect, ())  # Unlike `threading`, this takes no lock.


def _collect() -> None:
    gc.collect()


def _is_inside_filesystem() -> bool:
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    if frames[-1].f_code is _collect.__code__:
        return False
    callers = {str(frame.f_globals.get("__name__")) for frame in frames} - {__name__, "threading"}
    # No caller: a thread of TensorFlow's that is entering Python, or a new thread whose maker waits for it.
    return not callers or any(name.startswith("filesystems.") for name in callers)
