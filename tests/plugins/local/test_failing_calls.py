"""Each system call of each operation fails in turn, with each errno that mounts are known to give."""

import errno
import itertools
import os
import shutil
import sys
import warnings

import numpy as np
import pytest

import filesystems as fs
import filesystems_local
import tensorferry as ferry
from filesystems.ops import WriteOptions
from tests.plugins.local import mounts
from tests.plugins.local.mounts import ATOMIC, forget_mounts

NOT_THERE = [errno.ENOSYS, errno.ENOTSUP, errno.EINVAL, errno.EPERM, errno.EACCES, errno.ENOLCK, errno.EXDEV]
FAULTS = [errno.EIO, errno.ESTALE, errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EBUSY]
_NEVER_FAIL = {"getpid", "uname", "major", "minor", "fileno", "fspath", "_path_normpath", "urandom"}
_PLUGIN = os.path.dirname(filesystems_local.__file__)


class FailingCall:
    """Fails the plugin's system call number `turn`. A profile hook sees them all, with no list to keep up."""

    def __init__(self, turn, code):
        self.turn, self.code, self.name = turn, code, None
        self._seen = itertools.count()

    def __enter__(self):
        sys.setprofile(self._before)

    def __exit__(self, *exception):
        sys.setprofile(None)

    def _before(self, frame, event, function):
        if event == "call" and frame.f_globals is vars(mounts):  # It stands in for a system call.
            name, frame = frame.f_code.co_name, frame.f_back
        elif event == "c_call" and (
            function.__module__ in ("posix", "fcntl") or "FileIO" in function.__qualname__
        ):
            name = function.__name__
        else:
            return
        if frame.f_globals["__name__"] in ("os", "genericpath"):
            frame = frame.f_back
        if name in _NEVER_FAIL or not frame.f_code.co_filename.startswith(_PLUGIN):
            return
        if next(self._seen) == self.turn:
            self.name = f"{name} at {frame.f_code.co_name}: {errno.errorcode[self.code]}"
            if name == "close":  # A close that fails has still closed.
                function(*[frame.f_locals["descriptor"]] if function is os.close else [])
            raise OSError(self.code, os.strerror(self.code))


def each_failure(folder, prepare, operation, codes):
    """Yields the name of the call that failed, and the error that came of it, if any."""
    for turn in itertools.count():
        for code in codes:
            shutil.rmtree(folder)
            folder.mkdir()
            prepare()
            forget_mounts()
            error, failing = None, FailingCall(turn, code)
            try:
                with warnings.catch_warnings(action="ignore"), failing:
                    operation()
            except OSError as raised:
                error = raised
            if failing.name is None:
                assert error is None and turn > 1
                return
            forget_mounts()
            yield failing.name, error


def in_parts(path):
    """Straight on the backend: the framework sends parts only for large files, and from other threads."""
    writer = None
    try:
        writer = filesystems_local.LocalBackend().create_parts(str(path), WriteOptions(size=3))
        writer.write_part(1, 1, [memoryview(b"ew")])
        writer.write_part(0, 0, [memoryview(b"n")])
        writer.commit()
    except OSError as error:
        if writer:
            writer.abort()
        error.filename = str(path)
        raise


def append(path):
    with fs.open(path, "ab") as file:
        file.write(b"er")


def read(path):
    assert (fs.read_bytes(path), fs.listdir(path.parent), fs.stat(path).size) == (b"old", ["f"], 3)


def create_over(path):
    try:
        fs.write_bytes(path, b"new", fs.ABSENT)
    except FileExistsError:
        return
    pytest.fail("A file was created over another")


def stale_swap(path):
    try:
        fs.write_bytes(path, b"new", "0-0-0")
    except fs.VersionMismatchError:
        return
    pytest.fail("A stale version was accepted")


OLD = {"f": b"old"}
OPERATIONS = {
    "replace": (lambda f: fs.write_bytes(f, b"new"), {"f": b"new"}),
    "swap": (lambda f: fs.write_bytes(f, b"new", fs.stat(f).version), {"f": b"new"}),
    "stale swap": (stale_swap, OLD),
    "create": (lambda f: fs.write_bytes(f.parent / "d/g", b"new", fs.ABSENT), OLD | {"d/g": b"new"}),
    "create over": (create_over, OLD),
    "parts": (in_parts, {"f": b"new"}),
    "append": (append, {"f": b"older"}),
    "rename": (lambda f: fs.rename(f, f.parent / "g"), {"g": b"old"}),
    "remove": (fs.remove, {}),
    "read": (read, OLD),
}
CASES = [
    *(("disk", name) for name in OPERATIONS),
    *itertools.product(["nfs", "gcsfuse"], ["replace", "create", "create over"]),
    ("mountpoint", "create"),
]


@pytest.mark.parametrize(("mount", "name"), CASES, indirect=["mount"])
def test_an_operation_succeeds_or_names_its_error_and_loses_nothing(tmp_path, mount, name):
    operation, done = OPERATIONS[name]
    file = tmp_path / "f"

    def prepare():
        file.write_bytes(b"old")
        if "chmod" not in mount.refused:
            file.chmod(0o600)

    for call, error in each_failure(tmp_path, prepare, lambda: operation(file), NOT_THERE + FAULTS):
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        found = {
            str(path.relative_to(tmp_path)): path.read_bytes() for path in files if path.suffix != ".tmp"
        }
        assert found in ([done] if error is None else [done, OLD]), (call, error)
        assert len(found) == len(files) or call.startswith("unlink"), call
        assert error is None or (error.strerror and str(tmp_path) in str(error)), call
        assert "f" not in found or "chmod" in mount.refused or file.stat().st_mode & 0o777 == 0o600, call


@pytest.mark.parametrize("mount", ["disk", "nfs"], indirect=True)
def test_a_call_that_only_helps_is_done_without(tmp_path, mount):
    file = tmp_path / "f"
    optional = {
        "flock",
        "link",
        "utime",
        "chmod",
        "listxattr",
        "posix_fallocate",
        "posix_fadvise",
    }
    failures = each_failure(tmp_path, lambda: file.touch(0o640), lambda: in_parts(file), NOT_THERE[:4])
    outcomes = [(call, error) for call, error in failures if call.split()[0] in optional]
    assert len(outcomes) >= 24 and [each for each in outcomes if each[1]] == []


@pytest.mark.parametrize("mount", ["disk", "gcsfuse", "mountpoint"], indirect=True)
def test_a_save_leaves_a_whole_checkpoint(tmp_path, mount, monkeypatch):
    monkeypatch.setattr("filesystems._base.tasks._allowance.room", lambda: 0)  # The hook sees one thread.
    target = tmp_path / ("old" if ATOMIC in mount.guarantees else "new")
    failures = each_failure(
        tmp_path,
        lambda: ferry.save(tmp_path / "old", {"w": np.zeros(1)}),
        lambda: ferry.save(target, {"w": np.ones(1)}),
        [errno.ENOSYS, errno.EIO, errno.ENOSPC],
    )
    for call, error in failures:
        if error is None:
            assert ferry.load(target)["w"].tolist() == [1], call
        for index in tmp_path.glob("*.index"):
            assert ferry.load(index)["w"].tolist() in ([0], [1]), (call, error)
        assert (tmp_path / "old.index").exists(), call
