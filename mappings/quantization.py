"""ONNX's linear quantisation, and the ops that wrap a float op in it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter import ops
from converter.ir import DType, Value, constant, require
from converter.ir.dtypes import FLOAT32, is_float, is_narrow_float
from converter.mapper import Mapper, OnnxNode, formula
from converter.ops.activations import leaky_relu, softmax
from converter.ops.quantization import dequantize, dynamic_quantize, quantize

from .pooling import AveragePool
from .windows import Layout


class _Linear(Mapper):
    def init_from_onnx(self, node: OnnxNode) -> None:
        self.axis, self.block_size = node.int("axis", 1), node.int("block_size", 0)
        require(self.block_size >= 0, f"block_size={self.block_size} is negative")
        self.dtype = _optional_dtype(node, "output_dtype")

    def granularity(self, x: Value, scale: Value) -> tuple[int | None, int]:
        """The axis and the block size. A scale of one element serves the whole of x."""
        could_be_one = scale.ndim == 1 and scale.size is None
        if scale.size == 1 or (could_be_one and not -x.ndim <= self.axis < x.ndim):
            return None, 0
        return ops.normal_axis(self.axis, x.rank), self.block_size

    def fitted(self, given: Value, x: Value, axis: int | None) -> Value:
        if axis is None:
            return ops.scalar(given)
        if given.size is None and not self.block_size:  # It may yet have one element.
            return ops.broadcast_to(given, [ops.dim(x, axis)])
        return given


def _optional_dtype(node: OnnxNode, name: str) -> DType | None:
    return node.dtype(name) if node.get(name) else None


class QuantizeLinear(_Linear):
    onnx_names = ("QuantizeLinear", "com.microsoft.QuantizeLinear")

    def init_from_onnx(self, node: OnnxNode) -> None:
        super().init_from_onnx(node)
        self.saturate = node.bool("saturate", True)
        self.precision = _optional_dtype(node, "precision")

    def build(self, x: Value, scale: Value, zero: Value | None = None) -> Value:
        if zero is None:
            dtype = np.uint8 if self.dtype is None else self.dtype
            zero = ops.zeros(ops.shape(scale), dtype)
        is_agreed = self.dtype is None or self.dtype == zero.dtype
        require(is_agreed, f"output_dtype is not that of the zero point {zero.type}")
        axis, block_size = self.granularity(x, scale)
        scale, zero = (self.fitted(given, x, axis) for given in (scale, zero))
        if self.precision is not None and is_narrow_float(self.precision):
            divisors = quantize.spread(ops.cast(scale, FLOAT32), x, axis, block_size)
            x = ops.cast(x, self.precision) / ops.cast(divisors, self.precision)
            scale = ops.full(ops.shape(scale), 1, x.dtype)
        if x.dtype != scale.dtype or not is_float(x.dtype):
            x, scale = ops.cast(x, FLOAT32), ops.cast(scale, FLOAT32)
        return quantize(x, scale, zero, axis, block_size, self.saturate)


class DequantizeLinear(_Linear):
    onnx_names = ("DequantizeLinear", "com.microsoft.DequantizeLinear")

    def build(self, x: Value, scale: Value, zero: Value | None = None) -> Value:
        dtype = scale.dtype if self.dtype is None else self.dtype
        axis, block_size = self.granularity(x, scale)
        scale = self.fitted(scale, x, axis)
        zero = None if zero is None else self.fitted(zero, x, axis)
        if scale.dtype != dtype:
            scale = ops.cast(scale, FLOAT32)
        return ops.cast(dequantize(x, scale, zero, axis, block_size), dtype)


formula(dynamic_quantize.bind, onnx="DynamicQuantizeLinear")


def zero_point(given: Value | None, like: Value) -> Value:
    """A zero point that may be omitted. One that has a single element is a scalar."""
    if given is None:
        return constant(0, like.dtype)
    return ops.scalar(given) if given.size == 1 else given


def _real(x: Value, scale: Value, zero: Value | None) -> Value:
    return dequantize(x, ops.scalar(scale), ops.scalar(zero_point(zero, x)))


def _stored(y: Value, like: Value, scale: Value, zero: Value | None = None) -> Value:
    return quantize(y, ops.scalar(scale), ops.scalar(zero_point(zero, like)))


class _Unary(Mapper):
    """A float op between a dequantisation and a quantisation of whole tensors."""

    def build(
        self,
        x: Value,
        x_scale: Value,
        x_zero: Value | None,
        y_scale: Value,
        y_zero: Value | None = None,
    ) -> Value:
        return _stored(self.apply(_real(x, x_scale, x_zero)), x, y_scale, y_zero)

    def apply(self, x: Value) -> Value:
        raise NotImplementedError


class QLinearSigmoid(_Unary):
    onnx_names = ("com.microsoft.QLinearSigmoid",)

    def apply(self, x: Value) -> Value:
        return ops.sigmoid(x)


class QLinearLeakyRelu(_Unary):
    onnx_names = ("com.microsoft.QLinearLeakyRelu",)

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.slope = node.float("alpha", 0.01)

    def apply(self, x: Value) -> Value:
        return leaky_relu(x, slope=self.slope)


class QLinearSoftmax(_Unary):
    onnx_names = ("com.microsoft.QLinearSoftmax",)

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.flattens = node.int("opset") < 13
        self.axis = node.int("axis", -1)

    def apply(self, x: Value) -> Value:
        if not self.flattens:
            return softmax(x, self.axis)
        sizes, axis = ops.shape(x), ops.normal_axis(self.axis, x.rank)
        rows = ops.reshape(x, [sizes[:axis], ops.reduce_prod(sizes[axis:])])
        return ops.reshape(softmax(rows), sizes)


class QLinearAveragePool(_Unary):
    onnx_names = ("com.microsoft.QLinearAveragePool",)

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.pool = AveragePool()
        self.pool.init_from_onnx(node)
        channels_first = not node.bool("channels_last", False)
        self.pool.layout = Layout(self.pool.layout.rank, channels_first)

    def apply(self, x: Value) -> Value:
        return self.pool.build(x)


class QLinearGlobalAveragePool(_Unary):
    onnx_names = ("com.microsoft.QLinearGlobalAveragePool",)

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.first_axis = 1 if node.bool("channels_last", False) else 2

    def apply(self, x: Value) -> Value:
        axes = range(self.first_axis, self.first_axis + x.ndim - 2)
        return ops.reduce_mean(x, axes, True)


def _binary(apply: Callable[[Value, Value], Value], *operands: Value) -> Value:
    y = apply(_real(*operands[:3]), _real(*operands[3:6]))
    return _stored(y, operands[0], *operands[6:])


def _where(condition: Value, *operands: Value) -> Value:
    return _binary(lambda x, y: ops.where(condition, x, y), *operands)


formula(lambda *xs: _binary(ops.add, *xs), onnx="com.microsoft.QLinearAdd")
formula(lambda *xs: _binary(ops.multiply, *xs), onnx="com.microsoft.QLinearMul")
formula(_where, onnx="com.microsoft.QLinearWhere")


class QLinearConcat(Mapper):
    onnx_names = ("com.microsoft.QLinearConcat",)

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.axis = node.int("axis")

    def build(self, scale: Value, zero: Value, *triples: Value) -> Value:
        parts = [_real(*triples[i : i + 3]) for i in range(0, len(triples), 3)]
        return _stored(ops.concat(parts, self.axis), zero, scale, zero)
