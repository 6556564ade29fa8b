import contextlib
import os
import pickle
import queue
import random
import signal
import sys
import threading
import time
import tracemalloc
import uuid
import warnings

import google_crc32c
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import filesystems as fs
from filesystems import cancellation
from filesystems._base.tasks import TaskGroup
from filesystems.folders import copy_listed, tree
from filesystems.ops import MIB, TransientError, Tuning, crc32c, crc32c_concat, parallel_map
from filesystems.testing import inject_faults
from filesystems.transfer import Download, Upload, limit_gaps
from filesystems.transfer.planning import GAP, plan_reads
from filesystems_memory import MemoryBackend

DATA = random.Random(0).randbytes(40 * MIB)
seeded = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
TINY = Tuning(streams=3, min_range=7, max_range=20, merge_gap=4, min_part=10, max_part=30, max_parts=50)


def operations(log, name):
    return sum(operation == name for operation, _ in log)


class TinyParts(MemoryBackend):
    """Enforces the part rules of a real store, at a scale where every boundary is hit."""

    tuning = TINY

    def create_parts(self, path, options):
        writer, parts = self.create(path, options), {}
        publish = writer.commit

        def commit():
            ordered = [parts[index] for index in range(len(parts))]
            assert len(ordered) <= TINY.max_parts
            assert all(len(data) >= TINY.min_part for _, data in ordered[:-1])
            assert [offset for offset, _ in ordered[1:]] == [
                offset + len(data) for offset, data in ordered[:-1]
            ]
            writer.write([data for _, data in ordered])
            return publish()

        writer.write_part = lambda index, offset, buffers: parts.update({index: (offset, b"".join(buffers))})
        writer.commit = commit
        return writer


@seeded
@given(st.lists(st.binary(max_size=300)))
def test_checksums_join(pieces):
    assert crc32c_concat((crc32c(piece), len(piece)) for piece in pieces) == google_crc32c.value(
        b"".join(pieces)
    )


@seeded
@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 50)), max_size=12))
def test_any_ranges_are_filled_and_checksummed(spans):
    ranges = [(offset, memoryview(bytearray(length))) for offset, length in spans]
    assert all(0 < request.length <= TINY.max_range for request in plan_reads(ranges, TINY))
    with fs.register("tiny", TinyParts):
        fs.write_bytes("tiny://f", DATA[:200])
        crcs = Download("tiny://f").read_ranges(ranges, checksums=True)
    wanted = [DATA[offset : offset + length] for offset, length in spans]
    assert [bytes(view) for _, view in ranges] == wanted
    assert crcs == [google_crc32c.value(data) for data in wanted]


@seeded
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 700)), max_size=12), st.booleans(), st.booleans())
def test_any_mix_of_writes_and_loans_arrives(steps, size_is_known, has_parts):
    total = sum(length for _, length in steps)
    plain = type("Plain", (MemoryBackend,), {"tuning": TINY})
    with fs.register("tiny", TinyParts if has_parts else plain):
        with Upload("tiny://f", size=total if size_is_known else None) as sink:
            done = 0
            for lent, length in steps:
                buffer = bytearray(DATA[done : done + length])
                done += length
                if lent:
                    sink.lend(buffer)
                else:
                    sink.write(buffer)
                    buffer[:] = bytes(length)
        assert fs.read_bytes("tiny://f") == DATA[:total]


def test_near_ranges_merge_and_far_ones_do_not():
    ranges = [(offset, memoryview(bytearray(10))) for offset in (0, 100, 5 * MIB)]
    assert [request.owners for request in plan_reads(ranges, Tuning())] == [[0, GAP, 1], [2]]


@pytest.mark.parametrize("operation", ["read_into", "write_part"])
def test_large_transfers_overlap_and_use_the_callers_memory(local_folder, operation):
    memory, together, first_two = bytearray(2 * DATA), threading.Barrier(2, timeout=20), [1, 2]

    def meet(call):
        if call.operation == operation:
            assert all(buffer.obj is memory for buffer in call.arguments[-1])
            if first_two and first_two.pop():
                together.wait()

    with inject_faults("file", before=meet) as log:
        fs.write_bytes(f"{local_folder}/f", memory, durable=False)
        with Download(f"{local_folder}/f") as source:
            source.read_into(0, memory)
    assert operations(log, operation) > 2


def test_a_small_file_is_one_read(memory_folder):
    fs.write_bytes(f"{memory_folder}/f", b"small")
    with inject_faults("memory") as log:
        fs.read_bytes(f"{memory_folder}/f")
    assert [operation for operation, _ in log] == ["open", "read_into"]


def test_retries_end_at_the_deadline(memory_folder, tune):
    def fail(call):
        raise TransientError("503 from the store")

    tune(retry_deadline=0.3)
    with (
        inject_faults("memory", before=fail) as log,
        pytest.raises(fs.UnavailableError, match=r"503.*memory://"),
    ):
        fs.exists(f"{memory_folder}/f")
    assert len(log) > 1


def test_a_delete_whose_reply_is_lost_succeeds(memory_folder):
    def lose(call):
        raise TransientError("lost reply")

    fs.write_bytes(f"{memory_folder}/f", b"x")
    with inject_faults("memory", after=lose):
        fs.remove(f"{memory_folder}/f")
    assert not fs.exists(f"{memory_folder}/f")


def test_a_wrong_size_publishes_nothing(folder):
    with pytest.raises(ValueError, match="not the 5 declared"), Upload(f"{folder}/f", size=5) as sink:
        sink.write(b"four")
    assert not fs.exists(f"{folder}/f")


@pytest.mark.parametrize("lands_on", [threading.main_thread, threading.current_thread])
def test_ctrl_c_stops_the_workers_and_aborts(local_folder, lands_on, monkeypatch):
    interrupted, all_sent, wait = threading.Lock(), threading.Event(), TaskGroup.wait
    # Python can raise it at any line, and no code can clean up after one at the very start of an `__exit__`.
    monkeypatch.setattr(TaskGroup, "wait", lambda group: (all_sent.set(), wait(group)))

    def stall(call):
        if call.operation == "write_part":
            if interrupted.acquire(blocking=False) and all_sent.wait(60):
                signal.pthread_kill(lands_on().ident, signal.SIGINT)
            cancellation.sleep(3600)

    fs.write_bytes(f"{local_folder}/f", b"old")
    with inject_faults("file", before=stall) as log, pytest.raises(KeyboardInterrupt):
        fs.write_bytes(f"{local_folder}/f", DATA)
    assert operations(log, "abort") == 1
    assert (os.listdir(local_folder), fs.read_bytes(f"{local_folder}/f")) == (["f"], b"old")


def test_nested_transfers_share_one_thread(folder, tune):
    tune(threads=1)
    for name in "abc":
        fs.write_bytes(f"{folder}/a/{name}", DATA[: 17 * MIB], durable=False)
    fs.copytree(f"{folder}/a", "memory://nested")
    assert fs.read_bytes("memory://nested/c") == DATA[: 17 * MIB]
    fs.rmtree("memory://nested")


def test_streams_hold_no_more_than_the_budget(local_folder, tune):
    def slow_disk(call):
        time.sleep(0.01 * (call.operation == "write_part"))

    tune(buffer_bytes=16 * MIB)
    tracemalloc.start()
    try:
        with inject_faults("file", before=slow_disk), fs.open(f"{local_folder}/f", "wb") as writer:
            writer.writelines(DATA[:MIB] for _ in range(100))
        with fs.open(f"{local_folder}/f", "rb") as reader:
            assert sum(map(len, iter(lambda: reader.read(100_000), b""))) == 100 * MIB
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 * MIB


def test_a_forked_child_reads_on_and_leaves_the_parents_writer_alone(folder):
    fs.write_bytes(f"{folder}/f", DATA, durable=False)
    with fs.open(f"{folder}/f", "rb") as reader, fs.open(f"{folder}/g", "wb") as writer:
        writer.write(DATA)
        for _ in range(4):
            reader.read(MIB)
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child == 0:
            status = 1
            try:
                writer.abort()
                status = reader.read() != DATA[4 * MIB :]
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert reader.read() == DATA[4 * MIB :]
    assert fs.read_bytes(f"{folder}/g") == DATA


def test_a_pickled_download_keeps_its_version(folder):
    fs.write_bytes(f"{folder}/f", b"old")
    with Download(f"{folder}/f") as source:
        pickled = pickle.dumps(source)
    with pickle.loads(pickled) as source:
        assert source.read() == b"old"
    fs.write_bytes(f"{folder}/f", b"new")
    with pytest.raises(fs.VersionMismatchError), pickle.loads(pickled) as source:
        source.read()


def test_errors_name_the_uri_and_survive_pickle(folder):
    stale = fs.write_bytes(f"{folder}/f", b"1")
    fs.write_bytes(f"{folder}/f", b"2")
    for expect, kind in [(fs.ABSENT, FileExistsError), (stale, fs.VersionMismatchError)]:
        with pytest.raises(kind) as caught:
            fs.write_bytes(f"{folder}/f", b"3", expect)
        copy = pickle.loads(pickle.dumps(caught.value))
        assert (type(copy), copy.filename, str(copy)) == (kind, f"{folder}/f", str(caught.value))
        assert str(copy).endswith(repr(f"{folder}/f"))


def test_progress_counts_up_to_the_total(folder):
    reports = []
    fs.write_bytes(f"{folder}/f", DATA, durable=False, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports) and len(reports) > 1 and reports[-1] == (len(DATA), len(DATA))


def test_other_threads_run_during_a_checksum():
    gate, ran, data, usual = threading.Lock(), [], memoryview(DATA), sys.getswitchinterval()
    gate.acquire()
    threading.Thread(target=lambda: ran.append(gate.acquire())).start()
    sys.setswitchinterval(600)  # So that no thread takes the GIL unless it is given up.
    try:
        gate.release()
        assert any(crc32c(data) and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(usual)


def test_every_stream_has_its_thread_before_any_starts_work(monkeypatch):
    events, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (start(thread), events.append("thread")))
    parallel_map(lambda _: events.append("work"), range(8))
    assert events == ["thread"] * 8 + ["work"] * 8


def test_ctrl_c_while_threads_start_costs_later_transfers_none(monkeypatch):
    def interrupt(thread):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", interrupt)
        parallel_map(str, range(1000))
    together = threading.Barrier(8)
    assert sorted(parallel_map(lambda _: together.wait(30), range(8))) == list(range(8))


def test_the_last_part_of_a_known_size_does_not_wait_for_the_commit(local_folder):
    sent, left = queue.SimpleQueue(), len(DATA)
    with Upload(f"{local_folder}/f", size=len(DATA), progress=sent.put) as sink:
        sink.lend(DATA)
        while left:
            left -= sent.get(timeout=60)
    assert fs.read_bytes(f"{local_folder}/f") == DATA


def test_a_tree_of_middling_files_is_copied_in_parallel_within_the_budget(local_folder, tune):
    tune(buffer_bytes=20 * MIB)
    for number in range(8):
        fs.write_bytes(f"{local_folder}/{number}", DATA[number : number + 4 * MIB], durable=False)
    target, four_at_once, held, most = f"memory://{uuid.uuid4().hex}", threading.Barrier(4), set(), []

    def opened(call):
        if call.operation == "create":
            held.add(call.path)
            most.append(len(held))
            four_at_once.wait(60)
        elif call.operation == "commit":
            held.remove(call.path)

    with inject_faults("memory", before=opened):
        fs.copytree(local_folder, target)
    assert max(most) == 4
    assert all(fs.read_bytes(f"{target}/{number}") == DATA[number : number + 4 * MIB] for number in range(8))
    fs.rmtree(target)


@pytest.mark.parametrize("content", [b"", b"a", b"much longer"])
def test_a_file_that_changed_size_since_it_was_listed_is_copied_whole(local_folder, content):
    source = f"memory://{uuid.uuid4().hex}"
    fs.write_bytes(f"{source}/f", b"old")
    listing = tree(source)
    fs.write_bytes(f"{source}/f", content)
    copy_listed(source, listing, local_folder)
    assert fs.read_bytes(f"{local_folder}/f") == content


def test_a_limit_on_gaps_holds_within_its_block_on_every_thread():
    def count_requests(_):
        return len(plan_reads([(offset, memoryview(bytearray(10))) for offset in (0, 110, 221)], Tuning()))

    with limit_gaps(100):
        assert parallel_map(count_requests, range(2)) == [2, 2]
    assert parallel_map(count_requests, range(2)) == [1, 1]


def test_ctrl_c_as_a_wait_takes_its_lock_leaves_it_free(monkeypatch):
    enter, group = threading.Condition.__enter__, TaskGroup(1)

    def interrupted(condition):
        enter(condition)
        if condition is group._changed:
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Condition, "__enter__", interrupted)
    with contextlib.suppress(KeyboardInterrupt):
        group.wait()
    assert not group._changed._is_owned()
