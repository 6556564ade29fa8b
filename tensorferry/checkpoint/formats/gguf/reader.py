"""Opening a GGUF file, or all the shards of a model that is split."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from filesystems.errors import DataLossError
from filesystems.ops import parallel_map
from filesystems.transfer import Download
from tensorferry import dtypes
from tensorferry.checkpoint.core.errors import blaming
from tensorferry.checkpoint.core.reader import Reader
from tensorferry.checkpoint.formats.gguf.dequantizing import Dequantized
from tensorferry.checkpoint.formats.gguf.header import Header, Listed, read_header
from tensorferry.checkpoint.formats.gguf.naming import NAME, SHARD_SUFFIX
from tensorferry.checkpoint.formats.gguf.types import PLAIN, QUANTISED, Blocks
from tensorferry.checkpoint.storage.piece_reader import PieceReader
from tensorferry.checkpoint.storage.pieces import Piece
from tensorferry.checkpoint.storage.small_file import NO_SUCH_FILE

_BLOCK_TYPES = "tensorferry.block_types"
"""The key that is added to the metadata, with the type of each quantised tensor."""


class _File(NamedTuple):
    uri: str
    version: str | None
    size: int
    header: Header


class GgufReader(PieceReader):
    """A quantised tensor appears as its stored bytes, so its last axis counts the bytes of a row."""

    def __init__(self, files: Sequence[_File]) -> None:
        pieces: dict[str, Piece] = {}
        self._blocks: dict[str, Blocks] = {}
        for shard, file in enumerate(files):
            with blaming(file.uri):
                for piece in _pieces(file, shard):
                    if pieces.setdefault(piece.name, piece) is not piece:
                        raise DataLossError(f"Two tensors are named {piece.name!r}")
            self._blocks |= {t.name: QUANTISED[t.type] for t in file.header.tensors if t.type in QUANTISED}
        metadata = files[0].header.metadata
        if metadata.get("split.tensors.count", len(pieces)) != len(pieces):
            raise DataLossError("The shards do not hold as many tensors as the first one says", files[0].uri)
        if self._blocks:
            metadata = metadata | {_BLOCK_TYPES: {name: each.name for name, each in self._blocks.items()}}
        super().__init__(NAME, [(file.uri, file.version) for file in files], pieces, metadata=metadata)

    def dequantized(self) -> Reader:
        return Dequantized(self, self._blocks)


def open_gguf(uri: str) -> GgufReader | None:
    try:
        file = _read_file(uri)
    except NO_SUCH_FILE:
        return None
    count = file.header.metadata.get("split.count", 1)
    return GgufReader([file] if count in (0, 1) else _shards(file, count))


def _read_file(uri: str) -> _File:
    with Download(uri) as source, blaming(uri):
        header = read_header(source)
        return _File(uri, source.stat().version, source.stat().size, header)


def _shards(opened: _File, count: object) -> list[_File]:
    match = SHARD_SUFFIX.search(opened.uri)
    if not match or int(match[2]) != count or not 0 < int(match[1]) <= int(match[2]):
        message = f"This is one of {count!r:.20} shards; give them names that end as in -00001-of-00002.gguf"
        raise DataLossError(message, opened.uri)

    def read_shard(number: int) -> _File:
        uri = f"{opened.uri[: match.start()]}-{number + 1:05}-of-{match[2]}.gguf"
        try:
            file = opened if uri == opened.uri else _read_file(uri)
        except NO_SUCH_FILE as error:
            raise DataLossError("A shard of the checkpoint is missing", uri) from error
        if [file.header.metadata.get(key) for key in ("split.no", "split.count")] != [number, count]:
            raise DataLossError("The shard's header gives another number than its name; was it renamed?", uri)
        return file

    return parallel_map(read_shard, range(int(match[2])))


def _pieces(file: _File, shard: int) -> list[Piece]:
    pieces = [_piece(each, shard, file.header.data_start) for each in file.header.tensors]
    stored = sorted((piece for piece in pieces if piece.size), key=lambda piece: piece.offset)
    for piece, following in itertools.pairwise(stored):
        if piece.offset + piece.size > following.offset:
            raise DataLossError(f"Tensors {piece.name!r} and {following.name!r} overlap")
    if stored and (end := stored[-1].offset + stored[-1].size) > file.size:
        raise DataLossError(
            f"Tensor {stored[-1].name!r} ends at byte {end} of a file cut short at {file.size}"
        )
    return pieces


def _piece(tensor: Listed, shard: int, data_start: int) -> Piece:
    name, shape = tensor.name, tensor.shape
    if blocks := QUANTISED.get(tensor.type):
        if not shape or shape[-1] % blocks.values:
            raise DataLossError(f"The rows of tensor {name!r} are not whole blocks of {blocks.name}")
        code, shape = dtypes.code_named("uint8"), (*shape[:-1], shape[-1] // blocks.values * blocks.size)
    elif tensor.type in PLAIN:
        code = dtypes.code_named(PLAIN[tensor.type])
    else:
        code = dtypes.foreign_code(f"tensor of GGML type {tensor.type}")
    size = math.prod(shape) * dtypes.to_numpy(code).itemsize if dtypes.has_numpy(code) else 0
    return Piece(name, code, shape, None, shard, data_start + tensor.offset if size else 0, size, None)
