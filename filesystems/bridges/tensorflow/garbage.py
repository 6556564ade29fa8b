"""Keeping Python's cycle collector from deadlocking TensorFlow.

Freeing a dataset iterator waits for the iterator's threads. The collector runs on whichever thread happens to
allocate: that may be one of those threads, or one that holds a lock or fetches a block that they wait for.
"""

import _thread
import contextlib
import gc
import sys
import time
import traceback

_OLDEST = 2


class Guard:
    """A `gc` callback. A collection inside a filesystem call frees nothing: its garbage waits for another."""

    def __init__(self) -> None:
        self._kept: list[object] = []
        self._owes_full_collection = False

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        is_full = info["generation"] == _OLDEST
        if phase == "stop":
            self._kept.clear()
        elif _is_inside_filesystem():
            for generation in range(info["generation"] + 1):
                self._kept += gc.get_objects(generation)
            if is_full and not self._owes_full_collection:
                self._owes_full_collection = True
                with contextlib.suppress(RuntimeError):  # Python is exiting.
                    _thread.start_new_thread(self.make_up, ())  # Unlike `threading`, this takes no lock.
        elif is_full:
            self._owes_full_collection = False

    def make_up(self) -> None:
        while self._owes_full_collection:
            gc.collect()  # Does nothing until the collection under way has ended.
            time.sleep(0.01)


def _is_inside_filesystem() -> bool:
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    if frames[-1].f_code is Guard.make_up.__code__:
        return False
    callers = {str(frame.f_globals.get("__name__")) for frame in frames} - {__name__, "threading"}
    # No caller: a thread of TensorFlow's that is entering Python, or a new thread whose maker waits for it.
    return not callers or any(name.startswith("filesystems.") for name in callers)
