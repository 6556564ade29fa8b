"""Ctrl-C: a real SIGINT while the store is silent, and the files that an interrupted save leaves."""

import contextlib
import signal
import time

import pytest

import filesystems as fs
import tensorferry as ferry
from filesystems.testing import inject_faults
from tests.checkpoint.manager.helpers import DATA, fill, finish, resumed, start, state, steps_in

PRELUDE = """
import atexit, os, socket, sys, threading, time
import tensorferry as ferry
from filesystems.testing import inject_faults
from tests.checkpoint.manager.helpers import state

atexit.register(print, "other exit handlers ran")
run = ferry.CheckpointManager(sys.argv[1])
run.save(1, state(1))
run.close()
run = ferry.CheckpointManager(sys.argv[1])
silent, ends = threading.Event(), socket.socketpair()

def fall_silent(call):
    if not silent.is_set() and call.operation == "commit" and sys.argv[2] in call.path:
        silent.set()
        print("silent", flush=True)
    if silent.is_set():
        if "recovers" in sys.argv:
            sys.stdin.readline()
        else:
            ends[0].recv(1)  # Like a socket's, this wait knows nothing of cancellation.

faults = inject_faults("file", before=fall_silent)
faults.__enter__()

def save(wait=False):
    run.save(2, state(2), wait=wait)
"""
BACKGROUND = "Waiting for the background save of step 2"
# The program, the file at which the store falls silent, and what the first press must bring up.
PROGRAMS = {
    "a blocking save": (
        "with run: save(wait=True)",
        ".data",
        "Waiting for the clean-up of the aborted write",
    ),
    "the training loop": ("with run: save(); time.sleep(60)", ".data", BACKGROUND),
    "wait": ("with run: save(); run.wait()", ".data", BACKGROUND),
    "close": ("with run: save()", ".data", BACKGROUND),
    "a loop with no close": ("save(); time.sleep(60)", ".data", BACKGROUND),
    "a loop that catches it": (
        "try: save(); time.sleep(60)\nexcept KeyboardInterrupt: pass",
        ".data",
        BACKGROUND,
    ),
    "a save in the handler": (
        "with run:\n try: save(); time.sleep(60)\n except KeyboardInterrupt: run.save(3, state(3))",
        ".data",
        BACKGROUND,
    ),
    "exit": ("save()", ".data", BACKGROUND),
    "the clean-up": (
        "with run: save(); time.sleep(60)",
        "/checkpoint",
        "Waiting for the clean-up and the state",
    ),
}


@contextlib.contextmanager
def after_one_press(program, *arguments):
    """The process, and the line in which it says what it waits for."""
    with start(PRELUDE + program, *arguments) as process:
        try:
            assert process.stdout.readline() == "silent\n"
            time.sleep(0.3)  # Let the main thread reach its own wait.
            process.send_signal(signal.SIGINT)
            yield process, next((line for line in process.stderr if "Waiting for" in line), "")
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize("where", PROGRAMS)
def test_the_first_press_says_what_is_awaited_and_the_second_ends_the_process(tmp_path, where):
    program, silent_at, words = PROGRAMS[where]
    with after_one_press(program, tmp_path, silent_at) as (process, notice):
        assert words in notice and str(tmp_path) in notice and process.poll() is None
        process.send_signal(signal.SIGINT)
        assert process.wait(2) in (-signal.SIGINT, 128 + signal.SIGINT)
        assert process.stdout.read() == "other exit handlers ran\n"
        assert ("gave up on the background save of step 2" in process.stderr.read()) == (words == BACKGROUND)
    assert resumed(tmp_path) == ((1, 1) if silent_at == ".data" else (2, 2))
    assert ferry.load(tmp_path)["a"][0] == resumed(tmp_path)[0]


@pytest.mark.parametrize("where", ["the training loop", "exit"])
@pytest.mark.slow
def test_one_press_loses_no_save(tmp_path, where):
    with after_one_press(PROGRAMS[where][0], tmp_path, ".data", "recovers") as (process, notice):
        assert BACKGROUND in notice
        status, _, _ = finish(process)  # This closes its input, and so lets the store answer.
    assert (status, resumed(tmp_path)) == (0 if where == "exit" else -signal.SIGINT, (2, 2))


def interrupt_at_the_index(run, folder, step):
    def interrupt(call):
        if call.operation == "commit" and call.path.endswith(".index"):
            raise KeyboardInterrupt

    with inject_faults(folder, before=interrupt), pytest.raises(KeyboardInterrupt):
        run.save(step, state(step))


def shards_in(folder):
    return [name.partition(".")[0] for name in fs.listdir(folder) if ".data-" in name]


def test_the_next_save_removes_what_an_interrupted_one_left(memory):
    with ferry.CheckpointManager(memory) as run:
        interrupt_at_the_index(run, memory, 1)
        assert shards_in(memory) == ["ckpt-1"]
        run.save(2, state(2))
    assert (shards_in(memory), steps_in(memory)) == (["ckpt-2"], [2])


def test_so_does_another_job_that_saves_the_same_step(memory):
    for _ in range(3):
        with ferry.CheckpointManager(memory) as run:
            interrupt_at_the_index(run, memory, 1)
    fill(memory, [1])
    assert (shards_in(memory), resumed(memory)) == (["ckpt-1"], (1, 1))


def test_another_job_waits_out_the_grace_period_for_any_other_step(memory):
    with ferry.CheckpointManager(memory) as run:
        interrupt_at_the_index(run, memory, 1)
    fill(memory, [2])
    assert fs.exists(f"{memory}/ckpt-1{DATA}")
    fill(memory, [3], grace=0)
    assert shards_in(memory) == ["ckpt-2", "ckpt-3"]
