"""SavedModels and frozen graphs: opening them on any scheme, running them, and writing them back."""

from tensorferry.savedmodel.composites import Ragged, Sparse
from tensorferry.savedmodel.folder import is_saved_model
from tensorferry.savedmodel.model import SavedModel, load_saved_model, open_saved_model
from tensorferry.savedmodel.session import Session, load_graph
from tensorferry.savedmodel.signature import Signature
from tensorferry.savedmodel.specs import TensorSpec
from tensorferry.savedmodel.versions import latest_saved_model

__all__ = [
    "Ragged",
    "SavedModel",
    "Session",
    "Signature",
    "Sparse",
    "TensorSpec",
    "is_saved_model",
    "latest_saved_model",
    "load_graph",
    "load_saved_model",
    "open_saved_model",
]
