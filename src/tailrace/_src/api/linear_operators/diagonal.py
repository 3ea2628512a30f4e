"""Operators with nothing off the diagonal."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tailrace._src.api.array.creation import get_static_value, ones, zeros
from tailrace._src.api.array.shaping import ensure_shape, shape
from tailrace._src.api.debugging.shapes import assert_rank
from tailrace._src.api.linalg import structure
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import HINTS, Hint, LinearOperator
from tailrace._src.api.linear_operators.specs import make_composite_tensor
from tailrace._src.api.linear_operators.structured import Structured
from tailrace._src.api.math.casts import cast, conj, imag, real
from tailrace._src.api.math.reductions import reduce_prod, reduce_sum
from tailrace._src.core import dtypes, errors
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_sizes, smaller


class Diagonal(Structured):
    """A square operator that scales each row by a number."""

    @abc.abstractmethod
    def _scales(self) -> Tensor:
        """Return the diagonal, or what broadcasts to it."""

    def _diag_part(self) -> Tensor:
        return self._spread(self._scales() * ones([mx.length(self, -1)], self.dtype), 1)

    def _to_dense(self) -> Tensor:
        return structure.diag(self.diag_part())

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return mx.conjugated(self._scales(), adjoint)[..., None] * mx.oriented(x, adjoint_arg)

    def _matvec(self, x: Tensor, adjoint: bool = False) -> Tensor:
        return mx.conjugated(self._scales(), adjoint) * x

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return mx.oriented(rhs, adjoint_arg) / mx.conjugated(self._scales(), adjoint)[..., None]

    def _solvevec(self, rhs: Tensor, adjoint: bool = False) -> Tensor:
        return rhs / mx.conjugated(self._scales(), adjoint)

    def _add_to_tensor(self, x: Tensor) -> Tensor:
        if None in (size := mx.static_length(self, -1), x.shape.rank) or x.shape[-2:] != [size, size]:
            return self.to_dense() + x
        return mx.plus_diagonal(x, self.diag_part())

    def _determinant(self) -> Tensor:
        return reduce_prod(self.diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return reduce_sum(mx.log_abs(self.diag_part()), -1)

    def _eigvals(self) -> Tensor:
        return self.diag_part()

    def _singular_values(self) -> Tensor:
        return abs(self.diag_part())

    def _assert_non_singular(self) -> None:
        mx.insist(abs(self._scales()) > 0, "Singular operator: the diagonal contained zero values.")

    def _assert_positive_definite(self) -> None:
        mx.insist(
            real(self._scales()) > 0, "The diagonal had non-positive real parts: not positive definite."
        )

    def _assert_self_adjoint(self) -> None:
        mx.insist(ew.equal(imag(self._scales()), 0), "The diagonal had imaginary parts: not self-adjoint.")

    @abc.abstractmethod
    def _mapped(self, function: Callable[[Tensor], Tensor]) -> LinearOperator:
        """Return an operator with the same hints, and a function of this one's diagonal."""

    def _linop_adjoint(self) -> LinearOperator:
        return self._mapped(conj)

    def _linop_inverse(self) -> LinearOperator:
        return self._mapped(lambda x: 1 / x)

    def _linop_cholesky(self) -> LinearOperator:
        return self._mapped(ew.sqrt)


@make_composite_tensor
class LinearOperatorDiag(Diagonal):
    """A batch of diagonal matrices, given their diagonals."""

    _RANKS: ClassVar = {"diag": 1}

    def __init__(
        self,
        diag: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorDiag",
    ) -> None:
        self._diag = mx.kept(diag, "diag", 1)
        self._start(self._diag.dtype, locals(), is_square=True, is_self_adjoint=_if_real(self._diag))

    @property
    def diag(self) -> Any:
        """The diagonals."""
        return self._diag

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._diag, -1)] * 2

    def _scales(self) -> Tensor:
        return convert(self._diag)

    def _diag_part(self) -> Tensor:
        return self._scales()

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> LinearOperator:
        return LinearOperatorDiag(function(self._scales()), **self._hints())


def _if_real(x: Any) -> Hint:
    return None if x.dtype.is_complex else True


def _sizes(value: Any, name: str, rank: int, check: bool) -> Any:
    """Return a size, or a vector of them, as Python's integers if it is known, and else as a tensor."""
    if mx.is_reference(value):
        raise TypeError(f"`{name}` cannot be a variable, since an operator's shape does not change.")
    tensor = convert(value.as_list() if isinstance(value, TensorShape) else value, hint=dtypes.int32)
    if not tensor.dtype.is_integer and tensor.shape != [0]:
        raise TypeError(f"`{name}` must be of integer type, not {tensor.dtype.name}.")
    if tensor.shape.rank not in (None, rank):
        raise ValueError(f"`{name}` must be a {rank}-D tensor, but its shape is {tensor.shape}.")
    known = get_static_value(tensor)
    if known is None:
        if check:
            assert_rank(tensor, rank, f"`{name}` must be a {rank}-D tensor.")
            mx.insist(tensor >= 0, f"`{name}` must be non-negative.")
        return ensure_shape(cast(tensor, dtypes.int32), [None] * rank)
    if np.any(known < 0):
        raise ValueError(f"`{name}` must be non-negative, but it is {known}.")
    return tuple(known.tolist()) if rank else int(known)


def _measured(size: Any, measure: mx.Measure) -> Any:
    return None if measure is mx.static_length and isinstance(size, Tensor) else size


class _Scalar(Structured):
    """A multiple of the identity. TensorFlow gives an argument of these another name."""

    def add_to_tensor(self, mat: Any, name: str = "add_to_tensor") -> Tensor:
        """Return `A + mat` as a tensor."""
        return super().add_to_tensor(mat, name)


@make_composite_tensor
class LinearOperatorScaledIdentity(_Scalar, Diagonal):
    """A batch of multiples of the identity."""

    _RANKS: ClassVar = {"multiplier": 0}

    def __init__(
        self,
        num_rows: Any,
        multiplier: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorScaledIdentity",
    ) -> None:
        self._num_rows = _sizes(num_rows, "num_rows", 0, assert_proper_shapes)
        self._multiplier = mx.kept(multiplier, "multiplier", 0)
        self._start(
            self._multiplier.dtype, locals(), is_square=True, is_self_adjoint=_if_real(self._multiplier)
        )

    @property
    def multiplier(self) -> Any:
        """The number on the diagonal of each matrix."""
        return self._multiplier

    @property
    def _composite_tensor_prefer_static_fields(self) -> tuple[str, ...]:
        return ("num_rows",)

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [_measured(self._num_rows, measure)] * 2

    def _scales(self) -> Tensor:
        return convert(self._multiplier)[..., None]

    def _determinant(self) -> Any:
        return convert(self._multiplier) ** cast(self._num_rows, self.dtype)

    def _log_abs_determinant(self) -> Any:
        logs = ew.log(abs(convert(self._multiplier)))
        return logs * cast(self._num_rows, logs.dtype)

    def _trace(self) -> Any:
        return convert(self._multiplier) * cast(self._num_rows, self.dtype)

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> LinearOperator:
        return LinearOperatorScaledIdentity(
            self._num_rows, function(convert(self._multiplier)), **self._hints()
        )


class _Constant(_Scalar):
    """An operator that holds no tensor, and is told its batch shape."""

    _batch_shape: Any

    def _set_batch(self, batch_shape: Any, check: bool) -> None:
        self._batch_shape = () if batch_shape is None else _sizes(batch_shape, "batch_shape", 1, check)

    def _static_batch(self) -> TensorShape:
        if not isinstance(self._batch_shape, Tensor):
            return TensorShape(self._batch_shape)
        if self._batch_shape.shape[0] is None:
            return TensorShape(None)
        return TensorShape([n if isinstance(n, int) else None for n in as_sizes(self._batch_shape)])

    def _dynamic_batch(self) -> Tensor:
        return convert(self._batch_shape, dtypes.int32)

    def _sliced(self, batch: Tensor, slices: tuple[Any, ...]) -> LinearOperator:
        return type(self)(**{**self._parameters, "batch_shape": shape(zeros(batch, dtypes.bool_)[slices])})


@make_composite_tensor
class LinearOperatorIdentity(_Constant, Diagonal):
    """A batch of identity matrices."""

    def __init__(
        self,
        num_rows: Any,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: Hint = True,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = True,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        self._num_rows = _sizes(num_rows, "num_rows", 0, assert_proper_shapes)
        self._set_batch(batch_shape, assert_proper_shapes)
        self._start(dtype or dtypes.float32, locals(), name, **dict.fromkeys(HINTS, True))

    @property
    def _composite_tensor_prefer_static_fields(self) -> tuple[str, ...]:
        return ("num_rows", "batch_shape")

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [_measured(self._num_rows, measure)] * 2

    def _scales(self) -> Tensor:
        return self._spread(ones([1], self.dtype), 1)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._spread(mx.oriented(x, adjoint_arg), 2)

    def _matvec(self, x: Tensor, adjoint: bool = False) -> Tensor:
        return self._spread(x, 1)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._matmul(rhs, adjoint_arg=adjoint_arg)

    def _solvevec(self, rhs: Tensor, adjoint: bool = False) -> Tensor:
        return self._matvec(rhs)

    def _determinant(self) -> Tensor:
        return ones(self.batch_shape_tensor(), self.dtype)

    def _log_abs_determinant(self) -> Tensor:
        return zeros(self.batch_shape_tensor(), self.dtype)

    def _cond(self) -> Tensor:
        return self._determinant()

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> LinearOperator:
        # One is its own conjugate, reciprocal and root.
        return self


@make_composite_tensor
class LinearOperatorZeros(_Constant):
    """A batch of zero matrices. One that is not square needs `is_square=False, is_self_adjoint=False`."""

    def __init__(
        self,
        num_rows: Any,
        num_columns: Any = None,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: Hint = False,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = False,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorZeros",
    ) -> None:
        self._num_rows = self._num_columns = _sizes(num_rows, "num_rows", 0, assert_proper_shapes)
        if num_columns is not None:
            self._num_columns = _sizes(num_columns, "num_columns", 0, assert_proper_shapes)
        self._set_batch(batch_shape, assert_proper_shapes)
        self._start(
            dtype or dtypes.float32,
            locals(),
            is_non_singular=False,
            is_positive_definite=False,
            is_self_adjoint=is_square or None,
        )
        if is_square:
            mx.check_lengths(self._matrix_shape(mx.static_length), "with `is_square`, rows and columns")

    @property
    def _composite_tensor_prefer_static_fields(self) -> tuple[str, ...]:
        return ("num_rows", "num_columns", "batch_shape")

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [_measured(self._num_rows, measure), _measured(self._num_columns, measure)]

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        sizes = [mx.length(self, -1 if adjoint else -2), mx.length(x, -2 if adjoint_arg else -1)]
        return self._spread(mx.spread(zeros(sizes, self.dtype), shape(x)[:-2], 2), 2)

    def _to_dense(self) -> Tensor:
        return zeros(self.shape_tensor(), self.dtype)

    def _diag_part(self) -> Tensor:
        return self._spread(zeros([smaller(self._num_rows, self._num_columns)], self.dtype), 1)

    def _determinant(self) -> Tensor:
        return reduce_prod(self.diag_part(), -1)

    def _eigvals(self) -> Tensor:
        return self.diag_part()

    def _assert_non_singular(self) -> None:
        raise errors.invalid("Zero operators are always non-invertible.")

    def _assert_positive_definite(self) -> None:
        raise errors.invalid("Zero operators are always non-positive definite.")


EXPORTS = {
    "LinearOperatorDiag": "linalg.LinearOperatorDiag",
    "LinearOperatorIdentity": "linalg.LinearOperatorIdentity",
    "LinearOperatorScaledIdentity": "linalg.LinearOperatorScaledIdentity",
    "LinearOperatorZeros": "linalg.LinearOperatorZeros",
}
