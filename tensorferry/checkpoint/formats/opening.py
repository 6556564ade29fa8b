"""From any natural spelling of a checkpoint's path to a reader of the right format.

The code for folders and state files is imported on first use: opening an exact name needs none of it.
"""

import contextlib
import errno
import functools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, cast

import filesystems as fs
from filesystems.ops import parallel_map
from filesystems.transfer import Download, limit_gaps
from filesystems.uri import Uri, absolute, as_text, basename, join, parent
from tensorferry.checkpoint.core.errors import advising, quoted, refuse_other_format
from tensorferry.checkpoint.core.reader import Reader
from tensorferry.checkpoint.formats.base import HEAD_BYTES, Format
from tensorferry.checkpoint.formats.table import BUNDLE, FORMATS, V1, has_known_suffix, names_folder, owner_of
from tensorferry.checkpoint.formats.tensorflow.bundle.naming import INDEX_SUFFIX, index_uri, prefix_of
from tensorferry.checkpoint.formats.tensorflow.format import (
    GRAPH_FILES,
    V1_SHARD_SUFFIX,
    VARIABLES,
    is_v1_file,
)
from tensorferry.checkpoint.storage.looking import file_names, names_in
from tensorferry.checkpoint.storage.small_file import NO_SUCH_FILE

T = TypeVar("T")

_MOST_RESTARTS = 20
_MOST_FILES_PROBED = 32
_GAP_BYTES = 32 << 10
"""Some formats have a header before each tensor. Reading those should not fetch the tensors between them."""
_SITE = re.compile(r"(?i)https?://[^/?]+")
_HUB_REPOSITORY = re.compile(r"(?i)hf://((datasets|spaces|buckets)/)?[^/]+(/[^/]+)?(@refs/[^/]+/[^/]+)?")


@advising()
@limit_gaps(_GAP_BYTES)
def open_reader(uri: Uri) -> Reader:
    """Open a prefix, a checkpoint's file, a folder or a state file. A bundle's prefix costs one request."""
    path = absolute(uri)  # Files are opened later, when the current folder may have changed.
    if _SITE.fullmatch(path) or (_HUB_REPOSITORY.fullmatch(path) and _is_folder(path)):
        path += "/"  # As a prefix, it would lead to another host or repository: `NAME.index`.
    try:
        if reader := _open_exactly(path):
            return reader
    except PermissionError:  # S3 says this of a missing file too, to a user who may not list.
        if reader := _open_without_listing(path):
            return reader
        raise
    try:
        return _search(path)
    except (FileNotFoundError, PermissionError, fs.UnsupportedError):
        if reader := _open_without_listing(path):
            return reader
        raise


def with_reader(uri: Uri, work: Callable[[Reader], T]) -> T:
    """Do `work` on a checkpoint, starting again if a save replaces it meanwhile."""
    for _ in range(_MOST_RESTARTS):
        try:
            reader = open_reader(uri)
        except fs.VersionMismatchError:
            continue
        with contextlib.closing(reader):
            try:
                return work(reader)
            except fs.VersionMismatchError as error:
                if error.filename != reader.uri and error.filename not in reader.files:
                    raise
    raise fs.VersionMismatchError("The checkpoint is being replaced faster than it can be read", as_text(uri))


def _open_exactly(path: str) -> Reader | None:
    """What a save to this name would have written."""
    if owner := owner_of(path):
        return owner.open(path)
    if names_folder(path):
        return BUNDLE.open(path) or BUNDLE.open(join(path, BUNDLE.standard_names[0]))
    if has_known_suffix(path):
        return _open_file_or_bundle(path)
    # `model.meta` may be a prefix of its own, but a save to `model.index` goes to the prefix `model`.
    prefixes = [prefix_of(path), path] if path.endswith(INDEX_SUFFIX) else [path, prefix_of(path)]
    return next(filter(None, map(BUNDLE.open, dict.fromkeys(prefixes))), None)


def _open_file_or_bundle(path: str) -> Reader | None:
    """A name such as `model.pt` may be a file, the prefix of a bundle, or both."""

    refusals: list[PermissionError] = []

    def attempt(look: Callable[[str], object]) -> object:
        try:
            return look(path)
        except PermissionError as refusal:
            refusals.append(refusal)
            return None

    found = parallel_map(attempt, [BUNDLE.open, _format_of_file])
    bundle, format = cast("Reader | None", found[0]), cast("Format | None", found[1])
    if bundle and format:
        file_is_newer = (fs.stat(path).mtime_ns or 0) >= (fs.stat(index_uri(path)).mtime_ns or 0)
        warnings.warn(
            f"{path!r} is both a {format.name} file and the prefix of a TensorFlow checkpoint. Opening the "
            f"{'file' if file_is_newer else 'checkpoint'}, which is newer; rename one of them",
            stacklevel=2,
        )
        return format.open(path) if file_is_newer else bundle
    if refusals and not (bundle or format):
        raise refusals[0]
    return format.open(path) if format else bundle


def _open_without_listing(path: str) -> Reader | None:
    """A web server shows no folders, and a bucket may forbid listing, but the usual names can be tried."""

    def attempts() -> Iterator[Callable[[], Reader | None]]:
        if not owner_of(path):
            yield lambda: _open_latest(path)[0]
            for name in (*(name for each in FORMATS for name in each.standard_names), VARIABLES):
                yield functools.partial(_open_exactly, join(path, name))
            yield lambda: BUNDLE.open(prefix_of(path))
            yield lambda: found.open(path) if (found := _format_of_file(path)) else None

    for attempt in attempts():
        with contextlib.suppress(PermissionError):
            if reader := attempt():
                return reader
    return None


def _search(path: str) -> Reader:
    from tensorferry.checkpoint.formats.tensorflow.state_file import STATE_FILE

    if _is_folder(path):
        return _open_folder(path)
    if basename(path) == STATE_FILE and fs.exists(path) and not (is_v1_file(path) or _format_of_file(path)):
        return _open_folder(parent(path))
    if basename(path) in GRAPH_FILES and (reader := BUNDLE.open(join(parent(path), VARIABLES))):
        return reader
    if not owner_of(path) and (reader := _open_by_content(path)):
        return reader
    raise FileNotFoundError(errno.ENOENT, "No checkpoint has this name or prefix", path)


def _open_by_content(path: str) -> Reader | None:
    """Open a file whose name does not tell its format, or the stem of a V1 checkpoint's shards."""
    name = basename(path)
    stem = V1_SHARD_SUFFIX.sub("", prefix_of(name))
    try:
        siblings = file_names(parent(path), stem)
    except fs.UnsupportedError:  # The store has no listing, as with HTTP.
        siblings = [name] if fs.exists(path) else []
    if name in siblings:
        if name == prefix_of(name) and is_v1_file(path):
            return V1.open(path)
        if format := _format_of_file(path):
            return format.open(path)
        if name == prefix_of(name):
            with Download(path) as source:
                refuse_other_format(source, path)
            # The format that the name suggests can best say what is wrong with the file.
            return next((each for each in FORMATS if name.endswith(each.suffixes)), V1).open(path)
    if sharded := [each for each in V1.find(siblings) if V1_SHARD_SUFFIX.sub("", each) == stem]:
        return V1.open(join(parent(path), _only(sharded, path)))
    if any(each != stem and prefix_of(each) == stem for each in siblings):
        raise FileNotFoundError(
            errno.ENOENT,
            "The checkpoint's index is missing; copy it too, or let the save finish",
            index_uri(prefix_of(path)),
        )
    return None


def _open_folder(folder: str) -> Reader:
    try:
        reader, latest = _open_latest(folder)
    except fs.DataLossError:  # Another format may use the state file's name, as Orbax once did.
        if reader := _open_whole_folder(folder, names_in(folder)):
            return reader
        raise
    if reader:
        return reader
    # macOS puts `._NAME` beside each file that it copies to another kind of disk.
    names = [name for name in names_in(folder) if not name.startswith("._")]
    if found := _checkpoints_in(folder, names):
        name = _only(list(found), folder)
        if reader := found[name].open(join(folder, name)):
            if latest:
                warnings.warn(
                    f"The state file names {latest!r}, which is gone; opening {name!r}", stacklevel=2
                )
            return reader
    if reader := _open_whole_folder(folder, names):
        return reader
    gone = f"; its state file names {latest!r}" if latest else ""
    raise FileNotFoundError(errno.ENOENT, f"The folder holds no checkpoint{gone}", folder)


def _open_whole_folder(folder: str, names: Sequence[str]) -> Reader | None:
    return next(filter(None, (each.open_folder(folder, names) for each in FORMATS)), None)


def _open_latest(folder: str) -> tuple[Reader | None, str]:
    """The checkpoint that the folder's state file names, if it is there, and that name."""
    from tensorferry.checkpoint.formats.tensorflow.latest import latest_in
    from tensorferry.checkpoint.formats.tensorflow.state_file import local_names

    latest = latest_in(folder)
    for name in local_names(latest) if latest else ():
        path = join(folder, name)
        if reader := _open_exactly(path) or (_open_by_content(path) if name else None):
            return reader, latest
    return None, latest


def _checkpoints_in(folder: str, names: Sequence[str]) -> dict[str, Format]:
    """The folder's checkpoints in preferred formats or, if it has none, in the others."""
    files = [name for name in names if not name.endswith("/")]
    if found := {name: each for each in FORMATS if each.preferred for name in each.find(files)}:
        return found
    probed = sorted((name for name in files if not owner_of(name)), key=_suggests_other_than_v1)
    del probed[_MOST_FILES_PROBED:]
    verdicts = parallel_map(lambda name: is_v1_file(join(folder, name)), probed)
    if found := {name: V1 for name, is_v1 in zip(probed, verdicts, strict=True) if is_v1}:
        return found
    if "variables/" in names and fs.exists(index_uri(join(folder, VARIABLES))):
        return {VARIABLES: BUNDLE}
    return {name: each for each in FORMATS if not each.preferred for name in each.find(names)}


def _suggests_other_than_v1(name: str) -> bool:
    return has_known_suffix(name) and not name.endswith(BUNDLE.saved_suffixes)


def _format_of_file(uri: str) -> Format | None:
    try:
        with Download(uri) as source:
            head = source.read(0, HEAD_BYTES)
    except NO_SUCH_FILE:
        return None
    # Where two formats accept the same start, as with zip archives, the suffix decides.
    fitting = [each for each in FORMATS if each.sniff(head)]
    return max(fitting, key=lambda each: uri.endswith(each.suffixes), default=None)


def _only(names: Sequence[str], place: str) -> str:
    if len(names) > 1:
        raise ValueError(f"{place!r} could mean several checkpoints; name one of {quoted(names)}")
    return names[0]


def _is_folder(path: str) -> bool:
    try:
        return fs.stat(path).is_dir
    except NO_SUCH_FILE:
        return False
