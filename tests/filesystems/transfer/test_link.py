"""Whole transfers over a simulated network, with a clock that the test moves."""

import contextlib
import itertools
import threading
from dataclasses import dataclass

import pytest

from filesystems import cancellation
from filesystems.ops import MIB
from filesystems.transfer.link import Link

PART, STEP, LATENCY = 8 * MIB, 0.05, 0.04


@dataclass(eq=False)
class Request:
    number: int
    size: int
    done: float = 0
    dropped: bool = False

    def moved(self):
        return int(self.done)

    def drop(self):
        self.dropped = True


@contextlib.contextmanager
def followed(turn, request):
    turn.watch.follow(request)
    yield
    turn.watch.leave(request)


class Network:
    """`speed_of(request, in_flight)` is a request's speed at the moment."""

    def __init__(self, speed_of, *, resumes=False):
        self.now = self.traffic = self.drops = 0
        self.widths = []
        self.link = Link(resumes=resumes, clock=lambda: self.now)
        self._speed_of, self._resumes, self._numbers = speed_of, resumes, itertools.count(1)

    def transfer(self, parts):
        """Move the parts, 32 at a time at most. Return the seconds and the traffic, over the payload."""
        waiting, flying, began, self.traffic = [(PART, None)] * parts, {}, self.now, 0
        while waiting or flying:
            while waiting and len(flying) < 32 and self.link.has_room(waiting[0][0]):
                turn = self.link.begin(*waiting.pop(0))
                request, following = Request(next(self._numbers), turn.size), contextlib.ExitStack()
                following.enter_context(followed(turn, request))
                flying[request] = turn, following
            self.now += STEP
            self.widths.append(len(flying))
            for request, (turn, following) in list(flying.items()):
                if not request.dropped:
                    seconds = min(STEP, self.now - turn.began - LATENCY)
                    speed = self._speed_of(request, self.widths[-1])
                    request.done = min(request.done + speed * seconds, request.size)
                if request.dropped or request.done == request.size:
                    del flying[request]
                    following.close()
                    self.link.end(turn, succeeded=not request.dropped)
                    self.traffic += request.moved()
                if request.dropped:
                    self.drops += 1
                    waiting.insert(0, (request.size - request.moved() * self._resumes, turn))
            self.link.tick()
        return self.now - began, self.traffic / (parts * PART)


@pytest.mark.parametrize("resumes", [True, False], ids=["read", "write"])
@pytest.mark.parametrize("parts", [32, 320])
def test_one_slow_request_in_13_costs_little(resumes, parts):
    clean, _ = Network(lambda *_: 85e6).transfer(parts)
    network = Network(lambda request, _: 85e6 if request.number % 13 else 1e6, resumes=resumes)
    seconds, traffic = network.transfer(parts)
    assert seconds <= 3.001 * clean
    assert network.drops == (parts - 1) // 12
    assert traffic == 1 if resumes else 1 < traffic < 1.01


@pytest.mark.parametrize("speed", [85e6, 1e6, 200e3])
def test_a_uniform_link_repeats_nothing_even_after_it_was_fast(speed):
    network = Network(lambda request, _: 85e6 if request.number <= 32 else speed)
    network.transfer(32)
    network.transfer(40)
    assert (network.drops, network.widths[0]) == (0, 32)


def test_waste_stays_under_a_tenth_however_many_stall_at_their_end():
    def speed_of(request, _):
        return 20e3 if request.number % 3 == 0 and request.done > 0.9 * PART else 4e6

    network = Network(speed_of)
    assert 1.05 < network.transfer(32)[1] <= 1.1


def test_a_range_that_is_always_slow_is_given_up_only_three_times():
    network = Network(lambda request, _: 85e6 if request.number < 32 else 1e6, resumes=True)
    network.transfer(32)
    assert network.drops == 3


def test_a_thin_link_is_filled_by_few_streams():
    network = Network(lambda _, in_flight: 1e6 / in_flight)
    seconds, traffic = network.transfer(33)
    assert seconds < 1.03 * 33 * PART / 1e6
    assert traffic < 1.02
    assert (network.widths[0], max(network.widths[int(4 / STEP) :])) == (32, 3)


def test_a_stream_that_loses_to_others_on_a_full_link_is_left_alone():
    def speed_of(request, in_flight):
        return 1e6 if in_flight == 1 else 30e3 if request.number == 1 else 970e3 / (in_flight - 1)

    network = Network(speed_of)
    network.transfer(4)
    assert network.drops == 0


def test_a_pause_of_the_whole_process_is_not_held_against_a_request():
    network, request = Network(None), Request(1, PART)
    late, peer = network.link.begin(PART), network.link.begin(PART)
    with followed(peer, finished := Request(2, PART)):
        finished.done, network.now = PART, 0.1
    network.link.end(peer, succeeded=True)
    with followed(late, request):
        found = []
        for network.now in (0.5, 0.62):
            network.link.tick()
            found.append(request.dropped)
    assert found == [False, True]


def throttled_link():
    """A link with room for two requests, both in use."""
    network = Network(None)
    turns = [network.link.begin(0) for _ in range(3)]
    turns[0].watch.throttled = True
    network.link.end(turns[0], succeeded=False)
    assert not network.link.has_room(0)
    return network


def test_cancelling_ends_the_wait_for_a_turn():
    scope, link = cancellation.Scope(), throttled_link().link
    threading.Timer(0.01, scope.cancel).start()
    with pytest.raises(cancellation.Cancelled), cancellation.within(scope):
        link.begin(0)


def test_calls_that_make_no_request_do_not_block_others_for_ever():
    network = throttled_link()
    network.now = 2
    assert network.link.begin(0).began == 2
