"""The allow-list: the calls in a parsed pickle that stand for a tensor, an array, a scalar or a setting."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from filesystems.errors import DataLossError
from tensorferry import dtypes
from tensorferry.checkpoint.core.boxes import Shape, checked_shape
from tensorferry.checkpoint.formats.pytorch.pickles import Call, Global, as_dict, is_plain_key, set_members
from tensorferry.checkpoint.formats.pytorch.types import READABLE
from tensorferry.checkpoint.formats.views.view import Unreadable, View, require_unicode
from tensorferry.checkpoint.trees.objects.base import Converted
from tensorferry.dtypes import Array, DType

_PARAMETER = "torch.nn.parameter.Parameter"
_PLAIN_CLASSES = frozenset({"torch.Tensor", _PARAMETER, "torch.nn.parameter.Buffer"})
_WRAPPERS = frozenset(
    {_PARAMETER, "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state"}
)
_FROM_TYPE = frozenset({"torch._tensor._rebuild_from_type", "torch._tensor._rebuild_from_type_v2"})
_REBUILD = "torch._utils._rebuild_"
_MOST_WRAPPERS = 4
_MOST_ARGUMENTS = 8
_FLAGS = frozenset({"conj", "neg"})
_EARLIEST_TENSOR = re.compile(r"torch\.(cuda\.)?[A-Z][a-z]+Tensor")
_NUMPY_TYPE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|[SU][1-9][0-9]{0,7}")


def tensor_of(value: Any, name: str) -> View | Unreadable | None:
    """None if the value is not one of PyTorch's tensors. A bare storage counts as one."""
    for _ in range(_MOST_WRAPPERS):
        match value:
            case Call(wrapper, (inner, *_)) if wrapper in _WRAPPERS:
                value = inner
            case Call(wrapper, (Global(rebuild), Global(kind), tuple(args), _)) if wrapper in _FROM_TYPE:
                if kind not in _PLAIN_CLASSES:  # A subclass can give the stored values any meaning.
                    return Unreadable(kind)
                value = Call(rebuild, args)
            case _:
                break
    return value if isinstance(value, View) else _rebuilt(value, name) if isinstance(value, Call) else None


def element_type(torch_type: Any) -> DType | Unreadable:
    """For a parsed name such as `torch.float32`."""
    name = torch_type.name.removeprefix("torch.") if isinstance(torch_type, Global) else "tensor of no type"
    return dtypes.to_numpy(dtypes.code_named(name)) if name in READABLE else Unreadable(name)


def shape_of(value: Any, name: str) -> Shape:
    match value:
        case Call("torch.Size", ((tuple() | list()) as sizes,)) | ((tuple() | list()) as sizes):
            return checked_shape(name, sizes)
    raise DataLossError(f"The shape of tensor {name!r} is malformed")


def host_value(call: Call, name: str) -> Any:
    """The bytes, complex number, or NumPy array or scalar that a call gives. None for any other call."""
    match call:
        case Call("_codecs.encode" | "builtins.bytes" | "builtins.bytearray"):
            return bytes_of(call)
        case Call("builtins.complex", (float(real), float(imaginary))):
            return complex(real, imaginary)
        case Call("numpy._core.multiarray.scalar", (dtype, data)):
            array = _array(name, dtype, (), False, data)
            return None if array is None else array[()]
        case Call("numpy._core.multiarray._reconstruct", _, (_, shape, dtype, fortran, data)):
            return _array(name, dtype, shape, bool(fortran), data)
        case Call("numpy._core.numeric._frombuffer", (data, dtype, shape, "C" | "F" as order)):
            return _array(name, dtype, shape, order == "F", data)
    return None


def setting_of(value: Any) -> Converted | None:
    """A dtype, a device or a set of plain keys. None for anything else."""
    match value:
        case Global(name) if name.startswith("torch.") and name.removeprefix("torch.") in READABLE:
            return Converted("torch.dtype", name.removeprefix("torch."))
        case Call("torch.device", (str(kind),)):
            return Converted("torch.device", kind)
        case Call("torch.device", (str(kind), int(number))) if 0 <= number < 2**16:
            return Converted("torch.device", f"{kind}:{number}")
    members = set_members(value)
    is_plain = members is not None and all(map(is_plain_key, members))
    return Converted("builtins.set", members) if is_plain else None


def _rebuilt(call: Call, name: str) -> View | Unreadable | None:
    if not call.name.startswith(_REBUILD):
        match call.state:
            case (View() as storage, start, shape, strides) if _EARLIEST_TENSOR.fullmatch(call.name):
                return _view(name, storage, storage.dtype, start, shape, strides)
        return None
    match call.name.removeprefix(_REBUILD), call.args[:_MOST_ARGUMENTS]:
        case "tensor" | "tensor_v2", (View() as storage, start, shape, strides, *rest):
            return _view(name, storage, storage.dtype, start, shape, strides, *rest[2:3])
        case "tensor_v3", (View() as storage, start, shape, strides, _, _, torch_type, *rest):
            if isinstance(dtype := element_type(torch_type), Unreadable):
                return replace(dtype, shape=shape_of(shape, name))
            return _view(name, storage, dtype, start, shape, strides, *rest[:1])
        case "qtensor", (_, _, shape, *_):
            return Unreadable("quantised tensor", shape_of(shape, name))
        case "meta_tensor_no_storage", (_, shape, *_):
            return Unreadable("meta tensor", shape_of(shape, name))
        case "wrapper_subclass", (Global(kind), *_):
            return Unreadable(kind)
    return Unreadable(call.name.removeprefix(_REBUILD).replace("_", " "))


def _view(
    name: str, storage: View, dtype: DType, start: Any, shape: Any, strides: Any, flags: Any = None
) -> View | Unreadable:
    sizes, numbers = shape_of(shape, name), (start, *strides) if isinstance(strides, tuple) else ()
    if len(numbers) != 1 + len(sizes) or not all(type(each) is int and 0 <= each < 2**63 for each in numbers):
        raise DataLossError(f"The offset or strides of tensor {name!r} are malformed")
    bits = {key for key in _FLAGS if as_dict(flags).get(key)}
    if not as_dict(flags).keys() <= _FLAGS or (bits and dtype.kind not in "fc"):
        return Unreadable("tensor with unknown flags", sizes)
    skipped, *steps = (number * dtype.itemsize for number in numbers)
    place = storage.storage, dtype, sizes, storage.start + skipped, tuple(steps)
    return View(*place, storage.big_endian, "conj" in bits, "neg" in bits).check_bounds(name)


def bytes_of(value: Any) -> bytes | None:
    match value:
        case Call("builtins.bytearray", (inner,)):
            value = inner
    match value:
        case bytes() | bytearray():
            return bytes(value)
        case str():  # From Python 2.
            return value.encode(errors="replace")
        case Call("builtins.bytes" | "builtins.bytearray", ()):
            return b""
        case Call("_codecs.encode", (str(text), "latin1")):
            try:
                return text.encode("latin-1")
            except UnicodeEncodeError:
                raise DataLossError("Some bytes in the pickle are malformed") from None
    return None


def _array(name: str, numpy_type: Any, shape: Any, fortran: bool, stored: Any) -> Array | None:
    match numpy_type:
        case Call("numpy.dtype", (str(code), *_), (_, "<" | ">" | "|" as order, *_)) if _NUMPY_TYPE.fullmatch(
            code
        ):
            dtype = np.dtype(order + code)
        case _:
            return None
    sizes, data = shape_of(shape, name), bytes_of(stored)
    if data is None or len(data) != math.prod(sizes) * dtype.itemsize:
        raise DataLossError(f"The array {name!r} has the wrong number of bytes for its shape")
    flat = np.frombuffer(data, dtype).astype(dtype.newbyteorder("="), copy=False)
    if dtype.kind == "U":
        require_unicode(flat, name)
    return flat.reshape(sizes, order="F" if fortran else "C")
