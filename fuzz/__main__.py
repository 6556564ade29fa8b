"""`python -m fuzz [--seconds N] [TARGET ...]`: each target in turn, in a process of its own.

Inputs that reach new code, and those that fail, are kept under `.fuzz/`. `--replay FILE` runs one again.
"""

import argparse
import contextlib
import random
import subprocess
import sys
from pathlib import Path

import atheris
from google.protobuf.message import DecodeError

from fuzz import memory

_WORK = Path(".fuzz")
_MOST_INPUT_BYTES = 8 << 10
_MOST_MEMORY = 256 << 20
_MOST_SECONDS_AN_INPUT = 20


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help="all by default")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--replay", type=Path, help="an input for the one target named")
    given = parser.parse_args()
    fuzzes_here = len(given.targets) == 1 and not given.replay
    with atheris.instrument_imports(include=["tensorferry"]) if fuzzes_here else contextlib.nullcontext():
        from fuzz.targets import TARGETS

        if unknown := set(given.targets) - TARGETS.keys():
            parser.error(f"no target {sorted(unknown)}; there are {list(TARGETS)}")
        if fuzzes_here:  # Its seeds bring in the modules that are imported on first use.
            _plant_seeds(given.targets[0], TARGETS[given.targets[0]])
    if fuzzes_here:
        _fuzz(given.targets[0], TARGETS[given.targets[0]], given.seconds)
    elif given.replay:
        if len(given.targets) != 1:
            parser.error("--replay needs one target")
        memory.allow_only(_MOST_MEMORY)
        print("accepted" if TARGETS[given.targets[0]].accepts(given.replay.read_bytes()) else "refused")
    else:
        command = [sys.executable, "-m", "fuzz", f"--seconds={given.seconds}"]
        if failed := [name for name in given.targets or TARGETS if subprocess.call([*command, name])]:
            sys.exit(f"Findings in {', '.join(failed)}: their inputs are in {_WORK}/")


def _plant_seeds(name, target):
    (_WORK / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        assert target.accepts(seed)
        (_WORK / name / f"seed-{number}").write_bytes(seed)


def _fuzz(name, target, seconds):
    from fuzz.mutation import mutate

    def mutated(data, most_bytes, seed):
        rng = random.Random(seed)
        if target.message and rng.random() < 0.9:
            with contextlib.suppress(DecodeError, TypeError, ValueError):
                mutate(message := target.message.FromString(data), rng)
                return message.SerializeToString()[:most_bytes]
        return atheris.Mutate(data, most_bytes)

    def run(data):
        target.accepts(data)

    options = {
        "max_total_time": seconds,
        "max_len": _MOST_INPUT_BYTES,
        "timeout": _MOST_SECONDS_AN_INPUT,
        "artifact_prefix": f"{_WORK}/{name}-",
        "verbosity": 0,
        "print_final_stats": 1,
    }
    print(f"Fuzzing {name} for {seconds} s", flush=True)
    flags = [f"-{option}={value}" for option, value in options.items()]
    atheris.Setup([name, str(_WORK / name), *flags], run, custom_mutator=mutated)
    memory.allow_only(_MOST_MEMORY)
    atheris.Fuzz()


main()
