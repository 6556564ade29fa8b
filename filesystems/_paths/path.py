"""`Path`: the file API under `pathlib`'s names."""

import contextlib
import errno
import glob
import io
import os
import stat
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from filesystems._api import copying, files, globbing, listing, moving
from filesystems._base.buffers import Bytes, byte_view
from filesystems._paths.pure import PurePath
from filesystems._streams import streams
from filesystems.errors import os_error
from filesystems.ops import ABSENT, ANY, Guarantee
from filesystems.uri import Uri, absolute, as_folder, as_text, is_uri


class Path(PurePath):
    """A file or folder on any scheme, with the interface of `pathlib.Path`. It serves as any call's `uri`.

    Only a local one is a path to the operating system. For any other, `os.fspath` and so the built-in `open`
    raise `TypeError`. Its methods raise what the functions of `filesystems` do.

    Args:
        uri: A URI or a local path. The default is the current folder.
        *segments: Added as by `joinpath`.

    Example:
        >>> import filesystems as fs
        >>> notes = fs.Path("memory://path/run") / "notes.txt"
        >>> notes.write_text("hello")
        5
        >>> list(notes.parent.glob("*.txt"))
        [Path('memory://path/run/notes.txt')]
    """

    __slots__ = ()

    @staticmethod
    def cwd() -> "Path":
        """The current folder."""
        return Path(os.getcwd())

    @staticmethod
    def home() -> "Path":
        """The user's home folder."""
        return Path(os.path.expanduser("~"))

    def expanduser(self) -> Self:
        """The path itself: a leading `~` is expanded when a path is made."""
        return self

    def absolute(self) -> Self:
        """A path to the same file that does not depend on the current folder."""
        return self if self.is_absolute() else type(self)(absolute(self))

    def resolve(self, strict: bool = False) -> Self:
        """The absolute path without `.` and `..`, and on the local disk without links.

        Args:
            strict: Whether the file must exist.
        """
        if self._is_local:
            return type(self)(os.path.realpath(self, strict=strict))
        names: list[str] = []
        for name in self._names:
            if name == "..":
                del names[max(len(names) - 1, 1) :]  # Never the bucket.
            elif name != ".":
                names.append(name)
        resolved = self._with(self._anchor, tuple(names))
        if strict:
            listing.stat(resolved)
        return resolved

    def stat(self) -> os.stat_result:
        """The size, time and type under the names of `os.stat`. `filesystems.stat` tells the version too."""
        if self._is_local:
            return os.stat(self)
        entry = listing.stat(self)
        mode, nanoseconds = stat.S_IFDIR if entry.is_dir else stat.S_IFREG, entry.mtime_ns or 0
        return os.stat_result(
            (mode, 0, 0, 1, 0, 0, entry.size, 0, nanoseconds // 10**9, 0),
            {"st_mtime": nanoseconds / 1e9, "st_mtime_ns": nanoseconds},
        )

    def exists(self) -> bool:
        """Whether a file or folder is there. A network or permission error is raised."""
        return listing.exists(self)

    def is_dir(self) -> bool:
        """Whether a folder is there."""
        return listing.isdir(self)

    def is_file(self) -> bool:
        """Whether a file is there."""
        return os.path.isfile(self) if self._is_local else listing.isfile(self)

    def is_symlink(self) -> bool:
        """Whether a symbolic link is there."""
        if self._is_local:
            return os.path.islink(self)
        entry = listing.stat_or_none(self)
        return entry is not None and entry.is_link

    def samefile(self, other_path: Uri) -> bool:
        """Whether two paths name one file. Both must exist.

        Args:
            other_path: The other path.
        """
        mine, other = self.resolve(strict=True), type(self)(other_path).resolve(strict=True)
        return os.path.samefile(mine, other) if mine._is_local and other._is_local else mine == other

    def open(
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        **options: Any,
    ) -> IO[Any]:
        """Open the file with `filesystems.open`.

        Args:
            mode: As for the built-in `open`.
            buffering: Likewise.
            encoding: UTF-8 by default, whatever the locale.
            errors: How encoding errors are handled.
            newline: How line endings are translated.
            **options: The other options of `filesystems.open`.
        """
        options |= {"buffering": buffering, "encoding": encoding, "errors": errors, "newline": newline}
        return streams.open(self, mode, **options)

    def read_bytes(self) -> bytes:
        """The file's content."""
        return files.read_bytes(self)

    def read_text(
        self, encoding: str | None = None, errors: str | None = None, newline: str | None = None
    ) -> str:
        """The file's content, as text.

        Args:
            encoding: UTF-8 by default, whatever the locale.
            errors: How decoding errors are handled.
            newline: How line endings are translated.
        """
        content = io.BytesIO(self.read_bytes())  # One request, where `open` would first ask for the size.
        return io.TextIOWrapper(content, encoding or "utf-8", errors, newline).read()

    def write_bytes(self, data: Bytes) -> int:
        """Create or replace the file, and return the count of bytes.

        Args:
            data: Its whole content.
        """
        files.write_bytes(self, data)
        return len(byte_view(data))

    def write_text(
        self, data: str, encoding: str | None = None, errors: str | None = None, newline: str | None = None
    ) -> int:
        """Create or replace the file, and return the count of characters.

        Args:
            data: Its whole content.
            encoding: UTF-8 by default, whatever the locale.
            errors: How encoding errors are handled.
            newline: How line endings are translated.
        """
        with self.open("w", encoding=encoding, errors=errors, newline=newline) as file:
            return file.write(data)

    def touch(self, *, exist_ok: bool = True) -> None:
        """Create an empty file. One that exists keeps its content, and only a local one gets a new time.

        Args:
            exist_ok: Whether it may exist.
        """
        try:
            if self.exists():
                raise os_error(errno.EEXIST, as_text(self))
            files.write_bytes(
                self, b"", ABSENT if Guarantee.CREATE_IF_ABSENT in files.guarantees(self) else ANY
            )
        except FileExistsError:
            if not exist_ok:
                raise
            if self._is_local:
                os.utime(self)

    def mkdir(self, *, parents: bool = False, exist_ok: bool = False) -> None:
        """Create the folder.

        Args:
            parents: Whether to create the folders above it. A bucket needs none.
            exist_ok: Whether it may exist.
        """
        if not parents and listing.has_real_folders(self):
            listing.stat(self.parent)
        files.makedirs(self, exist_ok)

    def unlink(self, missing_ok: bool = False) -> None:
        """Remove the file or link.

        Args:
            missing_ok: Whether it may be missing.
        """
        with contextlib.suppress(*[FileNotFoundError] * missing_ok):
            files.remove(self)

    def rmdir(self) -> None:
        """Remove the folder, which must be empty."""
        files.rmdir(self)

    def iterdir(self) -> Iterator[Self]:
        """The folder's files and subfolders, sorted."""
        return (self._below([name]) for name in listing.listdir(self))

    def glob(self, pattern: str) -> Iterator[Self]:
        """The paths under this folder that match, sorted. Hidden files match too.

        Args:
            pattern: A relative pattern, in which `**` is any number of folders.
        """
        if not pattern or pattern.startswith("/") or is_uri(pattern):
            raise ValueError(f"The pattern must be a relative path, not {pattern!r}")
        top = as_folder(self)
        escaped = self._anchor + glob.escape(top.removeprefix(self._anchor))
        found = globbing.glob(escaped + pattern, recursive=True, include_hidden=True)
        return (self._below(filter(None, uri.removeprefix(top).split("/"))) for uri in found)

    def rglob(self, pattern: str) -> Iterator[Self]:
        """`glob`, at any depth.

        Args:
            pattern: A relative pattern.
        """
        return self.glob(pattern if pattern.startswith("/") else f"**/{pattern}")

    def walk(
        self, top_down: bool = True, on_error: Callable[[OSError], object] | None = None
    ) -> Iterator[tuple[Self, list[str], list[str]]]:
        """Yield `(folder, subfolders, files)` for this folder and all under it. Links count as files.

        Args:
            top_down: Whether a folder comes before its subfolders. Then names can be removed to skip them.
            on_error: Called with the error of a folder that cannot be listed. By default it is raised.
        """
        try:
            rows = listing.entries(self)
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)
            return
        subfolders = [name for name, entry in rows if entry.is_dir and not entry.is_link]
        level = self, subfolders, [name for name, entry in rows if entry.is_link or not entry.is_dir]
        if top_down:
            yield level
        for name in subfolders:
            yield from self._below([name]).walk(top_down, on_error)
        if not top_down:
            yield level

    def rename(self, target: Uri) -> Self:
        """Move the file or folder with `filesystems.rename`, and return its new path.

        Args:
            target: The new path. A file there is replaced.

        Raises:
            ValueError: This path is a URI and `target` is relative, which would move it to the local disk.
        """
        destination = type(self)(target)
        if not self._is_local and not destination.is_absolute():
            raise ValueError(
                f"{destination!r} is relative, so {self!r} would move to the local disk. "
                "Pass path.with_name(...) to keep it where it is, or call move"
            )
        return self.move(destination)

    replace = rename

    def move(self, target: Uri) -> Self:
        """Move the file or folder to any scheme, and return its new path.

        Args:
            target: The new path. A file there is replaced.
        """
        moving.rename(self, target)
        return type(self)(target)

    def move_into(self, target_dir: Uri) -> Self:
        """`move`, keeping the name.

        Args:
            target_dir: The folder to move into.
        """
        return self.move(self._inside(target_dir))

    def copy(self, target: Uri) -> Self:
        """Copy the file or folder to any scheme, and return the copy's path.

        Args:
            target: The copy's path. Files there are replaced.
        """
        (copying.copytree if self.is_dir() else copying.copy)(self, target)
        return type(self)(target)

    def copy_into(self, target_dir: Uri) -> Self:
        """`copy`, keeping the name.

        Args:
            target_dir: The folder to copy into.
        """
        return self.copy(self._inside(target_dir))

    def _inside(self, folder: Uri) -> Self:
        if self.name in ("", ".", ".."):
            raise ValueError(f"{self!r} has no name that a folder could hold")
        return type(self)(folder)._below([self.name])


Path.__module__ = "filesystems"  # What `show_public_names` does for the names that are imported at once.
