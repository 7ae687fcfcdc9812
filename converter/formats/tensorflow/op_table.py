"""The arguments and attribute defaults of TensorFlow's ops.

A file cannot be trusted to carry them: a GraphDef has no list of ops, and a SavedModel
leaves out those that only loop bodies use. `scripts/make_op_table.py` writes the table.
"""

from __future__ import annotations

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from converter.formats.tensorflow import protos
from converter.formats.tensorflow.protos import Proto
from converter.limits import check_nodes

TABLE_FILE = Path(__file__).with_name("op_table.pb.gz")

Attributes = Callable[[str], Proto]
"""Gives a node's AttrValue by name."""


@dataclass(frozen=True, slots=True)
class Argument:
    """An input or output of an op. It stands for one tensor, or for a list of them."""

    name: str
    dtype: int
    dtype_attribute: str
    count_attribute: str
    dtypes_attribute: str
    is_reference: bool

    @classmethod
    def of(cls, arg: Proto) -> Argument:
        attributes = arg.type_attr, arg.number_attr, arg.type_list_attr
        return cls(arg.name, arg.type, *attributes, arg.is_ref)

    @property
    def takes_handle(self) -> bool:
        """Before resources had a dtype, handles were references or strings."""
        is_resource = self.dtype == protos.DATA_TYPES["DT_RESOURCE"]
        return is_resource or self.is_reference or self.name == "handle"

    def count(self, attributes: Attributes) -> int:
        if self.dtypes_attribute:
            return len(attributes(self.dtypes_attribute).list.type)
        if not self.count_attribute:
            return 1
        count: int = attributes(self.count_attribute).i
        check_nodes(count, f"the argument {self.name!r}")
        return max(count, 0)

    def dtype_at(self, position: int, attributes: Attributes) -> int:
        if self.dtypes_attribute:
            return int(attributes(self.dtypes_attribute).list.type[position])
        return self.dtype or int(attributes(self.dtype_attribute).type)


class OpSignature:
    """What an op, or a function, takes and gives."""

    def __init__(self, op_def: Proto) -> None:
        self.inputs = tuple(map(Argument.of, op_def.input_arg))
        self.outputs = tuple(map(Argument.of, op_def.output_arg))
        self.is_stateful: bool = op_def.is_stateful
        self.attributes: dict[str, Proto] = {attr.name: attr for attr in op_def.attr}
        self.defaults: dict[str, Proto] = {
            attr.name: attr.default_value
            for attr in op_def.attr
            if attr.HasField("default_value")
        }
        self.implied = frozenset(
            name
            for argument in self.inputs
            for name in (
                argument.dtype_attribute,
                argument.count_attribute,
                argument.dtypes_attribute,
            )
        )
        """The attributes that only repeat the dtypes and the number of the inputs."""
        self.is_variadic = any(
            argument.count_attribute or argument.dtypes_attribute
            for argument in self.inputs
        )


@cache
def op_defs() -> dict[str, Proto]:
    ops = protos.OpList.FromString(gzip.decompress(TABLE_FILE.read_bytes()))
    return {op.name: op for op in ops.op}


@cache
def op_signature(name: str) -> OpSignature | None:
    """The signature of one of TensorFlow's own ops, or None for any other name."""
    op_def = op_defs().get(name)
    return None if op_def is None else OpSignature(op_def)
