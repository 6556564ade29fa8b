"""Situations that trip other tools on flat stores."""

import itertools
import subprocess
import sys

import pytest

import filesystems as fs
from filesystems._api.listing import files
from filesystems.ops import parallel_map
from filesystems.testing import inject_faults


@pytest.fixture(params=["memory", "gcs", "moto"])
def bucket(request):
    return request.getfixturevalue(f"{request.param}_folder")


def test_markers_are_folders_for_every_call(bucket):
    for name in ("e", "m"):
        fs.makedirs(f"{bucket}/top/{name}")
    fs.write_bytes(f"{bucket}/top/m/f", b"x")
    top = f"{bucket}/top"
    assert list(fs.walk(top)) == [(top, ["e", "m"], []), (f"{top}/e", [], []), (f"{top}/m", [], ["f"])]
    assert all(fs.stat(f"{top}/{name}").is_dir for name in ("e", "e/", "m", "m/"))
    assert fs.glob(f"{top}/*/*") == [f"{top}/m/f"]
    assert [name for name, _ in files(top)] == ["m/f"]
    with pytest.raises(IsADirectoryError):
        fs.read_bytes(f"{top}/e/")
    fs.rmtree(top)
    assert not fs.exists(top)


def test_a_file_and_a_folder_of_one_name(bucket):
    for name in ("p", "p/f", "p2/f"):
        fs.write_bytes(f"{bucket}/{name}", name.encode())
    answers = {"p": False, "p/": True, "p2": True}
    for order in itertools.permutations(answers):
        assert {name: fs.stat(f"{bucket}/{name}").is_dir for name in order} == answers
    assert (fs.listdir(bucket), fs.listdir(f"{bucket}/p/")) == (["p", "p2"], ["f"])
    fs.rmtree(f"{bucket}/p/")
    assert [name for name, _ in files(bucket)] == ["p", "p2/f"]


def test_glob_is_one_prefixed_listing(bucket):
    for name in ("ck-1.index", "ck-1.data", "unrelated"):
        fs.write_bytes(f"{bucket}/{name}", b"")
    with inject_faults(bucket) as log:
        assert fs.glob(f"{bucket}/ck-*.index") == [f"{bucket}/ck-1.index"]
    assert log == [("list_page", bucket.partition("://")[2] + "/ck-")]


@pytest.mark.parametrize("store", ["local", "gcs", "moto"])
def test_a_file_that_another_process_writes_is_found(request, store):
    uri = request.getfixturevalue(f"{store}_folder") + "/late"
    assert not fs.exists(uri)
    program = "import filesystems, sys; filesystems.write_bytes(sys.argv[1], b'x')"
    subprocess.check_call([sys.executable, "-c", program, uri])
    assert fs.read_bytes(uri) == b"x"


def test_exists_raises_what_is_not_absence(bucket):
    def deny(call):
        raise PermissionError("denied")

    with inject_faults(bucket, before=deny), pytest.raises(PermissionError):
        fs.exists(f"{bucket}/f")


@pytest.mark.slow
def test_thousands_of_keys_on_a_real_s3_server(minio_folder):
    names = sorted([*map(str, range(5000)), "ck-1.index"])
    parallel_map(lambda name: fs.write_bytes(f"{minio_folder}/{name}", b""), names, 4)
    assert fs.listdir(minio_folder) == names
    with inject_faults("s3") as log:
        assert fs.glob(f"{minio_folder}/ck-*.index") == [f"{minio_folder}/ck-1.index"]
    assert len(log) == 1
