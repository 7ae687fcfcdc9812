"""Which message a protobuf file holds, judged from its fields.

Trying parsers in turn would not do: ONNX bytes parse as a GraphDef, and the reverse.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from converter.errors import ConverterError

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_MAX_FIELDS = 200_000

# A text file is known by its first field.
_FIRST_FIELDS = {
    "onnx": "ir_version opset_import producer_name producer_version domain "
    "model_version doc_string graph metadata_props functions",
    "graph_def": "node library versions version",
    "meta_graph": "meta_info_def graph_def",
    "saved_model": "saved_model_schema_version meta_graphs",
    "checkpoint": "model_checkpoint_path all_model_checkpoint_paths",
}
_COMMENTS = rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*\n)*+"


@dataclass(frozen=True)
class Content:
    """The message that a file holds, and how it is written down."""

    message: str
    encoding: str = "binary"


class _Field(NamedTuple):
    number: int
    wire_type: int
    start: int
    end: int


def sniff(data: bytes) -> Content:
    """Identify a model file, or refuse it with the likeliest cause."""
    return _sniff_text(data) or Content(_sniff_binary(data))


def _sniff_text(data: bytes) -> Content | None:
    # A binary file can begin like text, since its tags and lengths may be any bytes.
    if re.search(rb"[\0-\x08\x0e-\x1f]", data[:1024]):
        return None
    if re.match(_COMMENTS + rb"\Z", data):
        raise ConverterError("the file is empty but for white space and comments.")
    if first := re.match(_COMMENTS + rb"(\w+)\s*[:{<]", data):
        for message, fields in _FIRST_FIELDS.items():
            if first[1].decode() in fields.split():
                return Content(message, "textproto")
    if re.match(_COMMENTS + rb"<\s*\w+\s*:", data):
        return Content("onnx", "syntax")
    if re.match(_COMMENTS + rb'\{\s*"', data):
        if re.search(rb'"(ir_version|irVersion|opset_import|opsetImport)"\s*:', data):
            return Content("onnx", "json")
        raise ConverterError(
            "this is a JSON file, but not a model in ONNX's JSON form."
        )
    return None


def _sniff_binary(data: bytes) -> str:
    fields = list(islice(_fields(data, 0, len(data)), _MAX_FIELDS))
    message = _message(data, fields)
    if message is None:
        raise ConverterError(
            "this is not a model file of a known kind (ONNX, GraphDef, MetaGraph, "
            f"SavedModel or .gport). It begins with {data[:24]!r}."
        )
    if fields[-1].end > len(data):
        raise ConverterError(
            f"the file is cut short: it has {len(data):,} bytes, but its contents run "
            f"to byte {fields[-1].end:,} or beyond. Download or copy it again."
        )
    return message


def _message(data: bytes, fields: list[_Field]) -> str | None:
    tags = {(field.number, field.wire_type) for field in fields}
    sized = {number for number, wire_type in tags if wire_type == _SIZED}
    if not fields or any(wire_type in (_FIXED32, _FIXED64) for _, wire_type in tags):
        return None
    if (2, _VARINT) in tags and fields[0].number <= 2:
        raise ConverterError(
            "this is a single tensor (a TensorProto, as in ONNX's test data), not a "
            "model. Pass the model that it belongs to."
        )
    if (1, _VARINT) in tags:
        return "onnx" if sized & {7, 8} else "saved_model" if sized == {2} else None
    if {7, 8} <= sized:
        return "onnx"
    if 12 in sized and 1 in sized:
        raise ConverterError(
            "this is a bare ONNX graph, which does not say what opset it uses. "
            "Wrap it with `onnx.helper.make_model`."
        )
    first = next((field for field in fields if field[:2] == (1, _SIZED)), None)
    if first and _is_node(data, first):
        return "graph_def"
    return "meta_graph" if 2 in sized and fields[0].number <= 2 else None


def _is_node(data: bytes, field: _Field) -> bool:
    """Tell a NodeDef, whose second field is the name of an op, from a MetaInfoDef."""
    return any(
        inner[:2] == (2, _SIZED)
        and re.match(rb"\w", data[inner.start : inner.start + 1])
        for inner in islice(_fields(data, field.start, field.end), _MAX_FIELDS)
    )


def _fields(data: bytes, position: int, end: int) -> Iterator[_Field]:
    """Yield the fields of a message, for as long as they are well formed."""
    with suppress(ValueError):
        while position < min(end, len(data)):
            tag, start = _varint(data, position)
            number, wire_type = divmod(tag, 8)
            if number == 0 or wire_type not in (_VARINT, _FIXED64, _SIZED, _FIXED32):
                return
            if wire_type == _SIZED:
                size, start = _varint(data, start)
                position = start + size
            elif wire_type == _VARINT:
                position = _varint(data, start)[1]
            else:
                position = start + (8 if wire_type == _FIXED64 else 4)
            yield _Field(number, wire_type, start, position)


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """Return a varint and where it ends, which is past the data if it is cut off."""
    value = 0
    for index, byte in enumerate(data[position : position + 10].ljust(10, b"\0")):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("a varint is too long")
