"""Lets the functions of `tf.linalg` take operators. It is imported when the first operator is made."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.linalg import factorizations, products, solvers, structure
from tailrace._src.api.linear_operators.base import LinearOperator
from tailrace._src.core.overloads import overload


def _is_adjoint(transpose: bool, adjoint: bool, operator: Any) -> bool:
    if transpose and (adjoint or operator.dtype.is_complex):
        raise ValueError(
            "With a LinearOperator, use `adjoint_a` and `adjoint_b`, not `transpose_a` and `transpose_b`."
        )
    return bool(transpose or adjoint)


@overload(products.matmul, LinearOperator)
def _matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Any:
    operator = a if isinstance(a, LinearOperator) else b
    if output_type not in (None, operator.dtype):
        raise ValueError(
            "The product with a LinearOperator has its dtype, so `output_type` cannot be another."
        )
    adjoint_a, adjoint_b = (
        _is_adjoint(transpose_a, adjoint_a, operator),
        _is_adjoint(transpose_b, adjoint_b, operator),
    )
    if operator is a:
        return a.matmul(b, adjoint=adjoint_a, adjoint_arg=adjoint_b)
    return structure.adjoint(b.matmul(a, adjoint=not adjoint_b, adjoint_arg=not adjoint_a))


@overload(products.matvec, LinearOperator)
def _matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    if not isinstance(a, LinearOperator):
        return NotImplemented
    return a.matvec(b, adjoint=_is_adjoint(transpose_a, adjoint_a, a))


@overload(solvers.solve, LinearOperator)
def _solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Any:
    if not isinstance(matrix, LinearOperator):
        raise ValueError("To solve for a LinearOperator `rhs`, `matrix` must be a LinearOperator too.")
    return matrix.solve(rhs, adjoint=adjoint)


@overload(solvers.inv, LinearOperator)
def _inv(input: LinearOperator, adjoint: bool = False, name: str | None = None) -> LinearOperator:
    return (input.adjoint() if adjoint else input).inverse()


@overload(structure.adjoint, LinearOperator)
def _adjoint(matrix: LinearOperator, name: str | None = None) -> LinearOperator:
    return matrix.adjoint()


@overload(structure.diag_part, LinearOperator)
def _diag_part(input: LinearOperator, name: str = "diag_part", k: Any = 0, *args: Any, **kwargs: Any) -> Any:
    if isinstance(k, int) and k == 0:
        return input.diag_part()
    return structure.diag_part(input.to_dense(), name, k, *args, **kwargs)


@overload(structure.trace, LinearOperator)
def _trace(x: LinearOperator, name: str | None = None) -> Any:
    return x.trace()


@overload(factorizations.cholesky, LinearOperator)
def _cholesky(input: LinearOperator, name: str | None = None) -> LinearOperator:
    return input.cholesky()


@overload(factorizations.det, LinearOperator)
def _det(input: LinearOperator, name: str | None = None) -> Any:
    return input.determinant()


@overload(factorizations.logdet, LinearOperator)
def _logdet(matrix: LinearOperator, name: str | None = None) -> Any:
    if not matrix._can_use_cholesky():
        raise ValueError("logdet: expected an operator that is self-adjoint and positive definite.")
    return matrix.log_abs_determinant()
