"""What can go wrong in planning or running a graph."""

from collections.abc import Iterable

from tensorferry.printing import printable


class GraphError(ValueError):
    """The graph is malformed, or lacks what was asked of it."""


class UnsupportedOpsError(NotImplementedError):
    """Raised before anything runs. `ops` has each missing op, or op and attribute, once."""

    def __init__(self, ops: Iterable[str]) -> None:
        self.ops = sorted(set(ops))
        super().__init__(self.ops)

    def __str__(self) -> str:
        return f"unsupported ops: {printable('; '.join(self.ops))}. `register_op` can add an op"


class OpError(RuntimeError):
    """A node failed. The exception that its kernel raised is the `__cause__`."""

    def __init__(self, node: str, op: str, reason: str, function: str | None = None) -> None:
        super().__init__(node, op, reason, function)
        self.function = function
        self.node = node
        self.op = op
        self.reason = reason

    def __str__(self) -> str:
        where = "" if self.function is None else f" in function {self.function!r}"
        return printable(f"node {self.node!r} ({self.op}){where}: {self.reason}")


def reason_for(cause: Exception) -> str:
    """An op's message may quote the graph. It is escaped in `cause` too, which a traceback shows."""
    cause.args = tuple(printable(each) if isinstance(each, str) else each for each in cause.args)
    return str(cause) or type(cause).__name__
