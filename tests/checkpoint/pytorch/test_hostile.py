"""A pickle is only ever data, and one that is made to waste time or memory is refused."""

import io
import os
import pickle
import pickletools
import sys
import zipfile

import numpy as np
import pytest
import torch

import filesystems as fs
import tensorferry as ferry
from tensorferry.checkpoint.formats.pytorch import layouts, pickles, tree
from tests.checkpoint.pytorch.helpers import rezip

DOUBLING = b"]q\0" + b"".join(b"0(h\0h\0tq\0" for _ in range(60))
"""A tuple of two references to a tuple of two references, and so on."""


def with_pickle(folder, edit, method=zipfile.ZIP_STORED):
    torch.save({"w": torch.ones(7)}, uri := folder / "m.pt")
    rezip(uri, lambda members: members.update({"data.pkl": edit(members["data.pkl"])}), method)
    return uri


def test_nothing_is_imported_or_called(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"w": torch.ones(2), "trap": MakesAFolder()}, uri := tmp_path / "trap.pt")
    with pytest.warns(UserWarning, match=r"trap: \w+\.mkdir"):
        assert list(ferry.load(uri)) == ["w"]
    with pytest.warns(UserWarning, match="this.s"):
        ferry.load(with_pickle(tmp_path, lambda _: b"cthis\ns\n."))
    assert not (tmp_path / "made").exists() and "this" not in sys.modules


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DOUBLING + b".", "repeats its objects"),
        (b")" + b"\x85" * 200_000 + b".", "nesting is over the limit"),
        (pickle.dumps(["x" * 50_000] * 5000, 2), "repeats its objects"),
        (pickle.dumps([{"x" * 50_000}] * 5000, 2), "repeats its objects"),
        (b"\x8e" + (1 << 60).to_bytes(8, "little") + b"..", "cut short"),
        (b"h\5.", "malformed"),
        (b"K\1Q.", "not a storage"),
    ],
    ids=["doubling", "deep", "repeated text", "repeated set", "huge length", "no such memo", "reference"],
)
def test_a_hostile_pickle_is_refused(tmp_path, data, message):
    with pytest.raises(fs.DataLossError, match=message):
        ferry.load(with_pickle(tmp_path, lambda _: data))


def text(value):
    return pickle.dumps(value, 2)[2:-3]


def repeated(shared, use=b"h\0"):
    return shared + b"q\0](" + use * 5000 + b"e."


MODULE = ["_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"]
ODD_SET = b"\x8f(" + b"N" * 5000 + b")\x90"
ODD_MODULE = b"}(" + b"}".join(map(text, MODULE)) + ODD_SET + b"u"
LETTERS = pickletools.optimize(pickle.dumps(np.full(1000, b"a"), 3))[2:-1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (repeated(text("x" * 5000 + "\ud800")), "repeats its objects"),
        (repeated(b"\x8b" + (5000).to_bytes(4, "little") + b"\1" * 5000), "repeats its objects"),
        (b"cm\nM\nq\1" + repeated(ODD_MODULE, b"h\1)Rh\0b"), "256 times its size"),
        (b"cbuiltins\nset\nq\1]q\0\x85q\2h\0(" + b"h\1h\2R" * 1000 + b"e.", "256 times its size"),
        (LETTERS + b"q\0](" + b"h\0" * 200 + b"e.", "256 times its size"),
        (b"c_codecs\nencode\n" + text("\u20ac") + text("latin1") + b"\x86R.", "malformed"),
        (b"(" + text("storage") + b"ctorch\nFloatStorage\n" + text("0" * 201) + b"NK\1tQ.", "200 characters"),
    ],
    ids=["bad text", "long number", "module", "set in itself", "strings", "bad bytes", "long key"],
)
def test_no_work_on_a_pickle_goes_uncounted(tmp_path, data, message):
    with pytest.raises(fs.DataLossError, match=message):
        ferry.load(with_pickle(tmp_path, lambda _: data))


@pytest.mark.parametrize("padding", [text("x" * 50_000) + b"0", b"N0" * 10_000], ids=["text", "instructions"])
def test_deflating_buys_few_values(tmp_path, monkeypatch, padding):
    monkeypatch.setattr(tree, "_FREE_NODES", 1000)
    data = padding + b"](" + b"N" * 50 + b"eq\0](" + b"h\0" * 200 + b"e."
    with pytest.raises(fs.DataLossError, match=r"limit of 1\d{3} values; check where"):
        ferry.load(with_pickle(tmp_path, lambda _: data, zipfile.ZIP_DEFLATED))


def test_deflating_buys_few_instructions(tmp_path, monkeypatch):
    monkeypatch.setattr(layouts, "_FREE_STEPS", 0)
    with pytest.raises(fs.DataLossError, match=r"limit of \d+ instructions"):
        ferry.load(with_pickle(tmp_path, lambda _: b"N0" * 10_000 + b"N.", zipfile.ZIP_DEFLATED))


def test_a_real_file_pays_its_own_way(tmp_path, monkeypatch):
    monkeypatch.setattr(layouts, "_FREE_STEPS", 0)
    monkeypatch.setattr(tree, "_FREE_NODES", 0)
    weights, losses = {f"w{index}": torch.ones(1) for index in range(20)}, [0.5] * 2000
    torch.save({"a": weights, "b": weights, "losses": [losses] * 3, "gaps": [None] * 500}, tmp_path / "m.pt")
    assert len(ferry.load(tmp_path / "m.pt")) == 2 * len(weights) + 3 * len(losses)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_long_list_of_one_tuple_pays_its_own_way(tmp_path, monkeypatch, zipped):
    monkeypatch.setattr(tree, "_FREE_NODES", 0)
    torch.save({"sizes": [(224, 224, 3)] * 200}, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    assert ferry.load(tmp_path / "m.pt", tree=True) == {"sizes": [(224, 224, 3)] * 200}


def test_equal_texts_are_parsed_as_one_object():
    first, second = pickles.parse(io.BytesIO(text("long key") * 2 + b"\x86."))
    assert first is second


@pytest.mark.parametrize("key", [DOUBLING, b")" + b"\x85" * 200_000], ids=["doubling", "deep"])
def test_a_key_that_cannot_be_hashed_in_time_is_not(tmp_path, key):
    with pytest.warns(UserWarning, match="neither text nor a number"):
        assert ferry.load(with_pickle(tmp_path, lambda _: b"}" + key + b"K\5s.")) == {"#0": 5}


def test_a_pickle_that_inflates_too_far_is_refused(tmp_path):
    with pytest.raises(fs.DataLossError, match=r"data\.pkl.*over the limit"):
        ferry.load(with_pickle(tmp_path, lambda _: b"}" * 200_000, zipfile.ZIP_DEFLATED))


def test_a_tensor_stays_within_its_storage_and_its_file(tmp_path):
    with pytest.raises(fs.DataLossError, match="'w' reaches past the end"):
        ferry.load(with_pickle(tmp_path, lambda data: data.replace(b"K\7\x85", b"K\x08\x85")))
    torch.save(torch.ones(1).expand(1 << 40), uri := tmp_path / "expanded.pt")
    with pytest.raises(fs.DataLossError, match="add up to 4398046511104 bytes"):
        ferry.load(uri)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("kept", [100, -10])
def test_a_file_that_is_cut_short(tmp_path, zipped, kept):
    torch.save({"w": torch.ones(100)}, uri := tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    uri.write_bytes(uri.read_bytes()[:kept])
    with pytest.raises(fs.DataLossError, match="cut short"):
        ferry.load(uri)
