"""An error says what was wrong, and then what to do, once."""

import pickle

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from tensorferry.runtime import GraphError, OpError
from tests.runtime.graphs import FLOAT, call, const, function, graph, node

FETCH_AGAIN = "fetch it again, or use a backup"


def advice_in(error):
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    return (error.strerror if isinstance(error, OSError) else str(error)).split("; ")[1:]


def advice_on_loading(path):
    with pytest.raises(fs.DataLossError) as caught:
        ferry.load(path)
    return advice_in(caught.value)


@pytest.mark.parametrize("name", ["m.safetensors", "m.npz", "m.pt"])
def test_a_cut_file_is_to_be_fetched_again(tmp_path, name):
    ferry.save(file := tmp_path / name, {"w": np.zeros(100)})
    file.write_bytes(file.read_bytes()[:-300])
    assert advice_on_loading(file) == [FETCH_AGAIN]


@pytest.mark.parametrize("name", ["m.safetensors", "m.gguf", "m.pt", "m.index"])
def test_a_file_of_another_kind_is_not(tmp_path, name):
    (tmp_path / name).write_text("<html>Sign in to download this file</html>" * 9)
    assert advice_on_loading(tmp_path / name) == ["check the path, and that the file is complete"]


@pytest.mark.parametrize(("name", "suffix"), [("m", ".data-00000-of-00001"), ("m.safetensors", "")])
def test_a_failed_checksum_is_to_be_fetched_again(tmp_path, name, suffix):
    ferry.save(tmp_path / name, {"w": np.zeros(100)})
    file = tmp_path / (name + suffix)
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    assert advice_on_loading(tmp_path / name) == [FETCH_AGAIN]


@pytest.mark.parametrize("name", ["a. b", "a; b", "the limit of", "it's. b", "'\". This is no"])
def test_a_tensors_name_does_not_choose_the_advice(tmp_path, name):
    ferry.save(file := tmp_path / "m.safetensors", {name: np.zeros(100)})
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    with pytest.raises(fs.DataLossError) as caught:
        ferry.load(file)
    assert caught.value.strerror == f"Tensor {name!r} fails its checksum; {FETCH_AGAIN}"


def test_a_file_past_a_limit_is_to_be_doubted(tmp_path):
    (tmp_path / "m.gguf").write_bytes(b"GGUF\3\0\0\0" + b"\x7f" * 16)
    (advice,) = advice_on_loading(tmp_path / "m.gguf")
    assert advice.startswith("check where the file came from")


def test_a_message_with_advice_of_its_own_gets_no_more(tmp_path):
    (tmp_path / "m.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert advice_on_loading(tmp_path / "m.safetensors") == ["run `git lfs pull`"]


def test_an_op_that_rejects_its_inputs_points_at_them():
    body = function("f", "product:z:0", const("c", [1, 2]), node("product", "Mul", "a", "c:output:0"))
    with pytest.raises(OpError) as caught:
        graph(call("y", "f", "x"), functions=[body]).run(["y"], {"x": [1.0, 2.0, 3.0]})
    assert advice_in(caught.value) == ["check the inputs that lead to this node"]
    assert caught.value.reason == str(caught.value.__cause__)


def test_an_op_that_fails_for_its_state_does_not():
    with pytest.raises(OpError, match="not been initialised") as caught:
        graph(node("v", "VarHandleOp", dtype=FLOAT), node("y", "ReadVariableOp", "v")).run(["y"])
    assert "inputs" not in str(caught.value)


def test_a_malformed_graph_is_told_from_a_misspelt_name():
    model = graph(node("a", "Neg", "b"), node("b", "Neg", "a"))
    with pytest.raises(GraphError, match=r"cycle.*export it again"):
        model.run(["a"])
    with pytest.raises(GraphError, match="no node 'c'") as caught:
        model.run(["c"])
    assert "export" not in str(caught.value)
