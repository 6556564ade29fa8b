"""What the benchmarks share: the tensors, the simulated bucket, and timing contenders in turn."""

import contextlib
import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import numpy as np

from tensorferry.dtypes import Array

BUCKET = "bench"
LATENCY = 0.04
BANDWIDTH = 85e6


def gpt2_tensors() -> dict[str, Array]:
    """Random float32 tensors with the shapes of GPT-2's: 146 of them, 498 MB."""
    block = {
        "ln_1": (768,),
        "attn/c_attn": (768, 2304),
        "attn/c_proj": (768, 768),
        "ln_2": (768,),
        "mlp/c_fc": (768, 3072),
        "mlp/c_proj": (3072, 768),
    }
    shapes: dict[str, tuple[int, ...]] = {"wte": (50257, 768), "wpe": (1024, 768)}
    for layer in range(12):
        for name, shape in block.items():
            shapes[f"h{layer}/{name}/w"], shapes[f"h{layer}/{name}/b"] = shape, shape[-1:]
    dice = np.random.default_rng(0)
    return {name: dice.random(shape, np.float32) for name, shape in shapes.items()}


def require_equal(found: Mapping[str, Any], wanted: Mapping[str, Array]) -> None:
    if found.keys() != wanted.keys() or not all(np.array_equal(found[name], wanted[name]) for name in wanted):
        raise AssertionError("A contender's tensors differ from the originals")


@contextlib.contextmanager
def simulated_gcs(*options: str) -> Iterator[str]:
    """The URL of an emulator in its own process, at 40 ms and 85 MB/s a connection. `gs://` points at it."""
    limits = ["--latency", str(LATENCY), "--bandwidth", str(BANDWIDTH)]
    command = [sys.executable, "-m", "tensorferry", "emulator", "--bucket", BUCKET, *limits, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout is not None
            url = server.stdout.readline().strip()
            if not url:
                raise RuntimeError("The emulator did not start")
            with mock.patch.dict(os.environ, STORAGE_EMULATOR_HOST=url, TENSORSTORE_GCS_HTTP_URL=url):
                yield url
        finally:
            server.terminate()


def medians(
    contenders: Mapping[str, Callable[[], Any]],
    *,
    rounds: int = 5,
    after: Callable[[str, Any], object] = lambda name, result: None,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Each contender's median seconds. They take turns, after one round to warm up.

    `after(name, result)` is not timed: it checks the result and cleans up.
    """
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, run in contenders.items():
            gc.collect()
            start = clock()
            result = run()
            seconds[name].append(clock() - start)
            after(name, result)
            del result
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}
