"""Reading objects without botocore's machinery for each call, which costs far more than a small read.

The first read from a bucket shows where botocore sends it, and for which region it signs. Later ones do the
same, with botocore's credentials and signer. A request with anything unusual about it is never imitated.
"""

import functools
import hmac
import re
import time
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

from botocore.auth import SIGV4_TIMESTAMP, S3SigV4Auth

from filesystems.http import Pool, Response

SignedGet: TypeAlias = tuple[Pool, str, dict[str, str]]

_HEADER_OF = {"ChecksumMode": "x-amz-checksum-mode", "IfMatch": "if-match", "Range": "range"}
_USUAL_PARAMETERS = {"Bucket", "Key", *_HEADER_OF}
_USUAL_HEADERS = {
    *_HEADER_OF.values(),
    "amz-sdk-invocation-id",
    "amz-sdk-request",
    "authorization",
    "user-agent",
    "x-amz-content-sha256",
    "x-amz-date",
    "x-amz-security-token",
}
# botocore signs a host in lower case, and without its default port.
_USUAL_URL = re.compile(r"(https?://([a-z0-9._-]+(?::(?!80/|443/)\d+)?))(/(?:[^?#]*/)?)")
_USUAL_SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=[^,]+/\d{8}/([\w-]+)/s3/aws4_request,")


class _Way(NamedTuple):
    """What all the reads from one bucket have in common."""

    origin: str
    host: str
    path_before_key: str
    region: str
    payload_hash: str
    user_agent: str


class Shortcut:
    def __init__(self, pool: Pool, credentials: Any) -> None:
        self._pool = pool
        self._credentials = credentials
        self._ways: dict[str, _Way] = {}

    def learn(self, parameters: Mapping[str, str], url: str, headers: Mapping[str, str]) -> None:
        """Take in the request that botocore made for a `get_object` that succeeded."""
        sent, key = {name.lower(): value for name, value in headers.items()}, _escaped(parameters["Key"])
        place = url.endswith(key) and _USUAL_URL.fullmatch(url.removesuffix(key))
        signature = _USUAL_SIGNATURE.match(sent.get("authorization", ""))
        if place and signature and sent.keys() <= _USUAL_HEADERS:
            self._ways[parameters["Bucket"]] = _Way(
                place[1], place[2], place[3], signature[1], sent["x-amz-content-sha256"], sent["user-agent"]
            )

    def signed_get(self, parameters: Mapping[str, str]) -> SignedGet | None:
        """The request of `get_object`, or `None` if botocore must make it."""
        way = self._ways.get(parameters["Bucket"])
        if way is None or not parameters.keys() <= _USUAL_PARAMETERS:
            return None
        path = way.path_before_key + _escaped(parameters["Key"])
        headers = {header: parameters[name] for name, header in _HEADER_OF.items() if name in parameters}
        self._sign(way, path, headers)
        headers["user-agent"] = way.user_agent
        return self._pool, way.origin + path, headers

    def get(self, parameters: Mapping[str, str]) -> Response | None:
        """The reply to `signed_get`, whatever its status."""
        if (request := self.signed_get(parameters)) is None:
            return None
        response = self._pool.request("GET", *request[1:])
        if response.status >= 300:  # The bucket may have moved.
            self._ways.pop(parameters["Bucket"], None)
        return response

    def _sign(self, way: _Way, path: str, headers: dict[str, str]) -> None:
        """What the signer's `add_auth` does, less its slow search of a request for the parts to sign."""
        credentials = self._credentials.get_frozen_credentials()  # This renews them when they are due.
        now = time.strftime(SIGV4_TIMESTAMP, time.gmtime())
        headers |= {"host": way.host, "x-amz-content-sha256": way.payload_hash, "x-amz-date": now}
        if credentials.token:
            headers["x-amz-security-token"] = credentials.token
        names = sorted(headers)
        lines = "".join([f"{name}:{' '.join(headers[name].split())}\n" for name in names])
        signed = ";".join(names)
        signer = S3SigV4Auth(credentials, "s3", way.region)
        request = SimpleNamespace(context={"timestamp": now})
        text = signer.string_to_sign(request, f"GET\n{path}\n\n{lines}\n{signed}\n{way.payload_hash}")
        key = _signing_key(credentials.secret_key, now[:8], way.region)
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, "
            f"SignedHeaders={signed}, Signature={hmac.digest(key, text.encode(), 'sha256').hex()}"
        )


@functools.lru_cache(maxsize=16)
def _signing_key(secret: str, day: str, region: str) -> bytes:
    """The signer derives this again for each request, which is four fifths of its hashing."""
    key = f"AWS4{secret}".encode()
    for scope in (day, region, "s3", "aws4_request"):
        key = hmac.digest(key, scope.encode(), "sha256")
    return key


def _escaped(key: str) -> str:
    return quote(key, safe="/~")
