"""Multiply a value by several weights at once, as for queries, keys and values."""

from __future__ import annotations

import numpy as np

from converter import ops
from converter.ir import Graph, Node, Value, constant, rewrite
from converter.ir.dtypes import FLOAT32

_MAX_ELEMENTS = 1 << 19
"""A product with a larger weight is efficient alone, and not worth a copy of that."""


def merge_products(graph: Graph) -> Graph:
    siblings: dict[Value, list[Node]] = {}
    for node in filter(_is_projection, graph.walk()):
        siblings.setdefault(node.inputs[0], []).append(node)
    parts: dict[Node, tuple[Value, int, int]] = {}
    for nodes in (nodes for nodes in siblings.values() if len(nodes) > 1):
        weights = [np.asarray(node.inputs[1].constant) for node in nodes]
        merged, start = constant(np.concatenate(weights, 1)), 0
        for node, weight in zip(nodes, weights, strict=True):
            parts[node] = merged, start, (start := start + weight.shape[1])

    def rule(node: Node, operands: list[Value]) -> list[Value] | None:
        if node not in parts:
            return None
        merged, start, stop = parts[node]
        return [
            (operands[0] @ merged)[..., start:stop]
        ]  # The builder keeps one product.

    return rewrite(graph, rule) if parts else graph


def _is_projection(node: Node) -> bool:
    if node.primitive is not ops.matmul or any(node.attributes.values()):
        return False
    x, weight = node.inputs[0], node.inputs[1].constant
    is_small = weight is not None and weight.ndim == 2 and weight.size <= _MAX_ELEMENTS
    return is_small and x.dtype == FLOAT32 and x.array is None
