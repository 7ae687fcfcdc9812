"""Copying graphs through the builder, which is how every pass changes one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from converter.errors import ConverterError, NodeError
from converter.ir.builder import Builder, current_builder
from converter.ir.graph import Graph, Node, Value

Rule: TypeAlias = Callable[[Node, list[Value]], Sequence[Value] | None]
"""From an old node and its new operands: the new results, or None to copy the node."""


def inline(
    graph: Graph,
    operands: Sequence[Value],
    rule: Rule | None = None,
    leaves: Mapping[Value, Value] | None = None,
) -> list[Value]:
    """Emit a graph's nodes into the one being built, with some leaves replaced."""
    builder, replaced = current_builder(), leaves or {}
    inline_region = partial(inline, rule=rule, leaves=leaves)
    copies = dict(zip(graph.inputs, operands, strict=True))
    unread = Counter(value for node in graph.nodes for value in node.inputs)
    unread.update(graph.outputs)

    def read(value: Value) -> Value:
        if value.array is not None:
            return replaced.get(value, value)
        # Letting go early frees each step of a folded chain of weights.
        unread[value] -= 1
        return copies[value] if unread[value] else copies.pop(value)

    outer_origin = builder.origin
    for node in graph.nodes:
        builder.origin = node.origin if node.origin.op else outer_origin
        inputs = [read(value) for value in node.inputs]
        try:
            results = rule(node, inputs) if rule else None
            if results is None:
                results = node.primitive.rebuild(inputs, node.attributes, inline_region)
        except NodeError:
            raise
        except ConverterError as error:
            raise NodeError(f"{builder.origin}: {error}") from error
        copies.update(zip(node.outputs, results, strict=True))
    builder.origin = outer_origin
    return [read(value) for value in graph.outputs]


def rewrite(
    graph: Graph,
    rule: Rule | None = None,
    *,
    leaves: Mapping[Value, Value] | None = None,
    growth: float = 1,
) -> Graph:
    """A copy of a whole graph, with `rule` applied to each node, in regions too."""
    with Builder(growth=growth) as builder:
        inputs = [builder.input(value.type) for value in graph.inputs]
        return builder.finish(inline(graph, inputs, rule, leaves))
