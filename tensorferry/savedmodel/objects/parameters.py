"""The parameters of a saved function, and binding a call's arguments to them as Python would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorferry.checkpoint.core.errors import quoted
from tensorferry.proto.objects_pb2 import FunctionSpec
from tensorferry.runtime.errors import malformed
from tensorferry.savedmodel.objects.structures import decode


@dataclass(frozen=True)
class Parameters:
    """Not an `inspect.Signature`, which refuses names that saved functions have, such as `lambda`."""

    positional: Sequence[str]
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str | int, Any]:
        """Each argument by its parameter's name, or by its position if that has no name."""
        bound = dict(zip(self.names(len(args)), args, strict=True))
        for keyword, value in kwargs.items():
            if (name := plain_name(keyword)) in bound:
                raise TypeError(f"{quoted([keyword])} is given twice")
            bound[name] = value
        return bound

    def names(self, count: int) -> list[str | int]:
        """The names of the first `count` positional arguments."""
        return [*self.positional[:count], *range(len(self.positional), count)]


def parameters_of(spec: FunctionSpec) -> Parameters:
    saved = {pair.key: pair.value for pair in spec.fullargspec.named_tuple_value.values}
    names, defaults, keyword_defaults = (
        decode(saved[key]) if key in saved else None for key in ("args", "defaults", "kwonlydefaults")
    )
    try:
        positional = [plain_name(name) for name in names or ()]
        if spec.is_method or positional[:1] == ["self"]:
            del positional[:1]
        by_name = dict(zip(reversed(positional), reversed(defaults or ()), strict=False))
        by_name |= {plain_name(name): value for name, value in (keyword_defaults or {}).items()}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise malformed("a function's parameters cannot be read") from None
    return Parameters(positional, by_name)


def plain_name(name: str) -> str:
    """A parameter's name as TensorFlow rewrites it, so that either spelling can be a keyword."""
    plain = "".join(each if each.isalnum() else "_" for each in name)
    return plain if plain[:1].isalpha() else f"arg_{plain}"
