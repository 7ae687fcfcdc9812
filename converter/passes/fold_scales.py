"""Fold the per-channel scales and shifts that follow a product into its weights.

This is what removes a batch normalisation: `(conv(x, w) + b) * s + t` becomes
`conv(x, w * s) + (b * s + t)`.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from converter import ops
from converter.ir import Array, Graph, Node, Value, constant, rewrite
from converter.ir.dtypes import FLOAT32, FLOAT64
from converter.ops.convolution import conv, conv_transpose

_Readers = dict[Value, list[Node | None]]


@dataclass
class _Chain:
    """Nodes that together turn a product y into `y * scale + shift`."""

    scale: Array
    shift: Array
    nodes: list[Node] = field(default_factory=list)
    shift_name: str | None = None


def fold_scales(graph: Graph) -> Graph:
    products = [node for node in graph.walk() if _has_fixed_weights(node)]
    readers = graph.readers() if products else {}
    chains = {node: chain for node in products if (chain := _follow(node, readers))}
    if not chains:
        return graph
    absorbed = {node for chain in chains.values() for node in chain.nodes}

    def rule(node: Node, operands: list[Value]) -> list[Value] | None:
        if node in absorbed:
            return [operands[node.inputs[0].constant is not None]]
        if (chain := chains.get(node)) is None:
            return None
        weights, dtype = operands[1], operands[1].dtype
        if (chain.scale != 1).any():
            scaled = _scaled_weights(node, chain.scale.astype(dtype))
            operands[1] = constant(scaled, name=weights.name)
        (y,) = node.primitive.bind(*operands, **node.attributes)
        shift = constant(chain.shift, dtype, chain.shift_name)
        return [y + shift if chain.shift.any() else y]

    return rewrite(graph, rule)


def channel_vector(operand: Value, y: Value) -> Array | None:
    """A constant as one number a channel, if it broadcasts to y along the last axis."""
    array, channels = operand.constant, y.shape[-1] if y.shape else None
    if array is None or not isinstance(channels, int) or array.ndim > y.ndim:
        return None
    fits = array.size == 1 or array.size == array.shape[-1] == channels
    return np.broadcast_to(array.reshape(-1), channels) if fits else None


def _has_fixed_weights(node: Node) -> bool:
    if node.primitive not in (conv, conv_transpose, ops.matmul):
        return False
    weights = node.inputs[1]
    return weights.constant is not None and weights.dtype in (FLOAT32, FLOAT64)


def _follow(product: Node, readers: _Readers) -> _Chain | None:
    """The longest chain after a product, unless that is no more than a bias."""
    weights, (y,) = product.inputs[1], product.outputs
    if not y.shape or not isinstance(channels := y.shape[-1], int):
        return None
    chain = _Chain(np.ones(channels), np.zeros(channels))
    # Scaling weights that others read too would add a copy of them.
    may_scale = len(readers[weights]) == 1
    while len(readers.get(y, ())) == 1 and (node := readers[y][0]):
        if not _extend(chain, node, y, may_scale):
            break
        (y,) = node.outputs
    if product.primitive is ops.matmul and len(set(chain.scale)) < 2:
        return None  # This is plain arithmetic, whose rounding is best left as it is.
    return chain if len(chain.nodes) > 1 or (chain.scale != 1).any() else None


def _extend(chain: _Chain, node: Node, y: Value, may_scale: bool) -> bool:
    if node.primitive not in (ops.add, ops.subtract, ops.multiply, ops.divide):
        return False
    is_first = node.inputs[0] is y
    other = node.inputs[is_first]
    if (vector := channel_vector(other, y)) is None:
        return False
    scale, shift = chain.scale, chain.shift
    with np.errstate(all="ignore"):
        if node.primitive is ops.add:
            shift = shift + vector
        elif node.primitive is ops.subtract and is_first:
            shift = shift - vector
        elif node.primitive is ops.multiply and may_scale:
            scale, shift = scale * vector, shift * vector
        elif node.primitive is ops.divide and is_first and may_scale:
            scale, shift = scale / vector, shift / vector
        else:
            return False
    # Far beyond a model's usual range, a scaled weight could overflow.
    if not (abs(np.concatenate([scale, shift])) < 1e15).all():
        return False
    chain.scale, chain.shift = scale, shift
    chain.shift_name = chain.shift_name or (other.name if shift.any() else None)
    chain.nodes.append(node)
    return True


def _scaled_weights(product: Node, scale: Array) -> Array:
    weights = product.inputs[1].constant
    assert weights is not None
    if product.primitive is conv_transpose:
        by_group = scale.reshape(product.attributes["groups"], -1).T
        scale = by_group.repeat(weights.shape[-1] // by_group.shape[1], 1)
    elif product.attributes.get("transpose_b"):
        scale = scale[:, None]
    scaled: Array = weights * scale
    return scaled
