"""The threads of one file's transfer."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator

from filesystems._base.settings import settings
from filesystems._base.tasks import TaskGroup
from filesystems.ops import Tuning
from filesystems.transfer.link import LARGE
from filesystems.transfer.width import Growth

_STREAMS_A_CORE = 8
"""At a bucket's 85 MB/s each, these take about half of the core."""


class Streams(TaskGroup):
    """Starts with `Tuning.streams` threads, and adds more while the link and the cores keep up."""

    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning.streams)
        self._growth = Growth(tuning.streams) if tuning.widens else None

    @contextlib.contextmanager
    def moving(self, size: int) -> Iterator[None]:
        """Wraps the calls for one range or part, whose speed tells whether the link has room."""
        began = time.perf_counter()
        yield
        if self._growth and size >= LARGE and self._growth.has_room(size / (time.perf_counter() - began)):
            self.widen(min(_STREAMS_A_CORE * _cores(), settings().threads))


def for_a_download(tuning: Tuning) -> Tuning:
    """Most downloads are over in one round of ranges, too soon to widen. So they start twice as wide."""
    if not tuning.widens:
        return tuning
    return dataclasses.replace(
        tuning, streams=max(min(2 * tuning.streams, settings().threads), tuning.streams)
    )


def for_a_disk(tuning: Tuning) -> Tuning:
    """For bytes that come from a local disk, where more threads than cores only get in each other's way."""
    return dataclasses.replace(tuning, streams=min(max(_cores(), 2), 16, tuning.streams))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
