"""Sums of operators, which keep what structure the terms share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import LinearOperator
from tailrace._src.api.linear_operators.dense import LinearOperatorFullMatrix, LinearOperatorLowerTriangular
from tailrace._src.api.linear_operators.diagonal import (
    Diagonal,
    LinearOperatorDiag,
    LinearOperatorIdentity,
    LinearOperatorScaledIdentity,
)
from tailrace._src.api.linear_operators.structured import all_have, checked
from tailrace._src.primitives.convert import convert


def is_scalar(operator: LinearOperator) -> bool:
    """Whether an operator is a multiple of the identity."""
    return isinstance(operator, (LinearOperatorIdentity, LinearOperatorScaledIdentity))


def added(operators: Sequence[LinearOperator]) -> LinearOperator:
    """Return the sum of operators."""
    terms: list[Any] = checked(operators)
    for axis in (-2, -1):
        mx.check_lengths([mx.static_length(x, axis) for x in terms], "the sizes of operators that are added")
    if len(terms) == 1:
        return operators[0]
    hints: dict[str, Any] = {
        name: all_have(terms, name) for name in ("is_self_adjoint", "is_positive_definite")
    }
    if all(map(is_scalar, terms)):
        multiplier = mx.only_column(mx.total(x._scales() for x in terms))
        return LinearOperatorScaledIdentity(mx.length(terms[0], -1), multiplier, **hints)
    if all(isinstance(x, Diagonal) for x in terms):
        return LinearOperatorDiag(mx.total(x.diag_part() for x in terms), **hints)
    dense = terms[0].to_dense()
    for term in terms[1:]:
        dense = term.add_to_tensor(dense)
    if all(isinstance(x, (Diagonal, LinearOperatorLowerTriangular)) for x in terms):
        return LinearOperatorLowerTriangular(dense, **hints)
    return LinearOperatorFullMatrix(dense, **hints)


def negated(operator: LinearOperator) -> LinearOperator:
    """Return minus an operator."""
    minus_one = LinearOperatorScaledIdentity(mx.length(operator, -2), convert(-1, operator.dtype))
    return minus_one._linop_matmul(minus_one, operator)


def add_operators(operators: Sequence[LinearOperator], name: str | None = None) -> list[LinearOperator]:
    """Return a list of one operator, the sum. It is dense unless the terms are diagonal or triangular."""
    return [added(operators)]
