"""The passes that prepare a graph for each use, in order."""

from __future__ import annotations

from collections.abc import Callable

from converter.ir import Graph, Program
from converter.passes.fold_pads import fold_pads
from converter.passes.fold_scales import fold_scales
from converter.passes.fuse_convolutions import fuse_convolutions
from converter.passes.fuse_formulas import fuse_formulas
from converter.passes.parameters import freeze
from converter.passes.prune import prune
from converter.passes.share_sizes import share_sizes
from converter.passes.transposes import cancel_transposes

Pass = Callable[[Graph], Graph]

_TIDYING: list[Pass] = [prune, cancel_transposes, fold_pads, fold_scales]
"""Good for any use. Each returns its graph at once if it has nothing to do."""

_FUSING: list[Pass] = [share_sizes, fuse_formulas, fuse_convolutions]
"""These may bring in primitives that only the runtime knows."""


def tidy(graph: Graph) -> Graph:
    for apply in _TIDYING:
        graph = apply(graph)
    return graph


def for_running(graph: Graph) -> Graph:
    graph = tidy(graph)
    for apply in _FUSING:
        graph = apply(graph)
    return graph


def frozen_for_running(program: Program) -> Graph:
    # Room to unpack 4-bit weights into float32 once, and not in each run.
    return for_running(freeze(program.graph, program.parameters, growth=8))


def frozen_for_export(program: Program) -> Graph:
    return tidy(freeze(program.graph, program.parameters, growth=1))
