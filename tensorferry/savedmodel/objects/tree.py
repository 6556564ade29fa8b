"""Rebuilding a model's objects, and listing the functions among them."""

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorferry.dtypes import Array, DType
from tensorferry.printing import printable
from tensorferry.proto.objects_pb2 import SavedObject as Saved
from tensorferry.runtime import GraphError, UnsupportedOpsError
from tensorferry.runtime.attributes import decode_tensor
from tensorferry.runtime.building.context import is_tracing
from tensorferry.runtime.errors import malformed
from tensorferry.savedmodel.engines import Runner
from tensorferry.savedmodel.graph.editing import variable_name
from tensorferry.savedmodel.objects.functions import SavedFunction
from tensorferry.savedmodel.objects.object_graph import MOST_OBJECTS, ObjectGraph
from tensorferry.savedmodel.objects.traces import Traces
from tensorferry.savedmodel.starter import Starter

_CALL = "__call__"
_FUNCTIONS = ("function", "bare_concrete_function")
_CONTAINERS = {
    "trackable_list_wrapper": list,
    "trackable_tuple_wrapper": list,  # As in TensorFlow, which does not save a tuple's length or type.
    "trackable_dict_wrapper": dict,
    "signature_map": dict,
}
# What TensorFlow and Keras add to a model for their own use.
_BOOKKEEPING = {"signatures", "keras_api", "call_and_return_all_conditional_losses", "regularization_losses"}
_LONGEST_PATH = 256


class SavedObject:
    """An object of the model. It has the attributes that were saved, and no others."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"The saved object has no attribute {name!r}, only {_public(self)}")

    def __repr__(self) -> str:
        return f"<SavedObject with {_public(self)}>"


class _CallableObject(SavedObject):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)[_CALL](*args, **kwargs)


class SavedVariable:
    """A variable of the model. `np.asarray` gives its current value, as `numpy()` does."""

    def __init__(self, number: int, traces: Traces) -> None:
        self._number = number
        self._traces = traces
        self.trainable = traces.objects[number].variable.trainable

    @property
    def name(self) -> str:
        """Its key in `SavedModel.variables`, and in the `params` of `SavedModel.save`."""
        return variable_name(self._traces.editor.origin(self._traces.tensor_of(self._number)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numpy().shape

    @property
    def dtype(self) -> DType:
        return self.numpy().dtype

    def numpy(self) -> Array:
        """The current value, read-only."""
        starter = self._traces.starter
        starter.start()
        if (value := starter.graph.variables.get(self.name)) is None:
            raise UnsupportedOpsError([f"restoring the variable {self.name!r}"])
        return value

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        if is_tracing():  # The graph would silently miss every later assignment.
            raise TypeError(f"{self!r} cannot be traced; `numpy()` gives its present value, as a constant")
        return np.array(self.numpy(), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<SavedVariable {self.name!r}>"


class ObjectTree:
    """A model's objects. Listing its functions builds none of them, so it expands no constant."""

    def __init__(self, objects: ObjectGraph, assets: Sequence[str], starter: Starter, runner: Runner) -> None:
        self._traces = Traces(objects, assets, starter, runner)

    @functools.cached_property
    def root(self) -> Any:
        return _build(self._traces)

    def functions(self) -> dict[str, SavedFunction]:
        """The functions that the model's author is likely to have meant for calling, by their paths."""
        found = {}
        for number, path in _walk(self._traces, everything=False):
            saved = self._traces.objects[number]
            if saved.function.concrete_functions or saved.HasField("bare_concrete_function"):
                found[path] = SavedFunction(path, saved, self._traces)
        return found


def _build(traces: Traces) -> Any:
    """Build every object that the root leads to. There may be cycles, so nothing here recurses."""
    paths = dict(_walk(traces, everything=True))
    built = {number: _new(number, path, traces) for number, path in paths.items()}
    gaps = 0
    for number, holder in built.items():
        children = {name: built[child] for name, child in _children(traces.objects[number]).items()}
        if isinstance(holder, list):
            # A named tuple has its members under their names too.
            items = {
                int(name): each for name, each in children.items() if name.isdecimal() and len(name) < 19
            }
            length = max(items, default=-1) + 1
            if (gaps := gaps + length - len(items)) > MOST_OBJECTS:
                raise GraphError(f"the model's lists are over the limit of {MOST_OBJECTS:,} empty places")
            holder += map(items.get, range(length))
        elif children:
            (holder if isinstance(holder, dict) else vars(holder)).update(children)
    return built[0]


def _walk(traces: Traces, everything: bool) -> Iterator[tuple[int, str]]:
    """Each object once, with its shortest path from the root, such as `heads.0.__call__`."""
    queue, seen = deque([(0, "")]), {0}
    while queue:
        number, path = queue.popleft()
        yield number, path
        saved = traces.objects[number]
        is_container = saved.user_object.identifier in _CONTAINERS
        for name, child in _children(saved).items():
            if child not in seen and (everything or is_container or _is_meant_for_users(name)):
                seen.add(child)
                queue.append((child, (f"{path}.{name}" if path else name)[-_LONGEST_PATH:]))


def _is_meant_for_users(name: str) -> bool:
    return name == _CALL or (name.isidentifier() and not name.startswith("_") and name not in _BOOKKEEPING)


def _children(saved: Saved) -> dict[str, int]:
    """A function's children are only its traces and what they capture."""
    holds_attributes = saved.WhichOneof("kind") in ("user_object", "resource")
    return {child.local_name: child.node_id for child in saved.children} if holds_attributes else {}


def _new(number: int, path: str, traces: Traces) -> Any:
    saved = traces.objects[number]
    kind = saved.WhichOneof("kind")
    if kind in _FUNCTIONS:
        return SavedFunction(path or "the root", saved, traces)
    if kind == "variable":
        return SavedVariable(number, traces)
    if kind == "constant":
        return _constant(number, traces)
    if saved.user_object.identifier in _CONTAINERS:
        return _CONTAINERS[saved.user_object.identifier]()
    call = _children(saved).get(_CALL)
    is_callable = call is not None and traces.objects[call].WhichOneof("kind") in _FUNCTIONS
    made = _CallableObject() if is_callable else SavedObject()
    if kind == "asset":
        vars(made)["asset_path"] = _constant(number, traces).item().decode(errors="surrogateescape")
    return made


def _constant(number: int, traces: Traces) -> Array:
    node = traces.editor.node(traces.tensor_of(number))
    if "value" not in node.attr:
        raise malformed(f"the node {node.name!r} is not a constant")
    return np.asarray(decode_tensor(node.attr["value"].tensor))


def _public(holder: SavedObject) -> str:
    return printable(str([name for name in vars(holder) if name == _CALL or not name.startswith("_")]))
