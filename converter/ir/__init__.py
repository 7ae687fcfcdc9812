"""The neutral IR: an SSA graph of primitives at NumPy's level."""

from converter.ir.builder import Builder, current_builder, using_origin
from converter.ir.dtypes import Array, DType
from converter.ir.graph import (
    Graph,
    Node,
    Operand,
    Origin,
    Value,
    as_value,
    constant,
    contents_of,
    parameter,
    sizes_of,
)
from converter.ir.known import known, known_array, known_int, known_ints
from converter.ir.primitive import NO_GRADIENT, Cotangent, Kernel, Primitive, require
from converter.ir.printer import format_graph
from converter.ir.program import Program
from converter.ir.rewrite import inline, rewrite
from converter.ir.sizes import Dim, Symbolic, fresh
from converter.ir.types import ListType, MapType, OptionalType, Shape, TensorType, Type
from converter.ir.verifier import verify

__all__ = [
    "NO_GRADIENT",
    "Array",
    "Builder",
    "Cotangent",
    "DType",
    "Dim",
    "Graph",
    "Kernel",
    "ListType",
    "MapType",
    "Node",
    "Operand",
    "OptionalType",
    "Origin",
    "Primitive",
    "Program",
    "Shape",
    "Symbolic",
    "TensorType",
    "Type",
    "Value",
    "as_value",
    "constant",
    "contents_of",
    "current_builder",
    "format_graph",
    "fresh",
    "inline",
    "known",
    "known_array",
    "known_int",
    "known_ints",
    "parameter",
    "require",
    "rewrite",
    "sizes_of",
    "using_origin",
    "verify",
]
