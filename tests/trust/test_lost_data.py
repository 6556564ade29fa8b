"""Narrow windows in which bytes could go missing, each forced open."""

import errno
import os
import threading

import pytest

import filesystems as fs
from filesystems.transfer import upload
from filesystems_local import LocalBackend
from filesystems_local.posix import MOST_BUFFERS
from tests.trust import stores
from tests.trust.workload import content

DATA = content(1, 2 << 20)


@pytest.fixture
def flipped_file():
    """A file whose second download request delivers a wrong bit."""
    with stores.gcs() as store:
        fs.write_bytes(uri := f"{store.folder}/f", DATA)
        store.emulator.inject("flip", on="read", after=1)
        with fs.open(uri, "rb") as file:
            yield file
        assert store.fired["flip"] == 1


def read_in_pieces(file):
    return b"".join(iter(lambda: file.read(600_000), b""))


def test_a_file_read_from_the_start_after_a_peek_is_checked(flipped_file):
    flipped_file.raw.read(8)
    flipped_file.raw.seek(0)
    with pytest.raises(fs.DataLossError):
        read_in_pieces(flipped_file)


def test_reading_on_after_a_failed_checksum_does_not_end_cleanly(flipped_file):
    for _ in range(2):
        with pytest.raises(fs.DataLossError):
            read_in_pieces(flipped_file)


def test_a_file_replaced_while_its_folder_moves_is_kept(tmp_path, gcs_folder, monkeypatch):
    source = tmp_path / "source"
    fs.write_bytes(source / "f", b"old")
    commit = upload.Upload.commit

    def commit_then_replace(self):
        (source / "f").write_bytes(b"newer")
        return commit(self)

    monkeypatch.setattr(upload.Upload, "commit", commit_then_replace)
    with pytest.raises(fs.VersionMismatchError):
        fs.rename(source, gcs_folder)
    assert (source / "f").read_bytes() == b"newer"


def test_an_append_cannot_slip_between_a_compare_and_its_swap(tmp_path, monkeypatch):
    path = tmp_path / "log"
    version = fs.write_bytes(path, b"a")

    def append():
        with fs.open(path, "ab") as file:
            file.write(b"c")

    appender, replace = threading.Thread(target=append), os.replace

    def replace_late(*paths):
        appender.start()
        appender.join(0.3)
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_late)
    fs.write_bytes(path, b"ab", version)
    appender.join()
    assert path.read_bytes() == b"abc"


def no_space(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failed_append_creates_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "pwritev", no_space)
    with pytest.raises(OSError, match="No space"), fs.open(tmp_path / "log", "ab") as file:
        file.write(b"a")
    assert os.listdir(tmp_path) == []


def test_closing_a_text_file_reports_why_its_last_write_failed(tmp_path, monkeypatch):
    file = fs.open(tmp_path / "f", "w")
    file.write("text")
    monkeypatch.setattr(upload.Upload, "_smallest_part", lambda self: 1)
    monkeypatch.setattr(os, "pwritev", no_space)
    with pytest.raises(OSError, match="No space"):
        file.close()
    assert os.listdir(tmp_path) == []


def test_a_write_that_stops_halfway_cannot_be_published(tmp_path, monkeypatch):
    add = upload.Pending.add

    def add_once(self, buffer, *, is_copy):
        if self.size:
            raise KeyboardInterrupt
        add(self, buffer, is_copy=is_copy)

    monkeypatch.setattr(upload.Pending, "add", add_once)
    file = fs.open(tmp_path / "f", "wb")
    with pytest.raises(KeyboardInterrupt):
        file.write(DATA * 3)  # More than the first part, which a stream holds back.
    with pytest.raises(ValueError, match="aborted"):
        file.close()
    assert os.listdir(tmp_path) == []


def test_a_part_that_outlives_its_abort_writes_to_no_other_file(tmp_path, monkeypatch):
    """After Ctrl-C an abort does not wait for a slow disk, and the next file opened takes the descriptor."""
    sink = LocalBackend().create_parts(str(tmp_path / "f"), fs.ops.WriteOptions(durable=False))
    pwritev, others = os.pwritev, []

    def write_then_abort(*arguments):
        count = pwritev(*arguments)
        if not others:
            sink.abort()
            others.append((tmp_path / "other").open("wb"))
        return count

    monkeypatch.setattr(os, "pwritev", write_then_abort)
    with pytest.raises(ValueError, match="closed file"):
        sink.write_part(0, 0, [memoryview(b"x")] * (MOST_BUFFERS + 1))
    others[0].close()
    assert (tmp_path / "other").read_bytes() == b""


@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_an_s3_refusal_that_breaks_off_is_asked_for_again(moto, tune, fault):
    tune(timeout=0.5)
    with stores.behind_proxy(moto) as store:
        actions = [stores.S3_FAULTS[fault]]
        store.proxy.answer = lambda request: actions.pop()(request) if actions else request.forward()
        with pytest.raises(FileNotFoundError):
            fs.read_bytes(f"{store.folder}/missing")
    assert not actions
