"""`capture`: turns a tree of any framework's tensors into the named host arrays that this process saves."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorferry import dtypes
from tensorferry.checkpoint.core.arrays import copy_all
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.trees import frameworks, scalars, structure
from tensorferry.checkpoint.trees.flattening import flatten
from tensorferry.checkpoint.trees.frameworks.base import OnHost
from tensorferry.checkpoint.trees.objects.base import Raw
from tensorferry.dtypes import Array

_PLAIN_TYPES = frozenset("?bhilqBHILQefdFD")


@dataclass(frozen=True)
class Captured:
    arrays: Mapping[str, Array]
    """The tensors that this process has whole."""
    slices: Sequence[Slice]
    """This process's slices of the tensors that are sharded across processes."""
    spread: Sequence[str]
    """The names of all the sharded tensors, even those of which this process has no slice."""
    structure: structure.Node

    @property
    def sharded(self) -> bool:
        """Whether a save needs the other processes."""
        return bool(self.spread)


def capture(state: object, *, copy: bool) -> Captured:
    """Raises unless `state` can be restored. With `copy`, its tensors may change as soon as this returns."""
    leaves, root = flatten(state)
    _require_unicode(leaves)
    structure.check(root, leaves.keys())
    # There may be a great many leaves, and a plain NumPy array needs nothing from an adapter.
    others = {
        name: leaf
        for name, leaf in leaves.items()
        if type(leaf) is not np.ndarray or leaf.dtype.char not in _PLAIN_TYPES
    }
    on_host = _to_host(others, defer=not copy)
    if not (on_host or copy):
        return Captured(leaves, [], [], root)
    copies = _copies(leaves, on_host) if copy else {}
    arrays, slices, spread = {}, [], []
    for name, leaf in leaves.items():
        if (each := on_host.get(name)) is None:
            arrays[name] = copies.get(id(leaf), leaf)
            continue
        if None not in each.slices:
            spread.append(name)
        for box, original in each.slices.items():
            array = copies.get(id(original), original)
            if box is None:
                arrays[name] = array
            else:
                slices.append(Slice(name, array, (box, each.shape)))
    return Captured(arrays, slices, spread, root)


def _require_unicode(leaves: Mapping[str, Any]) -> None:
    for name in itertools.filterfalse(str.isascii, leaves):
        try:
            name.encode()
        except UnicodeEncodeError:
            raise ValueError(
                f"A tensor is named {name!r}, which is not valid Unicode; rename its key"
            ) from None


def _copies(leaves: Mapping[str, Any], on_host: Mapping[str, OnHost]) -> dict[int, Array]:
    """A copy of each array that its owner could still change, by the `id` of the original."""
    borrowed = {id(leaf): leaf for name, leaf in leaves.items() if name not in on_host}
    borrowed |= {
        id(array): array for each in on_host.values() if each.borrowed for array in each.slices.values()
    }
    return dict(zip(borrowed, copy_all(list(borrowed.values())), strict=True))


def _to_host(leaves: Mapping[str, Any], defer: bool) -> dict[str, OnHost]:
    """Every copy from a device starts before any is waited for, and tied weights are copied once."""
    keys: dict[str, Hashable] = {}
    found: dict[Hashable, OnHost] = {}
    name = ""
    try:
        for name, leaf in leaves.items():
            framework = frameworks.owning(leaf)
            framework.prepare(leaf)
            keys[name] = framework.identity(leaf)
        for name, leaf in leaves.items():
            if keys[name] not in found:
                found[keys[name]] = _leaf_to_host(leaf, defer)
    except (TypeError, UnicodeEncodeError) as error:
        raise TypeError(f"Cannot store {name!r}: {error}") from None
    return {name: found[key] for name, key in keys.items()}


def _leaf_to_host(leaf: Any, defer: bool) -> OnHost:
    if isinstance(leaf, Raw):
        return OnHost(leaf.array.shape, {None: leaf.array}, borrowed=False)
    if scalars.kind_of(leaf):
        return OnHost((), {None: scalars.to_array(leaf)}, borrowed=False)
    framework = frameworks.owning(leaf)
    found = framework.to_host(leaf, defer)
    if 0 in found.shape and None not in found.slices:  # No process has a slice of an empty tensor.
        empty = np.empty(found.shape, dtypes.to_numpy(framework.layout(leaf).code))
        return found._replace(slices={None: empty})
    return found
