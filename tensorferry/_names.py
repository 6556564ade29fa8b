"""Which module a name appears to live in: in reprs, in tracebacks, and in pickles new and old."""

import importlib
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType

_OLD_READERS = "checkpoint.reopening"

# Each module that a pickle from release 0.1.0 can name, and a module that has its names today ("" is the top
# package). An entry is used only once its module is gone, so moving one of these files needs no edit here.
_RELEASED_MODULES = {
    "checkpoint.bundle": _OLD_READERS,
    "checkpoint.bundle.reader": _OLD_READERS,
    "checkpoint.converting": "",
    "checkpoint.lazy": "",
    "checkpoint.legacy": _OLD_READERS,
    "checkpoint.loading": "",
    "checkpoint.manager.manager": "",
    "checkpoint.manager.resuming": "",
    "checkpoint.pieces": _OLD_READERS,
    "checkpoint.reader": _OLD_READERS,
    "checkpoint.safetensors": _OLD_READERS,
    "checkpoint.safetensors.header": _OLD_READERS,
    "checkpoint.safetensors.index": _OLD_READERS,
    "checkpoint.safetensors.reader": _OLD_READERS,
    "checkpoint.saving": "",
    "checkpoint.snapshot": _OLD_READERS,
    "checkpoint.weights": _OLD_READERS,
    "runtime.eager": "runtime",
    "runtime.errors": "runtime",
    "runtime.example": "",
    "runtime.graph": "runtime",
    "runtime.hooks": "runtime",
    "runtime.registry": "runtime",
    "savedmodel.assets": "savedmodel.storage.assets",
    "savedmodel.composites": "",
    "savedmodel.dispatch": "",
    "savedmodel.signature": "savedmodel",
    "savedmodel.versions": "",
}


def show_public_names(package: str) -> None:
    """Make the names in the package's `__all__` show under it, except those that are not imported yet."""
    module = sys.modules[package]
    for name in module.__all__:
        _show_under(package, name, vars(module).get(name))


def import_public_name(package: str, homes: Mapping[str, str], name: str) -> object:
    """A package's `__getattr__`. `homes` gives the module of each name that is imported on first use."""
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
    # Rename all that is imported so far: a user gets a `Restored` without ever asking for that name.
    for each, home in homes.items():
        _show_under(package, each, getattr(sys.modules.get(f"{package}.{home}"), each, None))
    setattr(sys.modules[package], name, value)
    return value


def _show_under(package: str, name: str, value: object) -> None:
    """Make a public class or function show as `package.name`. Constants and type aliases are left alone."""
    if getattr(value, "__qualname__", None) == name and value.__module__.startswith("tensorferry."):
        value.__module__ = package


class MovedModules:
    """An import hook for the modules above. It is last in `sys.meta_path`, so it slows no other import."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "tensorferry" or inner not in _RELEASED_MODULES:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        inner = _RELEASED_MODULES[module.__name__.removeprefix("tensorferry.")]
        home = importlib.import_module(f".{inner}", "tensorferry")
        vars(module)["__getattr__"] = lambda name: getattr(home, name)
