"""Checks the invariants that every pass relies on. A failure here is a bug."""

from __future__ import annotations

from collections.abc import Iterable

from converter.ir.graph import Graph, Value
from converter.ir.sizes import is_nonnegative
from converter.ir.types import VARYING


def verify(graph: Graph) -> None:
    """Each value is defined once, before it is read, in the region that reads it."""
    everywhere: set[Value] = set()
    for region in graph.graphs():
        here: set[Value] = set()
        _define(region.inputs, here, everywhere, "an input")
        for node in region.nodes:
            _read(node.inputs, here, f"{node.primitive} of {node.origin}")
            _define(
                node.outputs, here, everywhere, f"{node.primitive} of {node.origin}"
            )
        _read(region.outputs, here, "an output")


def _read(values: Iterable[Value], defined: set[Value], reader: str) -> None:
    for value in values:
        if value.array is None and value not in defined:
            raise AssertionError(f"{reader} reads {value}, which is not defined there")


def _define(
    values: Iterable[Value], here: set[Value], everywhere: set[Value], writer: str
) -> None:
    for value in values:
        if value in everywhere:
            raise AssertionError(f"{writer} defines {value} a second time")
        for size in value.shape or ():
            if size == VARYING or (isinstance(size, int) and not is_nonnegative(size)):
                raise AssertionError(f"{writer} has the impossible type {value.type}")
        here.add(value)
        everywhere.add(value)
