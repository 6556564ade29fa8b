"""Writing a SavedModel: a new one, a copy, or one with new values.

The graph file goes last: servers watch for it.
"""

import contextlib
import errno
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

import filesystems as fs
from filesystems.folders import Listing, copy_listed, entries, tree
from filesystems.transfer import Download, Progress
from filesystems.uri import Uri, join
from tensorferry import dtypes
from tensorferry.checkpoint.core.errors import quoted
from tensorferry.checkpoint.formats.tensorflow.format import GRAPH_FILES, VARIABLES
from tensorferry.checkpoint.lazy import Checkpoint, open_checkpoint
from tensorferry.checkpoint.load import copy_checkpoint
from tensorferry.checkpoint.save import save
from tensorferry.checkpoint.storage.commit import write_small_file
from tensorferry.dtypes import Array
from tensorferry.runtime.ops.state.restore import partition_of
from tensorferry.savedmodel.conversion import check_shape, convert, reworded
from tensorferry.savedmodel.graph.startup import Startup, Stored
from tensorferry.savedmodel.storage import assets
from tensorferry.savedmodel.storage.duplicates import find_duplicates, with_params
from tensorferry.savedmodel.storage.folder import Folder, folder_of
from tensorferry.savedmodel.storage.links import check_links, refuse_shared_folders

_FINGERPRINT = "fingerprint.pb"
_COMPANIONS = (_FINGERPRINT, "keras_metadata.pb", "tfhub_module.pb", "assets/", "assets.extra/", "debug/")


def write_saved_model(
    target: str,
    graph: bytes,
    asset_files: Mapping[str, bytes],
    tensors: Mapping[str, Array],
    durable: bool,
    progress: Progress | None,
) -> None:
    files = {f"{assets.FOLDER}/{name}": content for name, content in asset_files.items()}
    with _publishing(target, GRAPH_FILES[0], graph, files, files.__getitem__, durable) as is_there:
        save(join(target, VARIABLES), tensors, durable=durable, progress=progress)
        for name in () if is_there else files:
            write_small_file(join(target, name), files[name], durable=durable)


def copy_saved_model(src: Uri, dst: Uri, *, durable: bool, atomic: bool, progress: Progress | None) -> None:
    source = Folder(src)
    source.verify_all_but_tensors()

    def copy_variables(prefix: str) -> None:
        copy_checkpoint(
            join(source.uri, VARIABLES), prefix, durable=durable, atomic=atomic, progress=progress
        )

    _publish(source, folder_of(dst), _companions(source), copy_variables, durable)


def save_with_variables(
    source: Folder,
    dst: Uri,
    startup: Startup,
    current: Mapping[str, Array],
    params: Mapping[str, Any],
    progress: Progress | None,
) -> None:
    new = _checked(params, current)
    tensors: dict[str, Array] = {}
    if source.has_checkpoint():
        with open_checkpoint(join(source.uri, VARIABLES)) as checkpoint:
            values = with_params(current, new, find_duplicates(startup, checkpoint))
            tensors = _tensors(checkpoint, startup.variables(), values)
    companions = [row for row in _companions(source) if row[0] != _FINGERPRINT]
    _publish(
        source, folder_of(dst), companions, lambda prefix: save(prefix, tensors, progress=progress), True
    )


def _checked(params: Mapping[str, Any], current: Mapping[str, Array]) -> dict[str, Array]:
    if unknown := sorted(params.keys() - current.keys()):
        raise KeyError(f"The model has no variable {quoted(unknown)}, only {quoted(current)}")
    arrays = {}
    for name, value in params.items():
        try:
            arrays[name] = convert(value, dtypes.from_numpy(current[name].dtype))
            check_shape(arrays[name], current[name].shape)
        except (TypeError, ValueError) as error:
            raise reworded(error, f"Cannot use the value for {name!r}: {error}") from None
    return arrays


def _tensors(
    checkpoint: Checkpoint, places: Mapping[str, Stored], values: Mapping[str, Array]
) -> dict[str, Array]:
    """The source's checkpoint with these variables put in. A partitioned variable is stored whole."""
    tensors = {places[name].key: value for name, value in values.items() if not places[name].partition}
    tensors |= checkpoint.read(checkpoint.keys() - tensors.keys())
    for name, value in values.items():
        key, partition = places[name]
        if partition:
            np.copyto(partition_of(key, tensors[key], value.dtype, partition), value)
    return tensors


def _companions(source: Folder) -> Listing:
    """The model's files besides its graph and its checkpoint."""
    folder, found = source.uri, []
    for name, entry in entries(folder):
        if name + "/" * entry.is_dir in _COMPANIONS:
            found.append((name + "/" * entry.is_dir, entry))
            if entry.is_dir:
                found += [(f"{name}/{inner}", row) for inner, row in tree(join(folder, name))]
    check_links(folder, source.graph_file, found)
    return [row for row in found if not row[1].is_dir]


def _publish(
    source: Folder, target: str, companions: Listing, write_variables: Callable[[str], None], durable: bool
) -> None:
    def read(name: str) -> bytes:
        return fs.read_bytes(join(source.uri, name))

    with _publishing(target, source.graph_file, _graph_bytes(source), dict(companions), read, durable):
        if source.has_checkpoint():
            write_variables(join(target, VARIABLES))
        if target != source.uri:
            copy_listed(source.uri, companions, target, follow_link=False)


@contextlib.contextmanager
def _publishing(
    target: str,
    graph_file: str,
    graph: bytes,
    companions: Collection[str],
    read: Callable[[str], bytes],
    durable: bool,
) -> Iterator[bool]:
    """The block writes the variables and the companions. It is told whether the model is there already."""
    refuse_shared_folders(target, [VARIABLES, *companions])
    replacing = _is_same_model(target, graph, companions, read)
    if _FINGERPRINT not in companions and fs.exists(join(target, _FINGERPRINT)):
        fs.remove(join(target, _FINGERPRINT))
    yield replacing
    if not replacing:
        write_small_file(join(target, graph_file), graph, durable=durable)


def _graph_bytes(source: Folder) -> bytes:
    """The graph file's original bytes. Serialising the parsed graph would not do, since startup edits it."""
    with Download(join(source.uri, source.graph_file)) as file:
        graph = file.read()
        if file.stat() != source.graph_entry:
            raise fs.VersionMismatchError("The model was replaced after it was opened", file.uri)
    return graph


def _is_same_model(
    target: str, graph: bytes, companions: Iterable[str], read: Callable[[str], bytes]
) -> bool:
    """Whether `target` already holds this model. Raises if it holds another, as that swap is not atomic."""
    present = [name for name in GRAPH_FILES if fs.exists(join(target, name))]
    if not present:
        return False

    def has(name: str, content: bytes) -> bool:
        return fs.exists(join(target, name)) and fs.read_bytes(join(target, name)) == content

    names = [name for name in companions if name.startswith(assets.FOLDER + "/")]
    if has(present[0], graph) and all(has(name, read(name)) for name in names):
        return True
    message = "A model with another graph or other assets is here; remove it, or write a new version"
    raise FileExistsError(errno.EEXIST, message, target)
