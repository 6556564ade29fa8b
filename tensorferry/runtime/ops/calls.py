"""Function calls, and the control flow that is built on them."""

from collections.abc import Sequence

from tensorferry.runtime.attributes import FunctionRef
from tensorferry.runtime.registry import Engine, Kernel, Tensor, op
from tensorferry.runtime.state import Site


@op(
    "PartitionedCall",
    "StatefulPartitionedCall",
    outputs=("output*Tout",),
    stateful=True,
    ignore=("Tout", "config", "config_proto", "executor_type"),
)
def call(engine: Engine, site: Site, *, f: FunctionRef) -> Kernel:
    return site.function(f)


@op("If", "StatelessIf", outputs=("output*Tout",), stateful=True, ignore=("Tcond", "Tout", "output_shapes"))
def if_(engine: Engine, site: Site, *, then_branch: FunctionRef, else_branch: FunctionRef) -> Kernel:
    then, otherwise = site.function(then_branch), site.function(else_branch)
    return lambda condition, *inputs: (then if _is_true(condition) else otherwise)(*inputs)


@op("Case", "StatelessCase", outputs=("output*Tout",), stateful=True, ignore=("Tout", "output_shapes"))
def case(engine: Engine, site: Site, *, branches: Sequence[FunctionRef]) -> Kernel:
    functions = [site.function(branch) for branch in branches]

    def kernel(index: Tensor, *inputs: Tensor) -> Sequence[Tensor]:
        chosen = index.item()
        return functions[chosen if 0 <= chosen < len(functions) else -1](*inputs)

    return kernel


@op(
    "While",
    "StatelessWhile",
    outputs=("output*T",),
    stateful=True,
    ignore=("output_shapes", "parallel_iterations"),
)
def while_(engine: Engine, site: Site, *, cond: FunctionRef, body: FunctionRef) -> Kernel:
    proceed, step = site.function(cond), site.function(body)

    def kernel(*initial: Tensor) -> Sequence[Tensor]:
        values: Sequence[Tensor] = initial
        while _is_true(*proceed(*values)):
            values = step(*values)
        return values

    return kernel


def _is_true(condition: Tensor) -> bool:
    """A scalar is true unless it is zero or empty; any other tensor, if it has elements."""
    return bool(condition.size if condition.ndim else condition.item())
