"""Reductions over a sliding window, one axis at a time. Padding takes no part in them."""

from collections.abc import Sequence

import numpy as np

from tensorferry.dtypes import Array

Padding = Sequence[tuple[int, int]]


def window_max(x: Array, window: Sequence[int], strides: Sequence[int], padding: Padding) -> Array:
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    return _reduce(np.maximum, lowest, x, window, strides, padding)


def window_sum(x: Array, window: Sequence[int], strides: Sequence[int], padding: Padding) -> Array:
    return _reduce(np.add, 0, x, window, strides, padding)


def _reduce(
    combine: np.ufunc,
    identity: float,
    x: Array,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
) -> Array:
    for axis, (taps, stride, pads) in enumerate(zip(window, strides, padding, strict=True)):
        if (taps, stride, pads) != (1, 1, (0, 0)):
            x = _reduce_axis(combine, identity, x, axis, taps, stride, pads)
    return x


def _reduce_axis(
    combine: np.ufunc, identity: float, x: Array, axis: int, taps: int, stride: int, pads: tuple[int, int]
) -> Array:
    size = x.shape[axis]
    count = (size + sum(pads) - taps) // stride + 1
    out = np.full((*x.shape[:axis], count, *x.shape[axis + 1 :]), identity, x.dtype)
    source, target = x.swapaxes(0, axis), out.swapaxes(0, axis)
    for offset in range(-pads[0], taps - pads[0]):
        first, last = max(0, -(offset // stride)), min(count, (size - 1 - offset) // stride + 1)
        if first < last:
            part = target[first:last]
            combine(part, source[first * stride + offset :: stride][: last - first], out=part)
    return out
