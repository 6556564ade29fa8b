"""What would limit a host with 64 cores on 100 Gbit/s, which is 12.5 GB/s. No such host was measured: the
table scales the cost of a GB here, with no added latency and no cap. One process meets three limits.

1. **Connections** come first. At 85 MB/s each, the link needs 147. An upload starts with 32, and can double
   that with each round of parts. A download starts with 64. The process stops at 64, which carry 5.4 GB/s,
   until `filesystems.tune(threads=160)` allows enough.
2. **The GIL** allows one second of Python in each second, so the link needs at most 0.08 s for each GB. The
   figure is all the CPU time outside the native calls that move and checksum bytes. Python runs for each
   request, not for each byte.
3. **Cores** pay for the cipher, the kernel's copy, fresh pages and the checksum. The figure is the
   CPU-seconds for a GB, times 12.5. A real network card costs more than loopback does.

Each process has connections and a GIL of its own, so a job with a process for each accelerator divides the
first two limits among them. Memory bandwidth and the store's quotas are left out.
"""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from benchmarks.checkpoints import gigabytes, ours
from benchmarks.harness import BUCKET, emulator, gpt2_tensors, gs_pointed_at, require_equal
from benchmarks.results import Bound, Result
from benchmarks.servers.nginx import FOLDER_BUCKET, running_nginx
from filesystems._base import checksum
from filesystems.http import _native
from tests.support.s3 import pointed_at

TITLE = "A fast link"
_LINK = 12.5
_CORES = 64
_COPIES = 4
_PER_REQUEST = (
    "The GIL is held to build each request, to sign it and to parse its reply's headers. The figure also "
    "counts the kernel's work of starting and waking threads, which does not hold it."
)
_WITHOUT_THE_GIL = [
    (_native.Channel, "send"),
    (_native.Channel, "receive"),
    (checksum._crc, "checksums"),
    (checksum.crc32, "iscsi"),
]


def _cpu_and_gil(call: Callable[[], Any]) -> tuple[float, float, Any]:
    """The CPU-seconds of a call, those of them in which it may have held the GIL, and its result."""
    native = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            started = time.thread_time()
            result = function(*arguments)
            native.append(time.thread_time() - started)
            return result

        return run

    with contextlib.ExitStack() as patches:
        for owner, name in _WITHOUT_THE_GIL:
            patches.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        started = time.process_time()
        result = call()
        total = time.process_time() - started
    return total, total - sum(native), result


def results() -> Iterator[Result]:
    tensors = {f"{copy}/{name}": tensor for name, tensor in gpt2_tensors().items() for copy in range(_COPIES)}
    own, size, saved = ours(tensors), gigabytes(tensors), f"gs://{BUCKET}/run"
    jobs = {
        "gs:// load": lambda: own.load(f"gs://{FOLDER_BUCKET}/run"),
        "s3:// load": lambda: own.load(f"s3://{FOLDER_BUCKET}/run"),
        "gs:// save": lambda: own.save(saved),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        emulator("--latency", "0", "--bandwidth", "1e12") as upstream,
    ):
        own.save(f"{folder}/run")
        with running_nginx(folder, upstream=upstream) as url, gs_pointed_at(url), pointed_at(url):
            for job, call in jobs.items():
                call()
                cpu, gil, found = _cpu_and_gil(call)
                require_equal(found or own.load(saved), tensors)
                del found
                yield Bound(f"{job} of {size:.0f} GB: GIL held", gil / size, 1 / _LINK, "s/GB", _PER_REQUEST)
                yield Bound(f"{job} of {size:.0f} GB: cores for 100 Gbit/s", cpu / size * _LINK, _CORES, "")
