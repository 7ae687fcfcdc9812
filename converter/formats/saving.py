"""Write a program in the format that a path or the user asks for."""

from __future__ import annotations

from pathlib import Path

from converter.errors import ConverterError
from converter.ir import Program

FORMATS = ("gport", "onnx", "graph_def", "saved_model")

_BY_SUFFIX = {
    ".gport": "gport",
    ".onnx": "onnx",
    ".pb": "graph_def",
    ".pbtxt": "graph_def",
}


def save(
    program: Program,
    path: Path,
    format: str | None,
    opset: int | None,
    source: Path | None,
) -> list[str]:
    """Write atomically, and return notes for the user."""
    format = format or _format_of(path)
    if format not in FORMATS:
        raise ConverterError(
            f"the format {format!r} is not one of {', '.join(FORMATS)}"
        )
    if opset is not None and format != "onnx":
        raise ConverterError(f"an opset is for ONNX, but the format is {format}")
    _spare_source(path, source)
    if format == "onnx":
        from converter.formats.onnx.writer import write_onnx

        return write_onnx(program, path, opset)
    if format == "gport":
        from converter.formats.native.file import write_native

        write_native(program, path)
        return []
    from converter.formats.tensorflow.writer import write_graph_def, write_saved_model

    return (write_graph_def if format == "graph_def" else write_saved_model)(
        program, path
    )


def _format_of(path: Path) -> str:
    if path.is_dir() or not path.suffix:
        return "saved_model"
    if path.suffix.lower() not in _BY_SUFFIX:
        raise ConverterError(
            f"cannot tell a format from the name {str(path)!r}. End it in "
            f"{', '.join(_BY_SUFFIX)}, or choose one of {', '.join(FORMATS)} with --to"
        )
    return _BY_SUFFIX[path.suffix.lower()]


def _spare_source(path: Path, source: Path | None) -> None:
    if source is None or not source.exists() or not path.exists():
        return
    # A SavedModel may be named by its folder or by the file in it.
    written = [path, path / "saved_model.pb"]
    read = [source, source / "saved_model.pb"]
    if any(a.exists() and b.exists() and a.samefile(b) for a in written for b in read):
        raise ConverterError(f"{str(path)!r} is the source model. Choose another path")
