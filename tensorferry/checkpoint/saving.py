"""`save`."""

from filesystems.progress import Progress
from filesystems.uri import Uri, as_text
from tensorferry.checkpoint.arrays import as_array
from tensorferry.checkpoint.bundle.writer import save_bundle
from tensorferry.checkpoint.safetensors.naming import is_safetensors
from tensorferry.checkpoint.safetensors.writer import check_shard_bytes, save_safetensors
from tensorferry.checkpoint.tree import flatten


def save(
    uri: Uri,
    tensors: object,
    *,
    shard_bytes: int | None = None,
    durable: bool = True,
    atomic: bool = True,
    progress: Progress | None = None,
) -> None:
    """Save a mapping of arrays, nested or flat, as the TensorFlow checkpoint with the prefix `uri`.

    A name that ends in `.safetensors` is written in that format instead, and one that ends in
    `.safetensors.index.json` as shards of at most `shard_bytes`, by default 5 GB.

    Readers see the whole old checkpoint or the whole new one. `atomic=False` allows an overwrite on a backend
    that cannot promise this, and `durable=False` skips the local fsync. The arrays must not change meanwhile.
    """
    target = as_text(uri)
    check_shard_bytes(target, shard_bytes)
    arrays = {name: as_array(name, leaf) for name, leaf in flatten(tensors).items()}
    if is_safetensors(target):
        save_safetensors(
            target, arrays, {}, shard_bytes=shard_bytes, atomic=atomic, durable=durable, progress=progress
        )
    else:
        save_bundle(target, arrays, {}, atomic=atomic, durable=durable, progress=progress)
