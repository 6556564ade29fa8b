from tests.runtime.ops.harness import Case, differential, floats, ints

CASES = [
    Case("Neg", floats()),
    Case("Neg", ints(0, 3)),
    Case("Mul", floats(2, 1, 3), floats(4, 1)),
    Case("Mul", floats(2), floats(3)).fails(),
]

test_matches_tensorflow = differential(CASES)
