"""During a trace, a value is either known, as a NumPy array, or traced, as a JAX placeholder."""

from typing import Any

import jax

from tensorferry.runtime.ops.containers.list_values import Rows, TensorList
from tensorferry.runtime.state import Variable

HOST_ONLY: Any = object()
"""In a trace, replaces a value that XLA cannot take, such as a string or a table."""


class NotCompilableError(ValueError):
    """The op must run on the host, whatever is known of its inputs."""

    def __str__(self) -> str:
        return f"{super().__str__()}; call the signature itself instead"


jax.tree_util.register_pytree_node(Rows, lambda rows: ([rows.tensor], None), lambda _, leaves: Rows(*leaves))
jax.tree_util.register_pytree_node(
    TensorList,
    lambda tensors: ([tensors.items], (tensors.element_shape, tensors.capacity)),
    lambda fields, children: TensorList(*children, *fields),
)


def is_known(value: Any) -> bool:
    if isinstance(value, Variable):
        return is_known(value.value)
    if isinstance(value, TensorList):
        return all(map(is_known, jax.tree.leaves(value)))
    return not isinstance(value, jax.Array)


def holding(variable: Variable, value: Any) -> Variable:
    """A copy of the variable that holds `value`, for use in one trace."""
    stand_in = type(variable)(variable.name, variable.dtype)
    stand_in.value = value
    return stand_in
