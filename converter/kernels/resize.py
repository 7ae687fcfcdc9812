"""Weighted sums of slices along one axis, of which every resize is made."""

from __future__ import annotations

import math

import numpy as np

from converter.ir.dtypes import Array

# NumPy is slow when its innermost loop is shorter than this.
_SHORT_RUN = 64


def resample(x: Array, indices: Array, weights: Array, axis: int) -> Array:
    """Slice `i` of the result sums `weights[i, k]` times slice `indices[i, k]`."""
    # Work in memory order, so that a transposed view is neither copied nor undone.
    order = np.argsort([-abs(stride) for stride in x.strides], kind="stable").tolist()
    x, axis = x.transpose(order), order.index(axis)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    run = math.prod(after)
    slices = np.ascontiguousarray(x).reshape(math.prod(before), x.shape[axis], run)
    taps = weights.T[:, :, None]
    if run < _SHORT_RUN:
        taps = np.repeat(taps, run, axis=2)

    def term(tap: int) -> Array:
        taken = slices.take(indices[:, tap], axis=1)
        taken *= taps[tap]
        return taken

    total = term(0)
    for tap in range(1, len(taps)):
        total += term(tap)
    return total.reshape(*before, len(indices), *after).transpose(np.argsort(order))
