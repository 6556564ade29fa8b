"""Copying, verifying and saving a model."""

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from filesystems_memory import MemoryBackend

WORDS = ["kitten", "bee", "other"]
DATA = "variables/variables.data-00000-of-00001"


@pytest.fixture
def tensorflows_scores(tf):
    def run(folder):
        model = tf.saved_model.load(folder)
        return model.signatures["score"](words=tf.constant(WORDS))["score"].numpy().tolist()

    return run


@pytest.fixture
def created():
    """The paths that are created under `watched://`, in order."""
    paths = []

    class Watched(MemoryBackend):
        def create(self, path, options):
            paths.append(path)
            return super().create(path, options)

    with fs.register("watched", Watched):
        yield paths


def test_a_copy_goes_through_a_bucket_and_back(scorer, gcs_folder, tmp_path, tensorflows_scores):
    (scorer / "assets.extra").mkdir()
    (scorer / "assets.extra/warmup").write_text("requests")
    (scorer / "train.log").write_text("no part of the model")
    ferry.copy(scorer, f"{gcs_folder}/1")
    ferry.verify(f"{gcs_folder}/1")
    ferry.copy(f"{gcs_folder}/1", tmp_path / "back")
    assert tensorflows_scores(tmp_path / "back") == [3.5, 2.5, 1.5]
    for name in "saved_model.pb", "fingerprint.pb", "assets.extra/warmup":
        assert (tmp_path / "back" / name).read_bytes() == (scorer / name).read_bytes()
    assert not (tmp_path / "back/train.log").exists()


def test_a_hub_module_stays_one(scorer, tmp_path):
    (scorer / "tfhub_module.pb").write_bytes(b"\x08\x03")
    ferry.copy(scorer, tmp_path / "copied")
    ferry.load_saved_model(scorer).save(tmp_path / "saved")
    for folder in "copied", "saved":
        assert (tmp_path / folder / "tfhub_module.pb").read_bytes() == b"\x08\x03"


def test_the_graph_file_is_written_last(scorer, created):
    ferry.copy(scorer, "watched://copied")
    assert (len(created), created[-1]) == (5, "copied/saved_model.pb")
    ferry.load_saved_model(scorer).save("watched://saved")
    assert (len(created), created[-1]) == (9, "saved/saved_model.pb")


def test_damage_is_found_and_never_published(scorer, tmp_path):
    data = bytearray((scorer / DATA).read_bytes())
    data[data.index(np.float32([1, 2, 3]).tobytes())] ^= 1
    (scorer / DATA).write_bytes(data)
    with pytest.raises(fs.DataLossError, match=r"scores.*variables\.data"):
        ferry.verify(scorer)
    with pytest.raises(fs.DataLossError, match=r"scores.*variables\.data"):
        ferry.copy(scorer, tmp_path / "copy")
    assert not (tmp_path / "copy/saved_model.pb").exists()


def test_verify_wants_the_assets_too(scorer):
    (scorer / "assets/words.txt").unlink()
    with pytest.raises(FileNotFoundError, match=r"words\.txt"):
        ferry.verify(scorer)


def test_a_models_checkpoint_is_still_a_checkpoint(scorer, tmp_path):
    ferry.copy(scorer / "variables/variables", tmp_path / "weights")
    ferry.verify(tmp_path / "weights")
    assert (tmp_path / "weights.index").exists()


def test_tensorflow_loads_new_values(scorer, tmp_path, tensorflows_scores):
    model = ferry.load_saved_model(scorer)
    model.save(tmp_path / "tuned", params={"layer/scores": [10, 20, 30]})
    assert tensorflows_scores(tmp_path / "tuned") == [30.5, 20.5, 10.5]
    assert not (tmp_path / "tuned/fingerprint.pb").exists()
    assert model.variables["layer/scores"].tolist() == [1, 2, 3]


def test_tensorflow_loads_a_keras_export_with_new_values(tf, tmp_path):
    network = tf.keras.Sequential([tf.keras.Input([2], name="x"), tf.keras.layers.Dense(1)])
    network.export(tmp_path / "keras", verbose=False)
    model = ferry.load_saved_model(tmp_path / "keras")
    model.save(tmp_path / "tuned", {name: np.full_like(value, 2) for name, value in model.variables.items()})
    assert tf.saved_model.load(tmp_path / "tuned").serve([[3.0, 4.0]]).numpy().tolist() == [[16]]


def test_saving_in_place_again_and_again(scorer, tensorflows_scores):
    model = ferry.load_saved_model(scorer)
    for bias in 1, 2:
        model.save(scorer, {"bias": bias})
    assert tensorflows_scores(scorer) == [5, 4, 3]
    assert not (scorer / "fingerprint.pb").exists()


def test_partitioned_tf1_variables_and_state(tf, export_v1, tmp_path):
    def build(v1):
        start = tf.range(5.0)
        rows = v1.get_variable("rows", initializer=start, partitioner=v1.fixed_size_partitioner(2))
        calls = v1.Variable(0.0, name="calls", use_resource=False)
        return {}, {"y": tf.add(rows, calls.assign_add(100), name="y")}, {}

    model = ferry.load_saved_model(export_v1(build, as_text=True))
    assert model.signatures["serving_default"]()["y"].tolist() == [100, 101, 102, 103, 104]
    model.save(tmp_path / "tuned", {"rows/part_1": [7, 8]})
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path / "tuned"))
        assert session.run("y:0").tolist() == [200, 201, 202, 207, 208]


@pytest.mark.parametrize(
    ("params", "error", "reason"),
    [
        ({"kernel": 1}, KeyError, "no variable 'kernel', only 'bias'"),
        ({"bias": [1, 2]}, ValueError, r"'bias': it has the shape \(2,\)"),
        ({"bias": "one"}, TypeError, "'bias': it holds strings"),
    ],
)
def test_wrong_params_write_nothing(scorer, tmp_path, params, error, reason):
    with pytest.raises(error, match=reason):
        ferry.load_saved_model(scorer).save(tmp_path / "tuned", params)
    assert not (tmp_path / "tuned").exists()


@pytest.mark.parametrize("name", ["saved_model.pb", "assets/words.txt"])
def test_a_different_model_is_not_overwritten(scorer, tmp_path, name):
    ferry.copy(scorer, tmp_path / "copy")
    ferry.copy(scorer, tmp_path / "copy")
    (tmp_path / "copy" / name).write_text("different")
    with pytest.raises(FileExistsError, match="another graph or other assets"):
        ferry.copy(scorer, tmp_path / "copy")
    assert (tmp_path / "copy" / name).read_text() == "different"


def test_saving_refuses_a_source_that_changed(scorer, edit, tmp_path):
    model = ferry.load_saved_model(scorer)
    edit(scorer, lambda meta: meta.meta_info_def.tags.append("gpu"))
    with pytest.raises(fs.VersionMismatchError, match="replaced"):
        model.save(tmp_path / "tuned")
