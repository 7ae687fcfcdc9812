"""A 3x3 convolution with fewer multiplications: Winograd's F(4x4) and F(2x2).

Each tile of the input and each filter are evaluated as polynomials at a few points and
at infinity, multiplied there, and interpolated back to a tile of results.
"""

import numpy as np

from converter.ir import Array
from converter.kernels.windows import Pads, Window

_POINTS = 0, 1, -1, 2, -0.5
_TILES_A_BLOCK = 512


class Winograd:
    """Convolves float32 images at stride 1. A NaN or infinity spoils its whole tile."""

    def __init__(self, filters: Array, tile: int) -> None:
        self._tile, self._span = tile, tile + 2
        at_points = _on_both_axes(self._evaluation(3)) @ filters.reshape(9, -1)
        self._filters = at_points.reshape(-1, *filters.shape[2:])
        inverse = np.linalg.inv(self._evaluation(self._span))
        self._to_points = _on_both_axes(inverse.T.round(12))
        self._from_points = _on_both_axes(self._evaluation(tile).T)

    def __call__(self, x: Array, pads: Pads) -> Array:
        tile, span = self._tile, self._span
        batch, outputs = len(x), self._filters.shape[-1]
        height, width = Window((3, 3), (1, 1), (1, 1), pads).positions(x.shape[1:3])
        (top, bottom), (left, right) = pads
        whole = (top, bottom + -height % tile), (left, right + -width % tile)
        tiles = Window((span, span), (tile, tile), (1, 1), whole)
        rows, columns = tiles.positions(x.shape[1:3])
        y = np.empty((batch, rows, tile, columns, tile, outputs), np.float32)
        source = tiles.view(tiles.pad(x), (rows, columns))
        images = max(_TILES_A_BLOCK // (rows * columns), 1)
        step = max(_TILES_A_BLOCK // columns, 1)
        for image in range(0, batch, images):
            for row in range(0, rows, step):
                part = slice(image, image + images), slice(row, row + step)
                block = source[part].transpose(3, 4, 0, 1, 2, 5)
                points = self._to_points @ block.reshape(span**2, -1)
                products = points.reshape(span**2, -1, x.shape[-1]) @ self._filters
                results = self._from_points @ products.reshape(span**2, -1)
                results = results.reshape(tile, tile, *block.shape[2:5], outputs)
                y[part] = results.transpose(2, 3, 0, 4, 1, 5)
        tiled = y.reshape(batch, rows * tile, columns * tile, outputs)
        return np.ascontiguousarray(tiled[:, :height, :width])

    def _evaluation(self, terms: int) -> Array:
        """Takes a polynomial's coefficients to its values at the points."""
        finite = np.vander(_POINTS[: self._span - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])


def _on_both_axes(matrix: Array) -> Array:
    return np.kron(matrix, matrix).astype(np.float32)
