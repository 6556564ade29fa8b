"""The requests that read a blob."""

import errno

from filesystems.errors import os_error
from filesystems.http import Pool, Response
from filesystems.ops import Entry
from filesystems_azure.blobs import Blob, if_match
from filesystems_azure.client import Client, RefusalError, describe


class Downloads:
    """The `ObjectClient` of one blob."""

    def __init__(self, client: Client, blob: Blob) -> None:
        self._client = client
        self._blob = blob

    def plain_get(self, path: str, start: int, end: int) -> tuple[Pool, str, dict[str, str]]:
        return self._client.signed_get(self._blob, _headers(start, end, None))

    def get(self, path: str, start: int, end: int, version: str | None) -> Response | None:
        try:
            return self._client.request("GET", self._blob, {}, _headers(start, end, version))
        except RefusalError as error:
            if error.code == "InvalidRange":
                return None
            raise

    def describe(self, response: Response) -> Entry:
        return _of_file(describe(response.status, response.headers))

    def stat(self, path: str, version: str | None) -> Entry:
        return _of_file(self._client.stat(self._blob, version))


def _headers(start: int, end: int, version: str | None) -> dict[str, str]:
    return {"range": f"bytes={start}-{end - 1}", **if_match(version)}


def _of_file(entry: Entry) -> Entry:
    if entry.is_dir:
        raise os_error(errno.EISDIR)
    return entry
