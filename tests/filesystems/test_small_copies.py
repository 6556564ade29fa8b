"""Copying many small files to a bucket: one thread sends the requests, and hands over whatever is unusual."""

import gc
import os
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.oauth2.credentials import Credentials

import filesystems as fs
from filesystems._dispatch.location import Location
from filesystems.cancellation import Cancelled, Scope, within
from filesystems.folders import copy_listed, tree
from filesystems.http.connection import Connection
from filesystems.http.flight import WriteFlight
from filesystems.testing import inject_faults
from filesystems.transfer.pacing import Paced
from filesystems_gcs.emulator import Bucket
from filesystems_gcs.emulator.messages import json_reply
from filesystems_gcs.emulator.service import Service
from filesystems_gcs.writer import ObjectWriter
from tests.filesystems.test_small_reads import IDLE, answering_together, requests_waited_for
from tests.support.gcs import official_client


@pytest.fixture(params=["1", "0"], ids=["native", "python"])
def files(request, gcs, gcs_folder, tmp_path, tune, monkeypatch):
    """The contents of `tmp_path`, by name. There are two threads, and four idle connections for each."""
    monkeypatch.setenv("TENSORFERRY_NATIVE", request.param)
    monkeypatch.setattr("filesystems._api.flights._PATIENCE_SECONDS", 600)
    monkeypatch.setattr("filesystems._api.small_copies._QUICK_READ", 600)
    dice = random.Random(0)
    contents = {f"{size % 3}/é {size}": dice.randbytes(size) for size in [0, *range(100, 122), 32 << 10]}
    for name, data in contents.items():
        fs.write_bytes(tmp_path / name, data, durable=False)
    with monkeypatch.context() as patch, ThreadPoolExecutor(IDLE) as threads:
        answering_together(patch, IDLE)
        list(threads.map(lambda number: fs.write_bytes(f"{gcs_folder}-warm/{number}", b""), range(IDLE)))
    tune(threads=2)
    gcs.requests.clear()
    return contents


@pytest.fixture
def stored(gcs_bucket, gcs_folder):
    prefix = gcs_folder.split("/", 3)[3] + "/"
    return lambda: {
        name.removeprefix(prefix): gcs_bucket.get(name)
        for name in gcs_bucket.names()
        if name.startswith(prefix)
    }


def test_four_uploads_are_in_flight_for_each_thread(gcs, gcs_folder, files, stored, tmp_path, monkeypatch):
    answering_together(monkeypatch, IDLE)
    reports, before, total = [], fs.counters(), sum(map(len, files.values()))
    fs.copytree(tmp_path, gcs_folder, progress=lambda *report: reports.append(report))
    assert stored() == files
    assert gcs.requests.total() == len(files)
    assert (reports[-1], (fs.counters() - before).bytes_written) == ((total, total), total)


def test_every_upload_is_signed(gcs, gcs_folder, files, tmp_path, configure, monkeypatch):
    configure("gs", endpoint=gcs.url, credentials=Credentials("token"))
    tokens, answer = [], Service.answer
    monkeypatch.setattr(Service, "answer", lambda *given: tokens.append(given[1].token) or answer(*given))
    fs.copytree(tmp_path, gcs_folder)
    assert tokens == ["token"] * len(files)


def test_a_file_leaves_memory_once_it_is_stored(gcs_folder, files, tmp_path, monkeypatch):
    alive, counts, send = weakref.WeakSet(), [], WriteFlight.send_if_idle
    monkeypatch.setattr(WriteFlight, "send_if_idle", lambda flight: alive.add(flight) or send(flight))
    fs.copytree(tmp_path, gcs_folder, progress=lambda *_: counts.append(len(alive)))
    assert 0 < max(counts) <= 2 * IDLE < len(files)


def test_an_index_still_arrives_last(gcs_folder, files, stored, tmp_path, monkeypatch):
    more = {"a.index": b"index", "large": bytes(40_000)}
    for name, data in more.items():
        (tmp_path / name).write_bytes(data)
    present, answer = [], Service.answer

    def noting(service, request):
        if request.name.endswith(".index"):
            present.append(len(stored()))
        return answer(service, request)

    monkeypatch.setattr(Service, "answer", noting)
    fs.copytree(tmp_path, gcs_folder)
    assert (stored(), present) == (files | more, [len(files) + 1])


@pytest.mark.parametrize(("fault", "more"), [("503", 1), ("drop", 1), ("flip", 1), ("lost_reply", 0)])
def test_a_failed_upload_is_repeated_unless_it_took_effect(
    gcs, gcs_folder, files, stored, tmp_path, fault, more
):
    gcs.inject(fault, on="upload", name=" 101")
    fs.copytree(tmp_path, gcs_folder)
    assert stored() == files
    assert (gcs.faults[fault], gcs.requests["upload"]) == (1, len(files) + more)


def test_a_success_that_is_not_the_stores_does_not_count(gcs_folder, files, stored, tmp_path, monkeypatch):
    strangers, answer = [json_reply({"welcome": True})], Service.answer
    monkeypatch.setattr(
        Service,
        "answer",
        lambda service, request: (
            strangers.pop() if strangers and request.name.endswith(" 101") else answer(service, request)
        ),
    )
    fs.copytree(tmp_path, gcs_folder)
    assert (stored(), strangers) == (files, [])


def test_a_request_that_the_socket_has_no_room_for_is_sent_again(
    gcs_folder, files, stored, tmp_path, monkeypatch
):
    def half_sent(connection, request):
        connection.send([request[: len(request) // 2]])
        raise BlockingIOError

    monkeypatch.setattr(Connection, "send_now", half_sent)
    fs.copytree(tmp_path, gcs_folder)
    assert stored() == files


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("patience", [0, 600], ids=["on threads", "in flight"])
def test_a_refusal_names_its_file_and_ends_the_rest(
    gcs, gcs_folder, files, tmp_path, tune, monkeypatch, patience
):
    monkeypatch.setattr("filesystems._api.flights._PATIENCE_SECONDS", patience)
    tune(timeout=600)
    gcs.inject("403", on="upload", name=" 0", times=None)
    gcs.inject("stall", on="upload", name=" 1", times=None)
    with pytest.raises(PermissionError) as caught:
        copy_listed(tmp_path, sorted(tree(tmp_path)), gcs_folder)
    assert caught.value.filename == f"{gcs_folder}/0/é 0"
    del caught
    gc.collect()  # A socket that was left open would warn.


def test_cancelling_ends_the_copy(gcs, gcs_folder, files, tmp_path, tune, monkeypatch):
    tune(timeout=600)
    scope, answer = Scope(), Service.answer
    monkeypatch.setattr(Service, "answer", lambda *given: scope.cancel() or answer(*given))
    gcs.inject("stall", on="upload", after=1, times=None)
    with within(scope), pytest.raises(Cancelled):
        fs.copytree(tmp_path, gcs_folder)


def test_files_that_changed_since_the_listing(gcs_folder, files, stored, tmp_path, monkeypatch):
    monkeypatch.setattr("filesystems._api.small_copies._SAMPLE", 1)
    os.symlink("nowhere", tmp_path / "link")
    listing, changed = sorted(tree(tmp_path, follow_links=True)), {"2/é 101": bytes(500), "2/é 104": b"short"}
    for name, data in changed.items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(FileNotFoundError, match=r"except 'link' \(a broken link\)"):
        copy_listed(tmp_path, listing, gcs_folder)
    assert stored() == files | changed


def test_a_bucket_keeps_its_own_options_in_a_copy_to_the_root(files, tmp_path, configure):
    for name, data in files.items():
        fs.write_bytes(tmp_path / "root/bucket/cold" / name, data, durable=False)
    configure("gs://bucket", storage_class="nearline")
    fs.copytree(tmp_path / "root", "gs://")
    blobs = official_client().list_blobs("bucket", prefix="cold/")
    assert {blob.storage_class for blob in blobs} == {"NEARLINE"}


def test_a_bucket_keeps_its_own_options_in_a_copy_from_another(gcs, configure):
    gcs.buckets["other"] = Bucket("other")
    fs.write_bytes("gs://other/bucket/moved", b"data")
    configure("gs://bucket", storage_class="nearline")
    fs.copytree("gs://other", "gs://")
    assert official_client().bucket("bucket").get_blob("moved").storage_class == "NEARLINE"


class TestThreadsDoItAll:
    @pytest.fixture(autouse=True)
    def _checked(self, files, stored, monkeypatch):
        waited_for = requests_waited_for(monkeypatch)
        yield
        assert (stored(), len(waited_for)) == (files, len(files))

    def test_if_the_disk_is_slow(self, gcs_folder, tmp_path, monkeypatch):
        monkeypatch.setattr("filesystems._api.small_copies._QUICK_READ", -1)
        fs.copytree(tmp_path, gcs_folder)

    def test_under_a_layer(self, gcs_folder, files, tmp_path):
        seen = []
        with inject_faults("gs", after=lambda call: seen.append(call.operation)):
            fs.copytree(tmp_path, gcs_folder)
        assert seen.count("commit") == len(files)

    def test_for_a_subclass_of_the_writer(self, gcs_folder, tmp_path, monkeypatch):
        monkeypatch.setattr("filesystems_gcs.backend.ObjectWriter", type("Own", (ObjectWriter,), {}))
        fs.copytree(tmp_path, gcs_folder)

    def test_while_the_bucket_is_throttled(self, gcs_folder, tmp_path, monkeypatch):
        monkeypatch.setattr("filesystems.transfer.link.Link.is_throttled", True)
        with Paced(Location.of(gcs_folder), "up"):  # Stands for a transfer that is still in progress.
            fs.copytree(tmp_path, gcs_folder)
