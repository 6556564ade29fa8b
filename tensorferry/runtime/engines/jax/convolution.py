"""Convolution in any number of dimensions, in whichever form XLA runs best.

On a CPU, XLA's own convolution vectorises over output channels, and is tens of times too slow if a group has
few of them.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tensorferry.runtime.engines.primitives import Padding
from tensorferry.runtime.engines.tensor import Tensor

_MOST_TERMS = 64
"""The most terms in a convolution unrolled into a sum, with one term for each tap (filter position)."""
_FEW_OUTPUTS = 8
_WIDE_WINDOW = 16
_FULL_OUTPUTS = 64
_LARGEST_PACK = 32


class _Geometry(NamedTuple):
    strides: Sequence[int]
    dilations: Sequence[int]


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
    geometry = _Geometry(strides, dilations)

    def on_cpu() -> Tensor:
        form = _form(filters.shape, geometry, groups)
        if form is _native and not input_dilations:
            return _native(x, filters, geometry, padding)
        # XLA's CPU kernel gets the edges of some dilated inputs wrong, so dilate the input here, by padding.
        spacing = input_dilations or [1] * len(strides)
        edges = [(*pair, step - 1) for pair, step in zip(padding, spacing, strict=True)]
        return form(lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), *edges, (0, 0, 0)]), filters, geometry)

    if jax.default_backend() == "cpu":
        return on_cpu()
    # A machine with a GPU may still run this on its CPU, which is not known until it is compiled.
    return lax.platform_dependent(
        cpu=on_cpu, default=lambda: _native(x, filters, geometry, padding, input_dilations)
    )


def _form(
    shape: Sequence[int], geometry: _Geometry, groups: int
) -> Callable[[Tensor, Tensor, _Geometry], Tensor]:
    *window, inputs, outputs = shape
    taps = math.prod(window)
    if groups > 1:
        return _depthwise if inputs == 1 and taps <= _MOST_TERMS else _native
    if taps == 1:
        return _pointwise
    if outputs < inputs and outputs <= _FEW_OUTPUTS and taps * outputs <= _MOST_TERMS:
        return _product_then_shifts
    if outputs <= _FEW_OUTPUTS and window[-1] >= _WIDE_WINDOW and geometry.dilations[-1] == 1:
        return _signal if inputs == outputs == 1 else _packed_if_finite
    return _native


def _native(
    x: Tensor, filters: Tensor, geometry: _Geometry, padding: Padding = (), spacing: Sequence[int] = ()
) -> Tensor:
    space = "DHW"[-len(geometry.strides) :]
    return lax.conv_general_dilated(
        x,
        filters,
        geometry.strides,
        padding or "VALID",
        spacing or None,
        geometry.dilations,
        dimension_numbers=(f"N{space}C", f"{space}IO", f"N{space}C"),
        feature_group_count=x.shape[-1] // filters.shape[-2],
    )


def _taps(x: Tensor, filters: Tensor, geometry: _Geometry) -> Iterator[tuple[tuple[int, ...], list[slice]]]:
    """Each tap of the window, and the positions of x that it reads."""
    window = filters.shape[:-2]
    room = np.subtract(x.shape[1:-1], np.multiply(np.subtract(window, 1), geometry.dilations))
    for tap in np.ndindex(*window):
        starts = np.multiply(tap, geometry.dilations)
        yield tap, list(map(slice, starts.tolist(), (starts + room).tolist(), geometry.strides))


def _pointwise(x: Tensor, filters: Tensor, geometry: _Geometry) -> Tensor:
    ((tap, seen),) = _taps(x, filters, geometry)
    x = x[:, *seen]
    return (x.reshape(-1, x.shape[-1]) @ filters[tap]).reshape(*x.shape[:-1], -1)


def _depthwise(x: Tensor, filters: Tensor, geometry: _Geometry) -> Tensor:
    """One fused loop. Without the barrier, XLA would compute x anew for every tap."""
    x = lax.optimization_barrier(jnp.repeat(x, filters.shape[-1] // x.shape[-1], axis=-1))
    terms = (x[:, *seen] * filters[*tap, 0] for tap, seen in _taps(x, filters, geometry))
    return sum(terms, start=next(terms))


def _product_then_shifts(x: Tensor, filters: Tensor, geometry: _Geometry) -> Tensor:
    """For few outputs: one matrix product applies every tap everywhere, and shifted results are summed."""
    *window, inputs, outputs = filters.shape
    shares = jnp.inner(filters.swapaxes(-1, -2).reshape(-1, inputs), x.reshape(-1, inputs))
    shares = shares.reshape(*window, outputs, *x.shape[:-1])
    return jnp.moveaxis(sum(shares[*tap, :, :, *seen] for tap, seen in _taps(x, filters, geometry)), 0, -1)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _signal(x: Tensor, filters: Tensor, geometry: _Geometry) -> Tensor:
    """Filter a one-channel signal in float64, as the NumPy engine does, since most of it may cancel."""
    with jax.enable_x64(True):
        return _packed_if_finite(x.astype("float64"), filters.astype("float64"), geometry).astype(x.dtype)


def _signal_jvp(
    geometry: _Geometry, values: Sequence[Tensor], tangents: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """The derivative of `_signal`, in the input's own dtype, since the caller may have x64 off."""
    (x, filters), (x_tangent, filters_tangent) = values, tangents
    return _signal(x, filters, geometry), _native(x_tangent, filters, geometry) + _native(
        x, filters_tangent, geometry
    )


_signal.defjvp(_signal_jvp)


def _packed_if_finite(x: Tensor, filters: Tensor, geometry: _Geometry) -> Tensor:
    """Use `_packed` only on finite input: its zeros would spread a NaN to windows that do not contain it."""
    return lax.cond(
        jnp.isfinite(x).all(), lambda: _packed(x, filters, geometry), lambda: _native(x, filters, geometry)
    )


def _packed(x: Tensor, filters: Tensor, geometry: _Geometry) -> Tensor:
    """Compute `pack` neighbouring positions at once, as the output channels of a slightly wider filter."""
    *_, taps, _, outputs = filters.shape
    stride = geometry.strides[-1]
    pack = min(_FULL_OUTPUTS // outputs, _LARGEST_PACK)
    count = (x.shape[-2] - taps) // stride + 1
    packs = _native(
        _padded(x, -2, 0, -count % pack * stride),
        _staggered(filters, pack, stride),
        geometry._replace(strides=(*geometry.strides[:-1], stride * pack)),
    )
    return packs.reshape(*packs.shape[:-2], -1, outputs)[..., :count, :]


def _staggered(filters: Tensor, copies: int, stride: int) -> Tensor:
    """Copies of the filters as more outputs, each `stride` taps later than the one before.

    Padded copies are laid end to end, and cut into rows `stride` shorter. That is a few ops to trace and
    compile, where padding each copy is one for each.
    """
    *window, taps, inputs, outputs = filters.shape
    span = taps + (copies - 1) * stride
    chain = jnp.tile(_padded(filters, -3, 0, copies * stride), (copies, 1, 1))
    rows = lax.slice_in_dim(chain, 0, copies * span, axis=len(window)).reshape(
        *window, copies, span, inputs, -1
    )
    return jnp.moveaxis(rows, -4, -2).reshape(*window, span, inputs, copies * outputs)


def _padded(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    edges = [(0, 0, 0)] * x.ndim
    edges[axis] = (before, after, 0)
    return lax.pad(x, np.zeros((), x.dtype), edges)
