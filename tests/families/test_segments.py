import numpy as np

from tests.families.cases import fixed, floats, i32, i64, ints, normal, strings, tf_op
from tests.families.routes import table

X, SORTED, UNSORTED = normal(5, 2), i32(1, 1, 1, 3, 3), i64(3, -1, 0, 3, 0)
TIES = floats([1, 0], [1, 2], [0, 2], [-3, 0], [-3, 4])
EXTREMES = floats(-np.inf, 1, 2, np.inf, 5)
KINDS = "Sum", "Prod", "Max", "Min"

CASES = [
    *(tf_op(f"Segment{kind}", TIES, SORTED) for kind in (*KINDS, "Mean")),
    tf_op("SegmentMean", ints(5, 2), SORTED),
    tf_op("SegmentMax", EXTREMES, i32(0, 2, 2, 3, 3)),
    tf_op("SegmentSum", normal(0, 2), i32()),
    tf_op("SegmentSum", X, SORTED[::-1]).but(fails=True),
    tf_op("SegmentSum", X, SORTED - 2).but(fails=True),
    *(
        tf_op(f"UnsortedSegment{k}", TIES, i32(2, -1, 0, 1, 0), np.int32(3))
        for k in KINDS
    ),
    tf_op("UnsortedSegmentProd", X, UNSORTED, fixed(5)),
    tf_op("UnsortedSegmentMin", EXTREMES, i32(0, 2, 2, 3, 4), fixed(5)),
    tf_op("UnsortedSegmentMax", ints(5, 2), ints(5, 2, low=-1, high=2), fixed(3)),
    tf_op("UnsortedSegmentMax", X.astype("float16"), UNSORTED, fixed(4)),
    tf_op("UnsortedSegmentSum", X, np.int32(1), fixed(2)),
    tf_op("UnsortedSegmentSum", X, UNSORTED, fixed(3)).but(fails=True),
    *(
        tf_op(f"SparseSegment{kind}{suffix}", X, i32(4, 0, 0, 2, 1), SORTED, *count)
        for kind in ("Sum", "Mean", "SqrtN")
        for suffix, count in [("", []), ("WithNumSegments", [np.int32(6)])]
    ),
    tf_op("SparseSegmentSum", X, i32(5), i32(0)).but(fails=True),
    tf_op("DynamicPartition", X, SORTED, num_partitions=4),
    tf_op("DynamicPartition", strings([["a", "b"]]), i32([1, 0]), num_partitions=2),
    tf_op("DynamicPartition", X, SORTED, num_partitions=3).but(fails=True),
    tf_op("DynamicStitch", [np.int32(2), i32([0], [1])], [normal(2), normal(2, 1, 2)]),
    tf_op("DynamicStitch", [i32(0, 1), i32(1)], [ints(2), ints(1)]),
    tf_op("ParallelDynamicStitch", [i32(2, 0), i32(1)], [normal(2), normal(1)]),
]

test_case = table(CASES)
