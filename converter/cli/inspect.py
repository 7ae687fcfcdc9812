"""`graphport inspect`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from converter.cli import common
from converter.cli.contents import Contents, describe
from converter.cli.terminal import show, show_json
from converter.errors import ConverterError
from converter.formats.detect import open_source
from converter.formats.source import Selection
from converter.ir import format_graph
from converter.parity.wording import count, printable, table

_FORMATS = {
    "graph_def": "TensorFlow GraphDef",
    "meta_graph": "TensorFlow MetaGraph",
    "saved_model": "TensorFlow SavedModel",
    "onnx": "ONNX",
    "gport": "Graphport",
}


@click.command("inspect")
@click.argument("model", type=common.PATH)
@click.option("--ir", is_flag=True, help="Print the imported graph instead.")
@common.selection_options
@common.limit_options
@common.handled
def command(model: Path, ir: bool, as_json: bool, **selection: Any) -> None:
    """Say what is in MODEL, also if it cannot be imported.

    \b
    Examples:
      graphport inspect saved_model/
      graphport inspect train.meta --inputs batch --outputs logits
      graphport inspect model.onnx --ir
    """
    contents, program = describe(
        open_source(model), Selection(**common.given(selection))
    )
    if not ir:
        show_json(asdict(contents)) if as_json else show("\n".join(_lines(contents)))
    elif program is None:
        raise ConverterError(contents.error)
    elif as_json:
        show_json({**asdict(contents), "ir": format_graph(program.graph)})
    else:
        show(format_graph(program.graph))


def _lines(contents: Contents) -> Iterator[str]:
    facts = {
        "Format": _FORMATS[contents.format],
        "Producer": contents.producer,
        "Opsets": ", ".join(f"{name} {n}" for name, n in contents.opsets.items()),
        "Parameters": f"{contents.parameters:,}",
        "Likely outputs": ", ".join(contents.likely_outputs),
        "Imports": "no" if contents.error else "yes",
    }
    yield from table(fact for fact in facts.items() if fact[1])
    yield from _section("Inputs", contents.inputs)
    yield from _section("Outputs", contents.outputs)
    yield from _section("State", contents.state)
    for signature in contents.signatures:
        yield from (
            "",
            printable(f"Signature {signature['name']}, tags {signature['tags']}"),
        )
        rows = [
            (side[:-1], name, of)
            for side in ("inputs", "outputs")
            for name, of in signature[side].items()
        ]
        yield from table(rows, indent="  ")
    if contents.ops:
        yield from ("", count(sum(contents.ops.values()), "node"))
        counts = ", ".join(f"{printable(op)}:{n}" for op, n in contents.ops.items())
        yield from (f"  {line}" for line in textwrap.wrap(counts, 86))
    if contents.error:
        yield from ("", f"It cannot be imported as it is: {contents.error}")


def _section(title: str, entries: Mapping[str, str]) -> Iterator[str]:
    if entries:
        yield from ("", title, *table(entries.items(), indent="  "))
