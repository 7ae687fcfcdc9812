import numpy as np

from tests.families.cases import fixed, floats, normal, tf_op, uniform
from tests.families.routes import table

TIES = floats(
    [0, 0, 0], [0.5, 0.5, 0.5], [0.7, 0.7, 0.2], [0.1, 0.6, 0.6], [0.9, 0.3, 0.3]
)
BOXES = floats(
    [[0.1, 0.2, 0.8, 0.9], [-0.5, 0.4, 0.6, 1.5], [0.9, 0.1, 0.2, 0.5]],
    [[0.5, 0.5, 0.5, 0.5], [1.4, 1.4, 2, 2], [-0.1, 0, 1, 0.5]],
)

CASES = [
    tf_op("RGBToHSV", uniform(2, 4, 3)),
    tf_op("RGBToHSV", uniform(3, dtype="float64")),
    tf_op("RGBToHSV", uniform(4, 3, dtype="float16")),
    # At gray pixels the hue jumps, and TensorFlow's gradient follows no one rule.
    tf_op("RGBToHSV", TIES).but(skip="gradient"),
    tf_op("RGBToHSV", TIES[2:]),
    tf_op("RGBToHSV", normal(9, 3)).but(skip="gradient"),  # TensorFlow's assumes x > 0.
    tf_op("RGBToHSV", uniform(0, 3)),
    tf_op("HSVToRGB", uniform(9, 3, low=-0.3, high=1.3)),
    tf_op("AdjustHue", normal(3, 4, 3), np.float32(-0.3)),
    tf_op("AdjustHue", TIES[None], fixed(0.9, "float32")).but(skip="gradient"),
    tf_op("AdjustSaturation", uniform(2, 3, 4, 3), np.float32(1.7)),
    tf_op("AdjustSaturation", normal(3, 4, 3), fixed(0.4, "float32")),
    tf_op("AdjustContrastv2", normal(2, 3, 4, 2), np.float32(1.5)),
    tf_op("AdjustContrastv2", normal(3, 0, 2), fixed(-2, "float32")),
    tf_op("DrawBoundingBoxesV2", normal(2, 7, 6, 3), fixed(BOXES), uniform(2, 4)),
    tf_op("DrawBoundingBoxesV2", normal(2, 7, 6, 1), fixed(BOXES), uniform(0, 4)),
    tf_op("DrawBoundingBoxes", normal(2, 5, 6, 4, dtype="float16"), BOXES),
]

test_case = table(CASES)
