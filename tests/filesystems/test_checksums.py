"""The checksums of many buffers at once, against Google's implementation."""

import itertools
import random

import google_crc32c
import pytest

import filesystems as fs
from filesystems.ops import Tuning, crc32c_all, crc32c_concat, crc32c_each
from filesystems.transfer import Upload
from filesystems_gcs import GcsBackend

DATA = random.Random(0).randbytes(400_000)


@pytest.mark.parametrize("native", [True, False])
def test_every_length_and_alignment(native, monkeypatch):
    if not native:
        monkeypatch.setattr("filesystems._base.checksum._NATIVE", False)
    lengths = [*range(20), *range(3 * 8192 - 9, 3 * 8192 + 9), 300_001]
    views = [memoryview(DATA)[start : start + length] for length in lengths for start in range(9)]
    for some in ([], views[-1:], views):
        assert crc32c_each(some) == [google_crc32c.value(bytes(view)) for view in some]
        assert crc32c_all(some) == google_crc32c.value(b"".join(some))
        assert crc32c_concat(zip(crc32c_each(some), map(len, some), strict=True)) == crc32c_all(some)


def lengths_checksummed(patch, module):
    def counting(views):
        views = list(views)
        lengths.extend(map(len, views))
        return crc32c_each(views)

    lengths = []
    patch.setattr(f"{module}.crc32c_each", counting)
    return lengths


@pytest.fixture
def parts_of_60_000(gcs, monkeypatch):
    monkeypatch.setattr(GcsBackend, "tuning", Tuning(min_part=60_000, max_part=60_000, checksums_parts=True))
    fs.configure("gs")


@pytest.mark.parametrize("size", [None, len(DATA)], ids=["size unknown", "size known"])
def test_an_upload_reuses_the_checksums_of_its_parts(parts_of_60_000, monkeypatch, size):
    read_again = lengths_checksummed(monkeypatch, "filesystems.transfer.pending")
    cuts = [0, 0, 5, 60_000, 60_000, 250_001, 399_000, len(DATA)]
    loans = [(start, memoryview(DATA)[start:end]) for start, end in itertools.pairwise(cuts)]
    with Upload("gs://bucket/f", size=size) as sink:
        sink.lend_all([view for _, view in loans])
        assert sink.checksums(loans) == [google_crc32c.value(bytes(view)) for _, view in loans]
    assert sum(read_again) == (0 if size else len(DATA) % 60_000)  # The last part waits for the commit.


@pytest.mark.usefixtures("parts_of_60_000")
def test_only_a_view_that_is_cut_between_parts_is_checksummed_again(gcs, monkeypatch):
    read_again = lengths_checksummed(monkeypatch, "filesystems._base.checksum")
    views = [memoryview(DATA)[start : start + 7000] for start in range(5, len(DATA), 7000)]
    with Upload("gs://bucket/f", size=len(DATA)) as sink:
        sink.lend(DATA[:5])
        sink.lend_all(views, [google_crc32c.value(bytes(view)) for view in views])
    assert sum(read_again) == 5 + 6 * 7000
    assert (gcs.requests["upload"], fs.read_bytes("gs://bucket/f")) == (7 + 1, DATA)  # One tests the rights.


@pytest.mark.usefixtures("parts_of_60_000")
def test_a_wrong_checksum_costs_only_a_second_attempt():
    with Upload("gs://bucket/f", size=len(DATA)) as sink:
        sink.lend_all([memoryview(DATA)[:10], memoryview(DATA)[10:]], [0, 0])
    assert fs.read_bytes("gs://bucket/f") == DATA


@pytest.mark.usefixtures("parts_of_60_000")
@pytest.mark.parametrize("uri", ["gs://bucket/f", "memory://checksums/f"])
def test_checksums_that_do_not_pair_with_the_views_add_nothing(uri):
    with Upload(uri) as sink, pytest.raises(ValueError, match="one checksum for each view: got 1 for 2"):
        sink.lend_all([memoryview(b"a"), memoryview(b"b")], [0])
    assert fs.read_bytes(uri) == b""
    fs.remove(uri)
