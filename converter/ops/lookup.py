"""Finding values among the keys of a table."""

from __future__ import annotations

from itertools import repeat
from typing import Any

import numpy as np

from converter.ir import Array, Kernel, Node, Primitive, TensorType, Value, require
from converter.ir.dtypes import INT64


class Lookup(Primitive):
    """The position of each element of x in a vector of keys, or -1.

    Of keys that are equal, the last one counts.
    """

    is_differentiable = False

    def infer(self, x: Value, keys: Value) -> TensorType:
        require(x.dtype == keys.dtype, f"{x.type} cannot be looked up in {keys.type}")
        require(keys.rank in (1, None), f"the keys must be a vector, not {keys.type}")
        return TensorType(INT64, x.shape)

    def compute(self, x: Array, keys: Array) -> Array:
        return _positions(x, _index(keys))

    def kernel(self, node: Node, /, **_: Any) -> Kernel:
        keys = node.inputs[1].constant
        if keys is None:
            return self.compute
        index = _index(keys)
        return lambda x, _: _positions(x, index)


def _index(keys: Array) -> dict[Any, int]:
    return {key: position for position, key in enumerate(keys.tolist())}


def _positions(x: Array, index: dict[Any, int]) -> Array:
    found = map(index.get, x.ravel().tolist(), repeat(-1))
    return np.fromiter(found, INT64, x.size).reshape(x.shape)


lookup: Lookup = Lookup("lookup")
