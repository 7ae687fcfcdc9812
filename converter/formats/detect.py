"""Open whatever a user passes as a model, going by its content and not its name.

Each reader is imported only once it is needed: `onnx` alone takes most of a second.
"""

from __future__ import annotations

import io
import os
import zipfile
from pathlib import Path
from typing import IO

from google.protobuf.message import Message

from converter.errors import ConverterError
from converter.formats.folders import model_file
from converter.formats.native.archive import GRAPH, WEIGHTS, ZIP_FAILURES
from converter.formats.signatures import explain_archive, explain_start
from converter.formats.sniff import Content, sniff
from converter.formats.source import Source

ModelLike = str | os.PathLike[str] | bytes | bytearray | memoryview | Message

_START_BYTES = 4096
_MAX_PROTOBUF_BYTES = 2 << 30
_TENSORFLOW_MESSAGES = {
    "tensorflow.GraphDef": "graph_def",
    "tensorflow.MetaGraphDef": "meta_graph",
    "tensorflow.SavedModel": "saved_model",
}


def open_source(model: ModelLike) -> Source:
    """Parse a model given as a path, as the bytes of a file or as a proto."""
    if isinstance(model, Message):
        return _open_proto(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return _open_stream(io.BytesIO(model), None)
    if not isinstance(model, str | os.PathLike):
        raise _not_a_model(type(model).__name__)
    try:
        path = model_file(Path(model))
        with path.open("rb") as file:
            # A pipe can be read only once.
            stream = file if file.seekable() else io.BytesIO(file.read())
            return _open_stream(stream, path)
    except OSError as error:
        cause = error.strerror or error
        raise ConverterError(f"cannot read {os.fspath(model)!r}: {cause}.") from error
    except ConverterError as error:
        raise ConverterError(f"{os.fspath(model)!r}: {error}") from error


def _not_a_model(kind: str) -> ConverterError:
    return ConverterError(
        f"a {kind!r} object is not a model. Pass a path, the bytes of a file, an ONNX "
        "ModelProto, or a TensorFlow GraphDef, MetaGraphDef or SavedModel."
    )


def _open_proto(proto: Message) -> Source:
    name = proto.DESCRIPTOR.full_name
    if name == "onnx.ModelProto":
        from converter.formats.onnx.source import OnnxSource

        return OnnxSource(proto)  # type: ignore[arg-type]
    if name not in _TENSORFLOW_MESSAGES:
        raise _not_a_model(name)
    return _parse(proto.SerializeToString(), Content(_TENSORFLOW_MESSAGES[name]), None)


def _open_stream(stream: IO[bytes], path: Path | None) -> Source:
    start = stream.read(_START_BYTES)
    if not start:
        raise ConverterError("the file is empty (0 bytes). Download or copy it again.")
    if start.startswith(b"PK\3\4"):
        return _open_archive(stream, start, path)
    if explanation := explain_start(start):
        raise ConverterError(f"this is {explanation}")
    if (size := stream.seek(0, os.SEEK_END)) > _MAX_PROTOBUF_BYTES:
        raise ConverterError(
            f"the file has {size:,} bytes, and an ONNX or TensorFlow graph holds 2 GB "
            "at most. If these are a model's weights, pass the model beside them."
        )
    stream.seek(0)
    data = stream.read(size)
    return _parse(data, sniff(data), path)


def _open_archive(stream: IO[bytes], start: bytes, path: Path | None) -> Source:
    try:
        with zipfile.ZipFile(stream) as archive:
            members = archive.namelist()
    except ZIP_FAILURES as error:
        kind = ".gport file" if WEIGHTS.encode() in start[:64] else "zip archive"
        raise ConverterError(
            f"this {kind} is cut short or damaged. Download or copy it again."
        ) from error
    if GRAPH not in members and WEIGHTS not in members:
        raise ConverterError(f"this is {explain_archive(members)}")
    from converter.formats.native.file import NativeSource

    return NativeSource(stream, path)


def _parse(data: bytes, content: Content, path: Path | None) -> Source:
    if content.message == "onnx":
        from converter.formats.onnx.files import parse_model
        from converter.formats.onnx.source import OnnxSource

        return OnnxSource(parse_model(data, content.encoding), path)
    if content.message == "checkpoint":
        raise ConverterError(
            "this is a list of checkpoints, not a model. Pass the .meta file of one."
        )
    from converter.formats.tensorflow.source import open_tensorflow

    return open_tensorflow(data, content, path)
