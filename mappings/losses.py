"""Cross entropy and negative log likelihood."""

from __future__ import annotations

from converter import ops
from converter.ir import Value
from converter.ir.dtypes import INT64
from converter.mapper import Mapper, OnnxNode, formula
from converter.ops.activations import log_softmax, softmax, widened
from converter.ops.losses import softmax_cross_entropy


def _picked(scores: Value, labels: Value) -> Value:
    """From each row along the last axis, the element that its label names."""
    labels = ops.ensure_shape(ops.cast(labels, INT64), ops.shape(scores)[:-1])
    count = ops.size(labels)
    rows = ops.reshape(scores, [count, ops.dim(scores, -1)])
    places = ops.stack([ops.arange(0, count), ops.reshape(labels, [count])], 1)
    return ops.reshape(ops.gather_nd(rows, places, wraps=False), ops.shape(labels))


def _dense_cross_entropy(logits: Value, labels: Value) -> list[Value]:
    sizes = ops.broadcast_shape(ops.shape(logits), ops.shape(labels))
    logits = ops.ensure_shape(ops.broadcast_to(logits, sizes), [-1, -1])
    return [softmax_cross_entropy(logits, labels), softmax(logits) - labels]


def _sparse_cross_entropy(logits: Value, labels: Value) -> list[Value]:
    classes = ops.arange(0, ops.dim(logits, 1))
    is_label = ops.equal(ops.cast(labels, INT64)[:, None], classes)
    slopes = softmax(logits) - ops.cast(is_label, logits.dtype)
    return [-_picked(log_softmax(logits), labels), slopes]


formula(_dense_cross_entropy, tensorflow="SoftmaxCrossEntropyWithLogits")
formula(_sparse_cross_entropy, tensorflow="SparseSoftmaxCrossEntropyWithLogits")


class LikelihoodLoss(Mapper):
    onnx_names = ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")

    def init_from_onnx(self, node: OnnxNode) -> None:
        self.takes_logits = node.op == "SoftmaxCrossEntropyLoss"
        self.ignored = node.get("ignore_index")
        kinds = {kind: kind for kind in ("none", "sum", "mean")}
        self.reduction = node.choice("reduction", kinds)

    def build(
        self, scores: Value, labels: Value, weights: Value | None = None
    ) -> list[Value]:
        logs = log_softmax(scores, 1) if self.takes_logits else scores
        labels = ops.cast(labels, INT64)
        counts = ops.full(ops.shape(labels), True)
        if self.ignored is not None:
            counts = ops.not_equal(labels, self.ignored)
            labels = ops.where(counts, labels, 0)
        losses = -widened(_picked(ops.move_axis(logs, 1, -1), labels))
        shares = ops.cast(counts, losses.dtype)
        if weights is not None:
            shares *= widened(ops.gather(weights, labels, wraps=False))
        loss = ops.where(counts, losses * shares, 0)
        if self.reduction != "none":
            loss = ops.reduce_sum(loss)
        if self.reduction == "mean":
            loss /= ops.reduce_sum(shares)
        return [ops.cast(loss, scores.dtype), logs]
