"""Loading to and saving from a GPU, played by a stand-in."""

import contextlib
import threading
import tracemalloc
from types import SimpleNamespace

import pytest
import torch

import filesystems as fs
import tensorferry as ferry
from filesystems.ops import MIB
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.distributed.plan import Offer, Plan
from tensorferry.checkpoint.formats.tensorflow.bundle.draft import Draft
from tensorferry.checkpoint.storage import ahead
from tensorferry.checkpoint.trees.capturing import capture
from tensorferry.checkpoint.trees.devices import ring
from tests.checkpoint.helpers import DATA, WRITABLE, flip_bit
from tests.checkpoint.trees import stand_in_gpu
from tests.checkpoint.trees.stand_in_gpu import on_gpu, values_of


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setattr(ring, "_BUFFER_BYTES", 64 << 10)
    monkeypatch.setattr(ahead, "AHEAD_BYTES", 4 * MIB)
    stream = stand_in_gpu.install(monkeypatch)
    yield stream
    assert not stream.queued


@pytest.fixture(scope="module")
def assorted():
    values = torch.rand(700, 300, generator=torch.Generator().manual_seed(0))
    return {
        "plain": values,
        "transposed": values.T,
        "bfloat16": values.bfloat16(),
        "bool": values > 0.5,
        "wide rows": values.reshape(3, -1),
        "complex": torch.complex(values, -values),
        "float8": values.to(torch.float8_e4m3fn),
        "small": values[0],
        "scalar": values[0, 0],
        "empty": values[:0],
    }


@pytest.fixture(scope="module")
def large():
    """48 MiB."""
    return {f"{number:02}": torch.full((512, 512), float(number)) for number in range(48)}


def all_on_gpu(state, change=lambda tensor: tensor):
    return {name: on_gpu(change(tensor)) for name, tensor in state.items()}


def differing(found, expected, read=values_of):
    assert found.keys() == expected.keys()
    return [name for name, tensor in expected.items() if not torch.equal(read(found[name]), tensor)]


@contextlib.contextmanager
def host_memory():
    measured = SimpleNamespace()
    tracemalloc.start()
    try:
        yield measured
        measured.peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def load_into(uri, state):
    return ferry.load(uri, into=all_on_gpu(state, torch.zeros_like))


def load_like(uri, state):
    return ferry.load(uri, like=all_on_gpu(state, torch.zeros_like))


def load_to_device(uri, state):
    return ferry.load(uri, framework="torch", device="cuda")


def load_tree_to_device(uri, state):
    return ferry.load(uri, tree=True, device="cuda")


def load_like_meta(uri, state):
    return ferry.load(uri, like={name: tensor.to("meta") for name, tensor in state.items()}, device="cuda")


def stream_to_device(uri, state):
    return dict(ferry.stream(uri, framework="torch", device="cuda", buffer_bytes=4 * MIB))


LOADS = [load_into, load_like, load_to_device, load_tree_to_device, load_like_meta, stream_to_device]


@pytest.mark.parametrize(
    ("name", "load"), [*((name, load_into) for name in WRITABLE[1:]), *(("m", load) for load in LOADS)]
)
def test_a_load_keeps_every_buffer_of_the_ring_busy(tmp_path, gpu, assorted, name, load):
    ferry.save(tmp_path / name, assorted)
    assert differing(load(tmp_path / name, assorted), assorted) == []
    assert gpu.most_in_flight == 4


@pytest.mark.parametrize("name", WRITABLE)
def test_a_save_keeps_every_buffer_of_the_ring_busy(tmp_path, gpu, assorted, name):
    state = all_on_gpu(assorted)
    ferry.save(tmp_path / name, {**state, "conjugate": state["complex"].conj()})
    expected = {**assorted, "conjugate": assorted["complex"].conj()}
    assert differing(ferry.load(tmp_path / name, framework="torch"), expected, lambda each: each) == []
    assert gpu.most_in_flight == 4


@pytest.mark.parametrize("load", [load_like, load_like_meta])
def test_a_tensor_takes_its_templates_order_of_axes(tmp_path, assorted, load):
    ferry.save(tmp_path / "m", all_on_gpu(assorted))
    assert load(tmp_path / "m", assorted)["transposed"].stride() == (1, 300)


@pytest.mark.parametrize("name", ["m", "m.pt"])
def test_an_optimizers_tensor_keeps_its_order_of_axes(tmp_path, assorted, name):
    ferry.save(tmp_path / name, {"state": all_on_gpu(assorted), "param_groups": []})
    found = load_tree_to_device(tmp_path / name, assorted)["state"]
    assert (differing(found, assorted), found["transposed"].stride()) == ([], (1, 300))


def test_the_stand_in_catches_a_ring_that_does_not_wait(tmp_path, monkeypatch, assorted):
    monkeypatch.setattr(ring._Ring, "wait", lambda self, number: None)
    ferry.save(tmp_path / "from the host", assorted)
    assert "plain" in differing(load_into(tmp_path / "from the host", assorted), assorted)
    ferry.save(tmp_path / "m", all_on_gpu(assorted))
    assert "plain" in differing(ferry.load(tmp_path / "m", framework="torch"), assorted, lambda each: each)


@pytest.mark.parametrize("load", LOADS)
def test_a_load_holds_little_on_the_host(tmp_path, large, load):
    ferry.save(tmp_path / "m", large)
    with host_memory() as memory:
        found = load(tmp_path / "m", large)
    assert differing(found, large) == []
    assert memory.peak < 8 * MIB


@pytest.mark.parametrize("name", WRITABLE)
def test_a_save_holds_little_on_the_host(tmp_path, large, name):
    state = all_on_gpu(large, torch.Tensor.bfloat16) | {"one large": on_gpu(torch.ones(24 * MIB // 4))}
    with host_memory() as memory:
        ferry.save(tmp_path / name, state, durable=False)
    assert memory.peak < 20 * MIB
    assert ferry.verify(tmp_path / name)


def test_a_process_writes_its_shard_of_a_distributed_tensor(tmp_path, assorted):
    values = assorted["plain"]
    halves = [
        Slice(
            "w",
            capture({"w": on_gpu(values[:, a:b])}, copy=False).arrays["w"],
            (((0, 700), (a, b)), (700, 300)),
        )
        for a, b in ((0, 150), (150, 300))
    ]
    plan = Plan([[Offer.of(half)] for half in halves], ["w"])
    draft = Draft.begin(str(tmp_path / "m"), shards=2)
    pieces = [draft.write_shard(rank, plan.written_by(rank, [halves[rank]]), lend=True) for rank in range(2)]
    draft.commit([*pieces[0], *pieces[1]], {})
    assert len(pieces[0]) > 1
    assert torch.equal(ferry.load(tmp_path / "m", framework="torch")["w"], values)


def test_tied_weights_stay_tied_in_a_pytorch_file(tmp_path, assorted):
    weight = on_gpu(assorted["plain"])
    ferry.save(tmp_path / "m.pt", {"a": weight, "b": weight.detach()})
    found = torch.load(tmp_path / "m.pt", weights_only=True)
    assert found["a"].data_ptr() == found["b"].data_ptr()
    assert torch.equal(found["b"], assorted["plain"])


@pytest.mark.parametrize("wait", [True, False])
def test_a_manager_saves_the_values_of_the_moment(tmp_path, gpu, wait):
    weight = on_gpu(torch.zeros(MIB // 4))
    gpu.enqueue(lambda: values_of(weight).fill_(1))  # The last kernel of the training step.
    with ferry.CheckpointManager(tmp_path) as run:
        run.save(1, {"w": weight}, wait=wait)
        values_of(weight).fill_(2)
    with ferry.CheckpointManager(tmp_path) as run:
        run.restore(into={"w": weight})
    assert values_of(weight).unique().tolist() == [1]


def test_frozen_weights_on_a_gpu_are_not_sent_again(tmp_path, gpu):
    frozen, trained = on_gpu(torch.arange(MIB / 2)), on_gpu(torch.zeros(MIB // 32))
    with ferry.CheckpointManager(tmp_path) as run:
        for step in range(4):
            values_of(trained).fill_(step)
            run.save(step, {"frozen": frozen, "trained": trained})
    assert (tmp_path / "ckpt-3.data-00001-of-00002").stat().st_nlink == 2
    restored = run.restore().state
    assert torch.equal(restored["frozen"], values_of(frozen)) and restored["trained"].unique().tolist() == [3]


def test_jax_arrays_on_an_accelerator_also_arrive_a_few_at_a_time(tmp_path, monkeypatch, large):
    import jax

    from tensorferry.checkpoint.trees.frameworks import jax as adapter

    like = {name: jax.ShapeDtypeStruct((512, 512), "float32") for name in large}
    assert not adapter.is_on_accelerator(like["00"])
    monkeypatch.setattr(adapter, "is_on_accelerator", lambda leaf: True)
    put = jax.device_put
    monkeypatch.setattr(jax, "device_put", lambda array: put(array).copy().block_until_ready())
    ferry.save(tmp_path / "m", large)
    with host_memory() as memory:
        found = ferry.load(tmp_path / "m", like=like)
    assert [float(array[5, 5]) for array in found.values()] == list(range(48))
    assert memory.peak < 12 * MIB


def test_damaged_values_never_reach_the_device(tmp_path, large):
    ferry.save(tmp_path / "m", large)
    flip_bit(f"{tmp_path}/m{DATA}", 7 * MIB)
    target = all_on_gpu(large, torch.zeros_like)
    with pytest.raises(fs.DataLossError, match="'07' fails its checksum"):
        ferry.load(tmp_path / "m", into=target)
    assert not values_of(target["07"]).any()
    assert not any(thread.name == "tensorferry-read-ahead" for thread in threading.enumerate())


def test_a_tensor_that_is_replaced_by_one_of_another_shape_stays_on_the_device(tmp_path, assorted):
    class History(SimpleNamespace):
        def state_dict(self):
            return vars(self)

        def load_state_dict(self, state):
            vars(self).update(state)

    ferry.save(tmp_path / "m", History(rows=assorted["plain"]))
    history = ferry.load(tmp_path / "m", into=History(rows=on_gpu(assorted["empty"])))
    assert torch.equal(values_of(history.rows), assorted["plain"])


def test_a_tree_may_mix_the_host_and_the_device(tmp_path, assorted):
    ferry.save(tmp_path / "m", {"host": assorted, "device": assorted, "step": 3})
    host = {name: torch.zeros_like(tensor) for name, tensor in assorted.items()}
    target, reports = {"host": host, "device": all_on_gpu(host), "step": 3}, []
    ferry.load(tmp_path / "m", into=target, progress=lambda *report: reports.append(report))
    assert differing(target["device"], assorted) == differing(host, assorted, lambda each: each) == []
    assert reports[-1] == (2 * sum(tensor.nbytes for tensor in assorted.values()),) * 2
