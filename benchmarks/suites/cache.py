"""A checkpoint in the simulated bucket, loaded through a full `Cache`, against the same one on the disk.

The page cache is warm for both. A cached load asks the bucket for the versions of the index and the shard
while it reads them from the cache. A bucket with no latency shows the cost of the cache alone. The first load
through an empty cache is compared with one without a cache.
"""

import itertools
import os
import tempfile
from collections.abc import Iterator

import filesystems as fs
from benchmarks.checkpoints import Library, Tensors, ours, time_loads
from benchmarks.harness import BUCKET, gpt2_tensors, simulated_gcs
from benchmarks.results import OURS, Comparison, Result

TITLE = "Cache"
_ROOT = f"gs://{BUCKET}/runs"
_ROUNDS = 15
_LOCAL = "local disk"
_UNCACHED = "no cache"


def _through(caches: Iterator[fs.Cache | None], library: Library) -> Library:
    """Each load goes through the next of `caches`."""

    def load(folder: str) -> Tensors:
        cache = next(caches)
        fs.configure("gs", layers=[cache] if cache else [])
        return library.load(folder)

    return Library(library.save, load)


def _cached_and_local(tensors: Tensors, *bucket_options: str) -> dict[str, float]:
    plain = ours(tensors)
    with simulated_gcs(*bucket_options), tempfile.TemporaryDirectory() as scratch:
        cached = _through(itertools.repeat(fs.Cache(f"{scratch}/cache", max_bytes=1e9)), plain)
        local = Library(lambda _: plain.save(scratch), lambda _: plain.load(scratch))
        return time_loads({OURS: cached, _LOCAL: local}, tensors, _ROOT, _ROUNDS, settle=os.sync)[0]


def _first_and_uncached(tensors: Tensors) -> dict[str, float]:
    plain = ours(tensors)
    with simulated_gcs(), tempfile.TemporaryDirectory() as scratch:
        empty = (fs.Cache(f"{scratch}/{number}", max_bytes=1e9) for number in itertools.count())
        libraries = {OURS: _through(empty, plain), _UNCACHED: _through(itertools.repeat(None), plain)}
        return time_loads(libraries, tensors, _ROOT, rounds=3)[0]


def results() -> Iterator[Result]:
    tensors, target = gpt2_tensors(), {_LOCAL: 1 / 1.2}
    yield Comparison("Cached gs:// load, 498 MB", _cached_and_local(tensors), target)
    loads = _cached_and_local(tensors, "--latency", "0")
    yield Comparison("Cached gs:// load, 498 MB, no latency", loads, target)
    yield Comparison("First gs:// load into a cache, 498 MB", _first_and_uncached(tensors))
