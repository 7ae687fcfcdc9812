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
formula(special.lgamma, tensorflow="Lgamma")
formula(special.digamma, tensorflow="Digamma")
formula(special.polygamma, tensorflow="Polygamma")
formula(special.zeta, tensorflow="Zeta")
formula(special.igamma, tensorflow="Igamma")
formula(special.igammac, tensorflow="Igammac")
formula(special.betainc, tensorflow="Betainc")
