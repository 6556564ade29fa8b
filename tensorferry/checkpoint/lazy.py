"""`open_checkpoint`: a checkpoint as a mapping whose tensors are read on demand."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from filesystems.transfer import Progress
from filesystems.uri import Uri
from tensorferry import dtypes
from tensorferry.checkpoint.core.arrays import storable
from tensorferry.checkpoint.core.boxes import Box, Shape
from tensorferry.checkpoint.core.extras import saved_metadata
from tensorferry.checkpoint.core.reader import Reader, Request, Spec, version_of
from tensorferry.checkpoint.core.selection import matching
from tensorferry.checkpoint.formats.opening import open_reader
from tensorferry.checkpoint.storage.slicing import Picked, pick, read_boxes
from tensorferry.checkpoint.trees import frameworks
from tensorferry.checkpoint.trees.flat import chosen_names, read_flat
from tensorferry.checkpoint.trees.unpacking import unpacked
from tensorferry.dtypes import Array, DType


def open_checkpoint(uri: Uri, *, framework: str | None = None, weights_only: bool = False) -> "Checkpoint":
    """Open a checkpoint, reading only its index.

    Args:
        uri: The checkpoint, named as for `load`.
        framework: The tensors' type: "numpy" (the default), "torch", "jax" or "tensorflow".
        weights_only: Show only the model's weights, under plain names.

    Returns:
        A mapping from names to `StoredTensor`s. Close it, or use it in a `with` block.

    Raises:
        FileNotFoundError: There is no checkpoint at `uri`.
        filesystems.DataLossError: The index is damaged.

    Example:
        >>> import numpy as np, tensorferry as ferry
        >>> ferry.save("memory://opening/model", {"w": np.arange(6).reshape(3, 2)})
        >>> with ferry.open_checkpoint("memory://opening/model") as checkpoint:
        ...     checkpoint.read({"w": np.s_[1:, 0]})
        {'w': array([2, 4])}
    """
    framework = "numpy" if framework is None else framework
    frameworks.named(framework)  # A wrong name should fail here, and not at the first read.
    reader = open_reader(uri)
    try:
        shown = reader
        if weights_only:
            from tensorferry.checkpoint.weights_only import weights_view

            shown = weights_view(reader)
        return Checkpoint(unpacked(shown), framework, version_of(reader))
    except BaseException:
        reader.close()
        raise


class Checkpoint(Mapping[str, "StoredTensor"]):
    """One version of a checkpoint. Threads can share it, and it can be pickled into another process."""

    def __init__(self, reader: Reader, framework: str = "numpy", version: object = None) -> None:
        self._reader, self._framework, self._version = reader, framework, version
        self._closed = False

    @property
    def uri(self) -> str:
        """The spelling that names exactly this checkpoint: for a bundle, its prefix."""
        return self._reader.uri

    @property
    def format(self) -> str:
        return self._reader.format

    @property
    def files(self) -> list[str]:
        """The URIs of the files that the checkpoint needs, its index first."""
        return list(self._reader.files)

    @property
    def metadata(self) -> dict[str, Any]:
        """The JSON given to `save`, or else what the format's own field for metadata holds."""
        saved = saved_metadata(self._reader.extras)
        return copy.deepcopy(dict(self._reader.metadata) if saved is None else saved)

    def read(
        self,
        names: Iterable[str] | Mapping[str, Any] | None = None,
        *,
        group: Any = None,
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """Read some tensors, or a slice of each, as one parallel batch. Only whole tensors are verified.

        Args:
            names: Names or shell patterns; by default, every tensor. Or a mapping from those to an index
                each, such as `np.s_[:128]`, or `...` for the whole. If two keys match a tensor, the later
                counts. A mapping with no `:` or `...` in any value is taken for its keys alone.
            group: A `torch.distributed` group with the gloo backend, whose processes all make this call.
                What several of them need is then fetched by one, and sent to the others.
            progress: Called with the bytes that this process has fetched so far, and the total.

        Returns:
            New tensors, by name.

        Raises:
            KeyError: A name or pattern matches no tensor.
            IndexError: An index does not fit its tensor's shape.
            TypeError: An index holds something other than integers, slices, `...` and None.
            RuntimeError: Another process of `group` failed.
            TimeoutError: Another process of `group` died, or did not make this call.
            filesystems.VersionMismatchError: The checkpoint was replaced after it was opened, or the
                processes of `group` opened different versions.
        """
        indices = _indices_in(names)
        if group is None and indices is None:
            return read_flat(self._open_reader(), names, self._framework, progress)
        picks: dict[str, Picked] = {}

        def choose() -> dict[str, Box]:
            reader = self._open_reader()
            picks.update(_picks(reader, indices or dict.fromkeys(chosen_names(reader, names), ...)))
            return {name: picked.box for name, picked in picks.items()}

        if group is None:
            wanted = choose()
            arrays = dict(zip(wanted, read_boxes(self._reader, list(wanted.items()), progress), strict=True))
        else:
            from tensorferry.checkpoint.distributed.reading import read_together

            arrays = read_together(self._reader, self._version, choose, group, progress)
        return {name: self._converted(picked.from_box(arrays.pop(name))) for name, picked in picks.items()}

    def close(self) -> None:
        self._closed = True
        self._reader.close()

    def __getitem__(self, name: str) -> "StoredTensor":
        if name not in self._reader.specs:
            raise KeyError(name)
        return StoredTensor(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._reader.specs)

    def __len__(self) -> int:
        return len(self._reader.specs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Checkpoint {self.uri!r}: {len(self)} tensors>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Attributes that are newer than the pickle get their defaults.
        vars(self).update(vars(Checkpoint(state["_reader"])) | state)

    def _converted(self, values: Any) -> Any:
        """`values` is an array, or the scalar that NumPy gives for an index of integers alone."""
        if self._framework == "numpy":
            return values
        return frameworks.named(self._framework).from_host(storable(values), "")

    def _open_reader(self) -> Reader:
        if self._closed:
            raise ValueError(f"The checkpoint {self.uri!r} is closed; open it again")
        return self._reader


class StoredTensor:
    """A tensor still in its file. Indexing reads a part of it; `read` and `np.asarray` read it all."""

    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        self.name = name
        self._checkpoint = checkpoint

    @property
    def _spec(self) -> Spec:
        return self._checkpoint._reader.specs[self.name]

    @property
    def shape(self) -> Shape:
        return self._spec.shape

    @property
    def dtype(self) -> DType:
        """`TypeError` for a variant or resource, which has only a `dtype_name`."""
        return dtypes.to_numpy(self._spec.code)

    @property
    def dtype_name(self) -> str:
        return dtypes.name_of(self._spec.code)

    @property
    def nbytes(self) -> int:
        """The size in storage."""
        return self._spec.nbytes

    def read(self) -> Any:
        """The whole tensor, verified."""
        return self._checkpoint._converted(self._read(None))

    def __getitem__(self, index: Any) -> Any:
        picked = pick(index, self.shape)
        return self._checkpoint._converted(picked.from_box(self._read(picked.box)))

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"copy=False is not supported: reading {self.name!r} allocates a new array")
        return np.asarray(self._read(None), dtype)

    def __iter__(self) -> Iterator[Any]:
        rows: Iterable[Any] = self.read()  # One read, not a request for each row.
        return iter(rows)

    def __repr__(self) -> str:
        return f"<StoredTensor {self.name!r}: {self.dtype_name} {self.shape}>"

    def _read(self, box: Box | None) -> Array:
        return self._checkpoint._open_reader().read([Request(self.name, box)])[0]


def _indices_in(names: object) -> Mapping[str, Any] | None:
    """`names` if it maps names to indices. Any other mapping, such as a model's state, just lists names."""
    if not isinstance(names, Mapping) or isinstance(names, Checkpoint):
        return None
    items = [item for index in names.values() for item in (index if isinstance(index, tuple) else (index,))]
    if any(isinstance(item, slice) or item is ... for item in items):
        return names
    if items and all(isinstance(item, (int, np.integer)) for item in items):
        message = "A mapping of integers alone only lists names, so the tensors are read whole"
        warnings.warn(f"{message}. To read row 0, write np.s_[0, ...]", stacklevel=3)
    return None


def _picks(reader: Reader, indices: Mapping[str, Any]) -> Iterator[tuple[str, Picked]]:
    by_name = {name: index for pattern, index in indices.items() for name in matching(reader, [pattern])}
    for name, index in by_name.items():
        try:
            yield name, pick(index, reader.specs[name].shape)
        except (IndexError, TypeError, ValueError) as error:
            raise type(error)(f"Cannot slice {name!r}: {error}") from None
