"""Error, gamma, beta and zeta functions."""

from __future__ import annotations

from converter import ops
from converter.ir import Value
from converter.ir.dtypes import FLOAT32, is_integer
from converter.mapper import formula
from converter.ops import special


def _erf(x: Value) -> Value:
    if is_integer(x.dtype):  # ONNX allowed these at first.
        return ops.cast(special.erf(ops.cast(x, FLOAT32)), x.dtype)
    return special.erf(x)


formula(_erf, tensorflow="Erf", onnx="Erf")
formula(special.erfc, tensorflow="Erfc")
