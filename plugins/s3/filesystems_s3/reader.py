"""The requests that read an object."""

import email.utils
import errno

from filesystems.http import Response, content_range
from filesystems.ops import Entry
from filesystems_s3.client import Client
from filesystems_s3.details import details_in
from filesystems_s3.errors import PastTheEndError
from filesystems_s3.objects import address, entry_of, etag_of
from filesystems_s3.shortcut import SignedGet

_LIKELY_WHOLE = range(1 << 20, (8 << 20) + 1)
"""The lengths of a first read that may take in the whole object. A longer one is a range of many."""


class Downloads:
    """The `ObjectClient` of S3."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def plain_get(self, path: str, start: int, end: int) -> SignedGet | None:
        return self._client.signed_get(**_parameters(path, start, end, None))

    def get(self, path: str, start: int, end: int, version: str | None) -> Response | None:
        try:
            return self._client.download(**_parameters(path, start, end, version))
        except PastTheEndError:
            return None

    def describe(self, response: Response) -> Entry:
        header, sent = response.headers, content_range(response.status, response.headers)
        if sent is None or header["ETag"] is None or header["Last-Modified"] is None:
            raise OSError(errno.EPROTO, "The endpoint does not answer as S3 does")
        reply = {
            "ETag": header["ETag"],
            "LastModified": email.utils.parsedate_to_datetime(header["Last-Modified"]),
            "ChecksumCRC32C": None if "Content-Range" in header else header["x-amz-checksum-crc32c"],
            "ChecksumType": header["x-amz-checksum-type"],
        }
        return entry_of(reply, sent.size, details_in(header.items()))

    def stat(self, path: str, version: str | None) -> Entry:
        reply = self._client.head(path, ChecksumMode="ENABLED", **_pinned(version))
        details = details_in(reply["ResponseMetadata"]["HTTPHeaders"].items())
        return entry_of(reply, reply["ContentLength"], details)


def _parameters(path: str, start: int, end: int, version: str | None) -> dict[str, str]:
    if version is None and start == 0 and end in _LIKELY_WHOLE:
        # Only a reply with no range has the object's checksum.
        return {**address(path), "ChecksumMode": "ENABLED"}
    return {**address(path), "Range": f"bytes={start}-{end - 1}", **_pinned(version)}


def _pinned(version: str | None) -> dict[str, str]:
    return {} if version is None else {"IfMatch": etag_of(version)}
