"""Ops that move blocks of space into the depth or the batch, and back."""

from __future__ import annotations

from collections.abc import Sequence

from converter import ops
from converter.ir import Value, constant, known_int, require
from converter.ir.dtypes import INT64
from converter.mapper import Mapper, OnnxNode, TensorFlowNode

# Each letter is an axis: those of NCHW, and `y` and `x` for the place within a block.
# A word is one axis of the tensor, which merges those of its letters.
_SPACE_AND_DEPTH = {
    "NHWC": ("n hy wx c", "n h w yxc"),
    "NCHW": ("n c hy wx", "n yxc h w"),
    "DCR": ("n c hy wx", "n yxc h w"),
    "CRD": ("n c hy wx", "n cyx h w"),
}


class SpaceAndDepth(Mapper):
    tensorflow_names = onnx_names = ("SpaceToDepth", "DepthToSpace")
    limits = "The layout NCHW_VECT_C is refused."

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.block, self.is_to_depth = node.int("block_size"), node.op == "SpaceToDepth"
        self.layouts = node.choice("data_format", _SPACE_AND_DEPTH)

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.block, self.is_to_depth = node.int("blocksize"), node.op == "SpaceToDepth"
        self.layouts = node.choice("mode", _SPACE_AND_DEPTH, "DCR")

    def build(self, x: Value) -> Value:
        require(self.block > 0, f"the block size {self.block} is not positive")
        before, after = self.layouts if self.is_to_depth else self.layouts[::-1]
        x = ops.ensure_shape(x, [-1] * 4)
        sizes = dict.fromkeys("yx", constant(self.block))
        for axis, word in enumerate(before.split()):
            share = self.block ** (len(word) - 1)
            sizes[word.strip("yx")] = ops.dim(x, axis) // share
        old, new = before.replace(" ", ""), after.replace(" ", "")
        split = ops.reshape(x, [sizes[letter] for letter in old])
        moved = ops.transpose(split, map(old.index, new))
        merged = [
            _product([sizes[letter] for letter in word]) for word in after.split()
        ]
        return ops.reshape(moved, merged)


def _product(sizes: Sequence[Value]) -> Value:
    return ops.reduce_prod(ops.as_sizes(sizes))


class _SpaceAndBatch(Mapper):
    """The older ops have one block size for two axes, as an attribute."""

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        if not node.op.endswith("ND"):
            node.inputs.insert(1, constant([node.int("block_size")] * 2))
        blocks = ops.as_sizes(node.take_input(1))
        margins = ops.ensure_shape(node.take_input(1), [ops.dim(blocks, 0), 2])
        self.margins = ops.cast(margins, INT64)
        self.count = known_int(ops.dim(margins, 0), "the number of block sizes")
        ops.check(blocks > 0, "a block size is not positive", blocks)
        self.blocks = [blocks[i] for i in range(self.count)]
        self.spatial = range(1, self.count + 1)

    def order(self, rank: int) -> list[int]:
        """From (batch, place, offset, place, offset...) to (offsets, batch, places)."""
        end = 2 * self.count + 1
        return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank)]


class SpaceToBatch(_SpaceAndBatch):
    tensorflow_names = ("SpaceToBatch", "SpaceToBatchND")

    def build(self, x: Value) -> Value:
        x = ops.pad(x, ops.pad(self.margins, [(1, x.ndim - self.count - 1), (0, 0)]))
        batch, rest = ops.dim(x, 0), ops.shape(x)[self.count + 1 :]
        places = [ops.dim(x, i) // self.blocks[i - 1] for i in self.spatial]
        pairs = [
            size for pair in zip(places, self.blocks, strict=True) for size in pair
        ]
        split = ops.reshape(x, [batch, *pairs, rest])
        moved = ops.transpose(split, self.order(split.ndim))
        return ops.reshape(moved, [_product([batch, *self.blocks]), *places, rest])


class BatchToSpace(_SpaceAndBatch):
    tensorflow_names = ("BatchToSpace", "BatchToSpaceND")

    def build(self, x: Value) -> Value:
        crops, batch = self.margins, ops.dim(x, 0) // _product(self.blocks)
        split = ops.reshape(x, [*self.blocks, batch, ops.shape(x)[1:]])
        moved = ops.transpose(split, ops.inverse_permutation(self.order(split.ndim)))
        sizes = ops.as_sizes([ops.dim(x, i) * self.blocks[i - 1] for i in self.spatial])
        whole = ops.reshape(moved, [batch, sizes, ops.shape(x)[self.count + 1 :]])
        starts, stops = crops[:, 0], sizes - crops[:, 1]
        ops.check(crops >= 0, "a crop is negative", crops)
        ops.check(starts <= stops, "it crops more than there is", crops)
        return ops.strided_slice(whole, starts, stops, self.spatial)
