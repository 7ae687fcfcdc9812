"""Convolution and its two gradients, at any spatial rank.

Inputs are `[batch, *spatial, channels]` and filters `[*size, inputs, outputs]`.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from converter.ir import Array, DType
from converter.kernels import depthwise
from converter.kernels.windows import Ints, Window

# Windows are copied into rows this many elements at a time: enough to keep BLAS busy,
# and few enough to stay in the cache.
BLOCK_ELEMENTS = 1 << 19


def convolve(x: Array, filters: Array, window: Window, groups: int) -> Array:
    """Cross-correlate. The result is a new, contiguous array."""
    positions = window.positions(x.shape[1:-1])
    shape, dtype = (len(x), *positions, filters.shape[-1]), x.dtype
    if x.shape[-1] != filters.shape[-2] * groups or shape[-1] % groups:
        grouped = f"{list(filters.shape)} in {groups} groups"
        raise ValueError(f"filters {grouped} do not fit {list(x.shape)}")
    if 0 in shape or filters.size == 0:
        return np.zeros(shape, dtype)
    x, filters = _widen(x, filters, terms=filters.size // shape[-1])
    if _is_depthwise(x.shape[-1], groups):
        weights = depthwise.along_line(filters[..., 0, :], positions[-1])
        y = depthwise.convolve(
            _repeat_channels(x, shape[-1]), weights, window, positions
        )
    else:
        y = _dense(x, filters, window, positions, groups)
    return _narrow(y.reshape(shape), dtype)


def convolve_transposed(
    y: Array, filters: Array, sizes: Ints, window: Window, groups: int
) -> Array:
    """The gradient of `convolve` for an input with these spatial sizes."""
    positions, channels = y.shape[1:-1], filters.shape[-2] * groups
    if window.positions(sizes) != positions:
        raise ValueError(
            f"an output of size {list(sizes)} needs an input of size "
            f"{list(window.positions(sizes))}, not {list(positions)}"
        )
    if y.shape[-1] != filters.shape[-1]:
        raise ValueError(f"filters {list(filters.shape)} do not fit {list(y.shape)}")
    if y.size == 0 or filters.size == 0 or 0 in sizes:
        return np.zeros((len(y), *sizes, channels), y.dtype)
    if all(stride == 1 for stride in window.strides):
        pairs = zip(window.spans, window.pads, strict=True)
        pads = tuple((n - 1 - before, n - 1 - after) for n, (before, after) in pairs)
        full = Window(window.size, window.strides, window.dilations, pads)
        flipped = np.flip(filters, tuple(range(len(sizes))))
        return convolve(y, _swap_channels(flipped, groups), full, groups)

    dtype = y.dtype
    y, filters = _widen(y, filters, terms=filters.size // channels)
    padded = np.zeros((len(y), *window.padded_sizes(sizes), channels), y.dtype)
    swapped, ones = _swap_channels(filters, groups), (1,) * len(sizes)
    point = Window(ones, ones, ones, ((0, 0),) * len(sizes))
    for tap, visited in window.taps(positions):
        weights = swapped[tap].reshape(*ones, -1, channels)
        padded[visited] += convolve(y, weights, point, groups)
    return _narrow(window.unpad(padded), dtype)


def filter_gradient(x: Array, y: Array, window: Window, groups: int) -> Array:
    """The gradient of `convolve` for its filters, from that of its result."""
    positions, outputs, dtype = y.shape[1:-1], y.shape[-1], x.dtype
    if (len(x), *window.positions(x.shape[1:-1])) != y.shape[:-1]:
        raise ValueError(f"no convolution takes {list(x.shape)} to {list(y.shape)}")
    shape = (*window.size, x.shape[-1] // groups, outputs)
    if x.size == 0 or y.size == 0:
        return np.zeros(shape, dtype)
    x, y = _widen(x, y, terms=y.size // outputs)
    if _is_depthwise(x.shape[-1], groups):
        total = depthwise.filter_gradient(_repeat_channels(x, outputs), y, window)
    else:
        by_group = y.reshape(-1, groups, outputs // groups).swapaxes(0, 1)
        blocks = window_rows(x, window, positions, groups)
        parts = (rows.swapaxes(1, 2) @ by_group[:, part] for part, rows in blocks)
        total = sum(parts, start=next(parts)).swapaxes(0, 1)
    return _narrow(total.reshape(shape), dtype)


def _dense(
    x: Array, filters: Array, window: Window, positions: Ints, groups: int
) -> Array:
    width = filters.shape[-1] // groups
    y = np.empty((len(x) * math.prod(positions), groups, width), x.dtype)
    weights = filters.reshape(-1, groups, width).swapaxes(0, 1)
    for part, rows in window_rows(x, window, positions, groups):
        np.matmul(rows, weights, out=y[part].swapaxes(0, 1))
    return y


def window_rows(
    x: Array, window: Window, positions: Ints, groups: int
) -> Iterator[tuple[slice, Array]]:
    """Blocks `[groups, windows, values]`, each with its range of windows."""
    view = window.view(window.pad(x), positions)
    values = math.prod(window.size) * x.shape[-1] // groups
    by_group = view.reshape(*view.shape[:-1], groups, -1)
    by_group = by_group.transpose(view.ndim - 1, *range(view.ndim - 1), view.ndim)
    blocks = [by_group] if view.flags.c_contiguous else _blocks(by_group)
    start = 0
    for block in blocks:
        if groups == 1 and window.dilations[-1] == 1 and not view.flags.c_contiguous:
            block = _copy_by_runs(block)
        rows = block.reshape(groups, -1, values)
        if rows.strides[1] < values * rows.itemsize:
            rows = rows.copy()  # BLAS does not take rows that overlap.
        yield slice(start, start + rows.shape[1]), rows
        start += rows.shape[1]


def _copy_by_runs(block: Array) -> Array:
    """Copy each contiguous run of the last two axes as one element, which is faster."""
    runs = block.reshape(*block.shape[:-2], -1)
    return runs.view(f"V{runs.shape[-1] * runs.itemsize}").copy().view(block.dtype)


def _blocks(windows: Array) -> Iterator[Array]:
    """Split `[groups, batch, height, ...]` by images, or large ones by rows."""
    batch, height = windows.shape[1:3]
    per_image = windows.size // batch
    if per_image <= 4 * BLOCK_ELEMENTS:
        step = max(4 * BLOCK_ELEMENTS // per_image, 1)
        for start in range(0, batch, step):
            yield windows[:, start : start + step]
        return
    step = max(height * BLOCK_ELEMENTS // per_image, 1)
    for image in range(batch):
        for start in range(0, height, step):
            yield windows[:, image, start : start + step]


def _is_depthwise(channels: int, groups: int) -> bool:
    return channels == groups > 1


def _repeat_channels(x: Array, count: int) -> Array:
    return x if x.shape[-1] == count else x.repeat(count // x.shape[-1], -1)


def _swap_channels(filters: Array, groups: int) -> Array:
    """Filters that take each group's outputs back to its inputs."""
    *size, inputs, outputs = filters.shape
    by_group = filters.reshape(*size, inputs, groups, outputs // groups)
    return by_group.swapaxes(-1, -3).reshape(*size, outputs // groups, groups * inputs)


def _widen(a: Array, b: Array, terms: int) -> tuple[Array, Array]:
    """Cast to a type that BLAS has, if sums of so many products stay exact in it."""
    wide: Any = a.dtype
    if a.dtype.kind in "iu":
        bound = terms * math.prod(max(int(v.max()), -int(v.min())) for v in (a, b))
        wide = np.float32 if bound < 2**24 else np.float64 if bound < 2**53 else a.dtype
    return a.astype(wide, copy=False), b.astype(wide, copy=False)


def _narrow(y: Array, dtype: DType) -> Array:
    if dtype.kind in "iu" and y.dtype != dtype:
        y = y.astype(np.int64)  # Overflow wraps only from an integer type.
    return y.astype(dtype, copy=False)
