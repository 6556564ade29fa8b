"""PyTorch's modules, optimizers and schedulers, given to `save` and `into=` as they are."""

import numpy as np
import pytest
import torch
from torch import nn

import filesystems as fs
import tensorferry as ferry
from tests.checkpoint.helpers import DATA, flip_bit
from tests.checkpoint.trees.helpers import exactly

pytestmark = pytest.mark.filterwarnings("error::tensorferry.MismatchWarning")


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Embedding(6, 4), nn.BatchNorm1d(4), nn.Linear(4, 6)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.norm(self.embed(tokens)))


def on_meta(build):
    with torch.device("meta"):
        return build()


def training(optimizer=torch.optim.AdamW, model=None, **options):
    model = model or Tied()
    optimizer = optimizer(model.parameters(), lr=0.1, **options)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4], gamma=0.5)
    return {"optimizer": optimizer, "scheduler": scheduler, "model": model, "step": 0}


def train(state, steps):
    tokens = torch.arange(6)

    def loss():
        state["optimizer"].zero_grad()
        value = nn.functional.cross_entropy(state["model"](tokens), tokens.flip(0))
        value.backward()
        return value

    for _ in range(steps):
        state["optimizer"].step(loss)
        state["scheduler"].step()
        state["step"] += 1
    return state


def snapshot(state):
    return exactly({key: each if key == "step" else each.state_dict() for key, each in state.items()})


@pytest.mark.parametrize("name", ["m", "m.safetensors", "m.pt", "m.npz"])
def test_a_model_is_stored_as_its_state_dict(tmp_path, name):
    saved, filled = Tied(), Tied()
    ferry.save(tmp_path / name, saved)
    assert exactly(dict(ferry.load(tmp_path / name, tree=True))) == exactly(dict(saved.state_dict()))
    address = filled.head.weight.data_ptr()
    assert ferry.load(tmp_path / name, into=filled) is filled
    assert exactly(filled.state_dict()) == exactly(saved.state_dict())
    assert filled.head.weight.data_ptr() == address


@pytest.mark.parametrize("stored_once", [False, True])
def test_meta_parameters_stay_the_same_objects(tmp_path, stored_once):
    saved, model = Tied(), on_meta(Tied).to(torch.bfloat16)
    state = {
        name: each for name, each in saved.state_dict().items() if not stored_once or name != "head.weight"
    }
    ferry.save(tmp_path / "m", state)
    weight = model.embed.weight
    weight.note = "kept"
    model.head.bias.requires_grad_(False)
    ferry.load(tmp_path / "m", into=model, cast=True)
    assert exactly(model.state_dict()) == exactly(saved.to(torch.bfloat16).state_dict())
    assert model.head.weight is model.embed.weight is weight
    assert (type(weight), weight.note, weight.requires_grad) == (nn.Parameter, "kept", True)
    assert not model.head.bias.requires_grad


def test_a_failed_load_leaves_the_model_on_meta(tmp_path):
    ferry.save(tmp_path / "m", nn.Linear(2, 2))
    flip_bit(f"{tmp_path}/m{DATA}", 0)
    model = on_meta(lambda: nn.Linear(2, 2))
    with pytest.raises(fs.DataLossError):
        ferry.load(tmp_path / "m", into=model)
    assert model.weight.is_meta and model.bias.is_meta


def test_a_buffer_that_no_checkpoint_holds_is_not_left_on_meta_in_silence(tmp_path):
    def build():
        model = nn.Linear(2, 2)
        model.register_buffer("table", torch.ones(2), persistent=False)
        return model

    ferry.save(tmp_path / "m", build())
    model = on_meta(build)
    with pytest.raises(ValueError, match=r"'table' would stay on the meta device.*Give each its values"):
        ferry.load(tmp_path / "m", into=model)
    assert model.weight.is_meta
    with pytest.warns(ferry.MismatchWarning, match="'table' would stay on the meta device"):
        ferry.load(tmp_path / "m", into=model, strict=False)
    assert model.table.is_meta and not model.weight.is_meta


def test_without_strict_the_warning_lists_both_sides(tmp_path):
    ferry.save(tmp_path / "m", {"weight": torch.ones(2, 2), "spare": torch.ones(1)})
    model = on_meta(lambda: nn.Linear(2, 2))
    with pytest.raises(ValueError, match="'bias' is missing"):
        ferry.load(tmp_path / "m", into=model)
    with pytest.warns(ferry.MismatchWarning, match="'bias' stay on the meta device") as caught:
        ferry.load(tmp_path / "m", into=model, strict=False)
    assert [(each.message.missing, each.message.unexpected) for each in caught] == [(["bias"], ["spare"])]
    assert model.bias.is_meta and model.weight.tolist() == [[1, 1], [1, 1]]
    with pytest.raises(ValueError, match="'weight' is stored as float32"):
        ferry.load(tmp_path / "m", into=nn.Linear(3, 2), strict=False)
    with pytest.raises(ValueError, match=r"(?s)'0.weight' is missing.*has 'weight'; try rename="):
        ferry.load(tmp_path / "m", into=nn.Sequential(nn.Linear(2, 2)), strict=False)


def test_cast_never_crosses_between_floats_and_integers(tmp_path):
    ferry.save(tmp_path / "m", {"ids": torch.arange(2), "mask": torch.ones(2) > 0, "w": torch.ones(2)})
    target = {"ids": torch.zeros(2), "mask": torch.zeros(2), "w": torch.arange(2)}
    with pytest.raises(ValueError, match=r"(?s)'ids' is stored as int64.*'mask' is stored as bool.*'w' is"):
        ferry.load(tmp_path / "m", into=target, cast=True)
    found = ferry.load(tmp_path / "m", framework="torch", cast=torch.bfloat16)
    assert [each.dtype for each in found.values()] == [torch.int64, torch.bool, torch.bfloat16]


@pytest.mark.parametrize(
    "options",
    [{}, {"optimizer": torch.optim.SGD, "momentum": 0.9}, {"optimizer": torch.optim.LBFGS, "max_iter": 2}],
    ids=["AdamW", "SGD", "LBFGS"],
)
@pytest.mark.parametrize("start", ["fresh", "meta", "trained"])
def test_training_resumes_bit_for_bit(tmp_path, options, start):
    original = train(training(**options), 3)
    resumed = training(model=on_meta(Tied) if start == "meta" else None, **options)
    train(resumed, start == "trained")
    with ferry.CheckpointManager(tmp_path) as run:
        run.save(3, original, wait=False)
        assert run.restore(into=resumed).state is resumed
    assert resumed["step"] == 3 and resumed["optimizer"].param_groups[0]["lr"] == 0.05
    assert snapshot(train(resumed, 2)) == snapshot(train(original, 2))


def test_an_optimizer_keeps_its_memory_and_checks_its_shapes(tmp_path):
    ferry.save(tmp_path / "m", train(training(), 2)["optimizer"])
    optimizer = train(training(), 1)["optimizer"]
    addresses = [each["exp_avg"].data_ptr() for each in optimizer.state.values()]
    ferry.load(tmp_path / "m", into=optimizer)
    assert [each["exp_avg"].data_ptr() for each in optimizer.state.values()] == addresses
    wider = train(training(model=nn.Sequential(nn.Embedding(6, 8), nn.LayerNorm(8), nn.PReLU())), 1)
    with pytest.raises(ValueError, match=r"'state/0/exp_avg' is stored as float32 \(6, 4\)"):
        ferry.load(tmp_path / "m", into=wider["optimizer"])
    with pytest.raises(ValueError, match="parameters are on the meta device"):
        ferry.load(tmp_path / "m", into=training(model=on_meta(Tied))["optimizer"])


def test_a_learning_rate_that_is_a_tensor_is_filled_in_place(tmp_path):
    """A CUDA graph that was captured earlier goes on reading that memory."""
    weights, rate = [torch.zeros(2)], torch.tensor(0.25)
    ferry.save(tmp_path / "m", torch.optim.AdamW(weights, torch.tensor(0.5)))
    optimizer = ferry.load(tmp_path / "m", into=torch.optim.AdamW(weights, rate))
    assert optimizer.param_groups[0]["lr"] is rate and rate == 0.5


def test_what_torch_save_wrote_resumes_too(tmp_path):
    original, resumed = train(training(), 3), training()
    torch.save(
        {k: each if k == "step" else each.state_dict() for k, each in original.items()}, tmp_path / "m.pt"
    )
    ferry.load(tmp_path / "m.pt", into=resumed)
    assert snapshot(train(resumed, 2)) == snapshot(train(original, 2))
    model = ferry.load(tmp_path / "m.pt", into=on_meta(Tied), weights_only=True)
    assert model.norm.num_batches_tracked == 3


def test_renaming_the_model_does_not_disturb_the_optimizer(tmp_path):
    original, resumed = train(training(), 3), training()
    ferry.save(tmp_path / "m", {"net" if key == "model" else key: each for key, each in original.items()})
    ferry.load(tmp_path / "m", into=resumed, rename=lambda name: name.replace("net/", "model/"))
    assert snapshot(resumed) == snapshot(original)


def test_a_wrapper_does_not_change_what_matches(tmp_path):
    saved = nn.Linear(2, 2)
    ferry.save(tmp_path / "wrapped", nn.DataParallel(saved))
    assert ferry.load(tmp_path / "wrapped", into=nn.Linear(2, 2)).weight.equal(saved.weight)
    ferry.save(tmp_path / "plain", saved)
    wrapped = ferry.load(tmp_path / "plain", into=nn.DataParallel(nn.Linear(2, 2)))
    assert wrapped.module.weight.equal(saved.weight)


def test_extra_state_and_hooks_are_honoured(tmp_path):
    class Noting(nn.Linear):
        notes = None

        def get_extra_state(self):
            return self.notes

        def set_extra_state(self, notes):
            self.notes = notes

    def build():
        def halve(module, state, prefix, _):
            state[prefix + "bias"] = state[prefix + "bias"].detach() / 2

        def double(module, state, prefix, *_):
            state[prefix + "bias"] = state[prefix + "bias"] * 2

        model = Noting(2, 2)
        model.register_state_dict_post_hook(halve)
        model.register_load_state_dict_pre_hook(double)
        return model

    for number, notes in enumerate([{"seen": [1, 2], "scale": torch.ones(3)}, "text", torch.ones(2)]):
        saved = build()
        saved.notes = notes
        ferry.save(tmp_path / str(number), saved)
        filled = ferry.load(tmp_path / str(number), into=build())
        assert exactly(filled.notes) == exactly(notes) and filled.bias.equal(saved.bias)


def test_like_refuses_a_model(tmp_path):
    ferry.save(tmp_path / "m", {"net": nn.Linear(2, 2)})
    with pytest.raises(TypeError, match="'net', a Linear; pass it as into="):
        ferry.load(tmp_path / "m", like={"net": nn.Linear(2, 2)})


def test_device_places_the_new_tensors(tmp_path):
    ferry.save(tmp_path / "m", {"w": torch.ones(2), "n": np.ones(2), "text": "a"})
    flat = ferry.load(tmp_path / "m", framework="torch", device="meta")
    assert flat["w"].is_meta and flat["n"].is_meta and flat["text"] == b"a"
    tree = ferry.load(tmp_path / "m", tree=True, device="meta")
    assert tree["w"].is_meta and (tree["n"].tolist(), tree["text"]) == ([1, 1], "a")
    with pytest.raises(TypeError, match="pass framework="):
        ferry.load(tmp_path / "m", device="cpu")


def test_meta_parameters_keep_their_hooks_and_weak_references(tmp_path):
    saved, model, calls = nn.LSTM(2, 2), on_meta(lambda: nn.LSTM(2, 2)), []
    model.bias_ih_l0.register_hook(lambda _: calls.append("gradient"))
    model.bias_ih_l0.register_post_accumulate_grad_hook(lambda _: calls.append("accumulated"))
    ferry.save(tmp_path / "m", saved)
    outputs, _ = ferry.load(tmp_path / "m", into=model)(torch.ones(3, 2))
    outputs.sum().backward()
    assert outputs.equal(saved(torch.ones(3, 2))[0]) and calls == ["gradient", "accumulated"]


def test_lazy_modules_and_those_built_for_inference_are_filled(tmp_path):
    saved = nn.Linear(3, 2)
    ferry.save(tmp_path / "m", saved)
    with torch.inference_mode():
        frozen = nn.Linear(3, 2)
    for model in (nn.LazyLinear(2), frozen):
        assert ferry.load(tmp_path / "m", into=model).weight.equal(saved.weight)


@pytest.mark.slow
def test_quantised_weights_on_meta_are_materialised(tmp_path):
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    saved, model = nn.Linear(8, 8), nn.Linear(8, 8)
    for each in (saved, model):
        quantize_(each, Int8WeightOnlyConfig(version=2))
    ferry.save(tmp_path / "m", saved)
    ferry.load(tmp_path / "m", into=model.to("meta"))
    assert model(torch.ones(1, 8)).equal(saved(torch.ones(1, 8)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_what_dcp_saved_resumes_too(tmp_path):
    import torch.distributed.checkpoint as dcp

    original, resumed = train(training(), 3), training()
    dcp.save({key: original[key] for key in ("model", "optimizer")}, checkpoint_id=tmp_path)
    ferry.load(tmp_path, into={key: resumed[key] for key in ("model", "optimizer")})
    moments = [state["optimizer"].state[state["model"].head.bias]["exp_avg"] for state in (original, resumed)]
    assert torch.equal(*moments)


def linear_on_meta(tmp_path):
    ferry.save(tmp_path / "linear", torch.nn.Linear(2, 2))
    return tmp_path / "linear", torch.nn.Linear(2, 2, device="meta")


def test_a_plain_attribute_that_stays_on_meta_is_named(tmp_path):
    uri, model = linear_on_meta(tmp_path)
    model.frequencies = torch.ones(2, device="meta")
    with pytest.warns(RuntimeWarning, match="^'frequencies' stay on the meta device"):
        ferry.load(uri, into=model)
    assert model.weight.is_cpu


def test_a_model_is_not_loaded_onto_its_own_meta_device(tmp_path):
    uri, model = linear_on_meta(tmp_path)
    with pytest.raises(TypeError, match="device= is the meta device"):
        ferry.load(uri, into=model, device=model.weight.device)


def test_an_object_that_copies_into_meta_tensors_is_warned_of(tmp_path):
    class Averages:
        def state_dict(self):
            return dict(model.state_dict())

        def load_state_dict(self, state):
            for name, tensor in self.state_dict().items():
                tensor.copy_(state[name])

    uri, model = linear_on_meta(tmp_path)
    with pytest.warns(RuntimeWarning, match="of the Averages stay on the meta device"):
        ferry.load(uri, into=Averages())


def test_stream_takes_a_boolean_cast_as_load_does(tmp_path):
    uri, _ = linear_on_meta(tmp_path)
    assert dict(ferry.stream(uri, cast=False))["bias"].dtype == "float32"
    with pytest.raises(TypeError, match="cast=True needs like= or into="):
        ferry.stream(uri, cast=True)
