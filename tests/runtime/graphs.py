"""Graphs written by hand, for what TensorFlow would not build or would be slow to."""

import numpy as np

from tensorferry import dtypes
from tensorferry.proto.graph_pb2 import AttrValue, FunctionDef, GraphDef, NodeDef
from tensorferry.runtime import Graph

FLOAT = AttrValue(type="DT_FLOAT")
ONE_FLOAT = AttrValue(list={"type": ["DT_FLOAT"]})


def node(name, op, *inputs, **attrs):
    return NodeDef(name=name, op=op, input=inputs, attr=attrs)


def const(name, value, dtype=np.float32):
    array = np.asarray(value, dtype)
    tensor = {
        "dtype": dtypes.from_numpy(array.dtype),
        "tensor_shape": {"dim": [{"size": size} for size in array.shape]},
        "tensor_content": array.tobytes(),
    }
    return node(name, "Const", value=AttrValue(tensor=tensor))


def func(name, **attrs):
    return AttrValue(func={"name": name, "attr": attrs})


def call(name, function, argument, **attrs):
    return node(name, "PartitionedCall", argument, f=func(function, **attrs), Tout=ONE_FLOAT)


def function(name, result, *nodes):
    """A function of one argument, `a`."""
    signature = {"name": name, "input_arg": [{"name": "a"}], "output_arg": [{"name": "result"}]}
    return FunctionDef(signature=signature, node_def=nodes, ret={"result": result})


def graph(*nodes, functions=()):
    """These nodes, and a placeholder `x`."""
    return Graph(GraphDef(node=[node("x", "Placeholder"), *nodes], library={"function": functions}))
