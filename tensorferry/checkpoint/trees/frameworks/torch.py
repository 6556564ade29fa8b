"""PyTorch's tensors, on any device, and DTensors."""

import importlib
import math
import sys
from collections.abc import Hashable
from typing import Any, cast

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from tensorferry import dtypes
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.core.boxes import Box
from tensorferry.checkpoint.trees.devices import ring
from tensorferry.checkpoint.trees.frameworks import axes
from tensorferry.checkpoint.trees.frameworks.base import Layout, OnHost, Slices
from tensorferry.dtypes import Array, DType

# NumPy cannot import these dtypes through DLPack, so they are viewed as integers of the same width.
_CARRIERS = {
    "bfloat16": "int16",
    **dict.fromkeys(("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"), "uint8"),
    **dict.fromkeys(("float8_e8m0fnu", "float4_e2m1fn_x2"), "uint8"),
}
_PLAIN = {"bool", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_WITHOUT_STORAGE = ("lazy", "xla")
"""The devices whose tensors are computed on demand, and have no memory that PyTorch can point to."""


def kind_of(leaf: Any) -> str:
    return axes.kind_for(_memory_order(leaf))


def identity(leaf: Any) -> Hashable:
    _numpy_dtype(leaf)
    local = _local(leaf)
    if local.device.type in _WITHOUT_STORAGE or not local.numel():
        return id(leaf)
    storage = local.untyped_storage()
    # A meta tensor has no address, but tied ones still share a storage object.
    memory = local.device, storage.data_ptr() or ("storage", storage._cdata), local.storage_offset()
    spread = (leaf.device_mesh, leaf.placements, leaf.shape) if _is_distributed(leaf) else None
    return memory, local.dtype, local.shape, local.stride(), local.is_conj(), local.is_neg(), spread


def prepare(leaf: Any) -> None:
    """Nothing to do: `to_host` checks the leaf and copies it."""


def to_host(leaf: Any, defer: bool = False) -> OnHost:
    _numpy_dtype(leaf)
    local = _local(leaf)
    if local.is_meta:
        raise TypeError("it is on the meta device, so it has no values; load or initialise it first")
    _require_memory(local)
    if defer and ring.suits(local):
        deferred = cast(Array, ring.OnGpu.once_computed(local, _numpy_dtype(local)))
        return OnHost(tuple(leaf.shape), dict.fromkeys(_boxes(leaf), deferred), borrowed=True)
    host = local.resolve_conj().resolve_neg().cpu()
    is_copy = host is not local and local.device.type not in _WITHOUT_STORAGE
    return OnHost(tuple(leaf.shape), {box: _as_numpy(host) for box in _boxes(leaf)}, borrowed=not is_copy)


def hides_its_values(tensor: Any) -> bool:
    """Whether it is a subclass that intercepts operators, so that its own memory may hold anything."""
    intercepts = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return intercepts and not _is_distributed(tensor)


def is_on_accelerator(leaf: Any) -> bool:
    return not (leaf.is_cpu or leaf.is_meta)


def from_host(array: Array, detail: str) -> Any:
    if detail and (order := axes.order_in(detail, array.ndim)):
        array = np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))
    name = array.dtype.names[0] if array.dtype.names else array.dtype.name
    if name in _CARRIERS:
        return torch.from_numpy(array.view(_CARRIERS[name])).view(getattr(torch, name))
    return torch.from_numpy(array) if name in _PLAIN else array


def layout(leaf: Any) -> Layout:
    return Layout(dtypes.from_numpy(_numpy_dtype(leaf)), tuple(leaf.shape), _boxes(leaf))


def shaped_like(leaf: Any, slices: Slices) -> Any:
    local = _local(leaf)
    device = "cpu" if local.is_meta else local.device
    if slices:
        (array,) = slices.values()
        tensor = ring.moved(from_host(array, axes.detail_for(_memory_order(local))), device)
    else:
        tensor = torch.empty_like(local, device=device)
    if _is_distributed(leaf):
        tensor = torch.distributed.tensor.DTensor.from_local(
            tensor, leaf.device_mesh, leaf.placements, run_check=False, shape=leaf.shape, stride=leaf.stride()
        )
    if isinstance(leaf, torch.nn.Parameter):
        return torch.nn.Parameter(tensor, leaf.requires_grad)
    return tensor.requires_grad_(leaf.requires_grad)


def memory(leaf: Any) -> Array | None:
    local = _local(leaf)
    if local.is_meta:
        raise TypeError("it is on the meta device, so it has no memory; use like=")
    _require_memory(local)
    if local.numel() and any(
        size > 1 and not step for size, step in zip(local.shape, local.stride(), strict=True)
    ):
        raise TypeError("it is expanded, so its elements share memory; use like=")
    if not local.is_cpu or local.is_conj() or local.is_neg():
        return None
    array = _as_numpy(local)
    return array if array.flags.writeable else None  # Older DLPack cannot say that memory is writable.


def fill(leaf: Any, array: Array | None) -> None:
    if array is not None:
        ring.upload(from_host(array, ""), _local(leaf))
    torch.autograd.graph.increment_version(leaf)  # Makes autograd reject a graph built on the old values.


def _numpy_dtype(tensor: Any) -> DType:
    name = str(tensor.dtype).removeprefix("torch.")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError("it is sparse or nested, and only dense tensors are stored; convert it first")
    if name == "float4_e2m1fn_x2":
        return dtypes.to_numpy(dtypes.FLOAT4_PAIR)
    if name in _CARRIERS:
        importlib.import_module("ml_dtypes")  # It teaches NumPy these names, and is slow to import.
    elif name not in _PLAIN:
        raise TypeError(f"a checkpoint has no type for {tensor.dtype}; convert it first")
    return np.dtype(name)


def _memory_order(tensor: Any) -> list[int]:
    """Empty for C order, and for an expanded tensor, which has no order of its own."""
    has_strides = tensor.layout == torch.strided and not (tensor.is_nested or is_lazy(tensor))
    if not has_strides or tensor.is_contiguous() or 0 in tensor.stride():
        return []
    return sorted(range(tensor.ndim), key=tensor.stride, reverse=True)


def _as_numpy(tensor: Any) -> Array:
    """A view. `Tensor.numpy` would leave the storage unresizable for good, and FSDP resizes it."""
    dtype = _numpy_dtype(tensor)
    if carrier := _CARRIERS.get(str(tensor.dtype).removeprefix("torch.")):
        tensor = tensor.view(getattr(torch, carrier))
    return np.from_dlpack(tensor).view(dtype)


def _is_distributed(leaf: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(leaf, module.DTensor)


def _local(leaf: Any) -> Any:
    """The plain tensor that holds this process's values."""
    if _is_distributed(leaf):
        with torch.no_grad():
            leaf = leaf.to_local()
        if isinstance(leaf, torch.distributed._functional_collectives.AsyncCollectiveTensor):
            leaf = leaf.wait()
    if type(leaf) is not torch.Tensor:
        name = type(leaf).__name__
        if is_lazy(leaf):
            raise TypeError(f"it is an {name}, which has no values yet; run the module once first")
        if hides_its_values(leaf):
            raise TypeError(
                f"it is or holds a {name}, a tensor subclass whose values are not in its own memory; "
                "convert it to a plain tensor, or call register_type for its class"
            )
    if torch._C._functorch.is_functorch_wrapped_tensor(leaf):
        raise TypeError("it exists only inside a torch.func transform; save it outside")
    return leaf.detach()


def _require_memory(tensor: Any) -> None:
    """FSDP and offloading libraries free a tensor's storage and leave its shape."""
    if tensor.device.type in _WITHOUT_STORAGE or not tensor.numel():
        return
    reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    storage = tensor.untyped_storage()
    if (
        storage.nbytes() < (tensor.storage_offset() + reach + 1) * tensor.element_size()
        or not storage.data_ptr()
    ):
        raise TypeError("its storage was freed, so it has no values; gather or reload it first")


def _boxes(leaf: Any) -> list[Box | None]:
    if not _is_distributed(leaf):
        return [None]
    mesh = leaf.device_mesh
    splits = [(each, mesh.size(axis)) for axis, each in enumerate(leaf.placements) if mesh.size(axis) > 1]
    _require_boxes(splits)
    if mesh.size() == torch.distributed.get_world_size() and all(each.is_replicate() for each, _ in splits):
        return [None]
    if mesh.get_coordinate() is None:
        return []
    sizes, corner = torch.distributed.tensor._utils.compute_local_shape_and_global_offset(
        leaf.shape, mesh, leaf.placements
    )
    box = tuple((int(start), int(start + size)) for start, size in zip(corner, sizes, strict=True))
    if boxes.shape_of(box) != (found := tuple(_local(leaf).shape)):
        raise TypeError(f"its local shape is {found}, but its placements give {boxes.shape_of(box)}")
    return [box] if math.prod(sizes) else []


def _require_boxes(splits: list[tuple[Any, int]]) -> None:
    """Refuse placements under which a process's local tensor is not one slice of the whole tensor."""
    for position, (placement, _) in enumerate(splits):
        if placement.is_partial():
            raise TypeError("it is a partial sum; redistribute it first")
        # FSDP with tensor parallelism interleaves an axis, but its later splits leave each process one box.
        if (stripes := getattr(placement, "split_factor", 1)) > 1:
            later = splits[position + 1 :]
            if stripes != math.prod(
                size for each, size in later if getattr(each, "dim", -1) == placement.dim
            ):
                raise TypeError("its shards are interleaved; redistribute it first")
