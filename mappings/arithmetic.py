"""Sums, products, quotients, remainders and extremes."""

from __future__ import annotations

from functools import reduce

from converter import ops
from converter.ir import Value
from converter.mapper import Mapper, OnnxNode, TensorFlowNode, formula

formula(ops.atan2, tensorflow="Atan2")
formula(ops.floor_mod, tensorflow="FloorMod")


class Remainder(Mapper):
    tensorflow_names = ("Mod", "TruncateMod")
    onnx_names = ("Mod",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.has_sign_of_dividend = True

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.has_sign_of_dividend = node.bool("fmod")

    def build(self, x: Value, y: Value) -> Value:
        return ops.fmod(x, y) if self.has_sign_of_dividend else x % y


class BiasAdd(Mapper):
    tensorflow_names = ("BiasAdd", "BiasAddV1")

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.axis = node.choice("data_format", {"NHWC": -1, "NCHW": 1}, "NHWC")

    def build(self, x: Value, bias: Value) -> Value:
        return x + ops.along_axis(bias, self.axis, like=x)


formula(ops.add, tensorflow="Add AddV2", onnx="Add")
formula(ops.subtract, tensorflow="Sub", onnx="Sub")
formula(ops.multiply, tensorflow="Mul", onnx="Mul")
formula(ops.divide, tensorflow="Div RealDiv", onnx="Div")
formula(ops.negative, tensorflow="Neg", onnx="Neg")
formula(lambda *xs: reduce(ops.maximum, xs), tensorflow="Maximum", onnx="Max")
formula(lambda *xs: reduce(ops.minimum, xs), tensorflow="Minimum", onnx="Min")
