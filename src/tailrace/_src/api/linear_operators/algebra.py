"""Products of operators, which keep what structure the factors share."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.api.array.shaping import broadcast_dynamic_shape
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import LinearOperator
from tailrace._src.api.linear_operators.blocks import LinearOperatorBlockDiag, LinearOperatorKronecker
from tailrace._src.api.linear_operators.dense import LinearOperatorLowerTriangular
from tailrace._src.api.linear_operators.derived import LinearOperatorComposition
from tailrace._src.api.linear_operators.diagonal import (
    Diagonal,
    LinearOperatorDiag,
    LinearOperatorIdentity,
    LinearOperatorScaledIdentity,
    LinearOperatorZeros,
)
from tailrace._src.api.linear_operators.structured import (
    all_have,
    commuting_hints,
)
from tailrace._src.api.linear_operators.sums import is_scalar


def _changes_nothing(operator: LinearOperator, other: LinearOperator) -> bool:
    """Whether an operator is an identity that adds nothing to the other's batch."""
    if not isinstance(operator, LinearOperatorIdentity):
        return False
    batch = operator.batch_shape
    return batch.rank == 0 or (batch.is_fully_defined() and batch == other.batch_shape)


def _parts_match(a: Sequence[LinearOperator], b: Sequence[LinearOperator]) -> bool:
    columns, rows = [mx.static_length(x, -1) for x in a], [mx.static_length(x, -2) for x in b]
    return None not in columns and columns == rows


def multiplied(a: LinearOperator, b: LinearOperator) -> LinearOperator:
    """Return the product of two operators whose sizes fit."""
    if _changes_nothing(a, b):
        return b
    if _changes_nothing(b, a):
        return a
    if isinstance(a, LinearOperatorZeros) or isinstance(b, LinearOperatorZeros):
        batch = broadcast_dynamic_shape(a.batch_shape_tensor(), b.batch_shape_tensor())
        is_square = all_have((a, b), "is_square")
        return LinearOperatorZeros(
            mx.length(a, -2), mx.length(b, -1), batch, a.dtype, is_self_adjoint=is_square, is_square=is_square
        )
    if isinstance(a, Diagonal) and isinstance(b, Diagonal):
        scales, hints = a._scales() * b._scales(), commuting_hints(a, b)
        if is_scalar(a) and is_scalar(b):
            return LinearOperatorScaledIdentity(mx.length(a, -1), mx.only_column(scales), **hints)
        return LinearOperatorDiag(scales, **hints)
    is_regular = all_have((a, b), "is_non_singular")
    if isinstance(a, Diagonal) and isinstance(b, LinearOperatorLowerTriangular):
        return LinearOperatorLowerTriangular(a.matmul(b.to_dense()), is_non_singular=is_regular)
    if isinstance(a, LinearOperatorLowerTriangular) and isinstance(b, Diagonal):
        return LinearOperatorLowerTriangular(
            a.to_dense() * b._scales()[..., None, :], is_non_singular=is_regular
        )
    for kind in (LinearOperatorBlockDiag, LinearOperatorKronecker):
        if isinstance(a, kind) and isinstance(b, kind) and _parts_match(a.operators, b.operators):
            return kind([x.matmul(y) for x, y in zip(a.operators, b.operators)], is_non_singular=is_regular)
    return LinearOperatorComposition([a, b])
