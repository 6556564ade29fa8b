"""Flights against a server that does all that HTTP allows, with TLS and without."""

import base64
import queue
import re
import socket
import threading
from types import SimpleNamespace

import pytest

import filesystems as fs
from filesystems.http.flight import WriteFlight
from filesystems.ops import crc32c
from tests.support import gcs

WAYS = ["plain", "long", "chunked", "closing", "hinted", "padded", "unframed", "silently closing"]


def content(way):
    return way.encode() * (20_000 if way == "long" else 3)


def answer(handler):
    way = WAYS[int(re.search(r"/o/(\d+)", handler.path)[1]) % len(WAYS)]
    body = content(way)
    head = (
        f"HTTP/1.1 206 X\r\nContent-Range: bytes 0-{len(body) - 1}/{len(body)}\r\nX-Goog-Generation: 1\r\n"
        f"X-Goog-Hash: crc32c={base64.b64encode(crc32c(body).to_bytes(4)).decode()}\r\n"
    )
    if way == "hinted":
        head = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + head
    elif way == "padded":
        head += f"X-Padding: {'x' * 40_000}\r\n"
    elif way in ("closing", "unframed"):
        head += "Connection: close\r\n"
    if way == "chunked":
        head, body = head + "Transfer-Encoding: chunked\r\n", b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    elif way != "unframed":
        head += f"Content-Length: {len(body)}\r\n"
    handler.close_connection = way in ("closing", "unframed", "silently closing")
    handler.wfile.write(f"{head}\r\n".encode() + body)


@pytest.mark.usefixtures("pool")
def test_each_kind_of_reply_gives_its_own_file(serve, tune, monkeypatch):
    monkeypatch.setattr("filesystems._api.flights._PATIENCE_SECONDS", 600)
    tune(threads=1)
    server = serve(answer)
    with gcs.pointed_at(server.url):
        for index, way in enumerate(WAYS):
            fs.read_bytes("gs://bucket/0")  # Leaves a connection idle, so that the first read is a flight.
            server.requests.clear()
            assert fs.read_many([f"gs://bucket/{index}", "gs://bucket/8"]) == [content(way), content("plain")]
            assert len(server.requests) == 2, way


def test_a_write_that_is_given_up_does_not_go_on_in_the_kernel(pool, serve):
    """On a slow link it would otherwise land long after Ctrl-C, perhaps over a newer write."""

    def read_late(handler):
        if handler.command == "GET":
            return handler.reply()
        arrived.set()
        given_up.wait(30)
        try:
            return received.put(handler.body())
        except OSError:
            return received.put(b"")

    arrived, given_up, received = threading.Event(), threading.Event(), queue.SimpleQueue()
    server, body = serve(read_late), bytes(32 << 10)
    server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    pool.request("GET", server.url).close()  # Leaves a connection idle.
    flight = WriteFlight(SimpleNamespace(plain_commit=lambda: (pool, "PUT", server.url, {}, [body])))
    assert flight.send_if_idle() and arrived.wait(30)
    flight.close()
    given_up.set()
    assert len(received.get(timeout=30)) < len(body)
