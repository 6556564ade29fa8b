"""The order of a PyTorch tensor's axes in memory, outermost first, as a detail of its leaf's kind.

A fused optimizer needs its moments to lie in memory as their parameter does, such as `channels_last`. So the
order is kept within an optimizer's state. Any other tensor comes back in C order, which `view` needs.
"""

from collections.abc import Sequence

OPTIMIZER_KEYS = ("state", "param_groups")
_PREFIX = "axes:"


def detail_for(order: Sequence[int]) -> str:
    """Empty for C order."""
    return "" if list(order) == sorted(order) else _PREFIX + ",".join(map(str, order))


def kind_for(order: Sequence[int]) -> str:
    return f"torch:{detail_for(order)}".removesuffix(":")


def order_in(text: str, rank: int) -> list[int] | None:
    """The order in a kind or its detail. One that does not fit this many axes is ignored."""
    listed = text.partition(_PREFIX)[2].split(",")
    return list(map(int, listed)) if sorted(listed) == sorted(map(str, range(rank))) else None


def without_order(kind: str) -> str:
    return "torch" if kind.startswith(f"torch:{_PREFIX}") else kind
