"""A window that slides over a `[batch, *spatial, channels]` array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
        padded = inner = np.empty((len(x), *sizes, x.shape[-1]), x.dtype)
        for axis, (before, after) in enumerate(self.pads, 1):
            lead = (slice(None),) * axis
            x = x[*lead, max(-before, 0) : max(x.shape[axis] + min(after, 0), 0)]
            start = max(before, 0)
            stop = start + x.shape[axis]
            inner[*lead, :start] = fill
            inner[*lead, stop:] = fill
            inner = inner[*lead, start:stop]
        inner[...] = x
        return padded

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
