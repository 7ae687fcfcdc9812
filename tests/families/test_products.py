import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.families.cases import ints, normal, onnx_op, tf_op
from tests.families.complex_ends import with_real_ends
from tests.families.routes import assert_runs, load, table

A, B, C = normal(2, 3, 4), normal(4, 5), normal(5)


def einsum(equation, *shapes):
    return tf_op("Einsum", [normal(*shape) for shape in shapes], equation=equation)


def fused_gemm(activation, **coefficients):
    named = {f"activation_{name}": value for name, value in coefficients.items()}
    return onnx_op(
        "com.microsoft.FusedGemm", A[0], B, C, activation=activation, **named
    )


CASES = [
    tf_op("MatMul", normal(3, 2), normal(4, 3), transpose_a=True, transpose_b=True),
    tf_op("MatMul", ints(2, 3), ints(3, 4)),
    tf_op("MatMul", normal(2, 0), normal(0, 3)),
    tf_op("BatchMatMul", *[normal(2, 3, 4, dtype="complex64")] * 2, adj_y=True),
    tf_op("BatchMatMulV2", normal(2, 1, 3, 2), normal(3, 3, 4), adj_x=True),
    tf_op(
        "BatchMatMulV3",
        ints(2, 3, dtype="int8"),
        ints(3, 2, dtype="int8"),
        Tout="int32",
    ),
    *(onnx_op("MatMul", a, b) for a, b in ((A, B), (B[:, 0], B), (B, C), (C, C))),
    onnx_op("Gemm", B, B, C, transA=1, alpha=0.5, beta=2.0),
    onnx_op("Gemm", B, B, transB=1),
    onnx_op("Gemm", A, B, C, opset=29).but(expect=[A @ B + C]),
    fused_gemm("Relu"),
    fused_gemm("HardSigmoid", alpha=0.3, beta=0.4),
    fused_gemm("Selu", alpha=1.5, gamma=1.1),
    onnx_op("com.microsoft.FusedMatMul", A, A, transB=1, alpha=0.5),
    onnx_op("com.microsoft.FusedMatMul", A, normal(3, 2, 5), transBatchA=1, transA=1),
    tf_op("Cross", normal(2, 3), normal(2, 3)),
    einsum("abc,cde->abde", (2, 3, 4), (4, 2, 3)),
    einsum("aecd,abcd->acbe", (2, 3, 2, 4), (2, 5, 2, 4)),
    einsum("...ij,...jk->...ik", (2, 1, 2, 3), (4, 3, 2)),
    einsum("iji->j", (3, 2, 3)),
    einsum("ij->jiji", (2, 3)),
    einsum("ij,k->ki", (2, 3), (4,)),
    onnx_op("Einsum", A, B, C, equation="...j, jk, k"),
    onnx_op("Einsum", ints(2, 3), equation="ba"),
    onnx_op("Einsum", B, equation="ij->ik").but(fails=True),
]

test_case = table(map(with_real_ends, CASES))

TERMS = st.lists(st.text("abcd", max_size=4), min_size=1, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(TERMS, st.data())
def test_einsum_equals_numpy(terms, data):
    letters = data.draw(st.permutations(sorted(set("".join(terms)))))
    output = "".join(letters[: data.draw(st.integers(0, len(letters)))])
    sizes = dict(zip("abcd", data.draw(st.permutations(range(1, 5))), strict=True))
    operands = [ints(*map(sizes.get, term)) for term in terms]
    equation = f"{','.join(terms)}->{output}"
    case = onnx_op("Einsum", *operands, equation=equation)
    case = case.but(expect=[np.einsum(equation, *operands)])
    assert_runs(case, load(case))
