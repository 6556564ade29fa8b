"""Arithmetic, comparisons and logic, element by element."""

from tensorferry.runtime.registry import Engine, Kernel, op


@op("Neg")
def neg(engine: Engine) -> Kernel:
    return lambda x: -x


@op("Mul")
def mul(engine: Engine) -> Kernel:
    return lambda x, y: x * y
