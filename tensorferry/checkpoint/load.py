"""`load`, `verify` and `copy`: the calls that open a checkpoint, go through it once, and close it.

What a plain load does not need is imported where it is used, to keep a program's start quick.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy.typing as npt

from filesystems.transfer import Progress, optimistically
from filesystems.uri import Uri, as_text, basename, join
from tensorferry.checkpoint.adapting import adapted
from tensorferry.checkpoint.core.casting import dequantized, float_type
from tensorferry.checkpoint.core.reader import Reader
from tensorferry.checkpoint.core.selection import Rename
from tensorferry.checkpoint.core.writer import SaveOptions
from tensorferry.checkpoint.formats.opening import with_reader
from tensorferry.checkpoint.formats.table import BUNDLE, format_named, names_folder
from tensorferry.checkpoint.trees.flat import read_flat, require_no_template_options


def load(
    uri: Uri,
    *,
    names: Iterable[str] | None = None,
    like: object = None,
    into: object = None,
    tree: bool = False,
    framework: str | None = None,
    weights_only: bool = False,
    rename: Rename | None = None,
    cast: bool | npt.DTypeLike | None = None,
    strict: bool = True,
    device: Any = None,
    progress: Progress | None = None,
) -> Any:
    """Read and verify a checkpoint: as a flat dict of new arrays, as a tree, or into a model.

    Pass at most one of `names`, `like`, `into` and `tree`.

    Args:
        uri: The checkpoint, or a folder that holds one.
        names: Only these tensors: exact names or shell patterns.
        like: A tree whose structure, array types, devices and sharding the result should have.
        into: A model, an optimizer, any object with `state_dict` and `load_state_dict`, or a tree of those
            and of arrays. It is filled in place, and returned.
        tree: Return the tree that was saved. A checkpoint that stores none gives the flat dict.
        framework: The arrays' type: "numpy", "torch", "jax" or "tensorflow". The default is NumPy, or with
            `tree` the type that each was saved from.
        weights_only: Take only the model's weights, under plain names such as `dense/kernel`.
        rename: A mapping from stored names to new ones, or a function. It applies after `names`.
        cast: The new dtype of every floating-point tensor, or True for the dtypes of `like` or `into`.
            Integers and booleans are never converted.
        strict: With False, a name that the checkpoint lacks is left as it is, and a `MismatchWarning`
            lists it.
        device: Where new tensors go, as their framework names it. In `like` and `into` this is for the
            leaves that have no device yet, such as parameters on `meta`.
        progress: Called with the bytes read so far and the total.

    Returns:
        A dict of arrays by name, the tree, or `into`.

    Raises:
        FileNotFoundError: There is no checkpoint at `uri`.
        KeyError: A name or pattern matches no tensor, or `rename` has a name that is not stored.
        ValueError: `like` or `into` does not match the checkpoint, in which case nothing was changed. Or
            a value is out of the range of the type that it is cast to.
        TypeError: The options do not go together.
        filesystems.DataLossError: The checkpoint is damaged. `into` may be partly filled.

    Example:
        >>> import numpy as np, tensorferry as ferry
        >>> ferry.save("memory://loading/model", {"dense": {"w": np.ones(2)}, "step": 7})
        >>> ferry.load("memory://loading/model", names=["dense/*"], cast="float16")
        {'dense/w': array([1., 1.], dtype=float16)}
        >>> ferry.load("memory://loading/model", tree=True)
        {'dense': {'w': array([1., 1.])}, 'step': 7}
    """
    template = into if like is None else like
    if sum(choice is not None for choice in (names, like, into)) + bool(tree) > 1:
        raise TypeError("Pass only one of names=, like=, into= and tree=")
    if template is None:
        require_no_template_options(cast is True, strict)
    if tree and rename is not None:
        raise TypeError("rename= cannot change the keys of the saved tree; use it with like= or into=")
    floats = None if cast is None or isinstance(cast, bool) else float_type(cast)
    chosen = list(names) if isinstance(names, Iterator) else names  # A restart goes through them again.

    def read(whole: Reader) -> Any:
        reader = dequantized(whole) if cast is True else whole
        if weights_only:
            from tensorferry.checkpoint.weights_only import weights_view

            reader = weights_view(reader, _top_keys(chosen, template))
        if template is None and not tree:
            reader = adapted(reader, names=chosen, rename=rename, cast=floats)
            return read_flat(
                reader, None if chosen is None else list(reader.specs), framework, progress, device
            )
        from tensorferry.checkpoint.trees.restoring import read_tree

        return read_tree(
            adapted(reader, cast=floats),
            like=like,
            into=into,
            framework=framework,
            rename=rename,
            cast=cast is True,
            strict=strict,
            device=device,
            progress=progress,
        )

    # A load of an old version can be thrown away unseen, unless the caller's code or objects take part.
    if template is None and not tree and progress is None and not callable(rename):
        return optimistically(lambda: with_reader(uri, read))
    return with_reader(uri, read)


def verify_checkpoint(uri: Uri, *, progress: Progress | None = None) -> bool:
    """Check every tensor against its checksum. A `DataLossError` names the damaged tensor and file."""
    return with_reader(uri, lambda reader: reader.verify(progress))


def copy_checkpoint(
    src: Uri, dst: Uri, *, durable: bool = True, atomic: bool = True, progress: Progress | None = None
) -> None:
    """Copy one checkpoint to the prefix `dst`, or under its own name if `dst` ends in `/`.

    Every tensor is verified on the way, and the copy shows only once it is whole.
    """
    from tensorferry.checkpoint.formats.targets import copy_to, within_folder

    options = SaveOptions(atomic=atomic, durable=durable, progress=progress)

    def write(reader: Reader) -> None:
        format, target = format_named(reader.format), as_text(dst)
        if names_folder(target):
            name = basename(reader.uri)
            target = (
                join(target, name) if name or format is not BUNDLE else within_folder(target, format, options)
            )
        copy_to(reader, target, options)

    with_reader(src, write)


def _top_keys(names: Iterable[str] | None, template: object) -> Iterable[object]:
    """How the names that the caller asks for begin. A model asks for weights, whatever its attributes are."""
    from tensorferry.checkpoint.trees.live import adapter_for

    if template is None:
        return [names] if isinstance(names, str) else names or ()
    if isinstance(template, Mapping):
        return template
    return () if (adapter := adapter_for(template)) and not adapter.is_container else [0, *dir(template)]
