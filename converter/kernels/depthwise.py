"""Convolution of each channel by itself, as one einsum.

einsum is fast only if its innermost axis is long and contiguous. So the last spatial
axis and the channels are made one, a line, and the weights are repeated to match.
"""

import numpy as np

from converter.ir import Array
from converter.kernels.windows import Ints, Window, place


def along_line(per_channel: Array, width: int) -> Array:
    """Repeat the last axis for each of `width` pixels."""
    repeated = per_channel[..., None, :].repeat(width, -2)
    return repeated.reshape(*per_channel.shape[:-1], -1)


def convolve(x: Array, weights: Array, window: Window, positions: Ints) -> Array:
    """`weights` are `[*size, line]`, and the result is `[batch, ..., line]`."""
    outer, taps, line = _axes(len(positions))
    lines = _lines(x, window, positions)
    y = np.einsum(lines, [*outer, *taps, line], weights, [*taps, line], [*outer, line])
    return np.ascontiguousarray(y)


def filter_gradient(x: Array, y: Array, window: Window) -> Array:
    """The result is `[window element, channels]`."""
    outer, taps, line = _axes(y.ndim - 2)
    lines, seeds = _lines(x, window, y.shape[1:-1]), y.reshape(*y.shape[:-2], -1)
    sums = np.einsum(lines, [*outer, *taps, line], seeds, [*outer, line], [*taps, line])
    return np.asarray(sums.reshape(-1, *y.shape[-2:]).sum(1))


def _axes(rank: int) -> tuple[range, range, int]:
    return range(rank), range(rank, 2 * rank), 2 * rank


def _lines(x: Array, window: Window, positions: Ints) -> Array:
    """The windows as `[batch, *positions[:-1], *size, line]`."""
    if window.strides[-1] == 1:
        source = window.pad(x)
        batch, *outer, pixel, _ = source.strides
        last_gap = pixel * window.dilations[-1]
    else:
        source = _columns_by_tap(x, window, positions[-1])
        last_gap, batch, *outer, _, _ = source.strides
    steps = (a * b for a, b in zip(outer, window.strides, strict=False))
    gaps = (a * b for a, b in zip(outer, window.dilations, strict=False))
    shape = (len(x), *positions[:-1], *window.size, positions[-1] * x.shape[-1])
    strides = (batch, *steps, *gaps, last_gap, x.itemsize)
    return np.ndarray(shape, x.dtype, source, strides=strides)


def _columns_by_tap(x: Array, window: Window, width: int) -> Array:
    """For each tap of the last axis, the padded input's columns that it visits."""
    outer, stride = window.padded_sizes(x.shape[1:-1])[:-1], window.strides[-1]
    columns = np.empty((window.size[-1], len(x), *outer, width, x.shape[-1]), x.dtype)
    *offsets, left = (before for before, _ in window.pads)
    for tap, target in enumerate(columns):
        skipped, first = divmod(tap * window.dilations[-1] - left, stride)
        place(x[..., first::stride, :], target, [*offsets, -skipped])
    return columns
