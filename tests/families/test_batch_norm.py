import numpy as np

from tests.families.cases import (
    fixed,
    floats,
    normal,
    onnx_op,
    tf_graph,
    tf_op,
    uniform,
)
from tests.families.routes import table

IMAGE = normal(2, 3, 4, 3) * 2 + 5
SCALE, OFFSET, MEAN, VARIANCE = normal(3), normal(3), normal(3), uniform(3, low=0.2)
KNOWN, NOTHING = (fixed(MEAN), fixed(VARIANCE)), fixed(floats())


def fused(op, x, statistics=KNOWN, **attributes):
    """The last outputs are scratch space, and the middle ones pass no gradient."""
    case = tf_op(op, x, SCALE, OFFSET, *statistics, **attributes)
    kept = tf_graph(op, lambda *tensors: case.build(*tensors)[:3], *case.inputs)
    return kept.but(skip="differences", atol=1e-4)


def global_normalization(is_scaled):
    """The op has been removed, so it can only be imported from an old graph."""

    def build(*tensors):
        import tensorflow as tf

        with tf.Graph().as_default() as old:
            names = [tf.compat.v1.placeholder("float32").op.name for _ in tensors]
        graph = old.as_graph_def()
        graph.versions.producer = 8
        node = graph.node.add(name="y", op=OLD_OP, input=names)
        node.attr["T"].type = tf.float32.as_datatype_enum
        node.attr["variance_epsilon"].f = 0.01
        node.attr["scale_after_normalization"].b = is_scaled
        return tf.import_graph_def(
            graph, dict(zip(names, tensors, strict=True)), ["y:0"]
        )

    return tf_graph(OLD_OP, build, IMAGE, MEAN, VARIANCE, OFFSET, SCALE)


OLD_OP = "BatchNormWithGlobalNormalization"
STATISTICS = SCALE, OFFSET, MEAN, VARIANCE

CASES = [
    fused("FusedBatchNorm", IMAGE, is_training=False),
    fused("FusedBatchNorm", IMAGE, (NOTHING, NOTHING)),
    fused("FusedBatchNormV2", IMAGE.astype("float16"), is_training=False, epsilon=0.1),
    fused("FusedBatchNormV3", IMAGE, is_training=False, data_format="NCHW"),
    fused("FusedBatchNormV3", IMAGE, exponential_avg_factor=0.25, data_format="NCHW"),
    fused("FusedBatchNormV3", IMAGE[None], (NOTHING, NOTHING), data_format="NDHWC"),
    global_normalization(True),
    global_normalization(False),
    onnx_op("BatchNormalization", IMAGE, *STATISTICS, epsilon=0.1),
    onnx_op("BatchNormalization", IMAGE[..., 0, 0], *map(fixed, STATISTICS), opset=9),
    onnx_op("BatchNormalization", IMAGE[..., 0], *STATISTICS, momentum=0.5, opset=7),
    onnx_op("BatchNormalization", IMAGE[..., 0], *uniform(4, 3, 4), spatial=0, opset=7),
    onnx_op("BatchNormalization", *(np.float16(x) for x in (IMAGE, *STATISTICS))),
    onnx_op(
        "BatchNormalization",
        IMAGE,
        *STATISTICS,
        training_mode=1,
        momentum=0.7,
        outputs=3,
    ),
]

test_case = table(CASES)
