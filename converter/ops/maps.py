"""Maps, which ONNX's classical models take and give."""

from __future__ import annotations

from typing import Any

from converter.errors import ConverterError
from converter.ir import (
    Array,
    Kernel,
    ListType,
    MapType,
    Node,
    Primitive,
    TensorType,
    Value,
)
from converter.ir.dtypes import zero
from converter.ir.types import same_size
from converter.kernels.persistent_list import PersistentList


def map_type(mapping: Value) -> MapType:
    if not isinstance(mapping.type, MapType):
        raise ConverterError(f"it needs a map, but is given {mapping.type}")
    return mapping.type


class MapPrimitive(Primitive):
    is_differentiable = widens_halves = False


class ZipMap(MapPrimitive):
    """For each row of a matrix, a map from the keys to the row's elements."""

    def infer(self, keys: Value, rows: Value) -> ListType:
        count, width = rows.dims
        same_size(keys.dims[0], width)
        return ListType(MapType(keys.dtype, rows.dtype), count)

    def compute(self, keys: Array, rows: Array) -> PersistentList:
        return PersistentList(
            dict(zip(keys.tolist(), row, strict=True)) for row in rows
        )


class MapKeys(MapPrimitive):
    """A map's keys in ascending order."""

    def infer(self, mapping: Value) -> TensorType:
        return TensorType(map_type(mapping).key, [None])

    def compute(self, mapping: dict[Any, Any]) -> list[Any]:
        return sorted(mapping)


class MapValues(MapPrimitive):
    """A map's values for a vector of keys, with zero for those that it lacks."""

    def infer(self, mapping: Value, keys: Value) -> TensorType:
        return TensorType(map_type(mapping).dtype, keys.shape)

    def kernel(self, node: Node, /, **_: Any) -> Kernel:
        absent = zero(node.outputs[0].dtype).item()
        return lambda mapping, keys: [mapping.get(key, absent) for key in keys.tolist()]


zip_map: ZipMap = ZipMap("zip_map")
map_keys: MapKeys = MapKeys("map_keys")
map_values: MapValues = MapValues("map_values")
