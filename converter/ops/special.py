"""Error, gamma, beta and zeta functions."""

from __future__ import annotations

import math

from converter import ops
from converter.ir import Array, Cotangent, Kernel, Value
from converter.ops.elementwise import Elementwise


def _from_scipy(name: str) -> Kernel:
    def compute(*operands: Array) -> Array:
        from scipy import special

        result: Array = getattr(special, name)(*operands)
        return result

    return compute


def _erf_vjp(grad: Value, _: Value, x: Value) -> list[Cotangent]:
    return [grad * (2 / math.sqrt(math.pi)) * ops.exp(-x * x)]


erf: Elementwise = Elementwise("erf", _from_scipy("erf"), _erf_vjp)
erfc: Elementwise = Elementwise(
    "erfc", _from_scipy("erfc"), lambda g, out, x: _erf_vjp(-g, out, x)
)
