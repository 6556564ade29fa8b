"""One saved tree: `_METADATA` gives the path to each leaf, and each array is stored under its dotted path."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from filesystems.errors import DataLossError
from tensorferry import dtypes
from tensorferry.checkpoint.core import boxes, limits
from tensorferry.checkpoint.core.errors import blaming
from tensorferry.checkpoint.formats.orbax import ocdbt, zarr
from tensorferry.checkpoint.formats.orbax.chunks import Chunked
from tensorferry.checkpoint.formats.orbax.fetch import read_small
from tensorferry.checkpoint.formats.orbax.folder import Folder, Value, parse_json
from tensorferry.checkpoint.formats.orbax.naming import COMMIT_FILE, MANIFEST, TREE_INDEX
from tensorferry.checkpoint.formats.pytorch.tree import Leaf
from tensorferry.checkpoint.formats.views.reader import Constant
from tensorferry.checkpoint.formats.views.view import Unreadable
from tensorferry.checkpoint.trees import scalars

_STRINGS = "_strings.json"
_ARRAY_NOTES = "array_metadatas/process_0"
_OTHER_FILES = (MANIFEST, COMMIT_FILE, "_sharding")
_EMPTY: dict[str, Callable[[], Any]] = {
    "None": lambda: None,
    "NamedTuple": lambda: None,
    "Dict": dict,
    "List": list,
    "Tuple": tuple,
}
_ARRAY_KINDS = {"jax.Array": "jax", "np.ndarray": "numpy", "scalar": "scalar"}
_SCALAR_KINDS = {"b": "bool", "i": "int", "u": "int", "f": "float", "c": "complex"}
_SEQUENCE_KEY = 1
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


class _Entry(NamedTuple):
    path: tuple[str | int, ...]
    """An integer is a position in a sequence. A mapping's keys are stored as text, whatever they were."""
    type: str
    is_skipped: bool

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))


def read_item(folder: Folder, prefix: str) -> tuple[Any, Any]:
    """The tree whose files start with `prefix`, with a `Leaf` for each leaf, and its custom metadata."""
    wanted = (TREE_INDEX, _STRINGS, _ARRAY_NOTES)
    files = folder.find(prefix + name for name in (*wanted, *_OTHER_FILES))
    texts = read_small({name: files[prefix + name] for name in wanted if prefix + name in files})
    parsed = {name: parse_json(text, repr(prefix + name)) for name, text in texts.items()}
    with blaming(files[prefix + TREE_INDEX].uri):
        try:
            fields, strings = dict(parsed[TREE_INDEX]), dict(parsed.get(_STRINGS, {}))
            entries = [_entry(each) for each in fields["tree_metadata"].values()]
            key_kinds = _key_kinds(parsed.get(_ARRAY_NOTES))
        except _MALFORMED as error:
            raise DataLossError("The description of the tree is malformed") from error
    if len(entries) > limits.MAX_TENSORS:
        raise DataLossError(f"The tree is over the limit of {limits.MAX_TENSORS} leaves")
    names = [each.name for each in entries if each.type in _ARRAY_KINDS and not each.is_skipped]
    if len(set(names)) < len(names):
        raise DataLossError(
            "Two arrays were saved under one dotted name, so one of them is lost; rename one, and save again"
        )
    arrays = _arrays(folder, prefix, names, fields)
    leaves = [(each.path, _leaf(each, arrays, strings, key_kinds)) for each in entries]
    return _nested(leaves, 0) if leaves else {}, fields.get("custom_metadata")


def json_tree(value: Any, depth: int = 0) -> Any:
    """A JSON value, with a `Leaf` for each number and string."""
    if depth > limits.MAX_NESTING:
        raise DataLossError(f"A JSON item nests deeper than the limit of {limits.MAX_NESTING} levels")
    if isinstance(value, dict):
        return {_unicode(key): json_tree(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [json_tree(each, depth + 1) for each in value]
    if value is None:
        return None
    array = scalars.to_array(_unicode(value) if isinstance(value, str) else value)
    return Leaf(Constant(array), type(value).__name__)


def _unicode(text: str) -> str:
    """JSON can hold lone surrogates, which no name or string tensor can."""
    if text != text.encode(errors="replace").decode():
        raise DataLossError(f"{text!r:.100} is not valid Unicode")
    return text


def _entry(fields: Any) -> _Entry:
    keys, value = fields["key_metadata"], fields["value_metadata"]
    if not 0 < len(keys) < limits.MAX_NESTING:
        raise DataLossError(f"A leaf has no path, or one over the limit of {limits.MAX_NESTING} levels")
    path = (int(k["key"]) if k["key_type"] == _SEQUENCE_KEY else _unicode(k["key"]) for k in keys)
    return _Entry(tuple(path), str(value["value_type"]), bool(value["skip_deserialize"]))


def _key_kinds(notes: Any) -> dict[str, str]:
    """The kind of leaf for each array that holds the data of a JAX PRNG key."""
    kinds = {}
    for each in notes["array_metadatas"] if notes else ():
        note = each["array_metadata"]
        if re.fullmatch(r"\w+", impl := (note.get("ext_metadata") or {}).get("random_key_impl", "")):
            kinds[note["param_name"]] = f"jax:key:{impl}"
    return kinds


def _arrays(
    folder: Folder, prefix: str, names: list[str], fields: Mapping[str, Any]
) -> dict[str, Chunked | Unreadable]:
    in_database = prefix + MANIFEST in folder.files
    if names and fields.get("use_ocdbt") and not in_database:
        raise DataLossError(f"The file {prefix + MANIFEST!r} is missing")
    database = ocdbt.read_database(folder, prefix) if in_database else None
    start = "" if in_database else prefix

    def find(keys: Iterable[str]) -> Mapping[str, Value]:
        return folder.find(keys) if database is None else database

    keys = {name: f"{start}{name}/{zarr.METADATA_KEYS[bool(fields.get('use_zarr3'))]}" for name in names}
    values = find(keys.values())
    if missing := [name for name, key in keys.items() if key not in values]:
        raise DataLossError(f"The array {missing[0]!r} is missing")
    texts = read_small({name: values[key] for name, key in keys.items()})
    decoded = {name: zarr.decode_layout(name, text) for name, text in texts.items()}
    layouts = {name: each for name, each in decoded.items() if isinstance(each, zarr.Layout)}
    if sum(zarr.count_cells(each.shape, each.chunk_shape) for each in layouts.values()) > limits.MAX_CHUNKS:
        raise DataLossError(f"The arrays are over the limit of {limits.MAX_CHUNKS} chunks")

    def value_keys(name: str) -> Iterable[tuple[zarr.Cell, str]]:
        layout = layouts[name]
        for cell in zarr.cells(boxes.whole(layout.shape), layout.value_shape):
            yield cell, f"{start}{name}/{layout.key(cell)}"

    values = find(key for name in layouts for _, key in value_keys(name))
    arrays: dict[str, Chunked | Unreadable] = {n: e for n, e in decoded.items() if isinstance(e, Unreadable)}
    for name, layout in layouts.items():
        if fields.get("store_array_data_equal_to_fill_value"):
            layout = replace(layout, zero_filled=False)
        stored = {}
        for cell, key in value_keys(name):
            if key in values:
                stored[cell] = values[key]
            elif not layout.zero_filled:
                raise DataLossError(f"The chunk {key!r} is missing")
        arrays[name] = Chunked(name, layout, stored, in_database)
    return arrays


def _leaf(
    entry: _Entry,
    arrays: Mapping[str, Chunked | Unreadable],
    strings: Mapping[str, Any],
    key_kinds: Mapping[str, str],
) -> Any:
    if entry.type in _EMPTY:
        return _EMPTY[entry.type]()
    if entry.is_skipped:
        return Leaf(Unreadable("value in the msgpack file of an early Orbax"), "numpy")
    if entry.type == "string":
        if not isinstance(text := strings.get(entry.name), str):
            raise DataLossError(f"The string {entry.name!r} is missing from {_STRINGS}")
        return json_tree(text)
    if entry.type not in _ARRAY_KINDS:
        return Leaf(Unreadable(f"value of the custom type {entry.type!r:.100}"), "numpy")
    array, kind = arrays[entry.name], _ARRAY_KINDS[entry.type]
    if kind == "scalar" and isinstance(array, Chunked):
        kind = _SCALAR_KINDS.get(dtypes.to_numpy(array.layout.code).kind, kind)
    return Leaf(array, key_kinds.get(entry.name, kind))


def _nested(leaves: list[tuple[tuple[str | int, ...], Any]], depth: int) -> Any:
    """The tree of these leaves, whose paths agree up to `depth`."""
    if any(len(path) == depth for path, _ in leaves):
        if len(leaves) > 1:
            raise DataLossError(f"The tree has two values at {leaves[0][0][:depth]!r}")
        return leaves[0][1]
    groups: dict[str | int, list[Any]] = {}
    for path, leaf in leaves:
        groups.setdefault(path[depth], []).append((path, leaf))
    children = {key: _nested(group, depth + 1) for key, group in groups.items()}
    if children.keys() == set(range(len(children))):
        return [children[position] for position in range(len(children))]
    return children
