"""Writes and saves that run out of space, in a child process with a small disk of its own."""

import errno
import json
import shutil
import subprocess
import sys

import pytest

from tests.trust import filling
from tests.trust.test_soak import SECONDS, SEED


def on_a_small_disk(folder):
    """What runs a command with a tmpfs at `folder`, in a mount namespace that ends with it."""
    script = f'mount -t tmpfs -o size={filling.DISK_BYTES} tmpfs "$0" && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("Mounting is not allowed here, so only the cap on file size is tested")
    return wrapper


@pytest.mark.parametrize("code", ["ENOSPC", "EFBIG"])
def test_a_write_that_does_not_fit_changes_nothing(tmp_path, code, pytestconfig):
    wrapper = on_a_small_disk(tmp_path) if code == "ENOSPC" else []
    arguments = map(str, [tmp_path, getattr(errno, code), SEED, 100 if SECONDS else 4])
    command = [*wrapper, sys.executable, "-W", "error", "-m", "tests.trust.filling", *arguments]
    outcomes = json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath))
    assert outcomes.keys() == {
        f"{change.__name__} {name} {end}" for change, name in filling.CHANGES for end in ("done", "full")
    }
