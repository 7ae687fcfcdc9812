import numpy as np
import pytest

from tests.families.cases import fixed, floats, normal, onnx_op, tf_op, uniform
from tests.families.routes import assert_runs, load, table


def settings(limit, *thresholds, dtype="float32"):
    return fixed(limit, "int32"), *(fixed(x, dtype) for x in thresholds)


def boxes(*shape, dtype="float32"):
    return uniform(*shape, 4, low=-0.1, high=1.1, dtype=dtype)


FED = np.int32(6), np.float32(0.3), np.float32(-0.2)
SAME = floats([0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0.5])

CASES = [
    tf_op("NonMaxSuppression", boxes(20), normal(20), *settings(9), iou_threshold=0.2),
    tf_op("NonMaxSuppression", boxes(0), normal(0), *settings(9)),
    tf_op("NonMaxSuppressionV2", SAME, floats(1, 1, 1, 1, 1), *settings(9, 0.5)),
    tf_op("NonMaxSuppressionV3", boxes(20), normal(20), *FED),
    tf_op("NonMaxSuppressionV3", SAME, floats(1, 2, 3, 2, 4), *settings(9, 1, 2)),
    tf_op("NonMaxSuppressionV3", boxes(4), normal(4), *settings(0, 0.5, 0)),
    tf_op(
        "NonMaxSuppressionV3",
        boxes(20, dtype="float16"),
        normal(20, dtype="float16"),
        *FED,
    ),
    tf_op("NonMaxSuppressionV3", boxes(4), normal(4), *settings(2, 1.5, 0)).but(
        fails=True
    ),
    tf_op("NonMaxSuppressionV3", boxes(4), normal(4), *settings(-1, 0.5, 0)).but(
        fails=True
    ),
    tf_op(
        "NonMaxSuppressionV4", boxes(6), normal(6), *FED, pad_to_max_output_size=True
    ),
    tf_op("NonMaxSuppressionV5", boxes(20), normal(20), *settings(9, 0.3, -1, 0)),
    tf_op(
        "NonMaxSuppressionV5", boxes(20), normal(20), *settings(20, 1, -np.inf, 0.05)
    ),
    tf_op(
        "NonMaxSuppressionV5",
        boxes(0),
        normal(0),
        *settings(2, 1, 0, 0.5),
        pad_to_max_output_size=True,
    ),
    tf_op(
        "NonMaxSuppressionWithOverlaps",
        uniform(12, 12),
        normal(12),
        *settings(9, 0.7, -1),
    ),
    onnx_op(
        "NonMaxSuppression",
        boxes(2, 12),
        normal(2, 3, 12),
        fixed([4]),
        fixed([0.2], "float32"),
    ),
    onnx_op(
        "NonMaxSuppression",
        uniform(1, 12, 4),
        normal(1, 1, 12),
        np.array([9]),
        floats(0.3),
        floats(0),
        center_point_box=1,
    ),
    onnx_op("NonMaxSuppression", boxes(1, 5), normal(1, 2, 5), fixed([3]), opset=10),
    onnx_op("NonMaxSuppression", boxes(1, 5), normal(1, 2, 5)),
    tf_op(
        "CombinedNonMaxSuppression",
        boxes(2, 9, 1),
        normal(2, 9, 3),
        fixed(3, "int32"),
        *settings(5, 0.3, 0),
    ),
    tf_op(
        "CombinedNonMaxSuppression",
        boxes(2, 4, 3),
        normal(2, 4, 3),
        np.int32(2),
        np.int32(20),
        *FED[1:],
        pad_per_class=True,
        clip_boxes=False,
    ),
    onnx_op("NonMaxSuppression", boxes(1, 5), normal(1, 2, 6), fixed([3])).but(
        fails=True
    ),
]

test_case = table(CASES)


@pytest.mark.parametrize(
    "case",
    [
        tf_op("NonMaxSuppressionV2", boxes(700), normal(700), *settings(600, 0.6)),
        tf_op(
            "NonMaxSuppressionV2",
            SAME,
            floats(np.nan, 1, -np.inf, np.inf, 0),
            *settings(9, 0),
        ),
        tf_op(
            "NonMaxSuppressionV5", boxes(20), uniform(20), *settings(15, 0.3, 0.2, 0.1)
        ),
        tf_op("NonMaxSuppressionV5", boxes(9), normal(9), *FED, np.float32(0)),
        tf_op(
            "CombinedNonMaxSuppression",
            boxes(1, 2, 1),
            normal(1, 2, 2),
            fixed(3, "int32"),
            *settings(9, 0.5, -9),
        ),
    ],
)
def test_long_lists_and_unusual_scores(case):
    assert_runs(case, load(case))
