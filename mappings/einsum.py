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
        first, *others = (ops.ensure_shape(x, [-1] * len(term)) for x, term in pairs)
        if not others:
            return einsum(first, equation=f"{terms[0]}->{output}")
        left = terms[0]
        for i, other in enumerate(others, 1):
            later = "".join(terms[i + 1 :]) + output
            kept = "".join(x for x in dict.fromkeys(left + terms[i]) if x in later)
            kept = kept if i < len(others) else output
            first = einsum(first, other, equation=f"{left},{terms[i]}->{kept}")
            left = kept
        return first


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
    is_valid = len(set(output)) == len(output) and set(output) <= set("".join(terms))
    require(is_valid, f"the result in {equation!r} has a new or repeated letter")
    return terms, output
