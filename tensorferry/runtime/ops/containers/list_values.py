"""The value of a tensor list, and the shapes of its items."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from tensorferry.dtypes import Array, DType
from tensorferry.runtime.attributes import Shape
from tensorferry.runtime.registry import Engine, Tensor
from tensorferry.runtime.values import zeros


class Rows(Sequence[Tensor]):
    """A list's items stacked in one tensor, which a compiled loop can carry and index."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __len__(self) -> int:
        return len(self.tensor)

    def __getitem__(self, index: Any) -> Any:
        return Rows(self.tensor[index]) if isinstance(index, slice) else self.tensor[index, ...]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))


Items: TypeAlias = Sequence[Tensor | None]


class TensorList:
    """An item that was never set is None, and reads as zeros."""

    __slots__ = ("capacity", "element_shape", "items")

    def __init__(self, items: Items, element_shape: Shape, capacity: int = -1) -> None:
        self.items = items
        self.element_shape = element_shape
        self.capacity = capacity

    def holding(self, items: Items) -> "TensorList":
        return TensorList(items, self.element_shape, self.capacity)

    def checked(self, item: Tensor) -> Tensor:
        if hasattr(item, "shape") and item.shape != self.element_shape:
            merged_shape(self.element_shape, item.shape)
        return item

    def at(self, index: int) -> Tensor | None:
        if not 0 <= index < len(self.items):
            raise ValueError(f"a list of {len(self.items)} elements has no element {index}")
        return self.items[index]

    def known_shape(self, hint: Shape) -> tuple[int, ...]:
        """The shape of an item that was never set."""
        shape = merged_shape(self.element_shape, hint)
        for item in self.items:
            if item is not None and (shape is None or -1 in shape):
                shape = merged_shape(shape, item.shape)
        return fully_known(shape)

    def or_zeros(self, item: Tensor | None, hint: Array, dtype: DType) -> Tensor:
        return zeros(self.known_shape(shape_from(hint)), dtype) if item is None else item

    def stacked(self, engine: Engine, items: Items, hint: Shape, dtype: DType) -> Tensor:
        if not items:
            return zeros((0, *self.known_shape(hint)), dtype)
        if any(item is None for item in items):
            blank = zeros(self.known_shape(hint), dtype)
            items = [blank if item is None else item for item in items]
        return engine.xp.stack(items)

    def is_blank(self) -> bool:
        """Whether no item is set, in which case their shape may be unknown."""
        return not isinstance(self.items, Rows) and all(item is None for item in self.items)

    def as_tensor(self, engine: Engine, hint: Shape = None, dtype: DType | None = None) -> Tensor:
        """All the items, stacked. A blank list needs `hint`, their shape, and `dtype`."""
        if isinstance(self.items, Rows):
            return self.items.tensor
        if self.is_blank():
            return engine.xp.zeros((len(self.items), *self.known_shape(hint)), dtype)
        return self.stacked(engine, self.items, hint, next(x.dtype for x in self.items if x is not None))


def merged_shape(a: Shape, b: Shape) -> Shape:
    """The most specific shape that agrees with two partly known ones. Raises if they conflict."""
    if a is None or b is None:
        return b if a is None else a
    if len(a) != len(b) or any(x != y and -1 not in (x, y) for x, y in zip(a, b, strict=True)):
        raise ValueError(f"the element shapes {a} and {b} are incompatible")
    return tuple(map(max, a, b))


def fully_known(shape: Shape) -> tuple[int, ...]:
    if shape is None or -1 in shape:
        raise ValueError(f"the shape of the elements is not fully known: {shape}")
    return shape


def unstacked(tensor: Tensor) -> list[Tensor]:
    return [tensor[index, ...] for index in range(len(tensor))]


def split_axis(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    if min(sizes, default=0) < 0 or sum(sizes) != x.shape[axis]:
        raise ValueError(f"axis {axis} of shape {x.shape} does not split into sizes {sizes}")
    before = (slice(None),) * axis
    edges = pairwise(accumulate(sizes, initial=0))
    return [x[*before, start:stop] for start, stop in edges]


def shape_from(tensor: Array) -> Shape:
    """A scalar -1 stands for an unknown rank."""
    return tuple(tensor.tolist()) if tensor.ndim else None
