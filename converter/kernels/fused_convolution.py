"""A convolution with fixed weights, and the steps after it done in place."""

import math
from functools import cached_property

import numpy as np

from converter.ir import Array
from converter.kernels import winograd
from converter.kernels.convolution import along_line, convolve
from converter.kernels.windows import Window

# Below these, Winograd's transforms and larger weights cost more than they save.
_WINOGRAD_CHANNELS = 48
_WINOGRAD_PIXELS = 400


class FusedConvolution:
    """`clip(convolve(x, filters) + bias + residual, low, high)`, for floats."""

    def __init__(
        self, filters: Array, bias: Array, groups: int, low: float, high: float
    ) -> None:
        self._filters, self._groups = np.ascontiguousarray(filters), groups
        self._bias = bias if bias.any() else None
        self._low, self._high = filters.dtype.type(low), filters.dtype.type(high)

    def __call__(self, x: Array, window: Window, residual: Array | None) -> Array:
        y = self._convolve(x, window)
        if y.size == 0:
            return y
        # NumPy's loops are several times faster along a line than along the channels.
        lines = y.reshape(-1, math.prod(y.shape[-2:]))
        if self._bias is not None:
            lines += along_line(self._bias, y.shape[-2])
        if residual is not None:
            y += residual
        if self._high < np.inf:
            lines.clip(self._low, self._high, out=lines)
        elif self._low > -np.inf:
            np.maximum(lines, np.full(lines.shape[1], self._low), out=lines)
        return y

    def _convolve(self, x: Array, window: Window) -> Array:
        if self._suits_winograd(x, window):
            y = winograd.convolve_tiles(x, self._transformed, window.pads)
            if np.isfinite(np.vdot(y, y)):
                return y
        return convolve(x, self._filters, window, self._groups)

    def _suits_winograd(self, x: Array, window: Window) -> bool:
        return (
            window.size == window.spans == (3, 3)
            and window.strides == (1, 1)
            and x.dtype == np.float32
            and self._groups == 1
            and x.shape[-1] == self._filters.shape[-2]
            and min(self._filters.shape[-2:]) >= _WINOGRAD_CHANNELS
            and min(x.shape[1:3]) >= winograd.TILE
            and math.prod(x.shape[:-1]) >= _WINOGRAD_PIXELS
        )

    @cached_property
    def _transformed(self) -> Array:
        return winograd.transform_filters(self._filters)
