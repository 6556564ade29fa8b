"""A caller's limit on the unwanted bytes that a download fetches in order to save requests."""

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar

from filesystems._base.tasks import inherited

gap_limit: ContextVar[int] = inherited(ContextVar("gap limit", default=sys.maxsize))


@contextlib.contextmanager
def limit_gaps(most_bytes: int) -> Iterator[None]:
    """Within the block, fetch fewer unwanted bytes at the price of more requests.

    This holds for the calling thread, and for the calls that it makes through `parallel_map`.

    Args:
        most_bytes: Ranges that are further apart do not share a request, whatever `Tuning.merge_gap` says.
    """
    token = gap_limit.set(most_bytes)
    try:
        yield
    finally:
        gap_limit.reset(token)
