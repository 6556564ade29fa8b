"""Not sending again the tensors that a run has left unchanged.

A tensor is steady if its checksum was the same in the last two saves. Steady tensors go into a shard of their
own. Each later step gets a duplicate of that shard, which the store makes, so it is a whole bundle by itself.
A checksum only picks the candidates: a tensor is left out of an upload only if its SHA-256 is the same.
"""

import hashlib
import os
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import filesystems as fs
from filesystems.folders import can_duplicate, duplicate, has_real_folders
from filesystems.ops import MIB, crc32c, crc32c_concat, parallel_map
from filesystems.transfer import Advance, Meter, Progress
from tensorferry import dtypes
from tensorferry.checkpoint.core.arrays import converted_chunks
from tensorferry.checkpoint.core.boxes import Box
from tensorferry.checkpoint.core.deferred import Deferred
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.formats.tensorflow.bundle import ties
from tensorferry.checkpoint.formats.tensorflow.bundle.draft import Draft
from tensorferry.checkpoint.formats.tensorflow.bundle.shard import total_size, write_slices
from tensorferry.checkpoint.storage.commit import discard
from tensorferry.checkpoint.storage.pieces import DataFiles, Piece
from tensorferry.checkpoint.storage.scan import VERIFY_WINDOW, scan

_Key: TypeAlias = tuple[str, Box | None]

_LEAST_BYTES = MIB
_LEAST_SHARE = 0.1
"""Fewer steady bytes than either of these are not worth a second shard."""
_LEAST_IN_USE = 0.9
"""A shard is written anew once less than this share of it is still current."""


@dataclass(frozen=True)
class _SteadyShard:
    uri: str
    version: str
    pieces: Mapping[_Key, Piece]
    digests: Mapping[_Key, bytes]
    resent: int = 0
    """The bytes uploaded so far for tensors that became steady after this shard was made."""

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces.values())

    def intact_entry(self) -> fs.Entry:
        """Raises unless the file still has the bytes that were written."""
        entry, pieces = fs.stat(self.uri), list(self.pieces.values())
        if entry.version != self.version or entry.size != self.size:
            raise fs.VersionMismatchError("The shard was replaced", self.uri)
        if entry.crc32c is not None:
            if entry.crc32c != crc32c_concat((piece.crc or 0, piece.size) for piece in pieces):
                raise fs.DataLossError("The shard fails its checksum", self.uri)
        elif has_real_folders(self.uri):  # A disk keeps no checksum of its own, so read the file back.
            files = DataFiles({pieces[0].shard: self.uri}, {pieces[0].shard: self.version})
            try:
                deque(scan(files, pieces, min(VERIFY_WINDOW, entry.size // 8 + 1), {}, None), maxlen=0)
            finally:
                files.close()
        return entry


class History:
    """What one process remembers of its saves to a run. It holds no tensor, and does no I/O when made.

    Hard links share their bytes, and so any damage. If the run `keeps_two` steps or more, steps on a disk
    therefore alternate between two files, and a damaged step still has an intact one before it.
    """

    def __init__(self, folder: str, *, keeps_two: bool) -> None:
        self._folder, self._keeps_two = folder, keeps_two
        self._saves = 0
        self._checksums: dict[_Key, tuple[int, int | None]] = {}
        self._steady: set[_Key] = set()
        self._shards: list[_SteadyShard] = []
        self._is_refused = False

    @property
    def has_steady(self) -> bool:
        return bool(self._steady) and not self._is_refused and can_duplicate(self._folder)

    def note(self, pieces: Sequence[Piece]) -> None:
        """Learn from a finished save, whose checksums cost nothing more."""
        self._saves += 1
        checksums = {(piece.name, piece.box): (piece.size, piece.crc) for piece in pieces}
        self._find_steady(checksums)
        self._checksums = checksums

    def preview(self, slices: Sequence[Slice]) -> None:
        """Before the second save, checksum the tensors, so that reuse can begin one save sooner."""
        size = sum(size for size, _ in self._checksums.values()) if self._saves == 1 else 0
        if size >= _LEAST_BYTES and can_duplicate(self._folder):
            numeric = list(filter(_is_numeric, slices))
            found = parallel_map(_checksum, numeric, _threads_for(numeric))
            self._find_steady(dict(zip(map(_key, numeric), found, strict=True)))

    def write(
        self, draft: Draft, shard: int, spare: int, slices: Sequence[Slice], advance: Advance
    ) -> Sequence[Piece]:
        """Write the changed slices to `shard`, and the steady ones to `spare`."""
        steady = [each for each in slices if _key(each) in self._steady and _is_numeric(each)]
        is_on_disk = has_real_folders(self._folder)
        if is_on_disk and steady and len(steady) == len(slices):
            # A link has an old time stamp: with no new shard beside it, a clean-up could think it stale.
            steady = sorted(steady, key=lambda each: each.array.nbytes)[1:]
        digests = dict(
            zip(map(_key, steady), parallel_map(_digest, steady, _threads_for(steady)), strict=True)
        )
        rotation = 2 if is_on_disk and self._keeps_two else 1
        source = self._shards.pop(0) if len(self._shards) >= rotation else None
        if source is not None:
            steady, source = _choose(steady, digests, source)
        kept = set(map(_key, steady))
        changed = [each for each in slices if _key(each) not in kept]
        if not steady:
            return _write_shard(draft, shard, slices, advance)
        pieces = list(_write_shard(draft, shard, changed, advance)) if changed else []
        try:
            number = spare if changed else shard
            # A file that replaces another on a disk takes its access rights, which a hard link cannot do.
            if source and not draft.predecessors and (reused := self._duplicate(source, draft, number)):
                advance(sum(reused.pieces[key].size for key in kept))
                return pieces + [reused.pieces[key] for key in kept]
            return [*pieces, *self._upload(draft, number, steady, digests, advance)]
        except Exception:
            discard([draft.data_uri(shard)] if changed else [])
            raise

    def _find_steady(self, checksums: Mapping[_Key, tuple[int, int | None]]) -> None:
        steady = {key for key, found in checksums.items() if self._checksums.get(key) == found}
        total = sum(size for size, _ in checksums.values())
        is_worthwhile = sum(checksums[key][0] for key in steady) >= max(_LEAST_BYTES, _LEAST_SHARE * total)
        self._steady = steady if is_worthwhile else set()

    def _duplicate(self, source: _SteadyShard, draft: Draft, shard: int) -> _SteadyShard | None:
        uri = draft.data_uri(shard)
        try:
            version = duplicate(source.uri, source.intact_entry(), uri, expect=draft.expect_data)
        except (fs.UnsupportedError, PermissionError):
            self._is_refused = True
            return None
        except (FileNotFoundError, fs.VersionMismatchError, fs.DataLossError):
            return None
        pieces = {key: piece._replace(shard=shard) for key, piece in source.pieces.items()}
        return self._remember(replace(source, uri=uri, version=version or "", pieces=pieces))

    def _upload(
        self, draft: Draft, shard: int, slices: list[Slice], digests: Mapping[_Key, bytes], advance: Advance
    ) -> Sequence[Piece]:
        with draft.open_shard(shard, sum(each.array.nbytes for each in slices), advance) as sink:
            pieces = write_slices(sink, shard, slices, lend=True)
        by_key = dict(zip(map(_key, slices), pieces, strict=True))
        own_digests = {key: digests[key] for key in by_key}
        self._remember(_SteadyShard(draft.data_uri(shard), sink.version or "", by_key, own_digests))
        return pieces

    def _remember(self, shard: _SteadyShard) -> _SteadyShard:
        self._shards.append(shard)
        self._is_refused |= not shard.version  # With no version, nothing shows that a file is still ours.
        return shard


def shards_for(history: History | None) -> int:
    """How many shard numbers each process needs."""
    return 2 if history is not None and history.has_steady else 1


def write_own(
    draft: Draft,
    slices: Sequence[Slice],
    progress: Progress | None,
    history: History | None,
    *,
    rank: int = 0,
    processes: int = 1,
) -> Sequence[Piece]:
    """Write all that one process adds to a bundle. The arrays must stay unchanged until this returns."""
    stored, other_names = ties.separate(slices)
    advance = Meter(progress, total_size(stored) if progress else 0).advance
    if history is not None and history.has_steady:
        pieces = history.write(draft, rank, processes + rank, stored, advance)
    else:
        pieces = _write_shard(draft, rank, stored, advance)
    return ties.rejoin(pieces, other_names)


def _choose(
    steady: list[Slice], digests: Mapping[_Key, bytes], source: _SteadyShard
) -> tuple[list[Slice], _SteadyShard | None]:
    """The slices for this step's steady shard, and `source` if a duplicate of it should be that shard."""
    same = [each for each in steady if source.digests.get(_key(each)) == digests[_key(each)]]
    new = [each for each in steady if _key(each) not in source.digests]
    same_bytes, new_bytes = (sum(each.array.nbytes for each in group) for group in (same, new))
    # Take in newly steady tensors once sending them again has cost as much as a new shard would.
    resent = source.resent + new_bytes
    if same_bytes >= _LEAST_IN_USE * source.size and resent < same_bytes:
        return same, replace(source, resent=resent)
    return same + new, None


def _write_shard(draft: Draft, shard: int, slices: Sequence[Slice], advance: Advance) -> Sequence[Piece]:
    return draft.write_shard(shard, slices, lend=True, size=total_size(slices), advance=advance)


def _key(each: Slice) -> _Key:
    """The name and the box that the slice's piece has."""
    box, shape = each.within or (None, each.array.shape)
    return each.name, None if shape == each.array.shape else box


def _is_numeric(each: Slice) -> bool:
    return each.array.size > 0 and not each.array.dtype.hasobject


def _threads_for(slices: Sequence[Slice]) -> int:
    """Within 48 MiB: a thread may hold 4 MiB of a strided array, or 16 MiB of a tensor on a GPU."""
    return min(os.cpu_count() or 1, 3 if any(isinstance(each.array, Deferred) for each in slices) else 12)


def _checksum(each: Slice) -> tuple[int, int | None]:
    crc = 0
    for chunk in converted_chunks(each.array):
        crc = crc32c(chunk, crc)
    return each.array.nbytes, crc


def _digest(each: Slice) -> bytes:
    """Covers all that the slice's piece says: the same bytes under another type or shape are a change."""
    described = dtypes.from_numpy(each.array.dtype), each.array.shape, each.within
    digest = hashlib.sha256(repr(described).encode())
    for chunk in converted_chunks(each.array):
        digest.update(chunk)
    return digest.digest()
