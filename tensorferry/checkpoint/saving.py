"""`save`."""

from filesystems.progress import Progress
from filesystems.uri import Uri, as_text
from tensorferry.checkpoint.arrays import as_array
from tensorferry.checkpoint.bundle.writer import save_bundle
from tensorferry.checkpoint.tree import flatten


def save(
    uri: Uri, tensors: object, *, durable: bool = True, atomic: bool = True, progress: Progress | None = None
) -> None:
    """Save a mapping of arrays, nested or flat, as the TensorFlow checkpoint with the prefix `uri`.

    Readers see the whole old checkpoint or the whole new one. `atomic=False` allows an overwrite on a backend
    that cannot promise this, and `durable=False` skips the local fsync. The arrays must not change meanwhile.
    """
    arrays = {name: as_array(name, leaf) for name, leaf in flatten(tensors).items()}
    save_bundle(as_text(uri), arrays, {}, atomic=atomic, durable=durable, progress=progress)
