"""The arguments and results of saved functions: nested containers, whose leaves are specs and constants."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorferry import dtypes
from tensorferry.proto.objects_pb2 import StructuredValue
from tensorferry.proto.saved_model_pb2 import TypeSpecProto
from tensorferry.proto.tensor_pb2 import DT_INT64
from tensorferry.runtime.attributes import decode_tensor
from tensorferry.runtime.errors import GraphError, malformed
from tensorferry.savedmodel.specs import Component, Kind, PartialShape, TensorSpec, partial_shape

_DEEPEST = 24
_MOST_RAGGED_AXES = 64


@dataclass(frozen=True)
class Unsupported:
    """A leaf that has no counterpart here, such as a dataset."""

    name: str


def decode(value: StructuredValue, depth: int = 0) -> Any:
    """The saved structure. Its specs name no tensors, and its dicts have their keys sorted."""
    if depth > _DEEPEST:
        raise GraphError(f"a function's arguments or results are nested over the limit of {_DEEPEST} deep")
    kind = value.WhichOneof("kind")
    if kind is None or kind == "none_value":
        return None
    content = getattr(value, kind)
    match kind:
        case "list_value":
            return [decode(each, depth + 1) for each in content.values]
        case "tuple_value":
            return tuple(decode(each, depth + 1) for each in content.values)
        case "dict_value":
            return {key: decode(content.fields[key], depth + 1) for key in sorted(content.fields)}
        case "named_tuple_value":
            return _named_tuple(content, depth)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            return spec("dense", partial_shape(content.shape), content.dtype)
        case "type_spec_value":
            return _composite(content)
        case "tensor_shape_value":
            return partial_shape(content)
        case "tensor_dtype_value":
            return dtypes.to_numpy(content) if dtypes.has_numpy(content) else _unsupported_type(content)
        case "tensor_value" | "numpy_value" if not dtypes.has_numpy(content.dtype):
            return _unsupported_type(content.dtype)
        case "tensor_value" | "numpy_value":
            try:
                return decode_tensor(content)
            except ValueError as error:
                raise malformed(f"a function has a bad default value: {error}") from None
    return content


def spec(kind: Kind, shape: PartialShape, code: int, *components: int) -> TensorSpec | Unsupported:
    """The spec of a tensor of the type `code`. `components` are the types of a composite one's arrays."""
    codes = components or (code,)
    for each in codes:
        if not dtypes.has_numpy(each):
            return _unsupported_type(each)
    return TensorSpec(kind, shape, code, tuple(Component("", each) for each in codes))


def components(leaf: TensorSpec | Unsupported) -> list[TensorSpec | Unsupported]:
    """The dense tensors that a leaf is made of."""
    if isinstance(leaf, Unsupported) or leaf.kind == "dense":
        return [leaf]
    return [spec("dense", None, each.code) for each in leaf._components]


def leaves(structure: Any) -> Iterator[Any]:
    """The leaves, in the order in which a function takes or returns their tensors."""
    if isinstance(structure, dict | list | tuple):
        for member in structure.values() if isinstance(structure, dict) else structure:
            yield from leaves(member)
    else:
        yield structure


def filled(structure: Any, values: Iterator[Any]) -> Any:
    """A copy of `structure` with the next of `values` in place of each spec."""
    if isinstance(structure, dict):
        return {key: filled(member, values) for key, member in structure.items()}
    if isinstance(structure, list | tuple):
        make = getattr(structure, "_make", type(structure))
        return make([filled(member, values) for member in structure])
    return next(values) if isinstance(structure, TensorSpec) else structure


def described(structure: Any) -> str:
    match structure:
        case dict():
            return "{" + ", ".join(f"{key}: {described(each)}" for key, each in structure.items()) + "}"
        case tuple() if fields := getattr(structure, "_fields", None):
            members = (f"{key}: {described(each)}" for key, each in zip(fields, structure, strict=True))
            return f"{type(structure).__name__}({', '.join(members)})"
        case tuple():
            return f"({', '.join(map(described, structure))}{',' * (len(structure) == 1)})"
        case list():
            return f"[{', '.join(map(described, structure))}]"
        case TensorSpec() | np.dtype():
            return str(structure)
        case Unsupported():
            return f"<{structure.name}>"
    return "<array>" if hasattr(structure, "__array__") else repr(structure)


def _named_tuple(saved: StructuredValue.NamedTuple, depth: int) -> tuple[Any, ...]:
    members = [decode(pair.value, depth + 1) for pair in saved.values]
    name = saved.name if saved.name.isidentifier() else "Tuple"
    try:
        # `rename` replaces every field name that is not a plain identifier.
        kind: Any = collections.namedtuple(name, [pair.key for pair in saved.values], rename=True)  # type: ignore[misc]
    except (ValueError, SyntaxError):
        raise malformed(f"the named tuple {saved.name!r} has names that Python does not allow") from None
    named: tuple[Any, ...] = kind._make(members)
    return named


def _composite(saved: StructuredValue.CompositeSpec) -> TensorSpec | Unsupported:
    state = saved.type_state.tuple_value.values
    if saved.type_spec_class == TypeSpecProto.SPARSE_TENSOR_SPEC and len(state) == 2:
        code = state[1].tensor_dtype_value
        return spec("sparse", partial_shape(state[0].tensor_shape_value), code, DT_INT64, code, DT_INT64)
    if saved.type_spec_class == TypeSpecProto.RAGGED_TENSOR_SPEC and len(state) == 4:
        code, axes, splits = state[1].tensor_dtype_value, state[2].int64_value, state[3].tensor_dtype_value
        if not 0 <= axes <= _MOST_RAGGED_AXES:
            raise GraphError(f"a tensor has {axes} ragged axes; the limit is {_MOST_RAGGED_AXES}")
        shape = partial_shape(state[0].tensor_shape_value)
        return spec("ragged" if axes else "dense", shape, code, code, *[splits] * axes)
    return Unsupported(f"a value of type {saved.type_spec_class_name or 'unknown'}")


def _unsupported_type(code: int) -> Unsupported:
    return Unsupported(f"a value of type {dtypes.name_of(code)}")
