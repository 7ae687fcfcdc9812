"""Non-max suppression."""

from __future__ import annotations

from itertools import zip_longest

import numpy as np

from converter import ops
from converter.ir import Value, constant, known
from converter.ir.dtypes import FLOAT32, INT32, INT64
from converter.mapper import Mapper, OnnxNode, TensorFlowNode, formula
from converter.ops.detection import non_max_suppression, overlaps_with, select_in_turn
from converter.ops.sorting import top_k


def _limit(count: Value) -> Value:
    ops.check(count >= 0, "the number of boxes to keep is negative", count)
    return ops.cast(ops.scalar(count), INT64)


class SuppressOneClass(Mapper):
    tensorflow_names = (
        "NonMaxSuppression",
        *(f"NonMaxSuppressionV{version}" for version in (2, 3, 4, 5)),
    )

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        node.attribute_as_input("iou_threshold", 3, FLOAT32)
        self.pads = node.bool("pad_to_max_output_size", False)
        self.output_count = {"4": 2, "5": 3}.get(node.op[-1], 1)

    def build(
        self,
        boxes: Value,
        scores: Value,
        limit: Value,
        max_overlap: Value,
        min_score: Value | None = None,
        sigma: Value | None = None,
    ) -> list[Value]:
        boxes, dtype = ops.ensure_shape(boxes, [-1, 4]), scores.dtype
        scores, limit = ops.ensure_shape(scores, [ops.dim(boxes, 0)]), _limit(limit)
        max_overlap = ops.cast(max_overlap, dtype)
        min_score = ops.cast(
            np.finfo(dtype).min if min_score is None else min_score, dtype
        )
        sigma = constant(0, dtype) if sigma is None else sigma
        if dtype == FLOAT32 and known(sigma) == 0:
            picks = non_max_suppression(
                boxes[None], scores[None, None], limit, max_overlap, min_score
            )[:, 2]
            best = ops.gather(scores, picks)
        else:
            picks, best = _soft(boxes, scores, limit, max_overlap, min_score, sigma)
        count = ops.dim(picks, 0)
        if self.pads:
            picks, best = (ops.pad(x, [(0, limit - count)]) for x in (picks, best))
        picks, count = ops.cast(picks, INT32), ops.cast(count, INT32)
        return [[picks], [picks, count], [picks, best, count]][self.output_count - 1]


def _soft(
    boxes: Value,
    scores: Value,
    limit: Value,
    max_overlap: Value,
    min_score: Value,
    sigma: Value,
) -> tuple[Value, Value]:
    """Let overlaps lower scores. With a sigma of 0, they drop boxes as usual."""
    is_valid = (max_overlap >= 0) & (max_overlap <= 1)
    ops.check(is_valid, "the IoU threshold is not in [0, 1]", max_overlap)
    ops.check(sigma >= 0, "soft_nms_sigma is negative", sigma)
    rate = ops.where(sigma > 0, -0.5 / sigma, 0)

    def penalty(box: Value) -> tuple[Value, Value]:
        overlap = ops.cast(overlaps_with(ops.cast(boxes, FLOAT32), box), scores.dtype)
        return ops.exp(rate * overlap * overlap), (overlap > max_overlap) & (sigma <= 0)

    return select_in_turn(scores, limit, min_score, penalty)


def _with_overlaps(
    overlaps: Value, scores: Value, limit: Value, max_overlap: Value, min_score: Value
) -> Value:
    scores = ops.ensure_shape(scores, [-1])
    overlaps = ops.ensure_shape(overlaps, [ops.dim(scores, 0)] * 2)

    def penalty(box: Value) -> tuple[Value, Value]:
        return constant(1, FLOAT32), overlaps[:, box] > max_overlap

    return ops.cast(select_in_turn(scores, _limit(limit), min_score, penalty)[0], INT32)


formula(_with_overlaps, tensorflow="NonMaxSuppressionWithOverlaps")


class CombinedNonMaxSuppression(Mapper):
    tensorflow_names = ("CombinedNonMaxSuppression",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.pad_per_class = node.bool("pad_per_class")
        self.clips = node.bool("clip_boxes")

    def build(
        self,
        boxes: Value,
        scores: Value,
        per_class: Value,
        total: Value,
        *thresholds: Value,
    ) -> list[Value]:
        scores = ops.ensure_shape(scores, [-1] * 3)
        images, count, classes = (ops.dim(scores, axis) for axis in range(3))
        boxes = ops.ensure_shape(boxes, [images, count, -1, 4])
        ops.check(
            (per_class > 0) & (total > 0), "the numbers of boxes must be positive"
        )
        per_class, total = ops.cast(per_class, INT64), ops.cast(total, INT64)
        if self.pad_per_class:
            total = ops.minimum(total, per_class * classes)

        # Classes share one set of boxes or have one each. Each set acts as an image.
        sets = ops.dim(boxes, 2)
        sharing = classes // sets
        boxes = ops.reshape(ops.move_axis(boxes, 2, 1), [images * sets, count, 4])
        scores = ops.reshape(
            ops.move_axis(scores, 2, 1), [images * sets, sharing, count]
        )
        rows = non_max_suppression(boxes, scores, per_class, *thresholds)
        nothing = ops.full(ops.shape(scores), -np.inf, FLOAT32)
        kept = ops.scatter_nd(nothing, rows, ops.gather_nd(scores, rows))
        kept = ops.reshape(kept, [images, classes * count])

        found = ops.minimum(total, classes * count)
        best, place = top_k(kept, found, 1)
        label, is_real = place // count, best > -np.inf
        owner = ops.arange(0, images)[:, None] * sets + label // sharing
        corners = ops.gather_nd(boxes, ops.stack([owner, place % count], 2))
        corners = ops.clip(corners, 0, 1) if self.clips else corners
        widths = [(0, 0), (0, total - found)]
        return [
            ops.pad(ops.where(is_real[..., None], corners, 0), [*widths, (0, 0)]),
            ops.pad(ops.where(is_real, best, 0), widths),
            ops.pad(ops.where(is_real, ops.cast(label, FLOAT32), 0), widths),
            ops.reduce_sum(ops.cast(is_real, INT32), 1),
        ]


class SuppressEachClass(Mapper):
    onnx_names = ("NonMaxSuppression",)

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.is_centered = node.bool("center_point_box")

    def build(self, boxes: Value, scores: Value, *optional: Value | None) -> Value:
        if self.is_centered:
            center, half = boxes[..., :2], boxes[..., 2:] / 2
            boxes = ops.concat([center - half, center + half], -1)
        defaults = constant(0, INT64), constant(0, FLOAT32), constant(-np.inf, FLOAT32)
        limit, *thresholds = (
            default if value is None else ops.scalar(value)
            for value, default in zip_longest(optional, defaults)
        )
        return non_max_suppression(boxes, scores, ops.maximum(limit, 0), *thresholds)
