"""Non-max suppression."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Candidates are taken a block at a time, so that those never reached cost nothing.
_BLOCK = 256


def non_max_suppression(
    boxes: NDArray[Any],
    scores: NDArray[Any],
    limit: int,
    max_overlap: float,
    min_score: float,
) -> NDArray[np.int64]:
    """Return a row of (image, class, box) for each box that is kept."""
    rows = [np.zeros((0, 3), np.int64)]
    for image, corners in enumerate(boxes):
        first, second = corners.T[:2], corners.T[2:]
        edges = np.concatenate([np.minimum(first, second), np.maximum(first, second)])
        for label, class_scores in enumerate(scores[image]):
            candidates = np.flatnonzero(class_scores > min_score)
            order = candidates[np.argsort(-class_scores[candidates], kind="stable")]
            kept = _keep(edges, order, limit, max_overlap)
            rows.append(np.stack(np.broadcast_arrays(image, label, kept), axis=-1))
    return np.concatenate(rows)


def _keep(
    edges: NDArray[Any], order: NDArray[np.int64], limit: int, max_overlap: float
) -> NDArray[np.int64]:
    kept: list[int] = []
    for start in range(0, len(order), _BLOCK):
        if len(kept) >= limit:
            break
        block = order[start : start + _BLOCK]
        beaten = _overlaps(edges[:, kept], edges[:, block]) > max_overlap
        block = block[~beaten.any(axis=0)]
        clashes = _overlaps(edges[:, block], edges[:, block]) > max_overlap
        dropped = np.zeros(len(block), bool)
        for position, box in enumerate(block.tolist()):
            if not dropped[position]:
                kept.append(box)
                dropped |= clashes[position]
    return np.array(kept[:limit], np.int64)


def _overlaps(these: NDArray[Any], those: NDArray[Any]) -> NDArray[Any]:
    """Intersection over union for each pair. It is NaN for two empty boxes."""
    a, b = these[:, :, None], those[:, None, :]
    sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    shared = sides[0] * sides[1]
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    overlaps: NDArray[Any] = shared / (areas - shared)
    return overlaps
