"""Reading many files, or ranges of them, as one batch."""

import contextlib
import operator
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, TypeAlias, overload

from filesystems._base.checksum import crc32c
from filesystems._base.settings import settings
from filesystems._base.tasks import parallel_map
from filesystems._dispatch.location import Location
from filesystems._dispatch.stack import Stack
from filesystems.errors import DataLossError
from filesystems.ops import Reader
from filesystems.transfer.download import FIRST_GUESS, Download, new_bytes
from filesystems.uri import Uri, as_text

Read: TypeAlias = Uri | tuple[Uri, int, int | None]
Span: TypeAlias = tuple[int, int | None]
"""A start and an end, as in a slice: either may count from the end of the file."""


@overload
def read_many(reads: Iterable[Read], *, return_exceptions: Literal[False] = False) -> list[bytes]: ...
@overload
def read_many(reads: Iterable[Read], *, return_exceptions: bool) -> list[bytes | OSError]: ...
def read_many(reads: Iterable[Read], *, return_exceptions: bool = False) -> Sequence[bytes | OSError]:
    """Read many files, or ranges of them, in parallel and on any schemes.

    All the ranges of one file come from one version of it, and close ones share a request.

    Args:
        reads: Each is a URI, for the whole file, or `(uri, offset, length)` as for `read_bytes`.
        return_exceptions: Put a file's `OSError` in the place of its bytes, and go on with the other files.
            By default the first error stops the batch, and is raised.

    Returns:
        The bytes of each read, in order. A range is short only at the end of its file.

    Raises:
        FileNotFoundError: A file does not exist.
        IsADirectoryError: A URI is a folder.
        TypeError: `reads` is one URI, or one of them has neither form.
        ValueError: An offset or a length is negative.
        VersionMismatchError: A file was replaced while it was read.
        DataLossError: A whole file was read, and fails the store's checksum.

    Example:
        >>> import filesystems as fs
        >>> _ = fs.write_bytes("memory://many/a", b"hello world")
        >>> fs.read_many(["memory://many/a", ("memory://many/a", 6, 3)])
        [b'hello world', b'wor']
    """
    if isinstance(reads, str | bytes | os.PathLike):
        raise TypeError("read_many takes a list of reads. For one file, use read_bytes")
    return read_spans([_as_span(read) for read in reads], return_exceptions=return_exceptions)


def read_spans(reads: Sequence[tuple[str, Span]], *, return_exceptions: bool) -> list[bytes | OSError]:
    """`read_many`, for pairs of a URI and a span."""
    wanted: dict[str, set[Span]] = {}
    for uri, span in reads:
        wanted.setdefault(uri, set()).add(span)

    files: dict[str, dict[Span, bytes] | OSError] = {}

    def deliver(uri: str, data: bytes) -> None:
        files[uri] = dict.fromkeys(wanted[uri], data)

    def read_file(uri: str, reader: Reader | None = None) -> None:
        try:
            with Download(uri) as file:
                if reader is not None:
                    file._adopt(reader)
                files[uri] = _read_file(file, wanted[uri])
        except OSError as error:
            if not return_exceptions:
                raise
            _forget_frames(error)
            files[uri] = error

    width, small = _width(wanted), _small_reads(wanted)
    others = [uri for uri in wanted if uri not in small]
    if small:
        from filesystems._api.small_reads import read_with_flights  # It imports the HTTP layer.

        read_with_flights(small.values(), others, width, deliver, read_file)
    else:
        parallel_map(read_file, others, width)
    return [file if isinstance(file := files[uri], OSError) else file[span] for uri, span in reads]


def read_span(file: Download, span: Span) -> bytes:
    start, end = _resolved(span, file.stat().size) if _counts_from_end(span) else span
    if end is None or not FIRST_GUESS < end - start <= file.tuning.min_range:
        return file.read(start, None if end is None else max(end - start, 0))
    result = new_bytes(end - start)  # One request, where `read` would make a short one to learn the size.
    with result.getbuffer() as view:
        count = file.read_into(start, view)
    return result.getvalue()[:count]


def _as_span(read: Read) -> tuple[str, Span]:
    if not isinstance(read, tuple | list):
        return as_text(read), (0, None)
    if len(read) != 3:
        raise TypeError(f"A read is a URI or (uri, offset, length), but one has {len(read)} items")
    uri, offset = as_text(read[0]), operator.index(read[1])
    length = None if read[2] is None else operator.index(read[2])
    if offset < 0 or (length or 0) < 0:
        raise ValueError(f"Cannot read {length} bytes at offset {offset} of {uri!r}")
    return uri, (offset, None if length is None else offset + length)


def _forget_frames(error: BaseException | None) -> None:
    """A traceback would keep the failed read's memory for as long as the caller keeps the error."""
    while error is not None and error.__traceback__ is not None:
        error.__traceback__ = error.__context__ = None
        error = error.__cause__


def _width(uris: Iterable[str]) -> int:
    """Small reads mostly wait, so a store that caps only each connection gets every thread."""
    width = 1
    for uri in {uri.partition("://")[0] if "://" in uri else "": uri for uri in uris}.values():
        with contextlib.suppress(OSError):  # The read itself reports it.
            tuning = Location.of(uri).tuning
            width = max(width, settings().threads if tuning.widens else tuning.streams)
    return width


def _small_reads(wanted: Mapping[str, Collection[Span]]) -> dict[str, tuple[Location, int, int | None]]:
    """The files that one small request may read, with its offset and length. A lone file gains nothing."""
    small = {}
    stacks: dict[tuple[str, str], Stack | None] = {}
    for uri, ((start, end), *more) in wanted.items() if len(wanted) > 1 else ():
        scheme, _, path = uri.partition("://")
        if more or start < 0 or not (end is None or 0 < end - start <= FIRST_GUESS) or path[-1:] in ("", "/"):
            continue
        if (bucket := (scheme, path.partition("/")[0])) not in stacks:
            stacks[bucket] = _plain_bucket(uri)
        if stack := stacks[bucket]:
            small[uri] = Location(as_text(uri), path, stack), start, None if end is None else end - start
    return small


def _plain_bucket(uri: str) -> Stack | None:
    with contextlib.suppress(OSError):  # The read itself reports it.
        location = Location.of(uri)
        if location.is_plain_bucket:
            return location.stack
    return None


def _read_file(file: Download, spans: Collection[Span]) -> dict[Span, bytes]:
    if len(spans) == 1:
        return {span: read_span(file, span) for span in spans}
    # Asking for the size costs a round trip, so first assume that the file has all the spans.
    bounded = [(start, end) for start, end in spans if end is not None and 0 <= start <= end]
    if len(bounded) == len(spans) and sum(end - start for start, end in bounded) <= settings().buffer_bytes:
        try:
            return dict(zip(spans, _read_exactly(file, bounded), strict=True))
        except DataLossError:
            if max(end for _, end in bounded) <= file.stat().size:
                raise
    size = file.stat().size
    return dict(zip(spans, _read_exactly(file, [_resolved(span, size) for span in spans]), strict=True))


def _read_exactly(file: Download, spans: Sequence[tuple[int, int]]) -> list[bytes]:
    results = [new_bytes(end - start) for start, end in spans]
    file.read_ranges([(start, each.getbuffer()) for (start, _), each in zip(spans, results, strict=True)])
    found, entry = [each.getvalue() for each in results], file.stat()
    for data in found:
        if entry.crc32c is not None and len(data) == entry.size:
            file.check_whole(crc32c(data))
    return found


def _counts_from_end(span: Span) -> bool:
    return span[0] < 0 or (span[1] or 0) < 0


def _resolved(span: Span, size: int) -> tuple[int, int]:
    start, end, _ = slice(*span).indices(size)
    return start, max(start, end)
