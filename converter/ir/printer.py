"""Graphs as text, for people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from converter.ir.dtypes import dtype_name
from converter.ir.graph import Graph, Node, Value

_SHOWN_ELEMENTS = 8


def format_graph(graph: Graph) -> str:
    return "\n".join(_Printer().lines(graph, "graph"))


class _Printer:
    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def lines(self, graph: Graph, title: str) -> Iterator[str]:
        yield f"{title}({', '.join(map(self._define, graph.inputs))}):"
        for node in graph.nodes:
            yield f"  {self._statement(node)}"
            for region in node.regions:
                yield from (f"    {line}" for line in self.lines(region, "region"))
        yield f"  return {', '.join(map(self._refer, graph.outputs))}"

    def _statement(self, node: Node) -> str:
        arguments = [self._refer(value) for value in node.inputs]
        if not node.regions:
            arguments += [f"{k}={_attribute(v)}" for k, v in node.attributes.items()]
        results = ", ".join(map(self._define, node.outputs))
        call = f"{node.primitive.name}({', '.join(arguments)})"
        comment = f"  # {node.origin.name!r}" if node.origin.name else ""
        return (f"{results} = {call}" if results else call) + comment

    def _define(self, value: Value) -> str:
        self._numbers[value] = len(self._numbers)
        return f"%{self._numbers[value]}: {value.type}"

    def _refer(self, value: Value) -> str:
        if value.array is None:
            return f"%{self._numbers[value]}"
        if value.is_parameter:
            return f"${value.name!r}"
        if value.array.size > _SHOWN_ELEMENTS:
            return f"<{value.type}>"
        return f"{dtype_name(value.dtype)}({value.array.tolist()!r})"


def _attribute(item: Any) -> str:
    if isinstance(item, np.ndarray):
        return f"<{dtype_name(item.dtype)}{list(item.shape)}>"
    return dtype_name(item) if isinstance(item, np.dtype) else repr(item)
