"""Writing a tree as a pickle that `torch.load(weights_only=True)` accepts, without PyTorch."""

import json
import pickle
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensorferry import dtypes
from tensorferry.checkpoint.formats.pytorch.pickles import is_plain_key
from tensorferry.checkpoint.formats.pytorch.types import READABLE, STORAGE_TYPES
from tensorferry.checkpoint.formats.views.view import c_strides
from tensorferry.checkpoint.trees import constants, structure
from tensorferry.checkpoint.trees.structure import ROOT_NAME, Node
from tensorferry.dtypes import Array

MOST_INTEGER_BITS = 255 * 8 - 1
"""PyTorch's safe loader reads no longer integer."""
_STORAGE_CLASSES = {name: kind for kind, name in STORAGE_TYPES.items()}
_PROTOCOL = pickle.PROTO + b"\2"


def pickle_tree(root: Node, leaves: Mapping[str, bytes]) -> bytes:
    """`leaves` has each of the tree's leaves by name, already pickled."""
    return _PROTOCOL + _node(root, leaves, ROOT_NAME, "") + pickle.STOP


def pickle_tensor(key: str, array: Array, order: Sequence[int] | None = None) -> bytes:
    """A tensor that fills the storage `key`, with its axes in this order, or else in C order."""
    name = dtypes.name_of(dtypes.from_numpy(array.dtype))
    kind = _STORAGE_CLASSES.get(name)
    storage_class = _global(f"torch.{kind}" if kind else "torch.storage.UntypedStorage")
    place = map(pickle_value, (key, "cpu", array.size if kind else array.nbytes))
    storage = _sequence("tuple", [pickle_value("storage"), storage_class, *place]) + pickle.BINPERSID
    order = order or range(len(array.shape))
    steps = c_strides(tuple(max(array.shape[axis], 1) for axis in order), 1)
    strides = tuple(step for _, step in sorted(zip(order, steps, strict=True)))
    args = storage, *map(pickle_value, (0, array.shape, strides, False)), _call("collections.OrderedDict")
    if kind:
        return _call("torch._utils._rebuild_tensor_v2", *args)
    return _call("torch._utils._rebuild_tensor_v3", *args, _global(f"torch.{name}"))


def pickle_value(value: Any) -> bytes:
    """A scalar or None, or lists, tuples and dicts of them. Anything else becomes its text."""
    match value:
        case bytes():
            return _call("_codecs.encode", *map(pickle_value, (value.decode("latin-1"), "latin1")))
        case complex():
            return _call("builtins.complex", *map(pickle_value, (value.real, value.imag)))
        case list() | tuple():
            return _sequence("list" if isinstance(value, list) else "tuple", map(pickle_value, value))
        case dict():
            return _dict(pickle_value(key) + pickle_value(each) for key, each in value.items())
        case None | float() | int() if not isinstance(value, int) or value.bit_length() <= MOST_INTEGER_BITS:
            return pickle.dumps(value, 2)[len(_PROTOCOL) : -len(pickle.STOP)]
    text = str(value).encode(errors="surrogatepass")
    return pickle.BINUNICODE + struct.pack("<I", len(text)) + text


def _node(node: Node, leaves: Mapping[str, bytes], name: str, path: str) -> bytes:
    if node is None:
        return pickle.NONE
    if isinstance(node, str) or "packed" in node:
        return leaves[name]
    children = list(structure.children(node, name, path))
    values = [_node(child, leaves, *place) for child, *place in children]
    if node["type"] == structure.OBJECT:
        return _object(node) if node["value"] is None else values[0]
    if node["type"] in structure.SEQUENCES:
        return _sequence(node["type"], values)
    names = (child_name.removeprefix(path) for _, child_name, _ in children)
    keys = list(map(_key, node["keys"], names))
    if len(set(keys)) < len(keys):
        raise ValueError(f"Two keys of {name!r} would be equal in a PyTorch file; use strings as keys there")
    return _mapping(node, (pickle_value(key) + value for key, value in zip(keys, values, strict=True)))


def _key(stored: constants.Json, name: str) -> Any:
    key = float(stored["float"]) if isinstance(stored, dict) and "float" in stored else stored
    return key if is_plain_key(key) else name


def _mapping(node: Node, items: Iterable[bytes]) -> bytes:
    """Anything with keys is written as a mapping, so that its tensors keep their names."""
    if node["type"] == "Counter":
        return _call("collections.Counter", _dict(items))
    if node["type"] != "OrderedDict":
        return _dict(items)
    data = _call("collections.OrderedDict") + pickle.MARK + b"".join(items) + pickle.SETITEMS
    if "metadata" in node:  # `load_state_dict` reads each module's version from it.
        data += pickle_value({"_metadata": dict(constants.decode(node["metadata"]))}) + pickle.BUILD
    return data


def _object(node: Node) -> bytes:
    """An object with no tensors. The safe loader rebuilds only a few classes, so the others become text."""
    match node["name"], node["settings"]:
        case "torch.dtype", str(name) if name in READABLE:
            return _global(f"torch.{name}")
        case "torch.device", str(name):
            return _call("torch.device", pickle_value(name))
        case "builtins.set" | "builtins.frozenset", list(members) if all(map(is_plain_key, members)):
            return _call("builtins.set", pickle_value(members))
        case _, str(text) | [str(text)]:
            return pickle_value(text)
    return pickle_value(json.dumps({node["name"]: node["settings"]}))


def _global(name: str) -> bytes:
    module, _, attribute = name.rpartition(".")
    return pickle.GLOBAL + f"{module}\n{attribute}\n".encode()


def _sequence(kind: str, items: Iterable[bytes]) -> bytes:
    marked = pickle.MARK + b"".join(items)
    return marked + pickle.TUPLE if kind == "tuple" else pickle.EMPTY_LIST + marked + pickle.APPENDS


def _dict(items: Iterable[bytes]) -> bytes:
    return pickle.EMPTY_DICT + pickle.MARK + b"".join(items) + pickle.SETITEMS


def _call(name: str, *args: bytes) -> bytes:
    return _global(name) + _sequence("tuple", args) + pickle.REDUCE
