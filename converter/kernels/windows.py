"""A window that slides over a `[batch, *spatial, channels]` array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from converter.ir import Array

Ints = tuple[int, ...]
Pads = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Window:
    """Each field has an entry for each spatial axis. A negative pad crops."""

    size: Ints
    strides: Ints
    dilations: Ints
    pads: Pads

    @cached_property
    def spans(self) -> Ints:
        """The distance that a window covers, with the gaps between its taps."""
        pairs = zip(self.size, self.dilations, strict=True)
        return tuple((size - 1) * dilation + 1 for size, dilation in pairs)

    @property
    def is_pointwise(self) -> bool:
        """Whether each pixel of the input is a window."""
        return max(self.size + self.strides) == 1 and not any(map(any, self.pads))

    def padded_sizes(self, sizes: Sequence[int]) -> Ints:
        return tuple(n + sum(pad) for n, pad in zip(sizes, self.pads, strict=True))

    def positions(self, sizes: Sequence[int]) -> Ints:
        """How many windows fit along each axis of an input with these sizes."""
        axes = zip(self.padded_sizes(sizes), self.spans, self.strides, strict=True)
        counts = tuple((n - span) // stride + 1 for n, span, stride in axes)
        if any(count < 0 for count in counts):
            raise ValueError(
                f"a window that spans {list(self.spans)} does not fit in an input "
                f"of size {list(sizes)}"
            )
        return counts

    def pad(self, x: Array, fill: Any = 0) -> Array:
        """The padded input, contiguous. It may be `x` itself."""
        if not any(before or after for before, after in self.pads):
            return np.ascontiguousarray(x)
        sizes = self.padded_sizes(x.shape[1:-1])
        padded = np.empty((len(x), *sizes, x.shape[-1]), x.dtype)
        place(x, padded, [before for before, _ in self.pads], fill)
        return padded

    def band(self, rows: range, height: int) -> "Window":
        """The window that gives only some rows of the result for an input's height."""
        (before, _), stride = self.pads[0], self.strides[0]
        reach = (rows.stop - 1) * stride + self.spans[0]
        pads = before - rows.start * stride, reach - before - height
        return replace(self, pads=(pads, *self.pads[1:]))

    def unpad(self, padded: Array) -> Array:
        pairs = zip(padded.shape[1:-1], self.pads, strict=True)
        return padded[:, *(slice(before, n - after) for n, (before, after) in pairs)]

    def view(self, padded: Array, positions: Ints) -> Array:
        """The windows of a padded input: `[batch, *positions, *size, channels]`."""
        batch, *spatial, channel = padded.strides
        steps = (a * b for a, b in zip(spatial, self.strides, strict=True))
        gaps = (a * b for a, b in zip(spatial, self.dilations, strict=True))
        shape = (len(padded), *positions, *self.size, padded.shape[-1])
        strides = (batch, *steps, *gaps, channel)
        return np.ndarray(shape, padded.dtype, padded, strides=strides)

    def taps(self, positions: Ints) -> Iterator[tuple[Ints, tuple[slice, ...]]]:
        """Each place in the window, with the slice of a padded input that it visits."""
        for tap in np.ndindex(self.size):
            axes = zip(tap, self.dilations, positions, self.strides, strict=True)
            visits = (slice(i * d, i * d + n * s, s) for i, d, n, s in axes)
            yield tap, (slice(None), *visits)


def place(x: Array, target: Array, offsets: Sequence[int], fill: Any = 0) -> None:
    """Copy x to some spatial offsets, cropped as need be, and fill the rest."""
    for axis, offset in enumerate(offsets, 1):
        lead, room = (slice(None),) * axis, target.shape[axis]
        x = x[*lead, max(-offset, 0) : max(room - offset, 0)]
        start = max(offset, 0)
        stop = start + x.shape[axis]
        if start:
            target[*lead, :start] = fill
        if stop < room:
            target[*lead, stop:] = fill
        target = target[*lead, start:stop]
    target[...] = x
