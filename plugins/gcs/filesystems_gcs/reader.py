"""Ranged downloads of one generation, straight into the caller's memory."""

import contextlib
import email.utils
import errno
import re
import threading
from collections.abc import Iterator, Sequence
from http.client import HTTPResponse

from filesystems.errors import UnsupportedError, VersionMismatchError
from filesystems.ops import Entry, TransientError
from filesystems_gcs.api import Api
from filesystems_gcs.connections import slices
from filesystems_gcs.objects import Place, decode_crc, entry_of, generation_of, nanoseconds


class ObjectReader:
    """The first reply fixes the generation. A parallel read that met another asks again, for that one."""

    def __init__(self, api: Api, place: Place) -> None:
        self._api = api
        self._place = place
        self._entry: Entry | None = None
        self._lock = threading.Lock()

    def read_into(self, offset: int, buffers: Sequence[memoryview]) -> int:
        with self._holding_version():
            while (count := self._download(offset, buffers)) is None:
                self.stat()
        return count

    def stat(self) -> Entry:
        entry = self._entry or self._pin(entry_of(self._api.metadata.describe(self._place)))
        if entry.crc32c is None:  # The download's headers lacked it; without it nothing would be checked.
            with self._holding_version():
                resource = self._api.metadata.describe(self._place, generation_of(str(entry.version)))
            entry = self._entry = entry_of(resource)
        return entry

    def close(self) -> None:
        """Connections go back to the pool after each read."""

    @contextlib.contextmanager
    def _holding_version(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            if self._entry is None:
                raise
            raise VersionMismatchError("The object was replaced or deleted while it was being read") from None

    def _pin(self, entry: Entry) -> Entry:
        with self._lock:
            self._entry = self._entry or entry
            return self._entry

    def _download(self, offset: int, buffers: Sequence[memoryview]) -> int | None:
        """The count read, or `None` if the reply said nothing of the pinned generation."""
        pinned, wanted = self._entry, sum(map(len, buffers))
        if not wanted or (pinned and offset >= pinned.size):
            return 0
        generation = pinned.version if pinned else None
        target = self._api.target("/download" + self._place.url, alt="media", generation=generation)
        # Accepting gzip gets the stored bytes, the only form that size, ranges and checksum describe.
        headers = {"Range": f"bytes={offset}-{offset + wanted - 1}", "Accept-Encoding": "gzip"}
        with self._api.request("GET", target, headers, tolerate=None if pinned else 416) as response:
            if response.status == 416:
                self._api.read_body(response)
                return None
            start, entry = _describe(response)
            if self._pin(entry).version != entry.version:
                if pinned:
                    raise VersionMismatchError("The server sent another version than the one being read")
                return None
            if offset >= entry.size:
                self._api.read_body(response)
                return 0
            if start != offset:
                raise UnsupportedError("The server, or a proxy before it, ignores ranges")
            return self._receive(response, buffers)

    def _receive(self, response: HTTPResponse, buffers: Sequence[memoryview]) -> int:
        """A broken download keeps what it got: the framework asks for the rest."""
        count = 0
        with contextlib.suppress(TransientError), self._api.pool.network_errors():
            for view in slices(buffers):
                got = response.readinto(view)
                count += got
                if got < len(view):
                    break
        if not count:
            raise TransientError("The download broke off")
        return count


def _describe(response: HTTPResponse) -> tuple[int, Entry]:
    """Where the body starts, and the object that it is of."""
    header = response.headers
    if header["X-Goog-Stored-Content-Encoding"] == "gzip" and header["Content-Encoding"] != "gzip":
        raise UnsupportedError("The server, or a proxy before it, decompresses this gzip-encoded object")
    span = re.fullmatch(r"bytes (\d+)--?\d+/(\d+)", header.get("Content-Range", ""))
    size = span[2] if span else header["X-Goog-Stored-Content-Length"] or header["Content-Length"]
    if size is None or header["X-Goog-Generation"] is None:
        raise OSError(errno.EPROTO, "The endpoint does not answer as Cloud Storage does")
    crc = re.search(r"crc32c=([^,\s]+)", ",".join(header.get_all("X-Goog-Hash", [])))
    modified = header["Last-Modified"]
    return int(span[1]) if span else 0, Entry(
        size=int(size),
        mtime_ns=nanoseconds(email.utils.parsedate_to_datetime(modified)) if modified else None,
        version=header["X-Goog-Generation"],
        crc32c=decode_crc(crc[1] if crc else None),
    )
