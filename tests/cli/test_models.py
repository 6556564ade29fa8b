import io
import json
import subprocess
import sys

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry


@pytest.fixture(scope="module")
def model(tf, tmp_path_factory):
    module = tf.Module()
    module.weight = tf.Variable([1.0, 10.0])

    def serve(x, text):
        return {"y": tf.linalg.matvec(x, module.weight), "loud": text + "!"}

    def parse(examples):
        return {"age": tf.io.parse_example(examples, {"age": tf.io.FixedLenFeature([], tf.int64)})["age"]}

    matrix, strings = tf.TensorSpec([None, 2]), tf.TensorSpec([None], tf.string)
    signatures = {
        "serving_default": tf.function(serve).get_concrete_function(matrix, strings),
        "parse": tf.function(parse).get_concrete_function(strings),
        "exotic": tf.function(
            lambda x: {"s": tf.numpy_function(np.sort, [x], x.dtype)}
        ).get_concrete_function(matrix),
    }
    folder = tmp_path_factory.mktemp("model")
    tf.saved_model.save(module, folder, signatures)
    return folder


def test_inspect_draws_a_checkpoint(cli, tmp_path):
    layer = {"w": np.zeros((2, 3), np.float32), "b": np.zeros(3, np.int8)}
    ferry.save(tmp_path / "m", {"h10": {"only": np.float64(1)}, "h2": layer})
    assert [" ".join(line.split()) for line in cli("inspect", tmp_path).splitlines()] == [
        f"{tmp_path}/m (bundle, 3 tensors, 35 bytes)",
        "├── h2/",
        "│ ├── b int8[3] 3 bytes",
        "│ └── w float32[2, 3] 24 bytes",
        "└── h10/only float64[] 8 bytes",
    ]
    assert cli.json("inspect", "--json", tmp_path)["tensors"]["h2/w"] == {
        "dtype": "float32",
        "shape": [2, 3],
        "bytes": 24,
    }


def test_inspect_says_which_signatures_can_run(cli, model):
    lines = [" ".join(line.strip("│├└─ ").split()) for line in cli("inspect", model).splitlines()]
    assert {"exotic cannot run, needs PyFunc", "serving_default can run", "in x float32[?, 2]"} <= set(lines)


def test_verify_names_the_damage(cli, tmp_path):
    ferry.save(tmp_path / "m", {"w": np.zeros(4)})
    assert cli("verify", tmp_path / "m").startswith("OK")
    fs.write_bytes(tmp_path / "m.data-00000-of-00001", b"\1" * 32)
    assert "'w' fails its checksum" in cli.error("verify", tmp_path / "m")


def test_every_way_to_give_inputs(cli, model, tmp_path, monkeypatch):
    inputs = {"x": [[1, 2]], "text": ["größe=1"]}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(inputs).encode())))
    (tmp_path / "a=b.json").write_text(
        json.dumps(inputs, ensure_ascii=False, indent=1), "utf-8-sig", newline="\r\n"
    )
    np.savez("in.npz", **inputs)
    np.save("x.npy", inputs["x"])
    for words in [[json.dumps(inputs)], ["a=b.json"], ["in.npz"], ["-"], ["x=x.npy", 'text=["größe=1"]']]:
        assert cli.json("run", model, *words) == {"y": [21.0], "loud": ["größe=1!"]}


def test_bytes_examples_files_and_profiles(cli, model, tmp_path):
    inputs = ["x=[[1, 2]]", 'text=[{"b64": "/w=="}]']
    assert cli.json("run", model, *inputs)["loud"] == [{"b64": "/yE="}]
    assert "MatMul" in cli.run("run", model, *inputs, "--profile", "--output", tmp_path / "out.npz").err
    assert {name: array.tolist() for name, array in np.load(tmp_path / "out.npz").items()} == {
        "y": [21],
        "loud": [b"\xff!"],
    }
    cli(
        "run", model, "--signature", "parse", '[{"tf.Example": {"age": 7}}]', "--output", tmp_path / "age.npy"
    )
    assert np.load(tmp_path / "age.npy").tolist() == [7]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x=[[1, 2]]"], "Missing the input 'text'"),
        (["x=[[1, 2]"], "not usable JSON"),
        (["x=[[1, 2]]", '{"x": 1}'], "'x' is given 2 times"),
        (["[[1, 2]]"], "Say which input"),
        (["--signature", "other"], "no signature 'other'"),
        (["x=[[1, 2]]", "--signature", "exotic"], "PyFunc"),
        (["--output", "out.txt"], "must end in"),
    ],
)
def test_run_names_what_is_wrong(cli, model, words, message):
    assert message in cli.error("run", model, *words)


def test_the_demo_runs_without_any_framework():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'torch', 'jax', 'boto3']))"
    program = f"{blocked}; from tensorferry.cli import main; sys.exit(main(['demo']))"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "all equal" in output and "DataLossError: Tensor" in output and "% positive" in output
