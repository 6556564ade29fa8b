"""`convert`: from one checkpoint to another, a few tensors at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy.typing as npt

from filesystems.transfer import Meter, Progress
from filesystems.uri import Uri
from tensorferry.checkpoint.adapting import settings_in
from tensorferry.checkpoint.core.arrays import as_array
from tensorferry.checkpoint.core.batching import read_in_batches
from tensorferry.checkpoint.core.casting import cast_floats, cast_spec, dequantized, float_type
from tensorferry.checkpoint.core.extras import is_newer, without_names
from tensorferry.checkpoint.core.reader import Reader, Spec, require_readable
from tensorferry.checkpoint.core.selection import Rename, matching, new_names
from tensorferry.checkpoint.core.writer import SaveOptions, TensorStream
from tensorferry.checkpoint.formats.opening import with_reader
from tensorferry.checkpoint.formats.safetensors.model_folder import ModelFolder
from tensorferry.checkpoint.formats.table import BUNDLE, format_named
from tensorferry.checkpoint.formats.targets import target_for
from tensorferry.checkpoint.formats.tensorflow.object_graph import OBJECT_GRAPH
from tensorferry.checkpoint.trees.unpacking import unpacked
from tensorferry.checkpoint.weights_only import weights_view
from tensorferry.dtypes import Array, DType

Patterns: TypeAlias = str | Iterable[str]
Transform: TypeAlias = Callable[[str, Array], object]


def convert(
    src: Uri,
    dst: Uri,
    *,
    format: str | None = None,
    weights_only: bool = False,
    select: Patterns | None = None,
    exclude: Patterns = (),
    rename: Rename | None = None,
    transform: Transform | None = None,
    cast: npt.DTypeLike | None = None,
    shard_bytes: int | None = None,
    durable: bool = True,
    atomic: bool = True,
    progress: Progress | None = None,
) -> None:
    """Copy a checkpoint's tensors into a new checkpoint, a few at a time, changing them on the way.

    The options from `weights_only` to `cast` apply in that order. Partitioned variables become whole.

    Args:
        src: Anything that `load` opens.
        dst: Where to write. The name gives the format, as in `save`. It may be `src` itself. If `src`
            is a Hugging Face model and `dst` a folder, the config and the tokenizer are copied too.
        format: A format's name, in place of what `dst` suggests.
        weights_only: Take only the model's weights, under plain names.
        select: Keep only these tensors: exact names or shell patterns.
        exclude: Leave these out, likewise.
        rename: A mapping from old names to new ones, or a function.
        transform: Called with each tensor's new name and its array. It returns what to store.
        cast: The new dtype of every floating-point tensor.
        shard_bytes: The most in one shard, as in `save`.
        durable: Wait until a local file is on the disk (`fsync`).
        atomic: Refuse to overwrite a checkpoint on a backend that cannot do so atomically.
        progress: Called with the bytes read so far and the total.

    Raises:
        KeyError: A pattern matches no tensor, or `rename` has a name that is not selected.
        ValueError: Two tensors would get one name, a value does not fit `cast`, or the model is unclear.
        TypeError: The new format cannot hold one of the tensors.
        filesystems.DataLossError: The source is damaged. Nothing was written.

    Example:
        >>> import numpy as np, tensorferry as ferry
        >>> ferry.save("memory://converting/model", {"w": np.ones(3)})
        >>> ferry.convert("memory://converting/model", "memory://converting/m.safetensors", cast="float16")
        >>> ferry.load("memory://converting/m.safetensors")["w"].dtype
        dtype('float16')
    """
    options = SaveOptions(atomic=atomic, durable=durable, shard_bytes=shard_bytes)
    model = ModelFolder.between(src, dst) if format in (None, "safetensors") else None
    target = target_for(model.target, "safetensors", options) if model else target_for(dst, format, options)
    if model:
        model.refuse_other_weights(target.uri)
    selected, excluded = None if select is None else _listed(select), _listed(exclude)
    floats = None if cast is None else float_type(cast)

    def write(stored: Reader) -> None:
        whole = stored if floats is None else dequantized(stored)
        mentioned = [*(selected or ()), *excluded, *(rename if isinstance(rename, Mapping) else ())]
        reader = weights_view(whole, mentioned, exporting=True) if weights_only else whole
        if select is not None or excluded or rename or transform:
            reader = unpacked(reader)  # Selecting and renaming need a name for each item of a packed list.
        names = new_names(_chosen(reader, selected, excluded), rename)
        if OBJECT_GRAPH in names and target.format is not BUNDLE:
            raise TypeError(
                f"{target.format.name} cannot hold the string {OBJECT_GRAPH!r}: convert the weights only, or "
                "exclude it"
            )
        job = _Job(reader, names, transform, _casts(reader, names, floats), progress)
        metadata = reader.metadata if format_named(reader.format) is target.format else {}
        tensors = TensorStream(job.specs, job.read, job.extras, metadata, specs_are_final=transform is None)
        target.writer.stream(target.uri, tensors, options)

    with_reader(src, write)
    if model:
        model.copy_companions(None if floats is None else floats.name)


@dataclass(frozen=True)
class _Job:
    reader: Reader
    stored_names: Mapping[str, str]
    """By the new names."""
    transform: Transform | None
    casts: Mapping[str, DType]
    """The type for each new name's tensor, should it be floating-point."""
    progress: Progress | None

    @property
    def specs(self) -> dict[str, Spec]:
        stored = self.reader.specs
        return {name: cast_spec(stored[old], self.casts.get(name)) for name, old in self.stored_names.items()}

    @property
    def extras(self) -> Mapping[str, object]:
        """The structure refers to the tensors by name, so it is kept only if no name changes."""
        intact = self.stored_names == {name: name for name in self.reader.specs}
        return (
            self.reader.extras
            if intact and not is_newer(self.reader.extras)
            else without_names(self.reader.extras)
        )

    def read(self, names: Iterable[str]) -> Iterator[tuple[str, Array]]:
        stored_names = {name: self.stored_names[name] for name in names}
        meter = Meter(self.progress, sum(self.reader.specs[old].nbytes for old in stored_names.values()))
        stored = read_in_batches(self.reader, stored_names.values(), meter.advance)
        for name in stored_names:
            yield name, self._changed(name, next(stored))

    def _changed(self, name: str, array: Array) -> Array:
        if self.transform is not None:
            if (result := self.transform(name, array)) is None:
                raise TypeError(f"The transform returned None for {name!r}; `exclude` leaves tensors out")
            array = as_array(name, result)
        return cast_floats(name, array, self.casts[name]) if name in self.casts else array


def _casts(reader: Reader, stored_names: Mapping[str, str], floats: DType | None) -> dict[str, DType]:
    if floats is None:
        return {}
    settings = settings_in(reader)
    return {name: floats for name, stored in stored_names.items() if stored not in settings}


def _listed(patterns: Patterns) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _chosen(reader: Reader, selected: Sequence[str] | None, excluded: Sequence[str]) -> list[str]:
    kept = reader.specs.keys() if selected is None else set(matching(reader, selected))
    dropped = set(matching(reader, excluded))
    chosen = [name for name in reader.specs if name in kept and name not in dropped]
    if reader.specs and not chosen:
        raise ValueError(f"The selection leaves no tensor of {reader.uri!r}; select more, or exclude less")
    for name in chosen:
        require_readable(name, reader.specs[name], reader.uri)
    return chosen
