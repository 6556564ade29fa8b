"""Saving a bundle, in steps that different processes can take. `storage.commit` explains them."""

import functools
import secrets
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import filesystems as fs
from filesystems.ops import Expect, Guarantee, parallel_map
from filesystems.transfer import Advance, Upload
from filesystems.uri import LOCAL_SCHEME, basename, join, parent, split_scheme, without_secrets
from tensorferry.checkpoint.core.columns import Columns
from tensorferry.checkpoint.core.errors import blaming
from tensorferry.checkpoint.core.limits import MAX_SHARDS
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.core.writer import SaveOptions
from tensorferry.checkpoint.formats.tensorflow.bundle import ties
from tensorferry.checkpoint.formats.tensorflow.bundle.index import decode_index, encode_index
from tensorferry.checkpoint.formats.tensorflow.bundle.naming import data_uri, index_uri, shard_numbers
from tensorferry.checkpoint.formats.tensorflow.bundle.shard import write_slices
from tensorferry.checkpoint.storage.commit import Commit, current_index, new_file, predecessor
from tensorferry.checkpoint.storage.looking import file_entry, file_names
from tensorferry.checkpoint.storage.pieces import Piece
from tensorferry.checkpoint.storage.small_file import SmallFile
from tensorferry.checkpoint.trees import structure

_DEFAULTS = SaveOptions()


@dataclass(frozen=True)
class Draft:
    """A save in the making: `begin`, `write_shard` for each shard, then `commit`."""

    prefix: str
    shard_count: int
    """The number in the shards' names. It may be more than will be written, to make the names unique."""
    durable: bool
    expect_data: Expect
    predecessors: Sequence[str] = ()
    """As in `Commit`."""
    steps: Commit | None = None
    """None in a process that writes a shard but does not commit."""

    @classmethod
    def begin(cls, prefix: str, options: SaveOptions = _DEFAULTS, *, shards: int = 1) -> Self:
        """Look at what is there, in one round trip, and choose the names. Nothing is written."""
        exclusive = Guarantee.CREATE_IF_ABSENT in fs.guarantees(prefix)
        looks: list[Any] = [
            functools.partial(current_index, index_uri(prefix)),
            functools.partial(_shards_present, prefix, shards, exclusive),
            functools.partial(_is_file, prefix),
        ]
        previous, present, hides_file = parallel_map(lambda look: look(), looks)
        if previous is None:
            _refuse_nameless(prefix)
        if hides_file:
            warnings.warn(
                f"{without_secrets(prefix)!r} is a file, and is now also the prefix of a TensorFlow "
                "checkpoint. The file is unchanged, but loading that name gives the checkpoint; "
                "rename one of them",
                stacklevel=2,
            )
        shards_of = functools.partial(_shards_of, prefix)
        steps = Commit.prepare(
            prefix, index_uri(prefix), shards_of, previous, options, _lone(prefix, present)
        )
        draft = cls(
            prefix, shards, options.durable, fs.ABSENT if exclusive else fs.ANY, steps.predecessors, steps
        )
        return draft.renamed(shards) if previous or any(count == shards for _, count in present) else draft

    def renamed(self, shards: int = 1) -> Self:
        """The same draft with other, random names for its shards."""
        taken = self.steps.replaced | self.steps.strays if self.steps else ()
        while True:
            draft = replace(self, shard_count=shards + 1 + secrets.randbelow(MAX_SHARDS - shards))
            if not any(draft.data_uri(shard) in taken for shard in range(shards)):
                return draft

    def data_uri(self, shard: int) -> str:
        return data_uri(self.prefix, shard, self.shard_count)

    def open_shard(self, shard: int, size: int | None = None, advance: Advance | None = None) -> Upload:
        """The upload of one data file. It ends in `FileExistsError` if another save took the name."""
        like = predecessor(self.predecessors, shard)
        uri = self.data_uri(shard)
        return new_file(uri, self.durable, size, advance, expect=self.expect_data, access_like=like)

    def write_shard(
        self,
        shard: int,
        slices: Iterable[Slice],
        *,
        lend: bool,
        size: int | None = None,
        advance: Advance | None = None,
    ) -> Sequence[Piece]:
        """Write one data file, as `write_slices` does, and return what the index must say of it."""
        with self.open_shard(shard, size, advance) as sink:
            return write_slices(sink, shard, slices, lend=lend)

    def commit(self, pieces: Sequence[Piece], extras: Mapping[str, Any], *, big_endian: bool = False) -> None:
        """Commit the index of these pieces. Raises `VersionMismatchError` if another save was first."""
        assert self.steps is not None
        columns = Columns.of(Piece, pieces)
        if ties.are_shared(columns):
            extras = structure.in_version_2(extras)
        self.steps.finish(
            [self.data_uri(shard) for shard in set(columns.column("shard")) or {0}],
            lambda: encode_index(columns, self.shard_count, extras, big_endian=big_endian),
        )


def _shards_present(prefix: str, shards: int, exclusive: bool) -> list[tuple[int, int]]:
    """The number and the shard count in the name of each data file at `prefix`."""
    name = basename(prefix)
    try:
        return shard_numbers(name, file_names(parent(prefix), name + ".data-"))
    except (PermissionError, fs.UnsupportedError):
        pass
    if exclusive:
        return []  # If a name is taken, creating the file will tell.
    found = parallel_map(lambda shard: file_entry(data_uri(prefix, shard, shards)), range(shards))
    return [(shard, shards) for shard, entry in enumerate(found) if entry]


def _is_file(prefix: str) -> bool:
    try:
        return bool(basename(prefix)) and file_entry(prefix) is not None
    except (PermissionError, ValueError):  # The second is for a bucket's own name.
        return False


def _lone(prefix: str, present: Sequence[tuple[int, int]]) -> list[str]:
    """The data files that a save from one process left. Those of a job's many processes are left alone."""
    files = Counter(count for _, count in present)
    return [data_uri(prefix, 0, count) for shard, count in present if shard == 0 and files[count] == 1]


def _shards_of(prefix: str, index_file: SmallFile) -> list[str]:
    try:
        with blaming(index_file.uri):
            index = decode_index(index_file.data)
    except (fs.DataLossError, fs.UnsupportedError):
        return []  # A damaged checkpoint can be saved over, but it does not tell which files are its own.
    return [data_uri(prefix, shard, index.shard_count) for shard in index.shards() or [0]]


def _refuse_nameless(prefix: str) -> None:
    """Adding `.index` to an empty name gives a hidden file, and to a bucket's name another bucket."""
    scheme, path = split_scheme(prefix)
    if not path or (scheme != LOCAL_SCHEME and "/" not in path and fs.isdir(prefix)):
        raise ValueError(f"A checkpoint needs a name, as in {join(prefix, 'model')!r}, not just {prefix!r}")
