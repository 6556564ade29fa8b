"""What a download may ask of a cache's reader beyond the ops table, if no other layer wraps that."""

import abc
from collections.abc import Iterable, Sequence

from filesystems._base.checksum import Chunk


class CachedReader(abc.ABC):
    @abc.abstractmethod
    def read_into(self, offset: int, buffers: Sequence[memoryview], known: list[Chunk] | None = None) -> int:
        """As in `Reader`. `known` gets the checksums of the bytes read, if the cache has computed them."""

    @abc.abstractmethod
    def holds(self, ranges: Iterable[tuple[int, int]]) -> bool:
        """Whether all these pairs of an offset and a length seem to be on the local disk."""
