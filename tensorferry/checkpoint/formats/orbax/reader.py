"""Opening a step, which is one saved tree or several named items, and reading its arrays."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from filesystems.errors import DataLossError, UnsupportedError, VersionMismatchError
from filesystems.ops import MIB, parallel_map
from filesystems.transfer import Progress
from filesystems.uri import basename, join
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.core.boxes import Box
from tensorferry.checkpoint.core.errors import blaming, quoted
from tensorferry.checkpoint.core.limits import MAX_INDEX_BYTES
from tensorferry.checkpoint.core.reader import Request, require_readable, target_of
from tensorferry.checkpoint.formats.orbax import zarr
from tensorferry.checkpoint.formats.orbax.chunks import Chunked, Target, read_boxes
from tensorferry.checkpoint.formats.orbax.coding import ZSTD_RATIO
from tensorferry.checkpoint.formats.orbax.fetch import read_small
from tensorferry.checkpoint.formats.orbax.folder import Folder, parse_json, size_of
from tensorferry.checkpoint.formats.orbax.item import json_tree, read_item
from tensorferry.checkpoint.formats.orbax.naming import COMMIT_FILE, MANIFEST, NAME, STEP_INDEX, TREE_INDEX
from tensorferry.checkpoint.formats.orbax.steps import decode_fields, require_finished
from tensorferry.checkpoint.formats.views.reader import Constant, Tensor
from tensorferry.checkpoint.storage.piece_reader import all_had_checksums, explaining_missing
from tensorferry.checkpoint.storage.small_file import SmallFile
from tensorferry.checkpoint.trees import structure
from tensorferry.checkpoint.trees.flattening import flatten
from tensorferry.dtypes import Array

_LONE_ITEM = "default"
"""What a `CheckpointManager` calls an item that was given no name."""
_METRICS = "metrics/metrics"
_JSON_FILE = "metadata"
_FREE_BYTES = 64 * MIB


def open_step(uri: str) -> "OrbaxReader | None":
    uri = uri.removesuffix("/")
    # The index is read before the listing, so an unchanged index shows that the listing is of its step.
    index = SmallFile.read(join(uri, STEP_INDEX), MAX_INDEX_BYTES)
    fields = None if index is None else decode_fields(index)
    index = index or SmallFile.read(join(uri, TREE_INDEX), MAX_INDEX_BYTES)
    with blaming(uri):
        folder = Folder(uri)
        if index is None:
            paths = [path for path in folder.files if path.partition("/")[2] == TREE_INDEX]
            if not paths or not (index := SmallFile.read(join(uri, paths[0]), MAX_INDEX_BYTES)):
                return None
        require_finished(folder, fields)
        try:
            with explaining_missing(index):
                return OrbaxReader(folder, index, *_read_step(folder, fields or {}))
        except DataLossError:
            _require_current(index)
            raise


class OrbaxReader:
    """It keeps no file open: a plain zarr checkpoint may have more files than a process may open."""

    format = NAME
    casts = True

    def __init__(self, folder: Folder, index: SmallFile, tree: Any, metadata: Mapping[str, Any]) -> None:
        try:
            leaves, root = flatten(tree, lambda leaf: leaf.kind)
        except ValueError as error:
            raise UnsupportedError(str(error)) from None
        self._tensors: dict[str, Tensor] = {name: leaf.tensor for name, leaf in leaves.items()}
        self._arrays = [each for each in self._tensors.values() if isinstance(each, Chunked)]
        self._index = index
        self.version = index.identity
        self.uri, self.metadata, self.extras = folder.uri, metadata, structure.as_extras(root)
        # A copy writes `files` in order. The commit marker is last, so half a copy never looks finished.
        paths = sorted(folder.files, key=lambda path: (basename(path) == COMMIT_FILE, -len(path)))
        self.files = list(dict.fromkeys([index.uri, *(folder.files[path].uri for path in paths)]))
        self.specs = {name: tensor.spec for name, tensor in self._tensors.items()}
        stored = sum(size_of(value) for array in self._arrays for value in array.values.values())
        if (total := sum(array.spec.nbytes for array in self._arrays)) > _FREE_BYTES + stored * ZSTD_RATIO:
            raise DataLossError(f"The arrays claim {total} bytes, far more than {stored} stored bytes hold")

    def stored_boxes(self, name: str) -> list[Box]:
        whole, array = boxes.whole(self.specs[name].shape), self._tensors[name]
        if not isinstance(array, Chunked):
            return [whole]
        grid = array.layout.chunk_shape
        return [boxes.overlap(zarr.box_of(cell, grid), whole) or () for cell in zarr.cells(whole, grid)]

    def read(self, requests: Sequence[Request], progress: Progress | None = None) -> list[Array]:
        for request in requests:
            require_readable(request.name, self.specs[request.name], self.uri)
        arrays, wanted = [], []
        for request in requests:
            tensor, spec = self._tensors[request.name], self.specs[request.name]
            arrays.append(out := target_of(request, spec))
            if isinstance(tensor, Constant):
                out[...] = tensor.array
            elif isinstance(tensor, Chunked):
                wanted.append((tensor, Target(request.box or boxes.whole(spec.shape), out)))
        self._read(wanted, progress)
        return arrays

    def verify(self, progress: Progress | None = None) -> bool:
        for name, spec in self.specs.items():
            require_readable(name, spec, self.uri)
        self._read([(each, Target(boxes.whole(each.spec.shape), None)) for each in self._arrays], progress)
        return all_had_checksums(self.uri for each in self._arrays if not each.has_checksums)

    def close(self) -> None:
        pass

    def _read(self, wanted: Sequence[tuple[Chunked, Target]], progress: Progress | None) -> None:
        """Plain zarr reuses its files' names, so only an unchanged index shows that they are this step's."""
        try:
            with explaining_missing(self._index), blaming(self.uri):
                read_boxes(wanted, progress)
        except DataLossError:
            _require_current(self._index)
            raise
        if not all(array.in_database for array, _ in wanted):
            _require_current(self._index)


def _require_current(index: SmallFile) -> None:
    if not index.is_current():
        raise VersionMismatchError(
            "The checkpoint was replaced or removed after it was opened; open it again", index.uri
        )


def _read_step(folder: Folder, fields: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The step's tree, and its custom metadata with its metrics."""
    handlers = fields.get("item_handlers")
    handlers = handlers if isinstance(handlers, dict) else {}
    indexes = [f"{name}/{index}" for name in handlers for index in (TREE_INDEX, _JSON_FILE)]
    files = folder.find([TREE_INDEX, _METRICS, *indexes])
    metadata = _as_dict(fields.get("custom_metadata"))
    if TREE_INDEX in files:
        tree, custom = read_item(folder, "")
        return tree, _as_dict(custom) | metadata
    if MANIFEST in files:
        raise UnsupportedError(f"The tree has no {TREE_INDEX}, as with an early Orbax; save it again")
    names = {path.partition("/")[0] for path in files if "/" in path} | handlers.keys()
    if _METRICS in files:
        metadata.setdefault("metrics", _read_json(folder, _METRICS))
        names.remove("metrics")
    ordered, unknown = sorted(names), list[str]()
    trees = parallel_map(lambda name: _item(folder, name, handlers.get(name), unknown), ordered)
    items = {name: tree for name, tree in zip(ordered, trees, strict=True) if name not in unknown}
    if unknown:
        listed = quoted(f"{name}: {handlers[name]}" if name in handlers else name for name in sorted(unknown))
        if not items:
            raise UnsupportedError(
                f"None of the step's items is a tree with a {TREE_INDEX}: {listed}; read it with Orbax"
            )
        warnings.warn(
            f"{folder.uri!r} has items that are neither trees nor JSON; left out: {listed}", stacklevel=2
        )
    if not items:
        raise DataLossError("The step holds no items; open another step")
    return items[_LONE_ITEM] if names == {_LONE_ITEM} else items, metadata


def _item(folder: Folder, name: str, handler: object, unknown: list[str]) -> Any:
    """A tree, JSON, or (as for a random key) several of those. Anything else is added to `unknown`."""
    if f"{name}/{TREE_INDEX}" in folder.files:
        tree, _ = read_item(folder, name + "/")
        is_wrapped = str(handler).endswith(".ArrayCheckpointHandler") and isinstance(tree, dict)
        return next(iter(tree.values())) if is_wrapped and len(tree) == 1 else tree
    if f"{name}/{_JSON_FILE}" in folder.files:
        return json_tree(_read_json(folder, f"{name}/{_JSON_FILE}"))
    if str(handler).endswith(("StandardCheckpointHandler", "PyTreeCheckpointHandler", "PyTreeHandler")):
        raise DataLossError(f"The item {name!r} has lost its {TREE_INDEX}")
    paths = (path.split("/") for path in list(folder.files) if path.startswith(name + "/"))
    inner = sorted({path[1] for path in paths if path[2:] in ([TREE_INDEX], [_JSON_FILE])})
    if not inner:
        unknown.append(name)
    return {each: _item(folder, f"{name}/{each}", None, unknown) for each in inner}


def _read_json(folder: Folder, path: str) -> Any:
    return parse_json(read_small({0: folder.files[path]})[0], repr(path))


def _as_dict(custom: Any) -> dict[str, Any]:
    return dict(custom) if isinstance(custom, dict) else {"custom_metadata": custom} if custom else {}
