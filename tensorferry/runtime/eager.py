"""Running one op, with no graph."""

from typing import Any

import numpy as np

from tensorferry.runtime import registry
from tensorferry.runtime.engines import NUMPY
from tensorferry.runtime.values import as_tensor, boxed


def execute(name: str, /, *inputs: Any, **attributes: Any) -> Any:
    """Runs an op on NumPy: `execute("MatMul", a, b, transpose_b=True)`.

    Returns an array, or a tuple of them from an op that can have several outputs.
    """
    op = registry.require(name)
    if op.needs_site:
        raise ValueError(f"{name} runs only as part of a graph")
    kernel = op.builder(NUMPY, **{key: _attribute(attributes[key]) for key in op.select(attributes)})
    with np.errstate(all="ignore"):
        result = kernel(*map(as_tensor, inputs))
    return boxed(result) if op.outputs is None else tuple(map(boxed, result))


def _attribute(value: Any) -> Any:
    """Lets a user write `np.float32` for its dtype."""
    if isinstance(value, list):
        return [_attribute(item) for item in value]
    return np.dtype(value) if isinstance(value, type) else value
