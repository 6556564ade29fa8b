"""Convolution and pooling, with the meanings of `lax.conv_general_dilated` and `lax.reduce_window`."""

from tensorferry.runtime.engines.numpy.convolution import conv
from tensorferry.runtime.engines.numpy.pooling import window_max, window_sum

__all__ = ["conv", "window_max", "window_sum"]
