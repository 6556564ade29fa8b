"""A ready-made reader, for any format that stores each tensor as one range of plain bytes."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from filesystems.errors import DataLossError, VersionMismatchError
from filesystems.transfer import Progress
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.core.errors import advising, quoted
from tensorferry.checkpoint.core.reader import Request, Spec, require_readable, target_of
from tensorferry.checkpoint.storage.fetch import Fetch
from tensorferry.checkpoint.storage.pieces import DataFiles, Piece
from tensorferry.checkpoint.storage.scan import VERIFY_WINDOW, scan
from tensorferry.checkpoint.storage.small_file import NO_SUCH_FILE, SmallFile
from tensorferry.dtypes import Array


class PieceReader:
    """The tensors are little-endian and in C order. The format has checked that they lie within their files.

    `shards` has the URI and version of each file that a piece's `shard` can refer to.
    """

    casts = True

    def __init__(
        self,
        format: str,
        shards: Sequence[tuple[str, str | None]],
        pieces: Mapping[str, Piece],
        *,
        index_file: SmallFile | None = None,
        extras: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        uris = [uri for uri, _ in shards]
        self._data = DataFiles(dict(enumerate(uris)), dict(enumerate(version for _, version in shards)))
        self._pieces = pieces
        self.format, self.index_file = format, index_file
        self.files = [index_file.uri, *uris] if index_file else uris
        self.uri = self.files[0]
        self.version = [index_file and index_file.identity, *(version for _, version in shards)]
        self.specs = {name: Spec(piece.code, piece.shape, piece.size) for name, piece in pieces.items()}
        self.extras, self.metadata = extras or {}, metadata or {}

    def read(self, requests: Sequence[Request], progress: Progress | None = None) -> list[Array]:
        fetch, arrays = Fetch(self._data), []
        for request in requests:
            name, box, _ = request
            require_readable(name, self.specs[name], self.uri)
            piece, out = self._pieces[name], target_of(request, self.specs[name])
            if out.size:
                fetch.add(piece, None if box is None or box == boxes.whole(piece.shape) else box, out)
            arrays.append(out)
        with advising(), explaining_missing(self.index_file):
            fetch.run(progress)
        return arrays

    def verify(self, progress: Progress | None = None) -> bool:
        pieces = self.stored_pieces()
        for _ in self.stored_bytes(pieces, VERIFY_WINDOW, progress):
            pass
        return all_had_checksums(self._data.uris[piece.shard] for piece in pieces if piece.crc is None)

    def stored_pieces(self) -> list[Piece]:
        """All that `verify` reads, in the order of the files."""
        return sorted(self._pieces.values(), key=lambda piece: (piece.shard, piece.offset))

    def stored_bytes(
        self, pieces: Sequence[Piece], window_bytes: int, progress: Progress | None
    ) -> Iterator[memoryview]:
        """The pieces' bytes, end to end, verified as in `scan`."""
        with advising(), explaining_missing(self.index_file):
            yield from scan(self._data, pieces, window_bytes, {}, progress)

    def close(self) -> None:
        self._data.close()


def all_had_checksums(unchecked: Iterable[str]) -> bool:
    """What `verify` returns, given the files that lack checksums. They get a warning."""
    if files := quoted(dict.fromkeys(unchecked)):
        message = f"No checksums in {files}: the layout is sound, but damaged values would pass"
        warnings.warn(message, stacklevel=3)
    return not files


@contextlib.contextmanager
def explaining_missing(index_file: SmallFile | None) -> Iterator[None]:
    """When a shard is not found, say whether the checkpoint was replaced or is damaged."""
    try:
        yield
    except NO_SUCH_FILE as error:
        if index_file and index_file.is_current():
            raise DataLossError("A shard of the checkpoint is missing", error.filename) from error
        message = "The checkpoint was replaced or removed after it was opened; open it again"
        raise VersionMismatchError(message, index_file.uri if index_file else error.filename) from error
