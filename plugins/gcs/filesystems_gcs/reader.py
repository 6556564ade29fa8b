"""The requests that read an object."""

import email.utils
import errno
import re

from filesystems.errors import UnsupportedError
from filesystems.http import Pool, Response, content_range
from filesystems.ops import Entry
from filesystems_gcs.api import Api
from filesystems_gcs.objects import Place, decode_crc, entry_of, generation_of, nanoseconds

_CRC32C = re.compile(r"crc32c=([^,\s]+)")


class Downloads:
    """The `ObjectClient` of Cloud Storage."""

    def __init__(self, api: Api) -> None:
        self._api = api

    def plain_get(self, path: str, start: int, end: int) -> tuple[Pool, str, dict[str, str]]:
        return self._api.signed(*self._request(path, start, end, None))

    def get(self, path: str, start: int, end: int, version: str | None) -> Response | None:
        response = self._api.request("GET", *self._request(path, start, end, version), tolerate=416)
        if response.status != 416:
            return response
        with response:
            response.read()
        return None

    def describe(self, response: Response) -> Entry:
        return _describe(response)

    def stat(self, path: str, version: str | None) -> Entry:
        generation = None if version is None else generation_of(version)
        return entry_of(self._api.metadata.describe(Place.of(path), generation))

    def _request(self, path: str, start: int, end: int, version: str | None) -> tuple[str, dict[str, str]]:
        target = self._api.target("/download" + Place.of(path).url, alt="media", generation=version)
        # Accepting gzip gets the stored bytes, the only form that size, ranges and checksum describe.
        return target, {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "gzip"}


def _describe(response: Response) -> Entry:
    header = response.headers
    if header["X-Goog-Stored-Content-Encoding"] == "gzip" and header["Content-Encoding"] != "gzip":
        raise UnsupportedError("The server, or a proxy before it, decompresses this gzip-encoded object")
    sent = content_range(response.status, header)
    size = sent.size if sent else header["X-Goog-Stored-Content-Length"]
    if size is None or header["X-Goog-Generation"] is None:
        raise OSError(errno.EPROTO, "The endpoint does not answer as Cloud Storage does")
    crc = _CRC32C.search(",".join(header.get_all("X-Goog-Hash", [])))
    modified = header["Last-Modified"]
    return Entry(
        size=int(size),
        mtime_ns=nanoseconds(email.utils.parsedate_to_datetime(modified)) if modified else None,
        version=header["X-Goog-Generation"],
        crc32c=decode_crc(crc[1] if crc else None),
    )
