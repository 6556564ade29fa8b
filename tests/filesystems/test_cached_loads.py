"""A cached load does not wait for the store before it reads, and still is never stale."""

import contextvars
import dataclasses
import functools
import gc
import random
import threading
import types
import weakref

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from filesystems.layers import Layer
from filesystems.ops import MIB, crc32c
from filesystems.transfer import Download, download, optimistically

NAMES = ["model", "model.safetensors", "model.npz"]


class Asked(Layer):
    """Lies under the cache, and calls `hook` whenever the store is asked for a version.

    As in a bucket, opening a file does nothing: the first use finds the file and fixes its version.
    """

    hook, changes = None, {}

    def open(self, path):
        reader = functools.cache(lambda: self.inner.open(path))

        def stat():
            if Asked.hook:
                Asked.hook(path)
            return dataclasses.replace(reader().stat(), **Asked.changes)

        return types.SimpleNamespace(
            stat=stat, read_into=lambda *args: reader().read_into(*args), close=lambda: None
        )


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


@pytest.mark.parametrize("option", ["into", "like", "tree", "rename", "progress"])
def test_nothing_is_guessed_where_the_caller_could_see_an_old_version(cached, option):
    uri, target = saved_and_loaded(f"{cached}/model", 1), {"w": np.zeros(100_000, int)}
    value = {"into": target, "like": target, "tree": True, "rename": str, "progress": max}[option]
    askers = []
    Asked.hook = lambda path: askers.append(threading.current_thread())
    ferry.load(uri, **{option: value})
    assert askers[0] is threading.current_thread()


def replaced_after_a_read(*uris):
    for uri in uris:
        fs.write_bytes(uri, b"old" * MIB)
        optimistically(lambda uri=uri: fs.read_bytes(uri, 0, 3))
        fs.write_bytes(uri, b"new" * MIB)


def test_one_wrong_run_renews_every_version(cached):
    uris, runs = [f"{cached}/{name}" for name in "abc"], []

    def read():
        runs.append(None)
        return {fs.read_bytes(uri, 0, 3) for uri in uris}

    replaced_after_a_read(*uris)
    assert optimistically(read) == optimistically(read) == {b"new"} and len(runs) == 3


def test_a_version_that_cannot_be_recorded_is_not_guessed_wrong_for_ever(cached, monkeypatch):
    runs = []
    replaced_after_a_read(f"{cached}/f")
    monkeypatch.setattr(Asked, "changes", {"version": None})
    for _ in range(2):
        assert optimistically(lambda: (runs.append(None), fs.read_bytes(f"{cached}/f", 0, 3))[1]) == b"new"
    assert len(runs) == 3


def test_the_first_run_s_memory_is_free_before_the_second(cached, request):
    arrays, alive = [], []

    def read():
        alive.extend(each() is not None for each in arrays)
        arrays.append(weakref.ref(array := np.zeros(1)))
        assert fs.read_bytes(f"{cached}/f", 0, 3) == b"new"
        return array

    replaced_after_a_read(f"{cached}/f")
    request.addfinalizer(gc.enable)
    gc.disable()
    optimistically(read)
    assert alive == [False]


def test_what_outlives_the_work_makes_no_guess(cached):
    replaced_after_a_read(f"{cached}/f")
    assert optimistically(contextvars.copy_context).run(fs.read_bytes, f"{cached}/f", 0, 3) == b"new"


def test_a_file_that_outlives_the_work_finds_itself_replaced_as_usual(cached):
    def opened():
        file = Download(f"{cached}/f")
        file.stat()
        return file

    replaced_after_a_read(f"{cached}/f")
    optimistically(opened).close()
    with optimistically(opened) as file:
        fs.write_bytes(f"{cached}/f", b"newer")
        with pytest.raises(fs.VersionMismatchError):
            file.read()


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


def test_only_what_is_wholly_cached_is_read_as_from_a_disk(cached, monkeypatch):
    def is_planned_for_a_disk(*starts):
        planned.clear()
        checksums(f"{cached}/f", [(start, start + 2) for start in starts])
        return bool(planned)

    planned = []
    monkeypatch.setattr(download, "for_a_disk", lambda tuning: planned.append(tuning) or tuning)
    fs.write_bytes(f"{cached}/f", bytes(33 * MIB))
    for last in (32 * MIB - 2, 32 * MIB - 1, 33 * MIB - 2):  # Each needs one more block.
        assert [is_planned_for_a_disk(0, last) for _ in range(2)] == [False, True]


def shouting(read_into):
    def read_and_shout(offset, buffers):
        count = read_into(offset, buffers)
        buffers[0][:] = bytes(buffers[0]).upper()
        return count

    return read_and_shout


@pytest.mark.parametrize("wraps", [True, False], ids=["wrapping its reader", "changing its reader"])
def test_the_checksums_are_those_of_what_a_layer_above_delivers(memory_folder, tmp_path, configure, wraps):
    class Above(Layer):
        def open(self, path):
            inner = self.inner.open(path)
            reader = types.SimpleNamespace(stat=inner.stat, close=inner.close) if wraps else inner
            reader.read_into = shouting(inner.read_into)
            return reader

    configure(memory_folder, layers=[fs.Cache(tmp_path, max_bytes=MIB), Above])
    fs.write_bytes(f"{memory_folder}/f", b"hello")
    for _ in range(2):
        assert checksums(f"{memory_folder}/f", [(0, 5)]) == [crc32c(b"HELLO")]
