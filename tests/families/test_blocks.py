from tests.families.cases import fixed, i32, normal, onnx_op, tf_op
from tests.families.routes import table

DEEP, WIDE = normal(2, 1, 3, 8), normal(2, 4, 6, 2)
DEEP_FIRST, WIDE_FIRST = DEEP.transpose(0, 3, 1, 2), WIDE.transpose(0, 3, 1, 2)
TO_DEPTH = onnx_op("SpaceToDepth", WIDE_FIRST, blocksize=2)
TO_SPACE = onnx_op("DepthToSpace", DEEP_FIRST, blocksize=2, opset=7)


def channels_first(like):
    """TensorFlow has no CPU kernel for this layout, in which the op is ONNX's."""
    case = tf_op(like.label, *like.inputs, block_size=2, data_format="NCHW")
    return case.but(expect=like.expected)


CASES = [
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
