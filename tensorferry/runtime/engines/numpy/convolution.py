"""Convolution as products of matrices."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensorferry.dtypes import Array

Padding = Sequence[tuple[int, int]]

_TILE_BYTES = 1 << 19


def conv(
    x: Array,
    filters: Array,
    *,
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    groups: int = 1,
    input_dilations: Sequence[int] = (),
) -> Array:
    """`x` is `[batch, *space, channels]` and `filters` is `[*window, channels / groups, outputs]`.

    Padding may be negative. Neither the input nor the output is empty.
    """
    if math.prod(input_dilations) > 1:
        return _scatter(x, filters, padding, dilations, groups, input_dilations)[:, *_every(strides)]
    patches = _patches(_pad(x, padding), filters.shape[:-2], strides, dilations)
    if groups == 1:
        return _multiply(patches, filters)
    if filters.shape[-2] == 1:
        taps = list(range(1, filters.ndim - 1))
        weights = filters.reshape(*filters.shape[:-2], groups, -1)
        out = np.einsum(patches, [..., *taps, 0], weights, [*taps, 0, 9], [..., 0, 9])
        return out.reshape(*out.shape[:-2], -1)
    parts = zip(np.split(patches, groups, -1), np.split(filters, groups, -1), strict=True)
    return np.concatenate([_multiply(*part) for part in parts], -1)


def _every(steps: Sequence[int]) -> list[slice]:
    return [slice(None, None, step) for step in steps]


def _pad(x: Array, padding: Padding) -> Array:
    if not any(map(any, padding)):
        return x
    sizes = [before + size + after for size, (before, after) in zip(x.shape[1:-1], padding, strict=True)]
    padded = np.zeros((len(x), *sizes, x.shape[-1]), x.dtype)
    target = [slice(max(before, 0), -after if after > 0 else None) for before, after in padding]
    source = [slice(max(-before, 0), after if after < 0 else None) for before, after in padding]
    padded[:, *target] = x[:, *source]
    return padded


def _patches(x: Array, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Array:
    """A view of shape `[batch, *positions, *window, channels]`."""
    axes = zip(x.shape[1:-1], window, strides, dilations, strict=True)
    counts = [(size - (taps - 1) * dilation - 1) // stride + 1 for size, taps, stride, dilation in axes]
    batch, *space, channel = x.strides
    steps = [step * factor for step, factor in zip(space * 2, [*strides, *dilations], strict=True)]
    return as_strided(x, (len(x), *counts, *window, x.shape[-1]), (batch, *steps, channel), writeable=False)


def _tiles(shape: Sequence[int], limit: int) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cut an array of this shape into contiguous pieces of at most `limit` elements."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    step = limit // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))


def _multiply(patches: Array, filters: Array) -> Array:
    matrix = filters.reshape(-1, filters.shape[-1])
    depth, outputs = matrix.shape
    positions = patches.shape[: filters.ndim - 1]
    out = np.empty((*positions, outputs), patches.dtype)
    for tile in _tiles(positions, max(_TILE_BYTES // (depth * patches.itemsize), 2 * outputs)):
        np.matmul(patches[tile].reshape(-1, depth), matrix, out=out[tile].reshape(-1, outputs))
    return out


def _scatter(
    x: Array, filters: Array, padding: Padding, dilations: Sequence[int], groups: int, spacing: Sequence[int]
) -> Array:
    """Convolves a spread-out input without multiplying its zeros: each tap adds its share to the output."""
    window, ones = filters.shape[:-2], (1,) * len(spacing)
    reaches = [(taps - 1) * dilation for taps, dilation in zip(window, dilations, strict=True)]
    extents = [(size - 1) * step + 1 for size, step in zip(x.shape[1:-1], spacing, strict=True)]
    out = np.zeros((len(x), *np.add(extents, reaches), filters.shape[-1]), x.dtype)
    for tap in np.ndindex(*window):
        starts = np.subtract(reaches, np.multiply(tap, dilations))
        weights = filters[tap].reshape(ones + filters.shape[-2:])
        share = conv(x, weights, strides=ones, padding=(), dilations=ones, groups=groups)
        out[:, *map(slice, starts, starts + extents, spacing)] += share
    return _pad(
        out,
        [(before - reach, after - reach) for (before, after), reach in zip(padding, reaches, strict=True)],
    )
