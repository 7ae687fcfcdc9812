"""Interpolation filters: the weight of a pixel at a distance, which is not negative."""

from __future__ import annotations

import math

from converter import ops
from converter.ir import Value


def box(distance: Value) -> Value:
    return (ops.sign(0.5 - distance) + 1) / 2


def triangle(distance: Value) -> Value:
    return ops.maximum(1 - distance, 0)


def cubic(distance: Value, a: float) -> Value:
    """Keys's cubic, whose slope at distance 1 is `a`."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return _piecewise(distance, near, far)


def mitchell(distance: Value) -> Value:
    near = (7 / 6 * distance - 2) * distance * distance + 8 / 9
    far = ((-7 / 18 * distance + 2) * distance - 10 / 3) * distance + 16 / 9
    return _piecewise(distance, near, far)


def gaussian(distance: Value) -> Value:
    """With a standard deviation of a half, cut off at three of those."""
    return ops.where(distance < 1.5, ops.exp(-2 * distance * distance), 0)


def lanczos(distance: Value, lobes: int) -> Value:
    angle = math.pi * distance
    weight = lobes * ops.sin(angle) * ops.sin(angle / lobes) / (angle * angle)
    return ops.where(distance <= 1e-3, 1, ops.where(distance > lobes, 0, weight))


def _piecewise(distance: Value, near: Value, far: Value) -> Value:
    return ops.where(distance < 1, near, ops.where(distance < 2, far, 0))
