"""The caller's buffers as a request body."""

import io
from collections.abc import Sequence

from filesystems.ops import check_cancelled, crc32c


class Body:
    """As much of a file as botocore needs. It hands out views, so the bytes go to the socket uncopied."""

    _current: memoryview

    def __init__(self, buffers: Sequence[memoryview]) -> None:
        self._buffers = buffers
        self._size = sum(map(len, buffers))
        self.seek(0)

    def __len__(self) -> int:
        return self._size

    def crc32c(self) -> int:
        crc = 0
        for buffer in self._buffers:
            crc = crc32c(buffer, crc)
        return crc

    def read(self, size: int) -> memoryview:
        check_cancelled()
        if not self._current:
            self._current = next(self._following, self._current)
        piece, self._current = self._current[:size], self._current[size:]
        return piece

    def seek(self, offset: int) -> None:
        """botocore rewinds when it is redirected to the bucket's region."""
        if offset:
            raise io.UnsupportedOperation("A body can only be rewound")
        self._following = iter(self._buffers)
        self._current = memoryview(b"")
