"""Axes: checking those that are known, and handling those that come at run time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from converter import ops
from converter.errors import ConverterError
from converter.ir import Value, known, require

Axes: TypeAlias = tuple[int, ...]


def normal_axis(axis: int, rank: int | None) -> int:
    """An axis counted from the front. It stays negative if the rank is unknown."""
    if rank is None:
        return int(axis)
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def normal_axes(axes: int | Iterable[int], rank: int | None) -> Axes:
    listed = axes if isinstance(axes, Iterable) else [axes]
    found = tuple(normal_axis(axis, rank) for axis in listed)
    require(len(set(found)) == len(found), f"axes {list(found)} name an axis twice")
    return found


def axis_mask(axes: Value, rank: int | Value) -> Value:
    """For each of `rank` axes, whether `axes` names it."""
    named = ops.reshape(ops.cast(axes, np.int64), (-1, 1))
    ops.check((named >= -rank) & (named < rank), "an axis is out of range", axes)
    return ops.reduce_any(
        ops.equal(named % ops.maximum(rank, 1), ops.arange(0, rank)), 0
    )


def each_axis(x: Value, mask: Value, apply: Callable[[Value, int], Value]) -> Value:
    """Apply a function that keeps the rank along each axis that a mask marks."""

    def step(x: Value, axis: int) -> Value:
        return ops.cond(mask[axis], lambda: [apply(x, axis)], lambda: [x])[0]

    for axis in range(x.ndim):
        x = step(x, axis)
    return x


def for_axis(
    axis: Value, of: Value, build: Callable[[int], Sequence[Value]], extra: int = 0
) -> list[Value]:
    """Build for an axis of a tensor that has `extra` more axes than `of`.

    An axis that is computed at run time picks one branch out of one for each axis.
    """
    rank = None if of.rank is None else of.rank + extra
    if (fixed := known(axis)) is not None:
        return list(build(normal_axis(fixed.item(), rank)))
    rank, axis = of.ndim + extra, ops.scalar(axis)
    failures = [_failure(partial(build, i)) for i in range(rank)]
    possible = [i for i, failure in enumerate(failures) if failure is None]
    require(possible, ": ".join(["no axis suits it", *filter(None, failures[-1:])]))
    is_chosen = ops.equal(ops.where(axis < 0, axis + rank, axis), possible)
    ops.check(ops.reduce_any(is_chosen), f"the axis is not one of {possible}", axis)
    choice = ops.argmax(ops.cast(is_chosen, np.int32), 0)
    return ops.switch(choice, [partial(build, i) for i in possible])


def _failure(build: Callable[[], Sequence[Value]]) -> str | None:
    """Why a branch cannot be built, as when sizes rule its axis out."""
    try:
        ops.trace(build)
    except ConverterError as error:
        return str(error)
    return None
