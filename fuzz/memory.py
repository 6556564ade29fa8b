"""A cap on this process's memory, on Linux."""

import re
import resource
from pathlib import Path


def allow_only(extra_bytes):
    """From now on, growing by more than this raises `MemoryError`, even if the pages are never touched."""
    in_use = int(re.search(r"VmData:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (in_use + extra_bytes, resource.RLIM_INFINITY))


def ran_out(error):
    """Whether a `MemoryError` lies behind `error`, however it was reworded."""
    return error is not None and (isinstance(error, MemoryError) or ran_out(error.__context__))
