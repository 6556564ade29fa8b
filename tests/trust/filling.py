"""`python -m tests.trust.filling FOLDER ERRNO SEED ROUNDS`: race writers and a reader in too little space.

With EFBIG there is no small disk, so a cap on file size stands in for one. It prints the outcomes as JSON.
"""

import errno
import json
import os
import random
import resource
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import filesystems as fs
import tensorferry as ferry
from tests.checkpoint.helpers import assert_same
from tests.trust.workload import content, tensors

DISK_BYTES = 4 << 20
_SIZES = (100, DISK_BYTES // 2, 3 * DISK_BYTES, DISK_BYTES // 5)
"""One for each round in turn. The first always fits, the third never, and the others depend on the rivals."""


def write(path, stamp, size):
    fs.write_bytes(path, content(stamp, size))


def stream(path, stamp, size):
    with fs.open(path, "wb") as file:
        file.write(content(stamp, size))


def append(path, stamp, size):
    with fs.open(path, "ab") as file:
        file.write(content(stamp, size))


def save(path, stamp, size):
    ferry.save(path, _numbers(stamp, size))


def copy(path, stamp, size):
    save(source := f"memory://{stamp}/a", stamp, size)
    try:
        ferry.copy(source, path)
    finally:
        fs.rmtree(f"memory://{stamp}")


def _numbers(stamp, size):
    return {name: array for name, array in tensors(stamp, size).items() if name != "text"}


def _load(path):
    found = ferry.load(path)
    assert_same(found, _numbers(*found["stamp"].tolist()))
    return found["stamp"].tolist()


def exercise(folder, change, name, new, code):
    """After one change the old state or the new one is there, as its outcome said, and nothing else."""
    path, old = f"{folder}/{name}", [1, 100]
    is_checkpoint = change in (save, copy)
    listed = os.listdir(folder)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_load if is_checkpoint else os.stat, path)
        try:
            change(path, *new)
        except OSError as error:
            assert error.errno == code and error.filename.startswith(folder), repr(error)
            assert sorted(os.listdir(folder)) == sorted(listed)
            new = None
        reading.result()
    if is_checkpoint:
        assert _load(path) == (new or old) and ferry.verify(path)
    else:
        before = content(*old) if change is append or not new else b""
        assert fs.read_bytes(path) == before + (content(*new) if new else b"")
    assert len(os.listdir(folder)) == len(listed)
    return f"{change.__name__} {name} {'done' if new else 'full'}"


CHANGES = [(write, "f"), (stream, "f"), (append, "f"), (save, "a"), (save, "a.safetensors"), (copy, "a")]


def main(top, code, seed, rounds):
    if code == errno.EFBIG:
        resource.setrlimit(resource.RLIMIT_FSIZE, (DISK_BYTES, DISK_BYTES))
    outcomes = Counter()
    for turn in range(rounds):
        for number, (change, name) in enumerate(CHANGES):
            (save if change in (save, copy) else write)(f"{top}/work/{number}/{name}", 1, 100)

        def run(number, turn=turn):
            rng = random.Random(f"{seed}/{turn}/{number}")
            new = [rng.getrandbits(32), _SIZES[turn % len(_SIZES)] + rng.randrange(10_000)]
            return exercise(f"{top}/work/{number}", *CHANGES[number], new, code)

        with ThreadPoolExecutor(len(CHANGES)) as pool:
            outcomes.update(pool.map(run, range(len(CHANGES))))
        fs.rmtree(f"{top}/work")
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
