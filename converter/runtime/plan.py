"""A graph as a flat list of kernels over numbered slots."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from converter.errors import KERNEL_FAILURES, NodeError
from converter.ir import Graph, Kernel, Node, Origin, Value
from converter.ir.dtypes import is_narrow_float
from converter.passes.decompose import decompose

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it
# returns each to the system, and a run can spend half of its time on page faults.
np.empty(31 << 20, np.uint8)


class _Step(NamedTuple):
    kernel: Kernel
    reads: Sequence[int]
    writes: Sequence[int]
    frees: Sequence[int]
    origin: Origin


class Plan:
    """Call it with the inputs. It keeps nothing of a run, so threads may share it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph = decompose(
            graph, lambda node: not node.primitive.has_kernel
        )
        slots = {value: i for i, value in enumerate(graph.inputs)}

        def slots_of(values: Sequence[Value]) -> list[int]:
            return [slots.setdefault(value, len(slots)) for value in values]

        last_use = {
            v: node for node in graph.nodes for v in (*node.inputs, *node.outputs)
        }
        for value in graph.outputs:
            last_use.pop(value, None)
        shared = {v for n in graph.nodes if not n.primitive.allocates for v in n.inputs}
        self._steps = []
        for node in graph.nodes:
            dying = [
                v for v in (*node.inputs, *node.outputs) if last_use.get(v) is node
            ]
            spare = [v for v in dying if v not in shared and _can_hold(v, node)]
            ends = slots_of(node.inputs), slots_of(node.outputs), slots_of(dying)
            self._steps.append(_Step(_kernel(node, spare), *ends, node.origin))
        self._outputs = slots_of(graph.outputs)
        self._leaves = [value.array for value in slots][len(graph.inputs) :]

    def __call__(self, *inputs: Any) -> list[Any]:
        with np.errstate(all="ignore"):
            return self._run(self._steps, inputs)

    def _run(self, steps: Sequence[_Step], inputs: Sequence[Any]) -> list[Any]:
        slots = [*inputs, *self._leaves]
        for kernel, reads, writes, frees, origin in steps:
            try:
                results = kernel(*[slots[i] for i in reads])
            except NodeError:
                raise
            except KERNEL_FAILURES as error:
                cause = str(error) or type(error).__name__
                raise NodeError(f"{origin} failed: {cause}") from error
            for i, result in zip(writes, results, strict=True):
                slots[i] = result
            for i in frees:
                slots[i] = None
        return [slots[i] for i in self._outputs]

    def timed(self, inputs: Sequence[Any]) -> tuple[list[Any], dict[Origin, float]]:
        """Run once, and give the seconds that each source node took too."""
        seconds: dict[Origin, float] = defaultdict(float)

        def clocked(step: _Step) -> _Step:
            def kernel(*operands: Any) -> Any:
                start = time.perf_counter()
                results = step.kernel(*operands)
                seconds[step.origin] += time.perf_counter() - start
                return results

            return step._replace(kernel=kernel)

        with np.errstate(all="ignore"):
            return self._run([clocked(step) for step in self._steps], inputs), dict(
                seconds
            )


def _can_hold(value: Value, node: Node) -> bool:
    """Whether an operand's memory is its own, and fits the node's result."""
    return (
        node.primitive.takes_out
        and value.node is not None
        and value.node is not node
        and value.node.primitive.allocates
        and bool(value.shape)
        and value.type == node.outputs[0].type
        and not is_narrow_float(value.dtype)
    )


def _kernel(node: Node, spare: Sequence[Value]) -> Callable[..., list[Any]]:
    attributes = {name: _planned(item) for name, item in node.attributes.items()}
    run = node.primitive.runner(node, attributes)
    if not spare:
        return run
    position = node.inputs.index(spare[0])
    return lambda *operands: run(*operands, out=operands[position])


def _planned(attribute: Any) -> Any:
    """An attribute with any region in it made callable."""
    if isinstance(attribute, tuple) and attribute and isinstance(attribute[0], Graph):
        return tuple(map(Plan, attribute))
    return Plan(attribute) if isinstance(attribute, Graph) else attribute
