"""Reading and verifying a bundle."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from filesystems.errors import DataLossError, VersionMismatchError
from filesystems.ops import MIB
from filesystems.transfer import Progress
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.core.boxes import Box
from tensorferry.checkpoint.core.errors import advising, blaming, refuse_lfs_pointer
from tensorferry.checkpoint.core.reader import Request, require_readable, target_of
from tensorferry.checkpoint.formats.tensorflow import records
from tensorferry.checkpoint.formats.tensorflow.bundle import encoded
from tensorferry.checkpoint.formats.tensorflow.bundle.index import decode_index
from tensorferry.checkpoint.formats.tensorflow.bundle.naming import data_uri
from tensorferry.checkpoint.formats.tensorflow.bundle.packing import Packs, packable
from tensorferry.checkpoint.storage.fetch import Fetch
from tensorferry.checkpoint.storage.pieces import DataFiles, Piece, share_bytes
from tensorferry.checkpoint.storage.scan import COPY_WINDOW, VERIFY_WINDOW, Check, scan
from tensorferry.checkpoint.storage.small_file import SmallFile
from tensorferry.dtypes import Array
from tensorferry.proto.tensor_pb2 import DT_STRING, DT_VARIANT

T = TypeVar("T")
_Placement: TypeAlias = tuple[int, Piece, Box | None, Box | None]
"""A request's number, a piece, the box of it that is needed, and the box of the result that this fills.

A box of None means the whole. This is a plain tuple for speed, since there is one for every tensor.
"""

_UNCHECKED_ALLOCATION = 32 * MIB
"""A read that allocates less than this does not first spend a round trip on the files' sizes."""
_UNCHECKED_ADDRESS_SPACE = 4096 * MIB
"""Nor does one of less than this, if it can use no more memory than the files turn out to have bytes."""


class BundleReader:
    format = "bundle"
    casts = True

    def __init__(self, prefix: str, index_file: SmallFile) -> None:
        refuse_lfs_pointer(index_file.data, index_file.uri)
        with blaming(index_file.uri):
            index = decode_index(index_file.data)
        self._data = DataFiles(
            {shard: data_uri(prefix, shard, index.shard_count) for shard in index.shards()}
        )
        self._index_file = index_file
        self._index = index
        self._trusted_shards: set[int] = set()
        self.uri = prefix
        self.version = index_file.identity
        self.files = [index_file.uri, *self._data.uris.values()]
        self.specs = index.specs
        self.extras = index.extras
        self.metadata: Mapping[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BundleReader, (self.uri, self._index_file)

    def read(self, requests: Sequence[Request], progress: Progress | None = None) -> list[Array]:
        small = packable(requests, self._index)
        packs, is_packed = Packs(small, self._index), set(small)
        others = [request for request in requests if request.name not in is_packed]
        placements = [
            each for number, request in enumerate(others) for each in self._placements(number, request)
        ]
        pieces = [*packs.pieces, *(piece for _, piece, _, _ in placements)]
        with advising(), self._explaining(pieces):
            allocation = sum(pack.size for pack in packs.pieces) + sum(map(self._allocation, others))
            with self._checking_sizes(pieces, allocation):
                arrays = [target_of(request, self.specs[request.name]) for request in others]
                self._fill(arrays, placements, packs, progress)
            packed, rest = iter(packs.arrays()), iter(arrays)
        self._check_not_replaced({piece.shard for _, piece, box, _ in placements if box is not None})
        return [next(packed if request.name in is_packed else rest) for request in requests]

    def verify(self, progress: Progress | None = None) -> bool:
        pieces = self._stored_pieces()
        with advising(), self._explaining(pieces):
            for _ in self._scan(pieces, VERIFY_WINDOW, progress):
                pass
        return True

    @property
    def big_endian(self) -> bool:
        return self._index.big_endian

    def checked_pieces(self) -> list[Piece]:
        """Every piece in storage order, once the shards are known to be long enough for them."""
        pieces = self._stored_pieces()
        with advising(), self._explaining(pieces):
            self._data.check_sizes(pieces)
        return pieces

    def stored_bytes(self, pieces: Sequence[Piece], progress: Progress | None) -> Iterator[memoryview]:
        """The pieces' bytes as they are stored, end to end, verified as in `scan`."""
        with advising(), self._explaining(pieces):
            yield from self._scan(pieces, COPY_WINDOW, progress)

    def stored_boxes(self, name: str) -> list[Box]:
        """The boxes of a tensor's pieces, each of which has a checksum of its own."""
        return [piece.stored_box for piece in self._index.pieces_of(name)]

    def close(self) -> None:
        self._data.close()

    def _placements(self, number: int, request: Request) -> list[_Placement]:
        spec, pieces = self.specs[request.name], self._index.pieces_of(request.name)
        require_readable(request.name, spec, self.uri)
        if request.box is None and len(pieces) == 1 and pieces[0].box is None:
            return [(number, pieces[0], None, None)]
        box = boxes.whole(spec.shape) if request.box is None else request.box
        with blaming(self._index_file.uri):
            overlaps = records.covering_boxes(request.name, [piece.stored_box for piece in pieces], box)
        placements: list[_Placement] = []
        for position, overlap in overlaps.items():
            stored = pieces[position].stored_box
            needed = None if overlap == stored else boxes.relative(overlap, stored)
            placements.append((number, pieces[position], needed, boxes.relative(overlap, box)))
        return placements

    def _allocation(self, request: Request) -> int:
        spec = self.specs[request.name]
        if spec.code == DT_STRING:
            return 8 * math.prod(spec.shape) + spec.nbytes
        if request.out is not None:
            return 0
        return spec.nbytes if request.box is None else spec.share(request.box)

    @contextlib.contextmanager
    def _checking_sizes(self, pieces: Sequence[Piece], allocation: int) -> Iterator[None]:
        """Guard a read against an index that claims more than its files hold.

        A new numeric array takes no memory until bytes arrive for it. So the check can often come last,
        when the replies have told the sizes.
        """
        if allocation <= _UNCHECKED_ALLOCATION:
            yield
            return
        texts = {piece.name for piece in pieces if piece.code == DT_STRING}
        touched = sum(self._allocation(Request(name)) for name in texts)
        if allocation > _UNCHECKED_ADDRESS_SPACE or touched > _UNCHECKED_ALLOCATION or share_bytes(pieces):
            self._data.check_sizes(pieces)
        try:
            yield
        except MemoryError:
            self._data.check_sizes(pieces)
            raise
        self._data.check_sizes(pieces)

    def _fill(
        self,
        arrays: Sequence[Array],
        placements: Sequence[_Placement],
        packs: Packs,
        progress: Progress | None,
    ) -> None:
        fetch = Fetch(self._data, big_endian=self._index.big_endian)
        packs.add_to(fetch)
        strings = []
        for number, piece, box, place in placements:
            out = arrays[number] if place is None else arrays[number][boxes.as_index(place)]
            if piece.code == DT_STRING:
                strings.append((piece, box, out, fetch.add_unchecked(piece)))
            else:
                fetch.add(piece, box, out)
        packs.verify(dict(fetch.run(progress)), self._data)
        for piece, box, out, stored in strings:
            out[...] = self._decoding(encoded.read_strings)(piece, stored)[boxes.as_index(box or ())]

    def _decoding(
        self, decode: Callable[[Piece, memoryview, encoded.ByteOrder], T]
    ) -> Callable[[Piece, memoryview], T]:
        def decode_piece(piece: Piece, stored: memoryview) -> T:
            with blaming(self._data.uris[piece.shard]):
                return decode(piece, stored, "big" if self._index.big_endian else "little")

        return decode_piece

    def _stored_pieces(self) -> list[Piece]:
        """Every piece in storage order, once each partitioned tensor is known to be complete."""
        with blaming(self._index_file.uri):
            for name in self._index.slices:
                records.covering_boxes(name, self.stored_boxes(name), boxes.whole(self.specs[name].shape))
        return sorted(self._index.all_pieces(), key=lambda piece: (piece.shard, piece.offset))

    def _scan(
        self, pieces: Sequence[Piece], window_bytes: int, progress: Progress | None
    ) -> Iterator[memoryview]:
        checks: dict[int, Check] = {
            DT_STRING: self._decoding(encoded.check_strings),
            DT_VARIANT: self._decoding(encoded.check_variants),
        }
        return scan(self._data, pieces, window_bytes, checks, progress)

    def _check_not_replaced(self, shards: set[int]) -> None:
        """A partial read has no checksum, so check that the index has not changed since it was opened."""
        if not shards <= self._trusted_shards:
            self._require_current()
            self._trusted_shards |= shards

    def _require_current(self) -> None:
        if not self._index_file.is_current():
            raise VersionMismatchError(
                "The checkpoint was replaced or removed after it was opened; open it again", self.uri
            )

    @contextlib.contextmanager
    def _explaining(self, pieces: Sequence[Piece]) -> Iterator[None]:
        """Tell a replaced checkpoint from a damaged one, and name the tensor that a short file lacks."""
        try:
            yield
        except FileNotFoundError as error:
            self._require_current()
            raise DataLossError("A data file of the checkpoint is missing", error.filename) from error
        except DataLossError:
            self._require_current()
            with contextlib.suppress(FileNotFoundError):
                self._data.check_sizes(pieces)
            raise
