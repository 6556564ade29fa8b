"""Convolution in any number of dimensions, in whichever form XLA runs best."""

from collections.abc import Sequence
from typing import TypeAlias

from jax import lax

from tensorferry.runtime.registry import Tensor

Padding: TypeAlias = Sequence[tuple[int, int]]


def conv(
    x: Tensor,
    filters: Tensor,
    *,
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    groups: int = 1,
    input_dilations: Sequence[int] = (),
) -> Tensor:
    """`x` is `[batch, *space, channels]` and `filters` is `[*window, channels / groups, outputs]`."""
    space = "DHW"[-len(strides) :]
    layouts = (f"N{space}C", f"{space}IO", f"N{space}C")
    return lax.conv_general_dilated(
        x, filters, strides, padding, input_dilations or None, dilations, layouts, groups
    )
