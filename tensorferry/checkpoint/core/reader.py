"""The interface for reading a checkpoint. Loading, lazy access, verifying and converting use nothing else."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from filesystems.errors import UnsupportedError
from filesystems.transfer import Progress
from tensorferry import dtypes
from tensorferry.checkpoint.core.allocation import allocate
from tensorferry.checkpoint.core.boxes import Box, Shape, shape_of, whole
from tensorferry.dtypes import Array


class Spec(NamedTuple):
    """A stored tensor. `code` is its element type (see `dtypes`), and `nbytes` its size in the files."""

    code: int
    shape: Shape
    nbytes: int

    def share(self, box: Box) -> int:
        """How many of the stored bytes belong to `box`."""
        return self.nbytes * math.prod(shape_of(box)) // max(math.prod(self.shape), 1)


class Request(NamedTuple):
    """A tensor to read, or a box within it.

    `out` has the shape of what is read and the tensor's type, in any memory layout and byte order. Without it
    the reader allocates an array, and takes no more memory for it than the files can fill.

    If the reader has a true attribute `casts`, the `out` of a float tensor may be of another float type. The
    reader then fills it with `casting.assign`, a few megabytes at a time.
    """

    name: str
    box: Box | None = None
    out: Array | None = None


class Reader(Protocol):
    """One version of one checkpoint. It is thread-safe and picklable.

    Once that version has been replaced, a call that needs its files raises `VersionMismatchError`.
    """

    @property
    def uri(self) -> str:
        """The spelling that names exactly this checkpoint."""

    @property
    def format(self) -> str:
        """The name of its format, as in the table of formats."""

    @property
    def files(self) -> Sequence[str]:
        """The URIs of all its files, the index first. Asking costs no request."""

    @property
    def specs(self) -> Mapping[str, Spec]:
        """Every tensor, by name."""

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What the format's own field for metadata holds, such as a safetensors file's `__metadata__`."""

    @property
    def extras(self) -> Mapping[str, Any]:
        """The JSON object that tensorferry stored beside the tensors; empty if another tool wrote them."""

    def read(self, requests: Sequence[Request], progress: Progress | None = None) -> list[Array]:
        """An array for each request, fetched as one parallel batch. Whole pieces are verified."""

    def verify(self, progress: Progress | None = None) -> bool:
        """Check every stored byte, in bounded memory. False, with a warning, if checksums are lacking."""

    def close(self) -> None: ...


class Wrapper:
    """A reader that forwards everything to another. A subclass overrides what it changes."""

    def __init__(self, reader: Reader) -> None:
        self.inner = reader
        self.uri, self.format, self.files = reader.uri, reader.format, reader.files
        self.specs, self.metadata, self.extras = reader.specs, reader.metadata, reader.extras
        self.casts: bool = getattr(reader, "casts", False)

    def read(self, requests: Sequence[Request], progress: Progress | None = None) -> list[Array]:
        return self.inner.read(requests, progress)

    def verify(self, progress: Progress | None = None) -> bool:
        return self.inner.verify(progress)

    def close(self) -> None:
        self.inner.close()

    def inner_name(self, name: str) -> str:
        return name

    def stored_boxes(self, name: str) -> list[Box]:
        return stored_boxes(self.inner, self.inner_name(name))


def stored_boxes(reader: Reader, name: str) -> list[Box]:
    """The boxes of a tensor's pieces. A reader that may store it in several has a method of this name."""
    return reader.stored_boxes(name) if hasattr(reader, "stored_boxes") else [whole(reader.specs[name].shape)]


def version_of(reader: Reader) -> object:
    """A JSON value by which processes check that they opened the same version: the reader's `version`."""
    return getattr(reader, "version", None)


def require_readable(name: str, spec: Spec, uri: str) -> None:
    if not dtypes.has_numpy(spec.code):
        raise UnsupportedError(
            f"{name!r} is a {dtypes.name_of(spec.code)}, which no array can hold; leave it out", uri
        )


def target_of(request: Request, spec: Spec) -> Array:
    """The array that `request` is read into."""
    if request.out is not None:
        return request.out
    return allocate(spec.shape if request.box is None else shape_of(request.box), dtypes.to_numpy(spec.code))
