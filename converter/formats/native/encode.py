"""A program as the JSON document of a .gport file. `decode.py` is the way back.

A graph numbers its values in order, inputs first. An operand is such a number or, if
negative, the complement of a place among the leaves. The types of results are not
stored: they are inferred again on loading, so a file cannot state a false one.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from converter.formats.native.weights import WeightsWriter
from converter.ir import Dim, Graph, Node, Program, Symbolic, Value
from converter.ir.dtypes import dtype_name
from converter.ir.sizes import Quotient, Symbol, is_size, symbols_of
from converter.ir.types import (
    VARYING,
    ListType,
    MapType,
    OptionalType,
    TensorType,
    Type,
)

Json = Any


class Encoder:
    def __init__(self, program: Program) -> None:
        self.weights = WeightsWriter()
        self._program = program
        self._names = {leaf: name for name, leaf in program.parameters.items()}
        self._leaves: list[Json] = []
        self._places: dict[Value | tuple[int, str | None], int] = {}
        self._origins: dict[tuple[str, str], int] = {}
        self._unknowns: dict[Symbolic, int] = {}

    def document(self) -> dict[str, Json]:
        program = self._program
        return {
            "inputs": list(program.inputs),
            "outputs": list(program.outputs),
            "defaults": self._arrays(program.defaults),
            "state": self._arrays(program.state),
            "text": program.text,
            "input_types": [self._type(value.type) for value in program.graph.inputs],
            "graph": self._graph(program.graph),
            "origins": list(self._origins),
            "leaves": self._leaves,
            "tensors": self.weights.table,
        }

    def _arrays(self, arrays: Mapping[str, Any]) -> dict[str, int]:
        return {name: self.weights.add(array) for name, array in arrays.items()}

    def _graph(self, graph: Graph) -> Json:
        defined = [*graph.inputs, *(v for node in graph.nodes for v in node.outputs)]
        numbers = {value: number for number, value in enumerate(defined)}

        def operand(value: Value) -> int:
            return numbers[value] if value.array is None else ~self._leaf(value)

        return {
            "inputs": len(graph.inputs),
            "nodes": [self._node(n, [*map(operand, n.inputs)]) for n in graph.nodes],
            "outputs": [*map(operand, graph.outputs)],
        }

    def _node(self, node: Node, operands: list[int]) -> Json:
        origin = self._origins.setdefault(node.origin, len(self._origins))
        attributes = {k: self._attribute(v) for k, v in sorted(node.attributes.items())}
        return [node.primitive.name, operands, attributes, len(node.outputs), origin]

    def _leaf(self, leaf: Value) -> int:
        if leaf not in self._places:
            assert leaf.array is not None
            tensor, place = self.weights.add(leaf.array), len(self._leaves)
            if not leaf.is_parameter:
                place = self._places.setdefault((tensor, leaf.name), place)
            if place == len(self._leaves):
                name = self._names.get(leaf, leaf.name)
                self._leaves.append([tensor, name, leaf.is_parameter])
            self._places[leaf] = place
        return self._places[leaf]

    def _attribute(self, item: Any) -> Json:
        """What JSON has no form for is an object whose one key says what it holds."""
        match item:
            case np.bool_() | np.integer() | np.floating():
                return self._attribute(item.item())
            case float() if not math.isfinite(item):
                return {"float": repr(item)}
            case None | bool() | int() | float() | str():
                return item
            case tuple():
                return [*map(self._attribute, item)]
            case bytes():
                return {"bytes": item.hex()}
            case np.dtype():
                return {"dtype": dtype_name(item)}
            case np.ndarray():
                return {"array": self.weights.add(item)}
            case Graph():
                return {"graph": self._graph(item)}
            case TensorType() | ListType() | OptionalType() | MapType():
                return {"type": self._type(item)}
        raise TypeError(f"an attribute cannot be {item!r}")

    def _type(self, of: Type) -> Json:
        match of:
            case TensorType():
                shape = None if of.shape is None else [*map(self._size, of.shape)]
                return ["tensor", dtype_name(of.dtype), shape]
            case ListType():
                element, length = self._type(of.element), self._size(of.length)
                return ["list", element, length, of.is_blank, of.has_holes]
            case OptionalType():
                return ["optional", self._type(of.element)]
            case MapType():
                return ["map", dtype_name(of.key), dtype_name(of.dtype)]

    def _size(self, size: Dim) -> Json:
        if isinstance(size, int):
            return size
        if size == VARYING:
            return ["varying"]
        if not all(symbol.name for symbol in symbols_of(size)):
            number = self._unknowns.setdefault(size, len(self._unknowns))
            return ["unknown", number, not is_size(size)]
        terms = [
            ["product", factor, *_in_order([self._atom(*part) for part in monomial])]
            for monomial, factor in size.terms
        ]
        return size.name or ["sum", *_in_order(terms)]

    def _atom(self, atom: Symbol | Quotient, power: int) -> Json:
        if power > 1:
            return ["product", *[self._atom(atom, 1)] * power]
        if isinstance(atom, Symbol):
            return atom.name
        return ["quotient", self._size(atom.numerator), self._size(atom.denominator)]


def _in_order(items: list[Json]) -> list[Json]:
    """Sort what came from a set, so that one program always gives the same bytes."""
    return sorted(items, key=json.dumps)
