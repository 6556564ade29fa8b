"""What can go wrong in planning or running a graph."""

from collections.abc import Iterable

from tensorferry.printing import printable

_LIBRARIES = {
    "TensorFlow Decision Forests": ("SimpleML",),
    "ScaNN": ("Scann", "TensorsToScann"),
    "TensorFlow Addons": ("Addons>",),
    "TensorFlow I/O": ("IO>",),
    "TensorFlow Recommenders Addons": ("TFRA>",),
    "TensorFlow Text": (
        *("TFText>", "SentenceFragments", "PhraseTokenize", "SplitMergeTokenize", "TokenizerFromLogits"),
        *("RougeL", "ConstrainedSequence", "MaxSpanningTree"),
    ),
    "TensorFlow Quantum": ("Tfq",),
    "TensorFlow Estimator's boosted trees": ("BoostedTrees",),
    "TensorRT": ("TRTEngineOp", "CreateTRTResource", "InitializeTRTResource"),
    "Horovod": ("Horovod",),
}
"""The libraries that bring ops of their own, each with how those ops' names begin."""
_BAD_VALUE = (ValueError, TypeError, IndexError, ArithmeticError)


def listed(ops: Iterable[str]) -> str:
    """Missing ops as text, with the libraries that they come from."""
    names = list(ops)
    unknown = [name.lstrip("'") for name in names if " (" not in name]  # The others lack only an attribute.
    libraries = [name for name, starts in _LIBRARIES.items() if any(op.startswith(starts) for op in unknown)]
    return printable("; ".join(names)) + (f" (from {' and '.join(libraries)})" if libraries else "")


class GraphError(ValueError):
    """The graph is malformed, or has no value for a name that was asked for."""


def malformed(problem: str) -> GraphError:
    """The error for a fault in the graph itself, which no argument of the caller's can mend."""
    return GraphError(f"{problem}; the graph is malformed, so export it again")


class UnsupportedOpsError(NotImplementedError):
    """A run needs ops that are not implemented. It is raised before anything runs.

    Args:
        ops: The missing ops, each with the attribute at fault if there is one.

    Attributes:
        ops: The same, sorted and without repeats.
    """

    def __init__(self, ops: Iterable[str]) -> None:
        self.ops = sorted(set(ops))
        super().__init__(self.ops)

    def __str__(self) -> str:
        return f"unsupported ops: {listed(self.ops)}. `register_op` can add an op"


class OpError(RuntimeError):
    """A node failed. The exception that its kernel raised is the `__cause__`.

    Args:
        node: The node's name.
        op: The name of its op.
        reason: What went wrong.
        function: The graph function that contains the node, or None.

    Each argument is also an attribute.
    """

    _advice = ""

    def __init__(self, node: str, op: str, reason: str, function: str | None = None) -> None:
        super().__init__(node, op, reason, function)
        self.function = function
        self.node = node
        self.op = op
        self.reason = reason

    def __str__(self) -> str:
        where = "" if self.function is None else f" in function {self.function!r}"
        text = f"{self.reason.rstrip('. ')}; {self._advice}" if self._advice else self.reason
        return printable(f"node {self.node!r} ({self.op}){where}: {text}")


def op_error(node: str, op: str, function: str | None, cause: Exception, advice: str) -> OpError:
    """The error for a node that raised `cause`. `advice` is added if that is about a bad value, and has none.

    The message may quote an untrusted graph, so it is escaped in `cause` too, which tracebacks print.
    """
    cause.args = tuple(printable(each) if isinstance(each, str) else each for each in cause.args)
    error = OpError(node, op, str(cause) or type(cause).__name__, function)
    if isinstance(cause, _BAD_VALUE) and not isinstance(cause, GraphError) and "; " not in error.reason:
        error._advice = advice
    return error
