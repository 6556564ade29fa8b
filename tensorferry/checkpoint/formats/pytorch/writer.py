"""Writing the zip layout. The pickle comes last, so that tensors can be sent before all shapes are known."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tensorferry import dtypes
from tensorferry.checkpoint.core import limits
from tensorferry.checkpoint.core.writer import SaveOptions, TensorStream
from tensorferry.checkpoint.formats.archives.annex import Annex
from tensorferry.checkpoint.formats.archives.writing import NewMember, write_archive
from tensorferry.checkpoint.formats.pytorch import pickling
from tensorferry.checkpoint.formats.pytorch.types import READABLE
from tensorferry.checkpoint.trees import number_lists, scalars, structure
from tensorferry.checkpoint.trees.frameworks import axes
from tensorferry.dtypes import Array

_MOST_TIES = limits.MAX_VIEW_GROWTH // 2
"""A tensor with more names than this is stored again, so that the file stays within a reader's limit."""


def save(uri: str, arrays: Mapping[str, Array], extras: Mapping[str, Any], options: SaveOptions) -> None:
    annex = Annex(extras)
    members = _members(arrays.items(), annex, list(arrays), keep_ties=True)
    write_archive(uri, members, annex, options, in_memory=True)


def stream(uri: str, tensors: TensorStream, options: SaveOptions) -> None:
    annex = Annex(tensors.extras)
    members = _members(tensors.arrays(), annex, list(tensors.specs), keep_ties=False)
    write_archive(uri, members, annex, options, in_memory=False)


def _members(
    arrays: Iterable[tuple[str, Array]], annex: Annex, names: list[str], *, keep_ties: bool
) -> Iterator[NewMember]:
    root = structure.stored_in(annex.extras)
    if not root or structure.leaf_kinds(root).keys() != set(names):
        root = {"type": "dict", "keys": names, "values": ["torch"] * len(names)}
    kinds = structure.leaf_kinds(root)
    lists = {name: node for node, name, _ in structure.walk(root) if "packed" in node}
    yield NewMember("archive/byteorder", b"little")
    pickled: dict[str, bytes] = {}
    keys: dict[object, str] = {}
    uses: collections.Counter[int] = collections.Counter()
    for name, array in arrays:
        value = _python_list(lists[name], array) if name in lists else _python_scalar(kinds[name], array)
        if value is not None:
            pickled[name] = pickling.pickle_value(value)
            continue
        # A streamed array is freed, and its id used again.
        identity = (id(array), uses[id(array)] // _MOST_TIES, kinds[name]) if keep_ties else name
        uses[id(array)] += 1
        if dtypes.name_of(dtypes.from_numpy(array.dtype)) not in READABLE:
            array = annex.stand_in(name, array)
        order = axes.order_in(kinds[name], len(array.shape))
        if identity not in keys:
            keys[identity] = str(len(keys))
            yield NewMember(f"archive/data/{keys[identity]}", b"", array.transpose(order) if order else array)
        pickled[name] = pickling.pickle_tensor(keys[identity], array, order)
    data = pickling.pickle_tree(root, pickled)
    if len(data) > limits.MAX_INDEX_BYTES:
        raise ValueError(f"The names and Python values are over the limit of {limits.MAX_INDEX_BYTES} bytes")
    yield NewMember("archive/data.pkl", data)
    yield NewMember("archive/version", b"3\n")


def _python_scalar(kind: str, array: Array) -> Any:
    """The Python value that was saved, unless a conversion has made the tensor into something else."""
    if not scalars.is_python(kind) or array.shape:
        return None
    try:
        value = scalars.from_array(kind, array)
        same = scalars.kind_of(value) == kind and scalars.to_array(value).dtype == array.dtype
    except (ValueError, AttributeError, OverflowError, TypeError):
        return None
    is_too_long = isinstance(value, int) and value.bit_length() > pickling.MOST_INTEGER_BITS
    return value if same and not is_too_long else None


def _python_list(node: structure.Node, array: Array) -> Any:
    """The list or tuple of Python numbers that was packed. None for NumPy's, or a very long one."""
    if node["packed"] == number_lists.NUMPY_SCALARS or array.size > limits.MAX_TENSORS:
        return None
    items = array.tolist()
    return items if node["type"] == "list" else tuple(items)
