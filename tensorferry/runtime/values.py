"""Values on their way into and out of kernels."""

from typing import Any

import numpy as np

from tensorferry.dtypes import STRING, Array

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


def boxed(value: Any) -> Any:
    """NumPy turns arrays of rank 0 into scalars at every chance; this turns them back."""
    if isinstance(value, bytes):
        return np.array(bytes(value), STRING)
    return np.asarray(value) if isinstance(value, np.generic) else value
