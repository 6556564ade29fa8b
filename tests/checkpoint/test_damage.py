import io
import pickle
import random
import zipfile

import cramjam
import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from filesystems.ops import crc32c
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.formats.tensorflow import records
from tensorferry.checkpoint.formats.tensorflow.bundle import index
from tensorferry.checkpoint.formats.tensorflow.table import block
from tensorferry.checkpoint.formats.tensorflow.table.coding import encode_varint, mask
from tensorferry.checkpoint.formats.tensorflow.table.table import Table, build_table
from tensorferry.proto.tensor_pb2 import DT_STRING
from tests.checkpoint.helpers import (
    DATA,
    assert_same,
    edit_entry,
    edit_index,
    flip_bit,
    save_partitioned,
    strings,
)
from tests.support.memory import extra_megabytes

GRID = np.arange(40, dtype=np.float32).reshape(10, 4)
TENSORS = {"first": GRID, "second": GRID + 1, "text": strings(b"ab", b"c")}
ROWS = [((0, 4), (0, 4)), ((4, 7), (0, 4)), ((7, 10), (0, 4))]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


def whole_reads(prefix):
    return [
        lambda: ferry.load(prefix),
        lambda: ferry.verify(prefix),
        lambda: ferry.copy(prefix, prefix + "-copy"),
    ]


def assert_all_refuse(prefix, message):
    for read in whole_reads(prefix):
        with pytest.raises(fs.DataLossError, match=message):
            read()
    assert not fs.glob(prefix + "-copy*")


@pytest.mark.parametrize(("offset", "name"), [(170, "second"), (320, "text"), (323, "text"), (-1, "text")])
def test_a_flipped_bit_names_the_tensor_and_the_file(folder, offset, name):
    ferry.save(f"{folder}/m", TENSORS)
    flip_bit(f"{folder}/m{DATA}", offset)
    assert_all_refuse(f"{folder}/m", f"'{name}'.*m{DATA}")
    assert_same(ferry.load(f"{folder}/m", names=["first"]), {"first": GRID})


def test_every_way_to_read_a_whole_tensor_is_verified(tmp_path):
    ferry.save(tmp_path / "m", TENSORS)
    flip_bit(tmp_path / f"m{DATA}", 0)
    with pytest.raises(fs.DataLossError, match="'first'"):
        ferry.load(tmp_path / "m", into={"first": np.zeros_like(GRID, order="F")})
    with (
        ferry.open_checkpoint(tmp_path / "m") as checkpoint,
        pytest.raises(fs.DataLossError, match="'first'"),
    ):
        checkpoint["first"][:]


def test_cut_missing_and_pointer_data(folder):
    prefix = f"{folder}/m"
    ferry.save(prefix, TENSORS)
    fs.write_bytes(prefix + DATA, fs.read_bytes(prefix + DATA)[:200])
    assert_all_refuse(prefix, f"'second'.*cut short.*m{DATA}")
    fs.write_bytes(prefix + DATA, LFS_POINTER)
    assert_all_refuse(prefix, f"Git LFS pointer.*m{DATA}")
    fs.remove(prefix + DATA)
    assert_all_refuse(prefix, f"missing.*m{DATA}")
    fs.write_bytes(prefix + ".index", LFS_POINTER)
    assert_all_refuse(prefix, r"Git LFS pointer.*m\.index")


def test_a_pointer_is_named_even_when_longer_than_the_tensors(tmp_path):
    ferry.save(tmp_path / "m", {"step": 1})
    fs.write_bytes(tmp_path / f"m{DATA}", LFS_POINTER)
    assert_all_refuse(str(tmp_path / "m"), "Git LFS pointer")


def test_an_index_cut_or_changed_anywhere_never_gives_wrong_values(tmp_path):
    ferry.save(tmp_path / "m", TENSORS)
    path = tmp_path / "m.index"
    good = path.read_bytes()
    for position in range(len(good)):
        path.write_bytes(good[:position])
        with pytest.raises(fs.DataLossError, match=r"m\.index"):
            ferry.load(tmp_path / "m")
        path.write_bytes(good[:position] + bytes([good[position] ^ 0x81]) + good[position + 1 :])
        try:
            loaded = ferry.load(tmp_path / "m")
        except fs.DataLossError:
            continue
        assert_same(loaded, TENSORS)  # The padding and the unused metaindex block.


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.slow
def test_mutated_records_give_only_typed_errors(tmp_path):
    rng = random.Random(0)
    ferry.save(tmp_path / "plain", TENSORS)
    save_partitioned(str(tmp_path / "sliced"), "v", GRID, ROWS)
    refused = 0
    for prefix in (tmp_path / "plain", tmp_path / "sliced"):
        path = prefix.with_suffix(".index")
        good = list(Table.from_bytes(path.read_bytes()))
        for _ in range(400):
            table = dict(good)
            key = rng.choice(good)[0]
            at = rng.randrange(min(len(table[key]), 40))
            table[key] = table[key][:at] + rng.randbytes(rng.randint(0, 2)) + table[key][at + 1 :]
            path.write_bytes(build_table(table.items()))
            for read in (ferry.load, ferry.verify):
                try:
                    read(prefix)
                except (fs.DataLossError, fs.UnsupportedError):
                    refused += 1
    assert refused > 800


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shape": records.encode_shape((1 << 45,)), "size": 4 << 45}, "cut short"),
        ({"shape": records.encode_shape((1 << 45,)), "size": 1 << 45, "dtype": DT_STRING}, "cut short"),
        ({"shape": records.encode_shape((1 << 45,)), "dtype": DT_STRING}, "cannot take 160 bytes"),
        ({"shape": records.encode_shape((0, 1 << 62, 1 << 62)), "size": 0}, "impossible shape"),
        ({"shape": records.encode_shape((-1, -40))}, "impossible shape"),
        ({"shape": records.encode_shape((40,) + (1,) * 64)}, "65 axes"),
        ({"size": 159}, "cannot take 159 bytes"),
        ({"offset": -1}, "outside"),
        ({"shard_id": 1}, "outside"),
    ],
)
def test_lying_entries_are_refused_before_allocating(tmp_path, fields, message):
    prefix = str(tmp_path / "m")
    ferry.save(prefix, TENSORS)
    edit_entry(prefix, b"first", **fields)
    assert_all_refuse(prefix, f"'first'.*{message}")


def test_tensors_cannot_multiply_a_file_by_sharing_its_bytes(tmp_path):
    prefix = str(tmp_path / "m")
    ferry.save(prefix, {"t": np.zeros(1 << 20, np.uint8)})
    edit_index(prefix, lambda table: table.update({b"t%d" % number: table[b"t"] for number in range(100)}))
    with pytest.raises(fs.DataLossError, match="more bytes than the file holds"):
        ferry.load(prefix)


def test_the_tensor_limit_holds_both_ways(tmp_path, monkeypatch):
    ferry.save(tmp_path / "m", TENSORS)
    monkeypatch.setattr(index, "MAX_TENSORS", 2)
    with pytest.raises(fs.DataLossError, match="limit of 2"):
        ferry.load(tmp_path / "m")
    with pytest.raises(ValueError, match="limit of 2"):
        ferry.save(tmp_path / "n", TENSORS)


def test_an_oversized_index_is_refused_unread(tmp_path):
    with open(tmp_path / "m.index", "wb") as file:
        file.truncate(1 << 34)
    with pytest.raises(fs.DataLossError, match="over the limit"):
        ferry.load(tmp_path / "m")


def sealed(body, compression):
    body += bytes([compression])
    return body + mask(crc32c(body)).to_bytes(4, "little")


def test_snappy_blocks():
    plain = block.encode_block([block.encode_record(b"key", bytes(1000))])
    compressed = bytes(cramjam.snappy.compress_raw(plain[: -block.TRAILER_BYTES]))
    assert list(block.read_block(sealed(compressed, 1))) == [(b"key", bytes(1000))]
    for body, message in ((encode_varint(1 << 31) + b"\0a", "limit"), (compressed[:-2], "not valid snappy")):
        with pytest.raises(fs.DataLossError, match=message):
            list(block.read_block(sealed(body, 1)))


def test_shared_key_prefixes_cannot_blow_up():
    first = block.encode_record(b"k" * 10_000, b"")
    sharing = [encode_varint(10_000) + b"\3\0%03d" % number for number in range(500)]
    assert list(block.read_block(block.encode_block([first, sharing[0]])))[1] == (b"k" * 10_000 + b"000", b"")
    with pytest.raises(fs.DataLossError, match="does not fit"):
        list(block.read_block(block.encode_block([first, *sharing])))


def test_a_missing_slice_is_an_error_not_zeros(folder):
    prefix = f"{folder}/m"
    save_partitioned(prefix, "v", GRID, ROWS)
    assert_same(ferry.load(prefix), {"v": GRID})
    with ferry.open_checkpoint(prefix) as checkpoint:
        assert np.array_equal(checkpoint["v"][3:8], GRID[3:8])
    edit_index(prefix, lambda table: table.pop(records.slice_key(b"v", records.encode_slice(ROWS[1]))))
    assert_all_refuse(prefix, "'v'.*gap")
    with ferry.open_checkpoint(prefix) as checkpoint:
        assert np.array_equal(checkpoint["v"][:4], GRID[:4])
        with pytest.raises(fs.DataLossError, match="gap"):
            checkpoint["v"][3:8]


def test_an_overlap_cannot_hide_a_gap(tmp_path):
    same_volume = [((0, 5), (0, 4)), ((4, 9), (0, 4))]
    assert not boxes.tile(same_volume, ((0, 10), (0, 4)))
    with pytest.raises(ValueError, match="gap or overlap"):
        save_partitioned(str(tmp_path / "m"), "v", GRID, same_volume)
    assert not list(tmp_path.iterdir())


def zipped(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, "{}")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (LFS_POINTER, "Git LFS pointer"),
        (b"\x89HDF\r\n\x1a\n" + bytes(100), "HDF5"),
        (zipped("metadata.json"), r"\.keras"),
        (zipped("model/data.pkl"), "PyTorch"),
        (pickle.dumps({}, protocol=2), "PyTorch"),
        (b"", "something else"),
        (b"plain text\n" * 20, "something else"),
    ],
    ids=["lfs", "hdf5", "keras", "torch", "old torch", "empty", "text"],
)
def test_other_formats_are_named(tmp_path, data, kind):
    (tmp_path / "weights").write_bytes(data)
    with pytest.raises((fs.DataLossError, fs.UnsupportedError), match=f"{kind}.*weights"):
        ferry.load(tmp_path / "weights")


@pytest.mark.parametrize("count", [1, 40])
def test_a_modest_lie_is_refused_and_takes_no_memory(gcs_folder, count):
    prefix, size = f"{gcs_folder}/m", (2 << 30) if count == 1 else (8 << 20)
    ferry.save(prefix, {"t": np.zeros(8 << 20, np.uint8)})
    edit_entry(prefix, b"t", shape=records.encode_shape((size,)), size=size)
    edit_index(prefix, lambda table: table.update({b"t%d" % each: table[b"t"] for each in range(count - 1)}))

    def load():
        with pytest.raises(fs.DataLossError, match="'t'.*cut short" if count == 1 else "more bytes than"):
            ferry.load(prefix)

    assert extra_megabytes(load) < 100
