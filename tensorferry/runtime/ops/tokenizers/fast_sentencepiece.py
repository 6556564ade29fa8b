"""`FastSentencepieceTokenizer`, which has its own, simpler rules and needs no other package."""

import re
from collections.abc import Sequence

import numpy as np

from tensorferry.dtypes import Array, DType
from tensorferry.runtime.ops.common.precision import INT32
from tensorferry.runtime.ops.common.rows import check_range, cut, flat, row_splits
from tensorferry.runtime.ops.common.string_tensors import listed, strings
from tensorferry.runtime.ops.tokenizers.flatbuffers import FlatTable, reading
from tensorferry.runtime.ops.tokenizers.trie import Trie
from tensorferry.runtime.registry import Engine, Kernel, one_of, op

# The fields of EncoderConfig, and then those of DecoderConfig.
_VERSION, _START_ID, _END_ID, _UNKNOWN_ID, _UNKNOWN_SCORE, _FIRST_ID, _PIECES, _SCORES = range(8)
_COLLAPSES_SPACES, _ADDS_SPACE, _ESCAPES_SPACES, _RULES, _REPLACEMENTS = range(8, 13)
_DECODER_FIRST_ID, _DECODER_PIECES, _DECODER_DROPS_SPACE = 1, 2, 5

_SPACE = re.compile(rb"[ \t\r\n]")
_SPACES = re.compile(rb"[ \t\r\n]{2,}")
_ESCAPED_SPACE = "\N{LOWER ONE EIGHTH BLOCK}".encode()


@op("TFText>FastSentencepieceTokenize", outputs=("output_values", "output_splits"), host=True)
def fast_sentencepiece_tokenize(engine: Engine, *, out_type: DType = INT32, Tsplits: DType = INT32) -> Kernel:
    one_of("out_type", out_type, INT32)

    def kernel(
        model: Array,
        texts: Array,
        nbest_size: Array,  # TensorFlow Text ignores these two as well.
        alpha: Array,
        add_bos: Array,
        add_eos: Array,
        reverse: Array,
    ) -> tuple[Array, Array]:
        with reading(model) as table:
            _check_version(table)
            first = [table.number(_START_ID, "i")] if add_bos else []
            last = [table.number(_END_ID, "i")] if add_eos else []
            rows = [first + _likeliest_ids(table, _normalized(table, text)) + last for text in listed(texts)]
        return flat([row[::-1] for row in rows] if reverse else rows, np.int32), row_splits(rows, Tsplits)

    return kernel


@op("TFText>FastSentencepieceDetokenize", host=True)
def fast_sentencepiece_detokenize(engine: Engine) -> Kernel:
    def kernel(model: Array, ids: Array, splits: Array) -> Array:
        with reading(model) as table:
            _check_version(table)
            ids = ids.astype(np.int64) - table.number(_DECODER_FIRST_ID, "i")
            check_range("the id", ids, len(table.numbers(_DECODER_PIECES, "I")))
            pieces = {each: table.string_in(_DECODER_PIECES, each) for each in set(listed(ids))}
            space = b" " if table.number(_DECODER_DROPS_SPACE, "?") else b""

        def join(row: list[int]) -> bytes:
            first, *rest = [pieces[each] for each in row] or [b""]
            return b"".join([first.removeprefix(space), *rest])

        return strings(map(join, cut(ids, splits)))

    return kernel


def _check_version(model: FlatTable) -> None:
    if version := model.number(_VERSION, "b"):
        raise ValueError(f"the tokenizer's model has version {version}, but only 0 is known")


def _trie(model: FlatTable, field: int) -> Trie:
    table = model.table(field)
    return Trie(() if table is None else table.numbers(0, "I"))


def _normalized(model: FlatTable, text: bytes) -> bytes:
    if text and model.number(_ADDS_SPACE, "?"):
        text = b" " + text
    text = _replaced(text, _trie(model, _RULES), model.numbers(_REPLACEMENTS, "B"))
    if model.number(_COLLAPSES_SPACES, "?"):
        text = _SPACES.sub(b" ", text).rstrip(b" \t\r\n")
    return _SPACE.sub(_ESCAPED_SPACE, text) if model.number(_ESCAPES_SPACES, "?") else text


def _replaced(text: bytes, rules: Trie, replacements: Sequence[int]) -> bytes:
    """Applies the longest rule at each place. Its value is where a replacement starts, which a zero ends."""
    output, position = bytearray(), 0
    while position < len(text):
        if rule := max(rules.prefixes(text, position), default=None):
            position, index = rule
            while byte := replacements[index]:
                output.append(byte)
                index += 1
        else:
            output.append(text[position])
            position += 1
    return bytes(output)


def _likeliest_ids(model: FlatTable, text: bytes) -> list[int]:
    """Viterbi's search. Scores are summed in float32, so that near ties fall as in TensorFlow Text."""
    pieces, scores = _trie(model, _PIECES), np.asarray(model.numbers(_SCORES, "f"), np.float32)
    unknown, unknown_score = model.number(_UNKNOWN_ID, "i", -1), np.float32(model.number(_UNKNOWN_SCORE, "f"))
    # For each end that can be reached: the best score, and the id and the start of its last piece.
    best: dict[int, tuple[np.float32, int | None, int]] = {0: (np.float32(0), None, 0)}

    def offer(end: int, score: np.float32, piece: int, start: int) -> None:
        if end not in best or best[end][0] < score:
            best[end] = (score, piece, start)

    for start in filter(best.__contains__, range(len(text))):
        score, last_piece, last_start = best[start]
        if unknown >= 0:  # A run of unknown bytes is one piece.
            offer(start + 1, score + unknown_score, unknown, last_start if last_piece == unknown else start)
        for end, piece in pieces.prefixes(text, start):
            offer(end, score + scores[piece], piece, start)

    ids, first_id = [], model.number(_FIRST_ID, "i")
    end = len(text) if len(text) in best else 0
    while end:
        _, last_piece, end = best[end]
        ids.append(unknown if last_piece == unknown else last_piece + first_id)
    return ids[::-1]
