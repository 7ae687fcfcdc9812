"""ONNX rules for reductions and matrix products."""

from __future__ import annotations

from functools import partial

from converter import ops
from converter.export import OnnxTarget, onnx_rule
from converter.ir import Value
from converter.ir.dtypes import FLOAT32, INT32, INT64, is_float, is_integer
from converter.ops import Axes


def _reduce(
    op: str, onnx: OnnxTarget, x: Value, *, axes: Axes | None, keepdims: bool
) -> Value:
    result = ops.reduce_sum.infer(x, axes=axes, keepdims=keepdims)
    if axes and min(axes) < 0 and (onnx.opset >= 18 or op == "ReduceSum"):
        # ONNX Runtime leaves an empty tensor unreduced along a negative axis.
        return onnx.op(op, x, axes % ops.rank(x), keepdims=keepdims, result=result)
    if onnx.opset >= 18 or op == "ReduceSum":
        return onnx.op(op, x, axes, keepdims=keepdims, result=result)
    return onnx.op(op, x, axes=axes, keepdims=keepdims, result=result)


onnx_rule(ops.reduce_sum)(partial(_reduce, "ReduceSum"))
onnx_rule(ops.reduce_prod)(partial(_reduce, "ReduceProd"))


def _extreme(
    op: str, onnx: OnnxTarget, x: Value, *, axes: Axes | None, keepdims: bool
) -> Value:
    found = _reduce(op, onnx, x, axes=axes, keepdims=keepdims)
    if not is_float(x.dtype):
        return found
    # ONNX Runtime passes over most NaNs.
    return ops.where(ops.reduce_any(ops.is_nan(x), axes, keepdims), float("nan"), found)


onnx_rule(ops.reduce_max)(partial(_extreme, "ReduceMax"))
onnx_rule(ops.reduce_min)(partial(_extreme, "ReduceMin"))


@onnx_rule(ops.reduce_mean)
def _mean(onnx: OnnxTarget, x: Value, *, axes: Axes | None, keepdims: bool) -> Value:
    count = ops.reduced_count(x, axes).constant
    if is_float(x.dtype) and count is not None and count > 0:
        return _reduce("ReduceMean", onnx, x, axes=axes, keepdims=keepdims)
    # ONNX Runtime's mean of nothing is 0, not NaN.
    wide = ops.cast(
        x,
        INT64 if is_integer(x.dtype) else x.dtype if x.dtype.itemsize > 2 else FLOAT32,
    )
    return ops.cast(
        ops.reduce_sum(wide, axes, keepdims) / ops.reduced_count(wide, axes), x.dtype
    )


@onnx_rule(ops.reduce_any)
def _any(onnx: OnnxTarget, x: Value, *, axes: Axes | None, keepdims: bool) -> Value:
    return ops.reduce_max(ops.cast(x, INT32), axes, keepdims) > 0


@onnx_rule(ops.reduce_all)
def _all(onnx: OnnxTarget, x: Value, *, axes: Axes | None, keepdims: bool) -> Value:
    return ops.reduce_min(ops.cast(x, INT32), axes, keepdims) > 0


@onnx_rule(ops.sum_to_shape)
def _sum_to_shape(onnx: OnnxTarget, x: Value, sizes: Value) -> Value:
    summed = onnx.op(
        "ReduceSum", x, ops.broadcast_axes(x, sizes), noop_with_empty_axes=1
    )
    return ops.reshape(summed, sizes)


@onnx_rule(ops.cumsum)
def _cumsum(onnx: OnnxTarget, x: Value, *, axis: int, **flags: bool) -> Value:
    return onnx.op("CumSum", x, axis, **flags)


def _arg_extreme(op: str, onnx: OnnxTarget, x: Value, *, axis: int) -> Value:
    return onnx.op(op, x, axis=axis, keepdims=0)


onnx_rule(ops.argmax)(partial(_arg_extreme, "ArgMax"))
onnx_rule(ops.argmin)(partial(_arg_extreme, "ArgMin"))


@onnx_rule(ops.matmul)
def _matmul(
    onnx: OnnxTarget, a: Value, b: Value, *, transpose_a: bool, transpose_b: bool
) -> Value:
    a = ops.matrix_transpose(a) if transpose_a else a
    return onnx.op("MatMul", a, ops.matrix_transpose(b) if transpose_b else b)
