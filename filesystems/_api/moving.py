"""Moving files and folders: by a rename where the store can, and otherwise by a copy and a removal."""

import errno

from filesystems._api.copying import copy_file, copy_listed, refuse_nesting
from filesystems._api.files import makedirs, remove, remove_all, remove_folders
from filesystems._api.listing import entries, exists, isdir, stat, tree
from filesystems._api.ordering import in_stages
from filesystems._dispatch.location import Location
from filesystems.errors import UnsupportedError, VersionMismatchError, os_error
from filesystems.ops import ANY, Folders, Renames
from filesystems.uri import Uri


def rename(source: Uri, target: Uri) -> None:
    """Move a file or folder, like `os.replace`.

    The move is atomic if the backend can rename and both URIs have the same backend and layers. Otherwise
    everything is copied before anything is removed.

    Args:
        source: The file or folder to move.
        target: Its new URI, on any scheme. A file there is replaced; a folder there must be empty.

    Raises:
        FileNotFoundError: `source` does not exist.
        OSError: `target` is a folder that is not empty, or is not the same kind as `source`.
        ValueError: `target` is inside `source`.
        VersionMismatchError: `source` changed while it was being copied, so it was not removed.
        UnsupportedError: The move needs a copy, and `source` is or contains a link to a folder.
    """
    origin, destination = Location.of(source), Location.of(target)
    if origin.is_in_store_of(destination) and origin.path == destination.path:
        stat(source)
        return
    if origin.has(Folders) and _rename_in_place(origin, destination):
        return
    entry = stat(source)
    if entry.is_dir:
        _move_folder(origin, destination)
    elif origin.has(Folders) or not _rename_in_place(origin, destination):
        copy_file(origin, entry, destination, ANY, lambda count: None, follow_link=False)
        if stat(source) != entry:  # Also catches two different URIs that name the same file.
            raise VersionMismatchError("The file changed during the move, so it was kept", origin.uri)
        remove(source)


def _rename_in_place(origin: Location, destination: Location) -> bool:
    """Have the backend rename. False if it cannot, and the caller must copy and remove."""
    if not origin.can_reach(destination) or not origin.has(Renames):
        return False
    if destination.path.endswith("/") and not origin.has(Folders):
        raise os_error(errno.EISDIR, destination.uri)
    try:
        origin.call(origin.backend.rename, origin.path, destination.path)
    except UnsupportedError:
        return False
    return True


def _move_folder(origin: Location, destination: Location) -> None:
    refuse_nesting(origin, destination)
    if exists(destination.uri) and (not isdir(destination.uri) or entries(destination.uri)):
        raise os_error(errno.ENOTEMPTY if isdir(destination.uri) else errno.ENOTDIR, destination.uri)
    listing = tree(origin.uri)
    if stat(origin.uri.rstrip("/")).is_link or any(entry.is_dir and entry.is_link for _, entry in listing):
        raise UnsupportedError(
            "A link to a folder cannot move to another filesystem: use copytree", origin.uri
        )
    copy_listed(origin.uri, listing, destination.uri)
    if not listing:
        makedirs(destination.uri, exist_ok=True)
    copied, current = [row for row in listing if not row[1].is_dir], dict(tree(origin.uri))
    if any(current.get(name, entry) != entry for name, entry in copied):
        raise VersionMismatchError("A file changed during the move, so the folder was kept", origin.uri)
    # Remove only what was copied, so that a file added during the move is not lost.
    for stage in reversed(in_stages(copied)):
        remove_all(origin, [name for name, _ in stage])
    remove_folders(origin, ["", *(name for name, entry in listing if entry.is_dir)])
