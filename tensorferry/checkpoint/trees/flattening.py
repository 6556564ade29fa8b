"""`flatten`: a tree as named leaves, and the structure from which `building` puts it together again."""

import collections
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorferry.checkpoint.core.limits import MAX_NESTING
from tensorferry.checkpoint.trees import (
    constants,
    frameworks,
    live,
    number_lists,
    objects,
    scalars,
    structure,
)
from tensorferry.checkpoint.trees.containers import Container, as_container
from tensorferry.checkpoint.trees.frameworks import axes
from tensorferry.checkpoint.trees.live.base import Live
from tensorferry.checkpoint.trees.objects.base import Converter, Raw
from tensorferry.checkpoint.trees.objects.torch import SIZE
from tensorferry.checkpoint.trees.structure import ROOT_NAME, SEPARATOR, Node


class Flat(NamedTuple):
    leaves: dict[str, Any]
    """By name: the tensors and scalars, and a `Raw` for each packed list and each converter's array."""
    structure: Node


def flatten(tree: object, tensor_kind: Callable[[Any], str] = frameworks.kind_of) -> Flat:
    """Name the leaves of `tree` and describe the rest. No tensor's values are read.

    Args:
        tree: A container or an object. A `Converted` may stand in for an object whose class is not imported.
        tensor_kind: Returns the kind to store, such as "torch", for a leaf that is not a scalar or a plain
            NumPy array. It raises `TypeError` to refuse the leaf.

    Raises:
        TypeError: A leaf or a key cannot be stored. The message names it.
        ValueError: Two leaves would get the same name, or the tree is nested too deeply.
    """
    require_names(tree)
    flattener = _Flattener(tensor_kind, packs=True)
    root = flattener.visit(tree, ROOT_NAME, "", 1)
    if not flattener.add_packed_lists():
        flattener = _Flattener(tensor_kind, packs=False)
        root = flattener.visit(tree, ROOT_NAME, "", 1)
    return Flat(flattener.leaves, root)


def classify(node: Any, *, in_place: bool = False) -> Converter | Live | Container | None:
    """How to take `node` apart, or None for a leaf. Saving and templates both decide by this."""
    if type(node) is np.ndarray or type(node) in scalars.KIND_OF_TYPE or type(node) is Raw:
        return None
    if node is None:  # JAX, once imported, would call it an empty container.
        return None
    converter = objects.converter_of(node)
    # A `torch.Size` is stored as the tuple that it is, which version 1 of the extras can describe.
    if converter and converter.name != SIZE:
        return converter
    container = as_container(node)
    if type(node) in (dict, list, tuple) or (adapter := live.adapter_for(node)) is None:
        return container
    return container if container and adapter.is_container and not in_place else adapter


def require_names(tree: object) -> None:
    if classify(tree) is None:
        raise TypeError(f"Tensors need names: pass a mapping, not a bare {type(tree).__name__}")


def require_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValueError(f"The tree contains itself, or is over the limit of {MAX_NESTING} levels")


def name_clash(name: str) -> ValueError:
    return ValueError(f"Two leaves would both be named {name!r}; rename one of their keys")


def name_of_key(key: Any, path: str) -> str:
    try:
        return constants.key_name(key)
    except TypeError as error:
        raise TypeError(f"Cannot store the key {key!r} under {path!r}: {error}") from None


class _Flattener:
    def __init__(self, tensor_kind: Callable[[Any], str], *, packs: bool) -> None:
        self.leaves: dict[str, Any] = {}
        self._tensor_kind, self._packs = tensor_kind, packs
        self._objects: set[str] = set()
        self._packed: list[tuple[str, str, Raw]] = []
        self._packed_names: set[str] = set()
        self._is_ambiguous = False
        self._optimizer_depth = 0

    def visit(self, node: Any, name: str, path: str, depth: int) -> Node:
        """The structure of `node`. It is called `name`, and the names under it start with `path`."""
        if node is None:
            return None
        if (form := classify(node)) is None:
            return self._leaf(node, name)
        require_depth(depth)
        if isinstance(form, Converter):
            return self._object(node, form, name, path, depth)
        if isinstance(form, Live):
            return self.visit(_state_of(form, path), name, path, depth + 1)
        if self._packs and form.kind in structure.SEQUENCES and (packed := number_lists.pack_if_long(node)):
            self._packed.append((name, path, Raw(packed.array)))
            self._packed_names.add(name)
            self._is_ambiguous |= name in self._objects
            return {"type": form.kind, "packed": packed.kind}
        return self._container(node, form, path, depth)

    def add_packed_lists(self) -> bool:
        """Add them to the leaves. False if a list's name is unusable, or an item's name may be taken."""
        taken = [*self.leaves, *self._objects, *self._packed_names] if self._packed else []
        parents = {
            name[: name.rfind(SEPARATOR) + 1] for name in taken if name.rpartition(SEPARATOR)[2].isdigit()
        }
        for name, path, array in self._packed:
            if name in self.leaves or path in parents or name[:1] in ("", "\0"):
                return False
            self.leaves[name] = array
        return not self._is_ambiguous

    def _leaf(self, leaf: Any, name: str) -> str:
        if name in self.leaves or name in self._objects:
            raise name_clash(name)
        self.leaves[name] = leaf
        if type(leaf) is np.ndarray:
            return "numpy"
        try:
            kind = structure.RAW if type(leaf) is Raw else scalars.kind_of(leaf) or self._tensor_kind(leaf)
        except TypeError as error:
            raise TypeError(f"Cannot store {name!r}: {error}") from None
        return kind if self._optimizer_depth else axes.without_order(kind)

    def _object(self, value: Any, converter: Converter, name: str, path: str, depth: int) -> Node:
        if name in self.leaves or name in self._objects:
            raise name_clash(name)
        self._is_ambiguous |= name in self._packed_names
        try:
            settings, contents = converter.split(value)
            encoded = constants.encode(settings)
        except TypeError as error:
            raise TypeError(f"Cannot store {name!r}: {error}") from error
        inner = self.visit(contents, name, path, depth + 1)
        self._objects.add(name)  # Only now, since an object may convert to another of the same name.
        return {"type": structure.OBJECT, "name": converter.name, "settings": encoded, "value": inner}

    def _container(self, original: Any, container: Container, path: str, depth: int) -> Node:
        keys = list(container.keys)
        are_plain = set(map(type, keys)) <= {str, int}
        names = list(map(str, keys)) if are_plain else [name_of_key(key, path) for key in keys]
        is_optimizer = all(key in names for key in axes.OPTIMIZER_KEYS)
        self._optimizer_depth += is_optimizer
        values = []
        for own, child in zip(names, container.children, strict=True):
            name = path + own
            if type(child) is np.ndarray:  # A shortcut, since there may be a great many.
                values.append(self._leaf(child, name))
            else:
                values.append(self.visit(child, name, name + SEPARATOR, depth + 1))
        self._optimizer_depth -= is_optimizer
        node: Node = {"type": container.kind}
        if container.kind == structure.NAMED_TUPLE:
            node["name"] = type(original).__name__
        if container.kind not in structure.SEQUENCES:
            node |= {"keys": keys} if are_plain else _describe_keys(keys, names, path)
        return node | {"values": values} | _describe_metadata(original, path)


def _state_of(adapter: Live, path: str) -> Any:
    try:
        state = adapter.state()
        if not path:
            require_names(state)
    except TypeError as error:
        raise TypeError(f"Cannot store the {type(adapter.target).__name__} at {path!r}: {error}") from error
    return state


def _describe_keys(keys: list[Any], names: list[str], path: str) -> dict[str, Any]:
    try:
        encoded = list(map(constants.encode, keys))
    except TypeError as error:
        raise TypeError(f"Cannot store a key under {path!r}: {error}") from None
    if all(isinstance(key, (str, int)) for key in encoded) and list(map(str, encoded)) == names:
        return {"keys": encoded}
    return {"keys": encoded, "names": names}


def _describe_metadata(mapping: Any, path: str) -> dict[str, Any]:
    """A PyTorch state dict records each module's version in `_metadata`, and loading migrates by it."""
    if not isinstance(mapping, collections.OrderedDict) or "_metadata" not in vars(mapping):
        return {}
    if (metadata := vars(mapping)["_metadata"]) is None or metadata is mapping.get("_metadata"):
        return {}
    try:
        return {"metadata": constants.encode([[module, entry] for module, entry in metadata.items()])}
    except (TypeError, AttributeError) as error:
        warnings.warn(f"The _metadata of the state dict at {path!r} is not saved: {error}", RuntimeWarning, 1)
        return {}
