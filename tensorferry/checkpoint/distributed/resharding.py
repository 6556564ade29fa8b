"""Reading a process's boxes so that they are verified, even where they cut across the stored slices."""

import math
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from filesystems.progress import Progress
from tensorferry.checkpoint import boxes
from tensorferry.checkpoint.boxes import Box
from tensorferry.checkpoint.reader import Reader, Request
from tensorferry.dtypes import Array

_SPARE_FRACTION = 0.25
_SPARE_BYTES = 128 << 10
"""For the sake of checksums, a box may grow by that fraction and these bytes."""


@runtime_checkable
class _Partitioned(Protocol):
    def stored_boxes(self, name: str) -> list[Box]: ...


def read_shares(reader: Reader, requests: Sequence[Request], progress: Progress | None) -> list[Array]:
    """`reader.read`, with each box widened to whole stored slices where that costs little."""
    widened = [_widened(reader, request) for request in requests]
    arrays = reader.read(widened, progress)
    for number, (request, wider) in enumerate(zip(requests, widened, strict=True)):
        if wider is not request:
            assert request.box is not None and wider.box is not None
            wanted = arrays[number][boxes.as_index(boxes.relative(request.box, wider.box))]
            if request.out is None:
                arrays[number] = wanted.copy()
            else:
                request.out[...] = wanted
                arrays[number] = request.out
    return arrays


def _widened(reader: Reader, request: Request) -> Request:
    if request.box is None:
        return request
    spec = reader.specs[request.name]
    stored = (
        reader.stored_boxes(request.name) if isinstance(reader, _Partitioned) else [boxes.whole(spec.shape)]
    )
    touched = [request.box, *(box for box in stored if boxes.overlap(box, request.box) is not None)]
    hull = tuple(
        (min(start for start, _ in extents), max(stop for _, stop in extents))
        for extents in zip(*touched, strict=True)
    )
    affordable = spec.share(hull) <= math.ceil(spec.share(request.box) * (1 + _SPARE_FRACTION)) + _SPARE_BYTES
    return Request(request.name, hull) if affordable and hull != request.box else request
