"""Parsing a pickle into inert data. Where `pickle` would import a name or call it, this makes a record."""

import io
import pickletools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from filesystems.errors import DataLossError, UnsupportedError
from tensorferry.checkpoint.core import limits

_LONGEST_NAME = 200
_RENAMED_MODULES = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
}
_LITERALS = frozenset({
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"),
})  # fmt: skip
_TEXTS = frozenset({"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"})


@dataclass(frozen=True, slots=True)
class Global:
    """A class, function or constant, such as `torch.float32`. The name is printable."""

    name: str


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """The object that calling `name` would give, and what the pickle then puts into it."""

    name: str
    args: tuple[Any, ...]
    state: Any = None
    items: list[tuple[Any, Any]] = field(default_factory=list)
    """Keys are never hashed here: hashing a tuple that a stranger nested can hang or crash Python."""
    elements: list[Any] = field(default_factory=list)
    by_text: dict[str, Any] | None = None
    """Kept by `as_dict`, since a pickle can refer to one large mapping any number of times."""


def parse(
    stream: io.BytesIO,
    persistent: Callable[[Any], Any] | None = None,
    most_steps: int = limits.MAX_PICKLE_STEPS,
) -> Any:
    """The next pickle: scalars, lists and tuples, with `Call` and `Global` for all else, dicts included.

    `persistent` gives the value for each reference to something outside the pickle.
    """
    machine, size = _Machine(persistent), len(stream.getvalue())
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            if count > most_steps:
                raise DataLossError(f"The pickle is over the limit of {most_steps} instructions")
            machine.step(opcode.name, argument)
        return machine.stack.pop()
    except (ValueError, LookupError, OverflowError, DeprecationWarning) as error:
        if stream.tell() >= size and isinstance(error, ValueError):
            raise DataLossError("PyTorch's pickle is cut short") from error
        raise DataLossError(f"PyTorch's pickle is malformed near byte {stream.tell()}") from error


def as_dict(value: Any) -> Mapping[str, Any]:
    """The entries of a parsed mapping that have text for a key. Empty for anything else."""
    if not isinstance(value, Call):
        return {}
    if value.by_text is None:
        value.by_text = {key: each for key, each in value.items if isinstance(key, str)}
    return value.by_text


def set_members(value: Any) -> list[Any] | None:
    """None unless this is a parsed set."""
    match value:
        case Call("builtins.set", (list(members),)) | Call("builtins.set", (), elements=members):
            return members
    return None


def is_plain_key(key: Any) -> bool:
    """Whether it is quick to hash and can be a name. A pickle's text can hold lone surrogates."""
    if isinstance(key, str):
        return key.isascii() or key == key.encode(errors="replace").decode()
    return key is None or isinstance(key, float) or (isinstance(key, int) and key.bit_length() <= 64)


class _Machine:
    """A malformed pickle makes a step raise `ValueError` or `LookupError`."""

    def __init__(self, persistent: Callable[[Any], Any] | None) -> None:
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._texts: dict[str, str] = {}
        """Equal texts become one object, so that comparing long keys again and again costs nothing."""
        self._persistent = persistent

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:  # The most frequent come first.
            case "BINPUT" | "LONG_BINPUT" | "PUT":
                self._memo[argument & 0xFFFFFFFF] = stack[-1]  # Larger numbers could be chosen to collide.
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[argument])
            case _ if opcode in _LITERALS:
                stack.append(argument)
            case _ if opcode in _TEXTS:
                stack.append(self._texts.setdefault(argument, argument))
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "MARK":
                self._below_marks.append(stack)
                self.stack = []
            case "TUPLE" | "LIST" | "DICT" | "FROZENSET" | "APPENDS" | "ADDITEMS" | "SETITEMS" | "POP_MARK":
                self.stack = self._below_marks.pop()
                self._collect(opcode, stack)
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                self._collect("TUPLE", self._pop(int(opcode[-1])))
            case "EMPTY_TUPLE" | "EMPTY_LIST" | "EMPTY_DICT" | "EMPTY_SET":
                self._collect(opcode.removeprefix("EMPTY_"), [])
            case "REDUCE" | "NEWOBJ":
                stack.append(_call(*self._pop(2)))
            case "NONE" | "NEWTRUE" | "NEWFALSE":
                stack.append(None if opcode == "NONE" else opcode == "NEWTRUE")
            case "BINPERSID" | "PERSID" if self._persistent:
                stack.append(self._persistent(stack.pop() if opcode == "BINPERSID" else argument))
            case "APPEND" | "SETITEM":
                self._collect(opcode + "S", self._pop(1 if opcode == "APPEND" else 2))
            case "BUILD":
                state = stack.pop()
                self._top().state = state
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_global(*(argument.split(" ", 1) if opcode == "GLOBAL" else self._pop(2))))
            case "NEWOBJ_EX":
                stack.append(_call(*self._pop(3)[:2]))
            case "STRING" | "BINSTRING" | "SHORT_BINSTRING":
                text = _python2_string(argument)
                stack.append(self._texts.setdefault(text, text) if isinstance(text, str) else text)
            case "POP":
                self._pop(1)
            case "DUP":
                stack.append(stack[-1])
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise UnsupportedError(f"The pickle uses the instruction {opcode}, which is not supported")

    def _collect(self, opcode: str, values: list[Any]) -> None:
        match opcode:
            case "TUPLE" | "LIST":
                self.stack.append(tuple(values) if opcode == "TUPLE" else values)
            case "DICT":
                self.stack.append(Call("builtins.dict", ()))
                self._collect("SETITEMS", values)
            case "SET" | "FROZENSET":
                self.stack.append(Call(f"builtins.{opcode.lower()}", (), elements=values))
            case "APPENDS" | "ADDITEMS":
                (self.stack[-1] if isinstance(self.stack[-1], list) else self._top().elements).extend(values)
            case "SETITEMS":
                self._top().items.extend(zip(values[::2], values[1::2], strict=True))

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _top(self) -> Call:
        if not isinstance(top := self.stack[-1], Call):
            raise ValueError("Only an object can be changed")
        return top


def _global(*parts: Any) -> Global:
    module, name = parts
    if not (isinstance(module, str) and isinstance(name, str)):
        raise ValueError("A name is not text")
    full = f"{_RENAMED_MODULES.get(module, module)[:_LONGEST_NAME]}.{name[:_LONGEST_NAME]}"
    return Global(full if full.isprintable() else ascii(full))


def _call(callee: Any, args: Any) -> Call:
    match callee, args:
        case Global("copyreg._reconstructor" | "copyreg.__newobj__"), (Global(name), *_):
            return Call(name, ())
        case Global(name) | Call(name), tuple():
            return Call(name if isinstance(callee, Global) else f"{name[:_LONGEST_NAME]}()", args)
    raise ValueError("Only a name or an object can be called")


def _python2_string(latin: str) -> str | bytes:
    """Python 2 had one type for text and bytes. As in `torch.load`, text is taken to be UTF-8."""
    data = latin.encode("latin-1")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
