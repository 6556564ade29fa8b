"""Window ops that track each pixel's position: argmax pooling, the gradients of pooling, and dilation."""

import math
from collections.abc import Sequence

import numpy as np

from tensorferry.dtypes import Array, DType
from tensorferry.runtime.engines.numpy.patches import patches
from tensorferry.runtime.ops.common.precision import INT64, limits, widened
from tensorferry.runtime.ops.common.windows import Layout, Sliding, check_rank
from tensorferry.runtime.registry import Engine, Kernel, op

_NHWC = Layout("NHWC", 2)


def _geometry(
    layout: Layout, ksize: Sequence[int], strides: Sequence[int], padding: str, explicit: Sequence[int] = ()
) -> tuple[Sequence[int], Sliding]:
    window = layout.spatial("ksize", ksize)
    return window, Sliding(padding, layout.spatial("strides", strides), (1, 1), layout.explicit(explicit))


def _places(shape: Sequence[int], window: Sequence[int], sliding: Sliding) -> Array:
    """The flat index that each tap reads, as `[batch, rows, columns, channels, taps]`. Padding is -1."""
    pads, counts = sliding.place(shape[1:3], window)
    result = (shape[0], *counts, shape[3], math.prod(window))
    if 0 in result:
        return np.zeros(result, INT64)
    numbers = np.arange(1, math.prod(shape) + 1).reshape(shape)
    return np.moveaxis(patches(numbers, window, sliding.strides, pads, sliding.dilations) - 1, -1, 3).reshape(
        result
    )


def _argmax(images: Array, window: Sequence[int], sliding: Sliding) -> Array:
    check_rank("the input", images, 4)
    places = _places(images.shape, window, sliding)
    values = np.where(places < 0, -np.inf, np.take(widened(images), places))
    return np.take_along_axis(places, values.argmax(-1, keepdims=True), -1)[..., 0]


def _summed_at(places: Array, values: Array, shape: Sequence[int]) -> Array:
    sums = np.bincount(places.ravel() + 1, widened(values).ravel(), math.prod(shape) + 1)
    return sums[1:].reshape(shape)


@op("MaxPoolWithArgmax", outputs=("output", "argmax"), host=True)
def max_pool_with_argmax(
    engine: Engine,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    Targmax: DType = INT64,
    include_batch_in_index: bool = False,
) -> Kernel:
    window, sliding = _geometry(_NHWC, ksize, strides, padding)

    def kernel(images: Array) -> tuple[Array, Array]:
        places = _argmax(images, window, sliding)
        reported = places if include_batch_in_index else places % math.prod(images.shape[1:])
        return images.take(places), reported.astype(Targmax)

    return kernel


@op("MaxPoolGrad", host=True)
def max_pool_gradient(
    engine: Engine,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NHWC",
) -> Kernel:
    layout = Layout(data_format, 2)
    window, sliding = _geometry(layout, ksize, strides, padding, explicit_paddings)

    def kernel(images: Array, _: Array, gradient: Array) -> Array:
        if layout.channels_first:
            gradient = np.moveaxis(gradient, 1, -1)
        return _summed_at(_argmax(images, window, sliding), gradient, images.shape).astype(images.dtype)

    return layout.adapt(engine.xp, kernel)


@op("AvgPoolGrad", host=True)
def average_pool_gradient(
    engine: Engine, *, ksize: Sequence[int], strides: Sequence[int], padding: str, data_format: str = "NHWC"
) -> Kernel:
    layout = Layout(data_format, 2)
    window, sliding = _geometry(layout, ksize, strides, padding)

    def spread(gradient: Array, shape: Sequence[int]) -> Array:
        places = _places(shape, window, sliding)
        shares = widened(gradient)[..., None] / (places >= 0).sum(-1, keepdims=True)
        return _summed_at(places, np.broadcast_to(shares, places.shape), shape).astype(gradient.dtype)

    return lambda shape, gradient: layout.adapt(engine.xp, spread)(
        gradient, layout.reorder("the shape", shape.tolist())
    )


@op("Dilation2D", host=True)
def dilation(engine: Engine, *, strides: Sequence[int], rates: Sequence[int], padding: str) -> Kernel:
    sliding = Sliding(padding, _NHWC.spatial("strides", strides), _NHWC.spatial("rates", rates))

    def kernel(images: Array, heights: Array) -> Array:
        check_rank("the input", images, 4)
        check_rank("the filter", heights, 3)
        places = _places(images.shape, heights.shape[:2], sliding)
        raised = images.take(places) + heights.reshape(places.shape[4], images.shape[3]).T
        return np.asarray(raised.max(-1, where=places >= 0, initial=limits(images.dtype).min))

    return kernel
