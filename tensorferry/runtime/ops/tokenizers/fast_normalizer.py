"""`FastBertNormalizer`, which replaces each character by what its model holds for it."""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from tensorferry.dtypes import Array
from tensorferry.runtime.ops.common.rows import flat, row_splits
from tensorferry.runtime.ops.common.string_tensors import listed, strings
from tensorferry.runtime.ops.tokenizers.characters import CHARACTER
from tensorferry.runtime.ops.tokenizers.flatbuffers import FlatTable, reading
from tensorferry.runtime.ops.tokenizers.trie import ROOT, Trie
from tensorferry.runtime.registry import Engine, Kernel, op

_TRIE, _VALUE_OF_ZERO, _POOL = 1, 2, 3  # The fields of FastBertNormalizerModel.
_CHANGES = 1 << 30
"""Set in the value of a character that changes. Below it are a place in the pool, and six bits of length."""


@op("FastBertNormalize", outputs=("output_values", "output_offsets", "output_row_splits"), host=True)
def fast_bert_normalize(engine: Engine, *, get_offsets: bool = False) -> Kernel:
    def kernel(texts: Array, model: Array) -> tuple[Array, Array, Array]:
        rows = [CHARACTER.findall(text) for text in listed(texts)]
        with reading(model) as table:
            changes = _changes(table, set(chain.from_iterable(rows)))
        normalized = strings(b"".join(map(changes.get, row, row)) for row in rows)
        offsets = [_sources(row, changes) if get_offsets else [] for row in rows]
        return normalized.reshape(texts.shape), flat(offsets, np.int64), row_splits(offsets)

    return kernel


def _changes(model: FlatTable, characters: set[bytes]) -> dict[bytes, bytes]:
    """The replacement for each of the characters that has one."""
    trie, pool = Trie(model.numbers(_TRIE, "I")), model.numbers(_POOL, "B")
    changes = {}
    for character in characters:
        if character == b"\0":  # A trie's keys cannot hold this byte.
            value = model.number(_VALUE_OF_ZERO, "I")
        else:
            node = trie.walk(ROOT, character)
            value = None if node is None else trie.value(node)
        if value and value & _CHANGES:
            start, length = divmod(value % _CHANGES, 64)
            changes[character] = bytes(pool[index] for index in range(start, start + length))
    return changes


def _sources(characters: list[bytes], changes: Mapping[bytes, bytes]) -> list[int]:
    """For each byte of the normalised text, and for its end, the offset in the original."""
    sources: list[int] = []
    start = 0
    for character in characters:
        end = start + len(character)
        sources += [start] * len(changes[character]) if character in changes else range(start, end)
        start = end
    return [*sources, start]
