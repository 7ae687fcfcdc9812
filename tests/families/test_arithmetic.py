import numpy as np

from tests.families.cases import SPECIAL, fixed, ints, normal, onnx_op, tf_op
from tests.families.routes import table

CASES = [
    tf_op("Atan2", normal(3, 1), normal(4)),
    tf_op("Atan2", SPECIAL[:, None], SPECIAL),
    *(tf_op(op, normal(2, 3), normal(3)) for op in ("Mod", "TruncateMod", "FloorMod")),
    *(tf_op(op, ints(8), fixed(-3, "int32")) for op in ("Mod", "FloorMod")),
    tf_op("Mod", ints(2), np.zeros(2, "int32")).but(fails=True),
    onnx_op("Mod", normal(2, 3), normal(), opset=13, fmod=1),
    *(onnx_op("Mod", ints(8), ints(8, high=0), fmod=flag) for flag in (0, 1)),
    *(
        tf_op("BiasAdd", normal(*[3] * rank), normal(3), data_format=layout)
        for rank in range(2, 6)
        for layout in ("NHWC", "NCHW")
    ),
    tf_op("BiasAddV1", normal(2, 3), normal(3)),
]

test_case = table(CASES)
