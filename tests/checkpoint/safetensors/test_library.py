"""Against the safetensors library and Hugging Face's own sharding, both ways."""

import json
import os

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import tensorferry as ferry
from filesystems.ops import crc32c
from filesystems.transfer import Upload
from tests.checkpoint.helpers import assert_same
from tests.checkpoint.safetensors.helpers import INDEX, files_of
from tests.support import models

PLAIN = [
    "int8",
    "float64",
    "uint8",
    "int16",
    "uint16",
    "float16",
    "int32",
    "uint32",
    "float32",
    "int64",
    "uint64",
    "complex64",
]
SMALL_FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]


def plain_tensors():
    noise = np.random.default_rng(0)
    tensors = {
        name: np.frombuffer(noise.bytes(15 * np.dtype(name).itemsize), name).reshape(3, 5) for name in PLAIN
    }
    odd = {"scalar": np.array(2.5), "empty": np.zeros((0, 3), "f4"), 'é/"\n😀': np.array([True, False, True])}
    return tensors | odd


def every_value(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("tensors", [plain_tensors(), {}], ids=["every type", "none"])
def test_the_library_reads_ours_and_we_read_its(tmp_path, tensors):
    ferry.save(tmp_path / "ours.safetensors", tensors)
    assert_same(safetensors.numpy.load_file(tmp_path / "ours.safetensors"), tensors)
    safetensors.numpy.save_file(tensors, tmp_path / "its.safetensors")
    assert_same(ferry.load(tmp_path / "its.safetensors"), tensors)


def test_every_bfloat16_and_float8_with_torch(tmp_path):
    import safetensors.torch
    import torch

    tensors = {name: every_value(name) for name in SMALL_FLOATS}
    ferry.save(tmp_path / "ours.safetensors", {"odd": np.zeros(3, "u1"), **tensors})
    loaded = safetensors.torch.load_file(tmp_path / "ours.safetensors")
    del loaded["odd"]
    for name, tensor in loaded.items():
        assert tensor.dtype == getattr(torch, name)
        assert tensor.view(torch.uint8).numpy().tobytes() == tensors[name].tobytes()
    safetensors.torch.save_file(loaded, tmp_path / "its.safetensors")
    assert_same(ferry.load(tmp_path / "its.safetensors"), tensors)


def test_every_tensor_is_aligned_for_readers_that_map_the_file(tmp_path):
    tensors = plain_tensors()
    ferry.save(tmp_path / "m.safetensors", tensors)
    stored = (tmp_path / "m.safetensors").read_bytes()
    start = 8 + int.from_bytes(stored[:8], "little")
    header = json.loads(stored[8:start])
    assert all(
        (start + header[name]["data_offsets"][0]) % each.itemsize == 0 for name, each in tensors.items()
    )


def test_hugging_faces_shards_both_ways(tmp_path):
    import huggingface_hub
    import torch

    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    theirs.mkdir()
    model, other = (torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)) for _ in range(2))
    expected = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    huggingface_hub.save_torch_model(model, theirs, max_shard_size=300)
    assert len(files_of(theirs)) == 3
    assert_same(ferry.load(theirs), expected)

    ferry.save(ours / INDEX, expected, shard_bytes=300)
    assert len(files_of(ours)) == 3
    huggingface_hub.load_torch_model(other, ours, strict=False)
    assert_same({name: tensor.numpy() for name, tensor in other.state_dict().items()}, expected)
    assert json.loads((ours / INDEX).read_text())["metadata"]["total_size"] == 576


def test_the_format_is_written_and_other_metadata_kept(tmp_path, name):
    def metadata(uri):
        with safetensors.safe_open(files_of(uri)[-1], "np") as file:
            return {key: text for key, text in file.metadata().items() if key != "tensorferry"}

    ferry.save(tmp_path / name, {"w": np.ones(2)})
    assert metadata(tmp_path / name) == {"format": "pt"}
    theirs = {"format": "flax", "author's note": "é"}
    safetensors.numpy.save_file({"w": np.ones(2)}, tmp_path / "theirs.safetensors", theirs)
    ferry.convert(tmp_path / "theirs.safetensors", tmp_path / name, cast="float16")
    assert metadata(tmp_path / name) == theirs


def test_checksums_that_another_tool_carried_over_are_not_believed(tmp_path):
    ferry.save(tmp_path / "m.safetensors", {"w": np.ones(2)})
    with safetensors.safe_open(tmp_path / "m.safetensors", "np") as file:
        safetensors.numpy.save_file({"w": np.zeros(2)}, tmp_path / "tuned.safetensors", file.metadata())
    assert_same(ferry.load(tmp_path / "tuned.safetensors"), {"w": np.zeros(2)})
    with pytest.warns(UserWarning, match="No checksums in .*tuned.safetensors"):
        assert ferry.verify(tmp_path / "tuned.safetensors") is False


@pytest.mark.slow
def test_real_weights_go_to_a_bundle_in_a_bucket_and_back(tmp_path, gcs_folder):
    source = models.cached(*models.MINILM)
    original = safetensors.numpy.load_file(source)
    assert len(original) == 104
    ferry.convert(os.path.dirname(source), f"{gcs_folder}/minilm")
    with ferry.open_checkpoint(gcs_folder) as stored:
        assert stored.format == "bundle"
    ferry.convert(f"{gcs_folder}/minilm", tmp_path / "model.safetensors", durable=False)
    assert_same(safetensors.numpy.load_file(tmp_path / "model.safetensors"), original)
    assert ferry.verify(tmp_path / "model.safetensors") is True


def test_a_huge_file_is_lent_in_few_chunks_with_their_checksums(tmp_path, monkeypatch):
    def noting(sink, views, checksums=None):
        lent.extend(zip(views, checksums, strict=True) if checksums else [])
        lend_all(sink, views, checksums)

    lent, lend_all, weights = [], Upload.lend_all, np.arange(1 << 19)
    monkeypatch.setattr(Upload, "lend_all", noting)
    monkeypatch.setattr("tensorferry.checkpoint.formats.safetensors.shard._MOST_CHUNKS", 4)
    ferry.save(tmp_path / "m.safetensors", {"w": weights}, durable=False)
    assert [(len(view), crc32c(view)) for view, _ in lent] == [(1 << 20, crc) for _, crc in lent] != []
    for load in (safetensors.numpy.load_file, ferry.load):
        assert_same(load(tmp_path / "m.safetensors"), {"w": weights})
