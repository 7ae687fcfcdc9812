"""Decoding image and sound files."""

from __future__ import annotations

import numpy as np

from converter import ops
from converter.ir import Value, require
from converter.mapper import Mapper, OnnxNode, TensorFlowNode
from converter.ops.codecs import decode_image, decode_photo, decode_wav


class DecodeImage(Mapper):
    tensorflow_names = ("DecodeImage", "DecodeJpeg", "DecodePng")
    limits = (
        "Needs Pillow. Refused: truncated files, subsampled JPEG with INTEGER_ACCURATE "
        "but no fancy_upscaling, color PNG with a gamma decoded to gray, GIF frames "
        "that erase, and JPEG XL."
    )

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        # These only say what to make of a damaged file, and that is refused.
        node.ignore("try_recover_truncated", "acceptable_fraction")
        formats, animation = ["JPEG", "PNG", "GIF"], "refuse"
        if node.op == "DecodeImage":
            formats += ["BMP", "WEBP"]
            animation = "stack" if node.bool("expand_animations") else "first"
        channels, shrink = node.int("channels"), node.int("ratio", 1)
        require(channels in (0, 1, 3, 4), f"channels is {channels}, not 0, 1, 3 or 4")
        require(shrink in (1, 2, 4, 8), f"ratio is {shrink}, not 1, 2, 4 or 8")
        is_fast = {"": True, "INTEGER_FAST": True, "INTEGER_ACCURATE": False}
        self.options = {
            "formats": tuple(formats),
            "channels": channels,
            "dtype": node.dtype("dtype", np.uint8),
            "animation": animation,
            "shrink": shrink,
            "fast_dct": node.choice("dct_method", is_fast, ""),
            "smooth_chroma": node.bool("fancy_upscaling", True),
        }

    def build(self, contents: Value) -> Value:
        return decode_image(contents, **self.options)


class ImageDecoder(Mapper):
    onnx_names = ("ImageDecoder",)
    limits = "Needs Pillow."

    def init_from_onnx(self, node: OnnxNode) -> None:
        formats = {"RGB": (3, False), "BGR": (3, True), "Grayscale": (1, False)}
        self.channels, self.is_reversed = node.choice("pixel_format", formats)

    def build(self, contents: Value) -> Value:
        image = decode_photo(contents, channels=self.channels)
        return ops.flip(image, 2) if self.is_reversed else image


class DecodeWav(Mapper):
    tensorflow_names = ("DecodeWav",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.channels = node.int("desired_channels")
        self.frames = node.int("desired_samples")

    def build(self, contents: Value) -> list[Value]:
        audio, rate = decode_wav.bind(contents)
        if self.channels != -1:
            # The last channel stands in for those that the file lacks.
            sources = ops.minimum(ops.arange(0, self.channels), ops.dim(audio, 1) - 1)
            audio = ops.gather(audio, sources, 1)
        if self.frames != -1:
            audio = audio[: self.frames]
            audio = ops.pad(audio, [(0, self.frames - ops.dim(audio, 0)), (0, 0)])
        return [audio, rate]
