"""Watching a graph run, op by op."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

_log = logging.getLogger("tensorferry.ops")


@dataclass(frozen=True)
class OpEvent:
    """An op that has just run. Its arrays are read-only; handles and tensor lists are opaque objects."""

    node: str
    op: str
    function: str | None
    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]
    seconds: float
    """For a call or a loop, this leaves out the ops within, which have events of their own."""

    def __str__(self) -> str:
        return f"{self.node!r} = {self.op}({_describe(self.inputs)}) -> {_describe(self.outputs)}"


Hook: TypeAlias = Callable[[OpEvent], object]


def log_op(event: OpEvent) -> None:
    """A hook that logs each op's dtypes and shapes to `tensorferry.ops`, at level INFO."""
    _log.info("%s", event)


class Profile:
    """A hook that adds up the calls and the seconds of each op, and the seconds of each node."""

    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self.seconds: dict[str, float] = defaultdict(float)
        self.node_seconds: dict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    def __call__(self, event: OpEvent) -> None:
        node = event.node if event.function is None else f"{event.function}/{event.node}"
        with self._lock:
            self.calls[event.op] += 1
            self.seconds[event.op] += event.seconds
            self.node_seconds[node] += event.seconds

    def __str__(self) -> str:
        total = sum(self.seconds.values()) or 1.0
        rows = [f"{'op':<32}{'calls':>8}{'ms':>12}{'share':>8}"]
        for op, seconds in sorted(self.seconds.items(), key=lambda item: -item[1]):
            rows.append(f"{op:<32}{self.calls[op]:>8}{seconds * 1e3:>12.3f}{seconds / total:>8.1%}")
        return "\n".join(rows)


class FirstNaN:
    """A hook that keeps, as `event`, the first op to put out a NaN."""

    def __init__(self) -> None:
        self.event: OpEvent | None = None

    def __call__(self, event: OpEvent) -> None:
        if self.event is None and any(map(_has_nan, event.outputs)):
            self.event = event


def _has_nan(value: Any) -> bool:
    # `isnan` refuses strings and quantised types, and bfloat16 is of no floating kind.
    return isinstance(value, np.ndarray) and value.dtype != object and bool((value != value).any())


def _describe(values: tuple[Any, ...]) -> str:
    return ", ".join(
        f"{'string' if value.dtype == object else value.dtype}{list(value.shape)}"
        if isinstance(value, np.ndarray)
        else type(value).__name__
        for value in values
    )
