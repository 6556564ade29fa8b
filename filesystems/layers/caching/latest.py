"""The version of a file that was seen last, kept as a small segment of its own."""

import contextlib
import json

from filesystems.layers.caching.blocks import Block
from filesystems.layers.caching.folder import CacheFolder
from filesystems.ops import Entry

_RECORD_BYTES = 1024


class LatestVersion:
    """`key` names the file in the folder. The record is only a hint, so no failure is raised."""

    def __init__(self, folder: CacheFolder, key: str) -> None:
        self._folder = folder
        self._name = f"{key}.0"

    def recall(self) -> Entry | None:
        if (segment := self._folder.find(self._name, _RECORD_BYTES)) is None:
            return None
        record = bytearray(_RECORD_BYTES)
        with contextlib.closing(segment):
            segment.mark_used()
            if segment.read([Block(0, _RECORD_BYTES, [memoryview(record)])]):
                return None
        version, size, mtime_ns, crc32c = json.loads(record)
        return Entry(size, mtime_ns, version, crc32c=crc32c)

    def remember(self, entry: Entry) -> None:
        record = json.dumps([entry.version, entry.size, entry.mtime_ns, entry.crc32c]).encode()
        if entry.version is None or len(record) > _RECORD_BYTES:
            return
        if segment := self._folder.create(self._name, _RECORD_BYTES):
            with contextlib.closing(segment), contextlib.suppress(OSError):
                segment.write([Block(0, _RECORD_BYTES, [memoryview(record.ljust(_RECORD_BYTES))])])

    def forget(self) -> None:
        self._folder.remove(self._name)
