import io
import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import converter
from tests.families.cases import ints, onnx_op, strings, tf_op
from tests.families.routes import assert_runs, load, table

PIXELS = ints(3, 19, 21, 4, low=0, high=256, dtype="uint8")
COLOR, *LATER = (Image.fromarray(frame[..., :3]) for frame in PIXELS)
SAMPLES = ints(5, 2, low=-(2**15), high=2**15, dtype="<i2")


def encoded(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def png(kind, depth, *extra):
    """Random pixels in any layout. Pillow cannot write them all."""

    def chunk(name, body):
        crc = zlib.crc32(name + body)
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", crc)

    samples = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind]
    rows = PIXELS.reshape(3, -1)[:, : samples * depth]
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", 8, 3, depth, kind, 0, 0, 0)),
        *extra,
        (b"IDAT", zlib.compress(np.pad(rows, [(0, 0), (1, 0)]).tobytes())),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(itertools.starmap(chunk, chunks))


def wav(bits=16, before=b""):
    layout = struct.pack("<IHHIIHH", 16, 1, 2, 8000, 2000 * bits, bits // 4, bits)
    data = struct.pack("<I", SAMPLES.nbytes) + SAMPLES.tobytes()
    return b"RIFF\0\0\0\0WAVE" + before + b"fmt " + layout + b"data" + data


def decode(op, contents, **attributes):
    return tf_op(op, strings(contents), **attributes).but(refused="to_onnx")


def damaged(op, contents, **attributes):
    return tf_op(op, strings(contents), **attributes).but(fails=True)


def photo(contents, expected, **attributes):
    """ONNX Runtime has no kernel for this op."""
    case = onnx_op("ImageDecoder", np.frombuffer(contents, "uint8"), **attributes)
    return case.but(expect=[expected], refused="to_onnx to_tensorflow")


JPEG, PNG = encoded(COLOR, "JPEG"), encoded(COLOR, "PNG")
ANIMATION = encoded(COLOR, "GIF", save_all=True, append_images=LATER)
PALETTE = (b"PLTE", PIXELS.tobytes()[:48])

CASES = [
    decode("DecodeJpeg", JPEG),
    decode("DecodeJpeg", JPEG, channels=1, ratio=2, dct_method="INTEGER_ACCURATE"),
    decode("DecodeJpeg", PNG, channels=3),
    decode("DecodePng", png(6, 16), dtype="uint16"),
    decode("DecodeImage", JPEG, dtype="float32"),
    decode("DecodeImage", ANIMATION),
    decode("DecodeImage", ANIMATION, expand_animations=False, dtype="uint16"),
    decode("DecodeImage", encoded(COLOR, "BMP"), channels=4),
    decode("DecodeImage", encoded(COLOR, "WEBP")),
    damaged("DecodeJpeg", ANIMATION),
    damaged("DecodeJpeg", JPEG[:-200]),
    damaged("DecodeJpeg", JPEG.replace(b"\x22\0\2\x11", b"\x22\0\2\0", 1)),
    damaged("DecodePng", PNG[:-200]),
    damaged("DecodeImage", b"not an image"),
    photo(PNG, PIXELS[0, ..., :3]),
    photo(encoded(COLOR, "TIFF"), PIXELS[0, ..., 2::-1], pixel_format="BGR"),
    photo(b"not an image", np.zeros((0, 0, 1), "uint8"), pixel_format="Grayscale"),
    decode("DecodeWav", wav()),
    decode("DecodeWav", wav(), desired_channels=3, desired_samples=8),
    decode(
        "DecodeWav",
        wav(before=b"JUNK\2\0\0\0ab"),
        desired_channels=1,
        desired_samples=2,
    ),
    damaged("DecodeWav", wav(bits=8)),
    damaged("DecodeWav", wav()[:-3]),
    damaged("DecodeWav", wav()[:30]),
]

test_case = table(CASES)


@pytest.mark.parametrize("ratio", [1, 2, 4, 8])
@pytest.mark.parametrize(
    ("mode", "subsampling"), [("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0), ("CMYK", 0)]
)
def test_jpeg_pixels_are_exact(mode, subsampling, ratio):
    contents = encoded(COLOR.convert(mode), "JPEG", subsampling=subsampling)
    for options in {}, {"fancy_upscaling": False}, {"dct_method": "INTEGER_ACCURATE"}:
        case = decode("DecodeJpeg", contents, ratio=ratio, **options)
        assert_runs(case, load(case))


@pytest.mark.parametrize("ratio", [1, 2])
@pytest.mark.parametrize(("subsampling", "factors"), [(1, 0x12), (2, 0x41)])
def test_rare_jpeg_subsamplings_are_exact(subsampling, factors, ratio):
    # Pillow cannot write these, but the blocks of a square image fit them as well.
    contents = bytearray(
        encoded(COLOR.resize((32, 32)), "JPEG", subsampling=subsampling)
    )
    contents[contents.index(b"\xff\xc0") + 11] = factors
    case = decode("DecodeJpeg", bytes(contents), ratio=ratio)
    assert_runs(case, load(case))


@pytest.mark.parametrize(
    "layout",
    [
        *itertools.product([0, 2, 4, 6], [8, 16]),
        (0, 1),
        (0, 2, (b"tRNS", b"\0\1")),
        (3, 4, PALETTE),
        (3, 4, PALETTE, (b"tRNS", b"\0\x80")),
    ],
)
def test_png_pixels_are_exact(layout):
    for channels, dtype in itertools.product([0, 1, 3, 4], ["uint8", "uint16"]):
        case = decode("DecodePng", png(*layout), channels=channels, dtype=dtype)
        assert_runs(case, load(case))


@pytest.mark.parametrize(
    "case",
    [
        decode(
            "DecodeJpeg", JPEG, dct_method="INTEGER_ACCURATE", fancy_upscaling=False
        ),
        decode("DecodePng", png(2, 8, (b"gAMA", struct.pack(">I", 45455))), channels=1),
        decode(
            "DecodeImage",
            encoded(COLOR, "GIF", save_all=True, append_images=LATER, disposal=2),
        ),
    ],
)
def test_pixels_that_would_differ_are_refused(case):
    with pytest.raises(converter.ConverterError, match="file"):
        load(case).run(case.feeds)
