"""WordPiece with its vocabulary in a lookup table."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from tensorferry.dtypes import STRING, Array
from tensorferry.runtime.attributes import as_bytes
from tensorferry.runtime.ops.common.rows import lengths_of, row_splits
from tensorferry.runtime.ops.common.string_tensors import listed
from tensorferry.runtime.ops.state.tables import Table
from tensorferry.runtime.ops.tokenizers.characters import CHARACTER
from tensorferry.runtime.ops.tokenizers.columns import columns
from tensorferry.runtime.registry import Engine, Kernel, one_of, op

_ABSENT = -1
"""A piece that the table maps to this is not in the vocabulary."""


@op(
    "WordpieceTokenizeWithOffsets",
    outputs=("output_values", "output_row_lengths", "start_values", "limit_values"),
    host=True,
    stateful=True,
)
def wordpiece(
    engine: Engine,
    *,
    suffix_indicator: str,
    max_bytes_per_word: int,
    use_unknown_token: bool,
    unknown_token: str,
    max_chars_per_token: int = 0,
    split_unknown_characters: bool = False,
    output_row_partition_type: str = "row_lengths",
) -> Kernel:
    one_of("output_row_partition_type", output_row_partition_type, "row_lengths", "row_splits")
    partition = lengths_of if output_row_partition_type == "row_lengths" else row_splits
    suffix, unknown = as_bytes(suffix_indicator), as_bytes(unknown_token)
    longest = max_chars_per_token if max_chars_per_token > 0 else max_bytes_per_word

    def or_unknown(text: bytes) -> bytes:
        return unknown if use_unknown_token else text

    def pieces(word: bytes, vocabulary: Mapping[bytes, int]) -> list[tuple[bytes, int, int]]:
        """Takes the longest piece that the vocabulary has, again and again."""
        if len(word) > max_bytes_per_word:
            # Here TensorFlow Text ends the piece at its own length, and not at the word's.
            return [(or_unknown(word), 0, len(or_unknown(word)))]
        edges = list(accumulate(map(len, CHARACTER.findall(word)), initial=0))
        found, first = [], 0
        while (start := edges[first]) < len(word):
            prefix = suffix if start else b""
            for last in range(min(first + longest, len(edges) - 1), first, -1):
                piece = word[start : edges[last]]
                if vocabulary.get(prefix + piece, _ABSENT) != _ABSENT:
                    break
            else:
                if not split_unknown_characters:
                    return [(or_unknown(word), 0, len(word))]
                piece = or_unknown(piece)
            found.append((prefix + piece, start, edges[last]))
            first = last
        return found

    def kernel(words: Array, table: Table) -> tuple[Array, ...]:
        if table.key_dtype != STRING or table.value_dtype != np.int64:
            raise ValueError("the vocabulary must be a table from strings to int64")
        with table.lock:
            distinct = {word: pieces(word, table.filled()) for word in set(listed(words))}
        rows = [distinct[word] for word in listed(words)]
        values, starts, ends = columns(rows, STRING, np.int64, np.int64)
        return values, partition(rows), starts, ends

    return kernel
