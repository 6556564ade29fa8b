"""Copying files and folders: inside a store where it can, and through this process otherwise."""

import contextlib
import errno
import functools
import os
from collections.abc import Callable

from filesystems._api.details import details_to_keep
from filesystems._api.files import makedirs
from filesystems._api.listing import Listing, stat, tree
from filesystems._api.ordering import in_stages
from filesystems._base.settings import settings
from filesystems._base.tasks import Job, TaskGroup, parallel_map
from filesystems._dispatch.location import Location
from filesystems.errors import UnsupportedError, os_error
from filesystems.ops import (
    ANY,
    MIB,
    Copies,
    Details,
    Entry,
    Expect,
    Folders,
    HardLinks,
    KeepsDetails,
    WriteOptions,
)
from filesystems.transfer.download import Download
from filesystems.transfer.progress import Advance, Meter, Progress
from filesystems.transfer.readahead import ReadAhead
from filesystems.transfer.upload import Upload
from filesystems.uri import LOCAL_SCHEME, Uri, as_folder, parent, split_scheme

_STREAMED_BYTES = 2 * MIB
_FLIGHT_BYTES = 32 << 10
"""A request of this size fits in a socket's buffer, so sending it never waits."""


def copy(
    source: Uri,
    target: Uri,
    *,
    expect: Expect = ANY,
    progress: Progress | None = None,
    follow_link: bool = True,
    details: Details | None = None,
) -> str | None:
    """Copy a file: inside the store if both URIs have the same backend and layers, and streamed otherwise.

    Args:
        source: The file to copy. The copy is of one version, even if the file is replaced meanwhile.
        target: The file to create or replace, on any scheme.
        expect: What must be at `target`: `ANY`, `ABSENT`, or a version.
        progress: Called with the bytes done and the total.
        follow_link: If `target` is a symbolic link: write the file that it points to, or replace the link.
        details: The copy's content type, metadata and so on. By default it has those of `source`, if its
            store keeps details. A warning names any that do not fit there.

    Returns:
        The version of the copy, or `None` if the store does not report one.

    Raises:
        FileNotFoundError: `source` does not exist.
        IsADirectoryError: `source` or `target` is a folder.
        FileExistsError: `expect` is `ABSENT`, and `target` exists.
        VersionMismatchError: `target` is not the expected version, or `source` was replaced during the copy.
        UnsupportedError: The backend of `target` cannot guarantee `expect`, or keeps no `details`.
        DataLossError: The bytes read fail the store's checksum.

    Example:
        >>> import filesystems as fs
        >>> _ = fs.write_bytes("memory://copy/a", b"hello")
        >>> _ = fs.copy("memory://copy/a", "memory://copy/b")
        >>> fs.read_bytes("memory://copy/b")
        b'hello'
    """
    entry = stat(source)
    origin = Location.of(source)
    if entry.is_dir:
        raise os_error(errno.EISDIR, origin.uri)
    advance = Meter(progress, entry.size).advance
    return copy_file(
        origin, entry, Location.of(target), expect, advance, follow_link=follow_link, details=details
    )


def copytree(source: Uri, target: Uri, *, progress: Progress | None = None) -> None:
    """Copy a folder's contents, following links.

    Files that mark others as complete, such as a checkpoint's index, are copied last. Installed packages
    declare their names with the entry point `filesystems.copied_last`.

    Args:
        source: The folder to copy.
        target: The folder to copy into, on any scheme. It may exist; files of the same name are replaced.
        progress: Called with the bytes done and the total.

    Raises:
        FileNotFoundError: `source` does not exist. Or it has links that lead nowhere: the error names them,
            and any pipes or devices, after all the rest has been copied.
        NotADirectoryError: `source` is a file.
        ValueError: `target` is inside `source`, or a file's name has an empty, `.` or `..` component.
        DataLossError: A file fails the store's checksum.

    Example:
        >>> import filesystems as fs
        >>> _ = fs.write_bytes("memory://copytree/a/notes.txt", b"hello")
        >>> fs.copytree("memory://copytree/a", "memory://copytree/b")
        >>> fs.listdir("memory://copytree/b")
        ['notes.txt']
    """
    origin, destination = Location.of(source), Location.of(target)
    refuse_nesting(origin, destination)
    listing = tree(source, follow_links=True)
    copy_listed(source, listing, target, progress=progress)
    if not listing:
        makedirs(target, exist_ok=True)


def copy_listed(
    source: Uri, listing: Listing, target: Uri, *, progress: Progress | None = None, follow_link: bool = True
) -> None:
    """Copy chosen files of a folder, in the order that `copytree` uses.

    Args:
        source: The folder to copy from.
        listing: The rows of `tree(source)` to copy.
        target: The folder to copy into.
        progress: Called with the bytes done and the total.
        follow_link: If a target is a symbolic link: write the file that it points to, or replace the link.

    Raises:
        FileNotFoundError: A listed file no longer exists, or, as for `copytree`, is a link to nothing.
        ValueError: A name has an empty, `.` or `..` component.
    """
    origin, destination = Location.of(source), Location.of(target)
    refuse_unsafe_names(origin, listing, destination)
    files = [(name, entry) for name, entry in listing if not entry.is_dir]
    meter = Meter(progress, sum(entry.size for _, entry in files))

    skipped: dict[str, OSError] = {}

    def copy_one(name: str, entry: Entry) -> None:
        file = origin.child(name)
        try:
            copy_file(file, entry, destination.child(name), ANY, meter.advance, follow_link=follow_link)
        except OSError as error:
            if not _has_no_content(file, entry, error):
                raise
            skipped[name] = error
            meter.advance(entry.size)

    parents = {parent(name.removesuffix("/")) + "/" for name, _ in listing}
    empty = [destination.child(name).uri for name, entry in listing if entry.is_dir and name not in parents]
    parallel_map(lambda folder: makedirs(folder, exist_ok=True), empty)
    server_side = origin.can_reach(destination) and origin.has(Copies) and bool(destination.path)
    budget = settings().buffer_bytes
    for stage in in_stages(files):
        streamed = []
        with TaskGroup(settings().threads) as group:
            for name, entry in _after_flights(origin, stage, destination, meter.advance, copy_one):
                if server_side or _fits_in_memory(entry):
                    cost = (
                        0 if server_side else entry.size + min(entry.size, MIB)
                    )  # The file, and its first read.
                    group.wait_for_cost(budget - cost)
                    group.submit_all([Job(functools.partial(copy_one, name, entry), cost)])
                else:
                    streamed.append((name, entry))
        for name, entry in streamed:
            copy_one(name, entry)  # One at a time: each uses all the streams and all of `buffer_bytes`.
    if skipped:
        raise _left_out(origin, skipped)


def can_duplicate(uri: Uri) -> bool:
    """Whether a backend has a way to `duplicate` files. It may still decline a given one.

    Args:
        uri: Any URI of that backend.
    """
    location = Location.of(uri)
    return location.has(HardLinks) or location.has(Copies)


def duplicate(source: Uri, entry: Entry, target: Uri, *, expect: Expect = ANY) -> str | None:
    """Make a new file like another without sending its bytes: as a hard link, or a copy inside the store.

    Args:
        source: The file. Nobody may change it in place afterwards, since a hard link would change too.
        entry: What `stat` gave for `source`. It must still have that version.
        target: A free name in the same folder.
        expect: `ABSENT`, to have the store refuse a name that is taken.

    Returns:
        The version of the new file, or `None` if the store does not report one.

    Raises:
        FileNotFoundError: `source` does not exist.
        FileExistsError: `target` exists.
        VersionMismatchError: `source` has another version.
        UnsupportedError: The bytes would have to pass through this process. Nothing was written.
    """
    origin, destination = Location.of(source), Location.of(target)
    if entry.version is None or not origin.can_reach(destination) or not can_duplicate(source):
        raise UnsupportedError("The store cannot duplicate this file by itself", origin.uri)
    if origin.has(HardLinks):
        return destination.call(origin.backend.hard_link, origin.path, entry.version, destination.path)
    destination.require(expect)
    options = WriteOptions(expect, size=entry.size, follow_link=False)
    return destination.call(origin.backend.copy, origin.path, entry.version, destination.path, options)


def copy_file(
    origin: Location,
    entry: Entry,
    destination: Location,
    expect: Expect,
    advance: Advance,
    *,
    follow_link: bool,
    details: Details | None = None,
) -> str | None:
    """`copy`, for a source whose `entry` is known."""
    if origin.can_reach(destination) and origin.has(Copies) and not destination.path.endswith("/"):
        destination.require(expect)
        options = WriteOptions(
            expect, size=entry.size, follow_link=follow_link, details=destination.accept(details)
        )
        with contextlib.suppress(UnsupportedError):
            version = destination.call(
                origin.backend.copy, origin.path, entry.version, destination.path, options
            )
            advance(entry.size)
            return version
    with Download(origin.uri) as source:
        # Read a small file before asking its size: the reply tells the size, which saves a request.
        data = source.read(0, entry.size) if _fits_in_memory(entry) else None
        with Upload(
            destination.uri,
            expect=expect,
            size=source.stat().size,
            progress=advance,
            follow_link=follow_link,
            details=details or details_to_keep(source, destination, entry),
        ) as sink:
            if data is None or len(data) != source.stat().size:  # It may have grown since it was listed.
                stream_into(source, sink.write)
            else:
                sink.lend(data)
    return sink.version


def stream_into(source: Download, write: Callable[[memoryview], object]) -> None:
    """Pass all of `source` to `write` in bounded memory, checked against the store's checksum."""
    with contextlib.closing(ReadAhead(source)) as ahead:
        size = source.stat().size
        chunk = memoryview(bytearray(min(size, _STREAMED_BYTES)))
        for offset in range(0, size, _STREAMED_BYTES):
            write(chunk[: ahead.read_into(offset, chunk)])


def refuse_unsafe_names(origin: Location, listing: Listing, destination: Location) -> None:
    for name, _ in listing:
        if {"", ".", ".."} & set(name.removesuffix("/").split("/")):
            raise ValueError(
                f"{origin.child(name).uri!r} has no safe place under {destination.uri!r}, because its name "
                "has an empty, '.' or '..' component. Copy that file by itself, under another name"
            )


def refuse_nesting(origin: Location, destination: Location) -> None:
    if origin.is_in_store_of(destination) and _real_folder(destination).startswith(_real_folder(origin)):
        raise ValueError(f"Cannot put {origin.uri!r} into itself, at {destination.uri!r}")


def _after_flights(
    origin: Location,
    files: Listing,
    destination: Location,
    advance: Advance,
    usually: Callable[[str, Entry], None],
) -> Listing:
    """Send the small files from this thread, if they outnumber the threads. Return what is left."""
    small = [(name, entry) for name, entry in files if entry.size <= _FLIGHT_BYTES]
    is_local = split_scheme(origin.uri)[0] == LOCAL_SCHEME and not origin.has(KeepsDetails)
    # With no path, each child is a bucket, which may have layers and options of its own.
    if is_local and destination.path and destination.is_plain_bucket and len(small) > settings().threads:
        from filesystems._api.small_copies import copy_with_flights  # It imports the HTTP layer.

        if copy_with_flights(origin, small, destination, advance, usually):
            return [(name, entry) for name, entry in files if entry.size > _FLIGHT_BYTES]
    return files


def _has_no_content(file: Location, entry: Entry, error: OSError) -> bool:
    """Whether a copy failed because its source is a link that leads nowhere, a pipe or a device."""
    if error.filename != file.uri:
        return False
    if isinstance(error, UnsupportedError):
        return file.has(Folders) and not entry.size
    return entry.is_link and error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def _left_out(origin: Location, skipped: dict[str, OSError]) -> OSError:
    special = {name for name, error in skipped.items() if isinstance(error, UnsupportedError)}
    names = ", ".join(
        f"{name!r} ({'not a regular file' if name in special else 'a broken link'})"
        for name in sorted(skipped)
    )
    message = f"Everything was copied except {names}"
    if len(special) == len(skipped):
        return UnsupportedError(message, origin.uri)
    return FileNotFoundError(errno.ENOENT, message, origin.uri)


def _real_folder(location: Location) -> str:
    is_local = split_scheme(location.uri)[0] == LOCAL_SCHEME
    return as_folder(os.path.realpath(location.path) if is_local else location.path)


def _fits_in_memory(entry: Entry) -> bool:
    return entry.size <= settings().buffer_bytes // 4
