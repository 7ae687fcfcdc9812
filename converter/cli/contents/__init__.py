"""What is in a model file, whether or not it can be imported."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from converter.errors import ConverterError
from converter.formats.source import Selection, Source
from converter.ir import Program


@dataclass
class Contents:
    """Its fields are the keys of `graphport inspect --json`."""

    format: str
    producer: str = ""
    opsets: dict[str, int] = field(default_factory=dict)
    signatures: list[dict[str, Any]] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    state: dict[str, str] = field(default_factory=dict)
    likely_outputs: list[str] = field(default_factory=list)
    ops: dict[str, int] = field(default_factory=dict)
    parameters: int = 0
    unsupported: dict[str, str] = field(default_factory=dict)
    """Each op that has no mapper, with the name of one of its nodes."""
    error: str = ""
    """Why the model cannot be imported."""


def describe(source: Source, selection: Selection) -> tuple[Contents, Program | None]:
    """Read the file's own statements, and improve on them if the import succeeds."""
    contents = Contents(source.format)
    try:
        if source.format == "onnx":
            from converter.cli.contents.onnx import read_onnx

            read_onnx(source, selection, contents)
        elif source.format != "gport":
            from converter.cli.contents.tensorflow import read_tensorflow

            read_tensorflow(source, selection, contents)
        program = source.program(selection)
    except ConverterError as error:
        contents.error = str(error)
        return contents, None
    contents.inputs = _as_text(program.input_types)
    contents.outputs = _as_text(program.output_types)
    state = program.graph.inputs[len(program.inputs) :]
    contents.state = {n: str(x.type) for n, x in zip(program.state, state, strict=True)}
    contents.parameters = sum(leaf.size or 0 for leaf in program.parameters.values())
    if source.format == "gport":
        primitives = Counter(node.primitive.name for node in program.graph.walk())
        contents.ops = dict(primitives.most_common())
    return contents, program


def _as_text(types: Mapping[str, object]) -> dict[str, str]:
    return {name: str(of) for name, of in types.items()}
