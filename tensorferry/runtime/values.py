"""Values on their way into and out of kernels."""

from typing import Any

import numpy as np

from tensorferry.dtypes import STRING, Array, DType

DEAD: Any = object()
"""In TF1 control flow, the value of every tensor on the branch that was not taken."""

_NARROWED = {"float64": np.float32, "int64": np.int32}


def as_tensor(value: Any) -> Array:
    """A user's value as TensorFlow reads it: text is UTF-8 `bytes`, and Python numbers have 32 bits."""
    array = np.asarray(value)
    if array.dtype.kind in "OSUT":
        # NumPy's own string types would drop trailing zero bytes.
        texts = np.asarray(value, STRING)
        encoded = [text.encode() if isinstance(text, str) else text for text in texts.flat]
        return np.array(encoded, STRING).reshape(texts.shape)
    if hasattr(value, "dtype") or array.dtype.name not in _NARROWED:
        return array
    narrow = array.astype(_NARROWED[array.dtype.name])
    return narrow if array.dtype.kind == "f" or np.array_equal(narrow, array) else array


def read_only(value: Any) -> Any:
    """A view that nobody can write through. Handles and tensor lists pass as they are."""
    if not isinstance(value, np.ndarray) or not value.flags.writeable:
        return value
    view = value.view()
    view.flags.writeable = False
    return view


def zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    return np.full(shape, b"", dtype) if dtype == STRING else np.zeros(shape, dtype)


def boxed(value: Any) -> Any:
    """NumPy turns arrays of rank 0 into scalars at every chance; this turns them back."""
    if isinstance(value, bytes):
        return np.array(bytes(value), STRING)
    return np.asarray(value) if isinstance(value, np.generic) else value
