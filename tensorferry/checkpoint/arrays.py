"""Users' values as arrays, and arrays as the bytes that are stored: C order, little-endian."""

from collections.abc import Iterator

import numpy as np

from filesystems.ops import MIB
from tensorferry import dtypes
from tensorferry.checkpoint import boxes
from tensorferry.dtypes import Array

_CONVERSION_BYTES = 4 * MIB


def as_array(name: str, value: object) -> Array:
    """`value` as an array of a storable type, with no copy unless it is text."""
    # NumPy's own text types would drop trailing NULs.
    array = np.array(value, dtype=object) if isinstance(value, (bytes, str)) else np.asarray(value)
    try:
        if dtypes.to_numpy(dtypes.from_numpy(array.dtype)) == dtypes.STRING:
            return np.fromiter(map(_as_bytes, array.flat), object, array.size).reshape(array.shape)
    except (TypeError, UnicodeEncodeError) as error:
        raise TypeError(f"Cannot store {name!r}: {error}") from None
    return array


def _as_bytes(element: object) -> bytes:
    if isinstance(element, str):
        return element.encode()
    if isinstance(element, bytes):
        return element
    raise TypeError(f"it holds a value of type {type(element).__name__}, which is neither a tensor nor text")


def is_storage_order(array: Array) -> bool:
    """Whether the array's memory is just what a file holds."""
    return array.flags.c_contiguous and array.dtype.isnative


def byte_view(array: Array) -> memoryview:
    """The memory of a C-contiguous array, of any numeric type."""
    return np.frombuffer(array, np.uint8).data


def converted_chunks(array: Array) -> Iterator[memoryview]:
    """The stored bytes of an array in any layout, a few megabytes at a time."""
    native = dtypes.to_numpy(dtypes.from_numpy(array.dtype))
    if array.size:
        for run in boxes.runs(boxes.whole(array.shape), array.shape, array.itemsize, _CONVERSION_BYTES):
            yield byte_view(np.ascontiguousarray(array[boxes.as_index(run)], native))
