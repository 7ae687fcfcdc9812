"""Activation functions. Those that take `out` may be given their operand for it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from converter.ir.dtypes import Array

GELU_CUBIC = 0.044715
GELU_SCALE = math.sqrt(2 / math.pi)


def leaky_relu(x: Array, *, slope: float, out: Array | None = None) -> Any:
    if 0 < slope <= 1:  # A maximum is several times faster than a selection.
        return np.maximum(x, x * slope, out=out)
    return np.where(x > 0, x, x * slope)


def elu(x: Array, *, alpha: float) -> Any:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


def softplus(x: Array) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _less_peak(x: Array, axis: int, out: Array | None) -> Any:
    return np.subtract(x, x.max(axis, keepdims=True, initial=-np.inf), out=out)


def softmax(x: Array, *, axis: int, out: Array | None = None) -> Any:
    powers = _less_peak(x, axis, out)
    np.exp(powers, out=powers)
    powers /= powers.sum(axis, keepdims=True)
    return powers


def log_softmax(x: Array, *, axis: int, out: Array | None = None) -> Any:
    shifted = _less_peak(x, axis, out)
    # Keeping a peak's 1 out of the sum keeps the digits of a logarithm near 0.
    is_peak = shifted == 0
    others = (np.exp(shifted) - is_peak).sum(axis, keepdims=True)
    shifted -= np.log1p(others + (is_peak.sum(axis, x.dtype, keepdims=True) - 1))
    return shifted


def gelu(x: Array, *, approximate: bool) -> Any:
    if approximate:
        return x / (1 + np.exp(-2 * GELU_SCALE * x * (1 + GELU_CUBIC * x * x)))
    from scipy.special import ndtr

    return x * ndtr(x)
