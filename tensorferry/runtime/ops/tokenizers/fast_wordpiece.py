"""`FastWordpieceTokenizer`: WordPiece in one pass, by a trie with failure links.

When the next character leads nowhere in the trie, the node says which pieces are now certain, and at which
node the rest of the word carries on.
"""

import re
import string
import unicodedata
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from tensorferry.dtypes import STRING, Array
from tensorferry.runtime.ops.common.rows import check_range, cut, row_splits
from tensorferry.runtime.ops.common.string_tensors import listed, strings
from tensorferry.runtime.ops.tokenizers.characters import CHARACTER, WHITESPACE, decoded
from tensorferry.runtime.ops.tokenizers.columns import columns
from tensorferry.runtime.ops.tokenizers.flatbuffers import FlatTable, reading
from tensorferry.runtime.ops.tokenizers.trie import ROOT, Trie
from tensorferry.runtime.registry import Engine, Kernel, op

_Piece: TypeAlias = tuple[bytes, int, int, int]
"""Its text, id, start and end."""

# The fields of FastWordpieceTokenizerConfig.
_TRIE, _FAILURES, _FAILURE_PIECES, _SUFFIX_ROOT, _LONGEST_WORD, _SUFFIX, _UNKNOWN, _UNKNOWN_ID = range(8)
_PIECES_OF_SUFFIX, _AFTER_PUNCTUATION, _SPLITS_WORDS, _DETOKENIZES, _VOCABULARY, _IS_SUFFIX = range(8, 14)

_NO_NODE = 0xFFFFFFFF
_SUFFIX_BIT = 1 << 30
"""Set in the value of a piece that continues a word. Below it are its id, and a byte of its length less 1."""
_CHINESE = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)


@op(
    "FastWordpieceTokenizeWithOffsets",
    outputs=("output_subwords", "output_ids", "output_row_splits", "start_values", "end_values"),
    host=True,
)
def fast_wordpiece_tokenize(engine: Engine) -> Kernel:
    def kernel(texts: Array, model: Array) -> tuple[Array, ...]:
        with reading(model) as table:
            vocabulary = _Vocabulary(table)
            tokenize = _pieces_of_text if table.number(_SPLITS_WORDS, "?") else _pieces_of_word
            distinct = {text: tokenize(vocabulary, text) for text in set(listed(texts))}
        rows = [distinct[text] for text in listed(texts)]
        pieces, ids, starts, ends = columns(rows, STRING, np.int64, np.int64, np.int64)
        return pieces, ids, row_splits(rows), starts, ends

    return kernel


@op("TFText>FastWordpieceDetokenize", host=True)
def fast_wordpiece_detokenize(engine: Engine) -> Kernel:
    def kernel(ids: Array, splits: Array, model: Array) -> Array:
        with reading(model) as table:
            if not table.number(_DETOKENIZES, "?"):
                raise ValueError("the tokenizer must be made with support_detokenization=True")
            is_suffix, suffix = table.numbers(_IS_SUFFIX, "B"), table.string(_SUFFIX)
            check_range("the id", ids, len(is_suffix))
            pieces = {each: table.string_in(_VOCABULARY, each) for each in set(listed(ids))}

        def join(row: list[int]) -> Iterator[bytes]:
            for position, each in enumerate(row):
                if is_suffix[each]:
                    yield pieces[each] if position else suffix + pieces[each]
                else:
                    yield b" " + pieces[each] if position else pieces[each]

        return strings(b"".join(join(row)) for row in cut(ids, splits))

    return kernel


class _Vocabulary:
    def __init__(self, model: FlatTable) -> None:
        self.trie = Trie(model.numbers(_TRIE, "I"))
        self.longest_word: int = model.number(_LONGEST_WORD, "i")
        self.suffix = model.string(_SUFFIX)
        self.unknown = model.string(_UNKNOWN)
        self.unknown_id: int = model.number(_UNKNOWN_ID, "i")
        self.suffix_root: int = model.number(_SUFFIX_ROOT, "I")
        self.after_punctuation: int = model.number(_AFTER_PUNCTUATION, "I")
        self.pieces_of_suffix = model.numbers(_PIECES_OF_SUFFIX, "I")
        self._failures = model.numbers(_FAILURES, "Q")
        self._failure_pieces = model.numbers(_FAILURE_PIECES, "I")

    def failure(self, node: int) -> tuple[int, Sequence[int]] | None:
        """The node to carry on from, and the values of the pieces that are now certain: at least one."""
        span, link = divmod(self._failures[node], 1 << 32)
        if (value := self.trie.value(node)) is not None:
            return link, [value]
        if link == _NO_NODE:
            return None
        first, more = divmod(span, 256)
        return link, [self._failure_pieces[index] for index in range(first, first + more + 1)]


class _Matcher:
    """Collects the pieces of a text. The present word runs from `start`, and is matched as far as `end`."""

    def __init__(self, vocabulary: _Vocabulary, text: bytes) -> None:
        self.pieces: list[_Piece] = []
        self._settled = 0
        """How many pieces stay if the present word proves to be unknown."""
        self._vocabulary = vocabulary
        self._text = text
        self.begin(0)

    def begin(self, start: int) -> None:
        self.start = self.end = self._covered = start
        self._node = ROOT

    def take(self, character: bytes) -> bool:
        """Adds the next character to the word, unless the word cannot go on with it."""
        if self.end + len(character) - self.start > self._vocabulary.longest_word:
            return False
        while (child := self._vocabulary.trie.walk(self._node, character)) is None:
            if not self._follow_failure():
                return False
        self._node = child
        self.end += len(character)
        return True

    def finish(self) -> None:
        """Ends the word after the characters that were taken."""
        vocabulary = self._vocabulary
        if self._node == ROOT:
            return
        if self._node == vocabulary.suffix_root and self._covered == self.start:  # The word is "##" itself.
            if [value % _SUFFIX_BIT // 256 for value in vocabulary.pieces_of_suffix] == [
                vocabulary.unknown_id
            ]:
                self.give_up(self.end)
            else:
                self._add(vocabulary.pieces_of_suffix)
        while self._node not in (vocabulary.suffix_root, vocabulary.after_punctuation):
            if not self._follow_failure():
                self.give_up(self.end)
                break
        self._settled = len(self.pieces)

    def give_up(self, end: int) -> None:
        """Ends the word as one unknown piece."""
        self.pieces[self._settled :] = [
            (self._vocabulary.unknown, self._vocabulary.unknown_id, self.start, end)
        ]
        self._settled += 1

    def _follow_failure(self) -> bool:
        if failure := self._vocabulary.failure(self._node):
            self._node, values = failure
            self._add(values)
        return failure is not None

    def _add(self, values: Sequence[int]) -> None:
        vocabulary = self._vocabulary
        for value in values:
            piece_id, more = divmod(value % _SUFFIX_BIT, 256)
            start, end = self._covered, self._covered + more + 1
            if start == self.start and value >= _SUFFIX_BIT:  # The word itself begins with "##".
                end += len(vocabulary.suffix)
            if end > self.end:  # Each piece uses up text, so this also ends a cycle of failure links.
                raise IndexError("its pieces are longer than the text that they match")
            text = vocabulary.unknown if piece_id == vocabulary.unknown_id else self._text[start:end]
            self.pieces.append(
                (vocabulary.suffix + text if start > self.start else text, piece_id, start, end)
            )
            self._covered = end


def _pieces_of_word(vocabulary: _Vocabulary, text: bytes) -> list[_Piece]:
    word = _Matcher(vocabulary, text)
    if all(map(word.take, CHARACTER.findall(text))):
        word.finish()
    else:
        word.give_up(len(text))
    return word.pieces


def _pieces_of_text(vocabulary: _Vocabulary, text: bytes) -> list[_Piece]:
    """Finds the words too. They end at whitespace, and on both sides of a character that stands alone."""
    word, ahead = _Matcher(vocabulary, text), deque(CHARACTER.findall(text))
    previous = b" "
    while ahead:
        character = ahead.popleft()
        if not word.take(character):
            resume = word.end + len(character)
            if _kind(character) == "space":
                word.finish()
            elif "alone" not in (_kind(previous), _kind(character)):
                while ahead and _kind(ahead[0]) == "letter":
                    resume += len(ahead.popleft())
                word.give_up(resume)
            elif word.end == word.start:
                word.give_up(resume)
            else:
                word.finish()
                ahead.appendleft(character)
                resume = word.end
            word.begin(resume)
        previous = character
    word.finish()
    return word.pieces


@lru_cache(maxsize=1 << 15)
def _kind(character: bytes) -> Literal["space", "alone", "letter"]:
    """BERT makes a word of each mark of punctuation and each Chinese character, alone."""
    text = decoded(character)[0]
    if text in WHITESPACE:
        return "space"
    if text in string.punctuation or unicodedata.category(text).startswith("P") or _CHINESE.match(text):
        return "alone"
    return "letter"
