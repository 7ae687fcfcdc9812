"""Rows of unequal length, given as flat items and a count for each row."""

from __future__ import annotations

from converter import ops
from converter.ir import Operand, Value


def row_splits(counts: Value) -> Value:
    return ops.pad(ops.cumsum(counts, 0), [(1, 0)])


def longest(counts: Value) -> Value:
    return ops.maximum(ops.reduce_max(counts), 0)


def as_sparse(items: Value, counts: Value) -> list[Value]:
    """The indices, the values and the shape of a sparse matrix."""
    width = longest(counts)
    indices = ops.nonzero(ops.arange(0, width) < ops.reshape(counts, [-1, 1]))
    return [indices, items, ops.as_sizes([ops.size(counts), width])]


def as_padded(items: Value, counts: Value, width: Operand, fill: Operand) -> Value:
    """A matrix. `fill` is a scalar, or has an item for each column."""
    columns = ops.arange(0, width)
    is_given = columns < counts[:, None]
    places = ops.where(is_given, row_splits(counts)[:-1, None] + columns, -1)
    return ops.where(is_given, ops.gather(ops.pad(items, [(0, 1)]), places), fill)
