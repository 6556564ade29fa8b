"""Every contender loads the same safetensors file from nginx, with no added latency and no cap, so the limit
is CPU. Run:ai Model Streamer has its default settings; the other peers move 16 MiB at a time.

The saves go to MinIO, behind a loopback proxy that adds the latency and the cap. MinIO hashes and stores
every byte on the same cores, so their time mostly measures the server.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.checkpoints import Tensors, ours, speed_and_cpu, time_calls, time_saves
from benchmarks.harness import gpt2_tensors, serving
from benchmarks.peers import s3_clients
from benchmarks.results import OURS, Result
from benchmarks.servers.nginx import FOLDER_BUCKET, running_nginx
from tests.support.s3 import pointed_at, running_minio

TITLE = "Simulated S3"
_NAME = "model.safetensors"
_PEER = "Run:ai"


def _loads(tensors: Tensors, folder: str) -> Iterator[Result]:
    own, root = ours(tensors, name=_NAME), f"s3://{FOLDER_BUCKET}/run"
    own.save(f"{folder}/run")
    with running_nginx(folder) as url, pointed_at(url):
        loads = {
            OURS: partial(own.load, root),
            _PEER: partial(s3_clients.stream_with_runai, f"{root}/{_NAME}"),
        }
        for name, library in s3_clients.libraries(tensors, url, FOLDER_BUCKET).items():
            loads[name] = partial(library.load, root)
        yield from speed_and_cpu("s3:// load", tensors, time_calls(loads, tensors, rounds=5), _PEER, 1.8)


def _saves(tensors: Tensors, folder: str) -> Iterator[Result]:
    with (
        running_minio(Path(folder)) as server,
        serving("benchmarks.servers.throttle", server.url.rpartition(":")[2]) as throttled,
        tempfile.TemporaryDirectory() as empty,
        running_nginx(empty, upstream=throttled) as url,
        pointed_at(url),
    ):
        bucket = server.new_bucket()
        libraries = {OURS: ours(tensors, name=_NAME)} | s3_clients.libraries(tensors, url, bucket)
        saves = time_saves(libraries, tensors, f"s3://{bucket}/runs", rounds=2)
        yield from speed_and_cpu("s3:// save", tensors, saves)


def results() -> Iterator[Result]:
    tensors = gpt2_tensors()
    for measure in (_loads, _saves):
        with tempfile.TemporaryDirectory() as folder:
            yield from measure(tensors, folder)
