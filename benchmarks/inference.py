"""SavedModels against TensorFlow's session: time and memory to a first prediction, and warm calls.

    python -m benchmarks.inference [MODEL ...]

Each runtime has its default settings and a fresh process, so that neither's idle threads slow the other. They
take turns, and each figure is the median of the rounds. It needs Linux and the corpus.
"""

import argparse
import compileall
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from benchmarks.predictor import RUNTIMES
from tests.support import corpus, loopback

MODELS = ("mlnet_cifar", "guesslang", "unisim_retsim", "basic_pitch")

_FIGURES = {
    "start_seconds": ("first prediction, s", 1),
    "peak_bytes": ("peak memory, MiB", 2**-20),
    "warm_seconds": ("warm call, ms", 1e3),
    "warm_cpu_seconds": ("warm call, CPU ms", 1e3),
}


def _compile_sources():
    """As an install does, so that neither runtime is timed compiling itself."""
    for package in ("tensorferry", "filesystems", "filesystems_local"):
        compileall.compile_dir(Path(importlib.util.find_spec(package).origin).parent, quiet=1)


def _run_process(runtime, model, seconds):
    folder = corpus.ROOT.resolve() / "savedmodels" / model
    command = [sys.executable, "-m", "benchmarks.predictor", runtime, str(folder), str(seconds)]
    started = time.monotonic()
    process = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    if process.returncode:
        raise RuntimeError(f"{runtime} failed on {model}:\n{process.stderr}")
    figures = json.loads(process.stdout)
    return figures | {"start_seconds": figures["predicted_at"] - started}


def _compare(model, rounds, seconds):
    runs = [{runtime: _run_process(runtime, model, seconds) for runtime in RUNTIMES} for _ in range(rounds)]
    return {
        figure: {runtime: statistics.median(run[runtime][figure] for run in runs) for runtime in RUNTIMES}
        for figure in _FIGURES
    }


def measure(models=MODELS, rounds=3, seconds=2.0):
    """`{model: {figure: {runtime: value}}}`. Each process makes warm calls for `seconds`."""
    _compile_sources()
    return {model: _compare(model, rounds, seconds) for model in models}


def ratio(values):
    """Ours over TensorFlow's: less is better."""
    return values["tensorferry"] / values["tensorflow"]


def table(results):
    numbers = [Column(title, justify="right") for title in [*RUNTIMES, "ratio"]]
    rows = Table("figure", "model", *numbers)
    for figure, (title, scale) in _FIGURES.items():
        for model, figures in results.items():
            values = [f"{figures[figure][runtime] * scale:.2f}" for runtime in RUNTIMES]
            rows.add_row(title, model, *values, f"{ratio(figures[figure]):.3f}")
        mean = statistics.geometric_mean(ratio(figures[figure]) for figures in results.values())
        rows.add_row(title, "geometric mean", "", "", f"{mean:.3f}", style="bold", end_section=True)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS, help="names of corpus models")
    parser.add_argument("--rounds", type=int, default=3, help="fresh processes for each model and runtime")
    parser.add_argument("--seconds", type=float, default=2.0, help="of warm calls in each process")
    loopback.confine()
    Console().print(table(measure(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
