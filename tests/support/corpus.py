"""Public checkpoints and SavedModels with TensorFlow's answers, kept outside the repository."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("TENSORFERRY_CORPUS", Path(__file__).parents[3] / "shared" / "corpus"))


def cases(kind):
    """The folders under `checkpoints` or `savedmodels`, as parameters. Without them a skip, except in CI."""
    folders = sorted(path.parent for path in (ROOT / kind).glob("*/case.json"))
    if folders:
        return [pytest.param(folder, id=folder.name) for folder in folders]
    if os.environ.get("CI"):
        raise FileNotFoundError(f"CI needs the corpus at {ROOT}")
    return [pytest.param(None, marks=pytest.mark.skip(reason="no corpus: set TENSORFERRY_CORPUS"))]


def case(kind, name):
    """One folder by name."""
    if not (ROOT / kind / name).is_dir() and not os.environ.get("CI"):
        pytest.skip("no corpus: set TENSORFERRY_CORPUS")
    return ROOT / kind / name


def answers(folder):
    return json.loads((folder / "case.json").read_text())
