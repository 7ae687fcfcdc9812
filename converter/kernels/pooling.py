"""Pooling of `[batch, *spatial, channels]` arrays. Padding never enters a result."""

from functools import reduce
from typing import Any

import numpy as np

from converter.ir.dtypes import Array, lowest
from converter.kernels.windows import Window


def max_pool(x: Array, window: Window) -> Array:
    """Like TensorFlow's and ONNX Runtime's kernels, this passes over NaN."""
    return _pool(np.fmax, x, window, lowest(x.dtype))


def average_pool(x: Array, window: Window) -> Array:
    ones = np.ones((1, *x.shape[1:-1], 1), x.dtype)
    counts = np.maximum(_pool(np.add, ones, window, 0), 1)
    mean: Array = _pool(np.add, x, window, 0) / counts
    return mean


def max_pool_indices(x: Array, window: Window) -> Array:
    """The row-major spatial index of each window's first maximum."""
    sizes = x.shape[1:-1]
    positions, best = window.positions(sizes), max_pool(x, window)
    places = window.pad(np.arange(np.prod(sizes)).reshape(1, *sizes, 1), -1)
    padded, indices = window.pad(x), np.zeros(best.shape, np.int64)
    all_nan = best != best
    for _, visited in reversed(list(window.taps(positions))):
        found, place = (padded[visited] == best) | all_nan, places[visited]
        np.copyto(indices, place, where=found & (place >= 0))
    return indices


def _pool(combine: np.ufunc, x: Array, window: Window, fill: Any) -> Array:
    """Reduce one axis at a time, which takes `sum(size)` steps, not `prod(size)`."""
    positions = window.positions(x.shape[1:-1])
    x = window.pad(x, fill)
    axes = zip(window.size, window.strides, window.dilations, positions, strict=True)
    for axis, (size, stride, dilation, count) in enumerate(axes, 1):
        lead, starts = (slice(None),) * axis, range(0, size * dilation, dilation)
        x, *rest = (x[*lead, i : i + count * stride : stride] for i in starts)
        if rest:
            total = combine(x, rest[0])
            x = reduce(lambda a, b: combine(a, b, out=a), rest[1:], total)
    return x if max(window.size) > 1 else x.copy()
