"""Borders that are made of a tensor's own elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter import ops
from converter.ir import Array, Primitive, Type, Value, constant, require
from converter.ir.dtypes import zero


class Extend(Primitive):
    """Add a border. `widths` has a row (before, after) for each axis.

    After `a b c`, the mode "edge" goes on `c c`, "wrap" `a b`, "reflect" `b a` and
    "symmetric" `c b`.
    """

    allocates = True
    widens_halves = False

    def __call__(self, x: Value, widths: Value, mode: str) -> Value:
        return self.bind(x, ops.reshape(ops.as_sizes(widths), (-1, 2)), mode=mode)[0]

    def infer(self, x: Value, widths: Value, *, mode: str) -> Type:
        require(mode in _SOURCES, f"{mode!r} is no kind of border")
        return ops.pad.infer(x, widths, constant(zero(x.dtype)))

    def compute(self, x: Array, widths: Array, *, mode: Any) -> Any:
        require(len(widths) == x.ndim, f"{len(widths)} rows cannot pad rank {x.ndim}")
        return np.pad(x, widths, mode) if x.ndim else x.copy()

    def simplify(self, x: Value, widths: Value, *, mode: str) -> Value | None:
        return x if widths.constant is not None and not widths.constant.any() else None

    def decompose(self, x: Value, widths: Value, *, mode: str) -> Value:
        for axis in range(x.ndim):
            row, size = widths[axis], ops.dim(x, axis)
            if row.constant is None or row.constant.any():
                places = ops.arange(0, size + row[0] + row[1]) - row[0]
                x = ops.gather(x, _SOURCES[mode](places, size), axis, wraps=False)
        return x


def _mirrored(places: Value, period: Value, repeats_edge: bool) -> Value:
    phase = places % ops.maximum(period, 1)
    return ops.minimum(phase, period - int(repeats_edge) - phase)


_SOURCES: dict[str, Any] = {
    "edge": lambda places, size: ops.minimum(ops.maximum(places, 0), size - 1),
    "wrap": lambda places, size: places % ops.maximum(size, 1),
    "reflect": lambda places, size: _mirrored(places, 2 * size - 2, False),
    "symmetric": lambda places, size: _mirrored(places, 2 * size, True),
}

extend: Extend = Extend("extend")


def may_fit_once(x: Value, widths: Value, mode: str) -> bool:
    """Whether the widths are known, and none is known to exceed what it mirrors."""
    if widths.constant is None or x.shape is None:
        return False
    pairs = zip(x.shape, widths.constant.max(1).tolist(), strict=True)
    edge = int(mode == "reflect")
    return all(w <= size - edge for size, w in pairs if isinstance(size, int))
