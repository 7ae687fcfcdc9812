"""Determinants, inverses, solves and factorisations."""

from __future__ import annotations

from converter import ops
from converter.ir import Value
from converter.mapper import Mapper, TensorFlowNode, formula
from converter.ops import linalg
from converter.ops.orthogonal import eigh, qr, singular_values, svd

_SIGNS = "The sign of each column of a basis may differ from TensorFlow's."

formula(
    linalg.determinant,
    tensorflow="MatrixDeterminant BatchMatrixDeterminant",
    onnx="Det",
)
formula(linalg.cholesky, tensorflow="Cholesky")
formula(
    lambda a: [ops.cast(part, a.dtype) for part in linalg.log_determinant.bind(a)],
    tensorflow="LogMatrixDeterminant",
)


class Solve(Mapper):
    tensorflow_names = ("MatrixSolve", "MatrixInverse", "BatchMatrixInverse")

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.takes_adjoint = node.bool("adjoint")

    def build(self, a: Value, b: Value | None = None) -> Value:
        a = linalg.adjoint(a) if self.takes_adjoint else a
        return linalg.inverse(a) if b is None else linalg.solve(a, b)


class TriangularSolve(Mapper):
    tensorflow_names = ("MatrixTriangularSolve",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.is_lower, self.takes_adjoint = node.bool("lower"), node.bool("adjoint")

    def build(self, a: Value, b: Value) -> Value:
        a = linalg.adjoint(a) if self.takes_adjoint else a
        return linalg.triangular_solve(a, b, lower=self.is_lower != self.takes_adjoint)


class Lu(Mapper):
    tensorflow_names = ("Lu",)

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.index_dtype = node.dtype("output_idx_type")

    def build(self, a: Value) -> list[Value]:
        packed, order = linalg.lu.bind(a)
        ops.check(ops.not_equal(linalg.diagonal_of(packed), 0), "a matrix is singular")
        return [packed, ops.cast(order, self.index_dtype)]


class Qr(Mapper):
    tensorflow_names = ("Qr",)
    limits = _SIGNS

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.is_full = node.bool("full_matrices")

    def build(self, a: Value) -> list[Value]:
        return qr.bind(a, full=self.is_full)


def _unasked(a: Value) -> Value:
    """TensorFlow leaves a scalar where it computes no basis."""
    return ops.zeros([], a.dtype)


class Svd(Mapper):
    tensorflow_names = ("Svd",)
    limits = _SIGNS

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.gives_bases = node.bool("compute_uv")
        self.is_full = node.bool("full_matrices")

    def build(self, a: Value) -> list[Value]:
        if self.gives_bases:
            values, u, v = svd.bind(a, full=self.is_full)
        else:
            values, u, v = singular_values(a), _unasked(a), _unasked(a)
        return [ops.cast(values, a.dtype), u, v]


class SelfAdjointEig(Mapper):
    tensorflow_names = ("SelfAdjointEigV2",)
    limits = _SIGNS

    def init_from_tensorflow(self, node: TensorFlowNode) -> None:
        self.gives_basis = node.bool("compute_v")

    def build(self, a: Value) -> list[Value]:
        values, basis = eigh.bind(a)
        return [ops.cast(values, a.dtype), basis if self.gives_basis else _unasked(a)]
