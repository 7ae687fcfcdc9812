"""Reading the features of a serialised `tf.Example`."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

BYTES, FLOATS, INTEGERS = 1, 2, 3
"""The field numbers of the kinds of list in a feature."""

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def features(example: bytes) -> dict[bytes, bytes]:
    """The encoded features by name. Of two with one name, the last counts."""
    found = {}
    for listing in _values(example, 1):
        for entry in _values(listing, 1):
            found[b"".join(_values(entry, 1))] = b"".join(_values(entry, 2))
    return found


def feature_items(feature: bytes, kind: int) -> list[Any] | None:
    """A feature's list, which must be of the given kind. None if it holds no list."""
    lists = list(_fields(feature))
    if not lists:
        return None
    if any(number != kind for number, _ in lists):
        raise ValueError("it has another dtype")
    chunks = [chunk for _, encoded in lists for chunk in _values(encoded, 1)]
    if kind == BYTES:
        return chunks
    # Packed or not, the numbers' own bytes are the same.
    data = b"".join(chunks)
    if kind == INTEGERS:
        return [(number + 2**63) % 2**64 - 2**63 for number in _varints(data)]
    if len(data) % 4:
        raise ValueError("its floats are cut short")
    return list(struct.unpack(f"<{len(data) // 4}f", data))


def _values(message: bytes, field: int) -> list[bytes]:
    return [value for number, value in _fields(message) if number == field]


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, encoding = divmod(tag, 8)
        if encoding == _DELIMITED:
            size, at = _varint(message, at)
        elif encoding == _VARINT:
            size = _varint(message, at)[1] - at
        else:
            size = _FIXED_SIZES.get(encoding, len(message))
        if at + size > len(message) or not number:
            raise ValueError("an input is no serialised tf.Example")
        yield number, message[at : at + size]
        at += size


def _varints(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        number, at = _varint(data, at)
        yield number


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for i, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * i
        if byte < 0x80:
            return number, at + i + 1
    raise ValueError("an input is no serialised tf.Example")
