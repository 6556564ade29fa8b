import collections
import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from filesystems_memory import MemoryBackend
from tensorferry.checkpoint.core import arrays, limits
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.formats.opening import open_reader
from tensorferry.checkpoint.formats.tensorflow.bundle import reader as bundle_reader
from tensorferry.checkpoint.formats.tensorflow.bundle.draft import Draft
from tensorferry.checkpoint.storage import fetch
from tests.checkpoint.helpers import DATA, assert_same, contents, save_partitioned, strings

CUBE = np.arange(6 * 7 * 8, dtype=np.int32).reshape(6, 7, 8)


@pytest.fixture
def tiny_buffers(monkeypatch):
    """Make small tensors take the paths of huge ones."""
    monkeypatch.setattr(fetch, "_STAGED_READ_BYTES", 24)
    monkeypatch.setattr(fetch, "_STAGING_BYTES", 200)
    monkeypatch.setattr(arrays, "_CONVERSION_BYTES", 24)
    monkeypatch.setattr(bundle_reader, "VERIFY_WINDOW", 50)
    monkeypatch.setattr(bundle_reader, "COPY_WINDOW", 50)


@pytest.mark.parametrize(
    "tensors",
    [
        {},
        {"scalar": np.float32(3)},
        {"empty": np.zeros((0, 3), np.float32), "no strings": np.zeros((2, 0), object)},
        {"s": strings(b"", b"ends\0", b"\xff\xfe", b"x" * 300), "größe/权重 %20": CUBE},
    ],
    ids=["none", "scalar", "empty", "strings"],
)
def test_round_trip(folder, tensors):
    ferry.save(f"{folder}/m", tensors)
    ferry.verify(f"{folder}/m")
    ferry.copy(f"{folder}/m", f"{folder}/copies/")
    for prefix in ("m", "copies/m"):
        loaded = ferry.load(f"{folder}/{prefix}")
        assert_same(loaded, tensors)
        assert all(array.flags.writeable for array in loaded.values())


def test_any_layout_and_byte_order(folder, tiny_buffers):
    views = {
        "big": CUBE.astype(">f4"),
        "big complex": (CUBE * (1 + 2j)).astype(">c8")[0],
        "big scalar": np.array(5, ">i8"),
        "transposed": CUBE.T,
        "reversed": CUBE[::-1, ::2],
        "broadcast": np.broadcast_to(np.float32(2), (3, 5)),
    }
    ferry.save(f"{folder}/m", views)
    native = {name: view.astype(view.dtype.newbyteorder("=")) for name, view in views.items()}
    assert_same(ferry.load(f"{folder}/m"), native)


def test_text_is_stored_as_utf8_with_its_nuls(tmp_path):
    ferry.save(tmp_path / "m", {"bytes": b"a\0", "str": "é\0", "array": np.array(["é", "b"])})
    loaded = {name: array.tolist() for name, array in ferry.load(tmp_path / "m").items()}
    assert loaded == {"bytes": b"a\0", "str": b"\xc3\xa9\0", "array": [b"\xc3\xa9", b"b"]}


@pytest.mark.slow
def test_bfloat16_is_bit_exact_with_no_framework_imported(folder, tmp_path):
    bits = [0x7FC1, 0xFFC0, 0x7F80, 0xFF80, 0x8000]
    script = f"""
import sys, tensorferry as ferry
assert "numpy" not in sys.modules
import ml_dtypes, numpy as np
ferry.save(sys.argv[1], {{"b": np.array({bits}, np.uint16).view(ml_dtypes.bfloat16)}})
loaded = ferry.load(sys.argv[1])["b"]
print(loaded.dtype, loaded.view(np.uint16).tolist(), {{"tensorflow", "jax", "torch"}} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script, f"{folder}/m"], capture_output=True, text=True)
    assert done.stdout == f"bfloat16 {bits} set()\n", done.stderr


@pytest.mark.slow
def test_a_tensor_over_two_gibibytes(tmp_path):
    size = 2**31 + 8
    tensor = np.zeros(size, np.uint8)  # Pages that are never written take no memory.
    marks = [0, 2**31 - 1, 2**31, size - 1]
    tensor[marks] = [1, 2, 3, 4]
    try:
        ferry.save(tmp_path / "m", {"huge": tensor, "after": CUBE}, durable=False)
        loaded = ferry.load(tmp_path / "m")
    finally:
        fs.rmtree(tmp_path)
    assert loaded["huge"].shape == (size,)
    assert loaded["huge"][marks].tolist() == [1, 2, 3, 4]
    assert np.count_nonzero(loaded["huge"]) == 4
    assert contents(loaded["after"]) == contents(CUBE)


def test_a_backend_that_returns_short_reads():
    class Stingy(MemoryBackend):
        def open(self, path):
            reader = super().open(path)
            read_into = reader.read_into
            reader.read_into = lambda offset, buffers: read_into(offset, [buffers[0][:7]])
            return reader

    tensors = {"cube": CUBE, "s": strings(b"a" * 20, b"")}
    with fs.register("stingy", Stingy):
        ferry.save("stingy://m", tensors)
        assert_same(ferry.load("stingy://m"), tensors)


def test_verify_and_copy_across_many_windows(tmp_path, tiny_buffers):
    tensors = {
        "a": CUBE,
        "empty": CUBE[:0],
        "s": strings(b"x" * 130, b"y"),
        "z": np.arange(50, dtype=np.uint8),
    }
    ferry.save(tmp_path / "m", tensors)
    ferry.verify(tmp_path / "m")
    ferry.copy(tmp_path / "m", tmp_path / "c")
    assert (tmp_path / f"c{DATA}").read_bytes() == (tmp_path / f"m{DATA}").read_bytes()
    assert_same(ferry.load(tmp_path / "c"), tensors)


def random_index(rng, shape):
    def item(size):
        if rng.random() < 0.3:
            return int(rng.integers(-size, size))
        start, stop = (None if rng.random() < 0.4 else int(rng.integers(-size - 2, size + 2)) for _ in "ab")
        return slice(start, stop, int(rng.choice([1, 1, 1, 2, -1, -3])))

    items = [item(size) for size in shape]
    keep = rng.integers(len(shape) + 1)
    return (..., *items[keep:], None) if rng.random() < 0.3 else tuple(items[:keep])


@pytest.mark.parametrize("array", [CUBE, CUBE.astype("S").astype(object)], ids=["numbers", "strings"])
@pytest.mark.parametrize("partitioned", [False, True])
def test_indexing_agrees_with_numpy(tmp_path, tiny_buffers, array, partitioned):
    boxes = [((0, 2), (0, 7), (0, 8)), ((2, 6), (0, 7), (0, 3)), ((2, 6), (0, 7), (3, 8))]
    save_partitioned(str(tmp_path / "m"), "t", array, boxes if partitioned else [((0, 6), (0, 7), (0, 8))])
    rng = np.random.default_rng(0)
    with ferry.open_checkpoint(tmp_path / "m") as checkpoint:
        tensor = checkpoint["t"]
        assert (tensor.shape, tensor.dtype) == (array.shape, array.dtype)
        assert contents(tensor) == contents(array)
        for _ in range(200):
            index = random_index(rng, array.shape)
            assert contents(tensor[index]) == contents(array[index]), index


@pytest.mark.parametrize(
    ("index", "error"), [(6, IndexError), (-7, IndexError), ((0, 0, 0, 0), IndexError), ([0, 1], TypeError)]
)
def test_bad_indices(tmp_path, index, error):
    ferry.save(tmp_path / "m", {"t": CUBE})
    with ferry.open_checkpoint(tmp_path / "m") as checkpoint, pytest.raises(error):
        checkpoint["t"][index]


def test_a_closed_checkpoint_refuses_to_read(tmp_path):
    ferry.save(tmp_path / "m", {"t": CUBE})
    with ferry.open_checkpoint(tmp_path / "m") as checkpoint:
        assert "t" in checkpoint and "u" not in checkpoint
    with pytest.raises(ValueError, match="closed"):
        checkpoint["t"].read()


@pytest.mark.parametrize("folder", ["gcs", "moto"], indirect=True)
def test_an_open_checkpoint_reads_in_a_spawned_worker(folder):
    ferry.save(f"{folder}/m", {"t": CUBE})
    with ferry.open_checkpoint(f"{folder}/m") as checkpoint:
        checkpoint["t"].read()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert_same(pool.apply(ferry.Checkpoint.read, [checkpoint]), {"t": CUBE})


def test_a_relative_path_outlives_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ferry.save("m", {"t": CUBE})
    with ferry.open_checkpoint("m") as checkpoint:
        monkeypatch.chdir("/")
        assert_same(pickle.loads(pickle.dumps(checkpoint)).read(), {"t": CUBE})


Pair = collections.namedtuple("Pair", "left right")


def test_like_gives_the_same_structure(tmp_path):
    tree = {"layers": [{"w": CUBE}, Pair(np.float32(1), None)], 3: (7, 0.5, True, "é", b"\0")}
    ferry.save(tmp_path / "m", tree)
    assert list(ferry.load(tmp_path / "m"))[-2:] == ["layers/0/w", "layers/1/left"]
    like = {"layers": [{"w": np.zeros_like(CUBE)}, Pair(np.float32(0), None)], 3: (0, 0.0, False, "", b"")}
    assert repr(ferry.load(tmp_path / "m", like=like)) == repr(tree)
    assert not like["layers"][0]["w"].any()


def test_into_fills_any_layout_in_place(folder, tiny_buffers):
    small = CUBE[:2, :3]
    ferry.save(
        f"{folder}/m", {"c": small, "f": small, "big": small, "part": small, "s": strings(b"a"), "other": 1}
    )
    backing = np.zeros((4, 3, 8), np.int32)
    tree = {
        "c": np.zeros_like(small, order="C"),
        "f": np.zeros_like(small, order="F"),
        "big": np.zeros(small.shape, ">i4"),
        "part": backing[::2],
        "s": strings(None),
    }
    assert ferry.load(f"{folder}/m", into=tree) is tree
    assert all(np.array_equal(tree[name], small) for name in ("c", "f", "big", "part"))
    assert tree["s"].tolist() == [b"a"]
    assert not backing[1::2].any()


def test_a_mismatch_lists_everything_and_changes_nothing(tmp_path):
    ferry.save(tmp_path / "m", dict.fromkeys(["good", "shape", "dtype", "frozen"], np.ones(3)))
    tree = {
        "good": np.zeros(3),
        "shape": np.zeros(4),
        "dtype": np.zeros(3, np.int64),
        "frozen": np.broadcast_to(0.0, 3),
        "absent": np.zeros(3),
    }
    with pytest.raises(
        ValueError, match=r"(?s)'shape'.*\(4,\).*'dtype'.*int64.*'frozen'.*'absent' is missing"
    ):
        ferry.load(tmp_path / "m", into=tree)
    assert not tree["good"].any()


def test_names_picks_tensors(tmp_path):
    ferry.save(tmp_path / "m", {"a": 1, "b": 2, "c": 3})
    assert ferry.load(tmp_path / "m", names=iter(["c", "a"])) == {"c": 3, "a": 1}
    with pytest.raises(KeyError, match="'x', 'y'"):
        ferry.load(tmp_path / "m", names=["x", "a", "y"])
    with pytest.raises(TypeError, match="list of names"):
        ferry.load(tmp_path / "m", names="a")


def nested(depth):
    return {"k": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (CUBE, "need names"),
        ({"a/b": 1, "a": {"b": 2}}, "both be named 'a/b'"),
        ({"": 1}, "cannot be empty"),
        ({"\0a": 1}, "start with NUL"),
        ({object(): 1}, "object cannot be a key"),
        ({"when": np.array(["2020"], "datetime64[Y]")}, "'when'.*datetime64"),
        ({"thing": object()}, "'thing'.*object"),
        (nested(limits.MAX_NESTING + 1), "limit"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, tensors, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ferry.save(tmp_path / "m", tensors)
    assert not list(tmp_path.iterdir())


def test_extras_are_stored_and_copied(tmp_path):
    draft = Draft.begin(str(tmp_path / "m"))
    draft.commit(draft.write_shard(0, [Slice("t", CUBE)], lend=True), {"note": ["é", 1]})
    ferry.copy(tmp_path / "m", tmp_path / "c")
    original, copied = (open_reader(tmp_path / name).extras for name in "mc")
    assert original["note"] == copied["note"] == ["é", 1]
    assert original["write_id"] != copied["write_id"]


def test_a_lazy_producer_may_reuse_its_buffer(folder):
    def parts():
        buffer = np.empty((2, 3))
        for start in (0, 2):
            buffer[:] = start
            yield Slice("t", buffer, (((start, start + 2), (0, 3)), (4, 3)))

    draft = Draft.begin(f"{folder}/m")
    draft.commit(draft.write_shard(0, parts(), lend=False), {})
    assert ferry.load(f"{folder}/m")["t"][:, 0].tolist() == [0, 0, 2, 2]


def test_progress_ends_at_the_total(folder):
    prefix, calls = f"{folder}/m", []

    def note(done, total):
        calls.append((done, total))

    for call in (
        lambda: ferry.save(prefix, {"a": CUBE, "b": CUBE.T}, progress=note),
        lambda: ferry.load(prefix, progress=note),
        lambda: ferry.verify(prefix, progress=note),
        lambda: ferry.copy(prefix, f"{folder}/c", progress=note),
    ):
        calls.clear()
        call()
        assert calls[-1] == (2 * CUBE.nbytes, 2 * CUBE.nbytes)


def test_one_tensor_or_some_rows_fetch_only_those_bytes(gcs, gcs_folder):
    table = np.arange(1 << 20, dtype=np.float32).reshape(-1, 256)
    ferry.save(f"{gcs_folder}/m", {"before": table, "table": table, "after": table})

    def rows():
        with ferry.open_checkpoint(f"{gcs_folder}/m") as checkpoint:
            return checkpoint["table"][1000:2000]

    def whole():
        return ferry.load(f"{gcs_folder}/m", names=["table"])["table"]

    for read, expected in ((rows, table[1000:2000]), (whole, table)):
        gcs.requests.clear()
        gcs.traffic.clear()
        assert np.array_equal(read(), expected)
        assert gcs.requests.total() <= 4
        assert gcs.traffic["sent"] <= 1.1 * expected.nbytes


def test_many_small_tensors_take_few_requests(gcs, gcs_folder):
    tensors = {f"layer_{number}/w": np.full(64, number) for number in range(20_000)}
    ferry.save(f"{gcs_folder}/m", tensors)
    gcs.requests.clear()
    assert_same(ferry.load(f"{gcs_folder}/m"), tensors)
    assert gcs.requests.total() <= 40


@pytest.mark.slow
def test_memory_beyond_the_tensors_is_bounded(tmp_path):
    tensors = {"plain": np.ones(25 << 20, np.float32), "transposed": np.ones((5000, 5000), np.float32).T}
    for call in (
        lambda: ferry.save(tmp_path / "m", tensors, durable=False),
        lambda: ferry.load(tmp_path / "m", into=tensors),
        lambda: ferry.verify(tmp_path / "m"),
        lambda: ferry.copy(tmp_path / "m", tmp_path / "c", durable=False),
    ):
        tracemalloc.start()
        try:
            call()
            assert tracemalloc.get_traced_memory()[1] <= 64e6
        finally:
            tracemalloc.stop()
    fs.rmtree(tmp_path)
