"""Formulas for elements in numbered segments, such as a ragged tensor's rows.

`ids` give each element's segment. `splits` give where each segment starts, and then
where the last one ends. Both are int64 vectors.
"""

from __future__ import annotations

from converter import ops
from converter.ir import Operand, Value
from converter.ir.dtypes import INT64


def segment_reduce(
    rows: Value, ids: Value, count: Value, reduction: str = "add", start: Operand = 0
) -> Value:
    """Combine `start` with each segment's rows, by a reduction of `scatter_nd`."""
    blank = ops.full([count, ops.shape(rows)[1:]], start, rows.dtype)
    return ops.scatter_nd(blank, ids[:, None], rows, reduction, wraps=False)


def segment_count(ids: Value) -> Value:
    """How many segments it takes to hold all the ids."""
    return ops.reduce_max(ops.as_sizes([-1, ids]), 0) + 1


def segment_sizes(ids: Value, count: Value) -> Value:
    return segment_reduce(ops.full(ops.shape(ids), 1, INT64), ids, count)


def first_members(ids: Value, count: Value) -> Value:
    """The index of each segment's first element."""
    total = ops.dim(ids, 0)
    return segment_reduce(ops.arange(0, total), ids, count, "min", total)


def splits_of(sizes: Value) -> Value:
    return ops.as_sizes([0, ops.cumsum(sizes, 0)])


def sizes_between(splits: Value) -> Value:
    return splits[1:] - splits[:-1]


def ids_of(splits: Value) -> Value:
    sizes = sizes_between(splits)
    ops.check(ops.equal(splits[0], 0), "row splits must start at 0", splits)
    ops.check(sizes >= 0, "row splits must not decrease", splits)
    ends = segment_sizes(splits[1:], splits[-1] + 1)
    return ops.cumsum(ends, 0)[:-1]


def places_within(ids: Value, splits: Value | None = None) -> Value:
    """Each element's index within its segment, for ids that do not decrease."""
    starts = first_members(ids, segment_count(ids)) if splits is None else splits
    return ops.arange(0, ops.dim(ids, 0)) - ops.gather(starts, ids, wraps=False)


def check_sorted(ids: Value) -> None:
    ops.check(ids[:-1] <= ids[1:], "segment ids must not decrease", ids)


def as_rows(x: Value, ids: Value) -> tuple[Value, Value]:
    """For ids whose shape starts that of x: a row for each, and the ids as a vector."""
    rank = ops.rank(ids)
    flat = ops.as_sizes(ops.flatten(ops.ensure_shape(ids, ops.shape(x)[:rank])))
    return ops.reshape(x, [ops.dim(flat, 0), ops.shape(x)[rank:]]), flat
