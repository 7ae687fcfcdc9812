"""Resizing along some axes, which is a weighted sum of slices along each in turn."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from converter import ops
from converter.ir import (
    Array,
    Builder,
    Dim,
    DType,
    Primitive,
    TensorType,
    Value,
    constant,
    known_array,
    require,
)
from converter.ir.dtypes import FLOAT32, FLOAT64, INT64, is_float, is_narrow_float
from converter.ir.sizes import is_nonnegative
from converter.kernels import resize as kernels
from converter.ops import filters
from converter.ops.axes import Axes
from converter.ops.shapes import Sizes, as_sizes, shape_from

# ONNX Runtime takes a position this near to halfway between pixels as halfway.
_TIE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Interpolation:
    """How `resize` finds its pixels. The fields are that primitive's attributes."""

    method: str
    """One of "nearest", "linear" and "cubic"."""
    coordinates: str
    """Where an output pixel lies in the input. See `source_positions`."""
    divides: bool = False
    """Divide by output / input, rather than multiply by input / output. The two round
    differently, and that decides which pixel is nearest."""
    rounding: str = "floor"
    """For "nearest": "floor", "ceil", "half_down", "half_up" or "ceil_if_shrinking"."""
    cubic_a: float = -0.75
    phases: int = 0
    """If not 0, positions are rounded to this many places between two pixels."""
    antialias: bool = False
    """Widen the filter when shrinking, so that every pixel counts."""
    exclude_outside: bool = False
    """Drop the weights of pixels beyond the edge, rather than repeat the edge."""


TENSORFLOW_OPS = {
    "nearest": "ResizeNearestNeighbor",
    "linear": "ResizeBilinear",
    "cubic": "ResizeBicubic",
}
ONNX_COORDINATES = {
    "asymmetric": "asymmetric",
    "align_corners": "align_corners",
    "half_pixel": "half_pixel",
    "half_pixel_symmetric": "half_pixel_symmetric",
    "pytorch_half_pixel": "half_pixel_or_first",
    "tf_half_pixel_for_nn": "half_pixel_unshifted",
}
ONNX_ROUNDINGS = {
    "floor": "floor",
    "ceil": "ceil",
    "round_prefer_floor": "half_down",
    "round_prefer_ceil": "half_up",
}


def tensorflow_interpolation(
    method: str, align_corners: bool, half_pixel_centers: bool
) -> Interpolation:
    """What the flags of TensorFlow's resize ops mean."""
    how = Interpolation(method, "asymmetric", phases=1024 if method == "cubic" else 0)
    if align_corners:
        rounding = "half_up" if method == "nearest" else how.rounding
        return replace(how, coordinates="align_corners", rounding=rounding)
    if not half_pixel_centers:
        return how
    if method == "cubic":
        how = replace(how, cubic_a=-0.5, exclude_outside=True)
    shifted = method != "nearest"
    return replace(how, coordinates="half_pixel" if shifted else "half_pixel_unshifted")


class Resample(Primitive):
    """Slice i along an axis sums `weights[i, k]` times slice `indices[i, k]`."""

    allocates = True

    def __call__(self, x: Value, indices: Value, weights: Value, axis: int) -> Value:
        """Indices beyond an edge are moved onto it."""
        inside = _clamped(indices, ops.dim(x, axis))
        return self.bind(x, inside, ops.cast(weights, x.dtype), axis=axis)[0]

    def infer(self, x: Value, indices: Value, _: Value, *, axis: int) -> TensorType:
        return TensorType(
            x.dtype, [*x.dims[:axis], indices.dims[0], *x.dims[axis + 1 :]]
        )

    def compute(self, x: Array, indices: Array, weights: Array, *, axis: int) -> Array:
        return kernels.resample(x, indices, weights, axis)

    def decompose(
        self, x: Value, indices: Value, weights: Value, *, axis: int
    ) -> Value:
        spread = ops.expand_dims(weights, range(2, x.ndim - axis + 1))
        return ops.reduce_sum(ops.gather(x, indices, axis) * spread, axis + 1)


class Resize(Primitive):
    """Give `axes` new sizes.

    A third operand holds float32 scales, for when the sizes are not the whole truth
    but the old sizes times those scales, rounded down.
    """

    def __call__(
        self, x: Value, sizes: Sizes, *scales: Value, axes: Axes, how: Interpolation
    ) -> Value:
        return self.bind(x, as_sizes(sizes), *scales, axes=axes, **asdict(how))[0]

    def infer(
        self, x: Value, sizes: Value, *_: Value, axes: Axes, method: str, **how: Any
    ) -> TensorType:
        require(method == "nearest" or is_float(x.dtype), "only floats interpolate")
        resized = dict(zip(axes, shape_from(sizes) or (), strict=True))
        return TensorType(x.dtype, [resized.get(i, n) for i, n in enumerate(x.dims)])

    def decompose(
        self, x: Value, sizes: Value, *scales: Value, axes: Axes, **how: Any
    ) -> Value:
        return resize_in_steps(x, sizes, *scales, axes=axes, how=Interpolation(**how))


resample: Resample = Resample("resample")
resize: Resize = Resize("resize")


def resize_in_steps(
    x: Value, sizes: Value, *scales: Value, axes: Axes, how: Interpolation
) -> Value:
    """The formula of `resize`. It holds for any scales, whatever the sizes are."""
    ops.check(sizes >= 0, "a new size is negative", sizes)
    dtype = x.dtype
    if how.method != "nearest" and is_narrow_float(dtype):
        x = ops.cast(x, FLOAT32)
    exact = FLOAT64 if dtype == FLOAT64 and how.method != "nearest" else FLOAT32
    # Inner axes copy short runs slowly, so they get their turn while x is smallest.
    changes = zip(axes, shape_from(sizes) or (), strict=True)
    enlarges = all(is_nonnegative(size - x.dims[axis]) for axis, size in changes)
    for i, axis in sorted(enumerate(axes), key=lambda pair: pair[1], reverse=enlarges):
        given = scales[0][i] if scales else None
        places, scale = source_positions(ops.dim(x, axis), sizes[i], given, how, exact)
        x = interpolate(x, axis, places, scale, how)
    return ops.cast(x, dtype)


def source_positions(
    length: Value, size: Value, scale: Value | None, how: Interpolation, dtype: DType
) -> tuple[Value, Value]:
    """Where each of `size` pixels lies among `length` pixels, and the scale."""
    index = ops.cast(ops.arange(0, size), dtype)
    old, new = ops.cast(length, dtype), ops.cast(size, dtype)
    ratio = new / old if scale is None else ops.cast(scale, dtype)

    def unscaled(position: Value) -> Value:
        return position / ratio if how.divides else position * (old / new)

    match how.coordinates:
        case "asymmetric":
            return unscaled(index), ratio
        case "align_corners":
            gaps = ops.maximum(new - 1, 1)
            if how.divides:
                return index * (old - 1) / gaps, ratio
            return index * ((old - 1) / gaps), ratio
        case "half_pixel_unshifted":
            return unscaled(index + 0.5), ratio
    centers = unscaled(index + 0.5) - 0.5
    if how.coordinates == "half_pixel_symmetric":
        centers += old / 2 * (1 - new / (ratio * old))
    elif how.coordinates == "half_pixel_or_first":
        centers = ops.where(size > 1, centers, 0)
    return centers, ratio


def interpolate(
    x: Value, axis: int, positions: Value, scale: Value, how: Interpolation
) -> Value:
    """Read x at a vector of positions along one axis."""
    length = ops.dim(x, axis)
    if how.method == "nearest":
        return ops.gather(x, nearest_pixels(positions, length, scale, how), axis)
    below = ops.floor(positions)[:, None]
    fraction = positions[:, None] - below
    if how.phases:
        fraction = ops.rint(fraction * how.phases) / how.phases
    if how.method == "linear" and not how.antialias:
        # An exact hit reads one pixel twice, so that a NaN beside it does not spread.
        pixels = ops.concat([below, below + ops.ceil(fraction)], 1)
        return resample(x, pixels, ops.concat([1 - fraction, fraction], 1), axis)
    squeeze = ops.minimum(scale, 1) if how.antialias else ops.full((), 1, scale.dtype)
    reach = ops.cast(ops.ceil((1 if how.method == "linear" else 2) / squeeze), INT64)
    offsets = ops.cast(ops.arange(1 - reach, 1 + reach), positions.dtype)
    distance, pixels = abs(offsets - fraction) * squeeze, below + offsets
    if how.method == "linear":
        weights = filters.triangle(distance)
    else:
        weights = filters.cubic(distance, how.cubic_a)
    if how.exclude_outside:
        inside = (pixels >= 0) & (pixels < ops.cast(length, pixels.dtype))
        weights = ops.where(inside, weights, 0)
    return resample(x, pixels, normalized(weights), axis)


def nearest_pixels(
    positions: Value, length: Value, scale: Value, how: Interpolation
) -> Value:
    below = ops.floor(positions)
    fraction, slack = positions - below, _TIE_TOLERANCE if how.divides else 0
    match how.rounding:
        case "floor":
            return _clamped(below, length)
        case "ceil":
            goes_up = fraction > 0
        case "ceil_if_shrinking":
            goes_up = (fraction > 0) & (scale < 1)
        case "half_down":
            goes_up = fraction - 0.5 > slack
        case _:
            goes_up = fraction - 0.5 >= -slack
    return _clamped(below + ops.cast(goes_up, below.dtype), length)


def whole_factor(old: Dim, new: Dim) -> int:
    """The positive integer by which a size is known to grow, or else 0."""
    factor = 0 if old == 0 else new // old
    return (
        factor if isinstance(factor, int) and factor > 0 and factor * old == new else 0
    )


def reads_alike(old: Dim, new: Dim, how: Interpolation, other: Interpolation) -> bool:
    """Whether two interpolations are known to agree, between two sizes of an axis."""
    divides = how.divides if how.method == "nearest" else other.divides
    if replace(how, divides=divides) == other:
        return True
    placed = replace(how, coordinates=other.coordinates, rounding=other.rounding)
    if replace(placed, divides=other.divides) != other:
        return False
    if not (isinstance(old, int) and isinstance(new, int)):
        # Doubling is exact in floats, so one length of axis speaks for all.
        factor = whole_factor(old, new)
        if factor.bit_count() != 1 or "align_corners" in (
            how.coordinates,
            other.coordinates,
        ):
            return False
        old, new = 4, 4 * factor

    def places(way: Interpolation) -> Array:
        with Builder(growth=math.inf):
            found, scale = source_positions(
                constant(old), constant(new), None, way, FLOAT32
            )
            if way.method == "nearest":
                found = nearest_pixels(found, constant(old), scale, way)
            return known_array(found, "a position")

    return np.allclose(places(how), places(other), rtol=1e-6, atol=1e-6)


def normalized(weights: Value) -> Value:
    """Rows that sum to 1, except those that are all zero."""
    total = ops.reduce_sum(weights, 1, keepdims=True)
    return weights / ops.where(abs(total) > np.finfo(FLOAT32).tiny, total, 1)


def _clamped(pixels: Value, length: Value) -> Value:
    return ops.clip(ops.cast(pixels, INT64), 0, length - 1)
