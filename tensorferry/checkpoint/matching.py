"""Comparing the leaves of a `like=` or `into=` tree with what a checkpoint holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorferry import dtypes
from tensorferry.checkpoint.reader import Reader, Spec
from tensorferry.dtypes import Array

_PYTHON_SCALAR_KINDS: dict[type, str] = {bool: "b", int: "iu", float: "f", complex: "c", bytes: "O", str: "O"}


def check_match(reader: Reader, leaves: Mapping[str, Any], *, in_place: bool) -> None:
    """Raise one `ValueError` that lists every leaf that the checkpoint cannot fill."""
    problems = [
        f"  {name!r} {problem}"
        for name, leaf in leaves.items()
        if (problem := _problem(reader.specs.get(name), leaf, in_place))
    ]
    if problems:
        raise ValueError("\n".join([f"The tree does not match {reader.uri!r}:", *problems]))


def shaped_like(leaf: object, array: Array) -> Any:
    """`array` as the kind of value that `leaf` is."""
    if isinstance(leaf, str):
        return array.item().decode()
    if isinstance(leaf, np.generic):
        return array[()]
    return array.item() if type(leaf) in _PYTHON_SCALAR_KINDS else array


def _problem(spec: Spec | None, leaf: Any, in_place: bool) -> str | None:
    if spec is None:
        return "is missing"
    if in_place and not (
        isinstance(leaf, np.ndarray) and leaf.flags.writeable and leaf.dtype.kind not in "SUT"
    ):
        return "cannot be filled in place: that takes a writable array, of dtype object for strings"
    if kinds := _PYTHON_SCALAR_KINDS.get(type(leaf)):
        if not spec.shape and dtypes.has_numpy(spec.code) and dtypes.to_numpy(spec.code).kind in kinds:
            return None
        wanted = f"a Python {type(leaf).__name__}"
    else:
        try:
            code, shape = dtypes.from_numpy(np.dtype(leaf.dtype)), tuple(leaf.shape)
        except (AttributeError, TypeError):
            return f"is a {type(leaf).__name__} with no shape and dtype that a checkpoint can hold"
        if (code, shape) == (spec.code, spec.shape):
            return None
        wanted = f"{dtypes.name_of(code)} {shape}"
    return f"is stored as {dtypes.name_of(spec.code)} {spec.shape}, but the tree has {wanted}"
