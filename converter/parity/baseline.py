"""What a check compares with: the source's results, fresh or recorded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Program, TensorType
from converter.parity.frameworks import Port
from converter.parity.hints import Hint, find_hints
from converter.parity.options import Options, renamed
from converter.parity.randomness import is_draw, random_outputs
from converter.parity.recording import Recording
from converter.parity.runners import FrameworkRunner, ports_of
from converter.parity.samples import HintFinder, make_sampler, merged
from converter.parity.subjects import Subject
from converter.runtime.feeds import give, take


def run_source(
    source: FrameworkRunner,
    program: Program | None,
    others: Mapping[str, Port],
    rows: Mapping[str, Array],
    options: Options,
) -> Recording:
    """Find samples and run them.

    `others` are a conversion's declared inputs, and `rows` where its weights differ.
    """
    subject = source.subject
    ports = {
        name: merged(port, others.get(name))
        for name, port in _ports(source, program).items()
    }
    constants = renamed(subject.selection.constants, source.inputs, "tensor")
    constants = {n: _typed(n, x, source.inputs[n], None) for n, x in constants.items()}
    given = {
        name: _typed(name, value, ports[name], program)
        for name, value in renamed(options.feeds, ports, "input").items()
    }
    options = replace(options, ranges=renamed(options.ranges, ports, "input"))
    sampler = make_sampler(
        ports, given | constants, _hint_finder(subject, program, rows), options
    )
    feeds, results = sampler.collect(source)
    if sampler.rejections and (program is None or remembers(program)):
        source.reset()
        results = [source.run(sample, source.outputs) for sample in feeds]
    random = random_outputs(program, source.run, feeds, results) if program else []
    selection = replace(subject.selection, constants=constants)
    tensors = subject.inputs | subject.outputs
    tensors = {name: tensor for name, tensor in tensors.items() if name != tensor}
    format = subject.source.format
    return Recording(
        source.label, format, "", selection, tensors, random, feeds, results
    )


def remembers(program: Program) -> bool:
    """Whether a call's results depend on the calls before it."""
    return bool(program.state) or any(map(is_draw, program.graph.walk()))


def _ports(source: FrameworkRunner, program: Program | None) -> dict[str, Port]:
    selection = source.subject.selection
    if program is not None:
        ports = ports_of(program)
        declared = source.call("describe", list(ports))
        return {name: merged(port, declared[name]) for name, port in ports.items()}
    ports = {n: p for n, p in source.inputs.items() if n not in selection.constants}
    for name, shape in renamed(selection.shapes, ports, "input").items():
        ports[name] = replace(ports[name], shape=tuple(shape))
    return ports


def _typed(name: str, value: Any, port: Port, program: Program | None) -> Any:
    """A user's value, converted and checked as `Model.run` would."""
    if program is not None:
        return give(take(value, program.input_types[name], f"input {name!r}"))
    if port.dtype is None:
        array = np.asarray(value)
        return array.astype(np.float32) if array.dtype == float else array
    return give(take(value, TensorType(port.dtype, None), f"input {name!r}"))


def _hint_finder(
    subject: Subject, program: Program | None, rows: Mapping[str, Array]
) -> HintFinder:
    @cache
    def for_ranks(ranks: tuple[tuple[str, int], ...]) -> Mapping[str, Hint]:
        if program is None or not ranks:
            return find_hints(program, rows) if program else {}
        shapes = {
            **subject.selection.shapes,
            **{n: (None,) * rank for n, rank in ranks},
        }
        try:
            ranked = subject.source.program(replace(subject.selection, shapes=shapes))
        except ConverterError:
            return {}
        return find_hints(ranked, rows)

    return lambda ranks: for_ranks(tuple(ranks.items()))
