"""Uploads: in one request, or resumable."""

import base64
import hashlib
import json
import re
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlencode

from filesystems.ops import crc32c
from filesystems_gcs.emulator.messages import ApiError, Json, Reply, Request
from filesystems_gcs.emulator.reads import describe
from filesystems_gcs.emulator.store import Bucket, Content, Transaction

_QUANTUM = 256 << 10
# MD5 would cost ten times all the other work on a large body.
_LARGEST_UNASKED_MD5 = 64 << 10
_HEADERS = rb"(?:[^\r\n]+\r?\n)*"
# It matches any boundary, since compiling a pattern for each request's own would cost more than the upload.
_BEFORE_MEDIA = re.compile(
    rb"(?s)\s*(?P<mark>--[^\r\n]*)(?P<newline>\r?\n)%b\r?\n(?P<metadata>.*?)" % _HEADERS
    + rb"\r?\n(?P=mark)\r?\n(?P<headers>%b)\r?\n" % _HEADERS
)


def upload(request: Request, bucket: Bucket) -> Reply:
    kind = request.query.get("uploadType")
    if kind == "multipart":
        properties, data = _split_multipart(request)
    elif kind == "media":
        properties, data = {"contentType": request.headers["Content-Type"]}, request.body
    else:
        raise ApiError(400, "invalid", f"Unknown uploadType {kind!r}.")
    _damage(request, data)
    properties = _with_query(request, properties)
    content = _verified([data], crc32c(data), properties, request)
    with Transaction(bucket) as objects:
        written = objects.write(properties["name"], content, properties, request.number("ifGenerationMatch"))
    return describe(request, written.resource)


def _split_multipart(request: Request) -> tuple[Json, memoryview]:
    """The metadata and the payload. Only the ends of the body are searched."""
    mark = b"--" + request.headers.get_boundary("").encode()
    head, tail = _BEFORE_MEDIA.match(request.body[: 1 << 16]), bytes(request.body[-256:])
    if not (head and head["mark"] == mark and tail.rstrip().endswith(head["newline"] + mark + b"--")):
        raise ApiError(400, "invalid", "A multipart upload needs a metadata part and a media part.")
    media_type = re.search(rb"(?i)content-type: *([^\r\n]+)", head["headers"])
    sent = media_type and media_type[1].decode()
    properties = {"contentType": sent, **json.loads(head["metadata"])}
    if len({kind.partition(";")[0].lower() for kind in (sent, properties["contentType"]) if kind}) > 1:
        raise ApiError(400, "invalid", "The Content-Type of the media is not the one in the metadata.")
    return properties, request.body[head.end() : tail.rindex(head["newline"] + mark) - len(tail)]


def _with_query(request: Request, properties: Json) -> Json:
    given = {
        key: request.query[key] for key in ("name", "contentEncoding", "kmsKeyName") if key in request.query
    }
    return {"name": ""} | properties | given


def _damage(request: Request, data: memoryview) -> None:
    if request.fault == "flip" and data:
        data[len(data) // 2] ^= 1


def _verified(pieces: Sequence[memoryview], crc: int, properties: Json, request: Request) -> Content:
    claims = {"crc32c": properties.get("crc32c"), "md5": properties.get("md5Hash")}
    claims.update(re.findall(r"(crc32c|md5)=([^,\s]+)", request.headers.get("X-Goog-Hash", "")))
    wants_md5 = claims["md5"] or sum(map(len, pieces)) <= _LARGEST_UNASKED_MD5
    content = Content(pieces, crc, _md5(pieces) if wants_md5 else None)
    check_hashes(content, claims)
    return content


def check_hashes(content: Content, claims: Json) -> None:
    for kind, claimed in claims.items():
        if claimed and claimed != (actual := content.hashes[kind]):
            label = kind.upper()
            message = f'Provided {label} "{claimed}" doesn\'t match calculated {label} "{actual}".'
            raise ApiError(400, "invalid", message)


def _md5(pieces: Sequence[memoryview]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for piece in pieces:
        digest.update(piece)
    return base64.b64encode(digest.digest()).decode()


@dataclass
class _Session:
    opening: Request
    properties: Json
    pieces: list[memoryview] = field(default_factory=list)
    size: int = 0
    crc: int = 0
    result: Json | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class ResumableUploads:
    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}

    @property
    def unfinished(self) -> int:
        return sum(session.result is None for session in list(self._sessions.values()))

    def start(self, request: Request, bucket: Bucket) -> Reply:
        media_type = {"contentType": request.headers["X-Upload-Content-Type"]}
        properties = _with_query(request, media_type | request.json())
        with Transaction(bucket) as objects:
            objects.check_write(properties["name"], request.number("ifGenerationMatch"))
        key = secrets.token_urlsafe()
        self._sessions[key] = _Session(request, properties)
        query = urlencode({"uploadType": "resumable", "name": properties["name"], "upload_id": key})
        return Reply(200, {"Location": f"{request.origin}/upload/storage/v1/b/{bucket.name}/o?{query}"})

    def cancel(self, request: Request, bucket: Bucket) -> Reply:
        self._session(request)
        self._sessions.pop(request.query["upload_id"], None)
        return Reply(499)

    def chunk(self, request: Request, bucket: Bucket) -> Reply:
        session = self._session(request)
        with session.lock:
            if session.result is None and self._receive(request, session) == session.size:
                session.result = self._finish(request, bucket, session)
        if request.fault == "keep_then_503":
            raise ApiError(503, "backendError", "Injected after the chunk was kept.")
        if session.result is not None:
            return describe(session.opening, session.result)
        return Reply(308, {"Range": f"bytes=0-{session.size - 1}"} if session.size else {})

    def _session(self, request: Request) -> _Session:
        session = self._sessions.get(request.query.get("upload_id", ""))
        if session is None:
            raise ApiError(404, "notFound", "No such upload.")
        return session

    def _receive(self, request: Request, session: _Session) -> int | None:
        """Keep what the chunk adds, and return the object's final size if the request gives it."""
        start, total = _content_range(request, session.size)
        data = request.body
        if start > session.size:
            raise ApiError(400, "invalid", f"The chunk starts at {start}, but {session.size} bytes are kept.")
        if data and start + len(data) != total:
            if len(data) < _QUANTUM:
                raise ApiError(400, "invalid", f"Only the last chunk may be under {_QUANTUM} bytes.")
            data = data[: len(data) // _QUANTUM * _QUANTUM]
        if request.fault == "keep_half":
            data = data[: len(data) // 2 // _QUANTUM * _QUANTUM]
        elif request.fault == "keep_nothing":
            data = data[:0]
        if fresh := data[session.size - start :]:
            _damage(request, fresh)
            session.pieces.append(fresh)
            session.size += len(fresh)
            session.crc = crc32c(fresh, session.crc)
        return total

    def _finish(self, request: Request, bucket: Bucket, session: _Session) -> Json:
        properties, match = session.properties, session.opening.number("ifGenerationMatch")
        try:
            content = _verified(session.pieces, session.crc, properties, request)
            with Transaction(bucket) as objects:
                written = objects.write(properties["name"], content, properties, match)
        except ApiError as error:
            if error.reply.status != 429:
                self._sessions.pop(request.query["upload_id"], None)
            raise
        # The session outlives the object, and must not keep its bytes alive.
        session.pieces = []
        return written.resource


def _content_range(request: Request, kept: int) -> tuple[int, int | None]:
    """Where the chunk starts, and the size of the whole object if it is known."""
    if "Content-Range" not in request.headers:
        return 0, len(request.body)
    match = re.fullmatch(r"bytes (?:(\d+)-(-?\d+)|\*)/(?:(\d+)|\*)", request.headers["Content-Range"])
    if match is None or len(request.body) != (int(match[2]) - int(match[1]) + 1 if match[1] else 0):
        raise ApiError(400, "invalid", "Content-Range does not describe the body.")
    start, total = int(match[1] or kept), int(match[3]) if match[3] else None
    if total is not None and max(start + len(request.body), kept) > total:
        raise ApiError(400, "invalid", "The upload is longer than its stated size.")
    return start, total
