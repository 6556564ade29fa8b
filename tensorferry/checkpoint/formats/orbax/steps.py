"""Which of a run's steps is the latest, and whether Orbax finished writing a step."""

import contextlib
import errno
import re
from collections.abc import Collection, Sequence
from typing import Any

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.ops import parallel_map
from filesystems.uri import basename, join, parent
from tensorferry.checkpoint.core.errors import blaming, quoted
from tensorferry.checkpoint.core.limits import MAX_INDEX_BYTES
from tensorferry.checkpoint.formats.orbax.folder import Folder, parse_json
from tensorferry.checkpoint.formats.orbax.naming import COMMIT_FILE, MANIFEST, STEP_INDEX, TREE_INDEX
from tensorferry.checkpoint.storage.looking import file_entry, names_in
from tensorferry.checkpoint.storage.small_file import SmallFile

_TEMPORARY = re.compile(r"\.orbax-checkpoint-tmp(-[0-9]+)?(?=/?\Z)")
_STEP = re.compile(r"(.+_)?([0-9]{1,20})/")
_MOST_ITEMS_PROBED = 16


def step_for(folder: str, names: Sequence[str]) -> str | None:
    """The step that a folder with these names stands for: itself or, for a run, its latest finished step."""
    if STEP_INDEX in names or TREE_INDEX in names:
        return folder
    if MANIFEST in names:
        raise UnsupportedError(
            f"This OCDBT database has no {TREE_INDEX}: an early Orbax wrote it, or the save did not finish; "
            "save it again with a current Orbax",
            folder,
        )
    numbered = [(name, match) for name in names if (match := _STEP.fullmatch(_TEMPORARY.sub("", name)))]
    if not numbered:
        return folder if _has_items(folder, names) else None
    prefixes = sorted({match[1] or "" for _, match in numbered})
    numbered.sort(key=lambda pair: int(pair[1][2]), reverse=True)
    found = [
        step
        for prefix in prefixes[:_MOST_ITEMS_PROBED]
        if (step := _latest(folder, [name for name, match in numbered if (match[1] or "") == prefix]))
    ]
    if len(found) > 1:
        raise ValueError(f"{folder!r} could mean several checkpoints; name one of {quoted(found)}")
    return join(folder, found[0]) if found else None


def require_finished(folder: Folder, step_fields: dict[str, Any] | None) -> None:
    """`step_fields` is None for an item, and for a step from before Orbax wrote an index for steps."""
    uri = folder.uri
    finished = COMMIT_FILE in folder.find([COMMIT_FILE])
    if not finished:
        if step_fields is None:
            with contextlib.suppress(PermissionError):
                step_fields = _read_fields(parent(uri))
        finished = step_fields is None or _is_committed(step_fields)
    if not finished or any(_TEMPORARY.search(basename(each)) for each in (uri, parent(uri))):
        raise DataLossError("Orbax has not finished saving this step; open an earlier one, or the run", uri)


def decode_fields(index: SmallFile) -> dict[str, Any]:
    with blaming(index.uri):
        if not isinstance(fields := parse_json(index.data, "The index"), dict):
            raise DataLossError("The index is not a JSON object")
    return fields


def _latest(run: str, newest_first: Sequence[str]) -> str | None:
    """Early releases marked no step as finished. An unmarked step counts only in a run with no marks."""
    unmarked, unfinished = None, []
    for name in newest_first:
        step = join(run, name)
        names = [] if _TEMPORARY.search(name) else names_in(step)
        fields = _read_fields(step) if STEP_INDEX in names and COMMIT_FILE not in names else None
        if COMMIT_FILE in names or (fields and _is_committed(fields)):
            return name
        if fields is not None or _TEMPORARY.search(name):
            unfinished.append(name)
        elif unmarked is None and (TREE_INDEX in names or _has_items(step, names)):
            unmarked = name
        elif unmarked is None and not unfinished and name == newest_first[:_MOST_ITEMS_PROBED][-1]:
            break  # These numbered folders are not Orbax's.
    if unfinished and not unmarked:
        message = f"The run has no finished step; Orbax has not finished {quoted(unfinished)}"
        raise FileNotFoundError(errno.ENOENT, message, run)
    return unmarked


def _has_items(step: str, names: Collection[str]) -> bool:
    """Whether a folder with no index of its own holds saved trees."""
    items = [name for name in names if name.endswith("/")]
    indexes = [join(step, name, TREE_INDEX) for name in items]
    own_steps = [join(step, name, STEP_INDEX) for name in items]
    if len(items) > _MOST_ITEMS_PROBED or not any(parallel_map(file_entry, indexes)):
        return False
    return not any(parallel_map(file_entry, own_steps))


def _read_fields(step: str) -> dict[str, Any] | None:
    index = SmallFile.read(join(step, STEP_INDEX), MAX_INDEX_BYTES)
    return None if index is None else decode_fields(index)


def _is_committed(fields: dict[str, Any]) -> bool:
    return fields.get("commit_timestamp_nsecs") is not None
