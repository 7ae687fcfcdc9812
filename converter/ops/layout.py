"""Reordering, joining and repeating elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from converter import ops
from converter.ir import (
    Array,
    Cotangent,
    Dim,
    Operand,
    TensorType,
    Type,
    Value,
    fresh,
    require,
)
from converter.ir.types import same_shape
from converter.ops.axes import Axes, normal_axes, normal_axis
from converter.ops.elementwise import alike, common_dtype
from converter.ops.shapes import Movement, Sizes, as_sizes, shape_from


class Transpose(Movement):
    """Axis i of the result is axis `perm[i]` of the operand."""

    def __call__(self, x: Operand, perm: Iterable[int]) -> Value:
        perm = tuple(perm)
        return self.bind(x, perm=normal_axes(perm, len(perm)))[0]

    def infer(self, x: Value, *, perm: Axes) -> TensorType:
        require(x.rank in (None, len(perm)), f"{list(perm)} cannot permute {x.type}")
        return TensorType(x.dtype, [x.shape[i] if x.shape else None for i in perm])

    def compute(self, x: Array, *, perm: Axes) -> Array:
        return x.transpose(perm)

    def vjp(self, grad: Value, *_: Value, perm: Axes) -> list[Cotangent]:
        return [transpose(grad, inverse_permutation(perm))]

    def simplify(self, x: Value, *, perm: Axes) -> Value | None:
        if x.node and x.node.primitive is self:
            first = x.node.attributes["perm"]
            return transpose(x.node.inputs[0], [first[i] for i in perm])
        return x if x.rank is not None and perm == tuple(sorted(perm)) else None


class Flip(Movement):
    """Reverse the order of elements along some axes."""

    def __call__(self, x: Value, axes: int | Iterable[int]) -> Value:
        listed = normal_axes(axes, x.rank)
        return self.bind(x, axes=listed)[0] if listed else x

    def infer(self, x: Value, *, axes: Axes) -> Type:
        return x.type

    def compute(self, x: Array, *, axes: Axes) -> Array:
        return np.flip(x, axes)

    def vjp(self, grad: Value, *_: Value, axes: Axes) -> list[Cotangent]:
        return [flip(grad, axes)]


class Concat(Movement):
    moved = slice(None)
    allocates = True

    def __call__(self, parts: Sequence[Operand], axis: int) -> Value:
        values = alike(*parts)
        rank = next((x.rank for x in values if x.rank is not None), None)
        return self.bind(*values, axis=normal_axis(axis, rank))[0]

    def infer(self, *parts: Value, axis: int) -> TensorType:
        others, length = None, list[Dim]()
        for part in parts:
            if part.shape is None:
                length.append(fresh())
            else:
                sizes = list(part.shape)
                length.append(sizes.pop(normal_axis(axis, part.rank)))
                others = same_shape(others, tuple(sizes))
        if others is None:
            return TensorType(common_dtype(*parts), None)
        at = normal_axis(axis, len(others) + 1)
        return TensorType(
            common_dtype(*parts), [*others[:at], sum(length), *others[at:]]
        )

    def compute(self, *parts: Array, axis: int) -> Array:
        return np.concatenate(parts, axis)

    def vjp(
        self, grad: Value, _: Value, *parts: Value, axis: int
    ) -> Sequence[Cotangent]:
        return ops.split(grad, [ops.dim(part, axis) for part in parts], axis)

    def simplify(self, *parts: Value, axis: int) -> Value | None:
        kept = [x for x in parts if not x.shape or x.shape[axis] != 0] or parts[:1]
        if len(kept) == 1:
            return kept[0]
        return concat(kept, axis) if len(kept) < len(parts) else None


class Tile(Movement):
    """Repeat the whole tensor, with one count for each axis."""

    def __call__(self, x: Operand, repeats: Sizes) -> Value:
        return self.bind(x, as_sizes(repeats))[0]

    def infer(self, x: Value, repeats: Value) -> TensorType:
        counts = shape_from(repeats)
        if x.shape is None or counts is None:
            rank = x.rank if counts is None else len(counts)
            return TensorType(x.dtype, ops.unknown_shape(rank))
        require(len(counts) == x.rank, f"{len(counts)} counts cannot tile {x.type}")
        return TensorType(
            x.dtype, [a * b for a, b in zip(x.shape, counts, strict=True)]
        )

    def compute(self, x: Array, repeats: Array) -> Array:
        if len(repeats) != x.ndim or (repeats < 0).any():
            raise ValueError(f"counts {repeats.tolist()} cannot tile rank {x.ndim}")
        return np.tile(x, repeats.tolist())

    def vjp(self, grad: Value, _: Value, x: Value, repeats: Value) -> list[Cotangent]:
        sizes = ops.shape(x)
        split = ops.reshape(grad, stack([repeats, sizes], 1))
        summed = ops.sum_to_shape(split, stack([ops.zeros_like(sizes) + 1, sizes], 1))
        return [ops.reshape(summed, sizes)]


transpose: Transpose = Transpose("transpose")
flip: Flip = Flip("flip")
concat: Concat = Concat("concat")
tile: Tile = Tile("tile")


def inverse_permutation(perm: Sequence[int]) -> Axes:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def move_axis(x: Value, source: int, destination: int) -> Value:
    if source == destination:
        return x
    order = list(range(x.ndim))
    moved = order.pop(normal_axis(source, x.ndim))
    order.insert(normal_axis(destination, x.ndim), moved)
    return transpose(x, order)


def matrix_transpose(x: Value) -> Value:
    """Swap the last two axes, whatever the rank."""
    if x.rank is not None:
        return move_axis(x, -1, -2)
    batch, rows, columns = ops.shape(x)[:-2], ops.dim(x, -2), ops.dim(x, -1)
    stacked = ops.reshape(x, [ops.reduce_prod(batch), rows, columns])
    return ops.reshape(matrix_transpose(stacked), [batch, columns, rows])


def stack(parts: Sequence[Operand], axis: int) -> Value:
    return concat([ops.expand_dims(part, axis) for part in alike(*parts)], axis)
