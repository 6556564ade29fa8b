"""A cached load does not wait for the store before it reads, and still is never stale."""

import random
import threading

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from filesystems.layers import Layer
from filesystems.ops import MIB, crc32c
from filesystems.transfer import Download, download, optimistically

NAMES = ["model", "model.safetensors", "model.npz"]


class Asked(Layer):
    """Lies under the cache, and calls `hook` whenever the store is asked for a version."""

    hook = None

    def open(self, path):
        reader = self.inner.open(path)
        stat = reader.stat
        reader.stat = lambda: (Asked.hook and Asked.hook(path), stat())[1]
        return reader


@pytest.fixture
def cached(memory_folder, tmp_path, configure, monkeypatch):
    monkeypatch.setattr(Asked, "hook", None)
    configure(memory_folder, layers=[Asked, fs.Cache(tmp_path, max_bytes=100 * MIB)])
    return memory_folder


def saved_and_loaded(uri, value):
    ferry.save(uri, {"w": np.full(100_000, value)})
    assert ferry.load(uri)["w"][-1] == value
    return uri


def test_the_bytes_are_read_before_the_store_answers(cached):
    fs.write_bytes(f"{cached}/f", b"hello")
    was_read, answered = threading.Event(), []

    def read():
        data = fs.read_bytes(f"{cached}/f")
        was_read.set()
        return data

    optimistically(read)
    was_read.clear()
    Asked.hook = lambda path: answered.append(was_read.wait(30))
    assert optimistically(read) == b"hello" and answered == [True]


def test_a_load_asks_for_its_index_and_its_shard_at_once(cached):
    uri, both = saved_and_loaded(f"{cached}/model", 1), threading.Barrier(2)
    Asked.hook = lambda path: both.wait(30)
    before = fs.counters()
    assert ferry.load(uri)["w"][-1] == 1
    assert (fs.counters() - before).bytes_from_cache > 800_000


@pytest.mark.parametrize("name", NAMES)
def test_a_replaced_checkpoint_is_never_served(cached, name):
    for value in range(3):
        saved_and_loaded(f"{cached}/{name}", value)


@pytest.mark.parametrize("name", NAMES)
def test_nor_is_one_that_was_removed_or_may_no_longer_be_read(cached, name):
    def refuse(path):
        raise PermissionError

    uri = saved_and_loaded(f"{cached}/{name}", 1)
    Asked.hook = refuse
    with pytest.raises(PermissionError):
        ferry.load(uri)
    Asked.hook = None
    ferry.load(uri)
    fs.rmtree(cached)
    with pytest.raises(FileNotFoundError):
        ferry.load(uri)


def test_an_error_that_the_old_version_causes_is_not_raised(cached):
    uri = saved_and_loaded(f"{cached}/model", 1)
    ferry.save(uri, {"new": np.ones(2)})
    assert list(ferry.load(uri, names=["new"])) == ["new"]


def test_a_model_is_never_filled_from_an_old_version(cached):
    uri, target = saved_and_loaded(f"{cached}/model", 1), {"w": np.zeros(100_000, int)}
    fs.rmtree(cached)
    with pytest.raises(FileNotFoundError):
        ferry.load(uri, into=target)
    assert not target["w"].any()


def test_a_new_version_s_bytes_are_not_stored_under_the_old_one(cached, tmp_path):
    def read(offset):
        return optimistically(lambda: fs.read_bytes(f"{cached}/f", offset, 3))

    fs.write_bytes(f"{cached}/f", b"old" * MIB)
    assert read(0) == b"old"
    (old_segment,) = [path for path in tmp_path.glob("v1/*.0") if path.stat().st_size > MIB]
    fs.write_bytes(f"{cached}/f", b"new" * MIB)
    main, missed = threading.current_thread(), threading.Event()
    Asked.hook = lambda path: missed.set() if threading.current_thread() is main else missed.wait(30)
    assert read(3 * MIB - 3) == b"new"
    assert b"new" not in old_segment.read_bytes()[: 3 * MIB]


def test_a_damaged_record_of_the_version_is_passed_over(cached, tmp_path):
    uri = saved_and_loaded(f"{cached}/model", 1)
    records = [path for path in tmp_path.glob("v1/*.0") if path.stat().st_size == 1032]
    for path in records:
        path.write_bytes(b"{" + path.read_bytes()[1:])
    assert len(records) == 2 and ferry.load(uri)["w"][-1] == 1


def checksums(uri, spans):
    with Download(uri) as file:
        return file.read_ranges([(start, memoryview(bytearray(end - start))) for start, end in spans], True)


def test_cached_bytes_are_checksummed_once(cached, monkeypatch):
    dice = random.Random(0)
    data = dice.randbytes(34 * MIB)
    fs.write_bytes(f"{cached}/f", data)
    fs.read_bytes(f"{cached}/f")
    monkeypatch.setitem(vars(download.CRC32C), "compute_each", None)
    for _ in range(5):
        cuts = sorted(dice.sample(range(len(data)), 8) + dice.sample(range(MIB), 8))
        spans = list(zip(cuts[::2], cuts[1::2], strict=True))
        assert checksums(f"{cached}/f", spans) == [crc32c(data[start:end]) for start, end in spans]


def test_the_checksums_are_those_of_what_a_layer_above_the_cache_delivers(memory_folder, tmp_path, configure):
    class Shouting:
        def __init__(self, reader):
            self.reader = reader

        def __getattr__(self, name):
            return getattr(self.reader, name)

        def read_into(self, offset, buffers):
            count = self.reader.read_into(offset, buffers)
            buffers[0][:] = bytes(buffers[0]).upper()
            return count

    class Above(Layer):
        def open(self, path):
            return Shouting(self.inner.open(path))

    configure(memory_folder, layers=[fs.Cache(tmp_path, max_bytes=MIB), Above])
    fs.write_bytes(f"{memory_folder}/f", b"hello")
    for _ in range(2):
        assert checksums(f"{memory_folder}/f", [(0, 5)]) == [crc32c(b"HELLO")]
