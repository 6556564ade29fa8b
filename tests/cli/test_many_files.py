"""Several sources, wildcards, filters and pipes, and carrying on after a failure."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import filesystems as fs
import tensorferry as ferry
from filesystems._api.listing import files
from filesystems._base.checksum import crc32c
from filesystems.testing import inject_faults
from filesystems_memory import MemoryBackend

TREE = ["a.txt", "b.log", "sub/c.txt", "sub/deep/d.log", "tmp/e.txt"]


@pytest.fixture(params=["local", "memory"])
def root(request, tmp_path):
    root = str(tmp_path) if request.param == "local" else f"memory://{tmp_path.name}"
    for name in TREE:
        put(f"{root}/d/{name}", name)
    yield root
    if request.param == "memory" and fs.exists(root):
        fs.rmtree(root)


def put(uri, text="x"):
    fs.write_bytes(uri, text.encode(), durable=False)


def held(folder):
    return [name for name, _ in files(folder)] if fs.exists(folder) else []


def denying(root, operations, ending):
    def deny(call):
        if call.operation in operations and call.path.endswith(ending):
            raise PermissionError("denied")

    return inject_faults("memory" if "://" in root else "file", before=deny)


def test_several_sources_go_into_a_folder_whatever_fails(cli, root):
    sources = [f"{root}/d/{name}" for name in ("a.txt", "missing", "sub", "b.log")]
    assert "end" in cli.error("cp", sources[0], sources[3], f"{root}/out")
    outcome = cli.run("cp", *sources[:3], "--json", sources[3], f"{root}/out/")
    report = json.loads(outcome.out)
    assert (outcome.status, outcome.err.count("\n"), held(f"{root}/out")) == (1, 2, ["a.txt", "b.log"])
    assert report["copied"][1] == {"source": sources[3], "target": f"{root}/out/b.log"}
    assert [row["uri"] for row in report["failed"]] == sources[1:3]
    assert cli.run("cat", *sources)[:2] == (1, "a.txtb.log")
    assert cli.run("rm", *sources).status == 1 and held(f"{root}/d") == TREE[2:]


def test_one_bad_file_does_not_stop_a_folder(cli, root):
    with denying(root, ("create", "copy"), "c.txt"):
        assert "c.txt" in cli.error("cp", "-r", f"{root}/d", f"{root}/out")
    assert held(f"{root}/out") == [name for name in TREE if name != "sub/c.txt"]
    with denying(root, ("delete",), "c.txt"):
        assert "c.txt" in cli.error("rm", "-r", f"{root}/d")
    assert held(f"{root}/d") == ["sub/c.txt"]


@pytest.mark.parametrize("words", [["cp", "-r"], ["cp", "-r", "--exclude", "*.bak"], ["sync"]])
def test_after_a_failure_no_file_is_copied_again(cli, root, words):
    put(f"{root}/d/last.index", "new")  # It fails only once all the others have arrived.
    put(f"{root}/d/saved_model.pb", "new")
    written = []

    def note(call):
        if call.operation == "create" and call.path.endswith(tuple(TREE)):
            written.append(call.path.rpartition("/out/")[2])
        if call.operation == "copy":
            raise fs.UnsupportedError("Every file is to go through `create`")
        if call.operation == "create" and call.path.endswith(".index"):
            raise PermissionError("denied")

    with inject_faults("memory" if "://" in root else "file", before=note):
        status, _, shown = cli.run(*words, f"{root}/d", f"{root}/out")
    assert (status, shown.count("denied"), shown.count("Held back")) == (1, 1, 1), shown
    assert sorted(written) == TREE


def test_a_copy_carries_on_into_a_folder_that_cannot_be_listed(cli, root):
    denied = []

    def refuse(call):
        if denied and call.operation.startswith("list") and call.path.rstrip("/").endswith("/out"):
            raise fs.UnsupportedError("This store has no listings")
        if call.operation in ("create", "copy") and "c.txt" in f"{call.path} {call.arguments}":
            denied.append(call)
            raise PermissionError("denied")

    with inject_faults("memory" if "://" in root else "file", before=refuse):
        assert "denied" in cli.error("cp", "-r", f"{root}/d", f"{root}/out")
    assert held(f"{root}/out") == [name for name in TREE if name != "sub/c.txt"]


def test_a_file_that_cannot_be_replaced_fails_even_if_it_is_equal(cli, root):
    cli("cp", "-r", f"{root}/d", f"{root}/out/")
    with denying(root, ("create", "copy"), "c.txt"):
        assert "c.txt" in cli.error("cp", "-r", f"{root}/d", f"{root}/out/")


def test_files_that_end_in_their_own_checksum_are_told_apart(cli, root):
    for folder, data in ("d", b"new"), ("out", b"old"):
        fs.write_bytes(f"{root}/{folder}/manifest.ocdbt", data + crc32c(data).to_bytes(4, "little"))
    cli("sync", f"{root}/d", f"{root}/out")
    assert fs.read_bytes(f"{root}/out/manifest.ocdbt").startswith(b"new")


def test_sync_carries_on_and_then_deletes_nothing(cli, root):
    put(f"{root}/out/extra")
    with denying(root, ("create", "copy"), "a.txt"):
        outcome = cli.run("sync", "--delete", "--json", f"{root}/d", f"{root}/out")
    report = json.loads(outcome.out)
    assert (outcome.status, report["copy"], report["delete"]) == (1, TREE[1:], [])
    assert [row["uri"] for row in report["failed"]] == [f"{root}/d/a.txt"]
    assert held(f"{root}/out") == sorted(["extra", *TREE[1:]])


def test_a_folder_that_may_not_be_listed_is_one_failure(cli, tmp_path):
    source, rest = tmp_path / "d", ["a", "sub/b"]
    for name in ("d/sub/shut/c", "d/saved_model.pb", "synced/sub/shut/c", *(f"d/{name}" for name in rest)):
        put(tmp_path / name)
    (source / "empty").mkdir()
    with denying(str(source), ("list_page",), "/d/sub/shut/"):
        for words in (
            ["cp", "-r", source, tmp_path / "copied"],
            ["sync", "--delete", source, tmp_path / "synced"],
        ):
            status, _, shown = cli.run(*words)
            assert (status, shown.count("shut/"), shown.count("Held back")) == (1, 2, 1), shown
        cli("sync", source, tmp_path / "spared", "--exclude", "shut")
        assert cli.run("du", source).out.split()[0] == "3"
        assert "shut" in cli.error("rm", "-r", source)
    assert held(tmp_path / "copied") == rest and (tmp_path / "copied/empty").is_dir()
    assert held(tmp_path / "synced") == [*rest, "sub/shut/c"]
    assert held(tmp_path / "spared") == ["a", "saved_model.pb", "sub/b"]
    assert held(source) == ["sub/shut/c"]


@pytest.mark.parametrize("command", ["cp", "mv"])
def test_two_sources_never_share_a_target(cli, root, command):
    put(f"{root}/a.txt", "second")
    assert "also goes to" in cli.error(command, f"{root}/d/a.txt", f"{root}/a.txt", f"{root}/out/")
    assert (fs.read_bytes(f"{root}/out/a.txt"), fs.read_bytes(f"{root}/a.txt")) == (b"a.txt", b"second")


def test_wildcards(cli, root):
    assert cli("ls", f"{root}/d/[st]*").split() == [f"{root}/d/sub/", f"{root}/d/tmp/"]
    assert cli("ls", f"{root}/d/tmp", f"{root}/d/a.txt").split() == [f"{root}/d/tmp/e.txt", f"{root}/d/a.txt"]
    assert cli("cat", f"{root}/d/**/*.log") == "b.logsub/deep/d.log"
    cli("cp", f"{root}/d/**/*.txt", f"{root}/out/")
    assert held(f"{root}/out") == ["a.txt", "c.txt", "e.txt"]
    assert "Nothing has this name or matches it" in cli.error("rm", f"{root}/d/*.none")
    cli("rm", "-r", f"{root}/d/s*/**")
    assert held(f"{root}/d") == ["a.txt", "b.log", "tmp/e.txt"]


def test_a_name_that_exists_is_no_pattern(cli, root):
    for name in ("f[1]", "f1", "run[1]/a", "run1/a", "run1/b", "m1"):
        put(f"{root}/x/{name}")
    ferry.save(f"{root}/x/m[1]", {"w": 1})
    cli.error("rm", f"{root}/x/run[1]/b")
    cli("rm", f"{root}/x/f[1]", f"{root}/x/run[1]/*", f"{root}/x/m[1]")
    assert held(f"{root}/x") == ["f1", "m1", "run1/a", "run1/b"]


def test_removal_never_goes_through_a_link(cli, tmp_path):
    for name in ("d/own.tmp", "elsewhere/kept.tmp"):
        put(tmp_path / name)
    os.symlink("../elsewhere", tmp_path / "d/link")
    os.symlink("nowhere", tmp_path / "d/dangling")
    cli("rm", tmp_path / "d/**/*.tmp", tmp_path / "d/dangling")
    cli("rm", "-r", tmp_path / "d", "--include", "*.tmp")
    assert "is a link" in cli.error("rm", "-r", f"{tmp_path}/d/*/", "--include", "*.tmp")
    assert "is a link" in cli.error("mv", f"{tmp_path}/d/*/", tmp_path / "out", "--include", "*.tmp")
    assert os.listdir(tmp_path / "d") == ["link"]
    cli("rm", "-r", tmp_path / "d", "--include", "link")
    assert (os.listdir(tmp_path / "d"), os.listdir(tmp_path / "elsewhere")) == ([], ["kept.tmp"])


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        ("--include *.txt", ["a.txt", "sub/c.txt", "tmp/e.txt"]),
        ("--include *.txt --exclude tmp/ --exclude a.*", ["sub/c.txt"]),
        ("--exclude deep", ["a.txt", "b.log", "sub/c.txt", "tmp/e.txt"]),
        ("--include sub/deep --include **/a.txt", ["a.txt", "sub/deep/d.log"]),
        ("--exclude ROOT/d/sub", ["a.txt", "b.log", "tmp/e.txt"]),
        ("--include d*", ["sub/deep/d.log"]),
    ],
)
def test_every_command_filters_alike(cli, root, flags, chosen):
    flags, source = flags.replace("ROOT", root).split(), f"{root}/d"
    rest = [name for name in TREE if name not in chosen]
    assert [name for name in cli("ls", "-r", source, *flags).split() if name[-1] != "/"] == chosen
    assert cli.json("du", "--json", source, *flags)[0]["size"] == len("".join(chosen))
    cli("cp", "-r", source, f"{root}/copied", *flags)
    assert cli.json("sync", "--json", source, f"{root}/synced", *flags)["copy"] == chosen
    assert cli.json("sync", "--json", source, f"{root}/synced", *flags)["unchanged"] == len(chosen)
    cli("mv", source, f"{root}/moved", *flags)
    assert [held(f"{root}/{name}") for name in ("copied", "synced", "moved", "d")] == [*[chosen] * 3, rest]
    for words in (["rm", "-r", source], ["sync", "--delete", f"{root}/empty", source]):
        fs.makedirs(f"{root}/empty", exist_ok=True)
        fs.copytree(f"{root}/copied", source)
        cli(*words, *flags)
        assert held(source) == rest


def test_an_excluded_match_is_spared(cli, root):
    cli("rm", "-r", f"{root}/d/*", "--exclude", "sub", "--exclude", "*.log")
    assert held(f"{root}/d") == ["b.log", "sub/c.txt", "sub/deep/d.log"]


@pytest.mark.parametrize(
    ("name", "excluded"),
    [
        ("d/**/*.log", "sub"),
        ("d/**/*.log", "deep/"),
        ("d/**/*.log", "ROOT/d/sub"),
        ("d/*", "sub/deep/d.log"),
        ("d/**", "sub/deep"),
        ("d", "d/sub/deep"),
    ],
)
def test_an_exclusion_holds_from_any_folder_on_the_way(cli, root, name, excluded):
    cli("rm", "-r", f"{root}/{name}", "--exclude", excluded.replace("ROOT", root))
    assert [name for name in held(f"{root}/d") if name.endswith(".log")] == ["sub/deep/d.log"]


def test_sync_filters_only_what_is_inside(cli, root):
    cli("sync", f"{root}/d", f"{root}/out", "--exclude", "d*")
    assert held(f"{root}/out") == [name for name in TREE if "deep" not in name]


def test_a_filter_does_not_empty_a_root(cli):
    with fs.register("own", MemoryBackend):
        put("own://bucket/f")
        assert "is a root" in cli.error("rm", "-r", "own://", "--exclude", "other")
        assert fs.exists("own://bucket/f")


def test_mv_crosses_stores(cli, root, gcs_folder):
    cli("mv", f"{root}/d/a.txt", f"{root}/d/renamed")
    cli("mv", f"{root}/d/renamed", f"{root}/d/sub", f"{gcs_folder}/")
    assert held(gcs_folder) == ["renamed", "sub/c.txt", "sub/deep/d.log"]
    assert held(f"{root}/d") == ["b.log", "tmp/e.txt"]


def test_mv_never_puts_a_link_over_its_own_file(cli, tmp_path):
    put(tmp_path / "file")
    os.symlink("file", tmp_path / "link")
    assert "is a link to" in cli.error("mv", tmp_path / "link", tmp_path / "file")
    assert fs.read_bytes(tmp_path / "file") == b"x"


def test_mv_takes_a_checkpoint_and_never_loses_it(cli, root):
    ferry.save(f"{root}/c/m", {"w": np.arange(3)})
    for itself in ("c/m", "c", "c/m.index"):
        cli.error("mv", f"{root}/c/m", f"{root}/{itself}")
    size = sum(entry.size for _, entry in files(f"{root}/c"))
    assert cli("du", f"{root}/c/m").split() == [str(size), f"{root}/c/m"]
    cli("mv", f"{root}/c/m", f"{root}/out/")
    assert (held(f"{root}/c"), ferry.load(f"{root}/out/m")["w"].tolist()) == ([], [0, 1, 2])


def test_an_index_is_copied_only_after_its_data(cli, root):
    for name in ("m.index", "m.shard", "n.index", "n.shard"):
        put(f"{root}/c/{name}")
    with denying(root, ("create", "copy"), "m.shard"):
        outcome = cli.run("cp", f"{root}/c/*", f"{root}/out/")
    assert "Held back" in outcome.err and "warning" not in outcome.err
    assert held(f"{root}/out") == ["n.index", "n.shard"]


def test_du_and_stat(cli, root):
    rows = cli.json("du", "--json", "--depth", 1, f"{root}/d")
    assert [(row["uri"].removeprefix(root), row["size"], row["files"]) for row in rows] == [
        ("/d/sub/", 23, 2),
        ("/d/tmp/", 9, 1),
        ("/d", 42, 5),
    ]
    assert cli("du", "-H", f"{root}/d/a.txt").split()[:2] == ["5", "bytes"]
    file, folder = cli.json("stat", "--json", f"{root}/d/a.txt", f"{root}/d")
    assert (file["size"], file["version"], folder["is_dir"]) == (5, fs.stat(f"{root}/d/a.txt").version, True)


def test_stat_shows_details(cli, gcs_folder):
    details = fs.Details(content_type="text/csv", metadata={"run_id": "7"})
    fs.write_bytes(f"{gcs_folder}/f", b"123456789", details=details)
    lines = [" ".join(line.split()) for line in cli("stat", f"{gcs_folder}/f").splitlines()]
    assert {"type: file", "crc32c: e3069283", "content type: text/csv", "metadata run_id: 7"} <= set(lines)


def test_a_dash_is_standard_input_or_output(cli, tmp_path, gcs_folder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"piped\r\n")))
    assert "no name of its own" in cli.error("cp", "-", f"{gcs_folder}/")
    cli("cp", "-", f"{gcs_folder}/f")
    sys.stdin.seek(0)
    assert cli("cp", f"{gcs_folder}/f", "-") * 2 == cli("cat", "-", f"{gcs_folder}/f") == "piped\r\n" * 2
    assert os.listdir() == []
    put("-", "stored")
    assert "named '-'" in cli.run("cp", "-", "copy").err and fs.read_bytes("copy") == b"stored"


def test_a_download_is_named_without_its_query(cli, tmp_path):
    uri = "https://127.0.0.1/config.json?download=true&next=/a"
    with fs.register("https", MemoryBackend):
        put(uri)
        report = cli("cp", "--json", uri, f"{tmp_path}/")
    assert os.listdir(tmp_path) == ["config.json"] and "download=" not in report


def test_a_hub_repository_is_a_folder_and_never_a_prefix(cli):
    with fs.register("hf", MemoryBackend):
        for repository in ("hf://owner/model", "hf://datasets/owner/set.pt@main"):
            ferry.save(f"{repository}/model.safetensors", {"w": np.ones(2)})
            with inject_faults("hf") as log:
                assert "float64[2]" in cli("inspect", repository)
            assert all(f"hf://{path}/".startswith(f"{repository}/") for _, path in log), log


def test_verify_reports_as_json(cli, tmp_path):
    ferry.save(tmp_path / "m", {"w": np.ones(2)})
    assert cli.json("verify", "--json", tmp_path / "m") == {
        "uri": f"{tmp_path}/m",
        "ok": True,
        "checksums": True,
    }
    put(next(tmp_path.glob("m.data*")), "x" * 16)
    outcome = cli.run("verify", "--json", tmp_path / "m")
    assert (outcome.status, json.loads(outcome.out)["ok"]) == (1, False)


def test_bash_completes_commands_flags_and_paths(cli, tmp_path):
    put(tmp_path / "my file")
    script = (
        cli("completion", "bash")
        + """
        try() { COMP_WORDS=(tensorferry "$@"); COMP_CWORD=$#; _shtab_tensorferry; echo "${COMPREPLY[*]}"; }
        try insp; try cp --ex; try cp a b my; try completion z
    """
    )
    shown = subprocess.check_output(["bash"], input=script, cwd=tmp_path, text=True)
    assert shown.splitlines() == ["inspect", "--exclude", "my file", "zsh"]
