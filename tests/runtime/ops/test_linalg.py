from tests.runtime.ops.harness import Case, differential, floats

CASES = [
    Case("MatMul", floats(2, 3), floats(3, 4)),
    Case("MatMul", floats(3, 2), floats(4, 3), transpose_a=True, transpose_b=True),
    Case("MatMul", floats(2, 0), floats(0, 4)),
]

test_matches_tensorflow = differential(CASES)
