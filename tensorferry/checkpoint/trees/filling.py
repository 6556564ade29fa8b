"""Reading for a template: into its own tensors, some of which may share memory, or into new ones."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorferry.checkpoint.core.batching import flat_chunks
from tensorferry.checkpoint.core.errors import quoted
from tensorferry.checkpoint.core.reader import Request
from tensorferry.checkpoint.trees import frameworks, scalars
from tensorferry.checkpoint.trees.devices.arriving import ReadInTurn
from tensorferry.checkpoint.trees.flattening import flatten
from tensorferry.checkpoint.trees.matching import Match
from tensorferry.checkpoint.trees.objects.base import Raw
from tensorferry.checkpoint.trees.placing import has_no_device, in_place_of, on_device
from tensorferry.checkpoint.trees.templates import Value
from tensorferry.dtypes import Array

Read: TypeAlias = Callable[[Sequence[Request]], list[Array]]


def fill(match: Match, read: ReadInTurn, read_aside: Read) -> None:
    """Fill the template in place. `read_aside` is for the extra reads, which report no progress."""
    template = match.template
    _require_unchanged(match, read_aside)
    new = _new_values(match, read_aside)
    tensors = {
        name: leaf
        for name, leaf in match.leaves.items()
        if name not in template.replaced and not scalars.kind_of(leaf)
    }
    memories = {name: frameworks.owning(leaf).memory(leaf) for name, leaf in tensors.items()}
    # Two reads into the same memory would race, so all but one are done first, one after the other.
    early = _sharing_memory(tensors, memories)
    requests = _requests(match, (name for name in tensors if name in early))
    expected = list(zip(requests, read_aside(requests), strict=True))
    for (name, _, _), array in expected:
        if (memory := memories[name]) is not None:
            memory[...] = array
        frameworks.owning(tensors[name]).fill(tensors[name], array if memory is None else None)
    requests = [
        Request(name, box, memories[name])
        for name in tensors
        if name not in early
        for box in match.boxes[name]
    ]
    replaced = [name for name in match.leaves if name in template.replaced]
    arrays = read(_requests(match, replaced) + requests)
    new |= _new_leaves(match, replaced, arrays)
    for (name, _, memory), array in zip(requests, arrays, strict=True):
        frameworks.owning(tensors[name]).fill(tensors[name], array if memory is None else None)
    _hand_over(match, new)
    if lost := [name for (name, _, _), array in expected if not _holds(tensors[name], array)]:
        warnings.warn(
            f"into= has tensors that share memory, but the checkpoint stores different values for them. "
            f"{quoted(lost)} lost to {quoted(dict.fromkeys(early[name] for name in lost))}; "
            "untie them to keep all the values",
            RuntimeWarning,
            stacklevel=1,
        )


def read_like(match: Match, read: ReadInTurn, read_aside: Read) -> Any:
    """A new tree that is shaped like the template."""
    new = _new_values(match, read_aside)
    return match.template.remake(new | _new_leaves(match, match.leaves, read(_requests(match, match.leaves))))


def _requests(match: Match, names: Iterable[str]) -> list[Request]:
    return [Request(name, box) for name in names for box in match.boxes[name]]


def _new_leaves(match: Match, names: Iterable[str], arrays: Iterator[Array]) -> dict[str, Any]:
    """The template's leaves, with new ones for `names`. `arrays` starts with what their `_requests` gave."""
    template = match.template
    new = dict(template.leaves)
    for name in names:
        leaf, slices = new[name], {box: next(arrays) for box in match.boxes[name]}
        if kind := scalars.kind_of(leaf):
            new[name] = scalars.from_array(kind, slices[None])
        else:
            tensor = frameworks.owning(leaf).shaped_like(leaf, slices)
            new[name] = on_device(tensor, template.placement.device) if has_no_device(leaf) else tensor
    return new | {name: new[twin] for name, twin in match.twins.items() if name in template.replaced}


def _new_values(match: Match, read: Read) -> dict[str, Any]:
    """The template's values: as they are stored if they are replaced, and otherwise as they are."""
    values = match.template.values
    replaced = {name: value for name, value in values.items() if name in match.template.replaced}
    return {name: value.current for name, value in values.items()} | _read_values(replaced, read)


def _hand_over(match: Match, new: Mapping[str, Any]) -> None:
    """Give each live object its new state, and set the leaves beside them."""
    for path, live, remake in sorted(match.template.lives, key=lambda each: not each.live.is_model):
        live.load(remake(new), {name.removeprefix(path) for name in match.missing if name.startswith(path)})
    for name, (container, key) in match.template.slots.items():
        container[key] = new[name]


def _read_values(values: Mapping[str, Value], read: Read) -> dict[str, Any]:
    """The stored counterpart of each of these."""
    names = [name for value in values.values() for name in value.names]
    arrays = dict(zip(names, read(list(map(Request, names))), strict=True))
    return {name: in_place_of(value.current, value.build(arrays.pop)) for name, value in values.items()}


def _require_unchanged(match: Match, read: Read) -> None:
    """Scalars and the like cannot be changed in place, so they must already be what is stored."""
    template = match.template
    kept = {name: leaf for name, leaf in match.leaves.items() if name not in template.replaced}
    kinds = {name: kind for name, leaf in kept.items() if (kind := scalars.kind_of(leaf))}
    arrays = read(list(map(Request, kinds)))
    stored = {name: scalars.from_array(kinds[name], array) for name, array in zip(kinds, arrays, strict=True)}
    stored |= _read_values(
        {name: value for name, value in template.values.items() if name not in template.replaced}, read
    )
    current = template.leaves | {name: value.current for name, value in template.values.items()}
    match.raise_mismatches(
        [
            f"{name!r} cannot be filled in place: it is a {type(current[name]).__name__} that differs from "
            "the stored one; use like="
            for name, value in stored.items()
            if _fingerprint(value) != _fingerprint(current[name])
        ]
    )


def _fingerprint(value: Any) -> Any:
    leaves, root = flatten([value], lambda _: "tensor")
    arrays = [
        leaf.array if isinstance(leaf, Raw) else scalars.to_array(leaf) if scalars.kind_of(leaf) else None
        for leaf in leaves.values()
    ]
    return root, [None if array is None else _contents(array) for array in arrays]


def _contents(array: Array) -> Any:
    """Equal for arrays with the same bits, whatever their byte order, and even if they hold NaN."""
    if array.dtype.hasobject:
        return array.tolist()
    return array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()


def _holds(leaf: Any, array: Array) -> bool:
    (found,) = frameworks.owning(leaf).to_host(leaf).slices.values()
    pairs = zip(flat_chunks(found), flat_chunks(array), strict=True)
    return all(_contents(left) == _contents(right) for left, right in pairs)


def _sharing_memory(tensors: Mapping[str, Any], memories: Mapping[str, Array | None]) -> dict[str, str]:
    """For each tensor that may share memory with a later one, the name of the last such tensor."""
    order = {name: position for position, name in enumerate(tensors)}
    elsewhere: dict[Hashable, list[str]] = {}
    spans = []
    for name, memory in memories.items():
        if memory is None:
            elsewhere.setdefault(frameworks.owning(tensors[name]).identity(tensors[name]), []).append(name)
        elif memory.size:
            spans.append((*np.lib.array_utils.byte_bounds(memory), name))
    groups, reached = list(elsewhere.values()), 0
    for start, end, name in sorted(spans):
        if start >= reached:
            groups.append([])
        groups[-1].append(name)
        reached = max(reached, end)
    shared = [sorted(group, key=order.__getitem__) for group in groups if len(group) > 1]
    return {name: group[-1] for group in shared for name in group[:-1]}
