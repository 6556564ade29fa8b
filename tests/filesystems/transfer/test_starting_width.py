"""How many ranges a download starts with."""

import pytest

import filesystems as fs
from filesystems.layers import Layer
from filesystems.ops import MIB, Tuning
from filesystems.transfer import Download


@pytest.mark.parametrize(("widens", "ranges"), [(False, 2), (True, 4)])
def test_it_is_twice_the_streams_where_the_store_caps_each(memory_folder, configure, widens, ranges):
    class Tuned(Layer):
        tuning = Tuning(2, min_range=MIB, widens=widens)

    configure(memory_folder, layers=[Tuned])
    fs.write_bytes(f"{memory_folder}/f", bytes(8 * MIB))
    arrived = []
    with Download(f"{memory_folder}/f") as file:
        file.read_ranges([(0, memoryview(bytearray(8 * MIB)))], progress=arrived.append)
    assert arrived == [8 * MIB // ranges] * ranges
