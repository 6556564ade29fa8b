"""`load`, `verify` and `copy`: the calls that open a checkpoint, go through it once, and close it."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from filesystems.errors import VersionMismatchError
from filesystems.progress import Progress
from filesystems.uri import Uri, as_text, basename
from tensorferry import dtypes
from tensorferry.checkpoint.damage import quoted
from tensorferry.checkpoint.matching import check_match, shaped_like
from tensorferry.checkpoint.opening import open_reader
from tensorferry.checkpoint.reader import Reader, Request
from tensorferry.checkpoint.tree import flatten, rebuild
from tensorferry.checkpoint.weights import weights_view
from tensorferry.dtypes import Array

T = TypeVar("T")

_MOST_RESTARTS = 20


def load(
    uri: Uri,
    *,
    names: Iterable[str] | None = None,
    like: object = None,
    into: object = None,
    weights_only: bool = False,
    progress: Progress | None = None,
) -> Any:
    """Read and verify a checkpoint's tensors, as a flat dict of new arrays.

    `names` picks some. `like` gives a tree of the same structure instead, and `into` fills a tree's arrays
    and returns it. `weights_only` uses plain names such as `dense/kernel`, and leaves out training state.
    """
    if sum(choice is not None for choice in (names, like, into)) > 1:
        raise TypeError("Pass only one of names=, like= and into=")
    chosen = list(names) if isinstance(names, Iterator) else names  # A restart goes through them again.

    def read(whole: Reader) -> Any:
        reader = weights_view(whole) if weights_only else whole
        if like is not None:
            return _read_like(reader, like, progress)
        if into is not None:
            _read_into(reader, flatten(into), progress)
            return into
        return read_named(reader, chosen, progress)

    return with_reader(uri, read)


def verify(uri: Uri, *, progress: Progress | None = None) -> bool:
    """Check every tensor against its checksum. A `DataLossError` names the damaged tensor and file."""
    return with_reader(uri, lambda reader: reader.verify(progress))


def copy(
    src: Uri, dst: Uri, *, durable: bool = True, atomic: bool = True, progress: Progress | None = None
) -> None:
    """Copy one checkpoint to the prefix `dst`, or under its own name if `dst` ends in `/`.

    Every tensor is verified on the way, and the copy shows only once it is whole.
    """
    target = as_text(dst)

    def write(reader: Reader) -> None:
        name = basename(reader.uri) if target.endswith("/") and not reader.uri.endswith("/") else ""
        reader.copy_to(target + name, atomic=atomic, durable=durable, progress=progress)

    with_reader(src, write)


def with_reader(uri: Uri, work: Callable[[Reader], T]) -> T:
    """Do `work` on a checkpoint, starting again if a save replaces it meanwhile."""
    for _ in range(_MOST_RESTARTS):
        try:
            reader = open_reader(uri)
        except VersionMismatchError:
            continue
        with contextlib.closing(reader):
            try:
                return work(reader)
            except VersionMismatchError as error:
                if error.filename != reader.uri and error.filename not in reader.files:
                    raise
    raise VersionMismatchError("The checkpoint is being replaced faster than it can be read", as_text(uri))


def read_named(reader: Reader, names: Iterable[str] | None, progress: Progress | None) -> dict[str, Array]:
    """The given tensors, or all that an array can hold."""
    if isinstance(names, str):
        raise TypeError(f"Pass a list of names, such as [{names!r}]")
    if names is None:
        chosen = [name for name, spec in reader.specs.items() if dtypes.has_numpy(spec.code)]
        if len(chosen) < len(reader.specs):
            skipped = quoted(sorted(reader.specs.keys() - chosen))
            warnings.warn(f"Left out variants or resources, which no array can hold: {skipped}", stacklevel=2)
    else:
        chosen = list(dict.fromkeys(names))
        if missing := [name for name in chosen if name not in reader.specs]:
            raise KeyError(f"{reader.uri!r} has no tensor named {quoted(missing)}")
    return dict(zip(chosen, reader.read([Request(name) for name in chosen], progress), strict=True))


def _read_like(reader: Reader, like: object, progress: Progress | None) -> Any:
    leaves = flatten(like)
    check_match(reader, leaves, in_place=False)
    arrays = read_named(reader, leaves, progress)
    return rebuild(like, {name: shaped_like(leaf, arrays[name]) for name, leaf in leaves.items()})


def _read_into(reader: Reader, leaves: Mapping[str, Any], progress: Progress | None) -> None:
    check_match(reader, leaves, in_place=True)
    reader.read([Request(name, None, np.asarray(leaf)) for name, leaf in leaves.items()], progress)
