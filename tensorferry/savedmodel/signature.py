"""Calling one signature of a model."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorferry.checkpoint.damage import quoted
from tensorferry.dtypes import Array
from tensorferry.proto.saved_model_pb2 import SignatureDef
from tensorferry.runtime import Hook
from tensorferry.runtime.attributes import decode_tensor
from tensorferry.savedmodel.conversion import check_shape
from tensorferry.savedmodel.editing import node_name
from tensorferry.savedmodel.engines import Engine, Runner
from tensorferry.savedmodel.session import required_shape, reworded
from tensorferry.savedmodel.specs import TensorSpec, put_together, spec_of, take_apart
from tensorferry.savedmodel.starter import Starter


class Signature:
    """A function of a model, from named inputs to named outputs. Threads may share it."""

    def __init__(self, name: str, definition: SignatureDef, starter: Starter, engine: Engine) -> None:
        outputs = dict(sorted(definition.outputs.items()))
        effects = {key for key, info in outputs.items() if not info.dtype and ":" not in (info.name or ":")}
        self.name = name
        self.inputs = {key: spec_of(info) for key, info in sorted(definition.inputs.items())}
        self.outputs = {key: spec_of(info) for key, info in outputs.items() if key not in effects}
        self._targets = [node_name(outputs[key].name) for key in sorted(effects)]
        self._fetches = [tensor for spec in self.outputs.values() for tensor in spec.tensors]
        self._feeds = list(dict.fromkeys(tensor for spec in self.inputs.values() for tensor in spec.tensors))
        self._defaults = definition.defaults
        self._starter = starter
        self._editor = starter.startup.editor
        self._engine = engine
        self._runner: Runner | None = None

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        return self.run(inputs)

    def run(
        self, inputs: Mapping[str, Any], *, hooks: Sequence[Hook] = (), timeout: float | None = None
    ) -> dict[str, Any]:
        """A call with options. Each hook sees every op that runs.

        After `timeout` seconds no further op starts, and `TimeoutError` is raised.
        """
        runner = self._runner or self._prepare(timeout)
        results = iter(runner(self._bind(inputs), hooks, timeout))
        return {
            key: put_together(spec, list(itertools.islice(results, len(spec.tensors))))
            for key, spec in self.outputs.items()
        }

    def unsupported_ops(self) -> list[str]:
        """The ops and attributes for lack of which a call would refuse. It runs nothing."""
        return self._starter.unsupported(self._fetches, self._feeds, self._targets)

    def __str__(self) -> str:
        return f"{self.name}({_described(self.inputs)}) -> {{{_described(self.outputs)}}}"

    def __repr__(self) -> str:
        return f"<Signature {self}>"

    def _prepare(self, timeout: float | None) -> Runner:
        self._starter.start_for(self._fetches, self._feeds, self._targets, timeout)
        self._runner = self._engine(self._starter.graph, self._fetches, self._targets)
        return self._runner

    def _bind(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        if unknown := [key for key in inputs if key not in self.inputs]:
            raise TypeError(f"There is no input {quoted(unknown)}. The signature is {self}")
        feeds: dict[str, Array] = {}
        for key, value in inputs.items():
            self._feed(key, value, feeds)
        for key in self._defaults:
            if key in self.inputs and self.inputs[key].tensors[0] not in feeds:
                self._feed(key, decode_tensor(self._defaults[key]), feeds)
        if len(feeds) < len(self._feeds) and (missing := self._missing(feeds)):
            raise TypeError(f"Missing the input {quoted(missing)}. The signature is {self}")
        return {tensor: feeds[tensor] for tensor in self._feeds if tensor in feeds}

    def _feed(self, key: str, value: object, feeds: dict[str, Array]) -> None:
        spec = self.inputs[key]
        try:
            for tensor, array in zip(spec.tensors, take_apart(spec, value), strict=True):
                # The graph's word on shapes counts, since signatures are often wrong about them.
                check_shape(array, required_shape(self._editor.node(tensor)))
                if not _same(feeds.setdefault(tensor, array), array):
                    raise ValueError(f"another input names the tensor {tensor!r} too, with a different value")
        except (TypeError, ValueError) as error:
            raise reworded(error, f"Cannot use the input {key!r}: {error}. The signature is {self}") from None

    def _missing(self, feeds: Mapping[str, Array]) -> list[str]:
        def is_given(tensor: str) -> bool:
            return tensor in feeds or self._editor.node(tensor).op == "PlaceholderWithDefault"

        return [key for key, spec in self.inputs.items() if not all(map(is_given, spec.tensors))]


def _same(first: Array, second: Array) -> bool:
    return first is second or np.array_equal(first, second, equal_nan=first.dtype.kind in "fc")


def _described(specs: Mapping[str, TensorSpec]) -> str:
    return ", ".join(f"{key}: {spec}" for key, spec in specs.items())
