"""Change where the channels are in a program's inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from converter import ops
from converter.errors import ConverterError, resolve_name
from converter.ir import Builder, Origin, Program, TensorType, Type, inline


def move_channels(
    program: Program, first: Sequence[str], last: Sequence[str]
) -> Program:
    """Those in `first` get their last axis second, and those in `last` the reverse."""
    if not first and not last:
        return program
    types = program.output_types | program.input_types
    perms: dict[str, list[int]] = {}
    for names, to_first in (first, True), (last, False):
        for typed in names:
            name = resolve_name(typed, types, "input or output")
            if name in perms:
                raise ConverterError(f"{name!r} is named twice for a change of layout")
            perms[name] = _permutation(name, types[name], to_first)
    with Builder() as builder:
        inputs = []
        for name, old in zip(
            [*program.inputs, *program.state], program.graph.inputs, strict=True
        ):
            builder.origin = Origin(name, "Transpose")
            if perm := perms.get(name):
                new = builder.input(TensorType(old.dtype, [old.dims[i] for i in perm]))
                inputs.append(ops.transpose(new, ops.inverse_permutation(perm)))
            else:
                inputs.append(builder.input(old.type))
        outputs = inline(program.graph, inputs)
        for i, name in enumerate(program.outputs):
            builder.origin = Origin(name, "Transpose")
            if name in perms:
                outputs[i] = ops.transpose(outputs[i], perms[name])
        defaults = {
            n: x.transpose(perms.get(n, range(x.ndim)))
            for n, x in program.defaults.items()
        }
        return replace(program, graph=builder.finish(outputs), defaults=defaults)


def _permutation(name: str, of: Type, to_first: bool) -> list[int]:
    if of.shape is None or len(of.shape) < 3:
        raise ConverterError(
            f"{name!r} is {of}, but moving channels takes 3 axes or more"
        )
    rank = len(of.shape)
    return [0, rank - 1, *range(1, rank - 1)] if to_first else [0, *range(2, rank), 1]
