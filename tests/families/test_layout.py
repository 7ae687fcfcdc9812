import numpy as np

from tests.families.cases import fixed, i32, i64, ints, normal, onnx_op, strings, tf_op
from tests.families.routes import table

X = normal(2, 3, 4)

CASES = [
    tf_op("Reverse", X, fixed([True, False, True])),
    tf_op("Reverse", normal(2, 3), np.array([False, True])),
    tf_op("ReverseV2", X, fixed([-1, 0], "int32")),
    tf_op("ReverseV2", normal(2, 0), fixed([1], "int64")),
    tf_op("ReverseV2", strings(["a", "b"]), fixed([0], "int32")),
    tf_op("ReverseV2", X, i32(2, -3)),
    tf_op("ReverseV2", normal(2, 3), i32(2)).but(fails=True),
    tf_op("ReverseSequence", X, i64(0, 2, 1, 2), seq_dim=0, batch_dim=2),
    tf_op("ReverseSequence", X, i32(3, 2), seq_dim=1),
    tf_op("ReverseSequence", X, i32(4, 2), seq_dim=1).but(fails=True),
    tf_op("ReverseSequence", X, i32(-1, 2), seq_dim=1).but(fails=True),
    onnx_op("ReverseSequence", X, i64(1, 2, 2)),
    tf_op("Roll", X, fixed([1, -6, 1], "int32"), fixed([1, -1, 1], "int32")),
    tf_op("Roll", X, np.int64(5), np.int32(-2)),
    tf_op("Roll", normal(0, 2), i32(1), fixed([0], "int32")),
    tf_op("Transpose", X, fixed([2, 0, 1], "int32")),
    tf_op("Transpose", X, i64(1, 2, 0)),
    tf_op("Transpose", X, i64(1, 1, 0)).but(fails=True),
    tf_op("ConjugateTranspose", normal(2, 3, dtype="complex64"), fixed([1, 0])).but(
        refused="to_onnx"
    ),
    onnx_op("Transpose", X),
    onnx_op("Transpose", X, perm=[0, 2, 1], opset=7),
    tf_op("InvertPermutation", i32(2, 0, 1)),
    tf_op("InvertPermutation", i32(0, 0, 1)).but(fails=True),
    tf_op("Concat", fixed(1, "int32"), [X, normal(2, 1, 4)]),
    tf_op("ConcatV2", [X, normal(2, 3, 0), X], fixed(-1, "int32")),
    tf_op("ConcatV2", [X, X], np.int32(-2)),
    tf_op("ConcatV2", [X, normal(2, 1, 4)], np.int32(1)),
    onnx_op("Concat", strings(["a"]), strings(["b", ""]), axis=-1),
    tf_op("ParallelConcat", [normal(1, 2), normal(1, 2)], shape=[2, 2]),
    tf_op("Pack", [X, X], axis=-2),
    tf_op("Pack", [ints()]),
    tf_op("Unpack", X, num=3, axis=-2),
    tf_op("Split", fixed(-1, "int32"), X, num_split=2),
    tf_op("Split", np.int32(2), X, num_split=2),
    tf_op("Split", np.int32(1), X, num_split=2).but(fails=True),
    tf_op("SplitV", X, fixed([1, -1, 0]), fixed(2, "int32"), num_split=3),
    tf_op("SplitV", X, i32(-1, 1), np.int32(1), num_split=2),
    tf_op("SplitV", X, fixed([1, 3]), np.int32(2), num_split=2),
    tf_op("SplitV", X, i32(1, 1), fixed(1, "int32"), num_split=2).but(fails=True),
    onnx_op("Split", X, opset=11, outputs=2),
    onnx_op("Split", X, opset=11, outputs=2, axis=-1, split=[1, 3]),
    onnx_op("Split", X, i64(0, 3), opset=13, outputs=2, axis=1),
    onnx_op("Split", X, outputs=2, axis=1, num_outputs=2),
    tf_op("Tile", X, i32(1, 2, 3)),
    tf_op("Tile", strings(["a"]), fixed([0])),
    onnx_op("Tile", X, i64(2, 1, 1), opset=7),
]

test_case = table(CASES)
