"""Runs TensorFlow graphs. It does no I/O: it is handed whatever a graph may read."""

from tensorferry.runtime.eager import execute
from tensorferry.runtime.errors import GraphError, OpError, UnsupportedOpsError
from tensorferry.runtime.registry import register_op

__all__ = ["GraphError", "OpError", "UnsupportedOpsError", "execute", "register_op"]
