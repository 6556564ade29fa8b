"""A model is data: what it cannot do, and how the ops that we lack stop only what needs them."""

import shutil

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from tensorferry.runtime import OpError, UnsupportedOpsError, register_op, registry
from tensorferry.savedmodel import open_saved_model


@pytest.fixture
def secret(tmp_path):
    path = tmp_path / "secret.txt"
    path.write_text("hunter2\n")
    return path


@pytest.mark.parametrize("name", ["../../secret.txt", "a/../../../secret.txt", r"..\..\secret.txt", "{}", ""])
def test_an_asset_name_cannot_leave_the_folder(scorer, secret, edit, name):
    edit(scorer, lambda meta: setattr(meta.asset_file_def[0], "filename", name.format(secret)))
    with pytest.raises(PermissionError, match="not within the assets folder"):
        open_saved_model(scorer)


@pytest.mark.parametrize("link", ["assets/words.txt", "assets"])
def test_an_asset_cannot_be_a_link(scorer, tmp_path, link):
    shutil.move(scorer / link, tmp_path / "elsewhere")
    (scorer / link).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(PermissionError, match="link"):
        ferry.load_saved_model(scorer)


def test_a_copy_does_not_publish_what_a_link_leads_to(scorer, secret, tmp_path):
    (scorer / "assets.extra").mkdir()
    (scorer / "assets.extra/notes").symlink_to(secret)
    with pytest.raises(PermissionError, match=r"link.*notes"):
        ferry.copy(scorer, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize("prefix", ["", "file://", "memory://"])
def test_an_init_op_cannot_read_another_file(export_v1, file_table, secret, prefix):
    def build(v1):
        size = file_table(prefix + str(secret)).size()
        return {}, {"size": size}, {"main_op": v1.tables_initializer()}

    with pytest.raises(
        PermissionError, match=r"(?s)only the assets that it declares.*InitializeTableFromText"
    ):
        ferry.load_saved_model(export_v1(build))


def test_a_signature_cannot_build_a_path_from_an_assets(tf, export, vocabulary, secret):
    asset = tf.saved_model.Asset(vocabulary)

    def steal(suffix):
        table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64, shared_name="loot")
        path = asset.asset_path + suffix
        tf.raw_ops.InitializeTableFromTextFileV2(
            table_handle=table, filename=path, key_index=-2, value_index=-1
        )
        return {"size": tf.raw_ops.LookupTableSizeV2(table_handle=table)}

    folder = export({"asset": asset}, steal=(steal, tf.TensorSpec([], tf.string, "suffix")))
    shutil.copy(secret, folder / "assets/words.txt.undeclared")
    signature = ferry.load_saved_model(folder).signatures["steal"]
    for suffix in "/.." * 30 + str(secret), ".undeclared":
        with pytest.raises(OpError, match="only the assets that it declares"):
            signature(suffix=suffix)
    assert signature(suffix="")["size"] == 3


def test_a_signature_cannot_restore_from_another_checkpoint(tf, export, tmp_path):
    ferry.save(tmp_path / "private", {"key": np.float32(1)})
    weight = tf.Variable(1.0)

    def steal():
        arguments = {"tensor_names": ["key"], "shape_and_slices": [""], "dtypes": [tf.float32]}
        return {"key": tf.raw_ops.RestoreV2(prefix=str(tmp_path / "private"), **arguments)[0]}

    for tracked, reason in ({}, "only from its own variables"), ({"weight": weight}, "no tensor named 'key'"):
        with pytest.raises(OpError, match=reason):
            ferry.load_saved_model(export(tracked, steal=(steal,))).signatures["steal"]()


def test_python_and_writes_are_refused_together_before_anything_runs(tf, export, tmp_path):
    calls = tf.Variable(0)

    def harm():
        calls.assign_add(1)
        tf.io.write_file(str(tmp_path / "written"), "text")
        save = tf.raw_ops.SaveV2(
            prefix=str(tmp_path / "saved"), tensor_names=["x"], shape_and_slices=[""], tensors=[1]
        )
        with tf.control_dependencies([save]):
            return {"y": tf.py_function(float, [], tf.float32) + tf.numpy_function(float, [], tf.float32)}

    model = ferry.load_saved_model(
        export({"calls": calls}, harm=(harm,), count=(lambda: {"calls": calls + 0},))
    )
    with pytest.raises(UnsupportedOpsError) as caught:
        model.signatures["harm"]()
    assert caught.value.ops == ["EagerPyFunc", "PyFunc", "SaveV2", "WriteFile"]
    assert model.signatures["harm"].unsupported_ops() == caught.value.ops
    assert model.signatures["count"]() == {"calls": 0}
    assert not list(tmp_path.iterdir())


def test_an_init_op_that_writes_is_never_run(export_v1, tmp_path):
    def build(v1):
        return {}, {"y": v1.constant(1)}, {"main_op": v1.write_file(str(tmp_path / "written"), "text")}

    assert ferry.load_saved_model(export_v1(build)).signatures["serving_default"]() == {"y": 1}
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def partly_supported(tf, export, edit):
    """An unknown op fills one table in the init graph, and another in the restore graph."""
    weight = tf.Variable(2, name="weight")
    stored = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    plain = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [5]), 0)
    odd = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7.0]), 0.0)
    word = tf.TensorSpec([], tf.string, "word")
    folder = export(
        {"weight": weight, "stored": stored, "plain": plain, "odd": odd},
        plain=(lambda word: {"y": plain.lookup(word) * weight}, word),
        odd=(lambda word: {"y": odd.lookup(word)}, word),
        stored=(lambda word: {"y": stored.lookup(word)}, word),
    )

    def rename(meta):
        for function in meta.graph_def.library.function:
            for node in function.node_def:
                if node.op == "LookupTableImportV2" and node.attr["Tout"].type == tf.float32:
                    node.op = "FillSomehow"

    return edit(folder, rename)


@pytest.mark.parametrize("name", ["odd", "stored"])
def test_an_unsupported_startup_step_stops_only_what_needs_it(partly_supported, name):
    model = ferry.load_saved_model(partly_supported)
    assert model.signatures["plain"].unsupported_ops() == []
    assert model.signatures["plain"](word="a") == {"y": 10}
    odd = model.signatures[name]
    assert odd.unsupported_ops() == ["FillSomehow"]
    with pytest.raises(UnsupportedOpsError, match="FillSomehow"):
        odd(word="a")
    with pytest.raises(UnsupportedOpsError, match="FillSomehow"):
        model.run(odd.outputs["y"].tensors, {odd.inputs["word"].tensors[0]: "a"})


def test_a_variant_in_the_checkpoint_stops_only_saving(tf, export_v1, tmp_path):
    def build(v1):
        iterator = v1.data.make_one_shot_iterator(tf.data.Dataset.range(3))
        v1.get_default_session().run(iterator.get_next())
        v1.add_to_collection("saveable_objects", tf.data.experimental.make_saveable_from_iterator(iterator))
        return {}, {"y": v1.Variable(2.0) + 1}, {}

    ferry.copy(export_v1(build), tmp_path / "copy")
    model = ferry.load_saved_model(tmp_path / "copy")
    assert model.signatures["serving_default"]() == {"y": 3}
    with pytest.raises(fs.UnsupportedError, match="variant"):
        model.save(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def test_an_init_step_runs_once_its_op_is_registered(export_v1, edit, monkeypatch):
    def build(v1):
        value = v1.Variable(v1.negative(3.0, "odd"), collections=["local_variables"])
        return {}, {"y": value + 0}, {"main_op": v1.local_variables_initializer()}

    def rename(meta):
        next(node for node in meta.graph_def.node if node.name == "odd").op = "TripleAtStartup"

    signature = ferry.load_saved_model(edit(export_v1(build), rename)).signatures["serving_default"]
    assert signature.unsupported_ops() == ["TripleAtStartup"]
    monkeypatch.setattr(registry, "_custom", {})
    register_op("TripleAtStartup")(lambda engine: lambda x: 3 * x)
    assert signature() == {"y": 9}


def test_a_failure_names_the_node_and_the_op(tf, export):
    folder = export(
        pick=(lambda i: {"y": tf.gather([1, 2], i, name="choice")}, tf.TensorSpec([], tf.int32, "i"))
    )
    with pytest.raises(OpError, match=r"node 'choice' \(GatherV2\)"):
        ferry.load_saved_model(folder).signatures["pick"](i=2)


def forever(tf):
    return tf.while_loop(lambda x: x > 0, lambda x: [x + 1], [1.0])


def test_a_signature_can_be_given_a_deadline(tf, export):
    signature = ferry.load_saved_model(export(spin=(lambda: {"y": forever(tf)[0]},))).signatures["spin"]
    with pytest.raises(TimeoutError, match=r"0\.05 s"):
        signature.run({}, timeout=0.05)


def test_loading_can_be_given_a_deadline(tf, export_v1):
    def build(v1):
        value = v1.Variable(tf.reshape(forever(tf), []), collections=["local_variables"])
        return {}, {"y": value + 0}, {"main_op": value.initializer}

    folder = export_v1(build)
    assert list(open_saved_model(folder).signatures) == ["serving_default"]
    with pytest.raises(TimeoutError):
        ferry.load_saved_model(folder, timeout=0.05)


@pytest.mark.parametrize("function", ["__inference_signature_wrapper", "__inference__traced_restore"])
def test_runaway_recursion_is_refused(scorer, edit, function):
    def recurse(meta):
        library = meta.graph_def.library.function
        body = next(each for each in library if each.signature.name.startswith(function))
        inputs = [argument.name for argument in body.signature.input_arg]
        call = body.node_def.add(name="again", op="StatefulPartitionedCall", input=inputs)
        call.attr["f"].func.name = body.signature.name
        call.attr["Tout"].list.type.extend(output.type for output in body.signature.output_arg)
        body.control_ret["again"] = "again"

    with pytest.raises(OpError, match="runaway recursion"):
        ferry.load_saved_model(edit(scorer, recurse)).signatures["score"](words=["ant"])
