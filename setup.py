"""The one compiled file. Everything else is declared in pyproject.toml."""

from setuptools import Extension, setup

shim = Extension(
    "filesystems.bridges.tensorflow._shim",
    ["filesystems/bridges/tensorflow/_shim.c"],
    py_limited_api=True,
    optional=True,  # Only the TensorFlow bridge needs it, and says so when it is missing.
)

setup(ext_modules=[shim], options={"bdist_wheel": {"py_limited_api": "cp311"}})
