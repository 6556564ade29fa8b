"""Calling a saved function: choosing the trace that fits the arguments."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tensorferry.checkpoint.core.errors import quoted
from tensorferry.printing import printable
from tensorferry.proto.objects_pb2 import SavedObject
from tensorferry.runtime import Hook
from tensorferry.runtime.errors import malformed
from tensorferry.savedmodel.objects.matching import Fit, Match
from tensorferry.savedmodel.objects.parameters import Parameters, parameters_of, plain_name
from tensorferry.savedmodel.objects.structures import Unsupported, components, described, leaves
from tensorferry.savedmodel.objects.traces import Trace, Traces
from tensorferry.savedmodel.specs import TensorSpec


class Overload:
    """One way to call a function: a trace, and what it expects for each parameter."""

    def __init__(self, trace: Trace, parameters: Parameters, expected: Mapping[str | int, Any]) -> None:
        self.trace = trace
        self.expected = expected
        self._parameters = parameters

    def match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Match:
        """Raises `TypeError` or `ValueError` if the arguments do not fit."""
        given, defaults = self._parameters.bind(args, kwargs), self._parameters.defaults
        if unknown := [name for name in given if name not in self.expected]:
            raise TypeError(f"it does not take {', '.join(map(_label, unknown))}")
        match = Match()
        for name, expected in self.expected.items():
            if name not in given and name not in defaults:
                raise TypeError(f"{_label(name)} is missing")
            match.add(expected, given[name] if name in given else defaults[str(name)], _label(name))
        return match

    def __str__(self) -> str:
        arguments = [
            f"{name}: {described(each)}" if _has_tensors(each) else f"{name}={described(each)}"
            for name, each in self.expected.items()
        ]
        return printable(f"({', '.join(arguments)}) -> {described(self.trace.result)}")


class SavedFunction:
    """A `tf.function`, with a trace for each kind of arguments that it was saved for. It is thread-safe."""

    def __init__(self, name: str, saved: SavedObject, traces: Traces) -> None:
        self._name = printable(name)
        self._saved = saved
        self._traces = traces

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function. This is `run(args, kwargs)`."""
        return self.run(args, kwargs)

    def run(
        self,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        hooks: Sequence[Hook] = (),
        timeout: float | None = None,
    ) -> Any:
        """Call the function, with hooks or a timeout.

        Args:
            args: The positional arguments, as a tuple or a list.
            kwargs: The keyword arguments.
            hooks: Functions to call with an `OpEvent` after each op.
            timeout: Seconds after which no further op starts.

        Returns:
            The structure that was saved, with an array, a `Sparse` or a `Ragged` for each tensor.

        Raises:
            TypeError: No trace takes arguments of these names, structures and dtypes.
            ValueError: A trace does, but not of these shapes or constants.
            UnsupportedOpsError: An op, an attribute or a type is not implemented. Nothing has run.
            OpError: A node failed.
            TimeoutError: `timeout` has passed.
        """
        if not isinstance(args, list | tuple):
            raise TypeError(f"args must be a tuple of arguments, such as (x,); got {type(args).__name__}")
        overload, match = self._choose(args, kwargs or {})
        return overload.trace.run(match.arrays, hooks, timeout)

    def unsupported_ops(self) -> list[str]:
        """List what a call of any of its traces would refuse, without running anything."""
        return sorted({op for each in self._listed().values() for op in each.trace.unsupported_ops()})

    def __str__(self) -> str:
        return "\n".join(self._name + text for text in self._listed()) or f"{self._name} has no traces"

    def __repr__(self) -> str:
        return f"<SavedFunction {self._name}>"

    def _listed(self) -> dict[str, Overload]:
        """The overloads by their descriptions. Keras saves some twice, and only the first is ever chosen."""
        listed: dict[str, Overload] = {}
        for overload in self._overloads:
            listed.setdefault(str(overload), overload)
        return listed

    def _choose(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Overload, Match]:
        """The overload that fits best. Among equals it is the first that was saved, as in TensorFlow."""
        fitting, refusals = [], {}
        for overload in self._overloads:
            try:
                match = overload.match(args, kwargs)
            except (TypeError, ValueError) as error:
                refusals[overload] = error
                continue
            if match.fit == Fit.EXACT:
                return overload, match
            fitting.append((overload, match))
        if not fitting:
            raise self._no_match(refusals)
        return min(fitting, key=lambda pair: pair[1].fit)

    def _no_match(self, refusals: Mapping[Overload, Exception]) -> Exception:
        if not refusals:
            return ValueError(f"{self._name} was saved with no traces; call it once before saving the model")
        options = [
            f"\n  {self._name}{text}\n    ({printable(str(refusals[each]))})"
            for text, each in self._listed().items()
        ]
        kind = ValueError if any(isinstance(each, ValueError) for each in refusals.values()) else TypeError
        return kind(f"The arguments fit no trace of {self._name}. It was saved for:{''.join(options)}")

    @functools.cached_property
    def _overloads(self) -> list[Overload]:
        if self._saved.HasField("bare_concrete_function"):
            return _bare_overloads(self._saved.bare_concrete_function, self._traces)
        parameters = parameters_of(self._saved.function.function_spec)
        traces = [self._traces[name] for name in dict.fromkeys(self._saved.function.concrete_functions)]
        return [Overload(trace, parameters, _by_name(trace, parameters)) for trace in traces]


def _bare_overloads(saved: SavedObject.BareConcreteFunction, traces: Traces) -> list[Overload]:
    """A trace that was saved by itself takes its Python arguments, or else its tensors one by one."""
    trace, overloads = traces[saved.concrete_function_name], []
    if saved.HasField("function_spec"):
        parameters = parameters_of(saved.function_spec)
        expected = _by_name(trace, parameters)
        # Its constants are fixed, so they may be left out.
        fixed = {str(name): each for name, each in expected.items() if not _has_tensors(each)}
        overloads.append(
            Overload(trace, Parameters(parameters.positional, {**parameters.defaults, **fixed}), expected)
        )
    elif any(isinstance(each, dict | list | tuple) for each in [*trace.args, *trace.kwargs.values()]):
        # TensorFlow Transform's function takes a dict of features, and does not name that parameter.
        overloads.append(Overload(trace, Parameters([]), _by_name(trace, Parameters([]))))
    specs = [each for each in leaves([trace.args, trace.kwargs]) if _has_tensors(each)]
    tensors = [tensor for each in specs for tensor in components(each)]
    names = [plain_name(name) for name in saved.argument_keywords]
    if len(tensors) == len(names) == len(set(names)):
        flat: dict[str | int, Any] = dict(zip(names, tensors, strict=True))
        overloads.append(Overload(trace, Parameters(names[: saved.allowed_positional_arguments]), flat))
    if not overloads or (len(specs) != len(tensors) and not saved.HasField("function_spec")):
        # Without a name for each spec, only positions are left.
        overloads.append(Overload(trace, Parameters([]), dict(enumerate(specs))))
    return overloads


def _by_name(trace: Trace, parameters: Parameters) -> dict[str | int, Any]:
    positional = dict(zip(parameters.names(len(trace.args)), trace.args, strict=True))
    expected = positional | {plain_name(name): each for name, each in trace.kwargs.items()}
    if len(expected) != len(trace.args) + len(trace.kwargs):
        raise malformed(f"two parameters of a function have one name, among {quoted(trace.kwargs)}")
    return expected


def _has_tensors(structure: Any) -> bool:
    return any(isinstance(leaf, TensorSpec | Unsupported) for leaf in leaves(structure))


def _label(name: str | int) -> str:
    return repr(name) if isinstance(name, str) else f"argument {name + 1}"
