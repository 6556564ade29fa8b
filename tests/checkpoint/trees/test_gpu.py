"""What only a real GPU can show. Without one these tests skip, in CI too.

Run them with `pytest --noconftest` and this file's path, since `conftest.py` keeps JAX on the CPU.
"""

import logging
import os

import jax
import numpy as np
import pytest
import safetensors.torch
import torch

import tensorferry as ferry
from tensorferry.runtime.compiler import CompiledGraph, Placement
from tensorferry.savedmodel.storage.executables import ExecutableFolder
from tests.runtime.graphs import graph, node

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

GPU = "cuda"
NAMES = ["m", "m.safetensors", "m.pt"]
MANY = 6_000_000
"""Enough float32 values to go round the ring more than once."""


def differing(found, expected):
    def bits(tensor):
        values = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)
        return tensor.dtype, tensor.shape, values.flatten().view(torch.uint8).numpy().tobytes()

    assert found.keys() == expected.keys()
    return [name for name in expected if bits(found[name]) != bits(expected[name])]


def busy_stream():
    """Makes a new stream the current one. What is queued on it waits behind a slow kernel."""
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(400_000_000)
    return torch.cuda.stream(stream)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "bool", "complex64"])
def test_every_layout_keeps_its_bits(tmp_path, name, dtype):
    values = torch.randn(MANY, dtype=torch.complex64, device=GPU)
    values = values if dtype == "complex64" else values.real.relu().to(getattr(torch, dtype))
    state = {
        **{str(size): values[: size // values.itemsize] for size in (0, 1 << 16, 65544, 1 << 22)},
        "scalar": values[0],
        "conjugate": values.conj(),
        "strided": values[1::3],
        "channels last": values.view(2, 10, 100, -1).permute(0, 3, 1, 2),
        "expanded": values[:1000].expand(300, 1000),
    }
    ferry.save(uri := tmp_path / name, state)
    for found in (
        ferry.load(uri, framework="torch", device=GPU),
        ferry.load(uri, like=state),
        ferry.load(uri, into={name: torch.zeros_like(each) for name, each in state.items()}),
        dict(ferry.stream(uri, framework="torch", device=GPU)),
    ):
        assert differing(found, state) == []
        assert {each.device.type for each in found.values()} == {GPU}
    if peer := {"m.safetensors": safetensors.torch.load_file, "m.pt": torch.load}.get(name):
        assert differing(peer(uri), state) == []


@pytest.mark.parametrize("size", [10, MANY])
@pytest.mark.parametrize("wait", [True, False])
def test_a_save_sees_the_kernels_before_it_and_none_after(tmp_path, size, wait):
    weight = torch.zeros(size, device=GPU)
    with ferry.CheckpointManager(tmp_path) as run, busy_stream():
        run.save(1, {"w": weight.fill_(1)}, wait=wait)
        weight.fill_(2)
    assert np.unique(ferry.load(tmp_path)["w"]).tolist() == [1]


@pytest.mark.parametrize("size", [10, MANY])
def test_a_load_follows_the_kernels_before_it_and_is_done_on_return(tmp_path, size):
    ferry.save(tmp_path / "m", stored := {"w": torch.randn(size)})
    weight = torch.zeros(size, device=GPU)
    with busy_stream():
        ferry.load(tmp_path / "m", into={"w": weight.fill_(1)})
    assert differing({"w": weight}, stored) == []
    torch.cuda.synchronize()
    assert differing({"w": weight}, stored) == []


@pytest.mark.parametrize("in_place", [True, False])
def test_mixed_precision_training_resumes_bit_for_bit(tmp_path, monkeypatch, in_place):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)

    def start():
        model = torch.nn.Sequential(torch.nn.Conv2d(32, 64, 3), torch.nn.Dropout())
        model.to(GPU, memory_format=torch.channels_last)
        return [model, torch.optim.AdamW(model.parameters(), fused=True), torch.amp.GradScaler(GPU)]

    def train(model, optimizer, scaler):
        for _ in range(3):
            optimizer.zero_grad()
            with torch.autocast(GPU):
                loss = model(torch.randn(4, 32, 6, 6, device=GPU)).square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        return model.state_dict()

    unbroken, resumed = start(), start()
    train(*unbroken)
    with ferry.CheckpointManager(tmp_path) as run:
        run.save(1, [unbroken, torch.cuda.get_rng_state()], wait=False)
        expected = train(*unbroken)
        states, generator = run.restore(
            into=[resumed, torch.cuda.get_rng_state()] if in_place else None
        ).state
    if not in_place:
        for each, state in zip(resumed, states, strict=True):
            each.load_state_dict(state)
    torch.cuda.set_rng_state(generator)
    assert differing(train(*resumed), expected) == []


def test_a_cuda_graph_goes_on_from_a_restored_step(tmp_path):
    weight = torch.randn(300, 300, device=GPU)
    weight.grad = torch.randn_like(weight)
    optimizer = torch.optim.AdamW([weight], torch.tensor(0.01, device=GPU), capturable=True)
    optimizer.step()
    with torch.cuda.graph(step := torch.cuda.CUDAGraph()):
        optimizer.step()

    def train():
        optimizer.param_groups[0]["lr"].mul_(0.5)
        step.replay()
        return {"w": weight.clone()}

    ferry.save(tmp_path / "m", [weight, optimizer])
    expected = train()
    ferry.load(tmp_path / "m", into=[weight, optimizer])
    assert differing(train(), expected) == []


@pytest.fixture
def jax_gpu(monkeypatch):
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        pytest.skip("JAX is kept on the CPU: pass --noconftest")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return jax.devices(GPU)[0]


def test_jax_may_donate_what_a_background_save_was_given(tmp_path, jax_gpu):
    step = jax.jit(lambda state: {"w": state["w"] + 1}, donate_argnums=0)
    state = {"w": jax.numpy.zeros(MANY, device=jax_gpu)}
    with ferry.CheckpointManager(tmp_path) as run:
        run.save(1, state := step(state), wait=False)
        state = step(state)
        found = run.restore(like=state).state["w"]
    assert (found.device, np.unique(found).tolist()) == (jax_gpu, [1])


def test_the_jax_engine_multiplies_in_float32_also_from_its_cache(tmp_path, caplog, jax_gpu):
    caplog.set_level(logging.INFO, "tensorferry.jax")
    x = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    for _ in range(2):
        placement = Placement(jax_gpu, ExecutableFolder(str(tmp_path / "cache")))
        (found,) = CompiledGraph(graph(node("y", "MatMul", "x", "x")), placement).run(["y"], {"x": x})
        assert found.device == jax_gpu
        np.testing.assert_allclose(found, x @ x, atol=1e-3)  # TensorFloat-32 is off by about 0.02.
    assert [message.split()[0] for message in caplog.messages] == ["compiled", "loaded"]
