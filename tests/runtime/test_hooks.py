import logging
import time

import numpy as np
import pytest

from tensorferry.runtime import FirstNaN, Profile, log_op
from tests.runtime.graphs import call, const, function, graph, node


@pytest.fixture
def model():
    body = function("f", "scaled:z:0", const("zero", 0), node("scaled", "Mul", "a", "zero:output:0"))
    return graph(
        node("flipped", "Neg", "x"), call("call", "f", "flipped"), node("y", "Neg", "call"), functions=[body]
    )


def test_a_hook_sees_each_op_with_its_values_read_only(model):
    events = []
    model.run(["y"], {"x": 2.0}, hooks=[events.append])
    assert [(event.function, event.node, event.op, event.inputs, event.outputs) for event in events] == [
        (None, "flipped", "Neg", (2,), (-2,)),
        ("f", "scaled", "Mul", (-2, 0), (0,)),
        (None, "call", "PartitionedCall", (-2,), (0,)),
        (None, "y", "Neg", (0,), (0,)),
    ]
    assert not any(array.flags.writeable for event in events for array in event.inputs + event.outputs)


def test_a_hooks_own_error_is_not_blamed_on_a_node(model):
    with pytest.raises(KeyError, match="scaled"):
        model.run(["y"], {"x": 2.0}, hooks=[lambda event: event.function and {}[event.node]])


def test_first_nan(model):
    watcher = FirstNaN()
    model.run(["y"], {"x": [1.0]}, hooks=[watcher])
    assert watcher.event is None
    model.run(["y"], {"x": [np.inf]}, hooks=[watcher])
    assert str(watcher.event) == "'scaled' = Mul(float32[1], float32[]) -> float32[1]"


def test_profile_counts_no_time_twice(define, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def slow(x):
        now[0] += 2
        return x

    define("Slow", slow)
    body = function("f", "inner:y:0", node("inner", "Slow", "a"))
    profile = Profile()
    model = graph(node("outer", "Slow", "x"), call("y", "f", "outer"), functions=[body])
    model.run(["y"], {"x": 1.0}, hooks=[profile, slow])
    assert profile.calls == {"Slow": 2, "PartitionedCall": 1}
    assert profile.node_seconds == {"outer": 2, "f/inner": 2, "y": 0}
    assert str(profile).splitlines()[1].split() == ["Slow", "2", "4000.000", "100.0%"]


def test_log_op(model, caplog):
    with caplog.at_level(logging.INFO, "tensorferry.ops"):
        model.run(["flipped"], {"x": [[1.0, 2.0]]}, hooks=[log_op])
    assert caplog.messages == ["'flipped' = Neg(float32[1, 2]) -> float32[1, 2]"]
