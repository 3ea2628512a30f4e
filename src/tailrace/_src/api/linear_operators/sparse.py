"""Reflections, permutations and tridiagonal matrices, whose products take linear time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from tailrace._src.api.array.creation import get_static_value, ones, range_, zeros
from tailrace._src.api.array.gathering import gather
from tailrace._src.api.array.joining import concat, roll, stack
from tailrace._src.api.array.shaping import shape
from tailrace._src.api.array.sorting import argsort
from tailrace._src.api.linalg import products, solvers, structure
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import Hint, LinearOperator
from tailrace._src.api.linear_operators.specs import make_composite_tensor
from tailrace._src.api.linear_operators.structured import Structured
from tailrace._src.api.math.casts import cast, conj
from tailrace._src.api.math.reductions import reduce_sum
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dims


class _Unitary(Structured):
    """An operator whose inverse is its adjoint."""

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._matmul(rhs, not adjoint, adjoint_arg)

    def _log_abs_determinant(self) -> Tensor:
        return zeros(self.batch_shape_tensor(), self.dtype)

    def _cond(self) -> Tensor:
        return ones(self.batch_shape_tensor(), self.dtype)

    def _assert_non_singular(self) -> None:
        """It never is singular."""

    def _linop_inverse(self) -> LinearOperator:
        return self.adjoint()


@make_composite_tensor
class LinearOperatorHouseholder(_Unitary):
    """Reflections in the planes at right angles to a batch of vectors."""

    _RANKS: ClassVar = {"reflection_axis": 1}

    def __init__(
        self,
        reflection_axis: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorHouseholder",
    ) -> None:
        self._reflection_axis = mx.kept(reflection_axis, "reflection_axis", 1)
        self._start(
            self._reflection_axis.dtype,
            locals(),
            is_non_singular=True,
            is_self_adjoint=True,
            is_positive_definite=False,
        )

    @property
    def reflection_axis(self) -> Any:
        """The vectors that are reversed."""
        return self._reflection_axis

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._reflection_axis, -1)] * 2

    def _factors(self) -> tuple[Tensor, Tensor]:
        """Return `p` and `q` such that the matrix is the identity minus their outer product."""
        axis = convert(self._reflection_axis)
        return axis, 2 * conj(axis) / reduce_sum(axis * conj(axis), -1, keepdims=True)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        x = mx.oriented(x, adjoint_arg)
        p, q = self._factors()
        return x - p[..., None] * products.matmul(q[..., None, :], x)

    def _diag_part(self) -> Tensor:
        p, q = self._factors()
        return 1 - p * q

    def _determinant(self) -> Tensor:
        return -ones(self.batch_shape_tensor(), self.dtype)

    def _eigvals(self) -> Tensor:
        return self._spread(
            concat([ones([mx.length(self, -1) - 1], self.dtype), -ones([1], self.dtype)], 0), 1
        )

    def _assert_self_adjoint(self) -> None:
        """It always is."""


@op
def _rows_at(x: Tensor, places: Tensor) -> Tensor:
    if rank_of(places) == 1:
        return gather(x, places, axis=-2)
    x = mx.spread(x, dims(places)[:-1], 2)
    return gather(x, mx.spread(places, dims(x)[:-2], 1), axis=-2, batch_dims=rank_of(x) - 2)


@make_composite_tensor
class LinearOperatorPermutation(_Unitary):
    """Permutation matrices: row `i` of a product is row `perm[i]` of the argument."""

    _RANKS: ClassVar = {"perm": 1}

    def __init__(
        self,
        perm: Any,
        dtype: Any = dtypes.float32,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorPermutation",
    ) -> None:
        self._perm = mx.kept(perm, "perm", 1)
        if not self._perm.dtype.is_integer:
            raise TypeError(f"`perm` must have an integer dtype, not {self._perm.dtype.name}.")
        self._start(dtype, locals(), is_non_singular=True)
        known = None if mx.is_reference(perm) else get_static_value(self._perm)
        if known is not None and np.any(np.sort(known) != np.arange(known.shape[-1])):
            raise ValueError(f"`perm` must be a vector of unique integers from 0 to {known.shape[-1] - 1}.")

    @property
    def perm(self) -> Any:
        """The permutations."""
        return self._perm

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._perm, -1)] * 2

    def _places(self) -> Tensor:
        return range_(cast(mx.length(self, -1), self._perm.dtype))

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        perm = convert(self._perm)
        return _rows_at(mx.oriented(x, adjoint_arg), argsort(perm) if adjoint else perm)

    def _to_dense(self) -> Any:
        return cast(ew.equal(convert(self._perm)[..., None], self._places()), self.dtype)

    def _diag_part(self) -> Any:
        return cast(ew.equal(convert(self._perm), self._places()), self.dtype)

    def _determinant(self) -> Any:
        # Each pair that is out of order changes the sign.
        perm, places = convert(self._perm), self._places()
        is_inverted = (perm[..., None] > perm[..., None, :]) & (places[:, None] < places)
        return cast(1 - 2 * (reduce_sum(cast(is_inverted, dtypes.int64), [-2, -1]) % 2), self.dtype)


_FORMAT_RANKS = {"compact": 2, "matrix": 2, "sequence": 1}


@make_composite_tensor
class LinearOperatorTridiag(Structured):
    """Tridiagonal matrices, in one of the formats of `tf.linalg.tridiagonal_solve`."""

    _RANKS: ClassVar = {"diagonals": 2}

    def __init__(
        self,
        diagonals: Any,
        diagonals_format: str = "compact",
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorTridiag",
    ) -> None:
        arguments = dict(locals())
        if diagonals_format not in _FORMAT_RANKS:
            raise ValueError(
                f"`diagonals_format` must be one of {list(_FORMAT_RANKS)}, not {diagonals_format!r}."
            )
        self._diagonals_format = diagonals_format
        self._diagonals: Any
        count: int | None
        if diagonals_format == "sequence":
            self._diagonals = [mx.kept(x, "diagonals", 1) for x in diagonals]
            count, dtype = len(self._diagonals), self._diagonals[0].dtype
        else:
            self._diagonals = mx.kept(diagonals, "diagonals", 2)
            count, dtype = mx.static_length(self._diagonals, -2), self._diagonals.dtype
        if diagonals_format != "matrix" and count not in (None, 3):
            raise ValueError(f"Expected three diagonals, got {count}.")
        self._start(dtype, arguments, is_square=True)

    @property
    def diagonals(self) -> Any:
        """The diagonals as they were given."""
        return self._diagonals

    @property
    def diagonals_format(self) -> str:
        """Their format: "compact", "sequence" or "matrix"."""
        return self._diagonals_format

    @property
    def _experimental_parameter_ndims_to_matrix_ndims(self) -> Mapping[str, Any]:
        return {"diagonals": _FORMAT_RANKS[self._diagonals_format]}

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [
            measure(self._diagonals[1] if self._diagonals_format == "sequence" else self._diagonals, -1)
        ] * 2

    def _bands(self, adjoint: bool = False) -> Tensor:
        """Return the diagonals, or those of the adjoint, in the compact format."""
        if self._diagonals_format == "sequence":
            bands = mx.joined([convert(x)[..., None, :] for x in self._diagonals], -2, 2)
        elif self._diagonals_format == "matrix":
            bands = structure.diag_part(convert(self._diagonals), k=(-1, 1), align="LEFT_RIGHT")
        else:
            bands = convert(self._diagonals)
        if not adjoint:
            return bands
        return conj(
            stack([roll(bands[..., 2, :], -1, -1), bands[..., 1, :], roll(bands[..., 0, :], 1, -1)], -2)
        )

    def _operands(self, x: Tensor, adjoint: bool, adjoint_arg: bool) -> tuple[Tensor, Tensor]:
        x = self._spread(mx.oriented(x, adjoint_arg), 2)
        return mx.spread(self._bands(adjoint), shape(x)[:-2], 2), x

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return solvers.tridiagonal_matmul(*self._operands(x, adjoint, adjoint_arg))

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return solvers.tridiagonal_solve(*self._operands(rhs, adjoint, adjoint_arg))

    def _diag_part(self) -> Tensor:
        return self._bands()[..., 1, :]


EXPORTS = {
    "LinearOperatorHouseholder": "linalg.LinearOperatorHouseholder",
    "LinearOperatorPermutation": "linalg.LinearOperatorPermutation",
    "LinearOperatorTridiag": "linalg.LinearOperatorTridiag",
}
