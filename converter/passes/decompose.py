"""Replace primitives by their formulas."""

from __future__ import annotations

from collections.abc import Callable

from converter.ir import Graph, Node, Value, rewrite


def decompose(graph: Graph, is_unwanted: Callable[[Node], bool]) -> Graph:
    """Expand the unwanted nodes, and any that their formulas bring in."""

    def expand(node: Node, operands: list[Value]) -> list[Value] | None:
        if not is_unwanted(node):
            return None
        primitive = node.primitive
        return primitive.listed(primitive.decompose(*operands, **node.attributes))

    while any(map(is_unwanted, graph.walk())):
        graph = rewrite(graph, expand)
    return graph
