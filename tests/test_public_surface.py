"""What programs rely on. A line of `public_surface.txt` may be added, never removed."""

import inspect
import re
from pathlib import Path

import converter
from converter import backend, mapper, ops, testing
from converter.cli.main import graphport

HERE = Path(__file__).parent
ACCESSORS = (
    "bool bytes choice dtype float floats has ignore int ints string strings tensor"
)


def signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [x.replace(annotation=x.empty) for x in parameters if x.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def surface():
    for module in converter, testing, backend, mapper:
        for name in module.__all__:
            item = getattr(module, name)
            has_signature = inspect.isroutine(item) or item is converter.Limits
            full = f"{module.__name__}.{name}"
            yield signature(full, item) if has_signature else full
    for name, member in vars(converter.Model).items():
        if not name.startswith("_"):
            yield (
                signature(f"Model.{name}", member)
                if callable(member)
                else f"Model.{name}"
            )
    for name in ACCESSORS.split():
        yield signature(f"node.{name}", getattr(mapper.OnnxNode, name))
    page = (HERE.parent / "docs" / "adding-an-op.md").read_text("utf-8")
    for name in re.findall(r"`(\w+)`", page.partition("## The primitives")[2]):
        yield signature(f"converter.ops.{name}", getattr(ops, name))
    for name in graphport.list_commands(None):
        for option in graphport.get_command(None, name).params:
            yield from (f"graphport {name} {flag}" for flag in option.opts)


def test_the_public_surface_is_as_listed():
    assert (
        sorted(surface())
        == (HERE / "public_surface.txt").read_text("utf-8").splitlines()
    )
