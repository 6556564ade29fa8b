"""`wait=False`: the snapshot, failures, exit and fork."""

import contextlib
import threading
import time
import tracemalloc

import pytest

import tensorferry as ferry
from filesystems.testing import inject_faults
from tests.checkpoint.manager.helpers import finish, number_in, resumed, start, state, steps_in

pytestmark = pytest.mark.filterwarnings("error")


@contextlib.contextmanager
def held(folder):
    """A store that answers nothing until the event is set."""
    released = threading.Event()
    with inject_faults(folder, before=lambda call: released.wait(60)) as log:
        try:
            yield released, log
        finally:
            released.set()


def full_disk(call):
    if call.operation == "commit":
        raise OSError(28, "No space left on device")


def test_the_call_needs_no_storage_and_the_state_may_then_change(memory):
    live, metadata = state(1), {"seen": [1]}
    with ferry.CheckpointManager(memory) as run, held(memory) as (released, log):
        run.save(1, live, metadata=metadata, wait=False)
        assert len(log) <= 1
        live["a"][:], live["b"] = -1, None
        metadata["seen"].append(2)
        released.set()
        restored = run.restore()
    assert (number_in(restored.state), restored.metadata) == (1, {"seen": [1]})


def test_a_second_save_waits_for_the_first(memory):
    with ferry.CheckpointManager(memory) as run, held(memory) as (released, _):
        run.save(1, state(1), wait=False)
        threading.Timer(0.1, released.set).start()
        run.save(2, state(2), wait=False)
        assert released.is_set() and 1 in steps_in(memory)
    assert steps_in(memory) == [1, 2]


def test_only_one_snapshot_is_held_at_a_time(tmp_path):
    live = state(1, size=1 << 20)
    with ferry.CheckpointManager(tmp_path, keep=1) as run:
        run.save(0, live)
        tracemalloc.start()
        for step in (1, 2, 3):
            run.save(step, live, wait=False)
        run.wait()
        now, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert now < 0.5 * live["a"].nbytes < live["a"].nbytes <= peak < 1.5 * live["a"].nbytes


def poll(run):
    for _ in range(6000):
        run.steps()
        time.sleep(0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda run: run.wait(),
        lambda run: run.save(3, state(3), wait=False),
        lambda run: run.restore(),
        lambda run: run.close(),
        poll,
    ],
    ids=["wait", "save", "restore", "close", "steps"],
)
def test_a_failure_is_raised_once_by_the_next_call(memory, call):
    with ferry.CheckpointManager(memory) as run:
        with inject_faults(memory, before=full_disk):
            run.save(2, state(2), wait=False)
            with pytest.raises(OSError, match="No space") as caught:
                call(run)
        assert "step 2" in caught.value.__notes__[-1]
        run.wait()
    assert steps_in(memory) == []


def test_a_run_goes_on_after_a_failure(memory):
    with ferry.CheckpointManager(memory) as run:
        with inject_faults(memory, before=full_disk), pytest.raises(OSError, match="No space"):
            run.save(1, state(1))
        run.save(1, state(2), wait=False)
    assert resumed(memory) == (1, 2)


def test_an_error_in_the_loop_still_waits_for_the_save(memory):
    with pytest.raises(ZeroDivisionError), ferry.CheckpointManager(memory) as run:
        run.save(1, state(1), wait=False)
        raise ZeroDivisionError
    assert resumed(memory) == (1, 1)


def test_a_save_from_a_signal_handler_during_a_save_is_refused_not_deadlocked(memory):
    with ferry.CheckpointManager(memory) as run:
        with (
            inject_faults(memory, before=lambda call: run.save(2, state(2))),
            pytest.raises(RuntimeError, match="signal handler"),
        ):
            run.save(1, state(1))
        run.save(1, state(1))


PRELUDE = """
import atexit, multiprocessing, os, signal, sys, time
atexit.register(print, "an earlier exit handler ran")
import tensorferry as ferry
from filesystems.testing.faults import inject_faults
from tests.checkpoint.manager.helpers import state

def slowly(call):
    if call.operation == "commit" and ".data" in call.path:
        time.sleep(0.3)
        if "fail" in sys.argv:
            raise PermissionError("The store says no")

faults = inject_faults("file", before=slowly)
faults.__enter__()

def save(step=1):
    ferry.CheckpointManager(sys.argv[1]).save(step, state(step), wait=False)
"""
ENDINGS = {
    "the end of the script": "save()",
    "an exit handler": "atexit.register(save); ferry.CheckpointManager",
    "a forked worker": """
worker = multiprocessing.get_context("fork").Process(target=save)
worker.start()
worker.join()
sys.exit(worker.exitcode)""",
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.slow
def test_exit_waits_for_the_save_and_a_failure_then_is_loud(tmp_path, ending):
    good, bad = (start(PRELUDE + ENDINGS[ending], tmp_path / word, word) for word in ("succeed", "fail"))
    assert finish(good) == (0, "an earlier exit handler ran\n", "")
    assert resumed(tmp_path / "succeed") == (1, 1) and (tmp_path / "succeed" / "checkpoint").exists()
    status, out, err = finish(bad)
    assert (status, out) == (1, "an earlier exit handler ran\n")
    assert "was not saved" in err and "The store says no" in err and "step 1" in err


LAST_WORDS = """
import atexit, sys
import tensorferry as ferry
from tests.checkpoint.manager.helpers import state
atexit.register(ferry.CheckpointManager(sys.argv[1]).save, 1, state(1))
"""


def test_an_exit_handler_may_be_the_first_to_use_s3(moto_folder):
    assert finish(start(LAST_WORDS, moto_folder)) == (0, "", "")
    assert resumed(moto_folder) == (1, 1)


FORK = """
run = ferry.CheckpointManager(sys.argv[1])
run.save(1, state(1), wait=False)
if not (child := os.fork()):
    signal.alarm(60)
    faults.__exit__(None, None, None)  # The parent's save may have held its lock.
    run.wait()
    while not run.steps():
        time.sleep(0.01)
    run.save(2, state(2), wait=False)
    sys.exit()
run.close()
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_a_forked_child_neither_waits_for_its_parents_save_nor_spoils_it(tmp_path):
    status, _, err = finish(start(PRELUDE + FORK, tmp_path))
    assert status == 0, err
    assert [number_in(ferry.CheckpointManager(tmp_path).restore(step).state) for step in (1, 2)] == [1, 2]
