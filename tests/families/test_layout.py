import numpy as np

from tests.families.cases import fixed, normal, strings, tf_op
from tests.families.routes import table

CASES = [
    tf_op("Reverse", normal(2, 3, 4), fixed([True, False, True])),
    tf_op("Reverse", normal(2, 3), np.array([False, True])),
    tf_op("ReverseV2", normal(2, 3, 4), fixed([-1, 0], "int32")),
    tf_op("ReverseV2", normal(2, 0), fixed([1], "int64")),
    tf_op("ReverseV2", strings(["a", "b"]), fixed([0], "int32")),
    tf_op("ReverseV2", normal(2, 3, 4), np.array([2, -3], "int32")),
    tf_op("ReverseV2", normal(2, 3), np.array([2], "int32")).but(fails=True),
]

test_case = table(CASES)
