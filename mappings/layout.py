"""Ops that reorder, join and repeat elements."""

from __future__ import annotations

from converter import ops
from converter.ir import Value, known, require
from converter.mapper import Mapper, formula

formula(lambda x: x, tensorflow="Identity Snapshot DeepCopy", onnx="Identity")


class Reverse(Mapper):
    """Takes one flag for each axis."""

    tensorflow_names = ("Reverse",)

    def build(self, x: Value, mask: Value) -> Value:
        if (flags := known(mask)) is None:
            return ops.each_axis(x, mask, ops.flip)
        require(x.rank in (None, flags.size), f"{flags.size} flags do not fit {x.type}")
        return ops.flip(x, flags.nonzero()[0])


class ReverseV2(Mapper):
    tensorflow_names = ("ReverseV2",)

    def build(self, x: Value, axes: Value) -> Value:
        if (listed := known(axes)) is None:
            return ops.each_axis(x, ops.axis_mask(axes, x.ndim), ops.flip)
        return ops.flip(x, listed.flat)
