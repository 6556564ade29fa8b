"""Tensors to a bucket and back: TensorFlow checkpoints and SavedModels, without TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorferry.checkpoint.lazy import Checkpoint, StoredTensor, open_checkpoint
    from tensorferry.checkpoint.loading import copy, load, verify
    from tensorferry.checkpoint.saving import save

__all__ = [
    "Checkpoint",
    "StoredTensor",
    "copy",
    "load",
    "open_checkpoint",
    "save",
    "verify",
]

# Each name is imported on first use, so that `import tensorferry` costs neither NumPy nor protobuf.
_HOMES = {
    "Checkpoint": "checkpoint.lazy",
    "StoredTensor": "checkpoint.lazy",
    "copy": "checkpoint.loading",
    "load": "checkpoint.loading",
    "open_checkpoint": "checkpoint.lazy",
    "save": "checkpoint.saving",
    "verify": "checkpoint.loading",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
