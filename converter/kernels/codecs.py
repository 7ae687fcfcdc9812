"""Turn the bytes of an image file into pixels, with Pillow."""

from __future__ import annotations

import io
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from converter.errors import ConverterError
from converter.kernels.jpeg import jpeg_pixels
from converter.kernels.png import png_pixels
from converter.limits import check_tensor

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile
    from PIL.JpegImagePlugin import JpegImageFile

_PHOTO_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
_DAMAGE = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    ArithmeticError,
    IndexError,
    struct.error,
)


class UnreadableImage(ConverterError):
    """The bytes are damaged, or in no format that the op reads."""


def decode_image(
    contents: bytes,
    *,
    formats: Sequence[str],
    channels: int,
    dtype: np.dtype[Any],
    animation: str,
    shrink: int,
    fast_dct: bool,
    smooth_chroma: bool,
) -> NDArray[Any]:
    """Decode a JPEG, PNG, GIF, BMP or WebP file as TensorFlow does."""
    with _reading(formats):
        image = _open(contents, formats)
        if image.format == "PNG":
            bits = 8 if dtype == np.uint8 else 16
            read = partial(_open, formats=formats)
            samples = png_pixels(contents, read, channels=channels, bits=bits)
            return _as_dtype(samples, bits, dtype)
        if image.format == "BMP":
            pixels = _bitmap_pixels(image, contents, channels)
        elif image.format in ("GIF", "WEBP"):
            pixels = _frames(image, channels, animation)
        else:
            pixels = jpeg_pixels(
                cast("JpegImageFile", image),
                channels=channels,
                shrink=shrink,
                fast=fast_dct,
                smooth=smooth_chroma,
            )
        return _as_dtype(pixels, 8, dtype)


def decode_photo(contents: bytes, *, channels: int) -> NDArray[np.uint8]:
    """Decode a still image to gray or RGB. Unreadable bytes give an empty image."""
    try:
        with _reading(_PHOTO_FORMATS):
            image = _open(contents, _PHOTO_FORMATS)
            converted = image.convert("L" if channels == 1 else "RGB")
            return np.atleast_3d(np.asarray(converted))
    except UnreadableImage:
        return np.zeros((0, 0, channels), np.uint8)


@contextmanager
def _reading(formats: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UnreadableImage(
            f"the input is not a complete image in one of {', '.join(formats)}."
        ) from error


def _open(contents: bytes, formats: Sequence[str]) -> ImageFile:
    try:
        from PIL import Image
    except ImportError as error:
        raise ConverterError(
            "decoding images needs Pillow. Run `pip install 'graphport[images]'`, or "
            "cut the model after this node with --inputs."
        ) from error
    try:
        with warnings.catch_warnings(
            action="ignore", category=Image.DecompressionBombWarning
        ):
            return Image.open(io.BytesIO(contents), formats=list(formats))
    except Image.DecompressionBombError as error:
        raise ConverterError(f"the image is too large: {error}") from error


def _as_dtype(samples: NDArray[Any], bits: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "f":
        return np.asarray(samples.astype(dtype) * (1 / (2**bits - 1)))
    return np.asarray(samples.astype(dtype) << (8 * dtype.itemsize - bits))


def _frames(image: ImageFile, channels: int, animation: str) -> NDArray[np.uint8]:
    count = getattr(image, "n_frames", 1)
    has_alpha = image.format == "WEBP" and (image.mode == "RGBA" or count > 1)
    stored = 4 if has_alpha else 3
    if channels not in (0, stored):
        raise ConverterError(
            f"this {image.format} file has {stored} channels, not {channels}."
        )
    count = 1 if animation == "first" else count
    if count > 1 and animation == "refuse":
        raise ConverterError(f"the file has {count} frames, and this op decodes one.")
    check_tensor((count, image.height, image.width, stored), 1, "the animation")
    frames = []
    for index in range(count):
        if index > 0 and getattr(image, "disposal_method", 0) > 1:
            raise ConverterError(
                "this GIF file erases its frames, and TensorFlow would not. Save it "
                "with whole frames."
            )
        image.seek(index)
        frame = np.asarray(image.convert("RGBA"))
        if image.format == "GIF":
            frame = frame * (frame[..., 3:] > 0)
        frames.append(frame[..., :stored])
    return np.stack(frames) if animation == "stack" else frames[0]


def _bitmap_pixels(
    image: ImageFile, contents: bytes, channels: int
) -> NDArray[np.uint8]:
    """TensorFlow takes the stored bytes as they are, and ignores any palette."""
    (start,) = struct.unpack_from("<I", contents, 10)
    height, _, bits, compression = struct.unpack_from("<iHHI", contents, 22)
    stored = bits // 8
    if stored not in (1, 3, 4) or compression not in (0, 3) or channels == 1:
        raise ConverterError(
            "a BMP file must be uncompressed, with 8, 24 or 32 bits a pixel, and be "
            "decoded to 0, 3 or 4 channels."
        )
    rows = np.frombuffer(contents, np.uint8, offset=start).reshape(image.height, -1)
    pixels = rows[:, : image.width * stored].reshape(image.height, image.width, stored)
    pixels = pixels[::-1] if height > 0 else pixels
    color = pixels[..., [0, 0, 0] if stored == 1 else [2, 1, 0]]
    alpha = pixels[..., 3:] if stored == 4 else np.full_like(pixels[..., :1], 255)
    return np.concatenate([color, alpha], axis=-1)[..., : channels or stored]
