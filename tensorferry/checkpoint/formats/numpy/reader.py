"""Opening an `.npy` file, or an `.npz` archive of them. Only the headers are read."""

import io
import tokenize
from collections.abc import Iterator

import numpy as np

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.transfer import Download
from tensorferry import dtypes
from tensorferry.checkpoint.core.boxes import checked_shape
from tensorferry.checkpoint.core.errors import blaming
from tensorferry.checkpoint.formats.archives.annex import Annex
from tensorferry.checkpoint.formats.archives.directory import data_offsets, read_directory
from tensorferry.checkpoint.formats.archives.excerpt import Excerpt, fetch_ahead
from tensorferry.checkpoint.formats.archives.members import member_chunks
from tensorferry.checkpoint.formats.numpy.signatures import MAGIC, MEMBER_SUFFIX, NAME
from tensorferry.checkpoint.formats.views.reader import Contents, ViewReader
from tensorferry.checkpoint.formats.views.view import Storage, Unreadable, View, c_strides
from tensorferry.checkpoint.storage.small_file import NO_SUCH_FILE

_LONE_NAME = "array"
_MOST_HEADER_BYTES = 10_000
"""As in NumPy."""
_WINDOW_BYTES = 1024
"""Enough for any usual header, deflated or not."""
_LOCAL_HEADER_BYTES = 128
"""Enough for a member's own header, but for its name."""
_PARSER_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    SyntaxError,
    tokenize.TokenError,
    RecursionError,
    MemoryError,
)


def open_numpy(uri: str) -> ViewReader | None:
    try:
        with Download(uri) as source, blaming(uri):
            file = Excerpt.whole(source)
            contents = _read_lone(file) if file.read(0, len(MAGIC)) == MAGIC else _read_archive(file)
            return ViewReader(NAME, [(uri, source.stat().version)], contents)
    except NO_SUCH_FILE:
        return None


def _read_lone(file: Excerpt) -> Contents:
    storage = Storage(_LONE_NAME, 0, file.size, offset=0)
    start = file.read(0, 2 * _MOST_HEADER_BYTES)
    return Contents({_LONE_NAME: _array(_LONE_NAME, storage, iter([start]))}, [storage])


def _read_archive(file: Excerpt) -> Contents:
    members = [member for name, member in read_directory(file).items() if not name.endswith("/")]
    ahead = _LOCAL_HEADER_BYTES + _WINDOW_BYTES
    fetch_ahead(
        (file, each.header_offset, min(len(each.name.encode()) + ahead, each.end - each.header_offset))
        for each in members
    )
    annex = Annex.of(file)
    contents = Contents({}, [], annex.extras)
    for member, offset in zip(members, data_offsets(file, members), strict=True):
        name = member.name.removesuffix(MEMBER_SUFFIX)
        if name in contents.tensors:
            raise DataLossError(f"Two members of the archive would both be named {name!r}; rename one")
        contents.storages.append(storage := Storage(name, 0, member.size, member.crc, offset, member))
        chunks = member_chunks(file, member, offset, window=_WINDOW_BYTES)
        contents.tensors[name] = _array(name, storage, chunks, type_is_noted=name in annex.types)
    contents.restore_types(annex, file)
    return contents


def _array(
    name: str, storage: Storage, chunks: Iterator[bytes], *, type_is_noted: bool = False
) -> View | Unreadable:
    head = _at_least(len(MAGIC) + 6, b"", chunks)
    if not head.startswith(MAGIC):
        return Unreadable("file in another format than .npy")
    version, after = head[len(MAGIC) : len(MAGIC) + 2], len(MAGIC) + 2
    if version not in (b"\1\0", b"\2\0", b"\3\0"):
        raise UnsupportedError(
            f"The array {name!r} is in an unknown version of the .npy format; try reading it with NumPy"
        )
    width = 2 if version == b"\1\0" else 4
    start = after + width + min(int.from_bytes(head[after : after + width], "little"), _MOST_HEADER_BYTES + 1)
    parse = np.lib.format.read_array_header_1_0 if width == 2 else np.lib.format.read_array_header_2_0
    try:
        sizes, fortran, stored = parse(io.BytesIO(_at_least(start, head, chunks)[after:start]))
    except _PARSER_ERRORS as error:
        raise DataLossError(f"The header of array {name!r} is malformed, or too long") from error
    shape, dtype = checked_shape(name, sizes), stored.newbyteorder("=")
    if dtype.hasobject:
        return Unreadable("pickled array of Python objects", shape)
    if not (type_is_noted or _is_storable(dtype)):
        return Unreadable("record array" if dtype.names else dtype.name, shape)
    strides = c_strides(shape[::-1], dtype.itemsize)[::-1] if fortran else c_strides(shape, dtype.itemsize)
    return View(storage, dtype, shape, start, strides, big_endian=dtype != stored).check_bounds(name)


def _is_storable(dtype: dtypes.DType) -> bool:
    try:
        dtypes.from_numpy(dtype)
    except TypeError:
        return False
    return dtype.itemsize > 0


def _at_least(count: int, data: bytes, chunks: Iterator[bytes]) -> bytes:
    while len(data) < count and (chunk := next(chunks, b"")):
        data += chunk
    return data
