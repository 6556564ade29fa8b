"""Runs and builds TensorFlow graphs without TensorFlow. It does no I/O: the caller supplies what is read."""

import functools
from typing import TYPE_CHECKING

from tensorferry._names import import_public_name, show_public_names
from tensorferry.runtime.eager import execute
from tensorferry.runtime.errors import GraphError, OpError, UnsupportedOpsError
from tensorferry.runtime.graph import Graph
from tensorferry.runtime.hooks import FirstNaN, Hook, OpEvent, Profile, log_op
from tensorferry.runtime.registry import register_op

if TYPE_CHECKING:
    from tensorferry.runtime.building.from_jax import from_jax
    from tensorferry.runtime.building.functions import cond, function, while_loop
    from tensorferry.runtime.building.resources import Table, Variable
    from tensorferry.runtime.building.tensors import raw_ops

__all__ = [
    "FirstNaN",
    "Graph",
    "GraphError",
    "Hook",
    "OpError",
    "OpEvent",
    "Profile",
    "Table",
    "UnsupportedOpsError",
    "Variable",
    "cond",
    "execute",
    "from_jax",
    "function",
    "log_op",
    "raw_ops",
    "register_op",
    "while_loop",
]

# These are imported on first use, so that a process that only predicts does not pay for them.
_HOMES = {
    "Table": "building.resources",
    "Variable": "building.resources",
    "cond": "building.functions",
    "from_jax": "building.from_jax",
    "function": "building.functions",
    "raw_ops": "building.tensors",
    "while_loop": "building.functions",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = functools.partial(import_public_name, __name__, _HOMES)


def __dir__() -> list[str]:
    return __all__


show_public_names(__name__)
