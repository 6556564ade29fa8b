"""Carrying the requests that botocore builds and signs over our own connections."""

import io
import os
import urllib.request
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import certifi
from botocore.awsrequest import AWSResponse

from filesystems.http import Pool, Response
from filesystems_s3.objects import content_md5
from filesystems_s3.shortcut import Shortcut, SignedGet

# `Expect: 100-continue` costs a round trip, which is more than sending a small body in vain does.
_SMALLEST_WORTH_ASKING = 1 << 20


@dataclass
class _Read:
    """A `get_object` on its way through botocore."""

    parameters: dict[str, str]
    response: Response | None
    """Before botocore sends, the refusal that the shortcut got, if any. At the end, the unread reply."""


_current_read: ContextVar[_Read] = ContextVar("S3 read")


class Body(io.RawIOBase):
    """Takes the caller's buffers through botocore, which wants a file but has no need to read it."""

    def __init__(self, buffers: Sequence[memoryview]) -> None:
        self.buffers = buffers

    def __len__(self) -> int:
        return sum(map(len, self.buffers))

    def seek(self, offset: int, whence: int = 0) -> int:
        """botocore rewinds when it is redirected to the bucket's region."""
        return 0


class Transport:
    """Hooks into the events of a boto3 client."""

    def __init__(self, client: Any, credentials: Any, ca_bundle: str | None) -> None:
        self.pool = Pool(
            # The same certificates and checks as botocore's own connections.
            ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where(),
            strict_x509=False,
            proxy_for=_proxy_for,
            trust_advice="To trust a private authority, set AWS_CA_BUNDLE to the path of its certificate",
        )
        self._client = client
        self._shortcut = Shortcut(self.pool, credentials)
        client.meta.events.register_last("before-send.s3", self._send)
        client.meta.events.register("before-sign.s3.DeleteObjects", _check_with_md5)

    def signed_get(self, parameters: dict[str, str]) -> SignedGet | None:
        return self._shortcut.signed_get(parameters)

    def download(self, parameters: dict[str, str]) -> Response:
        """The reply to `get_object`, with its body unread."""
        read = _Read(parameters, self._shortcut.get(parameters))
        if read.response is not None and read.response.status < 300:
            return read.response
        # botocore takes a refusal as the reply to its own request, and raises it or follows the redirect.
        token = _current_read.set(read)
        try:
            self._client.get_object(**parameters)
        except BaseException:
            if read.response is not None:
                read.response.close()
            raise
        finally:
            _current_read.reset(token)
        assert read.response is not None
        return read.response

    def _send(self, request: Any, event_name: str, **_: object) -> AWSResponse:
        headers = {
            name: value.decode() if isinstance(value, bytes) else value
            for name, value in request.headers.items()
        }
        if int(headers.get("Content-Length", 0)) < _SMALLEST_WORTH_ASKING:
            headers.pop("Expect", None)
        read, response = _current_read.get() if event_name.endswith(".GetObject") else None, None
        if read:
            response, read.response = read.response, None
        response = response or self.pool.request(request.method, request.url, headers, _buffers(request.body))
        if read and response.status < 300:
            read.response, content = response, _Content()
            self._shortcut.learn(read.parameters, request.url, headers)
        else:
            with response:
                content = _Content(response.read())
        return AWSResponse(request.url, response.status, response.headers.items(), content)


class _Content(io.BytesIO):
    """A body in the form that `AWSResponse` reads."""

    def stream(self) -> Iterator[bytes]:
        yield self.getvalue()


def _check_with_md5(request: Any, **_: object) -> None:
    """botocore gives a bulk delete a CRC32, but many stores demand the MD5 that S3 documents."""
    if request.context.get("endpoint_properties", {}).get("backend") != "S3Express":
        for name in ("x-amz-checksum-crc32", "x-amz-sdk-checksum-algorithm", "Content-MD5"):
            del request.headers[name]
        request.headers["Content-MD5"] = content_md5(_buffers(request.body))


def _buffers(body: Any) -> Sequence[bytes | memoryview]:
    if isinstance(body, Body):
        return body.buffers
    if hasattr(body, "read"):
        return [body.read()]
    return [body.encode() if isinstance(body, str) else body or b""]


def _proxy_for(origin: str) -> str | None:
    """As botocore chooses: `HTTP_PROXY` counts too, and `ALL_PROXY` does not."""
    url = urlsplit(origin)
    return None if urllib.request.proxy_bypass(url.netloc) else urllib.request.getproxies().get(url.scheme)
