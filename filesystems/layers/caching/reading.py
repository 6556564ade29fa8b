"""The cache's side of the ops table: a reader that asks the store only for a version and for misses."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import threading
from collections.abc import Iterable, Sequence

from filesystems._base.buffers import skip
from filesystems._base.checksum import Chunk
from filesystems._base.guesses import Guesses, WrongGuess, current_guesses
from filesystems._base.retry import retry
from filesystems._base.settings import settings
from filesystems._dispatch.cached import CachedReader
from filesystems.errors import DataLossError, VersionMismatchError
from filesystems.layers.base import Layer
from filesystems.layers.caching.folder import CacheFolder
from filesystems.layers.caching.latest import LatestVersion
from filesystems.layers.caching.versions import CachedVersion
from filesystems.ops import Backend, Entry, Guarantee, Reader, Tuning

_REPLACED = "The file was replaced since it was opened"


class CacheLayer(Layer):
    """Only reads change. A write makes a new version, so there is nothing to invalidate."""

    def __init__(self, inner: Backend, folder: CacheFolder) -> None:
        super().__init__(inner)
        self.folder = folder

    @property
    def tuning(self) -> Tuning:
        """Each stream has a share of `buffer_bytes`, so their number must not grow."""
        return dataclasses.replace(super().tuning, widens=False)

    def open(self, path: str) -> Reader:
        return _CachingReader(self, path)

    def signed_url(self, path: str, method: str, seconds: int) -> str:
        """The store has the same bytes as the cache, so a URL may bypass it."""
        return self.inner.signed_url(path, method, seconds)


class _CachingReader(CachedReader):
    def __init__(self, layer: CacheLayer, path: str) -> None:
        self._layer = layer
        self._path = path
        self._source = layer.inner.open(path)
        self._entry: Entry | None = None
        self._guesses = current_guesses.get()
        self._is_guess = False
        self._calls = 0
        self._lock = threading.Lock()

    def stat(self) -> Entry:
        with self._lock:
            self._calls += 1
        return self._current()

    def holds(self, ranges: Iterable[tuple[int, int]]) -> bool:
        return self._version(self._current()).holds(ranges)

    def read_into(self, offset: int, buffers: Sequence[memoryview], known: list[Chunk] | None = None) -> int:
        try:
            return self._read(self.stat(), offset, buffers, [] if known is None else known)
        except VersionMismatchError:
            # Without a cache, a first read is one request and cannot find the file replaced. Nobody has
            # seen the old version yet, so read the new one that way.
            with self._lock:
                if self._calls > 1:
                    raise
                self._source.close()
                self._source, self._entry = self._layer.inner.open(self._path), None
                self._guesses, self._is_guess = None, False
                return self._source.read_into(offset, buffers)

    def close(self) -> None:
        self._source.close()

    def _current(self) -> Entry:
        with self._lock:
            if self._guesses:
                self._guesses.stop_if_wrong()
            if self._entry is None:
                self._entry = self._guess_or_ask(self._guesses) if self._guesses else self._source.stat()
            return self._entry

    def _guess_or_ask(self, guesses: Guesses) -> Entry:
        """The version that was seen last, to be confirmed meanwhile. Or else the store's, for next time."""
        latest = LatestVersion(self._layer.folder, _key(self._layer.inner, self._path))
        if guesses.are_allowed and (guess := latest.recall()):
            guesses.checks.submit(functools.partial(self._confirm, guess, latest))
            self._is_guess = True
            return guess
        entry = self._source.stat()
        latest.remember(entry)
        return entry

    def _confirm(self, guess: Entry, latest: LatestVersion) -> None:
        # After an error, the second run retries or reports it. `_source` may be closed by now.
        with contextlib.suppress(OSError), contextlib.closing(self._layer.inner.open(self._path)) as source:
            if _identity(source.stat()) == _identity(guess):
                return
        latest.forget()
        raise WrongGuess

    def _source_at(self, entry: Entry) -> Reader:
        """The store's reader. After a guess it has no version yet, and must turn out to have this one."""
        with self._lock:
            if self._is_guess and _identity(retry(self._source.stat)) != _identity(entry):
                raise VersionMismatchError(_REPLACED)
            self._is_guess = False
            return self._source

    def _read(self, entry: Entry, offset: int, buffers: Sequence[memoryview], known: list[Chunk]) -> int:
        if entry.version is None:
            return self._source.read_into(offset, buffers)
        spare_bytes = settings().buffer_bytes // self._layer.tuning.streams
        count = self._version(entry).read_into(offset, buffers, spare_bytes, known)
        if count is None:
            count = self._source_at(entry).read_into(offset, buffers)
            self._check_not_replaced(entry)
        return count

    def _version(self, entry: Entry) -> CachedVersion:
        key = _key(self._layer.inner, self._path, *_identity(entry))
        return CachedVersion(self._layer.folder, key, entry, functools.partial(self._download, entry))

    def _download(self, entry: Entry, offset: int, buffers: list[memoryview]) -> None:
        while buffers:
            count = retry(functools.partial(self._source_at(entry).read_into, offset, buffers))
            if not count:
                self._check_not_replaced(entry)
                raise DataLossError(f"The store sent {offset} of the file's {entry.size} bytes")
            buffers, offset = skip(buffers, count), offset + count
        self._check_not_replaced(entry)

    def _check_not_replaced(self, entry: Entry) -> None:
        """A reader that is not pinned may have sent a newer version's bytes, so ask the store."""
        inner = self._layer.inner
        guarantees_at = getattr(inner, "guarantees_at", None)
        guarantees = inner.guarantees & (guarantees_at(self._path) if guarantees_at else Guarantee.ALL)
        if Guarantee.PINNED_READS in guarantees:
            return
        if retry(functools.partial(inner.stat, self._path)).version != entry.version:
            raise VersionMismatchError(_REPLACED)


def _identity(entry: Entry) -> tuple[object, ...]:
    """A version. The rest of its entry tells apart stores that count versions alike."""
    return entry.version, entry.size, entry.mtime_ns, entry.crc32c


def _key(backend: object, path: str, *identity: object) -> str:
    """The name in the cache of a file, or of one of its versions."""
    kinds = [type(backend).__name__]
    while isinstance(backend, Layer):
        backend = backend.inner
        kinds.append(type(backend).__name__)
    return hashlib.sha256(json.dumps([kinds, path, *identity]).encode()).hexdigest()
