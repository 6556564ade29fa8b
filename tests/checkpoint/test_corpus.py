import hashlib

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from tests.support import corpus


def described(array):
    array = np.asarray(array, object if isinstance(array, bytes) else None)
    if array.dtype == object:
        dtype, data = "string", b"".join(len(each).to_bytes(8, "little") + each for each in array.flat)
    else:
        dtype, data = array.dtype.name, array.tobytes()
    return {"dtype": dtype, "shape": list(array.shape), "sha256": hashlib.sha256(data).hexdigest()}


def summary(tensors):
    return {name: described(array) for name, array in tensors.items()}


@pytest.mark.parametrize("case", corpus.cases("checkpoints"))
def test_to_a_bucket_and_back_to_tensorflow(case, gcs_folder, tmp_path, tf):
    answers = corpus.answers(case)
    fs.copytree(case, f"{gcs_folder}/files")
    ferry.copy(case / answers["prefix"], f"{gcs_folder}/copied/m")
    for spelling in ("files", f"files/{answers['prefix']}", "copied/m"):
        ferry.verify(f"{gcs_folder}/{spelling}")
        assert summary(ferry.load(f"{gcs_folder}/{spelling}")) == answers["tensors"]

    ferry.save(f"{gcs_folder}/saved/m", ferry.load(f"{gcs_folder}/files"))
    for made in ("copied", "saved"):
        fs.copytree(f"{gcs_folder}/{made}", tmp_path / made)
        reader = tf.train.load_checkpoint(str(tmp_path / made / "m"))
        read = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
        assert summary(read) == answers["tensors"]


def test_the_weights_of_a_keras_2_model():
    case = corpus.case("checkpoints", "keras_loss_scale_2shards")
    stored = corpus.answers(case)["tensors"]
    assert summary(ferry.load(case, weights_only=True)) == {
        f"sequential/dense/{name}": stored[f"layer_with_weights-0/{name}/.ATTRIBUTES/VARIABLE_VALUE"]
        for name in ("kernel", "bias")
    }
