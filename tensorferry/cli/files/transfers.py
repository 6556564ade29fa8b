"""Copying or moving many sources: small files side by side, and an index only after its data."""

import errno
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import filesystems as fs
import tensorferry
from filesystems.folders import Listing, copy_listed, plan_sync
from filesystems.ops import MIB, parallel_map
from filesystems.transfer import Progress
from filesystems.uri import absolute, as_folder, as_text, join, parent, without_secrets
from tensorferry.cli.files.batch import INDEX_SUFFIXES, Batch, stage_of
from tensorferry.cli.files.filters import Filter
from tensorferry.cli.files.sources import Source, folders_above, require_removable

_SMALL_BYTES = MIB
_SMALL_AT_ONCE = 32
# These concern one file. After any other error, such as a full disk, the next file would fail too.
_ERRORS_OF_ONE_FILE = (
    PermissionError,
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    fs.VersionMismatchError,
    fs.DataLossError,
)


class Transfer(NamedTuple):
    source: Source
    target: str

    def as_json(self) -> dict[str, str]:
        return {"source": without_secrets(self.source.uri), "target": without_secrets(self.target)}


class _Carrier:
    def __init__(self, batch: Batch, chosen: Filter, progress: Progress | None) -> None:
        self._batch = batch
        self._chosen = chosen
        self._progress = progress

    def run(self, transfers: Sequence[Transfer], missing: Sequence[str] = ()) -> list[Transfer]:
        """Return those that succeeded. An index that may refer to a `missing` source is held back."""
        done: set[Transfer] = set()
        failed = list(missing)

        def carry(transfer: Transfer, progress: Progress | None = None) -> None:
            with self._batch.attempt(transfer.source.uri):
                _require_its_data(transfer.source, failed)
                if self._carry(transfer.source, transfer.target, progress):
                    done.add(transfer)

        for _, group in itertools.groupby(sorted(transfers, key=_stage), _stage):
            stage = list(group)
            parallel_map(carry, filter(_is_small, stage), _SMALL_AT_ONCE)
            for transfer in itertools.filterfalse(_is_small, stage):
                carry(transfer, self._progress)
            failed += [transfer.source.uri for transfer in stage if transfer not in done]
        return [transfer for transfer in transfers if transfer in done]

    def _carry(self, source: Source, target: str, progress: Progress | None) -> bool:
        """False if a part of it failed, which has been reported."""
        raise NotImplementedError

    def _listing(self, folder: Source, *, follow_links: bool) -> Listing:
        listing, closed = self._batch.tree(folder, self._chosen, follow_links=follow_links)
        return [row for row in self._chosen.rows(folder, listing) if row[0] not in closed]

    def _one_by_one(self, folder: Source, listing: Listing, target: str) -> bool:
        transfers = []
        for name, entry in listing:
            if {"", ".", ".."} & set(name.removesuffix("/").split("/")):
                raise ValueError(f"{join(folder.uri, name)!r} has no safe place under {as_text(target)!r}")
            name = name.removesuffix("/")
            transfers.append(Transfer(Source(join(folder.uri, name), entry), join(target, name)))
        self.run(transfers, self._batch.failed_in(folder))
        return not self._batch.failed_in(folder)


class Copier(_Carrier):
    def listing(self, folder: Source) -> Listing:
        """What is to be copied from a folder."""
        return self._listing(folder, follow_links=True)

    def copy_rows(self, folder: Source, listing: Listing, target: str) -> bool:
        """Copy all that can be copied. False if a part of the folder failed, which has been reported."""
        if self._batch.failed_in(folder):
            return self._copy_each(folder, listing, target)
        try:
            copy_listed(folder.uri, listing, target, progress=self._progress)
        except _ERRORS_OF_ONE_FILE as error:
            failed = _failed_name(error, folder, target)
            return self._copy_each(folder, _left_to_copy(folder, listing, target, failed), target)
        return True

    def _copy_each(self, folder: Source, listing: Listing, target: str) -> bool:
        parents = {above for name, _ in listing for above in folders_above(name)}
        for row in listing:
            if row[1].is_dir and row[0] not in parents:
                with self._batch.attempt(join(folder.uri, row[0])):
                    copy_listed(folder.uri, [row], target)
        return self._one_by_one(folder, [row for row in listing if not row[1].is_dir], target)

    def _carry(self, source: Source, target: str, progress: Progress | None) -> bool:
        if not source.entry.is_dir:
            copy = tensorferry.copy if source.is_checkpoint else fs.copy
            copy(source.uri, target, progress=progress)
            return True
        if self._chosen:
            return self.copy_rows(source, self.listing(source), target)
        try:
            fs.copytree(source.uri, target, progress=progress)
        except _ERRORS_OF_ONE_FILE as error:
            failed = _failed_name(error, source, target)
            return self._copy_each(
                source, _left_to_copy(source, self.listing(source), target, failed), target
            )
        return True


class Mover(_Carrier):
    def _carry(self, source: Source, target: str, progress: Progress | None) -> bool:
        if source.is_checkpoint:
            _move_checkpoint(source, target, progress)
        elif source.is_real_folder and self._chosen:
            require_removable(source)
            rows = self._listing(source, follow_links=False)
            return self._one_by_one(
                source, [row for row in rows if row[1].is_link or not row[1].is_dir], target
            )
        else:
            _refuse_own_referent(source, target)
            fs.rename(source.uri, target)
        return True


def _failed_name(error: OSError, folder: Source, target: str) -> str:
    """The file at which the library stopped. An error that concerns the whole folder is raised again."""
    uri = str(error.filename).rstrip("/")
    for prefix in join(folder.uri, ""), join(target, ""):
        if uri.startswith(prefix):
            return uri.removeprefix(prefix)
    raise error


def _left_to_copy(folder: Source, listing: Listing, target: str, failed: str) -> Listing:
    """Without the files that arrived before the library stopped. If that cannot be told, all are left."""
    try:
        missing = dict(plan_sync(folder.uri, target, listing=listing).to_copy)
    except OSError:
        return listing
    return [(name, entry) for name, entry in listing if name in missing or name == failed or entry.is_dir]


def _refuse_own_referent(source: Source, target: str) -> None:
    """A link that replaced the file that it leads to would destroy it."""
    if source.entry.is_link and fs.exists(target) and replace(source.entry, is_link=False) == fs.stat(target):
        raise ValueError(f"{as_text(source.uri)!r} is a link to {as_text(target)!r}, so it cannot replace it")


def _move_checkpoint(source: Source, target: str, progress: Progress | None) -> None:
    from tensorferry.checkpoint.manager.upkeep.deleting import delete_bundle

    index = source.uri + ".index"
    if fs.exists(target + ".index") and source.entry.version and fs.stat(target + ".index") == source.entry:
        raise ValueError(f"{as_text(source.uri)!r} and {as_text(target)!r} are the same checkpoint")
    tensorferry.copy(source.uri, target, progress=progress)
    if fs.stat(index) != source.entry:  # Also catches any other spelling of the source as the target.
        raise fs.VersionMismatchError("The checkpoint changed during the move, so it was kept", source.uri)
    delete_bundle(absolute(source.uri))


def _stage(transfer: Transfer) -> int:
    return 0 if transfer.source.entry.is_dir else stage_of(transfer.source.uri)


def _is_small(transfer: Transfer) -> bool:
    source = transfer.source
    return not (source.entry.is_dir or source.is_checkpoint) and source.entry.size < _SMALL_BYTES


def _require_its_data(source: Source, failed: Sequence[str]) -> None:
    """An index without its data would pass for a whole checkpoint, and `saved_model.pb` for a whole model."""
    if not failed or not stage_of(source.uri):
        return
    stem = as_folder(parent(source.uri))
    if source.uri.endswith(INDEX_SUFFIXES):
        stem += source.name.partition(".")[0]
    if lost := next((uri for uri in failed if uri.startswith(stem)), None):
        raise OSError(
            errno.ECANCELED, f"Held back, since it may refer to {as_text(lost)!r}", as_text(source.uri)
        )
