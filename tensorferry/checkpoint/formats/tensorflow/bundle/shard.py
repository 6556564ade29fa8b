"""Writing one data file of a bundle."""

import itertools
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from filesystems.ops import crc32c
from filesystems.transfer import Upload
from tensorferry import dtypes
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.core.arrays import byte_view, converted_chunks
from tensorferry.checkpoint.core.boxes import Box, Shape
from tensorferry.checkpoint.core.columns import Columns
from tensorferry.checkpoint.core.deferred import Deferred
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.formats.tensorflow.bundle.encoded import stored_string_size, write_strings
from tensorferry.checkpoint.storage.pieces import Piece
from tensorferry.dtypes import Array

_LENT_AT_ONCE = 4096
"""Of a great many arrays, the first are on their way while the rest are still being described."""
_dtype = operator.attrgetter("dtype")


def check_storable(name: str, code: int) -> None:
    # In the index, the empty key is the header's, and keys that start with NUL are those of slices.
    if not name or name[0] == "\0":
        raise ValueError(f"A tensor's name cannot be empty or start with NUL: {name!r}")
    if dtypes.is_foreign(code):
        raise TypeError(
            f"TensorFlow has no dtype for {name!r}, a {dtypes.name_of(code)}; save it as .safetensors"
        )


def check_all_storable(names: Collection[str], arrays: Collection[Array]) -> None:
    """Like `check_storable` for each pair, but quick for a great many."""
    codes = map(dtypes.from_numpy, set(map(_dtype, arrays)))
    if min(names, default="a")[:1] in ("", "\0") or any(map(dtypes.is_foreign, codes)):
        for name, array in zip(names, arrays, strict=True):
            check_storable(name, dtypes.from_numpy(array.dtype))


def total_size(slices: Iterable[Slice]) -> int:
    arrays = Columns.of(Slice, slices).column("array")
    has_strings = any(dtype.hasobject for dtype in set(map(_dtype, arrays)))
    return sum(map(stored_size if has_strings else operator.attrgetter("nbytes"), arrays))


def stored_size(array: Array) -> int:
    return stored_string_size(array) if array.dtype.hasobject else array.nbytes


def write_slices(sink: Upload, shard: int, slices: Iterable[Slice], *, lend: bool) -> Sequence[Piece]:
    """Append `slices` to an empty upload, and say where each went.

    With `lend`, arrays go out from their own memory, and must stay unchanged until the upload is committed.
    Without, each is done with before the next is asked for, so a generator needs memory for only one.
    """
    written = _Written(sink, lends=lend)
    if lend:
        columns = Columns.of(Slice, slices)
        for start in range(0, len(columns), _LENT_AT_ONCE):
            written.add(columns[start : start + _LENT_AT_ONCE])
    else:
        for each in slices:
            written.add(Columns.of(Slice, [each]))
    return written.pieces(shard)


class _Written:
    """What the index must say of the slices that were added to an upload."""

    def __init__(self, sink: Upload, *, lends: bool) -> None:
        self._sink, self._lends = sink, lends
        self._described: dict[str, list[Any]] = {"name": [], "code": [], "shape": [], "box": []}
        self._sizes: list[int] = []
        self._crcs: list[int | None] = []
        """`None` for what was lent, which the upload may checksum anyway."""
        self._loans: list[memoryview] = []

    def add(self, batch: Columns[Slice]) -> None:
        arrays = batch.column("array")
        check_all_storable(batch.column("name"), arrays)
        for column, more in zip(self._described.values(), _describe(batch), strict=True):
            column += more
        if not self._lend(arrays):
            for array in arrays:
                if not self._lend([array]):
                    size, crc = _write_copy(self._sink, array)
                    self._sizes.append(size)
                    self._crcs.append(crc)

    def pieces(self, shard: int) -> Columns[Piece]:
        sizes, offsets = self._sizes, list(itertools.accumulate(self._sizes, initial=0))[:-1]
        lent_at = itertools.compress(offsets, [crc is None for crc in self._crcs])
        of_loans = iter(self._sink.checksums(zip(lent_at, self._loans, strict=True)))
        crcs = [next(of_loans) if crc is None else crc for crc in self._crcs]
        return Columns(
            Piece, **self._described, shard=[shard] * len(sizes), offset=offsets, size=sizes, crc=crcs
        )

    def _lend(self, arrays: Sequence[Array]) -> bool:
        """Lend all of the arrays, or none."""
        if not (self._lends and _can_lend_all(arrays)):
            return False
        views = list(map(byte_view, arrays))
        self._sink.lend_all(views)
        self._loans += views
        self._sizes += map(len, views)
        self._crcs += [None] * len(views)
        return True


def _can_lend_all(arrays: Sequence[Array]) -> bool:
    """Whether each is numeric, and `is_storage_order`."""
    return (
        not any(issubclass(kind, Deferred) for kind in set(map(type, arrays)))
        and all(dtype.isnative and not dtype.hasobject for dtype in set(map(_dtype, arrays)))
        and all(map(operator.attrgetter("flags.c_contiguous"), arrays))
    )


def _describe(batch: Columns[Slice]) -> tuple[Iterable[Any], ...]:
    """The name, code, shape and box of each slice's piece."""
    names, arrays, withins = map(batch.column, Slice._fields)
    codes = map(dtypes.from_numpy, map(_dtype, arrays))
    if not any(withins):
        return names, codes, map(operator.attrgetter("shape"), arrays), withins
    return names, codes, *zip(*map(_shape_and_box, batch), strict=True)


def _shape_and_box(each: Slice) -> tuple[Shape, Box | None]:
    name, array, within = each
    if within is None:
        return array.shape, None
    box, shape = within
    if not boxes.fits(box, shape) or boxes.shape_of(box) != array.shape:
        raise ValueError(f"An array of shape {array.shape} is not the box {box} of {name!r} {shape}")
    return shape, None if box == boxes.whole(shape) else box


def _write_copy(sink: Upload, array: Array) -> tuple[int, int]:
    if array.dtype.hasobject:
        return write_strings(array, sink.write)
    crc = 0
    for chunk in converted_chunks(array):
        sink.write(chunk)
        crc = crc32c(chunk, crc)
    return array.nbytes, crc
