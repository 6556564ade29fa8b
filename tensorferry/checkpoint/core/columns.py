"""Many named tuples as one list for each field. With thousands of small tensors, making a tuple for each
one, and collecting it as garbage, would take longer than writing them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, overload

Row = TypeVar("Row", bound=NamedTuple)


class Columns(Sequence[Row]):
    """Rows of the class `kind`, each made only when it is asked for. The lists must not change."""

    def __init__(self, kind: type[Row], **columns: list[Any]) -> None:
        self._kind = kind
        self._columns = {field: columns[field] for field in kind._fields}

    @staticmethod
    def of(kind: type[Row], rows: Iterable[Row]) -> "Columns[Row]":
        if isinstance(rows, Columns):
            return rows
        listed = list(rows)
        return Columns(kind, **{field: [row[at] for row in listed] for at, field in enumerate(kind._fields)})

    def column(self, field: str) -> list[Any]:
        return self._columns[field]

    def __len__(self) -> int:
        return len(self._columns[self._kind._fields[0]])

    def __iter__(self) -> Iterator[Row]:
        return map(self._kind._make, zip(*self._columns.values(), strict=True))

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> "Columns[Row]": ...
    def __getitem__(self, index: int | slice) -> "Row | Columns[Row]":
        chosen = {field: column[index] for field, column in self._columns.items()}
        return (
            Columns(self._kind, **chosen) if isinstance(index, slice) else self._kind._make(chosen.values())
        )
