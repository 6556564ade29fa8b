"""Storing tied tensors once. A bundle's index can point several names at the same bytes."""

from collections.abc import Sequence

from tensorferry.checkpoint.core.columns import Columns
from tensorferry.checkpoint.core.limits import MAX_TIES
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.formats.tensorflow.bundle.shard import stored_size
from tensorferry.checkpoint.storage.pieces import Piece

_SMALLEST = 4096
"""A smaller tensor is stored under each name: the saving is not worth version 2 of the extras."""


def separate(slices: Sequence[Slice]) -> tuple[Sequence[Slice], dict[str, list[str]]]:
    """The slices to store, and the further names of each. `capture` gives tied tensors one array."""
    # A shortcut, since there may be a great many. This hash is an `id` that calls no audit hook.
    if len(set(map(object.__hash__, Columns.of(Slice, slices).column("array")))) == len(slices):
        return slices, {}
    stored: list[Slice] = []
    others: dict[str, list[str]] = {}
    first_names: dict[int, str] = {}
    for each in slices:
        if each.within is None and stored_size(each.array) >= _SMALLEST:
            first = first_names.setdefault(id(each.array), each.name)
            if first != each.name:
                others.setdefault(first, []).append(each.name)
                if len(others[first]) == MAX_TIES - 1:
                    del first_names[id(each.array)]
                continue
        stored.append(each)
    return stored, others


def rejoin(pieces: Sequence[Piece], others: dict[str, list[str]]) -> Sequence[Piece]:
    """`pieces`, and one more for each name that `separate` left out."""
    if not others:
        return pieces
    return [*pieces, *(piece._replace(name=name) for piece in pieces for name in others.get(piece.name, ()))]


def are_shared(pieces: Sequence[Piece]) -> bool:
    """Whether two pieces have the same bytes, which the first release takes for damage."""
    if len(set(Columns.of(Piece, pieces).column("offset"))) == len(pieces):
        return False
    places = [(piece.shard, piece.offset) for piece in pieces if piece.size >= _SMALLEST]
    return len(set(places)) < len(places)
