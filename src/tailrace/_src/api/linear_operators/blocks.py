"""Operators whose blocks are operators: block diagonal, block triangular and Kronecker products."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tailrace._src.api.array.creation import zeros
from tailrace._src.api.array.joining import split
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import HINTS, Hint, LinearOperator
from tailrace._src.api.linear_operators.specs import make_composite_tensor
from tailrace._src.api.linear_operators.structured import Structured, all_have, checked, joined_names
from tailrace._src.api.linear_operators.sums import added, negated
from tailrace._src.api.math.casts import cast
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert


class _Blockwise(Structured):
    """An operator that also takes its argument as a list of blocks of rows, and then gives such a list."""

    _RANKS: ClassVar = {"operators": 0}

    @abc.abstractmethod
    def _diagonal(self) -> list[LinearOperator]:
        """Return the blocks on the diagonal."""

    @abc.abstractmethod
    def _beside(self, index: int, adjoint: bool) -> list[tuple[int, LinearOperator]]:
        """Return the other blocks of a row, or of a column for the adjoint, with their places in it."""

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [mx.total(measure(x, axis) for x in self._diagonal()) for axis in (-2, -1)]

    def _has_square_blocks(self) -> bool:
        return bool(all_have(self._diagonal(), "is_square"))

    def _as_blocks(self, x: Any, rank: int, axis: int, own_axis: int) -> list[Tensor] | None:
        """Return `x` as tensors if it is a list of one for each block, and not the rows of one tensor."""
        blocks = self._diagonal()
        if not isinstance(x, (list, tuple)) or len(x) != len(blocks):
            return None
        parts = [convert(part, hint=self.dtype) for part in x]
        for part, block in zip(parts, blocks):
            if part.shape.rank is not None and part.shape.rank < rank:
                return None
            if len({mx.static_length(part, axis), mx.static_length(block, own_axis)} - {None}) > 1:
                return None
        return parts

    def _split(self, x: Tensor, own_axis: int) -> list[Tensor]:
        return split(x, [mx.length(block, own_axis) for block in self._diagonal()], -2)

    def _multiply_blocks(self, parts: Sequence[Tensor], adjoint: bool) -> list[Tensor]:
        return [
            mx.total(
                block.matmul(parts[j], adjoint=adjoint) for j, block in [(i, own), *self._beside(i, adjoint)]
            )
            for i, own in enumerate(self._diagonal())
        ]

    def _solve_blocks(self, parts: Sequence[Tensor], adjoint: bool) -> list[Tensor]:
        # Forward substitution, or backward for the adjoint.
        found, order = list(parts), list(enumerate(self._diagonal()))
        for i, own in reversed(order) if adjoint else order:
            for j, block in self._beside(i, adjoint):
                found[i] = found[i] - block.matmul(found[j], adjoint=adjoint)
            found[i] = own.solve(found[i], adjoint=adjoint)
        return found

    def matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul") -> Any:
        """Return `A @ x`, with the adjoint of either if asked. A list of blocks gives a list."""
        parts = self._as_blocks(x, 2, -1 if adjoint_arg else -2, -2 if adjoint else -1)
        if parts is None:
            return super().matmul(x, adjoint, adjoint_arg)
        return self._multiply_blocks([mx.oriented(part, adjoint_arg) for part in parts], adjoint)

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Any:
        """Multiply vectors by the operator, or by its adjoint. A list of blocks gives a list."""
        parts = self._as_blocks(x, 1, -1, -2 if adjoint else -1)
        if parts is None:
            return super().matvec(x, adjoint)
        return list(map(mx.only_column, self._multiply_blocks([part[..., None] for part in parts], adjoint)))

    def solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve") -> Any:
        """Solve `A @ x == rhs`, with the adjoint of either if asked. A list of blocks gives a list."""
        parts = self._as_blocks(rhs, 2, -1 if adjoint_arg else -2, -1 if adjoint else -2)
        if parts is None:
            return super().solve(rhs, adjoint, adjoint_arg)
        self._require_invertible()
        return self._solve_blocks([mx.oriented(part, adjoint_arg) for part in parts], adjoint)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Any:
        """Solve `A @ x == rhs`, or the same for the adjoint, for vectors. A list of blocks gives a list."""
        parts = self._as_blocks(rhs, 1, -1, -1 if adjoint else -2)
        if parts is None:
            return super().solvevec(rhs, adjoint)
        self._require_invertible()
        return list(map(mx.only_column, self._solve_blocks([part[..., None] for part in parts], adjoint)))

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        parts = self._split(mx.oriented(x, adjoint_arg), -2 if adjoint else -1)
        return mx.joined(self._multiply_blocks(parts, adjoint), -2, 2)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        parts = self._split(mx.oriented(rhs, adjoint_arg), -1 if adjoint else -2)
        return mx.joined(self._solve_blocks(parts, adjoint), -2, 2)

    def _to_dense(self) -> Tensor:
        diagonal, rows = self._diagonal(), []
        for i, own in enumerate(diagonal):
            blocks = dict([(i, own), *self._beside(i, False)])
            row = [
                blocks[j].to_dense()
                if j in blocks
                else zeros([mx.length(own, -2), mx.length(x, -1)], self.dtype)
                for j, x in enumerate(diagonal)
            ]
            rows.append(mx.joined(row, -1, 2))
        return mx.joined(rows, -2, 2)

    def _diag_part(self) -> Tensor:
        if not self._has_square_blocks():
            return super()._diag_part()
        return self._spread(mx.joined([x.diag_part() for x in self._diagonal()], -1, 1), 1)

    def _determinant(self) -> Tensor:
        return self._spread(mx.product(x.determinant() for x in self._diagonal()), 0)

    def _log_abs_determinant(self) -> Tensor:
        return self._spread(mx.total(cast(x.log_abs_determinant(), self.dtype) for x in self._diagonal()), 0)

    def _eigvals(self) -> Tensor:
        return self._spread(mx.joined([cast(x._eigvals(), self.dtype) for x in self._diagonal()], -1, 1), 1)

    def _assert_non_singular(self) -> None:
        for block in self._diagonal():
            block.assert_non_singular()


def _shared_hints(operators: Sequence[LinearOperator]) -> dict[str, Any]:
    return {name: all_have(operators, name) for name in HINTS}


@make_composite_tensor
class LinearOperatorBlockDiag(_Blockwise):
    """Operators along the diagonal, with zeros elsewhere."""

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str | None = None,
    ) -> None:
        arguments = dict(locals())
        self._operators = blocks = checked(operators)
        if any(x.is_square is False for x in blocks):
            # The default is no promise of the user's.
            arguments["is_square"] = None
        self._start(blocks[0].dtype, arguments, joined_names(blocks, "_ds_"), **_shared_hints(blocks))

    @property
    def operators(self) -> list[LinearOperator]:
        """The blocks."""
        return self._operators

    def _diagonal(self) -> list[LinearOperator]:
        return self._operators

    def _beside(self, index: int, adjoint: bool) -> list[tuple[int, LinearOperator]]:
        return []

    def _assert_positive_definite(self) -> None:
        for block in self._operators:
            block.assert_positive_definite()

    def _assert_self_adjoint(self) -> None:
        for block in self._operators:
            block.assert_self_adjoint()

    def _linop_adjoint(self) -> LinearOperator:
        return LinearOperatorBlockDiag([x.adjoint() for x in self._operators], **self._hints())

    def _linop_inverse(self) -> LinearOperator:
        return LinearOperatorBlockDiag([x.inverse() for x in self._operators], **self._hints())

    def _linop_cholesky(self) -> LinearOperator:
        # The blocks of a positive definite matrix are positive definite, whatever their own hints say.
        return LinearOperatorBlockDiag([x._linop_cholesky() for x in self._operators], is_non_singular=True)


@make_composite_tensor
class LinearOperatorBlockLowerTriangular(_Blockwise):
    """Rows of operators with zeros above the diagonal. Row `i` has `i + 1`, and its last is square."""

    def __init__(
        self,
        operators: Sequence[Sequence[LinearOperator]],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorBlockLowerTriangular",
    ) -> None:
        arguments = dict(locals())
        self._operators = rows = [checked(row) for row in operators]
        dtype = checked([block for row in rows for block in row])[0].dtype
        for i, row in enumerate(rows):
            if len(row) != i + 1:
                raise ValueError(f"Row {i} must contain {i + 1} blocks, but it has {len(row)}.")
            if row[i].is_square is False:
                raise ValueError(
                    f"The blocks on the diagonal must be square, but one has shape {row[i].shape}."
                )
            mx.check_lengths([mx.static_length(x, -2) for x in row], f"the heights of the blocks of row {i}")
        for j in range(len(rows)):
            mx.check_lengths([mx.static_length(row[j], -1) for row in rows[j:]], f"the widths in column {j}")
        is_singular = any(x.is_non_singular is False for x in self._diagonal())
        is_regular = False if is_singular else all_have(self._diagonal(), "is_non_singular")
        self._start(dtype, arguments, is_square=True, is_non_singular=is_regular)

    @property
    def operators(self) -> list[list[LinearOperator]]:
        """The rows of blocks."""
        return self._operators

    def _diagonal(self) -> list[LinearOperator]:
        return [row[-1] for row in self._operators]

    def _beside(self, index: int, adjoint: bool) -> list[tuple[int, LinearOperator]]:
        if adjoint:
            return [(i, row[index]) for i, row in enumerate(self._operators) if i > index]
        return list(enumerate(self._operators[index][:-1]))

    def _linop_inverse(self) -> LinearOperator:
        rows: list[list[LinearOperator]] = []
        for i, row in enumerate(self._operators):
            inverse = row[i].inverse()
            below = [added([row[k].matmul(rows[k][j]) for k in range(j, i)]) for j in range(i)]
            rows.append([*(negated(inverse.matmul(block)) for block in below), inverse])
        return LinearOperatorBlockLowerTriangular(rows, **self._hints())


@make_composite_tensor
class LinearOperatorKronecker(Structured):
    """The Kronecker product of a list of operators, which is never formed."""

    _RANKS: ClassVar = {"operators": 0}

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        arguments = dict(locals())
        self._operators = factors = checked(operators)
        facts = _shared_hints(factors)
        if not facts["is_self_adjoint"]:
            # Eigenvalues with positive real parts may have a product without one.
            facts["is_positive_definite"] = None
        self._start(factors[0].dtype, arguments, joined_names(factors, "_x_"), **facts)

    @property
    def operators(self) -> list[LinearOperator]:
        """The factors."""
        return self._operators

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [mx.product(measure(x, axis) for x in self._operators) for axis in (-2, -1)]

    def _by_factor(self, x: Tensor, act: Callable[[LinearOperator, Tensor], Tensor], axis: int) -> Tensor:
        """See the rows of `x` as a grid with an axis for each factor, and let each act along its own."""
        sizes, columns = [mx.length(factor, axis) for factor in self._operators], mx.length(x, -1)
        for factor in self._operators:
            own, rest = sizes.pop(0), mx.product(sizes)
            x = act(factor, mx.regrouped(x, 2, [own, rest * columns]))
            # The axis goes to the back, which brings the next factor's to the front.
            sizes.append(mx.length(factor, -3 - axis))
            x = mx.swapped(mx.regrouped(x, 1, [rest, columns]), -3, -2)
            x = mx.regrouped(x, 3, [rest * sizes[-1], columns])
        return x

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        x = mx.oriented(x, adjoint_arg)
        return self._by_factor(x, lambda factor, y: factor.matmul(y, adjoint=adjoint), -2 if adjoint else -1)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        rhs = mx.oriented(rhs, adjoint_arg)
        return self._by_factor(rhs, lambda factor, y: factor.solve(y, adjoint=adjoint), -1)

    def _to_dense(self) -> Tensor:
        dense = self._operators[0].to_dense()
        for factor in self._operators[1:]:
            sizes = [mx.length(dense, axis) * mx.length(factor, axis) for axis in (-2, -1)]
            dense = mx.regrouped(
                dense[..., None, :, None] * factor.to_dense()[..., None, :, None, :], 4, sizes
            )
        return dense

    def _outer(self, vectors: Sequence[Tensor]) -> Tensor:
        found = vectors[0]
        for x in vectors[1:]:
            found = mx.regrouped(
                found[..., None] * x[..., None, :], 2, [mx.length(found, -1) * mx.length(x, -1)]
            )
        return found

    def _diag_part(self) -> Tensor:
        if not all_have(self._operators, "is_square"):
            return super()._diag_part()
        return self._outer([x.diag_part() for x in self._operators])

    def _trace(self) -> Any:
        if not all_have(self._operators, "is_square"):
            return super()._trace()
        return mx.product(x.trace() for x in self._operators)

    def _eigvals(self) -> Tensor:
        if not all_have(self._operators, "is_self_adjoint"):
            return super()._eigvals()
        return self._outer([cast(x.eigvals(), self.dtype) for x in self._operators])

    def _repeats(self) -> list[tuple[LinearOperator, Tensor]]:
        """Pair each factor with the product of the others' sizes: the power of its determinant."""
        sizes = [mx.length(x, -1) for x in self._operators]
        return [
            (x, cast(mx.product(sizes[:i] + sizes[i + 1 :]), self.dtype))
            for i, x in enumerate(self._operators)
        ]

    def _determinant(self) -> Any:
        return mx.product(x.determinant() ** count for x, count in self._repeats())

    def _log_abs_determinant(self) -> Any:
        return mx.total(cast(x.log_abs_determinant(), self.dtype) * count for x, count in self._repeats())

    def _assert_non_singular(self) -> None:
        for factor in self._operators:
            factor.assert_non_singular()

    def _linop_adjoint(self) -> LinearOperator:
        return LinearOperatorKronecker([x.adjoint() for x in self._operators], **self._hints())

    def _linop_inverse(self) -> LinearOperator:
        return LinearOperatorKronecker([x.inverse() for x in self._operators], **self._hints())

    def _linop_cholesky(self) -> LinearOperator:
        if not all(x._can_use_cholesky() for x in self._operators):
            return super()._linop_cholesky()
        return LinearOperatorKronecker([x.cholesky() for x in self._operators], is_non_singular=True)


EXPORTS = {
    "LinearOperatorBlockDiag": "linalg.LinearOperatorBlockDiag",
    "LinearOperatorBlockLowerTriangular": "linalg.LinearOperatorBlockLowerTriangular",
    "LinearOperatorKronecker": "linalg.LinearOperatorKronecker",
}
