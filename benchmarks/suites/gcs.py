"""Checkpoints in a simulated bucket. nginx serves the loads from files. For the saves it ends TLS, and passes
each request to our emulator.

TensorStore keeps each tensor as an uncompressed zarr array in chunks of up to 16 MiB, with 64 connections,
and is told the metadata so that it neither reads nor writes any. The others move one safetensors file. gcsfs
loads it as 16 MiB ranges at once, and `gcsfs.open` is the plain way. The busy thread counts in a Python loop,
so it always wants the GIL and takes a core.
"""

import dataclasses
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.numpy

from benchmarks.checkpoints import Library, Tensors, ours, speed_and_cpu, time_calls, time_saves
from benchmarks.harness import BANDWIDTH, BUCKET, LATENCY, emulator, gpt2_tensors, gs_pointed_at
from benchmarks.peers import buckets
from benchmarks.results import OURS, Bound, Result
from benchmarks.servers.nginx import FOLDER_BUCKET, running_nginx

TITLE = "Simulated GCS"
_ROUNDS = 5
_PEER = "TensorStore"
_BUSY = "beside a busy thread"
_ROUND_TRIPS = (
    "We make round trips of 40 ms that TensorStore, told its metadata, does not. A load first reads the "
    "index. A save looks at what it replaces, composes its parts and commits the index, which is what makes "
    "it atomic. Also, the server needs more CPU time than we do, on the same cores, and that cost is the "
    "same for every client."
)


def _beside_a_busy_thread(call: Callable[[str], Any], folder: str) -> Any:
    done = False

    def count() -> None:
        number = 0
        while not done:
            number += 1

    thread = threading.Thread(target=count)
    thread.start()
    try:
        return call(folder)
    finally:
        done = True
        thread.join()


def _rows(verb: str, tensors: Tensors, measured: Any, speed: float, cpu: float) -> Iterator[Result]:
    busy, _ = (figures.pop(_BUSY) for figures in measured)
    clock, processor = speed_and_cpu(f"gs:// {verb}", tensors, measured, _PEER, speed, cpu)
    yield from (dataclasses.replace(clock, if_missed=_ROUND_TRIPS), processor)
    yield Bound(
        f"A {verb} beside a busy Python thread, over the same alone", busy / measured[0][OURS], 2, "x"
    )


def results() -> Iterator[Result]:
    tensors = gpt2_tensors()
    own = ours(tensors)
    with tempfile.TemporaryDirectory() as folder, emulator() as upstream:
        libraries = {
            OURS: own,
            _BUSY: Library(partial(_beside_a_busy_thread, own.save), own.load),
            _PEER: buckets.tensorstore(tensors),
        }
        own.save(f"{folder}/run")
        libraries[_PEER].save(f"file://{folder}/run")
        safetensors.numpy.save_file(tensors, Path(folder, "run", "model.safetensors"))
        with (
            running_nginx(folder, latency=LATENCY, bandwidth=BANDWIDTH, upstream=upstream) as url,
            gs_pointed_at(url),
        ):
            gcsfs = buckets.gcsfs_client(url)
            libraries["gcsfs.open"] = buckets.fsspec_open(tensors, gcsfs)
            loaders = {name: library.load for name, library in libraries.items()}
            loaders[_BUSY] = partial(_beside_a_busy_thread, own.load)
            loaders["gcsfs"] = buckets.fsspec_parallel(tensors, gcsfs).load
            loads = {name: partial(load, f"gs://{FOLDER_BUCKET}/run") for name, load in loaders.items()}
            yield from _rows("load", tensors, time_calls(loads, tensors, _ROUNDS), 1.5, 2)
            saves = time_saves(libraries, tensors, f"gs://{BUCKET}/runs", _ROUNDS)
            yield from _rows("save", tensors, saves, 1.3, 1.2)
