"""How a window slides over a `[batch, *spatial, channels]` tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

from converter import ops
from converter.ir import Dim, Operand, Shape, Value, fresh, require
from converter.ir.sizes import is_nonnegative
from converter.kernels.windows import Ints, Pads, Window

Padding: TypeAlias = Pads | Literal["same_upper", "same_lower"]


@dataclass(frozen=True)
class Sliding:
    """The attributes that convolution and pooling share, one entry a spatial axis.

    `padding` is pairs (before, after), or else as much as gives `ceil(n / stride)`
    windows, with any odd element after ("same_upper") or before ("same_lower").
    """

    strides: Ints
    dilations: Ints
    padding: Padding

    def __post_init__(self) -> None:
        pads = self.pads or ()
        counts = {self.rank, len(self.dilations), len(pads or self.strides)}
        if len(counts) > 1 or min(self.strides + self.dilations, default=0) < 1:
            require(False, f"it needs positive steps for each spatial axis: {self}")
        if any(min(pair) < 0 for pair in pads):
            require(False, f"its pads {list(pads)} must not be negative")

    @classmethod
    def plain(cls, rank: int) -> Self:
        """One step at a time, with no gaps and no padding."""
        return cls((1,) * rank, (1,) * rank, ((0, 0),) * rank)

    @property
    def rank(self) -> int:
        return len(self.strides)

    @property
    def pads(self) -> Pads | None:
        return None if isinstance(self.padding, str) else self.padding

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(vars(self))

    def unpadded(self) -> Self:
        return replace(self, padding=((0, 0),) * self.rank)

    def dims(self, x: Value) -> Shape:
        """The shape of an input or of filters, even if its rank is not declared."""
        rank = self.rank + 2
        require(x.rank in (None, rank), f"{x.type} must have rank {rank}")
        return x.shape or tuple(fresh() for _ in range(rank))

    def spans(self, size: Sequence[Dim]) -> list[Dim]:
        require(len(size) == self.rank, f"its window must have {self.rank} axes")
        return [(k - 1) * d + 1 for k, d in zip(size, self.dilations, strict=True)]

    def resolved(self, size: Sequence[Dim], sizes: Sequence[Dim]) -> Self:
        """With pads as numbers, if they are the same for any input of these sizes."""
        if self.pads is not None:
            return self
        pads = []
        for n, span, stride in zip(sizes, self.spans(size), self.strides, strict=True):
            total = 0 if span == 1 else span - 1 - (n - 1) % stride
            if not isinstance(total, int):
                return self
            less, more = max(total, 0) // 2, (max(total, 0) + 1) // 2
            pads.append((less, more) if self.padding == "same_upper" else (more, less))
        return replace(self, padding=tuple(pads))

    def positions(self, size: Sequence[Dim], sizes: Sequence[Dim]) -> list[Dim]:
        """How many windows fit along each axis."""
        if self.pads is None:
            return [(n + s - 1) // s for n, s in zip(sizes, self.strides, strict=True)]
        axes = zip(sizes, self.pads, self.spans(size), self.strides, strict=True)
        counts = [(n + sum(pad) - span) // s + 1 for n, pad, span, s in axes]
        fits = all(is_nonnegative(n) for n in counts if isinstance(n, int))
        require(fits, f"a window of {list(size)} does not fit in {list(sizes)}")
        return counts

    def window(self, size: Ints, sizes: Ints) -> Window:
        """What the kernels take, once all sizes are known."""
        pads = self.resolved(size, sizes).pads
        assert pads is not None
        return Window(size, self.strides, self.dilations, pads)

    def emit_spans(self, size: ops.Sizes) -> Value:
        return (ops.as_sizes(size) - 1) * self.dilations + 1

    def emit_pads(self, size: ops.Sizes, sizes: Value) -> tuple[Value, Value]:
        """Vectors of the pads before and after."""
        if self.pads is not None:
            before, after = zip(*self.pads, strict=True)
            return ops.as_sizes(before), ops.as_sizes(after)
        total = ops.maximum(self.emit_spans(size) - 1 - (sizes - 1) % self.strides, 0)
        less, more = total // 2, (total + 1) // 2
        return (less, more) if self.padding == "same_upper" else (more, less)

    def pad(self, x: Value, size: ops.Sizes, fill: Operand | None = None) -> Value:
        return pad_spatial(x, *self.emit_pads(size, self.spatial(x)), fill)

    def spatial(self, x: Value) -> Value:
        return ops.shape(x)[1 : self.rank + 1]

    def filter_size(self, filters: Value) -> Value:
        return ops.shape(filters)[: self.rank]

    def taps(self, size: ops.Sizes, padded_sizes: Value) -> list[Value]:
        """For each axis, where each window reads a padded input: `[windows, size]`."""
        size = ops.as_sizes(size)
        stops = padded_sizes - self.emit_spans(size) + 1
        return [
            ops.arange(0, stops[i], stride)[:, None] + ops.arange(0, size[i]) * gap
            for i, (stride, gap) in enumerate(
                zip(self.strides, self.dilations, strict=True)
            )
        ]

    def windows(self, x: Value, size: ops.Sizes, fill: Operand | None = None) -> Value:
        """All the windows, as `[batch, *positions, window element, channels]`."""
        x = self.pad(x, size, fill)
        batch, sizes, channels = ops.dim(x, 0), self.spatial(x), ops.dim(x, -1)
        places, positions = self.places(size, sizes)
        rows = ops.reshape(x, [batch, ops.reduce_prod(sizes), channels])
        windows = ops.gather(rows, places, 1)
        return ops.reshape(windows, [batch, *positions, ops.dim(places, 1), channels])

    def places(self, size: ops.Sizes, padded_sizes: Value) -> tuple[Value, list[Value]]:
        """Row-major indices `[window, element]`, and the windows along each axis."""
        flat, *rest = taps = self.taps(size, padded_sizes)
        for axis, along in enumerate(rest, 1):
            pairs = flat[:, None, :, None] * padded_sizes[axis] + along[:, None, :]
            flat = ops.reshape(pairs, ops.shape(flat) * ops.shape(along))
        return flat, [ops.dim(along, 0) for along in taps]


def pad_spatial(
    x: Value, before: ops.Sizes, after: ops.Sizes, fill: Operand | None = None
) -> Value:
    rows = [ops.as_sizes([0, ops.as_sizes(side), 0]) for side in (before, after)]
    return ops.pad(x, ops.stack(rows, 1), fill)


def crop_spatial(x: Value, starts: Value, sizes: Value) -> Value:
    return ops.strided_slice(x, starts, starts + sizes, range(1, x.ndim - 1))


def to_channels_last(x: Value, rank: int) -> Value:
    """`rank` counts the spatial axes."""
    return ops.transpose(x, (0, *range(2, rank + 2), 1))


def to_channels_first(x: Value, rank: int) -> Value:
    return ops.transpose(x, (0, rank + 1, *range(1, rank + 1)))


def flat_index(coordinates: Sequence[Value], sizes: Sequence[Value]) -> Value:
    """The row-major index. `sizes` are those of the axes after the first."""
    index = coordinates[0]
    for coordinate, size in zip(coordinates[1:], sizes, strict=True):
        index = index * size + coordinate
    return index
