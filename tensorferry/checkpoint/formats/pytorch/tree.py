"""From a parsed pickle to a tree of plain containers, and from that to named tensors."""

import collections
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.ops import MIB
from tensorferry.checkpoint.core import limits
from tensorferry.checkpoint.core.arrays import storable
from tensorferry.checkpoint.core.errors import quoted
from tensorferry.checkpoint.formats.pytorch.layouts import Saved
from tensorferry.checkpoint.formats.pytorch.leaves import bytes_of, host_value, setting_of, tensor_of
from tensorferry.checkpoint.formats.pytorch.pickles import Call, Global, as_dict, is_plain_key, set_members
from tensorferry.checkpoint.formats.views.reader import Constant, Contents, Tensor
from tensorferry.checkpoint.formats.views.view import Storage, View
from tensorferry.checkpoint.trees import number_lists, scalars, structure
from tensorferry.checkpoint.trees.flattening import flatten
from tensorferry.checkpoint.trees.frameworks import axes
from tensorferry.checkpoint.trees.objects.base import Converted, Raw
from tensorferry.checkpoint.trees.structure import ROOT_NAME, SEPARATOR

_LONE_NAME = "tensor"
"""For a file that holds one tensor and no container."""
_FREE_BYTES = 4 * MIB
_NODE_BYTES = 64
_FREE_NODES = 250_000
_NODES_PER_STORED_BYTE = 4
"""Enough for a long list of one small tuple. Stored bytes count, so that deflating buys no more nodes."""
_MOST_NODES = 4 * limits.MAX_TENSORS
_MAPPINGS: dict[str, Callable[[], dict[Any, Any]]] = {
    "builtins.dict": dict,
    "collections.defaultdict": dict,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": collections.Counter,
}
_TORCHSCRIPT = "__torch__."


class Leaf:
    """A tensor in a tree, and what it was there: a framework's array, or a kind of scalar."""

    def __init__(self, tensor: Tensor, kind: str = "torch") -> None:
        self.tensor, self.kind = tensor, kind


class TreeBuilder:
    """Turns the pickles of one checkpoint into trees, and keeps track of what it does not understand.

    An unknown object becomes None or, if it holds tensors, the plain containers that lead to them.
    `saved_kinds` is for a file that we wrote: the kind of each leaf, by name, in the tree that was saved.
    """

    def __init__(self, saved_kinds: Mapping[str, str] | None = None) -> None:
        self._saved_kinds = saved_kinds
        self._unknown: dict[str, str] = {}
        self._budget = _FREE_BYTES
        self._nodes = self._leaves = self._arrays = 0
        self._most_nodes = _FREE_NODES
        self._tensors: dict[int, Tensor] = {}
        """By the `id` of what was parsed, since checking a tensor takes longer than any other node."""
        self._skipped: set[int] = set()
        """The containers being visited, since they may hold themselves, and the objects with no tensors."""

    def build(self, saved: Saved, name: str = "") -> Any:
        self._most_nodes = min(self._most_nodes + _NODES_PER_STORED_BYTE * saved.stored_bytes, _MOST_NODES)
        self._budget += limits.MAX_TREE_GROWTH * saved.pickle_bytes
        self._skipped.clear()
        self._tensors.clear()
        return self._visit(saved.parsed, name, 0)

    def contents(self, tree: Any, storages: list[Storage], uri: str) -> Contents:
        """Name the tree's tensors, and warn of the unknown objects."""
        if tree is None or isinstance(tree, Leaf):
            tree = {_LONE_NAME if self._saved_kinds is None else ROOT_NAME: tree}
        try:
            leaves, root = flatten(tree, lambda leaf: leaf.kind)
        except ValueError as error:
            raise UnsupportedError(str(error)) from None
        if self._unknown:
            listed = quoted(f"{name}: {kind}" if name else kind for name, kind in self._unknown.items())
            message = (
                f"{uri!r} holds objects that are not rebuilt; only tensors within them are read: {listed}"
            )
            warnings.warn(message, stacklevel=2)
        tensors = {name: _tensor(leaf) for name, leaf in leaves.items() if not self._is_stand_in(name, leaf)}
        return Contents(tensors, storages, structure.as_extras(root))

    def _is_stand_in(self, name: str, leaf: Any) -> bool:
        """We write text in place of an object such as a path, for PyTorch's sake. It is not a tensor."""
        is_text = isinstance(leaf, Leaf) and leaf.kind == "str"
        return is_text and self._saved_kinds is not None and name not in self._saved_kinds

    def _visit(self, value: Any, name: str, depth: int) -> Any:
        self._spend(_NODE_BYTES + len(name), nodes=1)
        if value is None:
            return None
        if id(value) in self._skipped:
            self._unknown[name] = value.name if isinstance(value, Call) else "a container within itself"
            return None
        if isinstance(value, (list, tuple)) or (isinstance(value, Call) and value.name in _MAPPINGS):
            return self._enter(value, name, depth)
        if isinstance(value, (int, float, str, bytes, bytearray)):
            return self._constant(value, name)
        if tensor := self._tensors.get(id(value)) or tensor_of(value, name or _LONE_NAME):
            self._tensors[id(value)] = tensor
            return self._leaf(tensor, _kind_of(tensor))
        if members := set_members(value):
            self._spend_on(members)
        if setting := setting_of(value):
            self._spend(len(setting.settings))
            return setting
        if isinstance(value, Global):
            self._unknown[name] = value.name
            return None
        if (host := host_value(value, name)) is not None:
            return self._constant(host, name)
        return self._enter(value, name, depth)

    def _enter(self, value: Call | list[Any] | tuple[Any, ...], name: str, depth: int) -> Any:
        if depth >= limits.MAX_NESTING:
            raise DataLossError(f"The pickle's nesting is over the limit of {limits.MAX_NESTING} levels")
        self._skipped.add(id(value))
        tree = self._container(value, name, depth + 1)
        if tree is not None:
            self._skipped.remove(id(value))
        return tree

    def _container(self, value: Call | list[Any] | tuple[Any, ...], name: str, depth: int) -> Any:
        match value:
            case list() | tuple() if self._packs(value, name):
                self._spend((_NODE_BYTES + len(name)) * len(value))
                return value
            case list() | tuple():
                return type(value)(self._mapping(enumerate(value), name, depth).values())
            case Call("torch.Size", (tuple(sizes),)):
                return self._container(sizes, name, depth)
            case Call("_io.BytesIO", (), (content, int(position), _)) if position.bit_length() < 63:
                if (data := bytes_of(content)) is not None:  # DCP keeps a data loader's state in one.
                    self._spend(len(data))
                    leaf = self._leaf(Constant(np.frombuffer(data, np.uint8)), structure.RAW)
                    return Converted("io.BytesIO", position, leaf)
            case Call(kind) if kind in _MAPPINGS:
                mapping = _MAPPINGS[kind]()
                for key, child in self._mapping(_items(value), name, depth).items():
                    mapping[key] = child
                if isinstance(mapping, collections.OrderedDict) and (versions := self._versions(value)):
                    vars(mapping)["_metadata"] = versions
                return mapping
        arrays, unknown = self._arrays, len(self._unknown)
        inner = self._mapping(self._parts(value, "", depth), name, depth)
        while len(self._unknown) > unknown:  # It is enough to name the outermost.
            self._unknown.popitem()
        self._unknown[name] = value.name
        return inner if self._arrays > arrays or value.items else None

    def _packs(self, items: list[Any] | tuple[Any, ...], name: str) -> bool:
        """Whether this is a long list of numbers, which `flatten` makes into one tensor."""
        was_packed = self._saved_kinds is None or (name or ROOT_NAME) in self._saved_kinds
        return was_packed and number_lists.pack_if_long(items) is not None

    def _versions(self, state_dict: Call) -> dict[str, dict[str, int]]:
        """The `_metadata` of a state dict, by which `load_state_dict` adapts the weights of older modules."""
        modules = as_dict(as_dict(state_dict.state).get("_metadata"))
        versions = {}
        for module, entry in modules.items():
            self._spend_on([module, *(fields := as_dict(entry))], nodes=1)
            versions[module] = {
                key: each for key, each in fields.items() if isinstance(each, int) and is_plain_key(each)
            }
        return versions

    def _parts(self, call: Call, prefix: str, depth: int) -> Iterator[tuple[Any, Any]]:
        """What an unknown object holds. For a module, that is its `state_dict`."""
        attributes = as_dict(call.state)
        self._spend(_NODE_BYTES * (1 + len(attributes)) + len(prefix), nodes=1 + len(attributes))
        if call.name.startswith(_TORCHSCRIPT):
            own = {key: each for key, each in attributes.items() if tensor_of(each, key)}
            modules = {key: each for key, each in attributes.items() if _is_script(each)}
        elif {"_parameters", "_buffers", "_modules"} <= attributes.keys():
            own = {**as_dict(attributes["_parameters"]), **as_dict(attributes["_buffers"])}
            scratch = set_members(attributes.get("_non_persistent_buffers_set")) or []
            self._spend_on(scratch)
            for key in scratch:
                if isinstance(key, str):
                    own.pop(key, None)
            modules = dict(as_dict(attributes["_modules"]))
        else:
            if not prefix:
                yield from call.items or attributes.items() or enumerate(call.elements or call.args)
                if call.state is not None and not attributes:
                    yield "state", call.state
            return
        if depth >= limits.MAX_NESTING:
            raise DataLossError(f"The modules' nesting is over the limit of {limits.MAX_NESTING} levels")
        self._spend(_NODE_BYTES * (len(own) + len(modules)))
        yield from ((prefix + key, each) for key, each in own.items() if each is not None)
        for key, module in modules.items():
            if isinstance(module, Call):
                yield from self._parts(module, f"{prefix}{key}.", depth + 1)

    def _mapping(self, items: Iterable[tuple[Any, Any]], name: str, depth: int) -> dict[Any, Any]:
        children, path = {}, name + SEPARATOR if name or depth > 1 else ""
        for position, (key, child) in enumerate(items):
            if not is_plain_key(key):
                key = f"#{position}"
                self._unknown[path + key] = "a key that is neither text nor a number"
            children[key] = self._visit(child, f"{path}{key}", depth)
        return children

    def _constant(self, value: Any, name: str) -> Leaf | None:
        value = bytes(value) if isinstance(value, bytearray) else value
        kind = scalars.kind_of(value) or "numpy"
        self._spend(_size_of(value))
        try:
            constant = Constant(storable(value) if kind == "numpy" else scalars.to_array(value))
        except ValueError:
            self._unknown[name] = "text that is not Unicode" if kind == "str" else "a number that is too long"
            return None
        return self._leaf(constant, kind)

    def _leaf(self, tensor: Tensor, kind: str) -> Leaf:
        self._leaves += 1
        self._arrays += kind.startswith(("torch", "numpy"))
        if self._leaves > limits.MAX_TENSORS:
            raise DataLossError(f"The pickle is over the limit of {limits.MAX_TENSORS} tensors and scalars")
        return Leaf(tensor, kind)

    def _spend_on(self, keys: Iterable[Any], nodes: int = 0) -> None:
        self._spend(sum(_NODE_BYTES + (len(key) if isinstance(key, str) else 0) for key in keys), nodes)

    def _spend(self, size: int, nodes: int = 0) -> None:
        """`size` bounds the memory that a tree takes, and `nodes` the time."""
        self._budget -= size
        self._nodes += nodes
        if self._nodes > self._most_nodes:
            raise DataLossError(
                f"The pickle repeats its objects, or has more than its limit of {self._most_nodes} values"
            )
        if self._budget < 0:
            raise DataLossError(
                f"The pickle repeats its objects past the limit of {limits.MAX_TREE_GROWTH} times its size"
            )


def _kind_of(tensor: Tensor) -> str:
    order = tensor.dense_axes() if isinstance(tensor, View) and len(tensor.shape) > 1 else None
    return axes.kind_for(order or [])


def _size_of(constant: Any) -> int:
    """Roughly the bytes that it takes as a tensor, in which each string is an object."""
    if isinstance(constant, np.ndarray):
        return constant.nbytes + (_NODE_BYTES * constant.size if constant.dtype.kind in "SU" else 0)
    if isinstance(constant, int):
        return constant.bit_length()  # Printing a long number is slow.
    return len(constant) if isinstance(constant, str | bytes) else 0


def _tensor(leaf: Any) -> Tensor:
    """For a `Leaf`, a packed list, or an item of a list that `flatten` could not pack after all."""
    if isinstance(leaf, Leaf):
        return leaf.tensor
    return Constant(leaf.array if isinstance(leaf, Raw) else scalars.to_array(leaf))


def _items(mapping: Call) -> Iterator[tuple[Any, Any]]:
    """A `Counter`, and Python 2's `OrderedDict`, pass their items as an argument."""
    match mapping.args:
        case (Call("builtins.dict") as given,):
            yield from given.items
        case (list(pairs),):
            if not all(isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in pairs):
                raise DataLossError("A mapping in the pickle is malformed")
            yield from pairs
    yield from mapping.items


def _is_script(value: Any) -> bool:
    return isinstance(value, Call) and value.name.startswith(_TORCHSCRIPT)
