"""Making and adding cotangents, of tensors and of lists."""

from __future__ import annotations

from converter import ops
from converter.ir import ListType, TensorType, Type, Value, require
from converter.ir.dtypes import is_inexact


def has_gradient(of: Type) -> bool:
    return is_inexact(of.dtype)


def zero_cotangent(primal: Value) -> Value:
    if isinstance(primal.type, TensorType):
        return ops.zeros_like(primal)
    is_flat_list = isinstance(primal.type, ListType) and isinstance(
        primal.type.element, TensorType
    )
    require(is_flat_list, f"a gradient cannot pass through {primal.type}")
    return ops.list_new(ops.list_length(primal), primal.dtype)


def or_zero(cotangent: Value | None, primal: Value) -> Value:
    return zero_cotangent(primal) if cotangent is None else cotangent


def add_cotangents(total: Value | None, more: Value) -> Value:
    if total is None:
        return more
    return (
        ops.list_add(total, more) if isinstance(more.type, ListType) else total + more
    )


def shaped_like(cotangent: Value, primal: Value) -> Value:
    """Give a cotangent the sizes that its primal is known to have, for later rules."""
    if primal.shape is None or cotangent.shape == primal.shape:
        return cotangent
    return ops.ensure_shape(cotangent, ops.shape(primal))
