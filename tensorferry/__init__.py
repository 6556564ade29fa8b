"""Tensors to a bucket and back: TensorFlow checkpoints and SavedModels, without TensorFlow.

`save` and `load` write and read a tree of arrays, and `open_checkpoint` reads single tensors on demand.
`CheckpointManager` keeps the steps of a training run. `load_saved_model` opens a model to run it, and
`save_model` writes a new one. Each takes a local path or the URI of any store that `filesystems` serves.
"""

import functools
import sys
from typing import TYPE_CHECKING

from tensorferry._names import MovedModules, import_public_name

if TYPE_CHECKING:
    from tensorferry.api import copy, verify
    from tensorferry.checkpoint.convert import convert
    from tensorferry.checkpoint.lazy import Checkpoint, StoredTensor, open_checkpoint
    from tensorferry.checkpoint.load import load
    from tensorferry.checkpoint.manager.manager import CheckpointManager
    from tensorferry.checkpoint.manager.preemption import Preemption
    from tensorferry.checkpoint.manager.resuming import Restored
    from tensorferry.checkpoint.save import save
    from tensorferry.checkpoint.streaming import stream
    from tensorferry.checkpoint.trees.matching import MismatchWarning
    from tensorferry.checkpoint.trees.objects.registered import register_type
    from tensorferry.runtime.example import serialize_example
    from tensorferry.savedmodel.composites import Ragged, Sparse
    from tensorferry.savedmodel.exporting.saving import save_model
    from tensorferry.savedmodel.model import SavedModel, load_saved_model
    from tensorferry.savedmodel.session import load_graph
    from tensorferry.savedmodel.versions import latest_saved_model

__all__ = [
    "Checkpoint",
    "CheckpointManager",
    "MismatchWarning",
    "Preemption",
    "Ragged",
    "Restored",
    "SavedModel",
    "Sparse",
    "StoredTensor",
    "convert",
    "copy",
    "latest_saved_model",
    "load",
    "load_graph",
    "load_saved_model",
    "open_checkpoint",
    "register_type",
    "save",
    "save_model",
    "serialize_example",
    "stream",
    "verify",
]

# Each name is imported on first use, so that `import tensorferry` costs neither NumPy nor protobuf.
_HOMES = {
    "Checkpoint": "checkpoint.lazy",
    "CheckpointManager": "checkpoint.manager.manager",
    "MismatchWarning": "checkpoint.trees.matching",
    "Preemption": "checkpoint.manager.preemption",
    "Ragged": "savedmodel.composites",
    "Restored": "checkpoint.manager.resuming",
    "SavedModel": "savedmodel.model",
    "Sparse": "savedmodel.composites",
    "StoredTensor": "checkpoint.lazy",
    "convert": "checkpoint.convert",
    "copy": "api",
    "latest_saved_model": "savedmodel.versions",
    "load": "checkpoint.load",
    "load_graph": "savedmodel.session",
    "load_saved_model": "savedmodel.model",
    "open_checkpoint": "checkpoint.lazy",
    "register_type": "checkpoint.trees.objects.registered",
    "save": "checkpoint.save",
    "save_model": "savedmodel.exporting.saving",
    "serialize_example": "runtime.example",
    "stream": "checkpoint.streaming",
    "verify": "api",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = functools.partial(import_public_name, __name__, _HOMES)


def __dir__() -> list[str]:
    return __all__


sys.meta_path.append(MovedModules())
