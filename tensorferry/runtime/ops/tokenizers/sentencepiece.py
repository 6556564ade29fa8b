"""`SentencepieceTokenizer`, run by the `sentencepiece` package."""

import importlib.util
from itertools import dropwhile
from typing import Any, Literal

import numpy as np

from tensorferry.dtypes import STRING, Array, DType
from tensorferry.runtime.attributes import as_bytes
from tensorferry.runtime.ops.common.precision import INT32, INT64
from tensorferry.runtime.ops.common.rows import check_range, cut, flat, row_splits
from tensorferry.runtime.ops.common.string_tensors import listed, mapped, only, strings
from tensorferry.runtime.ops.tokenizers.columns import columns
from tensorferry.runtime.ops.tokenizers.ties import Piece, Ties
from tensorferry.runtime.registry import Engine, Kernel, Traits, op

_STATEFUL = Traits(host=True, stateful=True)
_TOKENS = ("output_values", "output_splits")
_OFFSETS = ("output_offset_starts", "output_offset_limits")
_LIKELIEST = {0, 1}
"""The values of `nbest_size` that turn sampling off."""


class _Tokenizer:
    """A loaded model. It is never changed, so threads can share it."""

    def __init__(self, model: bytes) -> None:
        from sentencepiece import SentencePieceProcessor, sentencepiece_pb2

        self.processor: Any = SentencePieceProcessor()
        try:
            self.processor.LoadFromSerializedProto(model)
        except (RuntimeError, ValueError, IndexError) as error:
            raise ValueError(f"the tokenizer's model is corrupt: {error}. Export it again") from None
        self.size: int = self.processor.GetPieceSize()
        self._messages: Any = sentencepiece_pb2
        self._ties = Ties(self.processor)

    def ids(self, text: bytes) -> list[int]:
        """The ids of `pieces(text)`, found much sooner."""
        ids: list[int] = self.processor.Encode(text)
        return [piece.id for piece in self.pieces(text)] if self._ties.are_among(ids) else ids

    def pieces(self, text: bytes, nbest_size: int = 0, alpha: float = 1.0) -> list[Piece]:
        """The likeliest pieces, or a random sample if `nbest_size` asks for one."""
        sampling = nbest_size not in _LIKELIEST
        found = self.processor.Encode(
            text, out_type="serialized_proto", enable_sampling=sampling, nbest_size=nbest_size, alpha=alpha
        )
        pieces = _pieces(self._messages.SentencePieceText.FromString(found))
        if not sampling and self._ties.are_among([piece.id for piece in pieces]):
            return self._ties.broken(text, pieces)
        return pieces

    def best_ways(self, text: bytes, count: int) -> list[list[Piece]]:
        if count < 1:
            raise ValueError(f"with return_nbest, nbest_size must be at least 1, not {count}")
        found = self.processor.NBestEncode(text, nbest_size=count, out_type="serialized_proto")
        return [_pieces(way) for way in self._messages.NBestSentencePieceText.FromString(found).nbests]

    def mark(self, name: Literal["bos", "eos"]) -> Piece:
        """The piece for a sentence's start or end. TensorFlow Text gives it no offsets."""
        mark = self.processor.bos_id() if name == "bos" else self.processor.eos_id()
        if mark < 0:
            raise ValueError(f"add_{name} is set, but the SentencePiece model has no such piece")
        return Piece(mark, self.processor.IdToPiece(mark).encode(), 0, 0)

    def text(self, tokens: list[Any]) -> bytes:
        # TensorFlow Text's SentencePiece drops every leading space. Newer ones may drop only the first.
        decode = self.processor.Decode
        return _bytes(decode(list(dropwhile(lambda token: not decode([token]), tokens))))


def _pieces(message: Any) -> list[Piece]:
    return [Piece(each.id, _bytes(each.piece), each.begin, each.end) for each in message.pieces]


def _bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


@op("SentencepieceOp", **_STATEFUL | Traits(ignore=("container", "shared_name", "use_node_name_sharing")))
def load(engine: Engine, *, model: str = "") -> Kernel:
    if importlib.util.find_spec("sentencepiece") is None:
        raise NotImplementedError("it needs SentencePiece: pip install 'tensorferry[sentencepiece]'")
    tokenizer = _Tokenizer(as_bytes(model))
    return lambda: tokenizer


def _define_tokenize(name: str, outputs: tuple[str, ...]) -> None:
    @op(name, **_STATEFUL | Traits(outputs=outputs))
    def build(
        engine: Engine, *, out_type: DType = INT32, Tsplits: DType = INT64, return_nbest: bool = False
    ) -> Kernel:
        only_likeliest_ids = out_type != STRING and outputs == _TOKENS and not return_nbest

        def kernel(
            tokenizer: _Tokenizer,
            texts: Array,
            nbest_size: Array,
            alpha: Array,
            add_bos: Array,
            add_eos: Array,
            reverse: Array,
        ) -> tuple[Array, ...]:
            first = [tokenizer.mark("bos")] if add_bos else []
            last = [tokenizer.mark("eos")] if add_eos else []
            step = -1 if reverse else 1
            if only_likeliest_ids and set(listed(nbest_size)) <= _LIKELIEST:
                before, after = [mark.id for mark in first], [mark.id for mark in last]
                id_rows = [(before + tokenizer.ids(text) + after)[::step] for text in listed(texts)]
                return flat(id_rows, np.int32), row_splits(id_rows, Tsplits)
            if return_nbest:
                count = only("nbest_size", nbest_size)
                rows = [way for text in listed(texts) for way in tokenizer.best_ways(text, count)]
            else:
                settings = [listed(np.broadcast_to(each, texts.size)) for each in (nbest_size, alpha)]
                rows = list(map(tokenizer.pieces, listed(texts), *settings))
            rows = [(first + row + last)[::step] for row in rows]
            ids, pieces, *offsets = columns(rows, np.int32, STRING, np.int64, np.int64)
            values = pieces if out_type == STRING else ids
            return (values, row_splits(rows, Tsplits), *offsets)[: len(outputs)]

        return kernel


_define_tokenize("SentencepieceTokenizeOp", _TOKENS)
_define_tokenize("SentencepieceTokenizeWithOffsetsOp", _TOKENS + _OFFSETS)


@op("SentencepieceDetokenizeOp", **_STATEFUL)
def detokenize(engine: Engine) -> Kernel:
    def kernel(
        tokenizer: _Tokenizer, tokens: Array, splits: Array, add_bos: Array, add_eos: Array, reverse: Array
    ) -> Array:
        if tokens.dtype != STRING:
            check_range("the id", tokens, tokenizer.size)
        return strings(tokenizer.text(row[::-1] if reverse else row) for row in cut(tokens.ravel(), splits))

    return kernel


@op("SentencepieceVocabSizeOp", **_STATEFUL)
def vocabulary_size(engine: Engine) -> Kernel:
    return lambda tokenizer: np.array(tokenizer.size, np.int32)


@op("SentencepieceIdToStringOp", **_STATEFUL)
def id_to_piece(engine: Engine) -> Kernel:
    def kernel(tokenizer: _Tokenizer, ids: Array) -> Array:
        check_range("the id", ids, tokenizer.size)
        return mapped(lambda each: tokenizer.processor.IdToPiece(each).encode(), ids)

    return kernel


@op("SentencepieceStringToIdOp", **_STATEFUL)
def piece_to_id(engine: Engine) -> Kernel:
    return lambda tokenizer, pieces: mapped(tokenizer.processor.PieceToId, pieces, np.int32)
