"""Folders that `torch.distributed.checkpoint` writes."""

import io
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp

import filesystems as fs
import tensorferry as ferry
from tests.checkpoint.helpers import flip_bit, saved_tree
from tests.checkpoint.pytorch import dcp_job
from tests.checkpoint.pytorch.helpers import assert_as_in_torch, bits

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:torch.distributed is", "ignore:Detected an"),
]
MODEL = dcp_job.state()["model"]


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    folder, loopback = tmp_path_factory.mktemp("dcp") / "step", {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    commands = [[sys.executable, "-m", dcp_job.__name__, str(rank), folder] for rank in range(2)]
    processes = [subprocess.Popen(command, env=loopback) for command in commands]
    assert [each.wait() for each in processes] == [0, 0]
    return folder


def test_slices_are_joined_and_the_tree_is_kept(sharded):
    tree = saved_tree(sharded)
    assert_as_in_torch(tree.pop("model"), MODEL)
    assert tree == {"optimizer": {"param_groups": [{"lr": 0.1, "betas": (0.9, 0.99)}]}, "step": 7}
    into = {"model": {name: torch.zeros_like(each) for name, each in MODEL.items()}}
    with pytest.warns(RuntimeWarning, match="leaves out 'optimizer/"):
        assert_as_in_torch(ferry.load(sharded / ".metadata", into=into)["model"], MODEL)


def test_every_call_works_on_every_store(sharded, folder):
    ferry.copy(sharded, uri := f"{folder}/copy")
    assert ferry.verify(uri)
    ferry.convert(uri, f"{folder}/m.safetensors", weights_only=True)
    assert_as_in_torch(ferry.load(f"{folder}/m.safetensors"), MODEL)
    with ferry.open_checkpoint(uri) as checkpoint, pickle.loads(pickle.dumps(checkpoint)) as twin:
        assert (twin.format, twin.uri, len(twin.files)) == ("dcp", uri, 3)
        for name in ("rows.weight", "columns.weight", "transposed"):
            for index in (np.s_[2:4, 3:5], np.s_[4:], np.s_[:, :1]):
                assert bits(twin[f"model/{name}"][index]) == bits(MODEL[name][index])


def test_damage_is_found(sharded, tmp_path):
    shard = shutil.copytree(sharded, folder := tmp_path / "step") / "__1_0.distcp"
    flip_bit(shard, shard.read_bytes().index(bits(MODEL["rows.weight"][3:])[2]))
    for call in (ferry.load, ferry.verify):
        with pytest.raises(fs.DataLossError, match=r"'model/rows\.weight' fails its checksum"):
            call(folder)
    os.truncate(shard, 2000)
    with pytest.raises(fs.DataLossError, match="cut short"):
        ferry.load(folder)
    shard.unlink()
    with pytest.raises(fs.DataLossError, match="shard of the checkpoint is missing"):
        ferry.load(folder)


def test_a_value_that_the_index_names_many_times_is_paid_for_once(tmp_path):
    dcp.save({"losses": (0.5,) * 2000} | {f"n{index}": 0 for index in range(100)}, checkpoint_id=tmp_path)
    index = pickle.loads((tmp_path / ".metadata").read_bytes())
    largest = max(index.storage_data.values(), key=lambda place: place.length)
    index.storage_data = dict.fromkeys(index.storage_data, largest)
    (tmp_path / ".metadata").write_bytes(pickle.dumps(index))
    with pytest.raises(fs.DataLossError, match="repeats its objects"):
        ferry.open_checkpoint(tmp_path)


def test_a_later_save_is_not_mixed_in(tmp_path):
    dcp.save({"w": torch.ones(2)}, checkpoint_id=tmp_path)
    torch.save({"epoch": 1}, tmp_path / "meta.pt")  # As Lightning does.
    with ferry.open_checkpoint(tmp_path) as checkpoint:
        dcp.save({"w": torch.zeros(2)}, checkpoint_id=tmp_path)
        with pytest.raises(fs.VersionMismatchError):
            checkpoint.read()


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (
            lambda place, _: vars(place).update(relative_path="../x"),
            fs.DataLossError,
            "within its own folder",
        ),
        (
            lambda place, _: vars(place).update(transform_descriptors=["zstd"]),
            fs.UnsupportedError,
            "extension",
        ),
        (lambda _, entry: vars(entry).update(size=torch.Size([1 << 40])), fs.DataLossError, "leave a gap"),
        (lambda _, entry: vars(entry.properties).update(dtype=torch.int32), fs.DataLossError, "not what the"),
    ],
)
def test_an_index_that_cannot_be_followed(tmp_path, edit, error, message):
    index = dcp.save({"w": torch.ones(2)}, checkpoint_id=tmp_path)
    edit(*index.storage_data.values(), *index.state_dict_metadata.values())
    (tmp_path / ".metadata").write_bytes(pickle.dumps(index))
    with pytest.raises(error, match=message):
        ferry.load(tmp_path, names=["w"])


def test_an_index_for_each_process_and_a_stream_of_bytes(tmp_path):
    dcp.save(
        {"w": torch.ones(2), "loader": io.BytesIO(b"abc")}, checkpoint_id=tmp_path, use_collectives=False
    )
    tree = saved_tree(tmp_path)
    assert (tree["w"].tolist(), tree["loader"].getvalue()) == ([1, 1], b"abc")
    shutil.copy(tmp_path / "__0.metadata", second := tmp_path / "__1.metadata")
    with pytest.raises(ValueError, match=r"name one of '__0\.metadata'"):
        ferry.load(tmp_path)
    with ferry.open_checkpoint(second) as checkpoint:
        assert checkpoint.uri == str(second)


def test_shards_in_safetensors_are_refused_by_name(tmp_path):
    writer = dcp.FileSystemWriter(
        tmp_path, serialization_format=dcp.filesystem.SerializationFormat.SAFETENSORS
    )
    dcp.save({"w": torch.ones(2)}, storage_writer=writer)
    with pytest.raises(fs.UnsupportedError, match="as safetensors; open it"):
        ferry.load(tmp_path)
    assert ferry.load(tmp_path / "__0_0.distcp")["w"].tolist() == [1, 1]
