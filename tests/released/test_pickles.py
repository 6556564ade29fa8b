"""`0.1.0` holds pickles that the first release wrote, and the files that they name. Never rewrite them."""

import errno
import importlib
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from filesystems import ops
from tensorferry import runtime
from tests.released.frozen_store import FrozenBackend

FOLDER = Path(__file__).parent / "0.1.0"
W = np.arange(12, dtype=np.float32).reshape(3, 4)
CHECKPOINTS = ["bundle", "safetensors", "sharded", "v1", "weights-only"]


@pytest.fixture(autouse=True)
def files(tmp_path):
    with fs.register("frozen", lambda: FrozenBackend(tmp_path)):
        yield shutil.copytree(FOLDER / "files", tmp_path / "files")


def unpickle(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_every_public_class_and_function():
    found = unpickle("names")
    assert len(found) > 100
    for (module, name), value in found.items():
        assert value is getattr(importlib.import_module(module), name)


@pytest.mark.parametrize("name", ["names", "bundle"])
@pytest.mark.slow
def test_no_import_has_to_come_first(name):
    script = "import pickle, sys; pickle.load(sys.stdin.buffer)"
    subprocess.run([sys.executable, "-c", script], input=(FOLDER / f"{name}.pickle").read_bytes(), check=True)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_an_open_checkpoint_and_one_of_its_tensors(name):
    for checkpoint, tensor in [unpickle(name), pickle.loads(pickle.dumps(unpickle(name)))]:
        with checkpoint:
            assert isinstance(checkpoint, ferry.Checkpoint)
            assert {key: array.tolist() for key, array in checkpoint.read().items()} == {
                "b": [1, 2],
                "w": W.tolist(),
            }
            assert (tensor.name, tensor.shape, tensor.dtype, tensor.nbytes) == ("w", (3, 4), np.float32, 48)
            assert tensor[1:, 2].tolist() == [6, 10]


@pytest.mark.parametrize(
    ("name", "file"),
    [("bundle", "bundle"), ("safetensors", "single.safetensors"), ("weights-only", "objects")],
)
def test_a_replaced_checkpoint_unpickles_but_is_never_read(name, file, files):
    ferry.save(files / file, {"w": W + 1, "b": W})
    _, tensor = unpickle(name)
    with pytest.raises(fs.VersionMismatchError):
        tensor[0]


def test_the_values_of_tensorferry():
    found = unpickle("tensorferry")
    restored = found["restored"]
    assert isinstance(restored, ferry.Restored)
    assert (restored.step, restored.metadata, restored.state["w"].tolist()) == (3, {"loss": 0.5}, W.tolist())
    assert (found["inputs"]["text"].shape, found["inputs"]["text"].dtype_name) == ((None,), "string")
    assert found["ragged"].to_list() == [[0, 1], [2]]
    assert found["sparse"].to_dense().tolist() == [0, 7]
    assert (found["nan"].event.op, found["nan"].event.seconds) == ("Log", 0.5)
    graph, op, unsupported = found["errors"]
    assert isinstance(graph, runtime.GraphError)
    assert (op.node, op.function, unsupported.ops) == ("n", "f", ["Nope"])


def test_the_values_of_filesystems(files):
    found = unpickle("filesystems")
    assert found["entry"] == fs.Entry(5, 6, "7", crc32c=8)
    assert found["page"] == ops.Page([("a", fs.Entry(1))], "t")
    assert found["options"] == ops.WriteOptions(fs.ABSENT, False, 3)
    assert found["tuning"] == ops.Tuning(streams=2)
    assert found["any"] is fs.ANY
    assert found["guarantees"] == fs.Guarantee.PINNED_READS | fs.Guarantee.COMPARE_AND_SWAP
    assert (found["settings"].threads, found["call"].operation) == (64, "stat")
    assert found["fsspec"].protocol == "memory"
    damage, *_ = found["errors"]
    assert (type(damage), damage.errno, damage.filename) == (fs.DataLossError, errno.EBADMSG, "gs://b/f")

    file = files / "single.safetensors"
    assert found["statistics"].length == found["local"].stat(str(file)).size == file.stat().st_size
    with found["download"] as download, found["gfile"] as gfile:
        assert download.read() == gfile.read() == file.read_bytes()
