"""The variable-length integers of protobuf, which checkpoints use too."""

_LENGTH_DELIMITED = 2


def varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def length_prefix(field: int, size: int) -> bytes:
    """What comes before a field that holds `size` bytes."""
    return varint(field << 3 | _LENGTH_DELIMITED) + varint(size)
