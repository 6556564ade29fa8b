"""Ops on rows of tokens: trimming segments to a shared length, and joining n-grams."""

from collections.abc import Sequence

import numpy as np

from tensorferry.dtypes import STRING, Array
from tensorferry.runtime.attributes import as_bytes
from tensorferry.runtime.ops.common.rows import check_splits, cut, flat, places, row_splits, splits_of
from tensorferry.runtime.ops.common.string_tensors import only
from tensorferry.runtime.registry import Engine, Kernel, one_of, op


@op("TFText>RoundRobinTrim", outputs=("values*N", "row_splits*N"), host=True)
def round_robin_trim(engine: Engine, *, N: int) -> Kernel:
    def kernel(budget: Array, *inputs: Array) -> list[Array]:
        values, splits = inputs[:N], inputs[N:]
        masks = _masks(budget, values, splits)
        return [
            *(segment[mask] for segment, mask in zip(values, masks, strict=True)),
            *(splits_of(mask, old.dtype)[old] for old, mask in zip(splits, masks, strict=True)),
        ]

    return kernel


@op("TFText>RoundRobinGenerateMasks", outputs=("masks*N",), host=True)
def round_robin_masks(engine: Engine, *, N: int) -> Kernel:
    return lambda budget, *inputs: _masks(budget, inputs[:N], inputs[N:])


def _masks(budget: Array, values: Sequence[Array], splits: Sequence[Array]) -> list[Array]:
    """Which tokens stay if, in each row, the segments take turns to keep one until the budget is spent."""
    for segment, each in zip(values, splits, strict=True):
        check_splits(each, len(segment))
    if len({len(each) for each in splits}) > 1:
        raise ValueError("the segments must all have the same number of rows")
    lengths = np.diff(splits)
    masks = []
    for index, own in enumerate(lengths):
        rows, turn = places(own)
        # Earlier segments have already had this turn, and later ones have not.
        kept_before = sum(
            np.minimum(other[rows], turn + (rank < index)) for rank, other in enumerate(lengths)
        )
        masks.append(np.less(kept_before, only("max_sequence_length", budget)))
    return masks


@op("TFText>NgramsStringJoin", outputs=("output_values", "output_row_splits*RAGGED_RANK"), host=True)
def ngrams(engine: Engine, *, width: int, axis: int, string_separator: str, RAGGED_RANK: int) -> Kernel:
    one_of("axis", axis, -1)
    if width < 1:
        raise ValueError(f"the width must be at least 1, not {width}")
    join = as_bytes(string_separator).join

    def joined(rows: list[list[bytes]]) -> list[list[bytes]]:
        return [[join(row[end - width : end]) for end in range(width, len(row) + 1)] for row in rows]

    def kernel(tokens: Array, *nested_splits: Array) -> Sequence[Array]:
        if nested_splits:
            rows = joined(cut(tokens, nested_splits[-1]))
            return flat(rows, STRING), *nested_splits[:-1], row_splits(rows)
        *outer, length = tokens.shape
        rows = joined(tokens.reshape(-1, length).tolist()) if length else []
        return [flat(rows, STRING).reshape(*outer, max(length - width + 1, 0))]

    return kernel
