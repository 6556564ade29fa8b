import subprocess
import sys

import numpy as np
import pytest

from tensorferry.runtime import UnsupportedOpsError, execute, register_op


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (1.5, np.float32, 1.5),
        ([1, 2], np.int32, [1, 2]),
        ([1 << 40], np.int64, [1 << 40]),
        (np.float64(0.1), np.float64, 0.1),
        (["é", b"a\0"], object, ["é".encode(), b"a\0"]),
        (["é", b"\xff"], object, ["é".encode(), b"\xff"]),
        (np.array([1, 2], ">i4"), np.int32, [1, 2]),
    ],
)
def test_inputs_are_read_as_tensorflow_reads_them(value, dtype, expected):
    result = execute("Identity", value)
    assert (result.dtype, result.tolist()) == (dtype, expected)


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(UnsupportedOpsError, match="Matmul"):
        execute("Matmul", 1.0)
    with pytest.raises(NotImplementedError, match="'transpose'"):
        execute("MatMul", [[1.0]], [[1.0]], transpose=True)
    with pytest.raises(ValueError, match="part of a graph"):
        execute("VarHandleOp", dtype=np.float32)
    with pytest.raises(TypeError, match="NoneType"):
        execute("Identity", ["a", None])


@pytest.mark.usefixtures("define")
def test_a_registered_op_takes_attributes_and_replaces_a_built_in_one():
    @register_op("Neg")
    def scale(engine, *, by=2, dtype):
        return lambda x: (x * by).astype(dtype.name)

    assert execute("Neg", 3, dtype=np.int8).dtype == np.int8
    assert execute("Neg", 3, by=5, dtype=np.int8) == 15


def test_importing_the_runtime_and_every_op_loads_nothing_slow():
    script = "import sys; from tensorferry.runtime import registry; registry.built_in(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"ml_dtypes", "scipy", "PIL", "jax", "tensorflow"} & set(loaded.split())
