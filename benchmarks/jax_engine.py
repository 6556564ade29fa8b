"""Warm calls on the JAX engine against TensorFlow's session, and the time that compiling takes.

    python -m benchmarks.jax_engine [MODEL ...]

Both have their default settings and take turns in one process. A call starts from NumPy inputs and ends with
NumPy outputs. It needs the corpus.
"""

import argparse
import functools
import statistics
import tempfile
import time

import numpy as np
from rich.console import Console
from rich.table import Column, Table

import tensorferry as ferry
from benchmarks.harness import medians
from benchmarks.predictor import RUNTIMES
from tests.savedmodel import keras_models
from tests.savedmodel.test_corpus import recorded
from tests.support import corpus

MODELS = ("basic_pitch", "unisim_retsim", "mobilenet_v2", "lstm")

_TOLERANCE = 1e-2
"""Of the largest output. Only a guard against timing a wrong answer."""
_TURN_SECONDS = 0.3


def _mobilenet_v2(keras, rng):
    model = keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    return model, rng.uniform(-1, 1, (1, 224, 224, 3)).astype(np.float32)


def _lstm(keras, rng):
    model = keras.Sequential([keras.Input((100, 64)), keras.layers.LSTM(128), keras.layers.Dense(10)])
    return model, rng.standard_normal((8, 100, 64), np.float32)


_KERAS = {"mobilenet_v2": _mobilenet_v2, "lstm": _lstm}


def _prepared(name, scratch):
    """The model's folder, its signature's name, and inputs."""
    if name in _KERAS:
        export = keras_models.export(name, f"{scratch}/{name}", _KERAS)
        return export.folder, "serving_default", {"x": export.inputs}
    case = corpus.ROOT / "savedmodels" / name
    return case / "model", corpus.answers(case)["signature"], recorded(case, "inputs")


def _timed(call):
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def _repeat(call, times):
    for _ in range(times):
        call()


def _compare(folder, signature, inputs, rounds):
    ours = ferry.load_saved_model(folder, engine="jax").signatures[signature]
    theirs = RUNTIMES["TensorFlow"](folder, ["serve"], signature)
    calls = {
        "jax": lambda: {key: np.asarray(value) for key, value in ours(**inputs).items()},
        "tensorflow": lambda: theirs(inputs),
    }
    outputs, first_call = _timed(calls["jax"])
    for key, expected in calls["tensorflow"]().items():
        np.testing.assert_allclose(outputs[key], expected, rtol=0, atol=_TOLERANCE * np.abs(expected).max())
    times = max(1, round(_TURN_SECONDS / _timed(calls["tensorflow"])[1]))
    turns = medians(
        {name: functools.partial(_repeat, call, times) for name, call in calls.items()}, rounds=rounds
    )
    warm = {name: seconds / times for name, seconds in turns.items()}
    return {"warm_seconds": warm, "compile_seconds": first_call - warm["jax"]}


def measure(models=MODELS, rounds=7):
    """`{model: {"warm_seconds": {"jax": ..., "tensorflow": ...}, "compile_seconds": ...}}`."""
    with tempfile.TemporaryDirectory() as scratch:
        return {name: _compare(*_prepared(name, scratch), rounds) for name in models}


def ratio(figures):
    """Our time over TensorFlow's: less is better."""
    return figures["warm_seconds"]["jax"] / figures["warm_seconds"]["tensorflow"]


def table(results):
    titles = ("jax, ms", "tensorflow, ms", "ratio", "compiling, s")
    rows = Table("model", *(Column(title, justify="right") for title in titles))
    for name, figures in results.items():
        warm = [f"{seconds * 1e3:.2f}" for seconds in figures["warm_seconds"].values()]
        rows.add_row(name, *warm, f"{ratio(figures):.2f}", f"{figures['compile_seconds']:.1f}")
    mean = statistics.geometric_mean(map(ratio, results.values()))
    rows.add_row("geometric mean", "", "", f"{mean:.2f}", "", style="bold")
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS, help="mobilenet_v2, lstm, or corpus models")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each runtime")
    Console().print(table(measure(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
