"""Reading ranges of one version of an object, and checking that each reply is the range asked for."""

import contextlib
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from email.message import Message
from typing import NamedTuple, Protocol

from filesystems._base.buffers import take
from filesystems.errors import DataLossError, TransientError, UnsupportedError, VersionMismatchError
from filesystems.http.exchange import Exchange
from filesystems.http.pool import send_if_idle
from filesystems.http.response import Response
from filesystems.http.statuses import if_success
from filesystems.ops import Entry

_CONTENT_RANGE = re.compile(r"bytes (\d+)-(-1|\d+)/(\d+)")  # Some servers give an empty file as 0--1/0.
_REPLACED = "The file was replaced or deleted since it was opened"


class ContentRange(NamedTuple):
    """The bytes of a file that a reply holds, from `start` up to `end`, and the whole file's `size`."""

    start: int
    end: int
    size: int

    def require_start(self, offset: int) -> None:
        """Raise unless the reply starts at `offset`.

        Args:
            offset: The first byte that was asked for.

        Raises:
            UnsupportedError: The reply is the whole file.
            DataLossError: It is some other range.
        """
        if self.start == offset:
            return
        if (self.start, self.end) == (0, self.size):
            raise UnsupportedError("The server, or a proxy before it, ignores ranges")
        raise DataLossError(f"The server sent a range that starts at byte {self.start}, not at {offset}")


def content_range(status: int, headers: Message | Mapping[str, str]) -> ContentRange | None:
    """Which bytes of a file a successful reply holds.

    Args:
        status: The reply's status.
        headers: Its headers, looked up without regard to case.

    Returns:
        The range, or `None` for a whole file of unknown length.

    Raises:
        UnsupportedError: The reply is a range, but does not say which one of how large a file.
        DataLossError: Its headers contradict each other.

    Example:
        >>> content_range(206, {"Content-Range": "bytes 4-6/10"})
        ContentRange(start=4, end=7, size=10)
    """
    stated, length = headers.get("Content-Range"), headers.get("Content-Length")
    if stated is None and status != 206:
        return None if length is None else ContentRange(0, int(length), int(length))
    match = _CONTENT_RANGE.fullmatch(stated or "")
    if match is None:
        raise UnsupportedError("The server sent a range without the size of the file")
    found = ContentRange(int(match[1]), int(match[2]) + 1, int(match[3]))
    if found.end > found.size or (length is not None and int(length) != found.end - found.start):
        raise DataLossError(f"The server sent a range ({stated}) that does not match its length ({length})")
    return found


class ObjectClient(Protocol):
    """The requests that a store supplies to `ObjectReader`. Each raises the store's refusals as errors.

    A client may also have `plain_get(path, start, end)`, which returns the `Pool`, the URL and the signed
    headers with which `get` would ask for the newest version, or `None` to decline. `read_many` then sends
    hundreds of those from one thread. After a refusal it calls `get`, which raises the store's error.
    """

    def get(self, path: str, start: int, end: int, version: str | None) -> Response | None:
        """Ask for a range of an object.

        Args:
            path: The object.
            start: The first byte.
            end: The byte after the last.
            version: The version to read, or `None` for the newest.

        Returns:
            The reply with its body unread, or `None` if the object ends before `start` (status 416).
        """

    def describe(self, response: Response) -> Entry:
        """The whole object, as the headers of a reply describe it.

        Args:
            response: A reply to `get`.
        """

    def stat(self, path: str, version: str | None) -> Entry:
        """Describe an object, by a request that moves no content.

        Args:
            path: The object.
            version: The version to describe, or `None` for the newest.
        """


class ObjectReader:
    """A `Reader` for any store. The first reply fixes the version, so opening costs no request.

    Args:
        client: The store's requests.
        path: The object, passed to `client` as it is.
        always_checksummed: The store keeps a CRC32C of every object, so ask for it if a reply lacks it.
    """

    def __init__(self, client: ObjectClient, path: str, *, always_checksummed: bool = False) -> None:
        self._client = client
        self._path = path
        self._always_checksummed = always_checksummed
        self._entry: Entry | None = None
        self._lock = threading.Lock()
        self._sent_early: dict[tuple[int, int], Exchange] = {}

    def read_into(self, offset: int, buffers: Sequence[memoryview]) -> int:
        """See `filesystems.ops.Reader`.

        Args:
            offset: The first byte to read.
            buffers: The memory to fill, in order.
        """
        while (count := self._download(offset, buffers)) is None:
            self.stat()
        return count

    def stat(self) -> Entry:
        """See `filesystems.ops.Reader`."""
        entry = self._entry or self._pin(self._client.stat(self._path, None))
        if entry.crc32c is None and self._always_checksummed:
            with self._holding_version():
                entry = self._entry = self._client.stat(self._path, entry.version)
        return entry

    def close(self) -> None:
        """See `filesystems.ops.Reader`."""
        while self._sent_early:
            self._sent_early.popitem()[1].close()

    def _download(self, offset: int, buffers: Sequence[memoryview]) -> int | None:
        """The count read, or `None` if the request must be repeated once the version is fixed."""
        pinned, wanted = self._entry, sum(map(len, buffers))
        if not wanted or (pinned and offset >= pinned.size):
            return 0
        response = self._early_reply(offset, wanted)
        if response is None:
            with self._holding_version():
                response = self._client.get(
                    self._path, offset, offset + wanted, pinned.version if pinned else None
                )
        if response is None:
            if pinned:
                raise VersionMismatchError(_REPLACED)
            return None
        with response:
            entry = self._client.describe(response)
            if self._pin(entry).version != entry.version:
                if pinned:
                    raise VersionMismatchError(_REPLACED)
                return None  # First reads run in parallel, and another one saw a different version.
            if offset >= entry.size:
                return 0
            sent = content_range(response.status, response.headers) or ContentRange(0, entry.size, entry.size)
            sent.require_start(offset)
            count = response.read_into(take(buffers, sent.end - offset))
        if not count:
            raise TransientError("The download ended before its first byte")
        return count

    def _can_send_early(self) -> bool:
        return hasattr(self._client, "plain_get")

    def _send_early(self, offset: int, length: int) -> Exchange | None:
        """Send the request of the first `read_into` now, if that is possible without waiting."""
        request = self._client.plain_get(self._path, offset, offset + length)  # type: ignore[attr-defined]
        exchange: Exchange | None = request and send_if_idle(request[0], "GET", *request[1:])
        if exchange is not None:
            self._sent_early[offset, length] = exchange
        return exchange

    def _early_reply(self, offset: int, length: int) -> Response | None:
        """The reply to the request that was sent early for this range, if it is a success."""
        exchange = self._sent_early.pop((offset, length), None)
        return if_success(exchange.reply()) if exchange else None

    def _pin(self, entry: Entry) -> Entry:
        with self._lock:
            self._entry = self._entry or entry
            return self._entry

    @contextlib.contextmanager
    def _holding_version(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, VersionMismatchError):
            if self._entry is None:
                raise
            raise VersionMismatchError(_REPLACED) from None
