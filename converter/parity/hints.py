"""What a graph expects of its inputs, read from the nodes that they reach."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from converter.ir import Array, Dim, Node, Program, Symbolic, TensorType, Value
from converter.ir.dtypes import STRING, is_float, is_integer
from converter.ir.reach import Item, downstream
from converter.ir.sizes import product
from converter.ops.shapes import Movement

_KEEPS_VALUES = frozenset(
    {"cast", "ensure_shape", "stop_gradient", "where", "list_unstack"}
)
_TAKES_LENGTHS = re.compile(r"ReverseSequence|LSTM|GRU|RNN|BlockLSTM.*|CTC.*")
_TEXT_READERS = {
    "DecodeWav": "wav",
    "StringToNumber": "number",
    "StringSplit": "sentence",
}
_MAX_WORDS = 1000
_MAX_RANK = 8


@dataclass
class Hint:
    sizes: dict[int, int] = field(default_factory=dict)
    """Sizes that the input leaves open but the graph does not, by axis."""
    values: tuple[int, int] | None = None
    """The least and the greatest value, for an index or a length."""
    tables: list[tuple[str, int]] = field(default_factory=list)
    """The inputs that it indexes, each with the axis."""
    aims: list[int] = field(default_factory=list)
    """Indices that a sample should hold."""
    is_length: bool = False
    words: list[Any] = field(default_factory=list)
    """Values that the graph looks for."""
    text: str = ""
    """What strings hold: "wav", "number" or "sentence"."""
    sized: str = ""
    """A node whose size this float scalar sets, so that no guess at it is safe."""

    def narrow(self, low: int, high: int) -> None:
        before = self.values or (low, high)
        low, high = max(low, before[0]), min(high, before[1])
        self.values = (low, high) if low <= high else self.values

    def resolved(self, name: str, shapes: Mapping[str, tuple[int, ...]]) -> Hint:
        """This hint, with the bounds that follow from the other inputs' sizes."""
        hint = replace(self)
        for table, axis in self.tables:
            if table in shapes:
                hint.narrow(0, shapes[table][axis] - 1)
        if self.is_length:
            for shape in (shape for shape in shapes.values() if len(shape) > 1):
                # Of the first two axes, one is the batch and the other the sequence.
                others = [n for n in shape[:2] if (n,) != shapes[name]] or [shape[0]]
                hint.narrow(1, min(others))
        return hint


def find_hints(program: Program, rows: Mapping[str, Array]) -> dict[str, Hint]:
    """`rows` are those of any weights that the samples should look up."""
    inputs = dict(zip(program.inputs, program.graph.inputs, strict=False))
    finder = _Finder(program, inputs, rows)
    return {name: finder.hint(name, value) for name, value in inputs.items()}


class _Finder:
    def __init__(
        self, program: Program, inputs: Mapping[str, Value], rows: Mapping[str, Array]
    ) -> None:
        self._graph = program.graph
        self._rows = {
            program.parameters[n]: rows[n] for n in rows if n in program.parameters
        }
        self._readers = program.graph.readers()
        self._axes = {
            size: (name, axis)
            for name, value in inputs.items()
            for axis, size in enumerate(value.shape or ())
            if isinstance(size, Symbolic)
        }
        self._solved: dict[Dim, int] = {}
        for node in program.graph.walk():
            for pair in _equal_sizes(node):
                self._solve(*pair)

    def _solve(self, a: Dim, b: Dim) -> None:
        unknown, number = (b, a) if isinstance(a, int) else (a, b)
        if isinstance(number, int) and isinstance(unknown, Symbolic):
            for size in self._axes:
                factor = unknown // size
                if isinstance(factor, int) and factor > 0 and number % factor == 0:
                    self._solved.setdefault(size, number // factor)

    def hint(self, name: str, value: Value) -> Hint:
        sizes = enumerate(value.shape or ())
        hint = Hint({axis: self._solved[s] for axis, s in sizes if s in self._solved})
        is_count = is_integer(value.dtype) and (value.rank or 0) < 2
        hint.is_length = (
            is_count and re.search(r"(?i)(^|[^a-z])(seq)?len", name) is not None
        )
        for node, reached, offset in self._uses(value):
            _note_text(hint, node)
            if (size := _indexed_size(node, reached)) is not None:
                self._note_table(hint, size, offset)
                if node.inputs[0] in self._rows and node.attributes.get("axis") == 0:
                    hint.aims += (self._rows[node.inputs[0]][:1] - offset).tolist()
            elif is_integer(value.dtype):
                _note_comparison(hint, node, value, offset)
                hint.is_length |= is_count and bool(
                    _TAKES_LENGTHS.fullmatch(node.origin.op)
                )
        if is_float(value.dtype) and value.rank == 0:
            hint.sized = self._sized_by(value)
        if value.dtype == STRING:
            tables = (x.array for x in self._graph.leaves() if x.dtype == STRING)
            hint.words = [
                w
                for t in tables
                if t is not None and t.ndim
                for w in t.flat[:_MAX_WORDS]
            ]
        return hint

    def _sized_by(self, scalar: Value) -> str:
        def is_small(item: Item) -> bool:
            return isinstance(item, Node) or (item.size or math.inf) <= _MAX_RANK

        reached = downstream(self._graph, [scalar], is_small)
        counts = {x for x in reached if isinstance(x, Value) and is_integer(x.dtype)}
        for node in self._graph.walk():
            is_plain = node.regions or node.primitive.broadcasts
            if not is_plain and counts.intersection(node.inputs):
                tensors = (x for x in node.outputs if isinstance(x.type, TensorType))
                known = {size for x in node.inputs for size in x.shape or ()}
                sizes = (size for x in tensors for size in x.shape or ())
                if any(
                    isinstance(size, Symbolic) and size not in known for size in sizes
                ):
                    return node.origin.name
        return ""

    def _note_table(self, hint: Hint, size: Dim, offset: int) -> None:
        if isinstance(size, int):
            hint.narrow(max(0, -offset), size - 1 - offset)
        elif size in self._axes:
            hint.tables.append(self._axes[size])

    def _uses(self, start: Value) -> Iterator[tuple[Node, Value, int]]:
        """Each node that reads an input's elements, and what has been added to them."""
        offsets, pending = {start: 0}, [start]
        while pending:
            value = pending.pop()
            for node in filter(None, self._readers.get(value, ())):
                yield node, value, offsets[value]
                for after, added in _passed_on(node, value):
                    if after not in offsets:
                        offsets[after] = offsets[value] + added
                        pending.append(after)


def _passed_on(node: Node, value: Value) -> Iterator[tuple[Value, int]]:
    """The values that hold the same elements, or those plus a constant."""
    name, primitive = node.primitive.name, node.primitive
    if node.regions:
        for inner, outer in primitive.dependencies(node):
            if outer is value and isinstance(inner, Value):
                yield inner, 0
    elif name in ("add", "subtract") and value is node.inputs[0]:
        other = node.inputs[1].constant
        if other is not None and other.size == 1 and is_integer(other.dtype):
            yield node.outputs[0], other.item() * (1 if name == "add" else -1)
    elif (
        name in _KEEPS_VALUES
        or name == "concat"
        or (
            (isinstance(primitive, Movement) or name == "list_get")
            and value is node.inputs[0]
        )
    ):
        yield node.outputs[0], 0


def _indexed_size(node: Node, value: Value) -> Dim | None:
    """How many items there are in what a node indexes with `value`."""
    name = node.primitive.name
    if name not in ("gather", "gather_nd", "scatter_nd") or node.inputs[1] is not value:
        return None
    if not (shape := node.inputs[0].shape):
        return None
    if name == "gather":
        return shape[int(node.attributes["axis"])]
    depth = value.shape[-1] if value.shape else 1
    sizes = shape[: depth if isinstance(depth, int) else 1]
    return min((size for size in sizes if isinstance(size, int)), default=shape[0])


def _note_comparison(hint: Hint, node: Node, start: Value, offset: int) -> None:
    """Comparing with a range makes a one-hot or a mask; with a number, a choice."""
    if node.primitive.name not in ("equal", "less", "less_equal"):
        return
    for array in (x.constant for x in node.inputs if x.constant is not None):
        if array.size > 1 and abs(array).max() < 2**31:
            last = int(array.max()) + (node.primitive.name != "equal")
            hint.narrow(int(array.min()) - offset, last - offset)
        elif array.size == start.size == 1 and node.primitive.name == "equal":
            hint.words.append(array.item() - offset)


def _note_text(hint: Hint, node: Node) -> None:
    hint.text = hint.text or _TEXT_READERS.get(node.origin.op.removesuffix("V2"), "")


def _equal_sizes(node: Node) -> Iterator[tuple[Dim, Dim]]:
    """Pairs of sizes that a node needs to be equal, or likely does."""
    name, shapes = node.primitive.name, [value.shape for value in node.inputs]
    if not shapes or not shapes[0]:
        return
    first, second = shapes[0], shapes[1] if len(shapes) > 1 else None
    if name == "matmul" and second:
        flips = node.attributes["transpose_a"], node.attributes["transpose_b"]
        yield first[-2 if flips[0] else -1], second[-1 if flips[1] else -2]
    elif name == "conv" and second:
        yield first[-1], second[-2] * node.attributes.get("groups", 1)
    elif name == "reshape" and node.outputs[0].size is not None:
        yield product(first), node.outputs[0].size
    elif name == "squeeze":
        yield from ((first[axis], 1) for axis in node.attributes["axes"])
    elif node.primitive.broadcasts and second:
        pairs = zip(reversed(first), reversed(second), strict=False)
        yield from (pair for pair in pairs if 1 not in pair)
