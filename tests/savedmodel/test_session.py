"""Any tensor by name, in a SavedModel or a frozen graph."""

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from tensorferry.runtime import GraphError, OpError, Profile


@pytest.fixture(scope="module")
def definition(tf, file_table, vocabulary):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float64, [None], "x")
        tf.reduce_sum(tf.multiply(x, 3, name="hidden"), name="y")
        tf.py_function(lambda: 1.0, [], tf.float32, name="python")
        file_table(vocabulary)
        tf.compat.v1.tables_initializer("init")
    return graph.as_graph_def()


@pytest.fixture
def graph(definition, tmp_path):
    (tmp_path / "graph.pb").write_bytes(definition.SerializeToString())
    return ferry.load_graph(tmp_path / "graph.pb")


@pytest.mark.parametrize(("name", "as_text"), [("g.pb", False), ("g.pbtxt", True), ("g.pb", True)])
def test_loads_binary_and_text(tf, definition, tmp_path, name, as_text):
    path = tf.io.write_graph(definition, str(tmp_path), name, as_text)
    assert ferry.load_graph(path).run("y", {"x": [1, 2]}) == 9


def test_results_have_the_shape_of_the_fetches(graph):
    np.testing.assert_equal(graph.run(["hidden:0", "y"], {"x:0": [1]}), [[3], 3])
    assert graph.run({"total": "y"}, {"x": [1]}) == {"total": 3}


def test_feeding_the_middle_prunes_what_is_upstream(graph):
    profile = Profile()
    result = graph.run("y", {"hidden": [0.1]}, hooks=[profile])
    assert (result.dtype, result, list(profile.calls)) == (np.float64, 0.1, ["Sum"])


def test_mistakes_are_named(graph):
    with pytest.raises(GraphError, match="no node 'z'"):
        graph.run("y", {"z": 1})
    with pytest.raises(TypeError, match=r"Cannot feed 'x'.*strings"):
        graph.run("y", {"x": ["a"]})
    with pytest.raises(OpError, match=r"'x'.*must be fed"):
        graph.run("y")
    assert (graph.unsupported_ops("y", ["x"]), graph.unsupported_ops("python")) == ([], ["EagerPyFunc"])


def test_a_frozen_graph_reads_no_file(graph):
    with pytest.raises(OpError, match="no assets"):
        graph.run([], targets=["init"])


@pytest.mark.parametrize("content", [b"", b"node { name: ", b"\x0a\xff\xff"])
def test_a_file_that_is_no_graph(tmp_path, content):
    (tmp_path / "graph.pb").write_bytes(content)
    with pytest.raises(fs.DataLossError, match=r"not a GraphDef.*graph\.pb"):
        ferry.load_graph(tmp_path / "graph.pb")


def test_run_shares_state_with_signatures(export_v1, edit):
    def build(v1):
        count = v1.Variable(5, name="count", use_resource=False)
        v1.group(count.assign_add(1), name="step")
        return {}, {}, {}

    def name_an_op(meta):
        meta.signature_def["serving_default"].outputs["step"].name = "step"

    model = ferry.load_saved_model(edit(export_v1(build), name_an_op))
    assert model.signatures["serving_default"]() == {}
    assert model.run([], targets=["step"]) == []
    assert model.run("count") == model.variables["count"] == 7
