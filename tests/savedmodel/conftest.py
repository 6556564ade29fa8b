"""Small SavedModels, made by real TensorFlow."""

import shutil

import pytest


@pytest.fixture(scope="session")
def export(tf, tmp_path_factory):
    """Save TF2 functions, each given as `name=(function, *input specs)`, with the objects in `tracked`."""

    def save(tracked=None, **functions):
        module = tf.Module()
        module.tracked = tracked or {}
        signatures = {
            name: tf.function(function, autograph=False).get_concrete_function(*specs)
            for name, (function, *specs) in functions.items()
        }
        folder = tmp_path_factory.mktemp("model")
        tf.saved_model.save(module, folder, signatures)
        return folder

    return save


@pytest.fixture(scope="session")
def export_v1(tf, tmp_path_factory):
    """Save the TF1 graph that `build(v1)` makes. It returns inputs, outputs and the builder's keywords."""
    v1 = tf.compat.v1

    def save(build, as_text=False):
        folder = tmp_path_factory.mktemp("model")
        with tf.Graph().as_default(), v1.Session() as session:
            inputs, outputs, options = build(v1)
            session.run(v1.global_variables_initializer())
            signature = v1.saved_model.build_signature_def(
                *({key: describe(each) for key, each in side.items()} for side in (inputs, outputs))
            )
            builder = v1.saved_model.Builder(str(folder))
            builder.add_meta_graph_and_variables(
                session, ["serve"], {"serving_default": signature}, **options
            )
            builder.save(as_text)
        return folder

    def describe(tensor):
        return tensor if isinstance(tensor, v1.TensorInfo) else v1.saved_model.build_tensor_info(tensor)

    return save


@pytest.fixture(scope="session")
def vocabulary(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "words.txt"
    path.write_text("ant\nbee\ncat\n")
    return path


@pytest.fixture(scope="session")
def file_table(tf):
    def make(path):
        lines = tf.lookup.TextFileIndex
        initializer = tf.lookup.TextFileInitializer(
            str(path), tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER
        )
        return tf.lookup.StaticHashTable(initializer, -1)

    return make


@pytest.fixture(scope="session")
def _scorer(tf, export, file_table, vocabulary):
    table = file_table(vocabulary)
    scores = tf.Variable([1.0, 2.0, 3.0], name="layer/scores")
    bias = tf.Variable(0.5, name="bias")
    aliases = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    aliases.insert(["kitten"], tf.constant([2], tf.int64))

    def score(words):
        ids = tf.maximum(table.lookup(words), aliases.lookup(words))
        return {"score": tf.gather(scores, tf.ensure_shape(ids, [None])) + bias}

    tracked = {"table": table, "scores": scores, "bias": bias, "aliases": aliases}
    return export(tracked, score=(score, tf.TensorSpec([None], tf.string, "words")))


@pytest.fixture
def scorer(_scorer, tmp_path):
    """A test's own copy of a model with variables, a table from an asset, and a table in its checkpoint.

    `score(words=["kitten", "bee", "other"])` is `[3.5, 2.5, 1.5]`.
    """
    return shutil.copytree(_scorer, tmp_path / "scorer")


@pytest.fixture(scope="session")
def edit(tf):
    """Rewrite a model's graph file with `change(first meta graph)`, using TensorFlow's own schema."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    def rewrite(folder, change):
        model = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
        change(model.meta_graphs[0])
        (folder / "saved_model.pb").write_bytes(model.SerializeToString())
        return folder

    return rewrite
