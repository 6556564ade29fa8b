"""A zip archive's directory, and where each member's bytes lie. Only the ranges needed are fetched."""

import io
import struct
import zipfile
from collections.abc import Sequence
from typing import NamedTuple

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.transfer import Download, limit_gaps
from tensorferry.checkpoint.core import limits
from tensorferry.checkpoint.core.errors import blaming, refuse_lfs_pointer
from tensorferry.checkpoint.formats.archives.excerpt import MOST_GAP_BYTES, Excerpt
from tensorferry.checkpoint.formats.archives.header import (
    ALIGNMENT,
    LEAST_PADDING,
    LOCAL_HEADER,
    SIGNATURE,
    ZIP64_FROM,
)

_ENCRYPTED, _HAS_TRAILER = 1, 1 << 3
_ENTRY_SIGNATURE = b"PK\x01\x02"
_MOST_ZIP64_FIELD_BYTES = 28
_DEFLATE_RATIO = 1032
"""The most that deflate can shrink anything."""


class Member(NamedTuple):
    """A file in an archive. `size` and `crc`, a CRC32, are those of its content once inflated."""

    name: str
    size: int
    crc: int
    deflated: bool
    stored_size: int
    header_offset: int
    end: int
    """Where the next member or the directory begins."""
    offset: int | None = None
    """Where its stored bytes begin, if the directory alone shows that. Otherwise ask `data_offsets`."""


def read_directory(source: Download | Excerpt) -> dict[str, Member]:
    """The members by name, in the directory's order. No two overlap, so none can be inflated twice over."""
    excerpt = source if isinstance(source, Excerpt) else Excerpt.whole(source)
    try:
        with blaming(source.uri), zipfile.ZipFile(_File(excerpt)) as archive:
            listed, end = archive.infolist(), archive.start_dir
    except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
        refuse_lfs_pointer(source.read(0, 64), source.uri)
        raise DataLossError(f"The zip archive is cut short or damaged: {error}", source.uri) from error
    members: dict[str, Member] = {}
    for info in sorted(listed, key=lambda info: info.header_offset, reverse=True):
        member = _checked(info, end, source.uri)
        if members.setdefault(member.name, member) is not member:
            raise DataLossError(f"The archive has two members named {member.name!r}", source.uri)
        end = member.header_offset
    return {info.orig_filename: members[info.orig_filename] for info in listed}


def data_offsets(source: Download | Excerpt, members: Sequence[Member]) -> list[int]:
    """Where the stored bytes of each begin. The members' own headers say, and are read as a batch."""
    headers = [memoryview(bytearray(LOCAL_HEADER.size)) for _ in members]
    with limit_gaps(MOST_GAP_BYTES):
        source.read_ranges([(each.header_offset, view) for each, view in zip(members, headers, strict=True)])
    offsets = []
    for member, header in zip(members, headers, strict=True):
        signature, *lengths = LOCAL_HEADER.unpack(header)
        offsets.append(member.header_offset + LOCAL_HEADER.size + sum(lengths))
        fits = offsets[-1] + member.stored_size <= member.end and member.offset in (None, offsets[-1])
        if signature != SIGNATURE or not fits:
            raise DataLossError(f"The header of member {member.name!r} is damaged", source.uri)
    return offsets


def _checked(info: zipfile.ZipInfo, end: int, uri: str) -> Member:
    name, deflated = info.orig_filename, info.compress_type == zipfile.ZIP_DEFLATED
    if info.flag_bits & _ENCRYPTED or not (deflated or info.compress_type == zipfile.ZIP_STORED):
        raise UnsupportedError(
            f"Member {name!r} is encrypted, or compressed other than by deflate; zip it anew", uri
        )
    if not 0 <= info.header_offset <= end - info.compress_size - LOCAL_HEADER.size:
        raise DataLossError(f"Member {name!r} overlaps another, as in a zip bomb", uri)
    if (
        info.file_size > info.compress_size * _DEFLATE_RATIO
        if deflated
        else info.file_size != info.compress_size
    ):
        message = f"Member {name!r} claims {info.file_size} bytes, but stores {info.compress_size}"
        raise DataLossError(message, uri)
    place = info.header_offset, end, _aligned_offset(info, end)
    return Member(name, info.file_size, info.CRC, deflated, info.compress_size, *place)


def _aligned_offset(info: zipfile.ZipInfo, end: int) -> int | None:
    """In PyTorch's archives and ours, where a member's bytes begin. This saves a request for each header.

    Counting back from the next member must lead to the very place that the header is padded to.
    """
    is_zip64 = max(info.header_offset, info.file_size) >= ZIP64_FROM
    offset = end - info.compress_size
    if info.flag_bits & _HAS_TRAILER:
        if info.extract_version:  # PyTorch leaves it zero. Other tools' trailers vary in size.
            return None
        offset -= 24 if is_zip64 else 16
    padding = offset - info.header_offset - LOCAL_HEADER.size - len(info.orig_filename.encode())
    too_much = LEAST_PADDING + ALIGNMENT + is_zip64 * _MOST_ZIP64_FIELD_BYTES
    return offset if offset % ALIGNMENT == 0 and LEAST_PADDING <= padding < too_much else None


class _File(io.RawIOBase):
    """An excerpt as `zipfile` wants it."""

    def __init__(self, excerpt: Excerpt) -> None:
        self._excerpt, self._position = excerpt, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._excerpt.size)[whence], 0)
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        count = self._excerpt.size - self._position if size is None or size < 0 else size
        if count > limits.MAX_INDEX_BYTES:
            raise DataLossError(
                f"The archive's directory is over the limit of {limits.MAX_INDEX_BYTES} bytes"
            )
        data = self._excerpt.read(self._position, count)
        if data.count(_ENTRY_SIGNATURE) > limits.MAX_ZIP_MEMBERS:  # Before `zipfile` makes an object of each.
            raise DataLossError(f"The archive is over the limit of {limits.MAX_ZIP_MEMBERS} members")
        self._position += len(data)
        return data
