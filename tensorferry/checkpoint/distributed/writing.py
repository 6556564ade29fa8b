"""Saving one bundle from all the processes of a job: each writes its own shards, and process 0 commits."""

import contextlib
import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import filesystems as fs
from filesystems.transfer import Progress
from filesystems.uri import basename, join, parent
from tensorferry.checkpoint.core.errors import quoted
from tensorferry.checkpoint.core.slices import Slice
from tensorferry.checkpoint.core.writer import SaveOptions
from tensorferry.checkpoint.distributed.group import Group, PeerError
from tensorferry.checkpoint.distributed.plan import Offer, Plan, box_from_json
from tensorferry.checkpoint.formats.tensorflow.bundle.draft import Draft
from tensorferry.checkpoint.formats.tensorflow.bundle.naming import INDEX_SUFFIX
from tensorferry.checkpoint.formats.tensorflow.bundle.reuse import History, shards_for, write_own
from tensorferry.checkpoint.storage.commit import discard
from tensorferry.checkpoint.storage.looking import file_names
from tensorferry.checkpoint.storage.pieces import Piece
from tensorferry.checkpoint.trees import structure
from tensorferry.checkpoint.trees.capturing import Captured


def save_together(
    group: Group,
    uri: str,
    captured: Captured,
    extras: Mapping[str, Any],
    options: SaveOptions,
    history: History | None = None,
) -> None:
    """Returns in any process only once the checkpoint is committed. The `extras` of process 0 are stored."""
    prefix = uri.removesuffix(INDEX_SUFFIX)
    slices = [*(Slice(name, array) for name, array in captured.arrays.items()), *captured.slices]
    draft: Draft | None = None

    def propose() -> dict[str, Any]:
        nonlocal draft
        proposal = {
            "offers": list(map(Offer.of, slices)),
            "spread": captured.spread,
            "tree": captured.structure,
        }
        if group.rank == 0:
            draft = Draft.begin(prefix, options, shards=group.size * shards_for(history))
            proposal |= {"count": draft.shard_count, "exclusive": draft.expect_data is fs.ABSENT}
            proposal["reuses"] = shards_for(history) > 1
            proposal["predecessors"] = list(map(basename, draft.predecessors))
        return proposal

    proposals = group.share(propose)
    plan = Plan(
        [list(map(Offer.from_json, each["offers"])) for each in proposals],
        [name for each in proposals for name in each["spread"]],
    )
    root = functools.reduce(structure.merge, (each["tree"] for each in proposals))
    structure.check(root, {offer[0] for each in proposals for offer in each["offers"]})
    if draft is None:
        expect = fs.ABSENT if proposals[0]["exclusive"] else fs.ANY
        predecessors = [join(parent(prefix), name) for name in proposals[0]["predecessors"]]
        draft = Draft(prefix, proposals[0]["count"], options.durable, expect, predecessors)
    own = plan.written_by(group.rank, slices)
    is_empty = not any(each["offers"] for each in proposals)
    has_shard = bool(own) or (is_empty and group.rank == 0)
    usable = history if proposals[0]["reuses"] else None
    pieces = _write_shards(group, draft, own if has_shard else None, options.progress, usable)
    group.share(
        lambda: None if group.rank else _commit(draft, pieces, {**extras, **structure.as_extras(root)})
    )
    if history is not None:
        history.note(pieces)
    if group.rank == 0 and (differing := plan.differing()):
        warnings.warn(
            f"The processes hold different values of {quoted(differing)}, and only the first was saved. "
            "To keep them all, put each under a key of its own, such as the rank",
            stacklevel=2,
        )


def _write_shards(
    group: Group,
    draft: Draft,
    slices: Sequence[Slice] | None,
    progress: Progress | None,
    history: History | None,
) -> list[Piece]:
    """Write this process's files, unless `slices` is None, and return the pieces of all the files."""
    written: list[str] = []

    def write() -> list[Piece]:
        if slices is None:
            return []
        pieces = write_own(draft, slices, progress, history, rank=group.rank, processes=group.size)
        written.extend(map(draft.data_uri, {group.rank, *(piece.shard for piece in pieces)}))
        return list(pieces)

    try:
        reports = group.share(write)
    except Exception as error:
        # A process that has only lost touch cannot know that process 0 will not commit its file.
        if group.rank == 0 or isinstance(error, PeerError):
            discard(written)
        raise
    return [
        Piece(name, code, tuple(shape), box_from_json(box), *place)
        for report in reports
        for name, code, shape, box, *place in report
    ]


def _commit(draft: Draft, pieces: Sequence[Piece], extras: Mapping[str, Any]) -> None:
    with contextlib.suppress(PermissionError):  # A user who may create but not list cannot check.
        _require_visible(draft, {piece.shard for piece in pieces})
    draft.commit(pieces, extras)


def _require_visible(draft: Draft, shards: set[int]) -> None:
    """If each machine wrote to its own disk, no reader could ever reach all the shards. Refuse that."""
    seen = set(file_names(parent(draft.prefix), basename(draft.prefix) + ".data-"))
    if unseen := sorted(shard for shard in shards if basename(draft.data_uri(shard)) not in seen):
        raise fs.UnsupportedError(
            f"Process 0 cannot see the file of process {unseen[0]}: save to storage that all of them share",
            draft.prefix,
        )
