"""Uploads in sequence: one request for a small file, a resumable session for a larger one."""

import contextlib
import json
import secrets
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

from filesystems.errors import DataLossError, UnavailableError
from filesystems.http import Pool, Response
from filesystems.ops import TransientError, WriteOptions, crc32c_all, crc32c_concat, retry
from filesystems_gcs.api import JSON_TYPE, Api
from filesystems_gcs.objects import Json, Place, encode_crc
from filesystems_gcs.publication import Publication

_MOST_HELD = 16 << 20
_QUANTUM = 256 << 10
_LARGEST_CHUNK = 256 << 20


class ObjectWriter:
    def __init__(self, api: Api, place: Place, options: WriteOptions) -> None:
        self._api = api
        self._publication = Publication(api, place, options.expect, options.details)
        self._held: deque[memoryview] = deque()
        self._size = 0
        self._crc = 0
        self._session: str | None = None
        self._kept = 0
        """How much the server has confirmed. `_held` is the rest."""
        self._unsure = False
        self._sent_checksum = False

    def write(self, buffers: Sequence[memoryview]) -> None:
        size = sum(map(len, buffers))
        self._held += buffers
        self._size += size
        self._crc = crc32c_concat([(self._crc, 0), (crc32c_all(buffers), size)])
        while self._size - self._kept > _MOST_HELD:
            with self._publication.expectation():
                self._session = self._session or retry(self._start)
                retry(self._send_chunk)

    def commit(self) -> str:
        version = self._publication.publish(self._finish if self._session else self._send_whole)
        self._session = None
        self._held.clear()
        return version

    def abort(self) -> None:
        self._held.clear()
        session, self._session = self._session, None
        if session:
            # One try: an abandoned session shows nowhere, costs nothing, and expires in a week.
            with contextlib.suppress(OSError):
                self._api.call("DELETE", session)

    def plain_commit(self) -> tuple[Pool, str, str, dict[str, str], list[bytes | memoryview]]:
        """The request of a small file's `commit`, for the framework to send."""
        self._publication.in_doubt = True  # A `commit` after it must first see whether it took effect.
        target, headers, body = self._whole_request()
        pool, url, signed = self._api.signed(target, headers)
        return pool, "POST", url, signed, body

    def plain_committed(self, response: Response) -> None:
        if "generation" not in self._api.read_json(response):
            raise TransientError("The reply to an upload names no generation")

    def _whole_request(self) -> tuple[str, dict[str, str], list[bytes | memoryview]]:
        resource = self._publication.resource(crc32c=encode_crc(self._crc))
        return self._upload_target("multipart"), *multipart(resource, self._held)

    def _send_whole(self) -> str:
        try:
            return str(self._api.call("POST", *self._whole_request())["generation"])
        except DataLossError as error:
            if crc32c_all(self._held) != self._crc:
                raise DataLossError("The data changed while it was being uploaded") from None
            raise TransientError(str(error.strerror)) from None

    def _upload_target(self, kind: str) -> str:
        return self._api.upload_target(self._publication.place, kind, self._publication.match)

    def _start(self) -> str:
        body = [json.dumps(self._publication.resource()).encode()]
        with self._api.request("POST", self._upload_target("resumable"), JSON_TYPE, body) as response:
            response.read()
            return urlsplit(response.headers["Location"])._replace(scheme="", netloc="").geturl()

    def _send_chunk(self) -> None:
        self._catch_up()
        if size := min(self._size - self._kept, _LARGEST_CHUNK) // _QUANTUM * _QUANTUM:
            self._put(size, last=False)

    def _finish(self) -> str:
        resource = self._catch_up()
        while resource is None:
            resource = self._put(self._size - self._kept, last=True)
        return str(resource["generation"])

    def _catch_up(self) -> Json | None:
        """After a failure, ask what the server kept."""
        return self._exchange({"Content-Range": "bytes */*"}, []) if self._unsure else None

    def _put(self, size: int, *, last: bool) -> Json | None:
        start = self._kept
        span = f"{start}-{start + size - 1}" if size else "*"
        headers = {"Content-Range": f"bytes {span}/{self._size if last else '*'}"}
        if last:
            self._sent_checksum = True
            headers["X-Goog-Hash"] = f"crc32c={encode_crc(self._crc)}"
        resource = self._exchange(headers, list(_first(self._held, size)))
        if resource is None and self._kept == start:
            raise TransientError("The server kept none of a chunk")
        return resource

    def _exchange(self, headers: dict[str, str], body: Sequence[memoryview]) -> Json | None:
        """The finished object, or `None` while the session wants more."""
        assert self._session is not None
        self._unsure = True
        try:
            with self._api.request("PUT", self._session, headers, body, tolerate=308) as response:
                if response.status != 308:
                    return self._api.read_json(response)
                response.read()
        except FileNotFoundError:
            if self._sent_checksum:  # The refusal itself was lost on the way.
                raise DataLossError(
                    "The server ended the upload at its checksum, as it does after damage"
                ) from None
            raise UnavailableError("The upload session has ended; the file must be written again") from None
        kept = response.headers["Range"]
        self._release(int(kept.rpartition("-")[2]) + 1 if kept else 0)
        self._unsure = False
        return None

    def _release(self, kept: int) -> None:
        if not self._kept <= kept <= self._size:
            raise DataLossError(f"The server holds {kept} bytes of the upload, after confirming {self._kept}")
        while self._kept < kept:
            first = self._held.popleft()
            done = min(len(first), kept - self._kept)
            if done < len(first):
                self._held.appendleft(first[done:])
            self._kept += done


def multipart(resource: Json, data: Iterable[memoryview]) -> tuple[dict[str, str], list[bytes | memoryview]]:
    """The headers and body of a request that uploads an object with its description."""
    boundary = secrets.token_hex(16)
    media_type = resource.get("contentType", "application/octet-stream")  # The service refuses another.
    head = (
        f"--{boundary}\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n{json.dumps(resource)}\r\n"
        f"--{boundary}\r\nContent-Type: {media_type}\r\n\r\n"
    )
    headers = {"Content-Type": f"multipart/related; boundary={boundary}"}
    return headers, [head.encode(), *data, f"\r\n--{boundary}--".encode()]


def _first(buffers: Iterable[memoryview], size: int) -> Iterator[memoryview]:
    for buffer in buffers:
        if size <= 0:
            return
        yield buffer[:size]
        size -= len(buffer)
