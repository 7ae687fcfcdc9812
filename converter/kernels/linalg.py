"""Factorisations and solves of stacked matrices, where NumPy has none or raises."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def cholesky(a: Array) -> Array:
    """The lower factor. It is NaN for a matrix that is not positive definite."""
    try:
        return np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        if a.ndim > 2:
            return np.stack([cholesky(matrix) for matrix in a])
        return np.tril(np.full_like(a, np.nan))


def triangular_solve(a: Array, b: Array, *, lower: bool) -> Array:
    """Substitute a row at a time. Only one triangle of `a` is read."""
    if not lower:
        reversed_ = triangular_solve(a[..., ::-1, ::-1], b[..., ::-1, :], lower=True)
        return reversed_[..., ::-1, :]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x = np.empty((*batch, *b.shape[-2:]), b.dtype)
    for i in range(a.shape[-1]):
        row = slice(i, i + 1)
        rest = b[..., row, :] - a[..., row, :i] @ x[..., :i, :]
        x[..., row, :] = rest / a[..., row, row]
    return x


def lu(a: Array) -> tuple[Array, Array]:
    """Both factors in one matrix, and the order in which the rows were pivots."""
    size = a.shape[-1]
    packed = a.reshape(math.prod(a.shape[:-2]), size, size).copy()
    order, each = np.tile(np.arange(size), (len(packed), 1)), np.arange(len(packed))
    for k in range(size):
        best = k + np.abs(packed[:, k:, k]).argmax(1)
        for rows in (packed, order):
            rows[each, k], rows[each, best] = rows[each, best], rows[each, k]
        pivot, rest = packed[:, k, k, None], slice(k + 1, None)
        packed[:, rest, k] /= np.where(pivot == 0, 1, pivot)
        packed[:, rest, rest] -= packed[:, rest, k, None] * packed[:, None, k, rest]
    return packed.reshape(a.shape), order.reshape(a.shape[:-1])
