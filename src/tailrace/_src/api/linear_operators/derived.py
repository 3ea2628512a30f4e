"""Operators made from others: adjoints, inverses, products and low-rank updates."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

from tailrace._src.api.array.creation import eye
from tailrace._src.api.linalg import factorizations, products, structure
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import Hint, LinearOperator, implied
from tailrace._src.api.linear_operators.dense import LinearOperatorLowerTriangular
from tailrace._src.api.linear_operators.diagonal import LinearOperatorDiag, LinearOperatorIdentity
from tailrace._src.api.linear_operators.specs import make_composite_tensor
from tailrace._src.api.linear_operators.structured import Structured, all_have, checked, joined_names
from tailrace._src.api.math.casts import cast, conj
from tailrace._src.api.math.reductions import reduce_sum
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew


@make_composite_tensor
class LinearOperatorAdjoint(Structured):
    """The conjugate transpose of an operator."""

    _RANKS: ClassVar = {"operator": 0}

    def __init__(
        self,
        operator: LinearOperator,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        (self._operator,) = checked([operator])
        self._start(operator.dtype, locals(), f"{operator.name}_adjoint", **operator._hints())

    @property
    def operator(self) -> LinearOperator:
        """The operator of which this is the adjoint."""
        return self._operator

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._operator, -1), measure(self._operator, -2)]

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        return self._operator.matmul(x, adjoint=not adjoint, adjoint_arg=adjoint_arg)

    def _matvec(self, x: Tensor, adjoint: bool = False) -> Any:
        return self._operator.matvec(x, adjoint=not adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        return self._operator.solve(rhs, adjoint=not adjoint, adjoint_arg=adjoint_arg)

    def _solvevec(self, rhs: Tensor, adjoint: bool = False) -> Any:
        return self._operator.solvevec(rhs, adjoint=not adjoint)

    def _to_dense(self) -> Tensor:
        return structure.adjoint(self._operator.to_dense())

    def _diag_part(self) -> Tensor:
        return conj(self._operator.diag_part())

    def _determinant(self) -> Tensor:
        return conj(self._operator.determinant())

    def _log_abs_determinant(self) -> Tensor:
        return self._operator.log_abs_determinant()

    def _eigvals(self) -> Tensor:
        return conj(self._operator._eigvals())

    def _cond(self) -> Tensor:
        return self._operator.cond()

    def _assert_non_singular(self) -> Any:
        return self._operator.assert_non_singular()

    def _assert_positive_definite(self) -> Any:
        return self._operator.assert_positive_definite()

    def _assert_self_adjoint(self) -> Any:
        return self._operator.assert_self_adjoint()

    def _linop_adjoint(self) -> LinearOperator:
        return self._operator


@make_composite_tensor
class LinearOperatorInversion(Structured):
    """The inverse of an operator: its products are the other's solves."""

    _RANKS: ClassVar = {"operator": 0}

    def __init__(
        self,
        operator: LinearOperator,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        (self._operator,) = checked([operator])
        if operator.is_non_singular is False or operator.is_square is False:
            raise ValueError("Only an operator that is square and non-singular has an inverse.")
        self._start(
            operator.dtype, locals(), f"{operator.name}_inv", **operator._hints() | {"is_non_singular": True}
        )

    @property
    def operator(self) -> LinearOperator:
        """The operator of which this is the inverse."""
        return self._operator

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._operator, -1), measure(self._operator, -2)]

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        return self._operator.solve(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        return self._operator.matmul(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def _determinant(self) -> Tensor:
        return 1 / self._operator.determinant()

    def _log_abs_determinant(self) -> Tensor:
        return -self._operator.log_abs_determinant()

    def _eigvals(self) -> Tensor:
        return 1 / self._operator._eigvals()

    def _cond(self) -> Tensor:
        return self._operator.cond()

    def _assert_non_singular(self) -> Any:
        return self._operator.assert_non_singular()

    def _assert_positive_definite(self) -> Any:
        return self._operator.assert_positive_definite()

    def _assert_self_adjoint(self) -> Any:
        return self._operator.assert_self_adjoint()

    def _linop_inverse(self) -> LinearOperator:
        return self._operator


def _are_adjoints(a: LinearOperator, b: LinearOperator) -> bool:
    if a is b:
        return bool(a.is_self_adjoint)
    return any(isinstance(x, LinearOperatorAdjoint) and x.operator is y for x, y in ((a, b), (b, a)))


@make_composite_tensor
class LinearOperatorComposition(Structured):
    """The product of a list of operators. The last acts first."""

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
        for left, right in itertools.pairwise(factors):
            mx.check_lengths(
                [mx.static_length(left, -1), mx.static_length(right, -2)], "the operators' sizes"
            )
        # The product of some matrix and its adjoint.
        is_gram = len(factors) % 2 == 0 and all(map(_are_adjoints, factors, reversed(factors)))
        is_regular = all_have(factors, "is_non_singular")
        self._start(
            factors[0].dtype,
            arguments,
            joined_names(factors, "_o_"),
            is_non_singular=is_regular,
            is_self_adjoint=is_gram or None,
            is_positive_definite=(is_gram and is_regular) or None,
            is_square=all_have(factors, "is_square"),
        )

    @property
    def operators(self) -> list[LinearOperator]:
        """The factors."""
        return self._operators

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._operators[0], -2), measure(self._operators[-1], -1)]

    def _has_square_factors(self) -> bool:
        return bool(all_have(self._operators, "is_square"))

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        x = mx.oriented(x, adjoint_arg)
        for factor in self._operators if adjoint else reversed(self._operators):
            x = factor.matmul(x, adjoint=adjoint)
        return x

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        if not self._has_square_factors():
            return self._dense_solve(rhs, adjoint, adjoint_arg)
        rhs = mx.oriented(rhs, adjoint_arg)
        for factor in reversed(self._operators) if adjoint else self._operators:
            rhs = factor.solve(rhs, adjoint=adjoint)
        return rhs

    def _to_dense(self) -> Tensor:
        dense = self._operators[-1].to_dense()
        for factor in reversed(self._operators[:-1]):
            dense = factor.matmul(dense)
        return dense

    def _determinant(self) -> Any:
        if not self._has_square_factors():
            return super()._determinant()
        return mx.product(x.determinant() for x in self._operators)

    def _log_abs_determinant(self) -> Any:
        if not self._has_square_factors():
            return super()._log_abs_determinant()
        return mx.total(cast(x.log_abs_determinant(), self.dtype) for x in self._operators)

    def _assert_non_singular(self) -> None:
        if not self._has_square_factors():
            super()._assert_non_singular()
            return
        for factor in self._operators:
            factor.assert_non_singular()

    def _linop_inverse(self) -> LinearOperator:
        if not self._has_square_factors():
            return super()._linop_inverse()
        return LinearOperatorComposition([x.inverse() for x in reversed(self._operators)], **self._hints())

    def _linop_cholesky(self) -> LinearOperator:
        first, *rest = self._operators
        if (
            len(rest) != 1
            or not isinstance(first, LinearOperatorLowerTriangular)
            or not _are_adjoints(first, *rest)
        ):
            return super()._linop_cholesky()
        # The factor is `first`, with each column turned so that the diagonal is positive.
        turns = conj(ew.sign(first.diag_part()))
        return LinearOperatorLowerTriangular(first.to_dense() * turns[..., None, :], is_non_singular=True)


@make_composite_tensor
class LinearOperatorLowRankUpdate(Structured):
    """`base_operator + u @ diag(diag_update) @ v^H`. By default `v` is `u`, and the diagonal is ones.

    Solves and determinants need only the base's, and those of a matrix as small as the update's rank.
    """

    _RANKS: ClassVar = {"base_operator": 0, "u": 2, "diag_update": 1, "v": 2}

    def __init__(
        self,
        base_operator: LinearOperator,
        u: Any,
        diag_update: Any = None,
        v: Any = None,
        is_diag_update_positive: Hint = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowRankUpdate",
    ) -> None:
        arguments = dict(locals())
        (self._base_operator,) = checked([base_operator])
        dtype = base_operator.dtype
        self._u = mx.kept(u, "u", 2, dtype)
        self._v = None if v is None or v is u else mx.kept(v, "v", 2, dtype)
        self._diag_update = None if diag_update is None else mx.kept(diag_update, "diag_update", 1, dtype)
        if diag_update is None:
            is_diag_update_positive = implied(
                is_diag_update_positive, True, "The default diagonal is positive."
            )
        self._is_diag_update_positive = is_diag_update_positive
        ranks = [mx.static_length(x, -1) for x in (self._u, self._v, self._diag_update) if x is not None]
        mx.check_lengths(ranks, "the last sizes of `u`, `v` and `diag_update`")
        for factor, axis in ((self.u, -2), (self.v, -1)):
            sizes = [mx.static_length(base_operator, axis), mx.static_length(factor, -2)]
            mx.check_lengths(sizes, "the sizes of the base operator and the update")
        is_real = is_diag_update_positive or not dtype.is_complex
        is_hermitian = base_operator.is_self_adjoint and self._v is None and is_real
        is_definite = is_hermitian and base_operator.is_positive_definite and is_diag_update_positive
        self._start(
            dtype,
            arguments | {"v": None if v is u else v},
            is_self_adjoint=is_hermitian or None,
            is_positive_definite=is_definite or None,
            is_square=base_operator.is_square,
        )

    @property
    def base_operator(self) -> LinearOperator:
        """The operator that is updated."""
        return self._base_operator

    @property
    def u(self) -> Any:
        """The left factor of the update."""
        return self._u

    @property
    def v(self) -> Any:
        """The right factor of the update."""
        return self._u if self._v is None else self._v

    @property
    def diag_update(self) -> Any:
        """The diagonal between the factors, or None."""
        return self._diag_update

    @property
    def is_diag_update_positive(self) -> Hint:
        """Whether that diagonal is positive, or None if that is not known."""
        return self._is_diag_update_positive

    @property
    def diag_operator(self) -> LinearOperator:
        """That diagonal, as an operator."""
        if self._diag_update is None:
            return LinearOperatorIdentity(mx.length(self._u, -1), dtype=self.dtype)
        return LinearOperatorDiag(self._diag_update, is_positive_definite=self._is_diag_update_positive)

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._base_operator, -2), measure(self._base_operator, -1)]

    def _factors(self, adjoint: bool = False) -> tuple[Tensor, Tensor]:
        """Return `p` and `q` such that the update, or its adjoint, is `p @ q^H`."""
        u = convert(self._u)
        v = u if self._v is None else convert(self._v)
        if self._diag_update is not None:
            u = u * convert(self._diag_update)[..., None, :]
        return (v, u) if adjoint else (u, v)

    def _capacitance(self, solved: Tensor, q: Tensor) -> Tensor:
        """Return `I + q^H @ base^-1 @ p`, given `base^-1 @ p`. This form allows a zero weight."""
        return products.matmul(q, solved, adjoint_a=True) + eye(mx.length(q, -1), dtype=self.dtype)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        p, q = self._factors(adjoint)
        update = products.matmul(p, products.matmul(q, x, adjoint_a=True, adjoint_b=adjoint_arg))
        return self._base_operator.matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg) + update

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        if self._base_operator.is_non_singular is False:
            return self._dense_solve(rhs, adjoint, adjoint_arg)
        # Woodbury's identity.
        p, q = self._factors(adjoint)
        solved = self._base_operator.solve(p, adjoint=adjoint)
        x = self._base_operator.solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)
        weights = mx.solved(self._capacitance(solved, q), products.matmul(q, x, adjoint_a=True))
        return x - products.matmul(solved, weights)

    def _determinant(self) -> Tensor:
        if self._base_operator.is_non_singular is False:
            return super()._determinant()
        p, q = self._factors()
        small = self._capacitance(self._base_operator.solve(p), q)
        return self._base_operator.determinant() * factorizations.det(small)

    def _log_abs_determinant(self) -> Any:
        if self._base_operator.is_non_singular is False:
            return super()._log_abs_determinant()
        p, q = self._factors()
        small = self._capacitance(self._base_operator.solve(p), q)
        terms = self._base_operator.log_abs_determinant(), factorizations.slogdet(small)[1]
        return mx.total(cast(term, self.dtype) for term in terms)

    def _to_dense(self) -> Tensor:
        return self._base_operator.add_to_tensor(products.matmul(*self._factors(), adjoint_b=True))

    def _diag_part(self) -> Tensor:
        if not self.is_square:
            return super()._diag_part()
        p, q = self._factors()
        return self._base_operator.diag_part() + reduce_sum(p * conj(q), -1)


EXPORTS = {
    "LinearOperatorAdjoint": "linalg.LinearOperatorAdjoint",
    "LinearOperatorComposition": "linalg.LinearOperatorComposition",
    "LinearOperatorInversion": "linalg.LinearOperatorInversion",
    "LinearOperatorLowRankUpdate": "linalg.LinearOperatorLowRankUpdate",
}
