import onnx
import pytest
import tensorflow as tf

from tests.families.cases import fixed, i32, normal, onnx_op, tf_graph, tf_op
from tests.families.routes import load, table

DEEP, WIDE = normal(2, 1, 3, 8), normal(2, 4, 6, 2)
DEEP_FIRST, WIDE_FIRST = DEEP.transpose(0, 3, 1, 2), WIDE.transpose(0, 3, 1, 2)
TO_DEPTH = onnx_op("SpaceToDepth", WIDE_FIRST, blocksize=2)
TO_SPACE = onnx_op("DepthToSpace", DEEP_FIRST, blocksize=2, opset=7)


def channels_first(like):
    """TensorFlow has no CPU kernel for this layout, in which the op is ONNX's."""
    case = tf_op(like.label, *like.inputs, block_size=2, data_format="NCHW")
    return case.but(expect=like.expected)


def dilated(x, filters, padding, rates):
    def convolve(x, filters):
        return tf.nn.with_space_to_batch(
            x,
            rates,
            padding,
            lambda x, *_, **__: tf.nn.convolution(x, filters, padding="VALID"),
            filters.shape,
        )

    return tf_graph("dilated", convolve, x, fixed(filters))


DILATED = [
    dilated(normal(2, 5, 7, 2), normal(3, 2, 2, 3), "SAME", [2, 3]),
    dilated(normal(1, 8, 2), normal(2, 2, 3), "VALID", [3]),
]

CASES = [
    *DILATED,
    tf_op("SpaceToDepth", WIDE, block_size=2),
    tf_op("DepthToSpace", DEEP, block_size=2),
    TO_DEPTH,
    TO_SPACE,
    channels_first(TO_DEPTH),
    channels_first(TO_SPACE),
    onnx_op("DepthToSpace", DEEP_FIRST, blocksize=2, mode="CRD"),
    onnx_op("SpaceToDepth", DEEP_FIRST, blocksize=2).but(fails=True),
    tf_op("SpaceToBatch", DEEP, fixed([[1, 0], [1, 2]]), block_size=2),
    tf_op("SpaceToBatchND", WIDE, fixed([3]), i32([1, 1])),
    tf_op("SpaceToBatchND", WIDE, i32(2, 3, 1), fixed([[0, 0], [2, 1], [0, 1]])),
    tf_op("SpaceToBatchND", WIDE, i32(3), i32([0, 1])).but(fails=True),
    tf_op("BatchToSpace", normal(8, 2, 3, 1), fixed([[1, 0], [0, 2]]), block_size=2),
    tf_op("BatchToSpaceND", normal(6, 2, 3), fixed([3, 2]), i32([1, 2], [0, 0])),
    tf_op("BatchToSpaceND", WIDE, i32(2), fixed([[0, 1]])),
    tf_op("BatchToSpaceND", WIDE, fixed([2]), i32([5, 4])).but(fails=True),
]

test_case = table(CASES)


@pytest.mark.parametrize("case", DILATED)
def test_a_dilated_convolution_is_written_as_one(case, tmp_path):
    assert "BatchToSpaceND" in case.ops
    load(case).save(tmp_path / "model.onnx")
    written = {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    assert written <= {"Conv", "Transpose", "Unsqueeze", "Squeeze"}
