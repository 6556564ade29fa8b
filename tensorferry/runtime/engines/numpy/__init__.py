"""The primitives of the NumPy engine."""
