"""Splitting text at a pattern, at whitespace, where the script changes, or into bytes."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorferry.dtypes import STRING, Array
from tensorferry.runtime.ops.common.rows import check_splits, cut, lengths_of, places, row_splits, splits_of
from tensorferry.runtime.ops.common.string_tensors import listed, only, strings
from tensorferry.runtime.ops.text.regex import compile_pattern
from tensorferry.runtime.ops.tokenizers.characters import WHITESPACE
from tensorferry.runtime.ops.tokenizers.columns import columns
from tensorferry.runtime.ops.tokenizers.scripts import scripts_of
from tensorferry.runtime.registry import Engine, Kernel, op

_WHITESPACE_POINTS = np.array(sorted(map(ord, WHITESPACE)))
_GROUPS_OF_POINTS = (
    "output_values",
    "output_values_inner_splits",
    "output_offset_starts",
    "output_offset_limits",
    "output_outer_splits",
)


@op("RegexSplitWithOffsets", outputs=("tokens", "begin_offsets", "end_offsets", "row_splits"), host=True)
def regex_split(engine: Engine) -> Kernel:
    def kernel(texts: Array, delimiter_pattern: Array, keep_pattern: Array) -> tuple[Array, ...]:
        delimiter = compile_pattern(only("delim_regex_pattern", delimiter_pattern))
        keep = compile_pattern(only("keep_delim_regex_pattern", keep_pattern))
        kept: dict[bytes, bool] = {}

        def tokens(text: bytes) -> Iterator[tuple[bytes, int, int]]:
            position = 0
            for start, end, resume in _delimiters(delimiter, text):
                if position < start:
                    yield text[position:start], position, start
                found = text[start:end]
                if found not in kept:
                    kept[found] = bool(keep.pattern and keep.fullmatch(found))
                if kept[found]:
                    yield found, start, end
                position = resume
            if position < len(text):
                yield text[position:], position, len(text)

        # TensorFlow Text reads each text only as far as its first zero byte.
        rows = [list(tokens(text.partition(b"\0")[0])) for text in listed(texts)]
        return *columns(rows, STRING, np.int64, np.int64), row_splits(rows)

    return kernel


def _delimiters(regex: Any, text: bytes) -> Iterator[tuple[int, int, int]]:
    """Where each match's first group starts and ends, and where the match ends.

    Each search sees only the rest of the text, so `^` matches again after a delimiter.
    """
    position, view = 0, memoryview(text)
    while regex.groups and (match := regex.search(view[position:])):
        (start, end), resume = match.span(1), match.end()
        if not resume or start < 0:
            raise ValueError(f"the delimiter {regex.pattern!r} matches the empty string; it must not")
        yield position + start, position + end, position + resume
        position += resume


@op(
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    outputs=("output_tokens", "output_row_splits", "output_start_offsets", "output_end_offsets"),
    host=True,
)
def split_text_at_whitespace(engine: Engine) -> Kernel:
    def kernel(texts: Array, config: Array) -> tuple[Array, ...]:
        spaces = _spaces_in(listed(texts), only("input_config", config))

        def tokens(text: bytes) -> Iterator[tuple[bytes, int, int]]:
            start = 0
            for space in spaces.finditer(text):
                if start < space.start():
                    # TensorFlow Text takes every space to be one byte, and leaves the others in the token.
                    yield text[start : space.end() - 1], start, space.end() - 1
                start = space.end()
            if start < len(text):
                yield text[start:], start, len(text)

        rows = [list(tokens(text)) for text in listed(texts)]
        words, starts, ends = columns(rows, STRING, np.int32, np.int32)
        return words, row_splits(rows), starts, ends

    return kernel


def _spaces_in(texts: list[bytes], bitset: bytes) -> re.Pattern[bytes]:
    """A pattern for those characters of the texts whose bits are set."""
    points = sorted(map(ord, {character for text in texts for character in text.decode(errors="ignore")}))
    spaces = [point for point in points if point < 8 * len(bitset) and bitset[point // 8] >> point % 8 & 1]
    return re.compile(b"|".join(re.escape(chr(point).encode()) for point in spaces) or b"(?!)")


@op("WhitespaceTokenizeWithOffsets", outputs=_GROUPS_OF_POINTS, host=True)
def split_points_at_whitespace(engine: Engine) -> Kernel:
    def kernel(points: Array, splits: Array) -> tuple[Array, ...]:
        is_space = np.isin(points, _WHITESPACE_POINTS)
        return _runs(points, splits, kinds=is_space, kept=~is_space)

    return kernel


@op("UnicodeScriptTokenizeWithOffsets", outputs=_GROUPS_OF_POINTS, host=True)
def split_points_by_script(engine: Engine, *, keep_whitespace: bool = False) -> Kernel:
    def kernel(points: Array, splits: Array) -> tuple[Array, ...]:
        scripts, is_space = scripts_of(points), np.isin(points, _WHITESPACE_POINTS)
        if keep_whitespace:
            return _runs(points, splits, kinds=2 * scripts + is_space, kept=np.ones_like(is_space))
        return _runs(points, splits, kinds=scripts, kept=~is_space)

    return kernel


def _runs(points: Array, splits: Array, kinds: Array, kept: Array) -> tuple[Array, ...]:
    """Makes a token of the kept code points in each run of one kind, within each row."""
    check_splits(splits, len(points))
    rows, positions = places(np.diff(splits))
    starts_run = positions == 0
    starts_run[1:] |= kinds[1:] != kinds[:-1]
    _, lengths = np.unique(np.cumsum(starts_run)[kept], return_counts=True)
    inner = splits_of(lengths, splits.dtype)
    rows, positions, first, last = rows[kept], positions[kept], inner[:-1], inner[1:] - 1
    outer = splits_of(np.bincount(rows[first], minlength=len(splits) - 1), splits.dtype)
    return points[kept], inner, positions[first], positions[last] + 1, outer


@op(
    "TFText>ByteSplitWithOffsets",
    outputs=("output_bytes", "output_row_splits", "output_start_offsets", "output_end_offsets"),
    host=True,
)
def split_into_bytes(engine: Engine) -> Kernel:
    def kernel(texts: Array) -> tuple[Array, ...]:
        lengths = lengths_of(listed(texts))
        starts = places(lengths)[1].astype(np.int32)
        return np.frombuffer(b"".join(listed(texts)), np.uint8), splits_of(lengths), starts, starts + 1

    return kernel


@op("TFText>ByteSplitByOffsets", outputs=("output_values", "output_row_splits"), host=True)
def split_at_offsets(engine: Engine) -> Kernel:
    def kernel(texts: Array, starts: Array, ends: Array, splits: Array) -> tuple[Array, Array]:
        pieces = []
        for text, *row in zip(listed(texts), cut(starts, splits), cut(ends, splits), strict=True):
            for start, end in zip(*row, strict=True):
                if not 0 <= start <= end <= len(text):
                    raise ValueError(f"bytes {start} to {end} are not within a text of {len(text)} bytes")
                pieces.append(text[start:end])
        return strings(pieces), splits

    return kernel
