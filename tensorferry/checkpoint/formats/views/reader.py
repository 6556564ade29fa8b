"""The reader of checkpoints whose tensors are views."""

import collections
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

from filesystems.errors import DataLossError, UnsupportedError
from filesystems.ops import CRC32, MIB, parallel_map
from filesystems.transfer import Meter, Progress
from tensorferry import dtypes
from tensorferry.checkpoint.core import boxes, limits
from tensorferry.checkpoint.core.batching import scaled
from tensorferry.checkpoint.core.boxes import Box
from tensorferry.checkpoint.core.casting import assign
from tensorferry.checkpoint.core.errors import blaming
from tensorferry.checkpoint.core.reader import Request, Spec, require_readable, target_of
from tensorferry.checkpoint.formats.archives.annex import Annex
from tensorferry.checkpoint.formats.archives.excerpt import Excerpt
from tensorferry.checkpoint.formats.archives.members import member_chunks, read_member
from tensorferry.checkpoint.formats.views.checksums import PartialSums
from tensorferry.checkpoint.formats.views.fetch import Wanted, fetch_views, locate
from tensorferry.checkpoint.formats.views.view import Storage, View
from tensorferry.checkpoint.storage.piece_reader import all_had_checksums, explaining_missing
from tensorferry.checkpoint.storage.pieces import DataFiles, Piece
from tensorferry.checkpoint.storage.scan import VERIFY_WINDOW, scan
from tensorferry.checkpoint.storage.small_file import SmallFile
from tensorferry.dtypes import Array

_FREE_GROWTH_BYTES = 64 * MIB

Views: TypeAlias = list[tuple[Box, View]]
"""The views that make up a tensor, each with the box that it fills."""


class Tensor(Protocol):
    """A `View`, a `Constant`, an `Unreadable`, or what a subclass of the reader can turn into views."""

    @property
    def spec(self) -> Spec: ...


@dataclass(frozen=True, slots=True)
class Constant:
    """A tensor whose values were read when the file was opened."""

    array: Array

    @property
    def spec(self) -> Spec:
        size = sum(map(len, self.array.flat)) if self.array.dtype.hasobject else self.array.nbytes
        return Spec(dtypes.from_numpy(self.array.dtype), self.array.shape, size)


@dataclass
class Contents:
    """What a checkpoint holds. `storages` is all that `verify` reads, whether a tensor uses it or not."""

    tensors: dict[str, Tensor]
    storages: list[Storage]
    extras: Mapping[str, Any] = field(default_factory=dict)

    def restore_types(self, annex: Annex, archive: Excerpt) -> None:
        """Give each stand-in the type that it was saved with."""
        for name, noted in annex.types.items():
            view = self.tensors.get(name)
            if not isinstance(view, View) or view.storage.member is None:
                raise DataLossError(f"A type is noted for {name!r}, which is not a stored tensor")
            if isinstance(noted, dict):
                joined = read_member(archive, view.storage.member, archive.size)[view.start :]
                self.tensors[name] = Constant(annex.strings(name, joined))
                continue
            dtype = dtypes.to_numpy(noted) if type(noted) is int and dtypes.has_numpy(noted) else None
            if dtype is None or dtype.hasobject or dtype.itemsize != view.dtype.itemsize:
                raise UnsupportedError(f"Tensor {name!r} has a type that this release does not know; upgrade")
            self.tensors[name] = replace(view, dtype=dtype)


def check_growth(tensors: Iterable[Tensor], stored_bytes: int) -> None:
    total = sum(tensor.spec.nbytes for tensor in tensors)
    if total > _FREE_GROWTH_BYTES + limits.MAX_VIEW_GROWTH * stored_bytes:
        limit = f"the limit of {limits.MAX_VIEW_GROWTH} times what is stored"
        raise DataLossError(f"The tensors add up to {total} bytes, over {limit}")


class ViewReader:
    """`shards` has the URI and version of each file that a storage's `shard` can refer to."""

    casts = True

    def __init__(
        self,
        format: str,
        shards: Sequence[tuple[str, str | None]],
        contents: Contents,
        index_file: SmallFile | None = None,
    ) -> None:
        uris, versions = [uri for uri, _ in shards], [version for _, version in shards]
        self._data = DataFiles(dict(enumerate(uris)), dict(enumerate(versions)), CRC32)
        self._sums = PartialSums()
        self.format, self.index_file = format, index_file
        self.files = [index_file.uri, *uris] if index_file else uris
        self.uri = self.files[0]
        self.version = [index_file and index_file.identity, *(version for _, version in shards)]
        self.metadata: Mapping[str, Any] = {}
        self._hold(contents)

    def read(self, requests: Sequence[Request], progress: Progress | None = None) -> list[Array]:
        for request in requests:
            require_readable(request.name, self.specs[request.name], self.uri)
        asked = [
            (name, boxes.whole(self.specs[name].shape) if box is None else box) for name, box, _ in requests
        ]
        arrays, wanted = [], []
        with explaining_missing(self.index_file), blaming(self.uri):
            for request, (name, box), views in zip(requests, asked, self._views(asked), strict=True):
                arrays.append(out := target_of(request, self.specs[name]))
                if isinstance(tensor := self._tensors[name], Constant):
                    assign(name, out, tensor.array[boxes.as_index(box)])
                for stored, view in views:
                    if (common := boxes.overlap(stored, box)) is not None:
                        target = out[boxes.as_index(boxes.relative(common, box))]
                        wanted.append(Wanted(name, view, boxes.relative(common, stored), target))
            fetch_views(self._data, self._sums, wanted, progress)
        return arrays

    def verify(self, progress: Progress | None = None) -> bool:
        with explaining_missing(self.index_file), blaming(self.uri):
            views = self._views([(name, boxes.whole(spec.shape)) for name, spec in self.specs.items()])
            names = {storage: storage.name for storage in self._storages}
            names |= {
                view.storage: name for name, each in zip(self.specs, views, strict=True) for _, view in each
            }
            self._scan(names, progress)
        return all_had_checksums(self._data.uris[each.shard] for each in names if each.crc is None)

    def close(self) -> None:
        self._data.close()

    def _hold(self, contents: Contents) -> None:
        self._tensors, self._storages, self.extras = contents.tensors, contents.storages, contents.extras
        self.specs = {name: tensor.spec for name, tensor in contents.tensors.items()}

    def _views(self, asked: Sequence[tuple[str, Box]]) -> list[Views]:
        """For each tensor, at least those of its views that the box touches."""
        tensors = (self._tensors[name] for name, _ in asked)
        return [[(boxes.whole(each.shape), each)] if isinstance(each, View) else [] for each in tensors]

    def _scan(self, names: Mapping[Storage, str], progress: Progress | None) -> None:
        locate(self._data, names, checking=True)
        advance = Meter(progress, sum(storage.size for storage in names)).advance
        pieces = [
            Piece(name, 0, (), None, each.shard, each.offset or 0, each.size, each.crc)
            for each, name in names.items()
            if not each.deflated
        ]
        pieces.sort(key=lambda piece: (piece.shard, piece.offset))
        plain = scaled(advance, sum(piece.size for piece in pieces))
        collections.deque(scan(self._data, pieces, VERIFY_WINDOW, {}, plain), maxlen=0)

        def inflate(storage: Storage) -> None:
            assert storage.member and storage.offset is not None
            source, checked = self._data.source(storage.shard), storage.crc is not None
            for chunk in member_chunks(source, storage.member, storage.offset, checked=checked):
                advance(len(chunk))

        parallel_map(inflate, [each for each in names if each.deflated], os.cpu_count() or 1)
