"""Products of matrices."""

from tensorferry.runtime.registry import Engine, Kernel, Tensor, op


@op("MatMul", ignore=("grad_a", "grad_b"))
def matmul(engine: Engine, *, transpose_a: bool = False, transpose_b: bool = False) -> Kernel:
    def kernel(a: Tensor, b: Tensor) -> Tensor:
        return engine.xp.matmul(a.T if transpose_a else a, b.T if transpose_b else b)

    return kernel
