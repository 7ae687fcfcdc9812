"""Drop the results of branches and loops that nothing reads, and what computes them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from converter import ops
from converter.ir import Graph, Node, Value, constant, inline, rewrite
from converter.ir.reach import upstream

_UNUSED = constant(False)


def prune(graph: Graph) -> Graph:
    """The builder drops whole nodes already. This looks inside those with regions."""
    if not any(node.regions for node in graph.nodes):
        return graph
    effects = [node for node in graph.walk() if node.has_effect]
    live = upstream(graph, [*graph.outputs, *effects])

    def copy(region: Graph, operands: Sequence[Value]) -> list[Value]:
        return inline(region, operands, rule)

    def rule(node: Node, operands: list[Value]) -> list[Value] | None:
        if node not in live:
            return [_UNUSED] * len(node.outputs)
        if node.primitive is ops.while_:
            (body,) = node.regions
            kept = [i for i in range(len(node.outputs)) if body.inputs[i] in live]
            return ops.loop_over(operands[0], body, operands[1:], kept, copy)
        if node.primitive is ops.if_:
            return ops.switch(
                operands[0],
                [partial(branch, node, b, operands[1:]) for b in node.regions],
            )
        return None

    def branch(node: Node, region: Graph, captures: list[Value]) -> list[Value]:
        pairs = zip(node.outputs, copy(region, captures), strict=True)
        return [result if output in live else _UNUSED for output, result in pairs]

    return rewrite(graph, rule, growth=0)
