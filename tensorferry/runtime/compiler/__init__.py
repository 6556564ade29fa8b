"""Runs graphs through XLA. Importing this package imports JAX.

A graph is flattened, and cut into parts that can be compiled and host ops between them. The ordinary executor
runs the result. Each part is traced with the ordinary op definitions: on NumPy where the inputs are known at
that time, as shapes are, and on JAX where they are not.
"""

try:
    import jax  # noqa: F401
except ImportError as error:
    raise ImportError("This needs JAX: pip install 'tensorferry[jax]'") from error

from tensorferry.runtime.compiler.compiled import CompiledGraph as CompiledGraph
from tensorferry.runtime.compiler.placement import Placement as Placement
from tensorferry.runtime.compiler.placement import is_narrowed as is_narrowed
from tensorferry.runtime.compiler.pure import PureGraph as PureGraph
