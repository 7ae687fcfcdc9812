import numpy as np

from tests.families.cases import fixed, i32, i64, ints, normal, strings, tf_op
from tests.families.routes import table

INDICES, VALUES, SIZES = i64([0, 1], [2, 0], [2, 2]), normal(3), i64(4, 3)
SPARSE, SHUFFLED = (INDICES, VALUES, SIZES), (INDICES[[2, 0, 1]], VALUES, SIZES)
NOTHING = np.zeros((0, 2), "int64"), normal(0), SIZES
SETS = INDICES, i32(1, 2, 2), SIZES
A, B = ints(4, 5, low=-2, high=3), ints(4, 2, low=-2, high=3)

CASES = [
    tf_op("SparseToDense", INDICES, SIZES, VALUES, normal()),
    tf_op(
        "SparseToDense",
        i32(2, 0),
        i32(3),
        strings("a"),
        strings(""),
        validate_indices=False,
    ),
    tf_op("SparseToDense", np.int32(1), fixed([3], "int32"), ints(), ints()),
    tf_op("SparseToDense", i32(2, 0), i32(3), ints(), ints()).but(fails=True),
    tf_op("SparseReshape", INDICES, SIZES, i64(2, -1, 2)),
    tf_op("SparseReshape", NOTHING[0], i64(0, 3), fixed([-1])),
    tf_op("SparseReshape", INDICES, SIZES, i64(5, -1)).but(fails=True),
    tf_op("SparseFillEmptyRows", *SHUFFLED, normal()),
    tf_op("SparseFillEmptyRows", *NOTHING, normal()),
    tf_op("SparseFillEmptyRows", INDICES, VALUES, i64(2, 3), normal()).but(fails=True),
    tf_op("RaggedFillEmptyRows", i64(0, 2, 2), VALUES, np.int64(4), normal()),
    tf_op("SparseReorder", *SHUFFLED),
    tf_op("SparseSlice", *SPARSE, i64(1, 1), i64(9, 2)),
    tf_op(
        "SparseConcat", [INDICES] * 2, [VALUES] * 2, [SIZES, i64(4, 5)], concat_dim=-1
    ),
    tf_op("SparseReduceSum", *SPARSE, fixed([-1], "int32")),
    tf_op("SparseReduceSum", *SHUFFLED, i32(0), keep_dims=True),
    tf_op("SparseReduceMax", INDICES, -abs(VALUES), SIZES, fixed([1], "int32")),
    tf_op("SparseSoftmax", *SPARSE),
    tf_op("SparseSplit", fixed(-1), *SPARSE, num_split=2),
    tf_op("SparseAdd", *SETS, i64([0, 0], [2, 0]), i32(0, -2), SIZES, np.int32(1)),
    tf_op("SparseDenseCwiseAdd", *SPARSE, normal(4, 3)),
    tf_op("SparseDenseCwiseMul", *SPARSE, normal(4, 1)),
    tf_op("SparseDenseCwiseDiv", *SPARSE, normal(3)),
    tf_op("SparseTensorDenseAdd", *SPARSE, normal(4, 3)),
    tf_op("SparseTensorDenseMatMul", *SHUFFLED, normal(3, 2)),
    tf_op("SparseTensorDenseMatMul", *NOTHING, normal(3, 2)),
    tf_op(
        "SparseTensorDenseMatMul",
        *(i32(*INDICES), normal(3, dtype="complex64"), SIZES),
        normal(2, 4, dtype="complex64"),
        adjoint_a=True,
        adjoint_b=True,
    ).but(refused="to_onnx"),
    *(
        tf_op("DenseToDenseSetOperation", A, B, set_operation=operation)
        for operation in ("a-b", "b-a", "intersection", "union")
    ),
    tf_op(
        "DenseToDenseSetOperation",
        strings([[["b", "a"]]]),
        strings([[["ab"]]]),
        set_operation="union",
    ),
    tf_op("DenseToDenseSetOperation", A, A, set_operation="a-b"),
    tf_op("DenseToSparseSetOperation", A, *SETS, set_operation="union"),
    tf_op(
        "SparseToSparseSetOperation",
        *SETS,
        INDICES,
        i32(1, 0, 2),
        SIZES,
        set_operation="b-a",
    ),
    tf_op("SetSize", *SETS),
]

test_case = table(CASES)
