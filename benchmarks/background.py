"""How long a background save pauses training, against a plain copy of the same arrays.

    python -m benchmarks.background

Each save is waited for, loaded and compared before the next contender starts, outside the timing.
"""

import argparse
import itertools
import tempfile

from rich.console import Console
from rich.table import Column, Table

import tensorferry as ferry
from benchmarks import harness

TARGET = 1.2
FRAMEWORKS = ("numpy", "torch", "jax")


def _state_and_copier(framework, tensors):
    """The tensors as the framework's arrays, and its plainest way to copy one."""
    if framework == "torch":
        import torch

        return {name: torch.from_numpy(array) for name, array in tensors.items()}, torch.clone
    if framework == "jax":
        import jax.numpy as jnp

        state = {name: jnp.array(array).block_until_ready() for name, array in tensors.items()}
        return state, lambda array: array.copy().block_until_ready()
    return tensors, lambda array: array.copy()


def _compare(folder, framework, tensors, rounds):
    state, copy = _state_and_copier(framework, tensors)
    steps = itertools.count()
    with ferry.CheckpointManager(f"{folder}/{framework}", keep=1) as run:

        def check(name, result):
            if name != "copy":
                harness.require_equal(run.restore(framework="numpy").state, tensors)

        contenders = {
            "copy": lambda: {name: copy(array) for name, array in state.items()},
            "background": lambda: run.save(next(steps), state, wait=False),
            "blocking": lambda: run.save(next(steps), state),
        }
        return harness.medians(contenders, rounds=rounds, after=check)


def measure(frameworks=FRAMEWORKS, rounds=5, tensors=None):
    """`{store: {framework: {contender: seconds}}}`, for GPT-2's tensors unless others are given."""
    tensors = tensors or harness.gpt2_tensors()
    with tempfile.TemporaryDirectory() as local, harness.simulated_gcs():
        return {
            store: {framework: _compare(folder, framework, tensors, rounds) for framework in frameworks}
            for store, folder in {"local": local, "emulated GCS": f"gs://{harness.BUCKET}"}.items()
        }


def ratio(seconds):
    """The pause over the copy: less is better."""
    return seconds["background"] / seconds["copy"]


def table(results):
    titles = ["copy, ms", "pause, ms", "blocking save, ms", f"pause / copy (target {TARGET})"]
    rows = Table("store", "arrays", *(Column(title, justify="right") for title in titles))
    for store, by_framework in results.items():
        for framework, seconds in by_framework.items():
            times = [f"{1e3 * each:.0f}" for each in seconds.values()]
            rows.add_row(store, framework, *times, f"{ratio(seconds):.2f}")
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--rounds", type=int, default=5)
    Console().print(table(measure(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
