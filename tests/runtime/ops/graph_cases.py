"""Differential cases for the ops that mean something only in a graph, against a TensorFlow session."""

import contextlib
from unittest import mock

import numpy as np
import pytest

from tensorferry.proto.graph_pb2 import GraphDef
from tensorferry.runtime import Graph, OpError, registry
from tensorferry.runtime.values import as_tensor
from tests.runtime.ops.harness import assert_same, to_array
from tests.runtime.ops.on_jax import CompiledToNumPy

GRAPH_ENGINES = {"numpy": Graph, "jax": CompiledToNumPy}
"""How each engine of `harness.ENGINES` loads a GraphDef."""


@contextlib.contextmanager
def tf_graph(tf, v1=False):
    """A new default graph, with TF1's control flow or TF2's."""
    from tensorflow.python.ops import control_flow_util

    with (
        mock.patch.object(control_flow_util, "ENABLE_CONTROL_FLOW_V2", not v1),
        tf.Graph().as_default() as graph,
    ):
        yield graph


def exported(graph, strip_defaults=False):
    from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
    from tensorflow.python.framework import meta_graph

    meta = MetaGraphDef(graph_def=graph.as_graph_def(add_shapes=True))
    if strip_defaults:
        meta_graph.strip_graph_default_valued_attrs(meta)
    return GraphDef.FromString(meta.graph_def.SerializeToString())


def session(tf, graph):
    """Without the optimiser, which is slow and would change what is compared."""
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf.compat.v1.Session(graph=graph, config=config)


class GraphCase:
    """`build(tf, *placeholders)` gives the tensors to compare. They are fetched twice, to show state.

    `ops` are the ops that it stands for, each of which must be reached.
    """

    def __init__(self, ops, build, *inputs, v1=False, fails=None):
        self.ops = tuple(ops.split())
        self._build = build
        self._inputs = inputs
        self._v1 = v1
        self._error = fails

    def check(self, tf, engine, seed, read_tensors=None):
        rng = np.random.default_rng(seed)
        arrays = [as_tensor(given(rng) if callable(given) else given) for given in self._inputs]
        v1 = tf.compat.v1
        with tf_graph(tf, self._v1) as graph:
            placeholders = [v1.placeholder(tf.as_dtype(array.dtype), [None] * array.ndim) for array in arrays]
            fetches = [tensor.name for tensor in tf.nest.flatten(self._build(tf, *placeholders))]
            initialise = tf.group(v1.global_variables_initializer(), v1.tables_initializer()).name
        feeds = {placeholder.name: array for placeholder, array in zip(placeholders, arrays, strict=True)}
        with session(tf, graph) as theirs:
            theirs.run(initialise)
            if self._error:
                with pytest.raises(tf.errors.OpError):
                    theirs.run(fetches, feeds)
            else:
                expected = [theirs.run(fetches, feeds) for _ in range(2)]
        for strip_defaults in (False, True) if engine == "numpy" else (True,):
            ours = GRAPH_ENGINES[engine](
                exported(graph, strip_defaults), read_asset=_read, read_tensors=read_tensors
            )
            with mock.patch.object(registry, "find", wraps=registry.find) as find:
                ours.run([], targets=[initialise])
                if self._error:
                    with pytest.raises(OpError, match=self._error):
                        ours.run(fetches, feeds)
                else:
                    for answers in expected:
                        for actual, answer in zip(ours.run(fetches, feeds), answers, strict=True):
                            assert_same(actual, to_array(answer))
            assert set(self.ops) <= {call.args[0] for call in find.call_args_list}


def _read(path):
    with open(path, "rb") as file:
        return file.read()
