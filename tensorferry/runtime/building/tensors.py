"""Symbolic tensors, their operators, and every op by its name."""

import difflib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tensorferry import dtypes
from tensorferry.dtypes import DType
from tensorferry.runtime import registry
from tensorferry.runtime.building.binding import PYTHON_VALUES, known_of
from tensorferry.runtime.building.body import Resource, Symbol
from tensorferry.runtime.building.context import is_tracing
from tensorferry.runtime.building.known import Known, Shape
from tensorferry.runtime.building.literals import literal
from tensorferry.runtime.building.nodes import apply_op
from tensorferry.runtime.building.prototypes import Prototype, prototype_of
from tensorferry.runtime.values import as_tensor

_Binary: TypeAlias = Callable[[Any, Any], Any]

_FOR_WHOLE_GRAPHS = ("Placeholder", "Switch", "Merge", "Enter", "Exit", "LoopCond", "NextIteration")
_TABLE_WRITES = ("InitializeTableV2", "LookupTableImportV2", "LookupTableInsertV2", "LookupTableRemoveV2")


class Handle:
    """What users hold of a variable or a table. An op that takes a resource takes one of these."""

    _resource: Resource


def apply(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Apply an op. It gives one tensor, None, or a tuple if it can have several outputs."""
    op, prototype = registry.require(name), prototype_of(name)
    inputs: list[list[Any]] = []
    try:
        _refuse_unbuildable(op, prototype)
        inputs = [[operand(each)] for each in args] if prototype is None else _inputs(prototype, args, kwargs)
        results = tuple(map(shown, apply_op(op, prototype, inputs, kwargs)))
    except (TypeError, ValueError, IndexError, NotImplementedError) as error:
        kind = next(
            (each for each in (TypeError, NotImplementedError) if isinstance(error, each)), ValueError
        )
        described = ", ".join(_described(each) for items in inputs for each in items)
        raise kind(f"{name}({described}): {error}" if inputs else f"{name}: {error}") from None
    return results[0] if op.outputs is None else results if op.outputs else None


def _refuse_unbuildable(op: registry.Op, prototype: Prototype | None) -> None:
    has_refs = prototype and any(each.is_ref for each in (*prototype.inputs, *prototype.outputs))
    if op.needs_site or has_refs or op.name in _FOR_WHOLE_GRAPHS:
        raise ValueError(
            "it is not called by name; use `function`, `cond`, `while_loop`, `Variable` or `Table`"
        )
    if op.name in _TABLE_WRITES:
        raise ValueError("a `Table` cannot be changed; keep what changes in a `Variable`")
    if prototype is None and op is registry.built_in().get(op.name):
        raise ValueError("TensorFlow does not accept it in a new graph")


def _inputs(prototype: Prototype, args: Sequence[Any], kwargs: dict[str, Any]) -> list[list[Any]]:
    """The operands of each input. Those given by name are removed from `kwargs`."""
    names = [each.name for each in prototype.inputs]
    rest = names[len(args) :]
    if len(args) > len(names) or not kwargs.keys() >= set(rest) or kwargs.keys() & names[: len(args)]:
        raise TypeError(f"it takes the inputs {names}, each once")
    inputs = []
    for argument, value in zip(prototype.inputs, [*args, *map(kwargs.pop, rest)], strict=True):
        if argument.is_list and not isinstance(value, list | tuple):
            raise TypeError(f"{argument.name!r} must be a list of tensors")
        if argument.type == "resource" and isinstance(value, Handle):
            inputs.append([value._resource])
        elif argument.type == "resource" and not is_tracing():
            inputs.append([value])  # What another op made, such as a tokenizer.
        else:
            inputs.append([operand(each) for each in (value if argument.is_list else [value])])
    return inputs


def _described(item: Any) -> str:
    return f"{item!r:.40}" if isinstance(item, PYTHON_VALUES) else str(known_of(item))


def operand(value: Any) -> Any:
    """A user's value as a symbol or an array, or as a Python value if it has no dtype yet."""
    if isinstance(value, Operators):
        value = value._read()
    if isinstance(value, Tensor):
        return value._symbol
    if isinstance(value, list | tuple) and holds_tensors(value):
        return operand(apply("Pack", value))
    if hasattr(value, "dtype"):
        return as_tensor(value)
    is_variant = not is_tracing() and type(value).__module__.startswith("tensorferry.runtime.ops.")
    if not is_variant and not isinstance(value, PYTHON_VALUES):
        raise TypeError(f"A tensor is wanted, not {type(value).__name__}")
    return value


def holds_tensors(items: Sequence[Any]) -> bool:
    return any(
        holds_tensors(each) if isinstance(each, list | tuple) else isinstance(each, Operators | np.ndarray)
        for each in items
    )


def shown(result: Any) -> Any:
    return Tensor(result) if isinstance(result, Symbol) else result


class RawOps:
    """Every op, under TensorFlow's name: `raw_ops.MatMul(a, b, transpose_b=True)`."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if registry.find(name) is None:
            near = difflib.get_close_matches(name, dir(self))
            raise AttributeError(f"There is no op {name!r}" + (f"; the nearest are {near}" if near else ""))
        return functools.partial(apply, name)

    def __dir__(self) -> list[str]:
        return sorted(registry.built_in())


raw_ops = RawOps()
"""Every op, under TensorFlow's name, such as `raw_ops.MatMul(a, b, transpose_b=True)`.

Inputs go in TensorFlow's order or by name, and attributes by name. Within `function` an op is added to the
graph; elsewhere it runs at once.
"""


def _binary(op: str | _Binary, /, *, reflected: bool = False, **by_kind: str | _Binary) -> _Binary:
    """An operator, from an op's name or a function. `by_kind` has another for a kind of NumPy dtype."""

    def operator(self: "Operators", other: Any) -> Any:
        _refuse_misread(other, self)
        chosen, operands = by_kind.get(self.dtype.kind, op), (other, self) if reflected else (self, other)
        result = apply(chosen, *operands) if isinstance(chosen, str) else chosen(*operands)
        joins_strings = chosen == "Add" and not isinstance(self, Handle) and not isinstance(other, Handle)
        is_python = isinstance(self, _PythonScalar) and isinstance(other, (_PythonScalar, *PYTHON_VALUES))
        return _as_python_scalar(result) if joins_strings or is_python else result

    return operator


def _refuse_misread(other: Any, tensor: "Operators") -> None:
    """NumPy would read these operands in its own way, so an eager call would disagree with the graph."""
    if isinstance(other, str):
        raise TypeError(f"String tensors hold bytes; write {other.encode()!r}")
    if isinstance(other, bytes) and other.endswith(b"\0"):
        raise TypeError(f"NumPy would drop the zero bytes at the end; write np.array({other!r}, object)")
    is_text = isinstance(other, np.ndarray) and other.dtype.kind in "OUT"
    if is_text and any(isinstance(each, str) for each in other.flat):
        raise TypeError("String tensors hold bytes, but the array holds `str`; encode it")
    if isinstance(other, list | tuple | range):
        advice = "raw_ops.Pack([...])" if holds_tensors(other) else f"np.array([...], {tensor.dtype.name!r})"
        raise TypeError(f"A {type(other).__name__} has no dtype for an operator to keep; write {advice}")


def _both_ways(op: str | _Binary, /, **by_kind: str | _Binary) -> tuple[_Binary, _Binary]:
    return _binary(op, reflected=False, **by_kind), _binary(op, reflected=True, **by_kind)


def _divide(*operands: Any) -> Any:
    """Integers are divided as float64."""
    if all(each.dtype.kind in "iu" for each in operands if hasattr(each, "dtype")):
        operands = tuple(each.astype(np.float64) if hasattr(each, "dtype") else each for each in operands)
    return apply("RealDiv", *operands)


def _floor_divide(left: Any, right: Any) -> Any:
    """As in NumPy. For floats `FloorDiv` rounds the quotient first, so it makes `1 // 0.1` ten, not nine."""
    dtype, *others = {each.dtype for each in (left, right) if hasattr(each, "dtype")}
    if others or "float" not in dtype.name:
        return apply("FloorDiv", left, right)
    code, wide = dtypes.from_numpy(dtype), np.float64 if dtype == np.float64 else np.float32
    x, y = (each if hasattr(each, "dtype") else literal(each, code) for each in (left, right))
    x, y = (apply("Cast", each, DstT=wide) for each in (x, y))
    remainder = apply("Mod", x, y)
    is_too_high = (remainder != 0) & ((remainder < 0) != (y < 0))
    near = apply("Sub", apply("RealDiv", apply("Sub", x, remainder), y), is_too_high.astype(wide))
    below = apply("Floor", near)
    whole = apply("SelectV2", apply("Sub", near, below) > 0.5, below + 1, below)
    # For a division by zero, and for the sign of a zero. Halving keeps a fraction from rounding up to one.
    special = apply("Floor", apply("RealDiv", x, y) * 0.5)
    return apply("Cast", apply("SelectV2", (y == 0) | (near == 0), special, whole), DstT=dtype)


def _multiply_matrices(left: Any, right: Any) -> Any:
    """A vector is a row on the left, and a column on the right."""
    if _rank(left) == 1:
        product = _multiply_matrices(apply("ExpandDims", left, 0), right)
        return apply("Squeeze", product, squeeze_dims=[-1 if _rank(right) == 1 else -2])
    if _rank(right) == 1:
        return apply("Squeeze", _multiply_matrices(left, apply("ExpandDims", right, 1)), squeeze_dims=[-1])
    return apply("MatMul" if _rank(left) == _rank(right) == 2 else "BatchMatMulV2", left, right)


class Operators:
    """Python's operators, with NumPy's meanings. Unlike NumPy, they never change a dtype to suit another."""

    __array_ufunc__ = None  # So that `array + tensor` comes here.
    __hash__ = object.__hash__
    __add__, __radd__ = _both_ways("AddV2", O="Add")
    __sub__, __rsub__ = _both_ways("Sub")
    __mul__, __rmul__ = _both_ways("Mul")
    __truediv__, __rtruediv__ = _both_ways(_divide)
    __floordiv__, __rfloordiv__ = _both_ways(_floor_divide)
    __matmul__, __rmatmul__ = _both_ways(_multiply_matrices)
    __mod__, __rmod__ = _both_ways("FloorMod")
    __pow__, __rpow__ = _both_ways("Pow")
    __and__, __rand__ = _both_ways("BitwiseAnd", b="LogicalAnd")
    __or__, __ror__ = _both_ways("BitwiseOr", b="LogicalOr")
    __xor__, __rxor__ = _both_ways("BitwiseXor", b="NotEqual")
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")
    __eq__, __ne__ = _binary("Equal"), _binary("NotEqual")

    @property
    def _known(self) -> Known:
        raise NotImplementedError

    def _read(self) -> Any:
        return self

    @property
    def dtype(self) -> DType:
        """The NumPy dtype, which is `object` for strings."""
        return dtypes.to_numpy(self._known.code)

    @property
    def shape(self) -> Shape:
        """The sizes, with None for an unknown one; or None if the rank is unknown."""
        return self._known.shape

    def astype(self, dtype: Any) -> Any:
        """Convert the elements.

        Args:
            dtype: A NumPy dtype, or its name.
        """
        return apply("Cast", self, DstT=dtype)

    def __neg__(self) -> Any:
        return apply("Neg", self)

    def __abs__(self) -> Any:
        if self.dtype.kind == "c":
            return apply("ComplexAbs", self, Tout=np.finfo(self.dtype).dtype)
        return apply("Abs", self)

    def __invert__(self) -> Any:
        return apply("LogicalNot" if self.dtype.kind == "b" else "Invert", self)

    def _refuse_in_place(self, other: Any) -> NoReturn:
        # Eagerly it would change the caller's array, and every other name for it, which a graph cannot do.
        raise TypeError(
            "A tensor is never changed in place: write `x = x + y` for `x += y`, and `assign` a variable"
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _refuse_in_place
    __ipow__ = __imatmul__ = __iand__ = __ior__ = __ixor__ = _refuse_in_place

    def __getitem__(self, subscript: Any) -> Any:
        if isinstance(subscript, Operators | np.ndarray | list) and _rank(subscript) != 0:
            return apply("GatherV2", self, subscript, 0)
        bounds, masks = _encoded(subscript if isinstance(subscript, tuple) else (subscript,))
        return apply("StridedSlice", self, *bounds, **masks)

    def __iter__(self) -> Iterator[Any]:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"The length of {self._known} is not known; loop over it with `while_loop`")
        rows: Sequence[Any] = apply("Unpack", self, num=self.shape[0])
        return iter(rows)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))


class Tensor(Operators):
    """A tensor of a function that is being traced."""

    def __init__(self, symbol: Symbol) -> None:
        self._symbol = symbol

    @property
    def _known(self) -> Known:
        return self._symbol.known

    def __getitem__(self, subscript: Any) -> Any:
        result = super().__getitem__(subscript)
        items = subscript if isinstance(subscript, tuple) else (subscript,)
        picks_one = not any(isinstance(each, slice | EllipsisType | None) or _rank(each) for each in items)
        return _as_python_scalar(result) if picks_one and self.dtype == dtypes.STRING else result

    def __iter__(self) -> Iterator[Any]:
        rows = super().__iter__()
        return map(_as_python_scalar, rows) if self.dtype == dtypes.STRING else rows

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> NoReturn:
        refuse_value(self)

    def __index__(self) -> NoReturn:
        refuse_value(self)

    def __repr__(self) -> str:
        return f"<Tensor {self._known}>"


class _PythonScalar(Tensor):
    """In an eager call this is a `bytes`, as NumPy gives for one string, or a `bool` from comparing those."""

    def __invert__(self) -> Any:
        raise TypeError(
            "In an eager call, comparing single strings gives Python's `bool`, and `~True` is -2. "
            "Write `a != b` for `~(a == b)`, or use `raw_ops.LogicalNot`"
        )


def _as_python_scalar(result: Any) -> Any:
    is_scalar = isinstance(result, Tensor) and result.shape == ()
    return _PythonScalar(result._symbol) if is_scalar else result


def refuse_value(tensor: Operators) -> NoReturn:
    raise TypeError(
        f"{tensor!r} has no value while it is traced. Use `raw_ops` in place of NumPy, and `cond` and "
        "`while_loop` in place of `if` and `while`"
    )


def _rank(value: Any) -> int | None:
    shape = value.shape if isinstance(value, Operators) else np.shape(value)
    return None if shape is None else len(shape)


def _encoded(subscript: Sequence[Any]) -> tuple[list[list[Any]], Mapping[str, int]]:
    """The begins, ends and strides of a `StridedSlice`, and its masks."""
    masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0)
    rows: list[tuple[Any, Any, Any]] = []
    for place, item in enumerate(subscript):
        if isinstance(item, slice):
            masks["begin_mask"] |= (item.start is None) << place
            masks["end_mask"] |= (item.stop is None) << place
            rows.append((_index(item.start, 0), _index(item.stop, 0), _index(item.step, 1)))
        elif item is None or item is Ellipsis:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << place
            rows.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= 1 << place
            rows.append((_index(item, 0), item + 1, 1))
    if masks["ellipsis_mask"].bit_count() > 1:
        raise ValueError("A subscript can have only one `...`")
    return [[row[column] for row in rows] for column in range(3)], masks


def _index(item: Any, default: int) -> Any:
    if item is None:
        return default
    if type(item) is not int and not (hasattr(item, "dtype") and item.dtype.kind == "i" and _rank(item) == 0):
        raise TypeError(
            f"{item!r:.40} is not one integer; to pick many elements, use `GatherV2` or `GatherNd`"
        )
    return item
