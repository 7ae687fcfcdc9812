"""Finding values among the keys of a table."""

from __future__ import annotations

from itertools import repeat
from typing import Any

import numpy as np

from converter import ops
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


def positions_by_kind(kinds: Value, x: Value, keys: Value) -> Value:
    """`lookup`, given a number for each key and then each element of x.

    The numbers count from 0, and are equal where what they stand for is.
    """
    count, total = ops.dim(keys, 0), ops.vector_of([ops.dim(keys, 0) + ops.size(x)])
    of_keys, of_x = ops.split(ops.reshape(kinds, total), [count, ops.size(x)], 0)
    owners = ops.scatter_nd(
        ops.full(total, -1, INT64),
        of_keys[:, None],
        ops.arange(0, count),
        "max",
        wraps=False,
    )
    return ops.reshape(ops.gather(owners, of_x, wraps=False), ops.shape(x))
