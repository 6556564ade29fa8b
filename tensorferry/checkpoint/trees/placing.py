"""`device=`: putting a new tensor on a device, which is named as its framework names it."""

import sys
from typing import Any

from tensorferry.checkpoint.trees import frameworks
from tensorferry.checkpoint.trees.frameworks.base import Framework


def adapter_for(framework: str | None, device: Any) -> Framework:
    """The adapter that `framework=` asks for, if its tensors can be on `device`."""
    if device is not None and framework in (None, "numpy"):
        raise TypeError("NumPy's arrays have no device; pass framework= along with device=")
    return frameworks.named("numpy" if framework is None else framework)


def on_device(value: Any, device: Any) -> Any:
    """`value` on `device`. What is no framework's tensor, such as text, stays as it is."""
    name = frameworks.name_of(value)
    if device is None or name == "numpy":
        return value
    library = sys.modules[name]
    if name == "jax":
        return library.device_put(value, library.devices(device)[0] if isinstance(device, str) else device)
    if name == "tensorflow":
        with library.device(device):
            return library.identity(value)
    from tensorferry.checkpoint.trees.devices import ring  # It imports PyTorch.

    moved = ring.moved(value.detach(), library.device(device))
    if isinstance(value, library.nn.Parameter):
        return library.nn.Parameter(moved, value.requires_grad)
    return moved.requires_grad_(value.requires_grad)


def in_place_of(old: Any, new: Any) -> Any:
    """`new`, on the accelerator of the PyTorch tensor that it replaces, if it replaces one."""
    are_tensors = frameworks.name_of(old) == frameworks.name_of(new) == "torch"
    return on_device(new, old.device) if are_tensors and frameworks.any_on_accelerator([old]) else new


def has_no_device(leaf: Any) -> bool:
    """Whether a template's leaf is only a shape and a dtype. A sharded one has its devices."""
    kind = type(leaf).__name__
    if kind == "ShapeDtypeStruct":
        return leaf.sharding is None
    return kind == "TensorSpec" or getattr(leaf, "is_meta", False) is True
