"""NumPy's arrays, and the array-likes of other libraries, such as an h5py dataset or a Keras variable."""

import ctypes
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np

from tensorferry import dtypes
from tensorferry.checkpoint.core.arrays import storable
from tensorferry.checkpoint.trees.frameworks.base import Layout, OnHost, Slices
from tensorferry.dtypes import Array

_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


def kind_of(leaf: Any) -> str:
    """NumPy converts almost anything, often with loss, so a leaf must itself declare that it is an array."""
    name = type(leaf).__name__
    if isinstance(leaf, np.ndarray):
        if hasattr(leaf, "mask"):
            raise TypeError("it is a masked array; save its data and its mask separately")
    elif hasattr(type(leaf), "columns"):
        raise TypeError(f"it is a {name}, and an array would lose its columns; save a dict of the columns")
    elif isinstance(leaf, type) or not (_is_buffer(leaf) or any(hasattr(leaf, each) for each in _PROTOCOLS)):
        raise TypeError(
            f"it is of type {name}, which is not a tensor, a scalar or a known container; "
            "convert it, or call register_type for its class"
        )
    return "numpy"


def identity(leaf: Any) -> Hashable:
    return id(leaf)


def prepare(leaf: Any) -> None:
    """Nothing to do: the values are on the host, or are read from their file by `to_host`."""


def to_host(leaf: Any, defer: bool = False) -> OnHost:
    if isinstance(leaf, np.ndarray) and _has_attributes(leaf):
        _warn_of_plain_array(leaf)
    array = storable(leaf if isinstance(leaf, np.ndarray) or _is_buffer(leaf) else _convert(leaf))
    return OnHost(array.shape, {None: array}, borrowed=not array.dtype.hasobject)


def _is_buffer(leaf: Any) -> bool:
    return isinstance(leaf, (memoryview, ctypes.Array))


def _convert(leaf: Any) -> Array:
    """An array-like's values, checked against the shape and dtype that it declares."""
    name, array = type(leaf).__name__, np.asarray(leaf)
    shape, dtype = getattr(leaf, "shape", None), getattr(leaf, "dtype", None)
    is_known = shape is not None and all(isinstance(size, int) for size in shape)  # Dask's may have NaN.
    if is_known and tuple(leaf.shape) != array.shape:
        raise TypeError(f"it is a {name} of shape {shape}, but converts to {array.shape}; pass an array")
    if isinstance(dtype, np.dtype):
        if dtypes.from_numpy(dtype) != dtypes.from_numpy(array.dtype):
            raise TypeError(f"it is a {name} of dtype {dtype}, but converts to {array.dtype}; pass an array")
    elif _has_missing_values(leaf):
        raise TypeError(f"it is a {name} with missing values, which an array cannot hold; fill them first")
    if shape is None or dtype is None or _has_labels(leaf):
        _warn_of_plain_array(leaf)
    return array


def _warn_of_plain_array(leaf: Any) -> None:
    warnings.warn(
        f"A {type(leaf).__name__} is saved as a plain array, and will be restored as one. "
        "Convert it with np.asarray, or call register_type for its class to keep the rest",
        RuntimeWarning,
        stacklevel=1,
    )


def _has_attributes(array: Array) -> bool:
    """Whether it is of a subclass that holds more than its values, as astropy's Quantity holds a unit."""
    return bool(getattr(array, "__dict__", None)) and not isinstance(array, (np.memmap, np.matrix))


def _has_missing_values(leaf: Any) -> bool:
    """pandas' nullable dtypes, pyarrow and Polars turn them into NaN, and the integers into floats."""
    if hasattr(leaf, "isna"):
        return bool(leaf.isna().any())
    count = getattr(leaf, "null_count", 0)
    return bool(count() if callable(count) else count)


def _has_labels(leaf: Any) -> bool:
    """Whether it is a pandas Series with an index of its own, or an xarray array with coordinates."""
    if hasattr(type(leaf), "iloc") and hasattr(leaf, "index"):
        return list(leaf.index) != list(range(len(leaf)))
    return hasattr(type(leaf), "coords") and bool(leaf.coords)


def is_on_accelerator(leaf: Any) -> bool:
    return False


def from_host(array: Array, detail: str) -> Any:
    return array


def layout(leaf: Any) -> Layout:
    try:
        return Layout(dtypes.from_numpy(np.dtype(leaf.dtype)), tuple(leaf.shape))
    except (AttributeError, TypeError):
        raise TypeError(
            f"it is a {type(leaf).__name__} with no shape and dtype that a checkpoint can hold"
        ) from None


def shaped_like(leaf: Any, slices: Slices) -> Any:
    return slices[None]


def memory(leaf: Any) -> Array | None:
    if not (isinstance(leaf, np.ndarray) and leaf.flags.writeable and leaf.dtype.kind not in "SUT"):
        raise TypeError("it must be a writable NumPy array, and of dtype object if it holds strings")
    return np.asarray(leaf)


def fill(leaf: Any, array: Array | None) -> None:
    """Every array has `memory`, so the values are already there."""
