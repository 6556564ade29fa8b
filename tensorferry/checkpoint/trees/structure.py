"""The stored structure: a tree's containers and the kinds of its leaves, as JSON in the extras.

docs/frameworks.md defines the format. What a version means never changes: anything that an earlier release
would misread needs a new version.
"""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, TypeAlias

from filesystems.errors import DataLossError, UnsupportedError
from tensorferry.checkpoint.core.errors import quoted
from tensorferry.checkpoint.core.extras import FIRST_VERSION, is_newer
from tensorferry.checkpoint.core.limits import MAX_NESTING
from tensorferry.checkpoint.trees import number_lists

Node: TypeAlias = Any
"""None, the kind of a leaf, or a dict that describes a container, a packed list or an object."""

FIELD = "structure"
"""The name of the structure in the extras."""
SEPARATOR = "/"
ROOT_NAME = "values"
"""The name of the tensor if the whole tree is stored as one, as a long list of numbers is."""
MAPPINGS = ("dict", "OrderedDict", "Counter")
SEQUENCES = ("list", "tuple")
NAMED_TUPLE = "namedtuple"
OBJECT = "object"
RAW = "raw"
"""The kind of an array that a converter made."""
PACKED = "packed:"
"""`leaf_kinds` gives a packed list this, followed by the kind of its items."""


def as_extras(root: Node) -> dict[str, Any]:
    """The fields of the extras that store `root`, in the oldest version that can describe it."""
    version = 2 if _needs_version_2(root) else FIRST_VERSION
    return {"version": version, FIELD: {"version": version, "root": root}}


def in_version_2(extras: Mapping[str, Any]) -> dict[str, Any]:
    """The same extras, marked so that a release that knows only version 1 asks to be upgraded."""
    if is_newer(extras):
        return dict(extras)
    tree = {FIELD: {**extras[FIELD], "version": 2}} if isinstance(extras.get(FIELD), dict) else {}
    return {**extras, **tree, "version": 2}


def stored_in(extras: Mapping[str, Any]) -> Node:
    """The validated structure in a checkpoint's extras, or None if they have none."""
    if (field := extras.get(FIELD)) is None:
        return None
    if isinstance(field, dict) and field.get("version") != extras.get("version", FIRST_VERSION):
        raise UnsupportedError(
            "The tree's structure was stored by a newer tensorferry; upgrade, or pass like="
        )
    if not (isinstance(field, dict) and isinstance(field.get("root"), dict) and _is_valid(field["root"], 1)):
        raise DataLossError("The stored structure of the tree is malformed; pass like= to read without it")
    return field["root"]


def check(root: Node, names: Set[str]) -> None:
    """Raise `ValueError` unless a reader would accept `root` and find exactly these tensors in it."""
    if not isinstance(root, dict):
        raise ValueError("The state is neither a container nor a known object; put it in a dict")
    if _is_plain_dict(root, list(names)):
        return
    reread = json.loads(json.dumps(root))
    if reread != root or not _is_valid(reread, 1):
        raise ValueError("The tree has a key or a setting that JSON would change; use valid Unicode text")
    if (found := leaf_kinds(reread).keys()) != names:
        unmatched = found ^ names
        raise ValueError(
            f"The tree could not be restored, because its keys do not lead to {quoted(sorted(unmatched))}; "
            "use strings as keys there"
        )


def children(node: Node, name: str, path: str) -> Iterator[tuple[Node, str, str]]:
    """The nodes directly under `node`, each with its name and the prefix of the names under it."""
    if node["type"] == OBJECT:  # An object adds nothing to the names of its contents.
        yield node["value"], name, path
    elif "packed" not in node:
        for own, child in zip(_key_names(node), node["values"], strict=True):
            yield child, path + own, path + own + SEPARATOR


def walk(node: Node, name: str = ROOT_NAME, path: str = "") -> Iterator[tuple[Node, str, str]]:
    """Like `children`, for `node` and every container, packed list and object under it, outermost first."""
    if isinstance(node, dict):
        yield node, name, path
        if not _has_only_leaves(node):
            for child in children(node, name, path):
                yield from walk(*child)


def leaf_kinds(node: Node, name: str = ROOT_NAME, path: str = "") -> dict[str, str]:
    """The kind of each tensor that is stored for `node`, by name."""
    if not isinstance(node, dict):
        return {} if node is None else {name: node}
    if "packed" in node:
        return {name: PACKED + node["packed"]}
    if _has_only_leaves(node):
        return {path + own: kind for own, kind in zip(_key_names(node), node["values"], strict=True)}
    kinds: dict[str, str] = {}
    for child in children(node, name, path):
        kinds.update(leaf_kinds(*child))
    return kinds


def merge(left: Node, right: Node, name: str = "", path: str = "") -> Node:
    """The union of two structures, for processes that each hold some of one tree."""
    if left is None or right is None or left == right:
        return right if left is None else left
    if isinstance(left, str) and isinstance(right, str):
        return left
    if isinstance(left, str) or isinstance(right, str) or _class_of(left) != _class_of(right):
        raise ValueError(
            f"The processes have different containers at {name!r}; put each under a key of its own, "
            "such as the rank"
        )
    if left["type"] == OBJECT:
        if left["settings"] != right["settings"]:
            message = f"The processes hold different values of {name!r}, and only the first was saved"
            warnings.warn(message, stacklevel=1)
        return {**left, "value": merge(left["value"], right["value"], name, path)}
    entries = _entries(left)
    for identity, (key, own, child) in _entries(right).items():
        earlier = entries[identity][2] if identity in entries else None
        entries[identity] = key, own, merge(earlier, child, path + own, path + own + SEPARATOR)
    merged = {**right, **left}
    for position, field in enumerate(("keys", "names", "values")):
        if field in merged:
            merged[field] = [entry[position] for entry in entries.values()]
    if "metadata" in left and "metadata" in right:
        merged["metadata"] = left["metadata"] + [
            each for each in right["metadata"] if each not in left["metadata"]
        ]
    return merged


def _class_of(node: Node) -> tuple[Any, ...]:
    return node["type"], node.get("packed"), node["name"] if node["type"] == OBJECT else None


def _entries(node: Node) -> dict[str, tuple[Any, str, Node]]:
    """The key, the key's name and the node of each child, by the key's JSON text."""
    keys = node.get("keys", range(len(node["values"])))
    return {json.dumps(each[0]): each for each in zip(keys, _key_names(node), node["values"], strict=True)}


def _key_names(node: Node) -> Sequence[str]:
    return node.get("names") or list(map(str, node.get("keys", range(len(node["values"])))))


def _has_only_leaves(node: Node) -> bool:
    """A shortcut for the containers that hold thousands of tensors."""
    return node["type"] != OBJECT and "packed" not in node and set(map(type, node["values"])) <= {str}


def _is_plain_dict(node: Node, names: list[str]) -> bool:
    """A shortcut for a flat dict of thousands of tensors with these names, which JSON cannot change."""
    is_flat = node.keys() == {"type", "keys", "values"} and node["keys"] == names and _has_only_leaves(node)
    return is_flat and all(map(str.isascii, names)) and _has_valid_keys(node)


def _needs_version_2(root: Node) -> bool:
    return any(node["type"] == OBJECT or "packed" in node or "names" in node for node, _, _ in walk(root))


def _is_valid(node: Node, depth: int) -> bool:
    if not isinstance(node, dict):
        return node is None or isinstance(node, str)
    if depth > MAX_NESTING:
        return False
    if node.get("type") == OBJECT:
        is_complete = node.keys() == {"type", "name", "settings", "value"} and isinstance(node["name"], str)
        return is_complete and _is_valid(node["value"], depth + 1)
    if "packed" in node:
        return node.get("type") in SEQUENCES and node["packed"] in number_lists.KINDS
    if not (isinstance(node.get("values"), list) and _has_valid_keys(node)):
        return False
    return _has_only_leaves(node) or all(_is_valid(child, depth + 1) for child in node["values"])


def _has_valid_keys(node: Node) -> bool:
    kind, count = node.get("type"), len(node["values"])
    if kind in SEQUENCES:
        return "keys" not in node and "names" not in node
    if not (kind in MAPPINGS or (kind == NAMED_TUPLE and isinstance(node.get("name"), str))):
        return False
    keys = node.get("keys")
    names, allowed = (node["names"], {str}) if "names" in node else (keys, {str, int, bool})
    is_aligned = all(isinstance(each, list) and len(each) == count for each in (keys, names))
    return is_aligned and set(map(type, names)) <= allowed
