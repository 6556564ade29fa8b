from importlib import resources

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from tests.checkpoint.helpers import DATA, assert_same

TENSORS = {"w": np.arange(3)}


def test_every_spelling_opens_it(folder):
    ferry.save(f"{folder}/m", TENSORS)
    for spelling in ("/m", "/m.index", f"/m{DATA}", "/m.meta", "", "/"):
        assert_same(ferry.load(folder + spelling), TENSORS)
    ferry.save(f"{folder}/other", {"x": 1})
    fs.write_bytes(f"{folder}/checkpoint", b'model_checkpoint_path: "m"\n')
    for spelling in ("/checkpoint", "", "/"):
        assert_same(ferry.load(folder + spelling), TENSORS)


def test_relative_spellings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ferry.save("m.index", TENSORS)
    fs.write_bytes("checkpoint", b'model_checkpoint_path: "m"')
    for spelling in ("m", "./m", ".", "checkpoint", tmp_path / "m", f"file://{tmp_path}/m"):
        assert_same(ferry.load(spelling), TENSORS)


def test_several_candidates_are_listed(folder):
    ferry.save(f"{folder}/a", TENSORS)
    ferry.save(f"{folder}/b", TENSORS)
    with pytest.raises(ValueError, match="'a', 'b'"):
        ferry.load(folder)


@pytest.mark.parametrize("prefix", ["checkpoint", "variables/variables", "m.meta", ""])
def test_unusual_prefixes(folder, prefix):
    ferry.save(f"{folder}/{prefix}", TENSORS)
    assert_same(ferry.load(f"{folder}/{prefix}"), TENSORS)
    assert_same(ferry.load(folder), TENSORS)


@pytest.mark.parametrize("recorded", ["{old}/m", "../old/m", r"D:\\runs\\old\\m", "gs://elsewhere/m", "./m"])
def test_a_copied_folder_uses_its_own_files(tmp_path, recorded):
    ferry.save(tmp_path / "old/m", {"w": -1})
    ferry.save(tmp_path / "new/m", TENSORS)
    ferry.save(tmp_path / "new/n", {"w": -2})
    path = recorded.format(old=tmp_path / "old")
    state = f'\ufeffmodel_checkpoint_path: "{path}"\r\nall_model_checkpoint_paths: "gone"\r\n'
    (tmp_path / "new/checkpoint").write_bytes(state.encode())
    assert_same(ferry.load(tmp_path / "new"), TENSORS)


def test_a_state_file_that_names_a_lost_checkpoint(folder):
    fs.write_bytes(f"{folder}/checkpoint", b'model_checkpoint_path: "gone"')
    with pytest.raises(FileNotFoundError, match="'gone'"):
        ferry.load(folder)
    ferry.save(f"{folder}/m", TENSORS)
    with pytest.warns(UserWarning, match="'gone'.*'m'"):
        assert_same(ferry.load(folder), TENSORS)


def test_a_garbled_state_file(tmp_path):
    (tmp_path / "checkpoint").write_bytes(b"\xff{{")
    with pytest.raises(fs.DataLossError, match="state file"):
        ferry.load(tmp_path)


def test_nothing_there(folder):
    for spelling in ("/m", "/no/such/m", ""):
        with pytest.raises(FileNotFoundError):
            ferry.load(folder + spelling)


def test_data_with_no_index(folder):
    ferry.save(f"{folder}/m", TENSORS)
    fs.remove(f"{folder}/m.index")
    for spelling in ("m", f"m{DATA}"):
        with pytest.raises(FileNotFoundError, match=r"index is missing.*m\.index"):
            ferry.load(f"{folder}/{spelling}")


def test_a_saved_models_graph_file_opens_its_variables(folder):
    ferry.copy(resources.files("tensorferry.cli") / "demo_model", f"{folder}/m")
    assert_same(ferry.load(f"{folder}/m/saved_model.pb"), ferry.load(f"{folder}/m/variables/variables"))


def test_a_folder_of_versions_is_no_saved_model_and_says_what_is(folder):
    ferry.copy(resources.files("tensorferry.cli") / "demo_model", f"{folder}/7")
    with pytest.raises(FileNotFoundError, match="versions '7', or call `latest_saved_model`"):
        ferry.load_saved_model(folder)


@pytest.mark.parametrize("uri", ["", "gs://bucket"])
def test_a_checkpoint_needs_a_name(uri, gcs_bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="needs a name"):
        ferry.save(uri, TENSORS)
    assert gcs_bucket.names() == fs.listdir(tmp_path) == []
