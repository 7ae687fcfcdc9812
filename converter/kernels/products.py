"""Products with a matrix of weights that stays the same from run to run."""

from functools import cached_property

import numpy as np

from converter.ir import Array

# With few rows, copying the weights into BLAS's own layout takes much of the time. It
# does that faster for its left operand. Larger weights are not worth keeping twice.
_FEW_ROWS = range(16, 257)
_LARGE_WEIGHTS = range(100_000, 5_000_000)


class FixedWeights:
    def __init__(self, weights: Array) -> None:
        self._weights = weights

    def prefers_columns(self, rows: int) -> bool:
        return rows in _FEW_ROWS and self._weights.size in _LARGE_WEIGHTS

    def __call__(self, x: Array) -> Array:
        """`x @ weights` for a matrix x. The result may be in column-major order."""
        if self.prefers_columns(len(x)):
            return np.asarray(self._transposed @ x.T).T
        return np.asarray(x @ self._weights)

    @cached_property
    def _transposed(self) -> Array:
        return np.ascontiguousarray(self._weights.T)
