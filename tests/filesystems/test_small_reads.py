"""`read_many` on a bucket: one thread sends the small requests, and hands over whatever is unusual."""

import gc
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import filesystems as fs
from filesystems._base.tasks import TaskGroup
from filesystems._dispatch.location import Location
from filesystems.cancellation import Cancelled, Scope, within
from filesystems.http import Pool
from filesystems.ops import MIB, parallel_map
from filesystems.testing import inject_faults
from filesystems.transfer.pacing import Paced
from filesystems_gcs.emulator.service import Service

IDLE = 8


def answering_together(patch, count):
    together, answer = threading.Barrier(count), Service.answer
    patch.setattr(Service, "answer", lambda *given: (together.wait(30), answer(*given))[1])


def requests_waited_for(patch):
    """A list that grows with each request that a thread sends in the usual way."""
    requests, ask = [], Pool.request
    patch.setattr(Pool, "request", lambda *given, **more: requests.append(given) or ask(*given, **more))
    return requests


def changing_headers(patch, change):
    answer = Service.answer

    def changed(*given):
        reply = answer(*given)
        change(reply.headers)
        return reply

    patch.setattr(Service, "answer", changed)


@pytest.fixture(params=["1", "0"], ids=["native", "python"])
def files(request, gcs, gcs_bucket, gcs_folder, tune, monkeypatch):
    """Small files by URI. There are two threads, and four idle connections for each."""
    monkeypatch.setenv("TENSORFERRY_NATIVE", request.param)
    monkeypatch.setattr("filesystems._api.flights._PATIENCE_SECONDS", 600)
    dice = random.Random(0)
    contents = {f"{gcs_folder}/{size}": dice.randbytes(size) for size in range(100, 124)}
    for uri, data in contents.items():
        gcs_bucket.put(uri.split("/", 3)[3], data)
    with monkeypatch.context() as patch, ThreadPoolExecutor(IDLE) as threads:
        answering_together(patch, IDLE)
        list(threads.map(fs.read_bytes, list(contents)[:IDLE]))
    tune(threads=2)
    gcs.requests.clear()
    return contents


def test_four_requests_are_in_flight_for_each_thread_allowed(gcs, files, monkeypatch):
    answering_together(monkeypatch, IDLE)
    assert fs.read_many(files) == list(files.values())
    assert gcs.requests.total() == len(files)


def test_a_process_that_may_open_few_files_keeps_few_in_flight(files, monkeypatch):
    connections, answer = set(), Service.answer
    monkeypatch.setattr(
        Service, "answer", lambda *given: connections.add(threading.get_ident()) or answer(*given)
    )
    monkeypatch.setattr(os, "sysconf", lambda name: 8)
    assert fs.read_many(files) == list(files.values())
    assert len(connections) <= 2


@pytest.mark.parametrize("limit", [4, -1], ids=["tiny", "unknown"])
def test_as_many_are_in_flight_as_threads_whatever_the_limit_on_open_files(files, monkeypatch, limit):
    answering_together(monkeypatch, 2)
    monkeypatch.setattr(os, "sysconf", lambda name: limit)
    assert fs.read_many(files) == list(files.values())


def test_no_read_queues_for_a_thread_to_open_its_connection(files, tune, monkeypatch):
    """It would take the connection that the thread's last read has left for a flight."""
    monkeypatch.setattr("filesystems._api.flights._ERRANDS_WORTH_A_CONNECTION", 1)
    monkeypatch.setattr("filesystems._api.batches._width", lambda uris: 2)
    tune(threads=64)  # Earlier tests may still hold some.
    Location.of(next(iter(files))).backend.close()
    counts, is_waiting, answer, wait = [], threading.Event(), Service.answer, TaskGroup.wait_for_cost

    def waiting(group, most):
        counts.append(group.unfinished())
        is_waiting.set()
        wait(group, most)

    monkeypatch.setattr(TaskGroup, "wait_for_cost", waiting)
    monkeypatch.setattr(Service, "answer", lambda *given: (is_waiting.wait(30), answer(*given))[1])
    assert fs.read_many(files) == list(files.values())
    assert counts[0] == 2


def test_threads_get_the_rest_at_once_if_no_connection_is_kept(files, monkeypatch):
    changing_headers(monkeypatch, lambda headers: headers.update(Connection="close"))
    fs.read_many(files)  # Uses up the idle connections.
    counts, submit_all = [], TaskGroup.submit_all

    def counting(group, jobs):
        counts.append(len(jobs := list(jobs)))
        submit_all(group, jobs)

    monkeypatch.setattr(TaskGroup, "submit_all", counting)
    assert fs.read_many(files) == list(files.values())
    assert max(counts) > len(files) / 2


def test_a_throttled_bucket_gets_only_paced_requests(gcs, files, monkeypatch):
    gcs.inject("429", on="read", name="/101")
    with Paced(Location.of(next(iter(files))), "down"):  # Stands for a transfer that is still in progress.
        fs.read_many(files)
        waited_for = requests_waited_for(monkeypatch)
        assert fs.read_many(files) == list(files.values())
    assert len(waited_for) == len(files)


def test_only_a_whole_file_needs_the_checksum_that_a_reply_lacks(gcs, files, monkeypatch):
    changing_headers(monkeypatch, lambda headers: headers.pop("X-Goog-Hash", None))
    before = fs.counters()
    assert fs.read_many((uri, 0, 10) for uri in files) == [data[:10] for data in files.values()]
    assert (gcs.requests.total(), (fs.counters() - before).bytes_read) == (len(files), 10 * len(files))
    gcs.inject("flip", on="read", name="/101", times=None)
    with pytest.raises(fs.DataLossError):
        fs.read_many(files)


def test_a_larger_file_takes_no_more_requests_than_it_would_alone(gcs, gcs_folder, files):
    dice = random.Random(1)
    larger = {f"{gcs_folder}/{size}": dice.randbytes(size) for size in (70_000, MIB // 2, MIB, MIB + 1)}
    for uri, data in larger.items():
        fs.write_bytes(uri, data)
    gcs.requests.clear()
    assert fs.read_many(larger) == list(larger.values())
    assert gcs.requests.total() == 5


def test_ranges_at_and_past_the_end(gcs_folder, files):
    fs.write_bytes(f"{gcs_folder}/empty", b"")
    contents = files | {f"{gcs_folder}/empty": b""}
    for offset, length in [(0, 110), (110, 5), (110, None), (3, 0)]:
        found = fs.read_many((uri, offset, length) for uri in contents)
        assert found == [data[offset:][:length] for data in contents.values()]


@pytest.mark.parametrize("fault", ["503", "drop", "cut", "flip"])
def test_a_request_that_fails_is_repeated(gcs, files, fault):
    gcs.inject(fault, on="read", name="/101")
    assert fs.read_many(files) == list(files.values())
    assert gcs.faults[fault] == 1


def test_each_file_keeps_its_own_outcome(gcs, gcs_folder, files):
    failing = [f"{gcs_folder}/{name}" for name in ("100", "101", "missing", "folder/")]
    gcs.inject("flip", on="read", name="/100", times=None)
    gcs.inject("403", on="read", name="/101", times=None)
    found = fs.read_many(failing + list(files)[2:], return_exceptions=True)
    kinds = [fs.DataLossError, PermissionError, FileNotFoundError, IsADirectoryError]
    assert [(type(error), error.filename) for error in found[:4]] == list(zip(kinds, failing, strict=True))
    assert found[4:] == list(files.values())[2:]


def test_a_silent_request_times_out(gcs, files, tune, monkeypatch):
    monkeypatch.setattr("filesystems._api.flights._PATIENCE_SECONDS", 0.05)
    tune(timeout=0.2)
    gcs.inject("stall", on="read", name="/101")
    assert fs.read_many(files) == list(files.values())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("patience", [0, 600], ids=["on threads", "in flight"])
def test_an_error_ends_the_other_requests(gcs, gcs_folder, files, tune, monkeypatch, patience):
    monkeypatch.setattr("filesystems._api.flights._PATIENCE_SECONDS", patience)
    tune(timeout=600)
    gcs.inject("stall", on="read", name="/1", times=None)
    with pytest.raises(FileNotFoundError):
        fs.read_many([f"{gcs_folder}/missing", *files])
    gc.collect()  # A socket that was left open would warn.
    gcs.clear_faults()
    assert fs.read_many(files) == list(files.values())


def test_cancelling_ends_the_batch(gcs, files, tune, monkeypatch):
    tune(timeout=600)
    scope, answer = Scope(), Service.answer
    monkeypatch.setattr(Service, "answer", lambda *given: scope.cancel() or answer(*given))
    gcs.inject("stall", on="read", times=None)
    with within(scope), pytest.raises(Cancelled):
        fs.read_many(files)


def test_batches_on_several_threads(files, tune):
    tune(threads=8)
    assert parallel_map(fs.read_many, [files] * 3) == [list(files.values())] * 3


def test_a_layer_sees_every_read(files, monkeypatch):
    seen, waited_for = [], requests_waited_for(monkeypatch)
    with inject_faults("gs", after=lambda call: seen.append(call.operation)):
        assert fs.read_many(files) == list(files.values())
    assert seen.count("read_into") == len(waited_for) == len(files)
