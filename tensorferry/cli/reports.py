"""What `inspect` finds, as plain data: printed as it is for `--json`, and otherwise drawn by `outline`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from tensorferry import Checkpoint
from tensorferry.savedmodel import SavedModel, TensorSpec

Report: TypeAlias = dict[str, Any]


def of_checkpoint(checkpoint: Checkpoint) -> Report:
    return {
        "kind": "checkpoint",
        "uri": checkpoint.uri,
        "format": checkpoint.format,
        "tensors": _tensors(checkpoint),
    }


def of_model(model: SavedModel) -> Report:
    signatures = {
        name: {
            "inputs": _specs(signature.inputs),
            "outputs": _specs(signature.outputs),
            "unsupported_ops": signature.unsupported_ops(),
        }
        for name, signature in model.signatures.items()
    }
    return {
        "kind": "saved_model",
        "uri": model.uri,
        "tensorflow_version": model.tensorflow_version,
        "tags": sorted(model.tags),
        "tag_sets": [sorted(tags) for tags in model.tag_sets],
        "signatures": signatures,
        "assets": model.assets.sizes,
        "tensors": {} if model.checkpoint is None else _tensors(model.checkpoint),
    }


def _tensors(checkpoint: Checkpoint) -> Report:
    return {
        name: {"dtype": tensor.dtype_name, "shape": tensor.shape, "bytes": tensor.nbytes}
        for name, tensor in checkpoint.items()
    }


def _specs(specs: Mapping[str, TensorSpec]) -> Report:
    return {
        name: {"kind": spec.kind, "dtype": spec.dtype_name, "shape": spec.shape}
        for name, spec in specs.items()
    }
