"""Telling damage in the store from damage on the way."""

from collections.abc import Callable
from typing import TypeVar

from filesystems.errors import DataLossError

T = TypeVar("T")


def confirming_damage(read: Callable[[], T]) -> T:
    """What `read` gives. A `DataLossError` counts only if a second read ends in one too."""
    try:
        return read()
    except DataLossError:
        return read()
