"""DCP's `.metadata`: a pickle that says where each slice of each tensor is stored. No I/O."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from filesystems.errors import DataLossError
from tensorferry import dtypes
from tensorferry.checkpoint.core import boxes, limits
from tensorferry.checkpoint.core.boxes import Box, Shape
from tensorferry.checkpoint.core.reader import Spec
from tensorferry.checkpoint.formats.pytorch.leaves import element_type, shape_of
from tensorferry.checkpoint.formats.pytorch.pickles import Call, as_dict, parse
from tensorferry.checkpoint.formats.safetensors.index import within_folder
from tensorferry.checkpoint.formats.views.view import Unreadable


class Place(NamedTuple):
    """A range of a shard, which holds a whole file of `torch.save`."""

    file: str
    offset: int
    size: int


@dataclass(frozen=True)
class Sliced:
    spec: Spec
    slices: dict[Box, Place]


class Item(NamedTuple):
    """What is at `path` in the state: a tensor, or the place of any other value."""

    path: tuple[str | int, ...]
    stored: Sliced | Unreadable | Place


def decode_index(data: bytes) -> tuple[list[Item], list[str]]:
    """The items, and the names of all the shards."""
    root = _fields(parse(io.BytesIO(data)))
    listed, stored = root.get("state_dict_metadata"), root.get("storage_data")
    if not (isinstance(listed, Call) and isinstance(stored, Call)):
        raise DataLossError("This is not the index of a torch.distributed.checkpoint")
    chunks = (_fields(entry).get("chunks") for _, entry in listed.items)
    if (
        max(len(stored.items), sum(len(each) for each in chunks if isinstance(each, list)))
        > limits.MAX_TENSORS
    ):
        raise DataLossError(f"The index is over the limit of {limits.MAX_TENSORS} tensors and slices")
    places = dict(_place(key, info) for key, info in stored.items)
    files = sorted({place.file for place, _ in places.values()})
    paths = as_dict(root.get("planner_data"))
    items = [
        Item(_path(name, paths.get(name, (name,))), _stored(name, entry, places))
        for name, entry in as_dict(listed).items()
    ]
    if sum(len(str(key)) for item in items for key in item.path) > limits.MAX_TREE_GROWTH * len(data):
        raise DataLossError(
            f"The names are over the limit of {limits.MAX_TREE_GROWTH} times the index's size"
        )
    return items, files


def _fields(value: Any) -> Mapping[str, Any]:
    return as_dict(value.state) if isinstance(value, Call) else {}


def _place(key: Any, info: Any) -> tuple[tuple[str, Shape | None], tuple[Place, bool]]:
    """By a name and a slice's corner: the place, and whether an extension such as zstd has changed it."""
    match _fields(key), _fields(info):
        case {"fqn": str(name)} as index, {
            "relative_path": str(file),
            "offset": int(offset),
            "length": int(size),
        } as fields if 0 <= offset < 2**63 and 0 <= size < 2**63:
            corner = None if index.get("offset") is None else shape_of(index["offset"], name)
            place = Place(within_folder(file), offset, size)
            return (name, corner), (place, bool(fields.get("transform_descriptors")))
    raise DataLossError(
        "The index has a malformed place, or a storage writer of another kind made it; try it in PyTorch"
    )


def _path(name: str, path: Any) -> tuple[str | int, ...]:
    if not (isinstance(path, tuple) and 0 < len(path) < limits.MAX_NESTING and all(map(_is_key, path))):
        raise DataLossError(f"The index has a malformed path for {name!r}")
    return path


def _is_key(key: Any) -> bool:
    return isinstance(key, str) or (type(key) is int and 0 <= key < 2**32)


def _stored(
    name: str, entry: Any, places: dict[tuple[str, Shape | None], tuple[Place, bool]]
) -> Sliced | Unreadable | Place:
    def take(corner: Shape | None) -> tuple[Place, bool]:
        if (name, corner) not in places:
            raise DataLossError(f"The index does not say where all of {name!r} is stored")
        return places.pop((name, corner))

    if isinstance(entry, Call) and entry.name.endswith(".BytesStorageMetadata"):
        place, transformed = take(None)
        return Unreadable("value that a DCP extension transformed") if transformed else place
    match _fields(entry):
        case {"properties": Call() as properties, "size": size, "chunks": list(chunks)}:
            shape = shape_of(size, name)
        case _:
            raise DataLossError(f"The index has a malformed entry for {name!r}")
    state = properties.state  # A tuple since PyTorch 2.2, and a dict before.
    dtype = element_type(state[0] if isinstance(state, tuple) and state else as_dict(state).get("dtype"))
    if isinstance(dtype, Unreadable):
        return Unreadable(dtype.kind, shape)
    slices = {}
    for chunk in map(_fields, chunks):
        corner, sizes = shape_of(chunk.get("offsets"), name), shape_of(chunk.get("sizes"), name)
        box = tuple((start, start + size) for start, size in zip(corner, sizes, strict=False))
        if 0 in sizes:  # A process had no share. Its corner may be that of another's slice.
            continue
        if len(corner) != len(sizes) or not boxes.fits(box, shape):
            raise DataLossError(f"A slice of tensor {name!r} lies outside its shape")
        slices[box], transformed = take(corner)
        if transformed:
            return Unreadable("tensor that a DCP extension transformed", shape)
    return Sliced(Spec(dtypes.from_numpy(dtype), shape, math.prod(shape) * dtype.itemsize), slices)
