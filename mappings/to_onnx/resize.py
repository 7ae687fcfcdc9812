"""The ONNX rule for resizing."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from converter import ops
from converter.export import OnnxTarget, onnx_rule
from converter.ir import Value, constant
from converter.ir.dtypes import FLOAT32
from converter.ops.axes import Axes
from converter.ops.resize import (
    ONNX_COORDINATES,
    ONNX_ROUNDINGS,
    Interpolation,
    reads_alike,
    resize,
    whole_factor,
)

_COORDINATE_NAMES = {ours: name for name, ours in ONNX_COORDINATES.items()}
_ROUNDING_NAMES = {ours: name for name, ours in ONNX_ROUNDINGS.items()}

# By method and rank, the groups of axes along which ONNX Runtime can interpolate.
_GROUPS = {
    ("linear", 2): [{0, 1}],
    ("linear", 3): [{0, 1, 2}],
    ("linear", 4): [{1, 2}, {2, 3}],
    ("linear", 5): [{2, 3, 4}],
    ("cubic", 2): [{0, 1}],
    ("cubic", 4): [{2, 3}],
}


@onnx_rule(resize)
def _resize(
    onnx: OnnxTarget, x: Value, sizes: Value, *scales: Value, axes: Axes, **options: Any
) -> Value | None:
    how = Interpolation(**options)
    theirs = _as_onnx_does(how)
    changes = list(
        zip([x.dims[a] for a in axes], ops.shape_from(sizes) or (), strict=True)
    )
    agrees = theirs == how or (
        not scales and all(reads_alike(*change, how, theirs) for change in changes)
    )
    # ONNX Runtime only copies if the shape stays, whatever the scales are.
    stays = all(old == new for old, new in changes)
    if stays or not agrees or not _runs(onnx, x, axes, theirs):
        return None
    factors = [whole_factor(*change) for change in changes]
    if not scales and all(factors):
        scales = (constant(factors, FLOAT32),)
    places = np.array(axes)[:, None]
    if scales:
        target = [ops.scatter_nd(np.ones(x.ndim, FLOAT32), places, scales[0])]
    else:
        new = {axis: sizes[i] for i, axis in enumerate(axes)}
        whole = [
            new[axis] if axis in new else ops.dim(x, axis) for axis in range(x.ndim)
        ]
        target = [None, ops.as_sizes(whole)]
    return onnx.op(
        "Resize",
        x,
        None,
        *target,
        mode=how.method,
        coordinate_transformation_mode=_COORDINATE_NAMES[theirs.coordinates],
        nearest_mode=_ROUNDING_NAMES[theirs.rounding]
        if how.method == "nearest"
        else None,
        cubic_coeff_a=how.cubic_a if how.method == "cubic" else None,
        antialias=int(how.antialias) or None,
        exclude_outside=int(how.exclude_outside) or None,
    )


def _as_onnx_does(how: Interpolation) -> Interpolation:
    """The nearest thing that Resize offers today."""
    if how.coordinates == "half_pixel_unshifted":
        how = replace(how, coordinates="half_pixel", rounding="half_up")
    rounding = how.rounding if how.rounding in _ROUNDING_NAMES else "floor"
    return replace(how, divides=True, phases=0, rounding=rounding)


def _runs(onnx: OnnxTarget, x: Value, axes: Axes, how: Interpolation) -> bool:
    groups = _GROUPS.get((how.method, x.ndim), [])
    return (
        onnx.runs("Resize", x.dtype)
        and (how.method == "nearest" or any(group.issuperset(axes) for group in groups))
        and (onnx.opset >= 18 or not how.antialias)
        and (onnx.opset >= 19 or how.coordinates != "half_pixel_symmetric")
    )
