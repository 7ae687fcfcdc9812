"""Numbers as text, and back."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_INTEGER = re.compile(rb"\s*[+-]?\d+\s*")
_HEXADECIMAL = re.compile(rb"\s*[+-]?0[xX]")
_ESCAPES = {9: b"\\t", 10: b"\\n", 13: b"\\r", 34: b'\\"', 39: b"\\'", 92: b"\\\\"}


def parse_number(text: bytes, *, dtype: np.dtype[Any]) -> float:
    try:
        if dtype.kind == "f" and _HEXADECIMAL.match(text):
            return float.fromhex(text.decode())
        if dtype.kind == "f" and b"_" not in text:
            return float(text)
        if _INTEGER.fullmatch(text):
            return int(np.array(int(text), dtype))
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{text[:40]!r} is no {dtype} number")


def format_number(
    number: Any, *, flag: str, width: int, precision: int, style: str
) -> bytes:
    """As C's printf does. `style` is e, f or g, and -1 leaves a size unset."""
    layout = f"%{flag}{width if width >= 0 else ''}"
    if isinstance(number, bool):
        return b"true" if number else b"false"
    if isinstance(number, bytes | int):
        return (layout + ("s" if isinstance(number, bytes) else "d")).encode() % number
    if not np.isfinite(number):
        layout = layout.replace("%0", "%")  # C pads these with spaces.
    layout += f".{precision}{style}" if precision >= 0 else style
    if isinstance(number, complex):
        return f"({layout},{layout})".encode() % (number.real, number.imag)
    return (layout % float(number)).encode()


def summarize(x: NDArray[Any], *, edge: int) -> bytes:
    """A tensor as TensorFlow prints it, with `edge` items from each end of an axis."""
    return b"".join(_summary(x, edge, 1))


def _summary(x: NDArray[Any], edge: int, indent: int) -> Iterator[bytes]:
    if x.ndim == 0:
        yield _element(x.item(), x.dtype)
        return
    is_cut = 0 <= 2 * edge < len(x)
    shown = (
        [*range(edge), None, *range(len(x) - edge, len(x))] if is_cut else range(len(x))
    )
    yield b"["
    for position, i in enumerate(shown):
        if position:
            yield b" " if x.ndim == 1 else b"\n" * (x.ndim - 1) + b" " * indent
        yield from [b"..."] if i is None else _summary(x[i, ...], edge, indent + 1)
    yield b"]"


def _element(item: Any, dtype: np.dtype[Any]) -> bytes:
    if isinstance(item, bytes):
        return b'"%s"' % b"".join(map(_escaped, item))
    if isinstance(item, int):
        return b"%d" % item
    # The short form serves if it reads back as the same number.
    short, long = (b"%.15g", b"%.17g") if dtype.itemsize == 8 else (b"%.6g", b"%.9g")
    text: bytes = short % item
    return text if dtype.type(text) == item else long % item


def _escaped(byte: int) -> bytes:
    is_plain = byte >= 32 and byte != 127
    return _ESCAPES.get(byte, bytes([byte]) if is_plain else b"\\%03o" % byte)
