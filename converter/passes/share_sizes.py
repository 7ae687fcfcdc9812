"""Compute each size once. Exporters derive the same ones afresh in every layer."""

from __future__ import annotations

from collections.abc import Hashable

from converter.ir import Graph, Node, Value, rewrite


def share_sizes(graph: Graph) -> Graph:
    earlier: dict[Value, Value] = {}
    for region in graph.graphs():
        firsts: dict[Hashable, Value] = {}
        for y in (y for node in region.nodes for y in node.outputs):
            if y.contents is not None:
                key = y.dtype, y.contents.shape, *y.contents.flat
                if (first := firsts.setdefault(key, y)) is not y:
                    earlier[y] = first
    if not earlier:
        return graph
    wanted, copies = set(earlier.values()), dict[Value, Value]()

    def rule(node: Node, operands: list[Value]) -> list[Value] | None:
        if node.primitive.multiple_results:
            return None
        (y,) = node.outputs
        if y in wanted:
            copies[y] = node.primitive.bind(*operands, **node.attributes)[0]
        found = copies.get(earlier.get(y, y))
        return None if found is None else [found]

    return rewrite(graph, rule)
