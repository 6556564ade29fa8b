"""Parsing the usual head of a reply in one step: in `http.client`, that is a third of a small read's time."""

import http.client
import re
from typing import Any

_STATUS = re.compile(r"HTTP/1\.1 ([2-5]\d\d)(?: ([ -~]*))?\r\n")
_HEADER = re.compile(r"(?<=\r\n)([!#$%&'*+.^_`|~0-9A-Za-z-]+):[ \t]*([!-~][ -~]*|)\r\n")
_MOST_HEADERS = 99
_NO_BODY = (204, 304)


class _Headers(http.client.HTTPMessage):
    """Finds a name without the search that `email` makes."""

    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        super().__init__()
        self._headers = pairs
        self._indexed = pairs.copy()
        # The first of several values is the one that `get` gives.
        self._values = {name.lower(): value for name, value in reversed(pairs)}

    def get(self, name: str, failobj: Any = None) -> Any:
        if self._headers != self._indexed:  # A plugin has changed them.
            return super().get(name, failobj)
        return self._values.get(name.lower(), failobj)

    __getitem__ = get

    def get_all(self, name: str, failobj: Any = None) -> Any:
        if self._headers != self._indexed or len(self._values) < len(self._indexed):
            return super().get_all(name, failobj)
        value = self._values.get(name.lower())
        return failobj if value is None else [value]

    def items(self) -> list[tuple[str, str]]:
        return super().items() if self._headers != self._indexed else self._indexed.copy()


def parse_usual(head: str, method: str, reply: http.client.HTTPResponse) -> bool:
    """Do what `reply.begin` would for `head`, with its empty line. False if anything is unusual."""
    status = _STATUS.match(head)
    if status is None or method == "HEAD" or int(status[1]) in _NO_BODY:
        return False
    pairs = _HEADER.findall(head)
    is_all_parsed = head.endswith("\r\n\r\n") and head.count("\n") == len(pairs) + 2
    headers = _Headers(pairs)
    length = headers.get("Content-Length", "")
    if not is_all_parsed or len(pairs) > _MOST_HEADERS or not length.isdigit() or len(length) > 18:
        return False
    if headers.get("Transfer-Encoding") is not None:
        return False
    reply.status = int(status[1])
    reply.reason, reply.version = (status[2] or "").strip(), 11
    reply.headers = reply.msg = headers
    reply.chunked, reply.length = False, int(length)
    reply.will_close = "close" in headers.get("Connection", "").lower()
    return True
