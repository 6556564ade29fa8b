"""Functions that `jax.numpy` lacks, or whose gradients it gets from a poorer formula."""

import jax
import jax.numpy as jnp
import numpy as np

from tensorferry.runtime.engines.jax.checks import refuse as refuse
from tensorferry.runtime.registry import Tensor

erf, erfc, lgamma = jax.lax.erf, jax.lax.erfc, jax.lax.lgamma
sigmoid, softplus = jax.nn.sigmoid, jax.nn.softplus
make_complex = jax.lax.complex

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
