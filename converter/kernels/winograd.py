"""A 3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3).

Each 6x6 tile of the input and each filter are evaluated as polynomials at the points
0, 1, -1, 2, -1/2 and infinity, multiplied there, and interpolated back to 4x4 results.
"""

import numpy as np

from converter.ir import Array
from converter.kernels.windows import Pads, Window

TILE = 4
_SPAN = TILE + 2
_TILES_A_BLOCK = 512


def _evaluation(terms: int) -> Array:
    """Takes a polynomial's coefficients to its values at the six points."""
    finite = np.vander([0, 1, -1, 2, -0.5], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


def _on_both_axes(matrix: Array) -> Array:
    return np.kron(matrix, matrix).astype(np.float32)


_FILTER = _on_both_axes(_evaluation(3))
_INPUT = _on_both_axes(np.linalg.inv(_evaluation(_SPAN)).T.round(12))
_OUTPUT = _on_both_axes(_evaluation(TILE).T)


def transform_filters(filters: Array) -> Array:
    """From `[3, 3, channels, outputs]` to `[36, channels, outputs]`."""
    points: Array = _FILTER @ filters.reshape(9, -1)
    return points.reshape(-1, *filters.shape[2:])


def convolve_tiles(x: Array, transformed: Array, pads: Pads) -> Array:
    """Convolve float32 images at stride 1. A NaN or infinity spoils its whole tile."""
    batch, outputs = len(x), transformed.shape[-1]
    height, width = Window((3, 3), (1, 1), (1, 1), pads).positions(x.shape[1:3])
    (top, bottom), (left, right) = pads
    whole = (top, bottom + -height % TILE), (left, right + -width % TILE)
    tiles = Window((_SPAN, _SPAN), (TILE, TILE), (1, 1), whole)
    rows, columns = tiles.positions(x.shape[1:3])
    y = np.empty((batch, rows, TILE, columns, TILE, outputs), np.float32)
    source = tiles.view(tiles.pad(x), (rows, columns))
    images = max(_TILES_A_BLOCK // (rows * columns), 1)
    step = max(_TILES_A_BLOCK // columns, 1)
    for image in range(0, batch, images):
        for row in range(0, rows, step):
            part = slice(image, image + images), slice(row, row + step)
            block = source[part].transpose(3, 4, 0, 1, 2, 5)
            points = _INPUT @ block.reshape(_SPAN**2, -1)
            products = points.reshape(_SPAN**2, -1, x.shape[-1]) @ transformed
            results = _OUTPUT @ products.reshape(_SPAN**2, -1)
            results = results.reshape(TILE, TILE, *block.shape[2:5], outputs)
            y[part] = results.transpose(2, 3, 0, 4, 1, 5)
    tiled = y.reshape(batch, rows * TILE, columns * TILE, outputs)
    return np.ascontiguousarray(tiled[:, :height, :width])
