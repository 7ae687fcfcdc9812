"""Wrapping ragged tensors as strings, so that lists and loops can carry them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from converter.ir import Array, DType, Primitive, TensorType, Value, require
from converter.ir.dtypes import INT64, STRING
from converter.kernels import ragged


class RaggedWrap(Primitive):
    """From row splits and values: one string, or if `by_row` one for each row."""

    is_differentiable = widens_halves = False
    hides_gradient = True

    def infer(self, *parts: Value, by_row: bool) -> TensorType:
        if not by_row:
            return TensorType(STRING, ())
        count = parts[0].shape[0] - (len(parts) > 1) if parts[0].shape else None
        return TensorType(STRING, [count])

    def compute(self, *parts: Array, by_row: bool) -> Array:
        if by_row:
            return np.array(list(map(ragged.encode, ragged.unstack(parts))), STRING)
        return np.array(ragged.encode(parts), STRING)


class RaggedUnwrap(Primitive):
    """`depth` int64 row splits and the values. Each axis of the strings adds splits."""

    multiple_results = True
    is_differentiable = False

    def infer(self, wrapped: Value, *, dtype: DType, depth: int) -> list[TensorType]:
        require(wrapped.dtype == STRING, f"{wrapped.type} holds no ragged tensors")
        splits = [TensorType(INT64, [None]) for _ in range(depth)]
        return [*splits, TensorType(dtype, None)]

    def compute(self, wrapped: Array, *, dtype: DType, depth: int) -> Sequence[Array]:
        inner, sizes = depth - wrapped.ndim, wrapped.shape
        rows = [ragged.decode(item, dtype, max(inner, 0)) for item in wrapped.flat]
        if not sizes:
            return rows[0]
        if depth == 0 and len(sizes) == 1:
            return [np.stack([row[0] for row in rows]) if rows else np.zeros(0, dtype)]
        even = [
            np.arange(math.prod(sizes[:axis]) + 1) * sizes[axis]
            for axis in range(1, len(sizes))
        ]
        require(inner >= 0, f"{len(sizes)} axes of rows need more than {depth} splits")
        return [*even, *ragged.stack(rows, dtype, inner)]

    def simplify(
        self, wrapped: Value, *, dtype: DType, depth: int
    ) -> Sequence[Value] | None:
        if wrapped.node is None or wrapped.node.primitive is not ragged_wrap:
            return None
        parts = wrapped.node.inputs
        return parts if (parts[-1].dtype, len(parts) - 1) == (dtype, depth) else None


ragged_wrap: RaggedWrap = RaggedWrap("ragged_wrap")
ragged_unwrap: RaggedUnwrap = RaggedUnwrap("ragged_unwrap")
