"""`build`: a tree from its stored structure and its tensors. It imports nothing that a file names."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from filesystems.errors import DataLossError, UnsupportedError
from tensorferry.checkpoint.core.errors import quoted
from tensorferry.checkpoint.core.reader import Spec
from tensorferry.checkpoint.trees import constants, frameworks, number_lists, objects, scalars, structure
from tensorferry.checkpoint.trees.objects import registered
from tensorferry.checkpoint.trees.objects.base import Converter
from tensorferry.checkpoint.trees.objects.torch import SUBCLASS
from tensorferry.checkpoint.trees.placing import on_device
from tensorferry.checkpoint.trees.structure import ROOT_NAME, Node
from tensorferry.dtypes import Array

_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "OrderedDict": collections.OrderedDict,
    "Counter": collections.Counter,
    "list": list,
    "tuple": tuple,
}
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def needed_names(node: Node, specs: Mapping[str, Spec], name: str = ROOT_NAME, path: str = "") -> list[str]:
    """The tensors that `build` needs. Whatever can be refused before they are read is refused here."""
    for each, _, _ in structure.walk(node):
        if each["type"] == structure.OBJECT:
            objects.named(each["name"])
    kinds = structure.leaf_kinds(node, name, path)
    if unfit := [each for each, kind in kinds.items() if each not in specs or not fits(kind, specs[each])]:
        raise DataLossError(
            f"The stored structure does not match the tensors {quoted(unfit)}; pass like= to read without it"
        )
    return list(kinds)


def fits(kind: str, spec: Spec) -> bool:
    """Whether a stored tensor can become a leaf of this kind."""
    if kind.startswith(structure.PACKED):
        return len(spec.shape) == 1 and fits(kind.removeprefix(structure.PACKED), spec._replace(shape=()))
    return kind not in scalars.KINDS or scalars.can_be(kind, spec)


def build(
    node: Node,
    take: Callable[[str], Array],
    framework: str | None,
    name: str = ROOT_NAME,
    path: str = "",
    *,
    device: Any = None,
) -> Any:
    """The tree that `node` describes. `take` returns the array that has a given name."""
    if not isinstance(node, dict):
        return None if node is None else on_device(_leaf(node, take(name), framework), device)
    kind = node["type"]
    if "packed" in node:
        return _CONTAINERS[kind](number_lists.unpack(node["packed"], take(name)))
    values = [
        build(child, take, framework, *place, device=device)
        for child, *place in structure.children(node, name, path)
    ]
    if kind == structure.OBJECT:
        if node["name"] == SUBCLASS and framework not in (None, "torch"):
            return values[0]
        return join(objects.named(node["name"]), node, values[0], name)
    return assemble(node, values, name)


def assemble(node: Node, values: list[Any], name: str) -> Any:
    """The container that `node` describes, with these children."""
    if (kind := node["type"]) in structure.SEQUENCES:
        return _CONTAINERS[kind](values)
    with _decoding(name):
        keys = constants.decode(node["keys"]) if "names" in node else node["keys"]
        items = dict(zip(keys, values, strict=True))
    if len(items) < len(values):
        raise UnsupportedError(f"Several keys of {name!r} would be restored as equal; pass like=")
    if kind == structure.NAMED_TUPLE:
        return _named_tuple(node["name"], tuple(items))(*values)
    return with_metadata(_CONTAINERS[kind](items), node, name)


def join(converter: Converter, node: Node, contents: Any, name: str) -> Any:
    """The object that has the settings in `node`."""
    settings = settings_of(node, name)
    if converter.name == SUBCLASS or converter.name.startswith(registered.PREFIX):
        return converter.join(settings, contents)  # An error in a user's class is no sign of a damaged file.
    with _decoding(name):
        return converter.join(settings, contents)


def settings_of(node: Node, name: str) -> Any:
    with _decoding(name):
        return constants.decode(node["settings"])


def with_metadata(mapping: Any, node: Node, name: str) -> Any:
    """`mapping`, given the `_metadata` of a PyTorch state dict if `node` stores one."""
    if node and "metadata" in node and isinstance(mapping, collections.OrderedDict):
        with _decoding(name):
            vars(mapping)["_metadata"] = collections.OrderedDict(constants.decode(node["metadata"]))
    return mapping


@contextlib.contextmanager
def _decoding(name: str) -> Iterator[None]:
    """Not `DataLossError`: the cause may be this machine, and a manager would fall back to an older step."""
    try:
        yield
    except _MALFORMED as error:
        raise UnsupportedError(
            f"Cannot rebuild {name!r} from the stored structure: {error!r}; "
            "`open_checkpoint` still gives the tensors"
        ) from error


def _leaf(kind: str, array: Array, framework: str | None) -> Any:
    if kind == structure.RAW:
        return array
    if kind in scalars.KINDS:
        return scalars.from_array(kind, array)
    origin, _, detail = kind.partition(":")
    chosen = framework or (origin if frameworks.is_installed(origin) else "numpy")
    return frameworks.named(chosen).from_host(array, detail if chosen == origin else "")


@functools.lru_cache(maxsize=1024)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """A class with the saved name and fields. It is cached because JAX compares trees by their classes."""
    try:
        return collections.namedtuple(name, fields, rename=True)
    except ValueError:
        return collections.namedtuple("Stored", fields, rename=True)
