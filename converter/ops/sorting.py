"""Ranking, grouping and searching."""

from __future__ import annotations

import numpy as np

from converter import ops
from converter.ir import (
    Array,
    Cotangent,
    Operand,
    Primitive,
    TensorType,
    Value,
    require,
)
from converter.ir.dtypes import INT64
from converter.kernels.sorting import top_indices


class TopK(Primitive):
    """The k extremes along an axis in order, and their int64 indices.

    Of equal elements, the earlier comes first. `k` is a vector of one element.
    """

    multiple_results = True

    def infer(
        self, x: Value, k: Value, *, axis: int, largest: bool
    ) -> list[TensorType]:
        shape = None
        if x.shape is not None:
            shape = list(x.shape)
            shape[axis] = (ops.shape_from(k) or ops.unknown_shape(1) or ())[0]
        return [TensorType(x.dtype, shape), TensorType(INT64, shape)]

    def compute(self, x: Array, k: Array, *, axis: int, largest: bool) -> list[Array]:
        count, size = k.item(), x.shape[axis]
        require(0 <= count <= size, f"cannot take {count} of {size} elements")
        indices = top_indices(np.moveaxis(x, axis, -1), count, largest)
        indices = np.moveaxis(indices, -1, axis)
        return [np.take_along_axis(x, indices, axis), indices]

    def vjp(
        self,
        grads: list[Value | None],
        results: list[Value],
        x: Value,
        k: Value,
        *,
        axis: int,
        largest: bool,
    ) -> list[Cotangent]:
        if grads[0] is None:
            return []
        blank = ops.zeros_like(x)
        return [ops.scatter_elements(blank, results[1], grads[0], axis, "add")]


_top_k: TopK = TopK("top_k")


def top_k(x: Value, k: Operand, axis: int = -1, largest: bool = True) -> list[Value]:
    """The k largest or smallest elements along an axis, and their indices."""
    count = ops.reshape(ops.cast(k, INT64), [1])
    return _top_k.bind(x, count, axis=ops.normal_axis(axis, x.rank), largest=largest)
