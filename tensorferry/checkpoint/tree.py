"""Nested containers as flat names, and back. Keys join with `/`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensorferry.checkpoint.limits import MAX_NESTING

SEPARATOR = "/"


def flatten(tree: object) -> dict[str, Any]:
    """The leaves of a tree of mappings, lists and tuples, by name. `None` is an empty branch."""
    if _children(tree) is None:
        raise TypeError(f"Tensors need names: pass a mapping, not a bare {type(tree).__name__}")
    leaves: dict[str, Any] = {}

    def visit(children: Iterable[tuple[object, object]], path: str, depth: int) -> None:
        if depth > MAX_NESTING:
            raise ValueError(f"The tree holds itself, or is over the limit of {MAX_NESTING} levels")
        for key, child in children:
            name = _name(path, key)
            if (grandchildren := _children(child)) is not None:
                visit(grandchildren, name + SEPARATOR, depth + 1)
            elif name in leaves:
                raise ValueError(f"Two tensors would both be named {name!r}")
            elif child is not None:
                leaves[name] = child

    visit(_children(tree) or (), "", 1)
    return leaves


def rebuild(like: Any, leaves: Mapping[str, Any], path: str = "") -> Any:
    """A tree with the containers of `like`, whose leaves come from `leaves`."""
    values = []
    for key, child in _children(like) or ():
        name = _name(path, key)
        if _children(child) is not None:
            values.append(rebuild(child, leaves, name + SEPARATOR))
        else:
            values.append(None if child is None else leaves[name])
    return _container(like, values)


def _children(node: object) -> Iterable[tuple[object, object]] | None:
    """The keys and values of a container; None for a leaf."""
    if isinstance(node, np.ndarray):  # By far the commonest, and much quicker to rule out than a Mapping.
        return None
    if isinstance(node, Mapping):
        return node.items()
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return zip(node._fields, node, strict=True)
    if isinstance(node, (list, tuple)):
        return enumerate(node)
    return None


def _container(like: Any, values: list[Any]) -> Any:
    if isinstance(like, Mapping):
        rebuilt = like.copy() if isinstance(like, dict) else {}
        rebuilt.update(zip(like, values, strict=True))
        return rebuilt
    return like._make(values) if hasattr(like, "_fields") else type(like)(values)


def _name(path: str, key: object) -> str:
    if isinstance(key, str):
        return path + key
    if isinstance(key, (int, np.integer)):
        return f"{path}{key}"
    raise TypeError(f"A key must be a string or an integer, not {key!r} (under {path!r})")
