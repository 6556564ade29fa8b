"""Checks on values. Compiled code cannot raise, so it computes whether any check has failed."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np

R = TypeVar("R")

_failures: ContextVar[list[Any]] = ContextVar("failures")


def refuse(bad: Any, message: str) -> None:
    """Raises at once if the values are known already."""
    if not isinstance(bad, np.ndarray | np.generic):
        report(bad.any())
    elif bad.any():
        raise ValueError(message)


def report(failed: Any) -> None:
    """Passes on what `checked` gave for a branch or a loop."""
    if failed is not None:
        _failures.get().append(failed)


def checked(trace: Callable[[], R]) -> tuple[R, Any]:
    """The result, and a boolean that says whether a check failed on the way: None if there was no check."""
    failures: list[Any] = []
    token = _failures.set(failures)
    try:
        result = trace()
    finally:
        _failures.reset(token)
    return result, functools.reduce(jnp.logical_or, failures) if failures else None
