"""The arithmetic that finds stragglers and chooses the width."""

import math

import pytest

from filesystems.transfer.stragglers import Peer, is_ready_to_judge, is_straggler, is_too_early, usual_seconds
from filesystems.transfer.width import Growth, SpeedLimit, ThrottleLimit


@pytest.mark.parametrize(
    ("peers", "usual"),
    [
        ([], math.inf),
        ([Peer(100, 2)], 2),
        ([Peer(100, 2), Peer(100), Peer(100)], math.inf),
        ([Peer(100, 1), Peer(100, 2), Peer(100, 90), Peer(100, 3)], 3),
        ([Peer(50, 2)], 4),
        ([Peer(800, 2)], 2),
        ([Peer(1, 0.01)] * 9, math.inf),
    ],
    ids=["alone", "one", "most in flight", "median", "smaller", "larger", "tiny"],
)
def test_the_usual_time(peers, usual):
    assert usual_seconds(100, peers) == usual


@pytest.mark.parametrize("others", [[], [24], [25], [24, 25, 100, 900]])
def test_it_is_too_early_exactly_while_there_is_no_usual_time(others):
    for finished in range(6):
        usual = usual_seconds(100, [*map(Peer, others), *[Peer(100, 1)] * finished])
        assert is_too_early(100, finished, sorted([100, *others])) == (usual == math.inf)


@pytest.mark.parametrize(
    ("usual", "age", "looked_for", "ready"),
    [
        (2, 3, 1, True),
        (2, 2.9, 1, False),
        (2, 3, 0.9, False),
        (0.01, 0.2, 0.2, False),
        (math.inf, 99, 9, False),
    ],
)
def test_a_request_is_judged_once_it_is_overdue(usual, age, looked_for, ready):
    assert is_ready_to_judge(usual, age, looked_for) == ready


@pytest.mark.parametrize(
    ("left", "speed", "straggles"),
    [(90, 1, True), (90, 30, False), (10, 20, False), (1, 0, True), (0, 0, True)],
    ids=["far slower", "a little slower", "nearly done", "stalled", "no reply"],
)
def test_what_straggles(left, speed, straggles):
    assert is_straggler(100, 1, left, speed) == straggles


def widths(limit, speed_of, seconds):
    """The streams in use, of 32, after each second on a link whose speed is `speed_of(streams)`."""
    found = []
    for _ in range(seconds):
        streams = min(limit.streams, 32)
        limit.sample(speed_of(streams), streams)
        found.append(min(limit.streams, 32))
    return found


@pytest.mark.parametrize("each", [85e6, 1e6, 100e3, 0])
def test_streams_that_do_not_starve_are_all_kept(each):
    assert set(widths(SpeedLimit(), lambda streams: streams * each, 20)) == {32}


@pytest.mark.parametrize(("speed", "streams"), [(1e6, 3), (2e6, 7), (20e3, 2)])
def test_a_thin_link_gets_few_streams_until_it_is_faster(speed, streams):
    limit = SpeedLimit()
    assert widths(limit, lambda _: speed, 20) == [32, 32] + [streams] * 18
    assert widths(limit, lambda streams: streams * 85e6, 1) == [32]


def test_slow_connections_all_return_and_then_stay():
    assert widths(SpeedLimit(), lambda streams: streams * 30e3, 20) == [32, 32, 3, 3, 3] + [32] * 15


def test_a_short_hitch_does_not_narrow():
    speeds = iter([1e5, 1e5, 1e9, 1e5, 1e5, 0, 1e5, 1e5])
    assert set(widths(SpeedLimit(), lambda _: next(speeds), 8)) == {32}


def test_a_link_is_crowded_while_slow_streams_fill_it():
    limit, found = SpeedLimit(), []
    for speed, streams in [(1e6, 3), (0.9e6, 1), (0.1e6, 1), (1e9, 32)]:
        limit.sample(speed, streams)
        found.append(limit.is_crowded)
    assert found == [True, True, False, False]


def test_throttling_halves_once_for_each_round_and_success_regrows():
    limit, found = ThrottleLimit(), []
    for began, now in [(0, 1), (0, 1), (0, 2), (2, 3), (4, 5), (6, 7), (8, 9)]:
        limit.throttled(32, began, now)
        found.append(limit.requests)
    assert found == [16, 16, 16, 8, 4, 2, 2]
    for _ in range(8):
        limit.succeeded()
    assert limit.requests == 4


@pytest.mark.parametrize(("link", "fewest", "most"), [(125e6, 32, 32), (1.25e9, 32, 64), (12.5e9, 147, 256)])
def test_a_transfer_widens_until_it_fills_the_link(link, fewest, most):
    growth, streams = Growth(32), 32
    for _ in range(10):
        streams += sum(growth.has_room(min(85e6, link / streams)) for _ in range(streams))
    assert fewest <= streams <= most
