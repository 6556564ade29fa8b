"""Writing a bundle from one process."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorferry.checkpoint.core.columns import Columns
from tensorferry.checkpoint.core.reader import Reader
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.core.writer import SaveOptions, TensorStream
from tensorferry.checkpoint.formats.tensorflow.bundle.draft import Draft
from tensorferry.checkpoint.formats.tensorflow.bundle.index import check_count
from tensorferry.checkpoint.formats.tensorflow.bundle.naming import INDEX_SUFFIX
from tensorferry.checkpoint.formats.tensorflow.bundle.reader import BundleReader
from tensorferry.checkpoint.formats.tensorflow.bundle.reuse import History, shards_for, write_own
from tensorferry.checkpoint.formats.tensorflow.bundle.shard import check_all_storable, check_storable
from tensorferry.checkpoint.storage.pieces import Piece
from tensorferry.dtypes import Array
from tensorferry.proto.tensor_pb2 import DT_INVALID

_NAMING_ATTEMPTS = 4


def save(
    uri: str,
    arrays: Mapping[str, Array],
    extras: Mapping[str, Any],
    options: SaveOptions,
    history: History | None = None,
) -> None:
    """With the `history` of a run, tensors that have not changed are not sent again."""
    check_count(len(arrays))
    check_all_storable(arrays.keys(), arrays.values())
    slices = Columns(Slice, name=list(arrays), array=list(arrays.values()), within=[None] * len(arrays))
    if history is not None:
        history.preview(slices)

    def write(draft: Draft) -> Sequence[Piece]:
        return write_own(draft, slices, options.progress, history)

    pieces = publish(uri, write, extras, options, shards=shards_for(history))
    if history is not None:
        history.note(pieces)


def stream(uri: str, tensors: TensorStream, options: SaveOptions) -> None:
    check_count(len(tensors.specs))
    for name, spec in tensors.specs.items():
        check_storable(name, spec.code if tensors.specs_are_final else DT_INVALID)

    def write(draft: Draft) -> Sequence[Piece]:
        return draft.write_shard(0, itertools.starmap(Slice, tensors.arrays()), lend=False)

    publish(uri, write, tensors.extras, options)


def copy(reader: Reader, uri: str, options: SaveOptions) -> None:
    """The pieces keep their bytes, so variants and partitions survive. The shards become one."""
    assert isinstance(reader, BundleReader)
    moved, size = [], 0
    pieces: list[Piece] = []
    offsets: dict[tuple[object, ...], int] = {}
    for piece in reader.checked_pieces():
        place = piece.shard, piece.offset, piece.size, piece.crc, piece.code
        if place not in offsets:  # Tied tensors share their bytes.
            offsets[place] = size
            size += piece.size
            pieces.append(piece)
        moved.append(piece._replace(shard=0, offset=offsets[place]))

    def write(draft: Draft) -> Sequence[Piece]:
        with draft.open_shard(0, size) as sink:
            for chunk in reader.stored_bytes(pieces, options.progress):
                sink.write(chunk)
        return moved

    publish(uri, write, reader.extras, options, big_endian=reader.big_endian)


def publish(
    uri: str,
    write: Callable[[Draft], Sequence[Piece]],
    extras: Mapping[str, Any],
    options: SaveOptions,
    *,
    shards: int = 1,
    big_endian: bool = False,
) -> Sequence[Piece]:
    """Take every step of a save. `write` makes the shards, and runs again if another save took a name."""
    draft = Draft.begin(uri.removesuffix(INDEX_SUFFIX), options, shards=shards)
    for attempts_left in reversed(range(_NAMING_ATTEMPTS)):
        try:
            pieces = write(draft)
            break
        except FileExistsError:
            if not attempts_left:
                raise
            draft = draft.renamed(shards)
    draft.commit(pieces, extras, big_endian=big_endian)
    return pieces
