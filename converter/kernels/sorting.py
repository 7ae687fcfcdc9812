"""Ranking and grouping elements."""

from __future__ import annotations

import heapq

import numpy as np

from converter.ir.dtypes import Array


def top_indices(x: Array, k: int, largest: bool) -> Array:
    """Where the k extremes of each row are, in order. Of ties, the earlier is first."""
    keys = x if not largest else -x if x.dtype.kind == "f" else ~x
    if not 0 < 4 * k < x.shape[-1] or not x.size:
        return np.argsort(keys, axis=-1, kind="stable")[..., :k]
    # A partition breaks ties at will, so it must keep all that tie for the last place.
    last = np.partition(keys, k - 1, axis=-1)[..., k - 1 : k]
    count = int(np.max(np.sum(~(keys > last), axis=-1)))
    candidates = np.sort(np.argpartition(keys, count - 1, axis=-1)[..., :count])
    order = np.argsort(np.take_along_axis(keys, candidates, -1), axis=-1, kind="stable")
    return np.take_along_axis(candidates, order[..., :k], -1)


def heap_indices(rows: Array, k: int) -> Array:
    """Where the k largest of each row are, as a heap that was fed the row has them."""
    order = top_indices(rows, rows.shape[1], largest=True)
    if k == rows.shape[1]:
        return order
    found = np.empty((len(rows), k), np.int64)
    for i, scores in enumerate((-np.argsort(order)).tolist()):
        heap = scores[: k + 1]
        heapq.heapify(heap)
        heapq.heappop(heap)
        for score in scores[k + 1 :]:
            if heap and score > heap[0]:  # `heappushpop` would leave another order.
                heapq.heappop(heap)
                heapq.heappush(heap, score)
        found[i] = heap
    return np.take_along_axis(order, -found, 1)


def row_classes(rows: Array, ascending: bool) -> Array:
    """A number for each row of a matrix, which equal rows share."""
    if not rows.size:
        return np.zeros(len(rows), np.int64)
    ranks = np.unique(rows.ravel(), return_inverse=True, equal_nan=False)[1]
    keys = ranks if rows.shape[1] == 1 else ranks.reshape(rows.shape)
    _, firsts, classes = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    return classes if ascending else np.argsort(np.argsort(firsts))[classes]
