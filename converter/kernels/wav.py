"""Read 16-bit PCM WAV files."""

from __future__ import annotations

import struct

import numpy as np
from numpy.typing import NDArray

from converter.errors import ConverterError

_CHUNK_HEADER = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
_PCM = 1


def decode_wav(contents: bytes) -> tuple[NDArray[np.float32], int]:
    """Return the samples, as (frames, channels) in [-1, 1), and the sample rate."""
    chunks = _format_and_data(contents)
    if len(chunks[b"fmt "]) < _FORMAT.size:
        raise _invalid("its format chunk is too short")
    header = _FORMAT.unpack_from(chunks[b"fmt "])
    encoding, channels, rate, bytes_a_second, bytes_a_frame, bits = header
    if encoding != _PCM or bits != 16:
        raise ConverterError(
            f"the WAV file holds {bits}-bit samples in encoding {encoding}. "
            "Convert it to 16-bit PCM, the only kind that this op reads."
        )
    if bytes_a_frame != 2 * channels or bytes_a_second != bytes_a_frame * rate:
        raise _invalid("the sizes in its format chunk contradict each other")
    if channels == 0:
        raise _invalid("it has no channels")
    frames = len(chunks[b"data"]) // bytes_a_frame
    samples = np.frombuffer(chunks[b"data"], "<i2", frames * channels)
    return samples.reshape(frames, channels) / np.float32(1 << 15), rate


def _format_and_data(contents: bytes) -> dict[bytes, memoryview]:
    if contents[:4] != b"RIFF" or contents[8:12] != b"WAVE":
        raise _invalid("it does not start with a RIFF WAVE header")
    chunks: dict[bytes, memoryview] = {}
    offset = 12
    while offset + _CHUNK_HEADER.size <= len(contents):
        name, size = _CHUNK_HEADER.unpack_from(contents, offset)
        offset += _CHUNK_HEADER.size
        if name in (b"fmt ", b"data"):
            if name in chunks:
                raise _invalid(f"it has two {name.decode()!r} chunks")
            if offset + size > len(contents):
                raise _invalid(f"its {name.decode()!r} chunk is cut short")
            chunks[name] = memoryview(contents)[offset : offset + size]
        offset += size + size % 2
    for name in (b"fmt ", b"data"):
        if name not in chunks:
            raise _invalid(f"it has no {name.decode()!r} chunk")
    return chunks


def _invalid(cause: str) -> ConverterError:
    return ConverterError(f"the input is not a valid WAV file: {cause}.")
