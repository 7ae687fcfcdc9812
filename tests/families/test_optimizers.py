"""ONNX Runtime lacks these ops, so the results are worked out from their formulas."""

import numpy as np

from tests.families.cases import fixed, floats, onnx_op
from tests.families.routes import table


def step(op, time, tensors, expect, **attributes):
    """A step at rate 0.5. The weight decay makes each gradient 3 and -3."""
    inputs = [floats(2, -2), floats(2, -2), *tensors]
    case = onnx_op(
        f"ai.onnx.preview.training.{op}",
        fixed(0.5, "float32"),
        np.int64(time),
        *inputs,
        outputs=len(expect),
        norm_coefficient=0.5,
        **attributes,
    )
    return case.but(expect=[floats(*row) for row in expect])


MOMENTUM = {"alpha": 0.5, "beta": 2.0}
VELOCITY = [floats(4, 4)]

CASES = [
    step(
        "Adagrad",
        2,
        [floats(7, 16)],
        [(1.85, -1.875), (16, 25)],
        decay_factor=0.5,
        epsilon=1.0,
    ),
    step(
        "Adam",
        1,
        [floats(1, 1), floats(9, 9)],
        [(5 / 6, -11 / 12), (2, -1), (9, 9)],
        alpha=0.5,
        beta=0.75,
        epsilon=0.0,
        norm_coefficient_post=0.5,
    ),
    step("Momentum", 0, VELOCITY, [(-0.5, -1.5), (5, -1)], mode="standard", **MOMENTUM),
    step("Momentum", 1, VELOCITY, [(-1.5, 0.5), (8, -4)], mode="nesterov", **MOMENTUM),
]

test_case = table(CASES)
