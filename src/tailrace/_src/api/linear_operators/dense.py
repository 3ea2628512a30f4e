"""Operators that hold whole matrices."""

from __future__ import annotations

from typing import Any, ClassVar

from tailrace._src.api.linalg import products, solvers, structure
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import Hint
from tailrace._src.api.linear_operators.specs import make_composite_tensor
from tailrace._src.api.linear_operators.structured import Structured
from tailrace._src.api.math.reductions import reduce_prod, reduce_sum
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew


@make_composite_tensor
class LinearOperatorFullMatrix(Structured):
    """A batch of dense matrices."""

    _RANKS: ClassVar = {"matrix": 2}

    def __init__(
        self,
        matrix: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorFullMatrix",
    ) -> None:
        self._matrix = mx.kept(matrix, "matrix", 2)
        self._start(mx.inexact(self._matrix.dtype, "matrix"), locals())

    @property
    def matrix(self) -> Any:
        """The matrices."""
        return self._matrix

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._matrix, -2), measure(self._matrix, -1)]

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return products.matmul(self.to_dense(), x, adjoint_a=adjoint, adjoint_b=adjoint_arg)

    def _to_dense(self) -> Tensor:
        return convert(self._matrix)


@make_composite_tensor
class LinearOperatorLowerTriangular(Structured):
    """The lower triangles of a batch of square matrices. What is above the diagonal is not read."""

    _RANKS: ClassVar = {"tril": 2}

    def __init__(
        self,
        tril: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        self._tril = mx.kept(tril, "tril", 2)
        self._start(self._tril.dtype, locals(), is_square=True)
        mx.check_lengths(self._matrix_shape(mx.static_length), "the numbers of rows and columns")

    @property
    def tril(self) -> Any:
        """The matrices as they were given."""
        return self._tril

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._tril, -2), measure(self._tril, -1)]

    def _get_diag(self) -> Tensor:
        return structure.diag_part(convert(self._tril))

    def _to_dense(self) -> Tensor:
        return structure.band_part(convert(self._tril), -1, 0)

    def _diag_part(self) -> Tensor:
        return self._get_diag()

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return products.matmul(self.to_dense(), x, adjoint_a=adjoint, adjoint_b=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return solvers.triangular_solve(convert(self._tril), mx.oriented(rhs, adjoint_arg), adjoint=adjoint)

    def _determinant(self) -> Tensor:
        return reduce_prod(self._get_diag(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return reduce_sum(ew.log(abs(self._get_diag())), -1)

    def _eigvals(self) -> Tensor:
        return self._get_diag()

    def _assert_non_singular(self) -> None:
        mx.insist(abs(self._get_diag()) > 0, "Singular operator: the diagonal contained zero values.")


EXPORTS = {
    "LinearOperatorFullMatrix": "linalg.LinearOperatorFullMatrix",
    "LinearOperatorLowerTriangular": "linalg.LinearOperatorLowerTriangular",
}
