"""Thousands of small tensors take a path of their own."""

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry


@pytest.fixture
def tensors():
    dice = np.random.default_rng(0)
    kinds = ["int8", "float16", "float32", "int64", "complex128"]
    made = {
        f"t{number}": dice.integers(99, size=dice.integers(9, size=number % 3)).astype(dice.choice(kinds))
        for number in range(3000)
    }
    return made | {"text": np.array([b"a"], object), "large": dice.random(100_000)}


@pytest.mark.parametrize("step", [1, 2])
def test_they_load_equal_aligned_and_independent(tmp_path, tensors, step):
    ferry.save(tmp_path / "m", tensors, durable=False)
    names = list(tensors)[::-step]
    loaded = ferry.load(tmp_path / "m", names=names)
    assert list(loaded) == names
    for name, array in loaded.items():
        np.testing.assert_array_equal(array, tensors[name], strict=True)
        assert array.flags.aligned
        array[...] = 1  # Any overlap would fail a later comparison.


def test_a_flipped_bit_names_its_tensor(tmp_path):
    ferry.save(tmp_path / "m", {f"t{number:04}": np.zeros(2) for number in range(2000)}, durable=False)
    data = bytearray(16 * 2000)
    data[16 * 1234] = 1
    fs.write_bytes(tmp_path / "m.data-00000-of-00001", data)
    with pytest.raises(fs.DataLossError, match=r"'t1234'.*m\.data"):
        ferry.load(tmp_path / "m")
