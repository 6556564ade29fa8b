"""Inputs that the numeric families share."""

import numpy as np
from ml_dtypes import bfloat16

HALVES = (np.float16, bfloat16)
FLOATS = (np.float32, np.float64, *HALVES)
EDGES = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -1.5, 2.5, 1e-6, 30, -30, 6e4, -6e4])
WORDS = np.array([[b"a", b"", b"c\0"], [b"\xff", b"a", b"ef"]], object)
