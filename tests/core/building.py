"""Models made straight from primitives, for tests below the mappers."""

import numpy as np

from converter.ir import Builder, Program, TensorType, Value, verify
from converter.model import Model


def build(formula, **types):
    """A model with the given inputs, whose outputs are y0, y1 and so on."""
    with Builder() as builder:
        results = formula(*map(builder.input, types.values()))
        results = [results] if isinstance(results, Value) else list(results)
        graph = builder.finish(results)
    verify(graph)
    return Model(Program(graph, list(types), [f"y{i}" for i in range(len(results))]))


def build_for(formula, feeds, known_sizes=True):
    def type_of(array):
        return TensorType(
            array.dtype, array.shape if known_sizes else [None] * array.ndim
        )

    return build(formula, **{name: type_of(np.asarray(x)) for name, x in feeds.items()})
