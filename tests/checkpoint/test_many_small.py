"""Thousands of small tensors take a path of their own."""

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from tensorferry.checkpoint.formats.tensorflow.bundle.index import encode_index
from tensorferry.checkpoint.formats.tensorflow.records import encode_shape
from tensorferry.checkpoint.formats.tensorflow.table.coding import mask, unmask
from tensorferry.checkpoint.formats.tensorflow.table.table import Table
from tensorferry.checkpoint.storage.pieces import Piece
from tensorferry.proto.checkpoint_pb2 import BundleEntryProto
from tensorferry.proto.tensor_pb2 import DT_UINT8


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


@pytest.mark.parametrize(
    "odd", [np.arange(6, dtype=">i4"), np.arange(6).reshape(2, 3).T, np.array([b"a", b""], object)]
)
def test_one_that_cannot_be_lent_among_batches_that_can(tmp_path, monkeypatch, odd):
    monkeypatch.setattr("tensorferry.checkpoint.formats.tensorflow.bundle.shard._LENT_AT_ONCE", 3)
    tensors = {f"t{number}": odd if number == 4 else np.full(number, number) for number in range(10)}
    ferry.save(tmp_path / "m", tensors, durable=False)
    loaded = ferry.load(tmp_path / "m")
    assert {name: loaded[name].tolist() for name in loaded} == {n: tensors[n].tolist() for n in tensors}


def test_the_index_has_the_records_that_protobuf_would_write():
    numbers = sorted({max((1 << bits) + step, 0) for bits in range(63) for step in (-1, 0)})
    pieces = [
        Piece(f"{at:03}", DT_UINT8, (size,), None, at % 3, offset, size, offset % 2**32)
        for at, (offset, size) in enumerate(zip(numbers, reversed(numbers), strict=True))
    ]
    pieces[-1] = pieces[-1]._replace(crc=unmask(0))  # Protobuf leaves out a field that is 0.
    _, *found = (value for _, value in Table.from_bytes(encode_index(pieces, 3, {})))
    assert found == [
        BundleEntryProto(
            dtype=code, shape=encode_shape(shape), shard_id=shard, offset=offset, size=size, crc32c=mask(crc)
        ).SerializeToString()
        for _, code, shape, _, shard, offset, size, crc in pieces
    ]
