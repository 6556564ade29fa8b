"""Requests and replies, on both transfer paths, with TLS and without."""

import itertools
import os
import random
import signal
import socket
import sys
import threading
import time

import pytest

from filesystems import http
from filesystems._base.watch import Watch, watching
from filesystems.errors import TransientError
from tests.filesystems.http.servers import echo, wait_until

DATA = random.Random(0).randbytes(3 << 20)


def cut_up(data):
    """Thousands of tiny buffers among large ones."""
    cuts = sorted({0, len(data), *range(1, 9000, 3), *range(300_000, 500_000, 1000)})
    return [memoryview(data)[start:stop] for start, stop in itertools.pairwise(cuts)]


def test_bytes_go_up_and_down_in_any_buffers_on_one_connection(pool, serve):
    server = serve(echo)
    for _ in range(2):
        landing = bytearray(len(DATA) + 5)
        with pool.request("PUT", f"{server.url}/a/../b%2F?c", body=cut_up(DATA)) as response:
            assert response.read_into(cut_up(landing)) == len(DATA)
        assert landing == DATA + bytes(5)
    assert (server.connections, server.requests[0][0]) == (1, "/a/../b%2F?c")


def test_an_unread_body_is_never_taken_for_the_next_reply(pool, serve):
    server = serve(echo)
    with pool.request("PUT", server.url, body=[b"xHTTP/1.1 500 X\r\n\r\n"]) as response:
        assert response.read(1) == b"x"
    with pool.request("PUT", server.url, body=[b"second"]) as response:
        assert (response.status, response.read()) == (200, b"second")


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n4\r\ncdef\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\nabcdef",
        b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nabcdef",
    ],
    ids=["chunked", "until closed", "after a hint"],
)
def test_each_way_to_frame_a_body(pool, serve, reply):
    def answer(handler):
        handler.wfile.write(reply)
        handler.close_connection = True

    with pool.request("GET", serve(answer).url) as response:
        landing = memoryview(bytearray(3))
        assert response.read_into([landing[:1], landing[1:]]) == 3
        assert (bytes(landing), response.read()) == (b"abc", b"def")


@pytest.mark.parametrize("length", ["-1", "six", "6\r\nContent-Length: 3"])
def test_a_malformed_length_is_refused(pool, serve, length):
    reply = f"HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\nabcdef".encode()
    with pytest.raises(TransientError, match="Content-Length"):
        pool.request("GET", serve(lambda handler: handler.wfile.write(reply)).url)


def test_a_stream_cut_short_keeps_what_arrived_and_is_never_taken_as_whole(pool, serve):
    server = serve(lambda handler: handler.reply(DATA[:700_000], length=len(DATA)))
    landing = memoryview(bytearray(len(DATA)))
    with pool.request("GET", server.url) as response:
        assert response.read_into([landing]) == 700_000
        with pytest.raises(TransientError, match="cut short"):
            response.read_into([landing[700_000:]])
    assert landing[:700_000] == DATA[:700_000]
    with pool.request("GET", server.url) as response, pytest.raises(TransientError, match="cut short"):
        response.read()


def test_silence_is_a_timeout(pool, serve, monkeypatch):
    monkeypatch.setenv("TENSORFERRY_OPTIONS", "timeout = 0.2")
    with pytest.raises(TransientError, match="silent"):
        pool.request("GET", serve(lambda handler: handler.stall()).url)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells what the kernel has yet to send")
@pytest.mark.slow
def test_a_slow_link_is_no_timeout(pool, serve, monkeypatch):
    """The upload fits in the kernel's buffer, so it is still draining long after the last write."""

    def trickle(handler):
        for _ in range(24):
            handler.rfile.read(16 << 10)
            time.sleep(0.05)
        handler.reply(length=24)
        for _ in range(24):
            handler.wfile.write(b"x")
            time.sleep(0.05)

    monkeypatch.setenv("TENSORFERRY_OPTIONS", "timeout = 0.8")
    server = serve(trickle)
    server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 10)
    with pool.request("PUT", server.url, body=[DATA[: 24 << 14]]) as response:
        assert response.read() == b"x" * 24


def test_a_refusal_that_comes_before_the_body_is_heard(pool, serve):
    server = serve(lambda handler: handler.reply(status=403, length=1))
    assert pool.request("PUT", server.url, body=[DATA] * 20).status == 403
    with watching(watch := Watch()):
        assert pool.request("PUT", server.url, {"Expect": "100-continue"}, [DATA]).status == 403
    assert watch.moved() < 20_000 < len(DATA)  # A handshake and headers.


def test_a_success_that_comes_before_the_body_is_not_believed(pool, serve):
    with pytest.raises(TransientError, match="before it had the whole request"):
        pool.request("PUT", serve(lambda handler: handler.reply(length=1)).url, body=[DATA] * 20)


def test_a_body_follows_the_go_ahead(pool, serve):
    def answer(handler):
        handler.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        echo(handler)

    with pool.request("PUT", serve(answer).url, {"Expect": "100-continue"}, [b"body"]) as response:
        assert response.read() == b"body"


@pytest.mark.timeout(20)
def test_ctrl_c_ends_a_wait_even_if_the_signal_lands_on_another_thread(pool, serve):
    def answer(handler):
        handler.reply(b"x", length=len(DATA))
        time.sleep(0.05)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        handler.stall()

    with pytest.raises(KeyboardInterrupt), pool.request("GET", serve(answer).url) as response:
        response.read_into([memoryview(bytearray(len(DATA)))])


def test_a_connection_that_the_server_closed_is_not_used(pool, serve):
    closed = []

    def answer(handler):
        handler.reply(b"x")
        socket.socket.shutdown(handler.connection, socket.SHUT_RDWR)
        closed.append(True)

    server = serve(answer)
    for count in (1, 2):
        with pool.request("GET", server.url) as response:
            assert response.read() == b"x"
        wait_until(lambda count=count: len(closed) == count)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_that_drops_the_pool_leaves_the_connection_working(pool, serve):
    server = serve(echo)
    for _ in range(2):
        with pool.request("PUT", server.url, body=[b"x"]) as response:
            assert response.read() == b"x"
        del response
        if not (child := os.fork()):
            pool.close()
            os._exit(0)
        os.waitpid(child, 0)
    assert server.connections == 1


@pytest.mark.parametrize(
    ("path", "headers"),
    [("/a b", {}), ("/a\r\nX: y", {}), ("/é", {}), ("/", {"X": "a\r\nY: b"}), ("/", {"X: y\r\nZ": "a"})],
)
def test_text_cannot_break_out_of_the_url_or_a_header(path, headers):
    with pytest.raises(ValueError, match=r"URL|header"):
        http.Pool().request("GET", f"http://127.0.0.1:9{path}", headers)
