"""`python -m tests.trust.capped CALL PATH ...`: make each call under a cap on memory and CPU time.

It prints each outcome as a line of JSON. A call that overruns its time kills the process.
"""

import json
import resource
import sys
import time

import tensorferry as ferry
from fuzz import memory
from tensorferry.cli import reports
from tensorferry.savedmodel import open_saved_model

_MOST_MEMORY = 384 << 20
_MOST_CPU_SECONDS = 10
_CALLS = {
    "load": lambda path: list(ferry.load(path)),
    "weights": lambda path: list(ferry.load(path, weights_only=True)),
    "inspect": lambda path: list(reports.of_model(open_saved_model(path))["signatures"]),
}


def main(arguments):
    memory.allow_only(_MOST_MEMORY)
    for call, path in zip(arguments[::2], arguments[1::2], strict=True):
        deadline = int(time.process_time()) + 1 + _MOST_CPU_SECONDS
        resource.setrlimit(resource.RLIMIT_CPU, (deadline, resource.RLIM_INFINITY))
        try:
            outcome = f"gives {_CALLS[call](path)}"
        except Exception as error:
            outcome = "ran out of memory" if memory.ran_out(error) else f"{type(error).__name__}: {error}"
        print(json.dumps([path, outcome[:500]]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
