"""Lookup tables."""

import itertools
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorferry.dtypes import STRING, Array, DType
from tensorferry.runtime.attributes import Shape, as_bytes
from tensorferry.runtime.registry import Engine, Kernel, Tensor, Traits, op
from tensorferry.runtime.state import Site

_WHOLE_LINE = -2
_LINE_NUMBER = -1

_STATEFUL = Traits(stateful=True, host=True, ignore=("Tkey", "Tval", "Tkeys", "Tout"))
_WRITES = _STATEFUL | Traits(outputs=())
_CREATES = Traits(stateful=True, host=True)


class Table:
    """A table that is filled once."""

    def __init__(self, key_dtype: DType, value_dtype: DType, value_shape: Shape = ()) -> None:
        self.key_dtype = key_dtype
        self.value_dtype = value_dtype
        self.value_shape = value_shape or ()
        self.entries: dict[Any, Any] | None = None
        self.lock = threading.Lock()

    def filled(self) -> dict[Any, Any]:
        if self.entries is None:
            raise ValueError("the table has not been initialised; run its initializer first")
        return self.entries

    def keys_of(self, keys: Array) -> list[Any]:
        if keys.dtype != self.key_dtype:
            raise ValueError(f"the table's keys are {self.key_dtype}, not {keys.dtype}")
        return keys.ravel().tolist()

    def pairs(self, keys: Array, values: Array) -> Iterable[tuple[Any, Any]]:
        if values.dtype != self.value_dtype:
            raise ValueError(f"the table's values are {self.value_dtype}, not {values.dtype}")
        return zip(self.keys_of(keys), values.reshape(keys.size, *self.value_shape).tolist(), strict=True)

    def load(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        entries: dict[Any, Any] = {}
        for key, value in pairs:
            if (first := entries.setdefault(key, value)) is not value and first != value:
                raise ValueError(f"the key {key!r} has two values, {first!r} and {value!r}")
        with self.lock:
            if self.entries is not None and len(self.entries) != len(entries):
                raise ValueError("the table was already initialised with different data")
            self.entries = self.entries or entries


class MutableTable(Table):
    def __init__(self, key_dtype: DType, value_dtype: DType, value_shape: Shape) -> None:
        super().__init__(key_dtype, value_dtype, value_shape)
        self.entries = {}
        self.reserved: list[Any] = []
        """The keys that mark the unused buckets in a dense table's checkpoint."""

    def load(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self.entries = {key: value for key, value in pairs if key not in self.reserved}


@op("HashTableV2", "HashTable", **_CREATES)
def hash_table(
    engine: Engine,
    site: Site,
    *,
    key_dtype: DType,
    value_dtype: DType,
    container: str = "",
    shared_name: str = "",
    use_node_name_sharing: bool = False,
) -> Kernel:
    table = Table(key_dtype, value_dtype)
    if shared_name or use_node_name_sharing:
        table = site.resource(container, shared_name, table)
    return lambda: table


@op("MutableHashTableV2", "MutableHashTableOfTensorsV2", **_CREATES)
@op(
    "MutableDenseHashTableV2",
    **_CREATES | Traits(ignore=("initial_num_buckets", "max_load_factor")),
)
def mutable_table(
    engine: Engine,
    site: Site,
    *,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: Shape = (),
    container: str = "",
    shared_name: str = "",
    use_node_name_sharing: bool = False,
) -> Kernel:
    table = MutableTable(key_dtype, value_dtype, value_shape)
    if shared_name or use_node_name_sharing:
        table = site.resource(container, shared_name, table)

    def kernel(*reserved: Array) -> Table:
        if any(key.ndim for key in reserved):
            raise NotImplementedError("keys that are vectors are not implemented")
        table.reserved = [key.item() for key in reserved]
        return table

    return kernel


@op("InitializeTableV2", "InitializeTable", "LookupTableImportV2", **_WRITES)
def load(engine: Engine) -> Kernel:
    def kernel(table: Table, keys: Array, values: Array) -> Sequence[Tensor]:
        table.load(table.pairs(keys, values))
        return ()

    return kernel


@op("LookupTableFindV2", "LookupTableFind", **_STATEFUL)
def find(engine: Engine) -> Kernel:
    def kernel(table: Table, keys: Array, default: Array) -> Array:
        shape = keys.shape + table.value_shape
        defaults: Iterable[Any]
        if default.shape == table.value_shape:
            defaults = itertools.repeat(default.tolist())
        else:
            defaults = np.broadcast_to(default, shape).reshape(keys.size, *table.value_shape).tolist()
        with table.lock:
            found = list(map(table.filled().get, table.keys_of(keys), defaults))
        return np.array(found, table.value_dtype).reshape(shape)

    return kernel


@op("LookupTableSizeV2", "LookupTableSize", **_STATEFUL)
def size(engine: Engine) -> Kernel:
    return lambda table: np.array(len(table.entries or ()), np.int64)


@op("LookupTableExportV2", **_STATEFUL | Traits(outputs=("keys", "values")))
def export(engine: Engine) -> Kernel:
    def kernel(table: Table) -> tuple[Array, Array]:
        with table.lock:
            entries = table.filled().copy()
        values = np.array(list(entries.values()), table.value_dtype)
        return np.array(list(entries), table.key_dtype), values.reshape(len(entries), *table.value_shape)

    return kernel


@op("LookupTableInsertV2", **_WRITES)
def insert(engine: Engine) -> Kernel:
    def kernel(table: Table, keys: Array, values: Array) -> Sequence[Tensor]:
        with table.lock:
            _changeable(table).update(table.pairs(keys, values))
        return ()

    return kernel


@op("LookupTableRemoveV2", **_WRITES)
def remove(engine: Engine) -> Kernel:
    def kernel(table: Table, keys: Array) -> Sequence[Tensor]:
        with table.lock:
            for key in table.keys_of(keys):
                _changeable(table).pop(key, None)
        return ()

    return kernel


def _changeable(table: Table) -> dict[Any, Any]:
    if not isinstance(table, MutableTable):
        raise ValueError("the table is not mutable")
    return table.filled()


@op("InitializeTableFromTextFileV2", "InitializeTableFromTextFile", **_WRITES)
def load_text_file(
    engine: Engine,
    site: Site,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: str = "\t",
    offset: int = 0,
) -> Kernel:
    def column(lines: Sequence[bytes], index: int, dtype: DType) -> Sequence[Any]:
        if index == _LINE_NUMBER:
            return range(offset, offset + len(lines))
        fields = lines if index == _WHOLE_LINE else _fields(lines, as_bytes(delimiter), index)
        return fields if dtype == STRING else np.array(fields).astype(dtype).tolist()

    def kernel(table: Table, filename: Array) -> Sequence[Tensor]:
        if table.entries is not None:
            return ()  # Tables made from the same file share a name, and each has its own initialiser.
        if site.state.read_asset is None:
            raise PermissionError("this graph was given no assets to read")
        path = filename.item().decode()
        try:
            lines = _lines(site.state.read_asset(path), vocab_size)
            keys, values = (
                column(lines, key_index, table.key_dtype),
                column(lines, value_index, table.value_dtype),
            )
            table.load(zip(keys, values, strict=True))
        except ValueError as error:
            raise ValueError(f"in the vocabulary {path!r}, {error}") from error
        return ()

    return kernel


def _lines(text: bytes, vocab_size: int) -> list[bytes]:
    """Split lines as TensorFlow did in training: drop carriage returns, and keep any byte-order mark."""
    if not text:
        raise ValueError("the vocabulary file has no lines")
    lines = text.replace(b"\r", b"").removesuffix(b"\n").split(b"\n")
    if vocab_size > len(lines):
        raise ValueError(f"there are {len(lines)} lines, but the graph expects {vocab_size}")
    if vocab_size >= 0:
        del lines[vocab_size:]
    if b"" in lines:
        raise ValueError(f"line {lines.index(b'') + 1} is empty")
    return lines


def _fields(lines: Sequence[bytes], delimiter: bytes, index: int) -> list[bytes]:
    rows = [line.split(delimiter) for line in lines]
    for number, row in enumerate(rows, 1):
        if len(row) <= index:
            raise ValueError(f"line {number} has {len(row)} columns, but the graph reads column {index + 1}")
    return [row[index] for row in rows]
