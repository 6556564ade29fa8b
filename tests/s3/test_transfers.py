"""What we write, Amazon's client reads, and the other way round."""

import random
import subprocess
import sys

import pytest

import filesystems as fs
from filesystems.ops import crc32c

MIB = 1 << 20


@pytest.mark.parametrize("size", [0, 10, MIB + 1, 17 * MIB])
def test_round_trip(s3_folder, size):
    data = random.Random(size).randbytes(size)
    version = fs.write_bytes(f"{s3_folder}/f", data, expect=fs.ABSENT)
    assert fs.read_bytes(f"{s3_folder}/f") == data
    assert fs.stat(f"{s3_folder}/f").version == version
    fs.copy(f"{s3_folder}/f", f"{s3_folder}/g")
    fs.copy(f"{s3_folder}/f", f"{s3_folder}/h", expect=fs.ABSENT)
    assert fs.read_bytes(f"{s3_folder}/h") == data
    assert fs.stat(f"{s3_folder}/f").crc32c == crc32c(data)
    assert fs.listdir(s3_folder) == ["f", "g", "h"]
    fs.rmtree(s3_folder)


def test_a_child_process_finds_the_store_through_the_environment(s3_folder):
    script = "import sys, filesystems as fs; fs.write_bytes(sys.argv[1], b'from a child')"
    subprocess.run([sys.executable, "-c", script, f"{s3_folder}/f"], check=True)
    assert fs.read_bytes(f"{s3_folder}/f") == b"from a child"
