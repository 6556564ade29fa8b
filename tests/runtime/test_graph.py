import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorferry.proto.graph_pb2 import AttrValue
from tensorferry.runtime import Graph, GraphError, OpError, UnsupportedOpsError
from tests.runtime.graphs import FLOAT, ONE_FLOAT, call, const, func, function, graph, node
from tests.runtime.ops.graph_cases import exported, tf_graph

VARIABLE = [
    node("v", "VarHandleOp", dtype=FLOAT),
    node("set", "AssignVariableOp", "v", "x"),
    node("add", "AssignAddVariableOp", "v", "x"),
    node("get", "ReadVariableOp", "v"),
]


def test_nothing_upstream_of_a_feed_or_off_the_path_is_needed():
    model = graph(node("queue", "Dequeue", "x"), node("y", "Neg", "queue"), node("train", "ApplyAdam", "y"))
    assert model.run(["y:0", "queue"], {"queue:0": 2.0}) == [-2, 2]


def test_one_output_of_a_node_can_be_fed_while_another_is_computed():
    model = graph(node("both", "IdentityN", "x", "x", T=AttrValue(list={"type": ["DT_FLOAT"] * 2})))
    assert model.run(["both:0", "both:1"], {"x": 1.0, "both:0": 5.0}) == [5, 1]


def test_depth_needs_no_recursion():
    chain = [node(f"n{i + 1}", "Neg", f"n{i}") for i in range(5000)]
    assert graph(node("n0", "Neg", "x"), *chain).run(["n5000"], {"x": 1.0}) == [-1]


def test_constants_are_folded_once_unless_fed_or_stateful(define):
    calls = []
    define("Pure", lambda x: calls.append("pure") or x)
    define("Impure", lambda x: calls.append("impure") or x, stateful=True)
    model = graph(const("c", 3), node("pure", "Pure", "c"), node("y", "Impure", "pure"))
    assert model.run(["y"]) == model.run(["y"]) == [3]
    assert calls == ["pure", "impure", "impure"]
    assert model.run(["y"], {"c": 4.0}) == [4]


def test_constant_bounds_of_a_slice_can_be_fed_and_are_shown_to_hooks():
    bounds = [const(name, [value], np.int32) for name, value in {"begin": 1, "end": 3, "step": 1}.items()]
    sliced = graph(*bounds, node("y", "StridedSlice", "x", "begin", "end", "step"))
    events = []
    assert sliced.run(["y"], {"x": [5, 6, 7, 8]}, hooks=[events.append])[0].tolist() == [6, 7]
    assert [bound.item() for bound in events[-1].inputs[1:]] == [1, 3, 1]
    for begin, expected in enumerate([[5, 6, 7], [6, 7], [7]]):
        assert sliced.run(["y"], {"x": [5, 6, 7, 8], "begin": [begin]})[0].tolist() == expected


def test_bad_constant_bounds_of_a_slice_fail_at_its_node():
    bounds = const("one", [0], np.int32), const("two", [1, 1], np.int32)
    with pytest.raises(OpError, match="cropped"):
        graph(*bounds, node("cropped", "StridedSlice", "x", "one", "two", "two")).run(["cropped"], {"x": [5]})


def test_intermediates_are_freed_as_they_die(define):
    made, alive = [], []

    def step(x):
        alive.append(sum(ref() is not None for ref in made))
        made.append(weakref.ref(y := x + 1))
        return y

    define("Step", step)
    chain = [node(f"n{i + 1}", "Step", f"n{i}") for i in range(6)]
    graph(node("n0", "Step", "x"), *chain).run(["n6"], {"x": [0.0]})
    assert alive == [0, 1, 1, 1, 1, 1, 1]


def test_control_dependencies_hold_through_ops_that_are_skipped():
    model = graph(
        *VARIABLE,
        node("done", "NoOp", "^set"),
        node("later", "Identity", "v", "^done"),
        node("y", "ReadVariableOp", "later"),
    )
    assert model.run(["y"], {"x": 4.0}) == [4]


def test_outputs_belong_to_the_caller():
    model = graph(*VARIABLE, const("c", [1, 2]), node("folded", "Neg", "c"), node("fresh", "Neg", "x"))
    fed = np.array([1, 2], np.float32)
    model.run([], {"x": fed}, ["set"])
    for _ in range(2):
        for output in model.run(["get", "c", "folded", "fresh", "fresh", "x"], {"x": fed}):
            assert abs(output).tolist() == [1, 2]
            output[:] = 0
    fed[:] = 9
    assert model.variables["v"].tolist() == [1, 2]
    assert not model.variables["v"].flags.writeable


def test_concurrent_calls_lose_no_update():
    model = graph(*VARIABLE, node("y", "Neg", "x"))
    ones = np.ones(50_000, np.float32)
    model.run([], {"x": ones * 0}, ["set"])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: model.run(["y"], {"x": ones * n}, ["add"])[0][0], range(100)))
    assert results == [-n for n in range(100)]
    assert set(model.variables["v"]) == {sum(range(100))}


def test_all_that_is_unsupported_is_reported_before_anything_runs(define):
    calls = []
    define("Spy", lambda x: calls.append(x) or x)
    model = graph(
        const("c", 1),
        node("spy", "Spy", "c"),
        node("a", "PyFunc", "spy"),
        node("b", "Neg", "a", rounding=AttrValue(i=1)),
        call("y", "f", "b"),
        node("fine", "Neg", "x"),
        functions=[function("f", "w:contents:0", node("w", "ReadFile", "a"))],
    )
    expected = ["Neg (the attribute 'rounding' is not implemented)", "PyFunc", "ReadFile"]
    assert model.unsupported(["y"]) == expected
    with pytest.raises(UnsupportedOpsError, match="PyFunc; ReadFile") as raised:
        model.run(["y"])
    assert (raised.value.ops, calls) == (expected, [])
    assert model.unsupported(["fine"], ["x"]) == []
    assert model.run(["fine"], {"x": 1.0}) == [-1]


@pytest.mark.parametrize("op", ["PyFunc", "EagerPyFunc", "WriteFile", "SaveV2", "MatchingFiles", "Rpc"])
def test_no_op_reaches_the_world(op):
    assert graph(node("y", op, "x")).unsupported([], ["x"], ["y"]) == [op]


def test_a_graph_that_was_handed_no_readers_reads_nothing():
    model = graph(node("y", "RestoreV2", "x", "x", "x", dtypes=ONE_FLOAT))
    with pytest.raises(OpError, match="no checkpoint"):
        model.run(["y"], {"x": [b"model"]})


def test_an_op_can_be_registered_after_it_was_missed(define):
    body = function("f", "pair:second:0", node("pair", "Pair", "a"))
    model = graph(call("y", "f", "x"), functions=[body])
    assert model.unsupported(["y"], ["x"]) == ["Pair"]
    define("Pair", lambda x: (x, -x), outputs=("first", "second"))
    assert model.run(["y"], {"x": 2.0}) == [-2]


def test_a_failure_names_the_node_the_op_and_the_function():
    body = function("f", "product:z:0", const("c", [1, 2]), node("product", "Mul", "a", "c:output:0"))
    with pytest.raises(OpError, match=r"node 'product' \(Mul\) in function 'f': ") as raised:
        graph(call("y", "f", "x"), functions=[body]).run(["y"], {"x": [1.0, 2.0, 3.0]})
    assert isinstance(raised.value.__cause__, ValueError)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_function_takes_attributes_from_its_caller():
    body = function("f", "c:output:0", node("c", "Const", value=AttrValue(placeholder="v")))
    calls = [call(f"y{n}", "f", "x", v=const("", n).attr["value"]) for n in (1, 2)]
    assert graph(*calls, functions=[body]).run(["y1", "y2"], {"x": 0.0}) == [1, 2]


@pytest.mark.parametrize("hooks", [[], [repr]])
def test_runaway_recursion_is_refused(hooks):
    again = node("again", "If", "a", "a", then_branch=func("f"), else_branch=func("f"), Tout=ONE_FLOAT)
    model = graph(call("y", "f", "x"), functions=[function("f", "again:output:0", again)])
    with pytest.raises(OpError, match="runaway recursion"):
        model.run(["y"], {"x": 1.0}, hooks=hooks)


def test_a_deadline_stops_a_loop_with_no_ops_in_it():
    loop = node("y", "While", "x", cond=func("same"), body=func("same"), T=ONE_FLOAT)
    model = graph(loop, functions=[function("same", "a")])
    with pytest.raises(TimeoutError, match=r"0\.05 s"):
        model.run(["y"], {"x": 1.0}, timeout=0.05)
    assert model.run(["y"], {"x": 0.0}, timeout=60) == [0]


def test_tf1_loops_and_branches_refuse_what_has_no_value(tf):
    with tf_graph(tf, v1=True) as definition:
        flag = tf.compat.v1.placeholder(tf.bool, [], name="flag")
        tf.cond(flag, lambda: tf.constant(1, name="then"), lambda: 2)
        tf.while_loop(lambda x: flag, lambda x: [tf.negative(x, name="inside")], [1])
    model = Graph(exported(definition))
    with pytest.raises(GraphError, match="not taken"):
        model.run(["cond/then"], {"flag": False})
    with pytest.raises(GraphError, match="inside a loop"):
        model.run(["while/inside"], {"flag": False})
    with pytest.raises(GraphError, match="feed no tensor that is inside a loop"):
        model.run(["while/Exit"], {"flag": False, "while/inside": 1})
    with pytest.raises(TimeoutError):
        model.run(["while/Exit"], {"flag": True}, timeout=0.05)


def literal(size, **content):
    return AttrValue(tensor={"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": size}]}, **content})


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([], "no node 'y'"),
        ([node("y", "Neg", "gone")], "no node 'gone'"),
        ([node("y", "Neg", "z"), node("z", "Neg", "y")], "cycle"),
        ([const("c", 1), node("y", "Neg", "c:1")], "'c' has no output 1"),
        ([node("y", "Neg", "x:one")], "not the name of a tensor"),
        ([node("y", "Neg", "x", "x")], r"'y' \(Neg\)"),
        ([call("y", "gone", "x")], "no function 'gone'"),
        ([node("y", "VarHandleOp", dtype=FLOAT)], "cannot be returned"),
        ([node("y", "Split", "x", "x", num_split=AttrValue(i=1 << 40))], "impossible number"),
        ([node("y", "Const", value=literal(1 << 40, tensor_content=b"1234"))], "4 bytes are not"),
        ([node("y", "Const", value=literal(1 << 40, float_val=[1, 2]))], "larger than"),
    ],
)
def test_a_malformed_graph_is_refused_with_its_fault(nodes, message):
    with pytest.raises((GraphError, OpError), match=message):
        graph(*nodes).run(["y"], {"x": 1.0})


def test_feeds_and_fetches_are_checked():
    with pytest.raises(GraphError, match="no node 'typo'"):
        graph().run(["x"], {"typo": 1.0})
    with pytest.raises(GraphError, match="same tensor"):
        graph().run(["x"], {"x": 1.0, "x:0": 2.0})
    with pytest.raises(TypeError, match="list of names"):
        graph().run("x", {"x": 1.0})


def test_a_replaced_op_loses_its_special_role(define):
    define("Identity", lambda x: x + 1)
    assert graph(node("y", "Identity", "x")).run(["y"], {"x": 1}) == [2]
