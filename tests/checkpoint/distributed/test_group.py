"""The protocol, with threads for processes and a dict for the store."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.distributed.group import TIMEOUT_VARIABLE, Group, PeerError, current_group
from tensorferry.checkpoint.distributed.plan import Offer, Plan


class DictStore:
    size = 3

    def __init__(self, rank, keys):
        self.rank = rank
        self.put, self.peek, self.delete = keys.__setitem__, keys.get, keys.pop


def in_each(work, keys=None, ranks=range(3), timeout=30):
    """What `work(group)` returns or raises in each process."""
    keys = {} if keys is None else keys
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(work, Group(DictStore(rank, keys), "topic", timeout)) for rank in ranks]
    return [future.exception() or future.result() for future in futures]


def test_a_single_process():
    group = current_group()
    assert (group.rank, group.size, group.all_gather((1, {2: 3}))) == (0, 1, [[1, {"2": 3}]])


def test_rounds_stay_in_step_and_leave_no_values_behind():
    keys = {}
    expected = [[[number, rank] for rank in range(3)] for number in range(20)]
    assert (
        in_each(lambda group: [group.all_gather([n, group.rank]) for n in range(20)], keys) == [expected] * 3
    )
    assert len(keys) < 10


@pytest.mark.parametrize("slow", [0, 2])
@pytest.mark.slow
def test_work_may_take_longer_than_the_timeout(slow):
    def work(group):
        return group.share(lambda: time.sleep(2 if group.rank == slow else 0))

    assert in_each(work, timeout=1) == [[None] * 3] * 3


def test_a_failure_reaches_all_and_the_group_goes_on():
    def work(group):
        with pytest.raises(ZeroDivisionError if group.rank == 1 else PeerError, match="division"):
            group.share(lambda: 1 / (group.rank - 1))
        return group.all_gather(group.rank)

    assert in_each(work) == [[0, 1, 2]] * 3


@pytest.mark.parametrize("absent", [0, 1])
@pytest.mark.slow
def test_an_absent_process_is_named_and_a_restart_ignores_what_was_left(absent):
    def work(group):
        with pytest.raises(TimeoutError, match=f"Process {absent} of 3.*'topic'"):
            group.all_gather("stale")
        with pytest.raises(ConnectionError, match="out of step"):
            group.all_gather("stale")

    keys = {}
    assert in_each(work, keys, {0, 1, 2} - {absent}, timeout=1) == [None, None]
    assert in_each(lambda group: group.all_gather("fresh"), keys) == [["fresh"] * 3] * 3


@pytest.mark.parametrize("text", ["soon", "0", "nan"])
def test_a_bad_timeout_is_named(monkeypatch, text):
    monkeypatch.setenv(TIMEOUT_VARIABLE, text)
    with pytest.raises(ValueError, match=TIMEOUT_VARIABLE):
        Group(DictStore(0, {}), "")


@pytest.mark.parametrize("extents", [[], [(0, 2)], [(0, 3), (2, 4)], [(0, 4), (0, 2), (2, 4)]])
def test_shards_must_make_up_the_tensor(extents):
    offers = [
        [Offer.of(Slice("w", np.ones(stop - start), (((start, stop),), (4,))))] for start, stop in extents
    ]
    with pytest.raises(ValueError, match="'w' leave a gap or overlap"):
        Plan(offers, ["w"])
