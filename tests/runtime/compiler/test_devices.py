"""Several CPU devices exist only in a process that asks for them before JAX starts."""

import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import tensorferry as ferry
from tensorferry.runtime import execute
from tensorferry.runtime.compiler import PureGraph
from tests.runtime.graphs import graph, node
from tests.runtime.ops.on_jax import execute_compiled

W = np.arange(9, dtype=np.float32).reshape(3, 3) - 4
SCRIPT = """
import json, sys
import jax, numpy as np
import tensorferry as ferry

def described(array):
    shards = sorted((shard.device.id, len(shard.data)) for shard in array.addressable_shards)
    return {"shards": shards, "values": array.tolist()}

def load(device):
    return ferry.load_saved_model(sys.argv[1], engine="jax", device=device).signatures["f"]

x = np.arange(24, dtype=np.float32).reshape(8, 3)
one, three = load(jax.devices()[2]), load(jax.devices()[1:])
function, params = three.pure()
results = {
    "one": one(x=x)["y"],
    "even": three(x=x[:6])["y"],
    "uneven": three(x=x)["y"],
    "params": params["w"],
    "pure": jax.jit(function)(params, x=x)["y"],
}
print(json.dumps({name: described(array) for name, array in results.items()}))
"""


@pytest.fixture(scope="module")
def folder(tf, export):
    w = tf.Variable(W, name="w")
    centred = lambda x: {"y": x @ w - tf.reduce_max(x, 0)}  # noqa: E731
    return export({"w": w}, f=(centred, tf.TensorSpec([None, 3], tf.float32, "x")))


def test_a_model_is_placed_and_a_batch_is_split(folder):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    results = json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, folder], env=environment))
    assert {name: result["shards"] for name, result in results.items()} == {
        "one": [[2, 8]],
        "even": [[1, 2], [2, 2], [3, 2]],
        "uneven": [[1, 8], [2, 8], [3, 8]],
        "params": [[1, 3], [2, 3], [3, 3]],
        "pure": [[1, 8], [2, 8], [3, 8]],
    }
    for name, rows in {"one": 8, "even": 6, "uneven": 8, "pure": 8}.items():
        x = np.arange(rows * 3).reshape(rows, 3)
        assert results[name]["values"] == (x @ W - x.max(0)).tolist()


def test_bad_devices_are_refused(folder):
    for device in "cpu", [], 0:
        with pytest.raises(TypeError, match=r"jax\.devices"):
            ferry.load_saved_model(folder, engine="jax", device=device)
    with pytest.raises(ValueError, match="twice"):
        ferry.load_saved_model(folder, engine="jax", device=jax.devices()[:1] * 2)
    with pytest.raises(ValueError, match="engine='jax'"):
        ferry.load_saved_model(folder, device=jax.devices()[0])


@pytest.fixture
def beside_a_gpu(monkeypatch):
    """As on a machine whose default device is a GPU, with the model placed on the CPU."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def test_the_cpu_beside_a_gpu_gets_the_edges_of_a_convolution_right(beside_a_gpu):
    rng = np.random.default_rng(0)
    inputs = np.int32([2, 8, 7, 3]), rng.random((2, 2, 3, 4), "f"), rng.random((2, 11, 8, 4), "f")
    options = {"strides": [1] * 4, "padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 3, 2, 0, 0, 0]}
    found, expected = (run("Conv2DBackpropInput", *inputs, **options) for run in (execute_compiled, execute))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize(("chosen", "used"), [(None, "HIGHEST"), ("tensorfloat32", "HIGH")])
def test_a_gpu_multiplies_in_full_precision_unless_told_otherwise(beside_a_gpu, chosen, used):
    square = PureGraph(graph(node("y", "MatMul", "x", "x")), ["y"], ["x"], [])
    with jax.default_matmul_precision(chosen):
        program = jax.jit(lambda x: square({}, [x])).lower(W).as_text()
    assert f"precision = [{used}, {used}]" in program
