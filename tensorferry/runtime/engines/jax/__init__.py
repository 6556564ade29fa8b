"""The primitives of the JAX engine."""

import jax.numpy as jnp

from tensorferry.runtime.engines import Engine

JAX = Engine("jax", jnp)
