"""Making one folder equal to another, copying only what differs."""

import contextlib
from dataclasses import dataclass

from filesystems._api.copying import copy_listed, refuse_nesting, refuse_unsafe_names
from filesystems._api.files import remove_listed
from filesystems._api.listing import Listing, tree
from filesystems._base.checksum import crc32c
from filesystems._base.tasks import parallel_map
from filesystems._dispatch.location import Location
from filesystems.ops import MIB, Entry
from filesystems.transfer.download import Download
from filesystems.transfer.progress import Progress
from filesystems.uri import Uri

_CHUNK = 8 * MIB
_COMPARISONS_AT_ONCE = 6
_SELF_CHECKED = 0x48674BC7
"""The CRC32C of every file that ends in its own CRC32C, as Orbax's manifest does. It proves nothing."""


@dataclass(frozen=True)
class SyncPlan:
    """What `apply_sync` will do.

    Attributes:
        source: The folder to copy from.
        target: The folder to make equal to it.
        to_copy: The files and folders that `target` lacks, or has with other content.
        extras: The files and folders to delete from `target`.
        unchanged: The count of files that are equal already.
    """

    source: str
    target: str
    to_copy: Listing
    extras: Listing
    unchanged: int

    @property
    def to_delete(self) -> list[str]:
        """The names of `extras`."""
        return [name for name, _ in self.extras]


def plan_sync(source: Uri, target: Uri, *, delete: bool = False, listing: Listing | None = None) -> SyncPlan:
    """Compare two folders, and change nothing. Files are equal if their sizes and CRC32Cs are.

    Modification times are ignored. A file whose store keeps no CRC32C is read to compute one. One
    that may not be read counts as different.

    Args:
        source: The folder to copy from.
        target: The folder to make equal to it, which need not exist.
        delete: Whether to delete what only `target` has.
        listing: The rows of `tree(source)` to compare, if not all. The others count as missing from
            `source`, so `delete` removes them from `target`.

    Returns:
        The plan, for `apply_sync`.

    Raises:
        FileNotFoundError: `source` does not exist.
        ValueError: One folder is inside the other, or a name has an empty, `.` or `..` component.

    Example:
        >>> import filesystems as fs
        >>> _ = fs.write_bytes("memory://sync/a/notes.txt", b"hello")
        >>> apply_sync(plan_sync("memory://sync/a", "memory://sync/b"))
        >>> plan_sync("memory://sync/a", "memory://sync/b").unchanged
        1
    """
    origin, destination = Location.of(source), Location.of(target)
    refuse_nesting(origin, destination)
    if delete:
        refuse_nesting(destination, origin)
    wanted = dict(tree(source, follow_links=True) if listing is None else listing)
    refuse_unsafe_names(origin, list(wanted.items()), destination)
    present: dict[str, Entry] = {}
    with contextlib.suppress(FileNotFoundError):
        present = dict(tree(target))

    def is_there(name: str) -> bool:
        ours, theirs = wanted[name], present.get(name)
        if theirs is None or ours.size != theirs.size:
            return False
        if not ours.size:
            return True
        try:
            crc = _checksum(origin.child(name), ours)
            return crc != _SELF_CHECKED and crc == _checksum(destination.child(name), theirs)
        except PermissionError:
            return False

    there = dict(zip(wanted, parallel_map(is_there, wanted, _COMPARISONS_AT_ONCE), strict=True))
    return SyncPlan(
        origin.uri,
        destination.uri,
        to_copy=[(name, entry) for name, entry in wanted.items() if not there[name]],
        extras=[(name, entry) for name, entry in present.items() if delete and name not in wanted],
        unchanged=sum(there[name] for name, entry in wanted.items() if not entry.is_dir),
    )


def apply_sync(plan: SyncPlan, progress: Progress | None = None) -> None:
    """Carry out a plan. Nothing is deleted until every copy has succeeded.

    Args:
        plan: The result of `plan_sync`.
        progress: Called with the bytes done and the total.

    Raises:
        FileNotFoundError: A file to copy no longer exists.
    """
    copy_listed(plan.source, plan.to_copy, plan.target, progress=progress)
    remove_listed(Location.of(plan.target), plan.extras)


def _checksum(file: Location, entry: Entry) -> int:
    """The store's own checksum where it has one. Otherwise the file is read."""
    if entry.crc32c is not None:
        return entry.crc32c
    with Download(file.uri) as source:
        stored = source.stat().crc32c
        if stored is not None:
            return stored
        crc = 0
        chunk = memoryview(bytearray(min(entry.size, _CHUNK)))
        for offset in range(0, entry.size, _CHUNK):
            crc = crc32c(chunk[: source.read_into(offset, chunk)], crc)
        return crc
