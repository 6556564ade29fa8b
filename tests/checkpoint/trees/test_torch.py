import numpy as np
import pytest

import tensorferry as ferry
from tensorferry.checkpoint.trees import frameworks
from tensorferry.checkpoint.trees.capturing import capture
from tests.checkpoint.trees.helpers import restore, run_python
from tests.checkpoint.trees.training import train_torch

DTYPES = (
    "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 "
    "complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz"
)


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def test_training_resumes_bit_identically_in_a_fresh_process(tmp_path):
    expected = train_torch(tmp_path / "m", resume=False)
    assert run_python("-m", "tests.checkpoint.trees.training", "torch", tmp_path / "m").split() == expected


def test_every_dtype_in_every_layout(torch, tmp_path):
    state = {}
    for name in DTYPES.split():
        tensor = torch.arange(6).reshape(2, 3).to(getattr(torch, name))
        state[name] = [tensor, tensor.T, tensor[1, 2], tensor[:0]]
    ferry.save(tmp_path / "m", state)
    flat = ferry.load(tmp_path / "m", framework="torch")
    for found in (restore(tmp_path / "m"), ferry.load(tmp_path / "m", like=state)):
        for name, tensors in state.items():
            for number, tensor in enumerate(tensors):
                for each in (found[name][number], flat[f"{name}/{number}"]):
                    assert (each.dtype, each.shape, each.tolist()) == (
                        tensor.dtype,
                        tensor.shape,
                        tensor.tolist(),
                    )
    host = restore(tmp_path / "m", framework="numpy")
    assert all(host[name][0].dtype.name == name for name in state)
    assert host["bfloat16"][1].tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("way", ["restore", "like", "safetensors", "our .pt", "their .pt", "converted"])
def test_a_fused_optimizer_resumes_with_weights_that_are_not_in_c_order(torch, tmp_path, way):
    """It walks a parameter and its moments in the order of their memory, and on a CPU checks nothing."""
    values = torch.rand(2, 3, 4, 5, generator=torch.Generator().manual_seed(0))

    def step(optimizer):
        for weight in optimizer.param_groups[0]["params"]:
            weight.grad = weight.detach().square()
        optimizer.step()

    weights = [values.to(memory_format=torch.channels_last), values[0, 0].T.clone()]
    unbroken = torch.optim.AdamW(weights, fused=True)
    step(unbroken)
    state, uri = {"optimizers": [unbroken.state_dict()]}, tmp_path / "m"
    if way == "their .pt":
        torch.save(state, uri)
    else:
        ferry.save(uri, state, format={"safetensors": "safetensors", "our .pt": "pytorch"}.get(way))
    if way == "converted":
        ferry.convert(uri, uri := tmp_path / "m.pt")
    if way in ("our .pt", "converted"):
        found = torch.load(uri)
    else:
        found = restore(uri, like=state if way == "like" else None)
    copies = [weight.clone() for weight in weights]
    resumed = torch.optim.AdamW(copies, fused=True)
    resumed.load_state_dict(found["optimizers"][0])
    step(unbroken)
    step(resumed)
    assert all(map(torch.equal, copies, weights))


@pytest.mark.parametrize("name", ["m", "m.pt"])
def test_outside_an_optimizer_a_transposed_tensor_comes_back_contiguous(torch, tmp_path, name):
    ferry.save(tmp_path / name, [{"state": {}, "param_groups": []}, {"w": torch.arange(6).reshape(2, 3).T}])
    assert restore(tmp_path / name)[1]["w"].view(-1).tolist() == [0, 3, 1, 4, 2, 5]


def test_a_view_with_gaps_or_repeats_comes_back_contiguous(torch, tmp_path):
    values = torch.arange(12).reshape(3, 4)
    state = [values[:, ::2], values[0].expand(5, 4)]
    ferry.save(tmp_path / "m", state)
    for found in restore(tmp_path / "m"), restore(tmp_path / "m", like=state):
        assert [each.stride() for each in found] == [(2, 1), (4, 1)]


@pytest.mark.parametrize("detail", ["axes:", "axes:0,0", "axes:2,1,0", "axes:a,b", "later"])
def test_an_order_of_axes_that_does_not_fit_is_ignored(detail):
    assert frameworks.named("torch").from_host(np.eye(2, 3), detail).stride() == (3, 1)


def test_lazy_conjugates_and_negations(torch, tmp_path):
    conjugate = torch.tensor([1 + 2j]).conj()
    state = {"plain": conjugate.conj(), "conjugate": conjugate, "negated": conjugate.imag}
    ferry.save(tmp_path / "m", state)
    assert [each.item() for each in restore(tmp_path / "m").values()] == [1 + 2j, 1 - 2j, -2]
    target = torch.zeros(1, dtype=torch.complex64).conj()
    ferry.load(tmp_path / "m", into={"plain": target})
    assert target.item() == 1 + 2j


def test_capture_borrows_and_a_snapshot_copies_tied_weights_once(torch):
    weight = torch.nn.Parameter(torch.ones(4, 4, dtype=torch.bfloat16))
    state = {"a": weight.detach(), "tied": weight.detach(), "other view": weight.T}
    assert capture(state, copy=False).arrays["a"].ctypes.data == weight.data_ptr()
    assert weight.untyped_storage().resizable()
    snapshot = capture(state, copy=True).arrays
    weight.data.zero_()
    assert snapshot["a"] is snapshot["tied"] is not snapshot["other view"]
    assert all(array.all() for array in snapshot.values())


def test_into_fills_a_model_and_keeps_its_ties(torch, tmp_path):
    def build():
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)).to(torch.bfloat16)
        model[1].weight = model[0].weight
        return model

    saved, model = build(), build()
    ferry.save(tmp_path / "m", saved.state_dict())
    stale = model(torch.ones(3, dtype=torch.bfloat16)).sum()
    ferry.load(tmp_path / "m", into=model.state_dict())
    assert all(map(torch.equal, model.parameters(), saved.parameters()))
    assert model[1].weight is model[0].weight
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        stale.backward()


def test_like_keeps_parameters_and_gives_meta_tensors_values(torch, tmp_path):
    ferry.save(tmp_path / "m", {"p": np.ones(2, np.float32), "meta": np.ones(2, np.float32), "text": b"a"})
    like = {"p": torch.nn.Parameter(torch.zeros(2)), "meta": torch.empty(2, device="meta")}
    found = ferry.load(tmp_path / "m", like=like)
    assert isinstance(found["p"], torch.nn.Parameter) and found["p"].requires_grad
    assert found["meta"].tolist() == found["p"].tolist() == [1, 1]
    assert ferry.load(tmp_path / "m", framework="torch")["text"].item() == b"a"


def test_a_mismatch_lists_everything_and_changes_nothing(torch, tmp_path):
    ferry.save(tmp_path / "m", dict.fromkeys(["good", "shape", "dtype", "meta", "expanded"], torch.ones(3)))
    tree = {
        "good": torch.zeros(3),
        "shape": torch.zeros(4),
        "dtype": torch.zeros(3, dtype=torch.bfloat16),
        "meta": torch.zeros(3, device="meta"),
        "expanded": torch.zeros(1).expand(3),
        "absent": torch.zeros(3),
    }
    with pytest.raises(
        ValueError, match=r"(?s)\(4,\).*bfloat16.*meta device.*share memory.*'absent' is missing"
    ):
        ferry.load(tmp_path / "m", into=tree)
    assert not tree["good"].any()


def test_what_cannot_be_stored_is_named(torch, tmp_path):
    for value, reason in [
        (torch.eye(2).to_sparse(), "sparse"),
        (torch.empty(2, device="meta"), "meta"),
        (torch.empty(2, dtype=torch.bits8), "bits8"),
        (torch.Generator(), "Generator"),
    ]:
        with pytest.raises(TypeError, match=f"'bad/0'.*{reason}"):
            ferry.save(tmp_path / "m", {"bad": [value]})
    assert not list(tmp_path.iterdir())
