"""Non-maximum suppression: keeping the best of the boxes that overlap."""

import numpy as np

from tensorferry.dtypes import Array
from tensorferry.runtime.registry import Engine, Kernel, op


def _overlaps(box: Array, others: Array) -> Array:
    """Intersection over union. A box is a column: two low coordinates, two high ones, and the area."""
    sides = (np.minimum(box[2:4], others[2:4]) - np.maximum(box[:2], others[:2])).clip(min=0)
    shared = sides[0] * sides[1]
    return np.where(shared > 0, shared / (box[4] + others[4] - shared), 0)


def _select(
    boxes: Array,
    scores: Array,
    limit: Array | int,
    iou_threshold: Array | float,
    score_threshold: Array | float = -np.inf,
    sigma: Array | float = 0.0,
) -> tuple[Array, Array]:
    """The indices and scores of the boxes kept, best first. With a `sigma`, overlap only lowers a score."""
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        raise ValueError(f"boxes {boxes.shape} and scores {scores.shape} must be [n, 4] and [n]")
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f"iou_threshold must be between 0 and 1, not {iou_threshold}")
    if limit < 0 or sigma < 0:
        raise ValueError("max_output_size and soft_nms_sigma must not be negative")
    indices = np.flatnonzero(scores > score_threshold)
    remaining = scores[indices]
    corners = boxes[indices].T.astype(np.float32)
    low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
    columns = np.vstack([low, high, (high - low).prod(axis=0)])
    kept: list[int] = []
    kept_scores = []
    while len(indices) and len(kept) < limit:
        best = remaining.argmax()
        kept.append(indices[best])
        kept_scores.append(remaining[best])
        overlaps = _overlaps(columns[:, best, None], columns)
        if sigma > 0:
            remaining = remaining * np.exp(-0.5 / sigma * overlaps * overlaps)
            alive = remaining > score_threshold
        else:
            alive = overlaps <= iou_threshold
        alive[best] = False
        indices, remaining, columns = indices[alive], remaining[alive], columns[:, alive]
    return np.array(kept, np.int32), np.array(kept_scores, scores.dtype)


def _padded(rows: Array, length: Array | int) -> Array:
    padded = np.zeros((int(length), *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    return padded


@op("NonMaxSuppression", host=True)
def suppress(engine: Engine, *, iou_threshold: float = 0.5) -> Kernel:
    return lambda boxes, scores, limit: _select(boxes, scores, limit, iou_threshold)[0]


@op("NonMaxSuppressionV2", "NonMaxSuppressionV3", host=True, ignore=("T_threshold",))
def suppress_v3(engine: Engine) -> Kernel:
    return lambda *inputs: _select(*inputs)[0]


@op("NonMaxSuppressionV4", outputs=("selected_indices", "valid_outputs"), host=True, ignore=("T_threshold",))
def suppress_v4(engine: Engine, *, pad_to_max_output_size: bool = False) -> Kernel:
    soft = suppress_v5(engine, pad_to_max_output_size=pad_to_max_output_size)
    return lambda *inputs: soft(*inputs)[::2]


@op("NonMaxSuppressionV5", outputs=("selected_indices", "selected_scores", "valid_outputs"), host=True)
def suppress_v5(engine: Engine, *, pad_to_max_output_size: bool = False) -> Kernel:
    def kernel(
        boxes: Array, scores: Array, limit: Array, *thresholds: Array
    ) -> tuple[Array, Array, np.int32]:
        indices, kept_scores = _select(boxes, scores, limit, *thresholds)
        length = limit if pad_to_max_output_size else len(indices)
        return _padded(indices, length), _padded(kept_scores, length), np.int32(len(indices))

    return kernel


@op(
    "CombinedNonMaxSuppression",
    outputs=("nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"),
    host=True,
)
def suppress_by_class(engine: Engine, *, pad_per_class: bool = False, clip_boxes: bool = True) -> Kernel:
    def detect(boxes: Array, scores: Array, per_class: Array, *thresholds: Array) -> Array:
        """One image's detections, best first: a row holds a box, its score and its class."""
        found = [np.empty((0, 6), np.float32)]
        for label in range(scores.shape[1]):
            kept, best = _select(boxes[:, label], scores[:, label], per_class, *thresholds)
            found.append(np.column_stack([boxes[kept, label], best, np.full_like(best, label)]))
        rows = np.concatenate(found)
        return rows[np.argsort(-rows[:, 4], kind="stable")]

    def kernel(
        boxes: Array, scores: Array, per_class: Array, total: Array, *thresholds: Array
    ) -> tuple[Array, ...]:
        if scores.ndim != 3 or boxes.shape not in [(*scores.shape, 4), (*scores.shape[:2], 1, 4)]:
            raise ValueError(f"boxes {boxes.shape} do not suit scores {scores.shape}")
        if per_class < 1 or total < 1:
            raise ValueError("max_output_size_per_class and max_total_size must be positive")
        boxes = np.broadcast_to(boxes, (*scores.shape, 4))
        length = min(int(total), int(per_class) * scores.shape[2]) if pad_per_class else int(total)
        rows = np.zeros((len(boxes), length, 6), np.float32)
        counts = np.zeros(len(boxes), np.int32)
        for image in range(len(boxes)):
            found = detect(boxes[image], scores[image], per_class, *thresholds)[:length]
            rows[image, : len(found)], counts[image] = found, len(found)
        return rows[..., :4].clip(0, 1) if clip_boxes else rows[..., :4], rows[..., 4], rows[..., 5], counts

    return kernel
