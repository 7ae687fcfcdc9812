import numpy as np

from tests.families.cases import fixed, ints, normal, onnx_op, tf_graph, tf_op, uniform
from tests.families.routes import table

DENSE, SPARSE = "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"
SHARES = uniform(3, 4)
SCORES, LABELS = normal(2, 4, 3), ints(2, 3, low=0, high=4, dtype="int64")
WEIGHTS = uniform(4, low=0.5)


def loss_alone(logits, labels):
    return tf_op(DENSE).build(logits, labels)[0]


CASES = [
    tf_op(DENSE, normal(3, 4), fixed(np.eye(4)[:3], "float32")),
    # TensorFlow's gradient takes labels to sum to 1, and these do not.
    tf_graph(DENSE, loss_alone, normal(3, 4), SHARES).but(skip="differences"),
    tf_op(DENSE, normal(3, 4), fixed(SHARES[:1] / SHARES[0].sum())),
    tf_op(SPARSE, normal(3, 4) * 20, np.int32([0, 3, 1])),
    tf_op(SPARSE, normal(0, 4), np.int64([])),
    *(tf_op(SPARSE, normal(1, 4), np.int32([i])).but(fails=True) for i in (-1, 4)),
    onnx_op("NegativeLogLikelihoodLoss", SCORES, LABELS, opset=12),
    onnx_op("NegativeLogLikelihoodLoss", SCORES, LABELS, WEIGHTS, reduction="none"),
    onnx_op("NegativeLogLikelihoodLoss", SCORES, LABELS - 1, WEIGHTS, ignore_index=-1),
    onnx_op("SoftmaxCrossEntropyLoss", SCORES, LABELS, reduction="sum", outputs=2),
    onnx_op("SoftmaxCrossEntropyLoss", SCORES, LABELS, WEIGHTS, ignore_index=2),
    onnx_op("SoftmaxCrossEntropyLoss", normal(2, 4), np.int32([3, 0])),
    onnx_op("SoftmaxCrossEntropyLoss", SCORES, LABELS + 4).but(fails=True),
]
test_case = table(CASES)
