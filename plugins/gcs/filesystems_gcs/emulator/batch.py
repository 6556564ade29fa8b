"""Several calls in one multipart request."""

import email
from collections.abc import Callable
from http.client import responses
from urllib.parse import urlsplit

from filesystems_gcs.emulator.messages import ApiError, Reply, Request

_MOST_CALLS = 100
_BOUNDARY = "batch_of_the_emulator"


def run(request: Request, answer: Callable[[Request], Reply]) -> Reply:
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    _, *parts = email.message_from_bytes(head + request.body).walk()
    if not 1 <= len(parts) <= _MOST_CALLS:
        raise ApiError(400, "invalid", f"A batch takes 1 to {_MOST_CALLS} calls, not {len(parts)}.")
    body = b"".join(
        _encode(answer(_inner(request, str(part.get_payload()))), part.get("Content-ID", "").strip("<>"))
        for part in parts
    )
    headers = {"Content-Type": f"multipart/mixed; boundary={_BOUNDARY}"}
    return Reply(200, headers, [memoryview(body + f"--{_BOUNDARY}--\r\n".encode())])


def _inner(outer: Request, text: str) -> Request:
    line, _, rest = text.lstrip().partition("\n")
    method, url, _ = line.split()
    message = email.message_from_string(rest)
    if outer.token and "Authorization" not in message:
        message["Authorization"] = outer.headers["Authorization"]
    target = urlsplit(url)
    body = memoryview(str(message.get_payload()).strip().encode())
    inner = Request(method, f"{target.path}?{target.query}", message, body, outer.origin)
    inner.query = outer.query | inner.query
    return inner


def _encode(reply: Reply, content_id: str) -> bytes:
    lines = [
        f"--{_BOUNDARY}",
        "Content-Type: application/http",
        f"Content-ID: <response-{content_id}>",
        "",
        f"HTTP/1.1 {reply.status} {responses.get(reply.status, 'Unknown')}",
        *(f"{name}: {value}" for name, value in reply.headers.items()),
        f"Content-Length: {reply.size}",
        "\r\n",
    ]
    return b"".join(["\r\n".join(lines).encode(), *reply.body, b"\r\n"])
