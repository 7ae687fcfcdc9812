"""Which values depend on which, through regions too."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

from converter.ir.graph import Graph, Node, Value

Item: TypeAlias = Value | Node


def upstream(
    graph: Graph, roots: Iterable[Item], follow: Callable[[Item], bool] = lambda _: True
) -> set[Item]:
    """The roots and all that they need, by way of items that `follow` accepts."""
    return _reach(_edges(graph), roots, follow)


def downstream(
    graph: Graph, roots: Iterable[Item], follow: Callable[[Item], bool] = lambda _: True
) -> set[Item]:
    """The roots and all that needs them, by way of items that `follow` accepts."""
    return _reach(((b, a) for a, b in _edges(graph)), roots, follow)


def _edges(graph: Graph) -> Iterable[tuple[Item, Item]]:
    return (edge for node in graph.walk() for edge in node.primitive.dependencies(node))


def _reach(
    edges: Iterable[tuple[Item, Item]],
    roots: Iterable[Item],
    follow: Callable[[Item], bool],
) -> set[Item]:
    neighbours: dict[Item, list[Item]] = {}
    for start, end in edges:
        neighbours.setdefault(start, []).append(end)
    reached: set[Item] = set()
    pending = list(roots)
    while pending:
        item = pending.pop()
        if item not in reached and follow(item):
            reached.add(item)
            pending += neighbours.get(item, ())
    return reached
