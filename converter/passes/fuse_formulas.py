"""Recognise layer norm, Gelu and SiLU where a file spells them out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from converter import ops
from converter.ir import Graph, Node, Primitive, Value, rewrite
from converter.ir.dtypes import FLOAT32
from converter.kernels.activations import GELU_CUBIC, GELU_SCALE
from converter.ops.activations import gelu, silu
from converter.ops.normalization import layer_norm, rms_norm
from converter.ops.special import erf, erfc

_MAX_DEPTH = 4
_TELLING = ops.sqrt, ops.tanh, ops.sigmoid, erf, erfc  # Each formula has one of these.


class _Match(NamedTuple):
    primitive: Primitive
    operands: Sequence[Value]
    attributes: dict[str, Any]


def fuse_formulas(graph: Graph) -> Graph:
    if not any(node.primitive in _TELLING for node in graph.walk()):
        return graph
    matcher = _Matcher(graph.readers())
    matches = {node: found for node in graph.walk() if (found := matcher.match(node))}
    if not matches:
        return graph
    wanted = {x for found in matches.values() for x in found.operands}
    copies: dict[Value, Value] = {}

    def rule(node: Node, operands: list[Value]) -> list[Value] | None:
        pairs = zip(node.inputs, operands, strict=True)
        copies.update((old, new) for old, new in pairs if old in wanted)
        if (found := matches.get(node)) is None:
            return None
        return found.primitive.bind(
            *map(copies.get, found.operands), **found.attributes
        )

    return rewrite(graph, rule)


def _number(x: Value) -> float | None:
    return float(x.constant) if x.constant is not None and x.rank == 0 else None


def _is_near(found: float | None, wanted: float) -> bool:
    """Whether two numbers differ by no more than rounding to float32 explains."""
    return found is not None and math.isclose(found, wanted, rel_tol=3e-7)


def _inputs(x: Value, primitive: Primitive) -> Sequence[Value]:
    return x.node.inputs if x.node and x.node.primitive is primitive else ()


def _orders(x: Value, primitive: Primitive) -> list[Sequence[Value]]:
    """The operands of a commutative node, both ways round."""
    return [pair, pair[::-1]] if (pair := _inputs(x, primitive)) else []


def _averaged(x: Value) -> Value | None:
    """What x is the mean of, if that is along the last axis and keeps it."""
    last = {"axes": ((x.rank or 0) - 1,), "keepdims": True}
    is_mean = (
        x.node and x.node.primitive is ops.reduce_mean and x.node.attributes == last
    )
    return x.node.inputs[0] if x.node and is_mean else None


def _is_row_of(vector: Value, x: Value) -> bool:
    return bool(x.shape) and vector.shape == x.dims[-1:]


@dataclass(frozen=True)
class _Matcher:
    """It looks through products only if nothing else reads them: no work is doubled."""

    readers: dict[Value, list[Node | None]]

    def match(self, node: Node) -> _Match | None:
        if node.primitive not in (ops.add, ops.multiply, ops.divide):
            return None
        (y,) = node.outputs
        if y.dtype != FLOAT32:
            return None
        return (
            self._layer_norm(y) or self._rms_norm(y) or self._gelu(y) or self._silu(y)
        )

    def _is_private(self, x: Value) -> bool:
        return len(set(self.readers[x])) == 1

    def _layer_norm(self, y: Value) -> _Match | None:
        for scaled, bias in _orders(y, ops.add):
            if self._is_private(scaled) and (found := self._rms_norm(scaled)):
                deviations, scale = found.operands
                x, mean = _inputs(deviations, ops.subtract) or (deviations, deviations)
                if _averaged(mean) is x and _is_row_of(bias, x):
                    return _Match(layer_norm, [x, scale, bias], found.attributes)
        return None

    def _rms_norm(self, y: Value) -> _Match | None:
        for unit, scale in _orders(y, ops.multiply):
            if not self._is_private(unit) or not _is_row_of(scale, unit):
                continue
            quotients = [_inputs(unit, ops.divide)] + [
                (x, inverse[1])
                for x, factor in _orders(unit, ops.multiply)
                if (inverse := _inputs(factor, ops.divide)) and _number(inverse[0]) == 1
            ]
            for x, root in filter(None, quotients):
                if (epsilon := _epsilon(root, x)) is not None:
                    return _Match(rms_norm, [x, scale], {"epsilon": epsilon})
        return None

    def _silu(self, y: Value) -> _Match | None:
        for x, gate in _orders(y, ops.multiply):
            if self._is_private(gate) and list(_inputs(gate, ops.sigmoid)) == [x]:
                return _Match(silu, [x], {})
        return None

    def _gelu(self, y: Value) -> _Match | None:
        coefficient, factors = self._factors(y)
        if coefficient != 0.5 or len(factors) != 2:
            return None
        for x, gate in (factors, factors[::-1]):
            if self._is_private(gate) and (kind := self._gate(gate, x)) is not None:
                return _Match(gelu, [x], {"approximate": kind is ops.tanh})
        return None

    def _gate(self, gate: Value, x: Value) -> Primitive | None:
        """The function by which `gate` is twice the normal distribution of x."""
        if any(self._is_term(z, -math.sqrt(0.5), [x]) for z in _inputs(gate, erfc)):
            return erfc
        for one, odd in _orders(gate, ops.add):
            if _number(one) != 1:
                continue
            if any(self._is_term(z, math.sqrt(0.5), [x]) for z in _inputs(odd, erf)):
                return erf
            if any(self._is_gelu_cubic(z, x) for z in _inputs(odd, ops.tanh)):
                return ops.tanh
        return None

    def _is_gelu_cubic(self, z: Value, x: Value) -> bool:
        coefficient, factors = self._factors(z)
        if not _is_near(coefficient, GELU_SCALE) or len(factors) != 1:
            return False
        return any(
            linear is x and self._is_term(cubic, GELU_CUBIC, [x] * 3)
            for linear, cubic in _orders(factors[0], ops.add)
        )

    def _is_term(self, z: Value, coefficient: float, factors: list[Value]) -> bool:
        found = self._factors(z)
        return _is_near(found[0], coefficient) and Counter(found[1]) == Counter(factors)

    def _factors(self, x: Value, depth: int = 0) -> tuple[float, list[Value]]:
        """x as a number times some values."""
        if (number := _number(x)) is not None:
            return number, []
        node = x.node
        if node is None or depth == _MAX_DEPTH or (depth and not self._is_private(x)):
            return 1, [x]
        if node.primitive is ops.multiply:
            (a, left), (b, right) = (self._factors(v, depth + 1) for v in node.inputs)
            return a * b, left + right
        if node.primitive is ops.power and _number(node.inputs[1]) == 3:
            return 1, [node.inputs[0]] * 3
        divisor = _number(node.inputs[1]) if node.primitive is ops.divide else None
        if divisor := -1 if node.primitive is ops.negative else divisor:
            coefficient, factors = self._factors(node.inputs[0], depth + 1)
            return coefficient / divisor, factors
        return 1, [x]


def _epsilon(root: Value, x: Value) -> float | None:
    """The number e for which `root` is `sqrt(mean(x * x) + e)`."""
    for total in _inputs(root, ops.sqrt):
        for mean, epsilon in _orders(total, ops.add):
            squares = _averaged(mean)
            if squares is not None and list(_inputs(squares, ops.multiply)) == [x, x]:
                return _number(epsilon)
    return None
