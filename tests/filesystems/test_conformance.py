"""The bundled backends pass the suite, and backends with one flaw each fail it."""

import contextlib
import dataclasses

import pytest

import filesystems as fs
from examples.sqlite_plugin.filesystems_sqlite import SqliteBackend
from filesystems.ops import Guarantee, Page
from filesystems.testing import BackendTests, inject_faults, random_faults
from filesystems.testing.suite import CHECKS, ContractError, run_check
from filesystems_memory import MemoryBackend
from tests.filesystems.faulty_backends import FAULTS, Sound
from tests.support import gcs


class TestBundled(BackendTests):
    """The emulated bucket takes the suite over TLS, in `http/test_conformance.py`."""

    longest_page = 1000

    @pytest.fixture(params=["local", "memory", *["gcs"] * gcs.is_external()])
    def root(self, request):
        return request.getfixturevalue(f"{request.param}_folder")


class TestWithPassingFaultsAndShortReads(BackendTests):
    longest_page = 100

    @pytest.fixture
    def root(self, memory_folder):
        with inject_faults("memory", before=random_faults(seed=1, rate=0.01), longest_read=100_003):
            yield memory_folder


class PromisesNothing(MemoryBackend):
    guarantees = Guarantee.NONE


class Pages(MemoryBackend):
    def list_page(self, path, token):
        rows, start = super().list_page(path, None).entries, int(token or 0)
        if start and not token.startswith("0"):
            return Page([], "0" + token)
        return Page(rows[start : start + 400], str(start + 400) if start + 400 < len(rows) else None)


class TestSoundVariants(BackendTests):
    longest_page = 1000

    @pytest.fixture(params=[PromisesNothing, Pages])
    def root(self, request):
        with fs.register("sound", request.param):
            yield "sound://root"


class TestEveryAbility(BackendTests):
    """The backend that each faulty one differs from."""

    @pytest.fixture
    def root(self):
        with fs.register("sound", Sound):
            yield "sound://root"


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_and_its_contract_named(name):
    backend, check, says, severity = FAULTS[name]
    with fs.register("faulty", backend), pytest.raises(ContractError) as caught:
        run_check(check, "faulty://root")
    assert (says in caught.value.found, caught.value.severity) == (True, severity), caught.value
    assert CHECKS[check].__doc__ in str(caught.value)


def test_each_check_catches_a_fault():
    """A signed URL needs a server, so its fault is among the tests of the buckets."""
    assert CHECKS.keys() - {fault.check for fault in FAULTS.values()} == {"signed_url"}
    assert len(FAULTS) >= 40


def test_a_quirk_does_not_hide_a_danger_in_the_same_check():
    class Both(FAULTS["deletes_quietly"].backend, FAULTS["rename_removes_the_target_first"].backend):
        pass

    with fs.register("faulty", Both), pytest.raises(ContractError, match=r"Danger: .* target of a failed"):
        run_check("missing_file", "faulty://root")


@pytest.mark.parametrize("order", [int, str])
def test_a_store_that_refuses_small_parts_is_judged_on_real_ones(order):
    class Strict(Sound):
        def join(self, parts):
            if any(len(parts[index]) < self.tuning.min_part for index in sorted(parts)[:-1]):
                raise OSError("EntityTooSmall")
            return b"".join(parts[index] for index in sorted(parts, key=order))

    outcome = pytest.raises(ContractError, match="the order") if order is str else contextlib.nullcontext()
    with fs.register("strict", Strict), outcome:
        assert run_check("parts", "strict://root") is None


@pytest.mark.slow
def test_a_fault_that_needs_many_parts_is_caught_though_they_are_large():
    class JoinsOnly32(Sound):
        tuning = dataclasses.replace(Sound.tuning, min_part=(1 << 20) + 1)

        def join(self, parts):
            return b"".join(parts[index] for index in sorted(parts)[:32])

    with fs.register("faulty", JoinsOnly32), pytest.raises(ContractError, match="a file of 34 parts"):
        run_check("parts", "faulty://root")


@pytest.mark.slow
def test_the_example_plugin_conforms(tmp_path, monkeypatch):
    monkeypatch.setattr(SqliteBackend, "tuning", Sound.tuning, raising=False)  # For small "large" files.
    with fs.register("sqlite", SqliteBackend):
        fs.configure("sqlite", database=str(tmp_path / "files.sqlite"))
        try:
            for name in CHECKS:  # It has no pages, and a thousand of its writes take seconds.
                run_check(name, "sqlite://tests", **{"longest_page": 1} if name == "paging" else {})
        finally:
            fs.configure("sqlite")
