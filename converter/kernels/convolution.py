"""Convolution and its two gradients, at any spatial rank.

Inputs are `[batch, *spatial, channels]` and filters `[*size, inputs, outputs]`.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from converter.ir import Array, DType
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
        y = _depthwise(_repeat_channels(x, shape[-1]), filters, window, positions)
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
        total = _depthwise_filter_gradient(_repeat_channels(x, outputs), y, window)
    else:
        by_group = y.reshape(-1, groups, outputs // groups).swapaxes(0, 1)
        blocks = _window_rows(x, window, positions, groups)
        parts = (rows.swapaxes(1, 2) @ by_group[:, part] for part, rows in blocks)
        total = sum(parts, start=next(parts)).swapaxes(0, 1)
    return _narrow(total.reshape(shape), dtype)


def _dense(
    x: Array, filters: Array, window: Window, positions: Ints, groups: int
) -> Array:
    width = filters.shape[-1] // groups
    y = np.empty((len(x) * math.prod(positions), groups, width), x.dtype)
    weights = filters.reshape(-1, groups, width).swapaxes(0, 1)
    for part, rows in _window_rows(x, window, positions, groups):
        np.matmul(rows, weights, out=y[part].swapaxes(0, 1))
    return y


def _window_rows(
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
        rows = block.reshape(groups, -1, values)
        if rows.strides[1] < values * rows.itemsize:
            rows = rows.copy()  # BLAS does not take rows that overlap.
        yield slice(start, start + rows.shape[1]), rows
        start += rows.shape[1]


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


def _depthwise(x: Array, filters: Array, window: Window, positions: Ints) -> Array:
    lines = _window_lines(x, window, positions)
    weights = along_line(filters[..., 0, :], positions[-1])
    outer, taps, line = _line_axes(len(positions))
    y: Array = np.einsum(
        lines, [*outer, *taps, line], weights, [*taps, line], [*outer, line]
    )
    return np.ascontiguousarray(y)


def _depthwise_filter_gradient(x: Array, y: Array, window: Window) -> Array:
    lines = _window_lines(x, window, y.shape[1:-1])
    outer, taps, line = _line_axes(y.ndim - 2)
    y_lines = y.reshape(*y.shape[:-2], -1)
    total = np.einsum(
        lines, [*outer, *taps, line], y_lines, [*outer, line], [*taps, line]
    )
    return np.asarray(total.reshape(-1, *y.shape[-2:]).sum(1))


def _window_lines(x: Array, window: Window, positions: Ints) -> Array:
    """The windows as `[batch, *positions[:-1], *size, positions[-1] * channels]`.

    einsum is fast only if its innermost axis is long and contiguous, so the last
    spatial axis and the channels are made one.
    """
    padded, rank = window.pad(x), len(positions)
    view = window.view(padded, positions)
    shape = (*view.shape[:rank], *window.size, positions[-1] * x.shape[-1])
    steps, gaps = view.strides[:rank], view.strides[rank + 1 : -1]
    if window.strides[-1] > 1:
        # Give each tap of the last axis a copy of the columns that it visits.
        columns = np.ndarray(
            (*padded.shape[:rank], window.size[-1], positions[-1], x.shape[-1]),
            x.dtype,
            padded,
            strides=(*padded.strides[:rank], gaps[-1], view.strides[rank], x.itemsize),
        )
        padded = columns.copy()
        batch, *spatial, tap = padded.strides[: rank + 1]
        steps = (batch, *(a * b for a, b in zip(spatial, window.strides, strict=False)))
        gaps = (*(a * b for a, b in zip(spatial, window.dilations, strict=False)), tap)
    return np.ndarray(shape, x.dtype, padded, strides=(*steps, *gaps, x.itemsize))


def _line_axes(rank: int) -> tuple[range, range, int]:
    return range(rank), range(rank, 2 * rank), 2 * rank


def along_line(per_channel: Array, width: int) -> Array:
    """Repeat the last axis for each of `width` pixels."""
    return (
        per_channel[..., None, :].repeat(width, -2).reshape(*per_channel.shape[:-1], -1)
    )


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
