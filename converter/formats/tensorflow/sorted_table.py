"""The file of sorted keys and values in which a checkpoint keeps its index."""

from __future__ import annotations

from collections.abc import Iterator

from converter.errors import ConverterError
from converter.formats.tensorflow.wire import Cursor, masked_checksum, unsnappy
from converter.limits import check_tensor

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_SIZE = 48
_SNAPPY = b"\1"


def read_table(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER_SIZE or not data.endswith(MAGIC):
        raise ConverterError("it is cut short, or is not a checkpoint at all")
    footer = Cursor(data[-_FOOTER_SIZE:])
    footer.varint(), footer.varint()  # The place of a block that is always empty.
    table: dict[bytes, bytes] = {}
    end = 0
    for _, place in _entries(_block(data, footer.varint(), footer.varint())):
        cursor = Cursor(place)
        offset, size = cursor.varint(), cursor.varint()
        if offset < end:
            raise ConverterError("it is damaged: its blocks overlap")
        table.update(_entries(_block(data, offset, size)))
        end = offset + size
    return table


def _block(data: bytes, offset: int, size: int) -> bytes:
    cursor = Cursor(data, offset)
    block, compression = cursor.take(size), cursor.take(1)
    if cursor.little_endian(4) != masked_checksum(block, compression):
        raise ConverterError("it is damaged: a block does not match its checksum")
    return unsnappy(block) if compression == _SNAPPY else block


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key is stored as what it adds to a prefix of the key before it."""
    restarts = int.from_bytes(block[-4:], "little")
    cursor, key, key_bytes = Cursor(block[: -4 * (restarts + 1)]), b"", 0
    while cursor.remaining:
        shared, added, size = cursor.varint(), cursor.varint(), cursor.varint()
        key = key[:shared] + cursor.take(added)
        key_bytes += len(key)
        check_tensor([key_bytes], 1, "the list of names")
        yield key, cursor.take(size)
