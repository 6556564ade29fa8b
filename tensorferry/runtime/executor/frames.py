"""TF1 loops. The nodes between a loop's `Enter`s and `Exit`s, its frame, become one node that repeats them.

Each iteration is an ordinary program, in which the branch that a `Switch` does not take has the value `DEAD`.
The loop ends when every `NextIteration` is dead.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tensorferry.runtime.errors import GraphError
from tensorferry.runtime.executor.nodes import BACK_EDGE, Cut, Node, Port, ordered
from tensorferry.runtime.executor.program import DEEPEST_CALL, Program
from tensorferry.runtime.ops.flow.basic import identity
from tensorferry.runtime.ops.flow.switches import EnterKernel
from tensorferry.runtime.registry import Kernel, Op
from tensorferry.runtime.values import DEAD

Frame: TypeAlias = tuple[str, ...]
"""The names of the loops around a node, outermost first."""
Planner: TypeAlias = Callable[[Sequence[Node], Cut], Program]


def _loop(body: Program, constant: Sequence[bool], carried: int, exits: int) -> Kernel:
    def kernel(*entered: Any) -> list[Any]:
        later = [value if stays else DEAD for value, stays in zip(entered, constant, strict=True)]
        arguments = [*entered, *[DEAD] * carried]
        results = [DEAD] * exits
        while True:
            values = body.call(arguments)
            results = [
                old if new is DEAD else new for old, new in zip(results, values[carried:], strict=True)
            ]
            if all(value is DEAD for value in values[:carried]):
                return results
            arguments = [*later, *values[:carried]]

    return kernel


LOOP = Op("Loop", _loop, outputs=("exits",), stateful=True, takes_ref=True, gives_ref=True)
_RESULT = Op("Identity", identity, role="forward")


def lowered(nodes: Sequence[Node], cut: Cut, plan: Planner) -> Sequence[Node]:
    """The nodes in dependency order, with each loop collapsed into one node."""
    if not any(isinstance(node.kernel, EnterKernel) for node in nodes):
        return nodes
    members, entrances = _by_frame(nodes, cut)
    for frame in sorted(entrances, key=len, reverse=True):
        members[frame[:-1]] += _collapsed(frame, members[frame], entrances[frame], plan)
    outermost = {node.name: node for node in members[()]}
    return ordered(Cut(cut.feeds, (), list(outermost)), outermost.__getitem__)


def _broken_loop(problem: str) -> GraphError:
    return GraphError(f"{problem}; feed no tensor that is inside a loop, or else export the graph again")


def _by_frame(nodes: Sequence[Node], cut: Cut) -> tuple[dict[Frame, list[Node]], dict[Frame, list[Node]]]:
    """The nodes that run in each frame, and the `Enter`s that lead into it, which run in its parent."""
    members: dict[Frame, list[Node]] = defaultdict(list)
    entrances: dict[Frame, list[Node]] = defaultdict(list)
    output_frame: dict[str, Frame] = {}
    for node in nodes:
        sources = [port.node for port in node.inputs if port.output != BACK_EDGE] + list(node.controls)
        frame, *others = {output_frame.get(source, ()) for source in sources} or {()}
        if others:
            raise _broken_loop(f"the node {node.name!r} has inputs from both inside and outside a loop")
        members[frame].append(node)
        if isinstance(node.kernel, EnterKernel):
            frame = (*frame, node.kernel.frame_name)
            entrances[frame].append(node)
        if len(frame) > DEEPEST_CALL:
            raise GraphError(f"loops nest more than {DEEPEST_CALL} deep at the node {node.name!r}")
        output_frame[node.name] = frame[:-1] if node.op.role == "exit" else frame
    for name in [port.node for port in (*cut.feeds, *cut.fetches)] + list(cut.targets):
        if output_frame.get(name):
            raise GraphError(f"{name!r} is inside a loop, where it has no single value; a hook can see it")
    return members, entrances


def _collapsed(frame: Frame, members: Sequence[Node], entrances: Sequence[Node], plan: Planner) -> list[Node]:
    """The nodes that replace a frame: one that runs the loop, and one for each `Exit`."""
    by_name = {node.name: node for node in members}
    carried = [node.name for node in members if node.op.role == "next_iteration"]
    exits = [node for node in members if node.op.role == "exit"]
    entered = [Port(node.name) for node in entrances]
    cut = Cut(
        feeds=entered + [Port(name, BACK_EDGE) for name in carried],
        fetches=[Port(name) for name in carried] + [Port(node.name) for node in exits],
        targets=list(by_name),
    )

    def member(name: str) -> Node:
        if name not in by_name:
            raise _broken_loop(f"the node {name!r} reaches into the loop {frame[-1]!r} without an Enter")
        return by_name[name]

    body = plan(ordered(cut, member), cut)
    constant = [isinstance(node.kernel, EnterKernel) and node.kernel.is_constant for node in entrances]
    kernel = _loop(body, constant, len(carried), len(exits))
    name = f"{frame[-1]}:loop"  # No node of a graph has a colon in its name.
    loop = Node(name, LOOP, kernel, entered, width=len(exits), function=entrances[0].function)
    readers = [
        Node(node.name, _RESULT, node.kernel, [Port(name, index)], function=node.function)
        for index, node in enumerate(exits)
    ]
    return [loop, *readers]
