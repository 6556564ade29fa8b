"""What parts of a checkpoint cost, as the emulator counts it, and work on many small objects against gcsfs.

The small files are copied from the local disk to the bucket, each client with 128 requests in flight. nginx
takes them, since the emulator would be the limit, and logs each body for the check.
"""

import contextlib
import itertools
import json
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import filesystems as fs
import tensorferry as ferry
from benchmarks.checkpoints import ours, time_loads, time_saves
from benchmarks.harness import (
    BUCKET,
    LATENCY,
    gpt2_tensors,
    gs_pointed_at,
    medians,
    require_equal,
    simulated_gcs,
    small_tensors,
)
from benchmarks.peers.buckets import gcsfs_client
from benchmarks.results import OURS, Bound, Comparison, Result
from benchmarks.servers.nginx import FOLDER_BUCKET, running_nginx
from filesystems._api.flights import _FLIGHTS_A_THREAD
from filesystems.ops import parallel_map, settings
from filesystems_gcs.emulator import Emulator

TITLE = "Requests and many objects"
_ROOT = f"gs://{BUCKET}"
_CROWD = 128
_SPLIT = (
    "A tensor of 32 MiB or more takes over four requests on purpose. It is fetched as parallel ranges, since "
    "one large tensor must be as quick as many small ones, and four requests would leave it three streams."
)


@contextlib.contextmanager
def _threads(count: int) -> Iterator[None]:
    usual = settings().threads
    fs.tune(threads=count)
    try:
        yield
    finally:
        fs.tune(threads=usual)


def _requests() -> Iterator[Result]:
    with Emulator([BUCKET]) as emulator, mock.patch.dict(os.environ, STORAGE_EMULATOR_HOST=emulator.url):

        def cost_of(tensors: dict[str, Any], names: list[str]) -> tuple[int, float]:
            emulator.requests.clear()
            emulator.traffic.clear()
            wanted = {name: tensors[name] for name in names}
            require_equal(ferry.load(f"{_ROOT}/model", names=names), wanted)
            return emulator.requests.total(), emulator.traffic["sent"] / sum(
                each.nbytes for each in wanted.values()
            )

        tensors = gpt2_tensors()
        ferry.save(f"{_ROOT}/model", tensors)
        for label, name in [("a 9 MB tensor", "h5/mlp/c_fc/w"), ("the largest tensor, of 154 MB", "wte")]:
            requests, share = cost_of(tensors, [name])
            yield Bound(f"Requests for {label}", requests, 4, "", _SPLIT)
            yield Bound(f"Bytes fetched for {label}, over its size", share, 1.1, "x")
        tensors = small_tensors(20_000)
        ferry.save(f"{_ROOT}/model", tensors)
        yield Bound("Requests for 20,000 tensors of 4 KB", cost_of(tensors, list(tensors))[0], 40, "")


def _one_huge_tensor() -> Iterator[Result]:
    huge = np.random.default_rng(0).random((250, 1_000_000), np.float32)
    shapes = {"one": {"w": huge}, "many": {str(number): row for number, row in enumerate(huge)}}
    for verb, measure in [("Loading", time_loads), ("Saving", time_saves)]:
        one, many = (
            measure({OURS: ours(each)}, each, f"{_ROOT}/runs", 2)[0][OURS] for each in shapes.values()
        )
        yield Bound(f"{verb} one 1 GB tensor, over the time for 250 of 4 MB", one / many, 1.1, "x")


def _listing(url: str) -> Iterator[Result]:
    names = sorted(f"ck-{number}.{'data' if number % 2 else 'index'}" for number in range(20_000))
    with _threads(256):
        parallel_map(lambda name: fs.write_bytes(f"{_ROOT}/keys/{name}", b""), names)
    gcsfs = gcsfs_client(url)

    def finds(wanted: list[str]) -> Any:
        def check(_: str, found: list[str]) -> None:
            if sorted(path.rpartition("/")[2] for path in found) != wanted:
                raise AssertionError("A contender's listing is wrong")

        return check

    listers = {OURS: lambda: fs.listdir(f"{_ROOT}/keys"), "gcsfs": lambda: gcsfs.ls(f"{BUCKET}/keys")}
    yield Comparison("List 20,000 keys", medians(listers, rounds=3, after=finds(names)))
    pattern = f"{BUCKET}/keys/ck-77*.index"
    matches = [name for name in names if name.startswith("ck-77") and name.endswith(".index")]
    globbers = {OURS: lambda: fs.glob(f"gs://{pattern}"), "gcsfs": lambda: gcsfs.glob(pattern)}
    yield Comparison("Glob `ck-77*.index` among them", medians(globbers, rounds=3, after=finds(matches)))


def _uploads_in(log: Path) -> dict[str, str]:
    """Each name and its content, from the multipart bodies in nginx's log."""
    bodies = (json.loads(line).splitlines() for line in log.read_text().splitlines())
    return {json.loads(lines[3])["name"]: lines[-2] for lines in bodies}


def _small_files() -> Iterator[Result]:
    contents = {f"copy/{number % 50}/{number}": secrets.token_hex(2048) for number in range(5000)}
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as empty:
        for name, text in contents.items():
            fs.write_bytes(Path(scratch, name), text.encode(), durable=False)
        source, target, log = f"{scratch}/copy/", f"gs://{FOLDER_BUCKET}/copy", Path(scratch, "log")

        def check(*_: object) -> None:
            time.sleep(0.1)  # nginx logs a request after it has answered.
            if _uploads_in(log) != contents:
                raise AssertionError("A contender's copy differs")
            log.write_bytes(b"")

        server = running_nginx(empty, latency=LATENCY, lists=True, upload_log=str(log))
        with server as url, gs_pointed_at(url), _threads(_CROWD // _FLIGHTS_A_THREAD):
            gcsfs = gcsfs_client(url, _CROWD)
            copiers = {
                OURS: lambda: fs.copytree(source, target),
                "gcsfs": lambda: gcsfs.put(source, target, recursive=True, batch_size=_CROWD),
            }
            seconds = medians(copiers, rounds=3, after=check)
        yield Comparison("Copy 5,000 files of 4 KB", seconds, {"gcsfs": 1})


def results() -> Iterator[Result]:
    yield from itertools.chain(_requests(), _small_files())
    with simulated_gcs() as url:
        yield from itertools.chain(_one_huge_tensor(), _listing(url))
