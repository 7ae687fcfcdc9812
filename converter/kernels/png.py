"""Decode PNG files to exactly the pixels that libpng gives."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from converter.errors import ConverterError

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

Samples = NDArray[np.int64]

_BIT_DEPTH_OFFSET = 24
# The shares of red, green and blue in gray, in units of 2**-15.
_LUMA = np.array([[9797], [19234], [3737]])


def png_pixels(
    contents: bytes, read: Callable[[bytes], ImageFile], *, channels: int, bits: int
) -> Samples:
    """Return (height, width, channels) samples of 8 or 16 bits.

    No channels means as many as the file has.
    """
    reopen = partial(read, contents)
    image, stored_depth = reopen(), contents[_BIT_DEPTH_OFFSET]
    depth = max(stored_depth, 8)
    samples = _deep_samples(reopen) if depth == 16 else _shallow_samples(reopen())
    stored = samples.shape[-1]
    color = samples[..., : 3 if stored >= 3 else 1]
    channels = channels or stored
    if stored % 2 == 0:
        alpha = samples[..., -1:]
    elif "transparency" in image.info:
        # Pillow stretches gray samples of 2 or 4 bits to 8, but not the clear color.
        stretch = {2: 85, 4: 17}.get(stored_depth, 1)
        clear = np.asarray(image.info["transparency"]) * stretch
        alpha = np.any(color != clear, axis=-1, keepdims=True) * (2**depth - 1)
    else:
        # TensorFlow does not stretch the alpha that it adds to a file of few bits.
        alpha = np.full_like(color[..., :1], 2**stored_depth - 1)
    if channels >= 3:
        color = np.broadcast_to(color, (*color.shape[:2], 3))
    elif stored >= 3:
        color = _gray(color, depth, image)
    pixels = np.concatenate([color, alpha], axis=-1)[..., :channels]
    if bits == depth:
        return pixels
    return pixels * 257 if bits > depth else pixels >> 8


def _shallow_samples(image: ImageFile) -> Samples:
    palette_mode = "RGBA" if "transparency" in image.info else "RGB"
    mode = {"P": palette_mode, "1": "L"}.get(image.mode, image.mode)
    return np.atleast_3d(np.asarray(image.convert(mode))).astype(np.int64)


def _deep_samples(reopen: Callable[[], ImageFile]) -> Samples:
    """Pillow keeps 8 bits of a color sample, so ask for each byte in turn."""

    def unpacked_as(layout: str) -> Samples:
        image = reopen()
        image.tile = [tile._replace(args=layout) for tile in image.tile]
        return np.atleast_3d(np.asarray(image)).astype(np.int64)

    layout = str(reopen().tile[0].args)
    if layout == "I;16B":
        return unpacked_as(layout)
    if layout == "LA;16B":
        octets = unpacked_as("RGBA")
        return octets[..., ::2] << 8 | octets[..., 1::2]
    return unpacked_as(layout) << 8 | unpacked_as(layout.replace("16B", "16L"))


def _gray(color: Samples, depth: int, image: ImageFile) -> Samples:
    has_gamma = "srgb" in image.info or abs(image.info.get("gamma", 1) - 1) > 0.05
    if has_gamma and np.any(color != color[..., :1]):
        raise ConverterError(
            "a color PNG file with a gamma cannot be made gray as libpng does it. "
            "Feed a gray file, or decode 3 channels."
        )
    return np.asarray((color @ _LUMA + (2**14 if depth == 16 else 0)) >> 15)
