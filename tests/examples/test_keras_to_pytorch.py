import runpy
import sys
from pathlib import Path

import tensorferry as ferry

EXAMPLE = Path(__file__).parents[2] / "examples" / "keras_to_pytorch.py"


def test_the_weights_move_through_a_bucket(gcs_folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), gcs_folder])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) < 1e-4
    assert ferry.load(f"{gcs_folder}/model", weights_only=True)["net/conv/kernel"].shape == (3, 5, 3, 4)
