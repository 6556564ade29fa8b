"""PyTorch's modules and optimizers.

A tensor on the meta device is read into a stand-in. Once all is read the two swap their insides, so the
parameter stays the same object, and ties and optimizers that refer to it still hold.
"""

import itertools
import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from tensorferry import dtypes
from tensorferry.checkpoint.core.errors import quoted
from tensorferry.checkpoint.core.reader import Spec
from tensorferry.checkpoint.trees.frameworks import torch as tensors
from tensorferry.checkpoint.trees.live import transformers
from tensorferry.checkpoint.trees.live.base import AsStored, Live, Placement
from tensorferry.checkpoint.trees.live.stateful import Stateful

_WRAPPERS = re.compile(r"^(_orig_mod\.|module\.)+|(?<=\.)_orig_mod\.")
"""What `torch.compile` and `DistributedDataParallel` add to a name."""
_OPTIMIZER_STATE = re.compile(r"state/([0-9]+)/([^/]+)")


class Module(Live):
    is_model = True

    def state(self) -> Any:
        return self.target.state_dict()

    def template(self, stored: Mapping[str, Spec], placement: Placement) -> Any:
        if placement.device is not None and torch.device(placement.device).type == "meta":
            raise TypeError("device= is the meta device, which holds no values; name another, such as 'cpu'")
        state = self.target.state_dict(keep_vars=True)
        self._swaps: list[tuple[str, Any, Any]] = []
        for name, value in state.items():
            if name.rpartition(".")[2] == "_extra_state" or not isinstance(value, torch.Tensor):
                state[name] = AsStored(value)
            elif torch.nn.parameter.is_lazy(value):  # `load_state_dict` gives it the stored shape.
                shape = stored[name].shape if name in stored else ()
                state[name] = torch.empty(shape, dtype=value.dtype, device="cpu")
            elif value.is_meta:
                state[name] = _stand_in(value, placement)
                self._swaps.append((name, value, state[name]))
        own = dict(self._named_tensors())
        self._derived = set(map(self.plain_name, own.keys() - state.keys()))
        in_state = {id(old) for _, old, _ in self._swaps}
        self._unreachable = []
        for name, tensor in own.items():
            if tensor.is_meta and id(tensor) not in in_state:
                if (computed := transformers.computed_buffer(self.target, name)) is None:
                    self._unreachable.append(name)
                else:
                    self._swaps.append((name, tensor, computed.to(placement.device or "cpu")))
        return state

    def load(self, state: Any, missing: Collection[str]) -> None:
        for name, old, new in self._swaps:
            if name not in missing:
                _materialize(old, new)
        for name in missing:
            state.pop(name, None)
        # Copying a tensor onto itself costs nothing. This is for extra state, and for the module's hooks.
        own = (each for _, each in self._named_tensors() if not torch.nn.parameter.is_lazy(each))
        with torch.inference_mode(torch.is_inference_mode_enabled() or any(map(torch.is_inference, own))):
            self.target.load_state_dict(state, strict=False)
        if names := list(self._attributes_on_meta()):
            warnings.warn(
                f"{quoted(names)} stay on the meta device: they are neither parameters nor buffers, so no "
                "checkpoint holds them. Compute them again before use",
                RuntimeWarning,
                stacklevel=1,
            )

    def plain_name(self, name: str) -> str:
        return transformers.plain_name(self.target, _WRAPPERS.sub("", name))

    def is_stale(self, name: str) -> bool:
        """Older versions of a model often stored the buffers that it now computes."""
        return self.plain_name(name) in self._derived or transformers.is_stale(self.target, name)

    def unreachable(self) -> list[str]:
        return self._unreachable

    def _attributes_on_meta(self) -> Iterator[str]:
        for path, module in self.target.named_modules():
            for name, value in vars(module).items():
                # Pruning, `spectral_norm` and `weight_norm` compute such an attribute before each call.
                is_computed = f"{name}_orig" in module._parameters or f"{name}_v" in module._parameters
                if isinstance(value, torch.Tensor) and value.is_meta and not is_computed:
                    yield f"{path}.{name}".removeprefix(".")

    def _named_tensors(self) -> Iterator[tuple[str, Any]]:
        return itertools.chain(self.target.named_parameters(), self.target.named_buffers())


class Optimizer(Stateful):
    def template(self, stored: Mapping[str, Spec], placement: Placement) -> Any:
        """Before its first step it has no moments. They get their parameter's device and sharding."""
        state, parameters = self.state(), self._parameters()
        moments = {index: dict(each) for index, each in state.get("state", {}).items()}
        for name, spec in stored.items():
            if not (match := _OPTIMIZER_STATE.fullmatch(name)) or int(match[1]) >= len(parameters):
                continue
            index, key, dtype = int(match[1]), match[2], getattr(torch, dtypes.name_of(spec.code), None)
            if key not in moments.setdefault(index, {}) and isinstance(dtype, torch.dtype):
                parameter = parameters[index]
                if key == "step" or spec.shape != parameter.shape:
                    moments[index][key] = torch.empty(spec.shape, dtype=dtype, device="cpu")
                else:
                    moments[index][key] = _empty_like(parameter, placement, dtype)
        return AsStored(state | {"state": moments} if moments else state, resizes=False)

    def load(self, state: Any, missing: Collection[str]) -> None:
        if any(parameter.is_meta for parameter in self._parameters()):
            raise ValueError(
                "The optimizer's parameters are on the meta device, where its state would be lost; "
                "load the model in the same call, or before"
            )
        # DCP turns keys into text, and PyTorch would take "0" for something other than the first parameter.
        numbers = {str(each): each for group in state.get("param_groups", ()) for each in group["params"]}
        if "state" in state:
            state["state"] = {numbers.get(key, key): each for key, each in state["state"].items()}
        held = {id(value): value for group in self.target.param_groups for value in group.values()}
        super().load(state, missing)
        # PyTorch has copied the groups, but a CUDA graph goes on reading the learning rate that was filled.
        for group, loaded in zip(self.target.param_groups, state.get("param_groups", ()), strict=False):
            group.update(
                {key: each for key, each in loaded.items() if torch.is_tensor(each) and id(each) in held}
            )

    def _parameters(self) -> list[Any]:
        return [parameter for group in self.target.param_groups for parameter in group["params"]]


def _stand_in(tensor: Any, placement: Placement) -> Any:
    is_wrapper = tensors.hides_its_values(tensor) and hasattr(tensor, "__tensor_flatten__")
    key = id(tensor) if is_wrapper else tensors.identity(tensor)
    if key in placement.stand_ins:
        return placement.stand_ins[key]
    if is_wrapper:
        names, context = tensor.__tensor_flatten__()
        inner = {name: _stand_in(getattr(tensor, name), placement) for name in names}
        made = type(tensor).__tensor_unflatten__(inner, context, tensor.shape, tensor.stride())
    else:
        made = _empty_like(tensor, placement, tensor.dtype)
    return placement.stand_ins.setdefault(key, made)


def _empty_like(tensor: Any, placement: Placement, dtype: Any) -> Any:
    mesh = getattr(tensor, "device_mesh", None)
    device = placement.device or (mesh.device_type if mesh else "cpu") if tensor.is_meta else tensor.device
    return torch.empty_like(tensor.detach(), dtype=dtype, device=device)


def _materialize(old: Any, new: Any) -> None:
    if not old.is_meta:  # It is tied, and was reached under another name.
        return
    new = torch.nn.Parameter(new, old.requires_grad) if isinstance(old, torch.nn.Parameter) else new.detach()
    if hasattr(old, "__tensor_flatten__"):  # Its values are in its attributes, so those are swapped too.
        torch.utils.swap_tensors(old, new)
        return
    # `swap_tensors` would refuse a tensor that has a weak reference, as the weights of an LSTM do.
    torch._C._swap_tensor_impl(old, new)
    for name in ("_backward_hooks", "_post_accumulate_grad_hooks"):
        if hooks := getattr(old, name):
            setattr(old, name, hooks)  # Setting them attaches them to the new insides.
