"""Functions that `jax.numpy` lacks, or whose gradients it gets from a poorer formula."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import complex as make_complex
from jax.lax import erf, erfc, lgamma
from jax.nn import sigmoid, softplus

from tensorferry.runtime.engines.jax.checks import refuse
from tensorferry.runtime.registry import Tensor

__all__ = [
    "erf",
    "erfc",
    "lgamma",
    "make_complex",
    "power",
    "refuse",
    "relu",
    "relu6",
    "sigmoid",
    "softplus",
    "total",
]

_SMALL_POWERS = (2, 3, 4)


def relu(x: Tensor) -> Tensor:
    return jax.nn.relu(x)


def relu6(x: Tensor) -> Tensor:
    return jax.nn.relu6(x).astype(x.dtype)


def power(x: Tensor, y: Tensor) -> Tensor:
    if isinstance(y, np.ndarray) and y.ndim == 0 and y.item() in _SMALL_POWERS:
        return x ** int(y.real)
    if x.dtype.kind == "i":
        refuse(y < 0, "integers to negative integer powers are not allowed")
    return jnp.power(x, y)


def total(x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    return x.sum(axes, keepdims=keepdims)
