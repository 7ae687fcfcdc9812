"""Reading and writing elements by index.

An index that is out of range is an error. A negative one counts from the end if
`wraps`, as in ONNX, and is out of range otherwise, as in TensorFlow.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from converter import ops
from converter.ir import (
    NO_GRADIENT,
    Array,
    Cotangent,
    Operand,
    Primitive,
    TensorType,
    Type,
    Value,
    require,
)
from converter.ir.dtypes import INT64, is_integer
from converter.ops.axes import normal_axis
from converter.ops.elementwise import common_dtype
from converter.ops.shapes import Movement

_COMBINERS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def check_indices(indices: Array, size: int, wraps: bool) -> None:
    low = -size if wraps else 0
    if indices.size:
        for index in int(indices.min()), int(indices.max()):
            if not low <= index < size:
                raise IndexError(f"index {index} is not in [{low}, {size})")


def _coordinates(x: Array, indices: Array, wraps: bool) -> tuple[Any, ...]:
    """A NumPy index from one whose last axis holds coordinates."""
    columns = [indices[..., axis] for axis in range(indices.shape[-1])]
    for axis, column in enumerate(columns):
        check_indices(column, x.shape[axis], wraps)
    # The added axis gives the result its outer shape even if there are no coordinates.
    return np.zeros(indices.shape[:-1], INT64), *columns, ...


class Gather(Movement):
    """Replace one axis by the axes of `indices`."""

    def __call__(
        self, x: Operand, indices: Operand, axis: int = 0, *, wraps: bool = True
    ) -> Value:
        axis = normal_axis(axis, x.rank if isinstance(x, Value) else np.ndim(x))
        return self.bind(x, indices, axis=axis, wraps=wraps)[0]

    def infer(self, x: Value, indices: Value, *, axis: int, wraps: bool) -> TensorType:
        require(is_integer(indices.dtype), "indices must be integers")
        if x.shape is None or indices.shape is None:
            return TensorType(x.dtype, None)
        at = normal_axis(axis, x.rank)
        return TensorType(x.dtype, [*x.shape[:at], *indices.shape, *x.shape[at + 1 :]])

    def compute(self, x: Array, indices: Array, *, axis: int, wraps: bool) -> Any:
        check_indices(indices, x.shape[axis], wraps)
        if indices.ndim == 0:
            return x[(*[slice(None)] * (axis % x.ndim), int(indices), ...)]
        return np.take(x, indices.astype(INT64, copy=False), axis)

    def vjp(
        self, grad: Value, _: Value, x: Value, indices: Value, *, axis: int, wraps: bool
    ) -> list[Cotangent]:
        sizes, flat = ops.shape(x), ops.reshape(indices, [ops.size(indices)])
        merged = ops.reshape(grad, _with_size(sizes, axis, ops.dim(flat, 0)))
        return [scatter_along(merged, flat, sizes[axis], axis)]


class GatherNd(Primitive):
    """The last axis of `indices` holds coordinates along the first axes of x."""

    widens_halves = False

    def __call__(self, x: Operand, indices: Operand, *, wraps: bool = True) -> Value:
        return self.bind(x, indices, wraps=wraps)[0]

    def infer(self, x: Value, indices: Value, *, wraps: bool) -> TensorType:
        require(indices.rank != 0, "indices must have an axis of coordinates")
        depth = indices.shape[-1] if indices.shape else None
        if x.shape is None or not isinstance(depth, int):
            return TensorType(x.dtype, None)
        require(depth <= x.ndim, f"{depth} coordinates cannot index {x.type}")
        return TensorType(x.dtype, [*indices.dims[:-1], *x.shape[depth:]])

    def compute(self, x: Array, indices: Array, *, wraps: bool) -> Any:
        return x[None][_coordinates(x, indices, wraps)]

    def vjp(
        self, grad: Value, _: Value, x: Value, indices: Value, *, wraps: bool
    ) -> list[Cotangent]:
        return [scatter_nd(ops.zeros_like(x), indices, grad, "add", wraps=wraps)]


class ScatterNd(Primitive):
    """x with the slices that `gather_nd` would read combined with `updates`.

    `reduction` is "replace", where the last of repeated indices wins, or "add", "mul",
    "max" or "min".
    """

    allocates = True

    def __call__(
        self,
        x: Operand,
        indices: Operand,
        updates: Operand,
        reduction: str = "replace",
        *,
        wraps: bool = True,
    ) -> Value:
        return self.bind(x, indices, updates, reduction=reduction, wraps=wraps)[0]

    def infer(self, x: Value, indices: Value, updates: Value, **_: Any) -> Type:
        common_dtype(x, updates)
        return x.type

    def compute(
        self, x: Array, indices: Array, updates: Array, *, reduction: str, wraps: bool
    ) -> Array:
        wanted = indices.shape[:-1] + x.shape[indices.shape[-1] :]
        require(updates.shape == wanted, f"updates are {updates.shape}, not {wanted}")
        out, places = x.copy(), _coordinates(x, indices, wraps)
        if reduction == "replace":
            out[None][places] = updates
        else:
            _COMBINERS[reduction].at(out[None], places, updates)
        return out

    def vjp(
        self, grad: Value, out: Value, *operands: Value, reduction: str, wraps: bool
    ) -> list[Cotangent]:
        x, indices, updates = operands
        if reduction == "add":
            return [grad, None, gather_nd(grad, indices)]
        if reduction == "replace":
            # As in TensorFlow, an update that a later one overwrites counts too.
            cleared = scatter_nd(grad, indices, ops.zeros_like(updates))
            return [cleared, None, gather_nd(grad, indices)]
        if reduction == "mul":
            return [scatter_nd(grad, indices, updates, "mul"), None, NO_GRADIENT]
        kept = ops.cast(ops.equal(x, out), x.dtype)
        won = ops.cast(ops.equal(updates, gather_nd(out, indices)), x.dtype)
        share = grad / scatter_nd(kept, indices, won, "add")
        return [share * kept, None, gather_nd(share, indices) * won]


class Nonzero(Primitive):
    """The coordinates of the true elements, one row each, in row-major order."""

    is_differentiable = False

    def infer(self, mask: Value) -> TensorType:
        return TensorType(INT64, [None, mask.rank])

    def compute(self, mask: Array) -> Array:
        return np.argwhere(mask)


gather: Gather = Gather("gather")
gather_nd: GatherNd = GatherNd("gather_nd")
scatter_nd: ScatterNd = ScatterNd("scatter_nd")
nonzero: Nonzero = Nonzero("nonzero")


def _with_size(sizes: Value, axis: int, size: Value) -> list[Value]:
    return [sizes[:axis], size, sizes[axis:][1:]]


def scatter_along(updates: Value, indices: Value, size: Value, axis: int) -> Value:
    """Sum the slices along an axis into `size` places, which a vector picks."""
    sizes = ops.shape(updates)
    if axis == 0:
        blank = ops.zeros(_with_size(sizes, 0, size), updates.dtype)
        return scatter_nd(blank, indices[:, None], updates, "add")
    if updates.rank is not None:
        summed = scatter_along(ops.move_axis(updates, axis, 0), indices, size, 0)
        return ops.move_axis(summed, 0, axis)
    outer, inner = ops.reduce_prod(sizes[:axis]), ops.reduce_prod(sizes[axis:][1:])
    block = ops.reshape(updates, [outer, sizes[axis], inner])
    summed = scatter_along(block, indices, size, 1)
    return ops.reshape(summed, _with_size(sizes, axis, size))
