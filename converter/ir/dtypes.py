"""Kinds of dtype, those of `ml_dtypes` included, which NumPy's `kind` misreports."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL, STRING = np.dtype(bool), np.dtype(object)
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@cache
def is_float(dtype: DType) -> bool:
    return dtype.name.startswith(("float", "bfloat"))


@cache
def is_integer(dtype: DType) -> bool:
    return dtype.name.startswith(("int", "uint"))


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_inexact(dtype: DType) -> bool:
    """Whether values of this dtype have gradients."""
    return is_float(dtype) or is_complex(dtype)


def is_narrow_float(dtype: DType) -> bool:
    return dtype.itemsize < 4 and is_float(dtype)


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts. Any other dtype is its own."""
    return np.finfo(dtype).dtype if is_complex(dtype) else dtype


def lowest(dtype: DType) -> Any:
    """The value that `maximum` never prefers."""
    if is_float(dtype):
        return -np.inf
    return False if dtype == BOOL else np.iinfo(dtype).min


def highest(dtype: DType) -> Any:
    """The value that `minimum` never prefers."""
    if is_float(dtype):
        return np.inf
    return True if dtype == BOOL else np.iinfo(dtype).max


def zero(dtype: DType) -> Array:
    return np.array(b"", STRING) if dtype == STRING else np.zeros((), dtype)


def dtype_name(dtype: DType) -> str:
    return "string" if dtype == STRING else dtype.name
