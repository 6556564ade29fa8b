"""The ops table: what a plugin implements. The framework derives everything else from it.

A backend may assume:

- A `path` is what follows `scheme://`, bucket included, exactly as the user spelled it.
- An `expect` other than `ANY` arrives only if `guarantees` covers it.
- Buffers are flat `memoryview`s of bytes, none of them empty.
- A call that raises `TransientError` is repeated with the same arguments, after a back-off.
- A `read_into` or `write_part` whose request on `filesystems.http` is far too slow is ended, and repeated.
- An `OSError` gets the URI as its `filename` on the way up.

A backend's methods must be synchronous and thread-safe, time out each wait (after `settings().timeout`),
and raise errors of the `OSError` family.

The protocols after `Backend` are optional abilities. A backend has one if `getattr` finds its methods.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, Protocol, TypeAlias, runtime_checkable

from filesystems._base.cancellation import check_cancelled, on_cancel
from filesystems._base.checksum import CRC32, CRC32C, Crc, crc32c, crc32c_all, crc32c_concat, crc32c_each
from filesystems._base.details import Details, details_as_headers, details_from_headers
from filesystems._base.forking import delaying_forks
from filesystems._base.retry import CLEAN_UP_SECONDS, clean_up, retry
from filesystems._base.settings import settings
from filesystems._base.tasks import parallel_map
from filesystems._names import accept_old_pickles
from filesystems.errors import TransientError

__all__ = [
    "ABSENT",
    "ANY",
    "CLEAN_UP_SECONDS",
    "CRC32",
    "CRC32C",
    "MIB",
    "Appends",
    "Backend",
    "BulkDeletes",
    "ChangesDetails",
    "Closes",
    "Copies",
    "Crc",
    "Details",
    "Entry",
    "Expect",
    "FlatListings",
    "Folders",
    "Guarantee",
    "HardLinks",
    "KeepsDetails",
    "Page",
    "PartUploads",
    "PartWriter",
    "PathGuarantees",
    "Reader",
    "Renames",
    "SignedUrls",
    "TransientError",
    "Tuning",
    "UnfinishedUploads",
    "WriteOptions",
    "Writer",
    "check_cancelled",
    "clean_up",
    "crc32c",
    "crc32c_all",
    "crc32c_concat",
    "crc32c_each",
    "delaying_forks",
    "details_as_headers",
    "details_from_headers",
    "on_cancel",
    "parallel_map",
    "retry",
    "settings",
]

OPS_VERSION: Final = 1
MIB: Final = 1 << 20


class Guarantee(enum.Flag):
    """What a backend promises. An `expect=` that it does not promise is refused, never imitated."""

    NONE = 0
    PINNED_READS = enum.auto()
    """A reader never mixes two versions: it keeps the first one, or raises `VersionMismatchError`."""
    ATOMIC_WRITES = enum.auto()
    """Readers see the old file or the whole new one, and an aborted write changes nothing."""
    CREATE_IF_ABSENT = enum.auto()
    """Of several writers with `expect=ABSENT`, exactly one succeeds."""
    COMPARE_AND_SWAP = enum.auto()
    """Of several writers that expect the same version, exactly one succeeds."""
    ALL = PINNED_READS | ATOMIC_WRITES | CREATE_IF_ABSENT | COMPARE_AND_SWAP


class Condition(enum.Enum):
    """The values of `expect` that are not a version."""

    ANY = enum.auto()
    ABSENT = enum.auto()


ANY: Final = Condition.ANY
ABSENT: Final = Condition.ABSENT

Expect: TypeAlias = Condition | str
"""What a write must find in its place: anything, nothing, or the given version."""


@dataclass(frozen=True, slots=True)
class Entry:
    """The description of a file or folder.

    Attributes:
        size: The file's size in bytes.
        mtime_ns: When it was last modified, in nanoseconds since the epoch, if known.
        version: An opaque string that changes whenever the content does, if the store has one.
        is_dir: Whether it is a folder, or a link to one.
        is_link: Whether it is a symbolic link.
        crc32c: The whole file's CRC32C, if the store keeps one. Whole-file reads are checked against it.
        details: The file's `Details`, if they came with the rest. Comparisons of entries ignore them.
    """

    size: int = 0
    mtime_ns: int | None = None
    version: str | None = None
    is_dir: bool = False
    is_link: bool = False
    crc32c: int | None = None
    details: Details | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Page:
    """One page of a listing.

    Attributes:
        entries: Pairs of a name and its `Entry`, in any order. An empty page does not end the listing.
        token: What to pass to get the next page, or `None` on the last one.
    """

    entries: Sequence[tuple[str, Entry]]
    token: str | None = None


@dataclass(frozen=True, slots=True)
class WriteOptions:
    """How a file is to be written.

    Attributes:
        expect: What the commit must find at the path: `ANY`, `ABSENT` or a version. Otherwise it raises
            `FileExistsError` for `ABSENT`, and `VersionMismatchError` for a version.
        durable: Whether the committed file must survive a power failure.
        size: The exact size of the finished file, if known.
        follow_link: If the path is a symbolic link, whether to write the file it points to or replace it.
        access_like: The path of a file whose access rights the new file takes, unless it replaces a file.
        details: What to keep with the file, already checked. Set only for a backend that `KeepsDetails`.
    """

    expect: Expect = ANY
    durable: bool = True
    size: int | None = None
    follow_link: bool = True
    access_like: str | None = None
    details: Details | None = None


@dataclass(frozen=True, slots=True)
class Tuning:
    """How a backend's transfers are split: its optional `tuning` attribute. The defaults suit buckets.

    Attributes:
        streams: The most calls in flight for one transfer, unless it `widens`.
        min_range: A read is not split into ranges smaller than this many bytes.
        max_range: No range is larger than this.
        merge_gap: Ranges at most this many bytes apart are fetched in one request.
        min_part: No part but the last is smaller than this.
        max_part: No part is larger than this, unless `max_parts` forces it.
        max_parts: The most parts that the store allows in one file.
        checksums_parts: `write_part` calls `crc32c_all` on its buffers, so the framework waits for those
            checksums instead of reading the bytes a second time.
        equal_parts: All parts of a file have one size, and the last is no larger. A file of unknown size
            keeps to this for at least half of `max_parts`; after that its parts must grow.
        widens: The store caps each connection, so a download starts with twice `streams`, and a long
            transfer gets more while its calls stay fast: up to eight for each core. Both keep within
            `settings().threads`.
    """

    streams: int = 32
    min_range: int = 8 * MIB
    max_range: int = 32 * MIB
    merge_gap: int = MIB
    min_part: int = 8 * MIB
    max_part: int = 64 * MIB
    max_parts: int = 10_000
    checksums_parts: bool = False
    equal_parts: bool = False
    widens: bool = False


class Reader(Protocol):
    """One version of one file, read by many threads.

    The version may be chosen by the first call, so that opening needs no request. With `PINNED_READS`, a
    later call that cannot get that version raises `VersionMismatchError`.
    """

    def read_into(self, offset: int, buffers: Sequence[memoryview]) -> int:
        """Read consecutive bytes into the caller's memory.

        Args:
            offset: The first byte to read.
            buffers: The memory to fill, in order. Do not rely on reading it back: buffers for unwanted
                bytes between two ranges share their memory.

        Returns:
            The count of bytes read, which is 0 only at the end of the file. It may be short, as after a
            dropped connection: the framework then asks for the rest.
        """

    def stat(self) -> Entry:
        """Return the `Entry` of the version being read. After a read, this should make no request."""

    def close(self) -> None:
        """Release the file."""


class Writer(Protocol):
    """A file being written, used by one thread at a time. Nothing shows before `commit`."""

    def write(self, buffers: Sequence[memoryview]) -> None:
        """Add bytes to the end of the file.

        Args:
            buffers: The bytes, in order. They stay unchanged until the writer ends, so they may be held
                without a copy.
        """

    def commit(self) -> str | None:
        """Publish the file, and return its version."""

    def abort(self) -> None:
        """Discard all that was written. Also called after a failed `commit`."""


class Backend(Protocol):
    """The required operations. A scheme's factory returns one, given the user's options as keywords."""

    @property
    def ops_version(self) -> int:
        """The version of this table that the backend was written for. Today that is 1."""

    @property
    def guarantees(self) -> Guarantee:
        """What the backend promises."""

    def stat(self, path: str) -> Entry:
        """The entry at exactly `path`, or `FileNotFoundError`.

        A flat store need only know its objects and its buckets: the framework finds folders by listing.

        Args:
            path: A file, folder or bucket.
        """

    def open(self, path: str) -> Reader:
        """Return a reader of a file. This or its first call raises `FileNotFoundError`.

        Args:
            path: The file.
        """

    def create(self, path: str, options: WriteOptions) -> Writer:
        """Start a file, creating its parents.

        Args:
            path: The file. On a flat store, a path that ends in `/` is a folder marker.
            options: The condition of the commit, and what is known of the file.
        """

    def delete(self, path: str) -> None:
        """Remove one file, or raise `FileNotFoundError`.

        Args:
            path: The file.
        """

    def list_page(self, path: str, token: str | None) -> Page:
        """List the children of a folder whose names start with a prefix.

        Args:
            path: The folder up to the last `/`, and then the prefix. `a/b/` lists all of `a/b`, and
                `a/b/ck-` lists its children named `ck-*`.
            token: `None` for the first page, and then the `token` of the page before.

        Returns:
            Names relative to the folder, with no slash at the end. The folder's own marker may appear, under
            the empty name. A missing folder may give an empty page.

        Raises:
            FileNotFoundError: The folder is missing. For the first segment of a path on a flat store, this
                means that the bucket is missing.
        """


class PartWriter(Protocol):
    """A file being written as parts, which many threads send in any order."""

    def write_part(self, index: int, offset: int, buffers: Sequence[memoryview]) -> None:
        """Store one part.

        Args:
            index: The part's number, from 0.
            offset: Where the part starts in the file.
            buffers: Its bytes, in order. Do not keep them after the call.
        """

    def commit(self) -> str | None:
        """Join the parts in order, publish the file, and return its version."""

    def abort(self) -> None:
        """Discard every part. Also called after a failed `commit`."""


@runtime_checkable
class PartUploads(Protocol):
    """The backend can upload a file as parallel parts."""

    def create_parts(self, path: str, options: WriteOptions) -> PartWriter:
        """Start a large file. After `UnsupportedError` the framework uses `create`.

        Args:
            path: The file.
            options: As for `Backend.create`.
        """


@runtime_checkable
class Folders(Protocol):
    """Folders are real, and `stat` knows them. Without this the framework keeps marker objects."""

    def make_folder(self, path: str) -> None:
        """Create a folder and its parents.

        Args:
            path: The folder. It may exist already.
        """

    def remove_folder(self, path: str) -> None:
        """Remove a folder.

        Args:
            path: The folder, which must be empty.
        """


@runtime_checkable
class Copies(Protocol):
    """The backend can copy a file without the bytes passing through this process."""

    def copy(self, source: str, version: str | None, target: str, options: WriteOptions) -> str | None:
        """Copy a file, and return the copy's version. After `UnsupportedError` the framework streams it.

        Args:
            source: The file to copy.
            version: The version that `source` must have, or `None` for any.
            target: The new file.
            options: As for `Backend.create`. If `details` is `None`, the copy has those of `source`.
        """


@runtime_checkable
class HardLinks(Protocol):
    """The backend can give a file a second name, which lasts when the first is replaced or removed."""

    def hard_link(self, source: str, version: str, target: str) -> str | None:
        """Give a file a second name, durably, and return its version. `UnsupportedError` declines.

        Args:
            source: The file.
            version: The version that it must have.
            target: A free name in a folder that exists. One that is taken raises `FileExistsError`.
        """


@runtime_checkable
class Renames(Protocol):
    """The backend can move a file atomically."""

    def rename(self, source: str, target: str) -> None:
        """Move a file atomically. After `UnsupportedError` the framework copies and deletes.

        Args:
            source: A file or, with `Folders`, a folder too.
            target: Its new path. A file there is replaced, and missing parents are created.
        """


@runtime_checkable
class FlatListings(Protocol):
    """The backend can list a folder at all depths at once."""

    def list_flat_page(self, path: str, token: str | None) -> Page:
        """Like `list_page`, but every object at any depth. Markers keep the `/` that ends their name.

        Args:
            path: The folder and a prefix, as for `list_page`.
            token: `None` for the first page, and then the `token` of the page before.
        """


@runtime_checkable
class BulkDeletes(Protocol):
    """The backend can remove many files in one request."""

    def delete_many(self, paths: Sequence[str]) -> None:
        """Remove files.

        Args:
            paths: Any number of files of one bucket. A missing one is no error.
        """


@runtime_checkable
class Appends(Protocol):
    """The backend can extend a file without rewriting it."""

    def append(self, path: str, buffers: Sequence[memoryview]) -> None:
        """Add bytes to the end of a file, in place.

        Args:
            path: The file. A missing one is created.
            buffers: The bytes, in order. Either all of them are added, or none.
        """


@runtime_checkable
class UnfinishedUploads(Protocol):
    """The backend can find what writers stored and never committed, which no listing shows."""

    def list_uploads(self, folder: str) -> Sequence[tuple[str, Entry]]:
        """Return an opaque name for each, with its size and the time at which it last grew.

        Args:
            folder: Where their files would have been, with a `/` at the end. Subfolders do not count.
        """

    def discard_upload(self, folder: str, name: str) -> None:
        """Free the space of one. If it has ended already, do nothing.

        Args:
            folder: As for `list_uploads`.
            name: A name that it returned.
        """


@runtime_checkable
class KeepsDetails(Protocol):
    """The backend stores `WriteOptions.details` with a file, and `stat` gives them as `Entry.details`.

    Give them in a reader's entry or in listings too, where that is free. Otherwise each copy costs a `stat`.
    """

    def check_details(self, details: Details) -> None:
        """Raise `ValueError` unless the store would give these details back unchanged. Make no request.

        Args:
            details: All are text with no control character, and all but the metadata are ASCII.
        """


@runtime_checkable
class ChangesDetails(Protocol):
    """A backend that `KeepsDetails` can also change those of a file that exists."""

    def set_details(self, path: str, details: Details) -> None:
        """Replace all of a file's details, and keep its content. Its version may change.

        Args:
            path: The file. If another writer replaces it meanwhile, raise `VersionMismatchError`.
            details: The new details, already checked.
        """


@runtime_checkable
class SignedUrls(Protocol):
    """The backend can make a URL that lets anyone read or write one file for a while."""

    def signed_url(self, path: str, method: str, seconds: int) -> str:
        """Return the URL, or raise `UnsupportedError` if the credentials cannot sign one.

        Args:
            path: The file, which need not exist.
            method: The one request that the URL allows: `"GET"` or `"PUT"`.
            seconds: For how long it works: from one second to seven days.
        """


@runtime_checkable
class PathGuarantees(Protocol):
    """The guarantees differ by path, as they do between mounts. `guarantees` is then the best case."""

    def guarantees_at(self, path: str) -> Guarantee:
        """What holds for one file.

        The framework sets no condition that this leaves out. A user's own `expect=` still arrives, and the
        backend must refuse it with `UnsupportedError`, or check it as well as it can and warn.

        Args:
            path: A file, which need not exist.
        """


@runtime_checkable
class Closes(Protocol):
    """The backend holds connections. A forked child makes its own backend, and leaves the parent's alone."""

    def close(self) -> None:
        """Release idle resources. Readers and writers that are still open must keep working."""


accept_old_pickles(Entry, Page, Tuning, WriteOptions)
