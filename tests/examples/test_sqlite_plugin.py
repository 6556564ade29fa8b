"""The example plugin, installed as a stranger's package would be."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "sqlite_plugin"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python with the plugin installed."""
    home = tmp_path_factory.mktemp("sqlite")
    source = shutil.copytree(EXAMPLE, home / "source")
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.check_call(
        [sys.executable, "-m", "pip", "install", *offline, "--target", home / "site", source]
    )
    shutil.copy(EXAMPLE / "test_sqlite.py", home)
    environment = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}{os.pathsep}{home / 'site'}"}
    return lambda *words: subprocess.check_output(
        [sys.executable, *words], cwd=home, env=environment, text=True
    )


def test_it_is_under_100_lines():
    assert len((EXAMPLE / "filesystems_sqlite.py").read_text().splitlines()) < 100


def test_it_passes_the_suite(python):
    summary = python("-m", "pytest", "-q", "test_sqlite.py").splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary


def test_it_holds_a_checkpoint_that_the_command_line_reads(python):
    python("-c", "import numpy, tensorferry; tensorferry.save('sqlite://run/model', {'w': numpy.arange(6)})")
    assert (
        python("-c", "import tensorferry; print(tensorferry.load('sqlite://run/model')['w'].sum())") == "15\n"
    )
    assert "model.index" in python("-m", "tensorferry", "ls", "sqlite://run")
