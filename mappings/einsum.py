"""Einsum: its ellipses are spelled out, and its operands taken two at a time."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence

from converter import ops
from converter.ir import Value, require
from converter.mapper import Mapper, OnnxNode, TensorFlowNode
from converter.ops.einsum import einsum

_LABELS = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"{_LABELS}(,{_LABELS})*(->{_LABELS})?")


class Einsum(Mapper):
    tensorflow_names = onnx_names = ("Einsum",)
    limits = "An operand with an ellipsis must have a known rank."

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.equation = node.string("equation").replace(" ", "")

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.equation = node.string("equation").replace(" ", "")

    def build(self, *operands: Value) -> Value:
        terms, output = _spelled_out(self.equation, operands)
        pairs = zip(operands, terms, strict=True)
        ranked = [ops.ensure_shape(x, [-1] * len(term)) for x, term in pairs]
        distinct = "".join(dict.fromkeys(output))
        return _on_diagonals(_contracted(ranked, terms, distinct), output)


def _contracted(operands: list[Value], terms: list[str], output: str) -> Value:
    (x, *others), (labels, *later) = operands, terms
    while len(others) > 1:
        needed, next_labels = "".join(later[1:]) + output, later.pop(0)
        kept = "".join(k for k in dict.fromkeys(labels + next_labels) if k in needed)
        x = einsum(x, others.pop(0), equation=f"{labels},{next_labels}->{kept}")
        labels = kept
    return einsum(x, *others, equation=f"{','.join([labels, *later])}->{output}")


def _on_diagonals(x: Value, output: str) -> Value:
    """Add an axis for each letter that is repeated, with zeros off the diagonal."""
    for axis, label in enumerate(output):
        if (first := output.index(label)) < axis:
            places, x = ops.arange(0, ops.dim(x, first)), ops.expand_dims(x, axis)
            rows, columns = (ops.along_axis(places, i, like=x) for i in (first, axis))
            x = ops.where(ops.equal(rows, columns), x, 0)
    return x


def _spelled_out(equation: str, operands: Sequence[Value]) -> tuple[list[str], str]:
    """The letters of each operand and of the result."""
    require(_EQUATION.fullmatch(equation), f"{equation!r} is not an equation")
    inputs, arrow, output = equation.partition("->")
    terms = inputs.split(",")
    require(len(terms) == len(operands), f"{equation!r} is for {len(terms)} operands")
    if not arrow:
        once = [x for x in inputs if x.isalpha() and inputs.count(x) == 1]
        output = "..." + "".join(sorted(once))
    covered = [
        max(x.ndim - len(term) + len("..."), 0) if "..." in term else 0
        for x, term in zip(operands, terms, strict=True)
    ]
    spare = "".join(x for x in string.ascii_letters if x not in equation)
    require(max(covered) <= len(spare), "it has more axes than there are letters")
    spare = spare[: max(covered)]
    terms = [
        term.replace("...", spare[len(spare) - count :])
        for term, count in zip(terms, covered, strict=True)
    ]
    output = output.replace("...", spare)
    is_labelled = set(output) <= set("".join(terms))
    require(is_labelled, f"the result in {equation!r} has a letter of its own")
    return terms, output
