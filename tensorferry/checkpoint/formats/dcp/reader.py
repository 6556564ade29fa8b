"""Reading a DCP folder. Each slice is a file of `torch.save` within a shard, and is parsed on first need."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from filesystems.errors import DataLossError, UnsupportedError, VersionMismatchError
from filesystems.ops import parallel_map
from filesystems.transfer import Download
from filesystems.uri import basename, join, parent
from tensorferry.checkpoint.core import boxes
from tensorferry.checkpoint.core.boxes import Box
from tensorferry.checkpoint.core.errors import blaming, refuse_lfs_pointer
from tensorferry.checkpoint.core.limits import MAX_INDEX_BYTES
from tensorferry.checkpoint.formats.archives.directory import data_offsets
from tensorferry.checkpoint.formats.archives.excerpt import Excerpt, fetch_ahead
from tensorferry.checkpoint.formats.archives.header import SIGNATURE
from tensorferry.checkpoint.formats.dcp.index import Item, Place, Sliced, decode_index
from tensorferry.checkpoint.formats.dcp.naming import INDEX_NAME, NAME
from tensorferry.checkpoint.formats.pytorch.layouts import Saved, read_zip
from tensorferry.checkpoint.formats.pytorch.leaves import tensor_of
from tensorferry.checkpoint.formats.pytorch.tree import Leaf, TreeBuilder
from tensorferry.checkpoint.formats.tensorflow.records import covering_boxes
from tensorferry.checkpoint.formats.views.reader import Contents, ViewReader, Views, check_growth
from tensorferry.checkpoint.formats.views.view import View
from tensorferry.checkpoint.storage.piece_reader import explaining_missing
from tensorferry.checkpoint.storage.small_file import SmallFile
from tensorferry.checkpoint.trees.structure import SEPARATOR

_END_BYTES = 1536
"""At each end of a slice's archive, this holds all but the values."""


def open_dcp(uri: str) -> "DcpReader | None":
    if (index_file := SmallFile.read(uri, MAX_INDEX_BYTES)) is None:
        return None
    refuse_lfs_pointer(index_file.data, uri)
    with blaming(uri), explaining_missing(index_file):
        return DcpReader(index_file, *decode_index(index_file.data))


class DcpReader(ViewReader):
    """Values other than tensors, such as a step or a learning rate, are read when the folder is opened."""

    def __init__(self, index_file: SmallFile, items: Sequence[Item], files: Sequence[str]) -> None:
        folder = parent(index_file.uri)
        super().__init__(NAME, [(join(folder, name), None) for name in files], Contents({}, []), index_file)
        self.uri = folder if basename(index_file.uri) == INDEX_NAME else index_file.uri
        self._shards = {name: shard for shard, name in enumerate(files)}
        self._parsed: dict[Place, View] = {}
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._hold(self._contents(items))
            on_failure.pop_all()

    def stored_boxes(self, name: str) -> list[Box]:
        tensor = self._tensors[name]
        return list(tensor.slices) if isinstance(tensor, Sliced) else [boxes.whole(tensor.spec.shape)]

    def _contents(self, items: Sequence[Item]) -> Contents:
        values = self._read_saved(item.stored for item in items if isinstance(item.stored, Place))
        builder, root = TreeBuilder(), _Branch()
        for path, stored in items:
            name, branch = SEPARATOR.join(map(str, path)), root
            for key in path[:-1]:
                if not isinstance(branch := branch.setdefault(key, _Branch()), _Branch):
                    raise DataLossError(f"The index puts {name!r} within another value")
            if path[-1] in branch:
                raise DataLossError(f"The index has two values at {name!r}")
            if isinstance(stored, Place):
                branch[path[-1]] = builder.build(values[stored], name)
                # An index may name one place many times, but its bytes raise the builder's limits only once.
                values[stored] = values[stored]._replace(pickle_bytes=0, stored_bytes=0)
            else:
                branch[path[-1]] = Leaf(stored)
        storages = [storage for saved in values.values() for storage in saved.storages]
        contents = builder.contents(_plain(root), storages, self.uri)
        views = [each for each in contents.tensors.values() if isinstance(each, View)]
        check_growth(views, sum(place.size for place in values))
        return contents

    def _views(self, asked: Sequence[tuple[str, Box]]) -> list[Views]:
        found = super()._views(asked)
        touched: list[tuple[Views, str, Box, Place]] = []
        for views, (name, box) in zip(found, asked, strict=True):
            if isinstance(tensor := self._tensors[name], Sliced) and 0 not in boxes.shape_of(box):
                slices = list(tensor.slices.items())
                touched += [(views, name, *slices[at]) for at in covering_boxes(name, tensor.slices, box)]
        fresh = self._read_saved(place for *_, place in touched if place not in self._parsed)
        for views, name, stored, place in touched:
            view = self._parsed.get(place) or tensor_of(fresh[place].parsed, name)
            expected = self.specs[name].code, boxes.shape_of(stored)
            if not isinstance(view, View) or view.spec[:2] != expected:
                raise DataLossError(f"A stored slice of tensor {name!r} is not what the index says")
            views.append((stored, self._parsed.setdefault(place, view)))
        places = {place for *_, place in touched}
        check_growth((self._parsed[place] for place in places), sum(place.size for place in places))
        return found

    def _read_saved(self, places: Iterable[Place]) -> dict[Place, Saved]:
        by_shard: dict[int, list[Place]] = defaultdict(list)
        for place in dict.fromkeys(places):
            by_shard[self._shards[place.file]].append(place)
        found = parallel_map(
            lambda shard: _read_shard(self._data.source(shard), shard, by_shard[shard]), by_shard
        )
        # DCP saves over the same names, so only an unchanged index shows that the shards are its own.
        if by_shard and self.index_file and not self.index_file.is_current():
            raise VersionMismatchError(
                "The checkpoint was replaced after it was opened; open it again", self.index_file.uri
            )
        return {place: saved for each in found for place, saved in each.items()}


class _Branch(dict[Any, Any]):
    """A container that the index's paths imply, as opposed to a dict within a stored value."""


def _plain(node: Any) -> Any:
    if not isinstance(node, _Branch):
        return node
    if node and node.keys() == set(range(len(node))):
        return [_plain(node[position]) for position in range(len(node))]
    return {key: _plain(child) for key, child in node.items()}


def _read_shard(file: Download, shard: int, places: Sequence[Place]) -> dict[Place, Saved]:
    archives = {place: Excerpt(file, place.offset, place.size) for place in places}
    size = file.stat().size
    if any(place.offset + place.size > size for place in places) or sum(each.size for each in places) > size:
        refuse_lfs_pointer(file.read(0, 64), file.uri)
        raise DataLossError(f"The shard is cut short: the index needs more than its {size} bytes", file.uri)
    fetch_ahead(ends for archive in archives.values() for ends in _ends(archive))
    with blaming(file.uri):
        return {place: _read_archive(archive, shard) for place, archive in archives.items()}


def _ends(archive: Excerpt) -> list[tuple[Excerpt, int, int]]:
    if archive.size <= 2 * _END_BYTES:
        return [(archive, 0, archive.size)]
    return [(archive, 0, _END_BYTES), (archive, archive.size - _END_BYTES, _END_BYTES)]


def _read_archive(archive: Excerpt, shard: int) -> Saved:
    if archive.read(0, len(SIGNATURE)) != SIGNATURE:
        if archive.file.read(8, 2) == b'{"':
            raise UnsupportedError("DCP wrote this shard as safetensors; open it as a file of its own")
        raise DataLossError(f"The shard has no archive of torch.save at byte {archive.start}")
    saved = read_zip(archive, shard)
    offsets = data_offsets(archive, [storage.member for storage in saved.storages if storage.member])
    for storage, offset in zip(saved.storages, offsets, strict=True):
        storage.offset = archive.start + offset
    return saved
