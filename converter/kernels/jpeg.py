"""Decode JPEG files to exactly the pixels that libjpeg gives under each setting.

Pillow offers the accurate transform with smooth chroma, or the fast transform with
blocky chroma. TensorFlow's default is the fast transform with smooth chroma, so for
that pair the chroma is interpolated here.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from converter.errors import ConverterError

if TYPE_CHECKING:
    from PIL.JpegImagePlugin import JpegImageFile

# Rows are R, G and B, columns Cb and Cr, in units of 2**-16.
_CHROMA_TO_RGB = np.array([[0, 91881], [-22554, -46802], [116130, 0]], np.int32)


def jpeg_pixels(
    image: JpegImageFile, *, channels: int, shrink: int, fast: bool, smooth: bool
) -> NDArray[np.uint8]:
    """Return (height, width, channels). No channels means as many as the file has."""
    if channels not in (0, 1, 3) or (channels == 1 and image.mode == "CMYK"):
        raise ConverterError(
            f"a {image.mode} JPEG file cannot be decoded to {channels} channels."
        )
    if channels == 1 or image.mode == "L":
        return np.repeat(_decode(image, "L", shrink, fast), channels or 1, axis=-1)
    factors = _smoothed_factors(image, shrink)
    if fast != smooth or set(factors) == {(1, 1)}:
        pixels = _decode(image, image.mode, shrink, fast)
        if image.mode == "CMYK":
            return _inks_to_rgb(pixels, inverted="adobe" in image.info)
        return pixels
    if not fast or image.mode == "CMYK":
        raise ConverterError(
            "Pillow cannot decode this subsampled JPEG file with these settings. Set "
            "dct_method='INTEGER_ACCURATE' and fancy_upscaling=True in the model."
        )
    planes = np.moveaxis(_decode(image, "YCbCr", shrink, fast), -1, 0).astype(np.int32)
    luma, *chroma = map(_smooth, planes, factors)
    tint = (np.stack(chroma, axis=-1) - 128) @ _CHROMA_TO_RGB.T
    return np.clip(luma[..., None] + ((tint + 2**15) >> 16), 0, 255).astype(np.uint8)


def _decode(
    image: JpegImageFile, mode: str, shrink: int, fast: bool
) -> NDArray[np.uint8]:
    # A fractional size makes Pillow choose this very ratio, even for a tiny image.
    size = (image.width / shrink, image.height / shrink)
    image.draft(mode, size)  # type: ignore[arg-type]
    image.decoderconfig = (shrink, int(fast))
    return np.atleast_3d(np.asarray(image))


def _smoothed_factors(image: JpegImageFile, shrink: int) -> list[tuple[int, int]]:
    """For each component, by how much libjpeg's smoothing enlarges rows and columns."""
    most_columns = max(layer[1] for layer in image.layer)
    most_rows = max(layer[2] for layer in image.layer)
    factors = []
    for _, columns, rows, _ in image.layer:
        down, across, spare = most_rows // rows, most_columns // columns, shrink
        # A shrinking transform does as much of the enlarging as it can.
        while spare > 1 and down % 2 == across % 2 == 0:
            down, across, spare = down // 2, across // 2, spare // 2
        too_narrow = across == 2 and image.width <= 4 * shrink
        blocky = shrink == 8 or max(down, across) > 2 or too_narrow
        factors.append((1, 1) if blocky else (down, across))
    return factors


def _smooth(plane: NDArray[np.int32], factors: tuple[int, int]) -> NDArray[np.int32]:
    """Interpolate a plane whose samples have been repeated by `factors`."""
    if factors == (1, 1):
        return plane
    height, width = plane.shape
    sums = plane[:: factors[0], :: factors[1]]
    if factors[0] == 2:
        sums = _double_rows(sums)[:height]
    if factors[1] == 2:
        sums = _double_rows(sums.T)[:width].T
    # Halves round up and down by turns, so that the image gets no brighter.
    rows, columns = np.indices((height, width), np.int32, sparse=True)
    if factors == (2, 2):
        return (sums + 8 - columns % 2) >> 4
    return (sums + 1 + (rows if factors[0] == 2 else columns) % 2) >> 2


def _double_rows(plane: NDArray[np.int32]) -> NDArray[np.int32]:
    """Each new row is three parts of the nearest old row and one of the next."""
    padded = np.pad(plane, ((1, 1), (0, 0)), "edge")
    pairs = np.stack([3 * plane + padded[:-2], 3 * plane + padded[2:]], axis=1)
    return pairs.reshape(-1, plane.shape[1])


def _inks_to_rgb(inks: NDArray[np.uint8], *, inverted: bool) -> NDArray[np.uint8]:
    # Pillow undoes Adobe's inversion whether or not the file has it.
    paper = (255 - inks if inverted else inks).astype(np.int32)
    return (paper[..., :3] * paper[..., 3:] // 255).astype(np.uint8)
