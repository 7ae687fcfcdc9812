"""`graphport ops`."""

from __future__ import annotations

import shutil
import textwrap

import click

from converter.cli import common
from converter.cli.terminal import show, show_json
from converter.errors import ConverterError, nearest
from converter.mapper import Format, registry
from converter.parity.wording import count

TITLES: dict[Format, str] = {"tensorflow": "TensorFlow", "onnx": "ONNX"}


def supported_ops() -> dict[Format, dict[str, str]]:
    """Each format's ops, with their limits."""
    return {
        format: {name: registry.limits(format, name) for name in registry.names(format)}
        for format in TITLES
    }


@click.command("ops")
@click.argument("name", required=False)
@common.handled
def command(name: str | None, as_json: bool) -> None:
    """List the supported ops, or give the limits of the one named NAME.

    \b
    Examples:
      graphport ops
      graphport ops Conv2D
      graphport ops --json --plugin my_ops.py
    """
    supported = supported_ops()
    if name is None and as_json:
        show_json({format: list(ops) for format, ops in supported.items()})
    elif name is None:
        width = shutil.get_terminal_size().columns
        paragraphs = (
            f"{TITLES[format]}, {count(len(ops), 'op')}:\n"
            + textwrap.fill(
                " ".join(ops), width, initial_indent="  ", subsequent_indent="  "
            )
            for format, ops in supported.items()
        )
        show("\n\n".join(paragraphs))
    else:
        found = {format: ops[name] for format, ops in supported.items() if name in ops}
        if not found:
            names = {each for ops in supported.values() for each in ops}
            raise ConverterError(
                f"the op {name!r} is not supported. {nearest(name, sorted(names))} "
                "A mapper of your own can be loaded with --plugin."
            )
        if as_json:
            show_json({"name": name, "limits": found})
            return
        for format, limits in found.items():
            show(f"{name} ({TITLES[format]}): {limits or 'supported in full.'}")
