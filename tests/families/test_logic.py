import numpy as np

from tests.families.cases import SPECIAL, floats, ints, normal, onnx_op, strings, tf_op
from tests.families.routes import table

PAIRS = SPECIAL[:, None], SPECIAL
TRUTHS = np.array([[False], [True]]), np.array([False, True])
ROWS = np.array([True, False, True])

CASES = [
    *(
        tf_op(op, *PAIRS)
        for op in ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")
    ),
    *(
        onnx_op(op, ints(5, 1, low=7), ints(5, low=7))
        for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    ),
    tf_op("Equal", strings(["a", "b"]), strings("a")),
    tf_op("NotEqual", ints(2), ints(3), incompatible_shape_error=False),
    tf_op("Equal", ints(2, 1), ints(3), incompatible_shape_error=False),
    tf_op("ApproximateEqual", floats(1, 1, 1), floats(1, 1.4, 1.5), tolerance=0.5),
    *(tf_op(op, *TRUTHS) for op in ("LogicalAnd", "LogicalOr")),
    *(onnx_op(op, *TRUTHS) for op in ("And", "Or", "Xor")),
    tf_op("LogicalNot", ROWS),
    onnx_op("Not", ROWS),
    *(tf_op(op, SPECIAL) for op in ("IsNan", "IsInf", "IsFinite")),
    onnx_op("IsNaN", SPECIAL),
    onnx_op("IsInf", SPECIAL, detect_negative=0),
    onnx_op("IsInf", SPECIAL, detect_positive=0),
    *(tf_op(op, ROWS, normal(3, 3), normal(3, 3)) for op in ("Select", "SelectV2")),
    tf_op("Select", np.True_, normal(2, 3), normal(2, 3)),
    tf_op("Select", normal(2, 3) > 0, ints(2, 3), ints(2, 3)),
    onnx_op("Where", ROWS, normal(2, 1), normal()),
    tf_op("CheckNumerics", normal(3), message="logits"),
    tf_op("CheckNumericsV2", normal(3), message="logits"),
    tf_op("CheckNumericsV2", floats(1, np.inf), message="logits").but(fails=True),
    *(
        tf_op("ToBool", x)
        for x in (np.float32(0), strings("a"), np.zeros(1, "int32"), normal(2, 0))
    ),
]

test_case = table(CASES)
