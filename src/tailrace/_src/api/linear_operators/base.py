"""`LinearOperator`: the public methods, which check their arguments, and the private ones that compute.

A subclass must give `_shape` and `_matmul`. Each of the other private methods falls back on the dense matrix.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tailrace._src.api.array.creation import eye
from tailrace._src.api.array.shaping import size
from tailrace._src.api.linalg import factorizations, solvers, structure
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.specs import spec_of
from tailrace._src.api.math.casts import cast, real
from tailrace._src.api.math.reductions import reduce_max, reduce_min, reduce_sum
from tailrace._src.core import dtypes, nest
from tailrace._src.core.context import context
from tailrace._src.core.dtypes import DType
from tailrace._src.core.hooks import methods_run
from tailrace._src.core.shapes import Dimension, TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg.matrices import epsilon
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.module import Module
from tailrace._src.values.names import name_scope
from tailrace._src.values.type_spec import CompositeTensor

# What the user promises of an operator: True, False, or None for no promise.
Hint = bool | None
HINTS = ("is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square")


def implied(hint: Hint, fact: bool, reason: str) -> bool:
    """Return a fact about an operator, unless the user's hint contradicts it."""
    if hint is not None and bool(hint) != fact:
        raise ValueError(reason)
    return fact


@functools.cache
def _install_overloads() -> None:
    # They slow each call of those functions a little, which programs without operators need not pay.
    from tailrace._src.api.linear_operators import overloads  # noqa: F401


class LinearOperator(Module, CompositeTensor):
    """A batch of matrices of shape `[..., M, N]`, known by what it does to other matrices.

    The `is_...` arguments are promises that choose algorithms. They are not checked against the values.
    """

    def __init__(
        self,
        dtype: Any,
        graph_parents: Sequence[Any] | None = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        _install_overloads()
        if is_positive_definite:
            is_non_singular = implied(
                is_non_singular, True, "A positive definite matrix is always non-singular."
            )
        if is_non_singular:
            is_square = implied(is_square, True, "A non-singular matrix is always square.")
        if is_self_adjoint:
            is_square = implied(is_square, True, "A self-adjoint matrix is always square.")
        self._dtype: Any = dtype if dtype is None else dtypes.as_dtype(dtype)
        self._graph_parents = tuple(graph_parents or ())
        self._is_non_singular = is_non_singular
        self._is_self_adjoint = is_self_adjoint
        self._is_positive_definite = is_positive_definite
        self._is_square = is_square
        self._name = name or type(self).__name__
        # A constructor may pass its `locals()`.
        self._parameters = {k: v for k, v in (parameters or {}).items() if k not in ("self", "__class__")}

    # The operator holds what it needs of these in other attributes.
    _TF_MODULE_IGNORED_PROPERTIES = Module._TF_MODULE_IGNORED_PROPERTIES | {"_parameters", "_graph_parents"}

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments of the constructor."""
        return dict(self._parameters)

    @property
    def dtype(self) -> DType:
        """The dtype of the matrices, and of those that they act on."""
        return self._dtype  # type: ignore[no-any-return]

    @property
    def graph_parents(self) -> list[Any]:
        """The tensors that the constructor was told the operator depends on."""
        return list(self._graph_parents)

    @property
    def is_non_singular(self) -> Hint:
        """Whether there is an inverse, or None if that is not known."""
        return self._is_non_singular

    @property
    def is_self_adjoint(self) -> Hint:
        """Whether it equals its conjugate transpose, or None if that is not known."""
        return self._is_self_adjoint

    @property
    def is_positive_definite(self) -> Hint:
        """Whether `x^H A x` has a positive real part for all nonzero `x`, or None if that is not known."""
        return self._is_positive_definite

    @property
    def is_square(self) -> Hint:
        """Whether it has as many rows as columns, or None if that is not known."""
        rows, columns = mx.static_length(self, -2), mx.static_length(self, -1)
        if rows is None or columns is None:
            return self._is_square
        if self._is_square is False and rows == columns:
            raise ValueError(f"`is_square` is False, but the operator's shape is {self.shape}.")
        return rows == columns if self._is_square is None else self._is_square

    @property
    def shape(self) -> TensorShape:
        """What is known while tracing of the shape `[..., M, N]`."""
        # Every use of an operator asks this, and goes on to call a subclass's methods unconverted.
        if context.builder is not None:
            methods_run(self)
        return TensorShape(self._shape())

    @property
    def batch_shape(self) -> TensorShape:
        """What is known while tracing of the shape before the last two axes."""
        return self.shape[:-2]

    @property
    def tensor_rank(self) -> int | None:
        """The number of axes, if it is known while tracing."""
        return self.shape.rank

    @property
    def domain_dimension(self) -> Dimension:
        """The number of columns, as far as it is known while tracing."""
        return Dimension(mx.static_length(self, -1))

    @property
    def range_dimension(self) -> Dimension:
        """The number of rows, as far as it is known while tracing."""
        return Dimension(mx.static_length(self, -2))

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        """Return the shape as an int32 vector."""
        known = self.shape
        return mx.sizes_tensor(known) if known.is_fully_defined() else convert(self._shape_tensor())

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        """Return the shape before the last two axes as an int32 vector."""
        known = self.batch_shape
        return mx.sizes_tensor(known) if known.is_fully_defined() else self.shape_tensor()[:-2]

    def tensor_rank_tensor(self, name: str = "tensor_rank_tensor") -> Tensor:
        """Return the number of axes as a scalar."""
        return size(self.shape_tensor()) if self.tensor_rank is None else convert(self.tensor_rank)

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        """Return the number of columns as a scalar."""
        return convert(mx.length(self, -1))

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        """Return the number of rows as a scalar."""
        return convert(mx.length(self, -2))

    def matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul") -> Any:
        """Return `A @ x`, with the adjoint of either if asked. An operator `x` gives an operator."""
        if isinstance(x, LinearOperator):
            left, right = self._pair(x, adjoint, adjoint_arg, -1)
            return left._linop_matmul(left, right)
        x = self._argument(x, 2, -1 if adjoint_arg else -2, -2 if adjoint else -1)
        return self._matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def __matmul__(self, other: Any) -> Any:
        return self.matmul(other)

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Any:
        """Multiply a batch of vectors by the operator, or by its adjoint."""
        return self._matvec(self._argument(x, 1, -1, -2 if adjoint else -1), adjoint=adjoint)

    def solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve") -> Any:
        """Solve `A @ x == rhs`, with the adjoint of either if asked. An operator `rhs` gives an operator."""
        self._require_invertible()
        if isinstance(rhs, LinearOperator):
            left, right = self._pair(rhs, adjoint, adjoint_arg, -2)
            return left._linop_solve(left, right)
        rhs = self._argument(rhs, 2, -1 if adjoint_arg else -2, -1 if adjoint else -2)
        return self._solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Any:
        """Solve `A @ x == rhs`, or the same for the adjoint, for a batch of vectors."""
        self._require_invertible()
        return self._solvevec(self._argument(rhs, 1, -1, -1 if adjoint else -2), adjoint=adjoint)

    def determinant(self, name: str = "det") -> Tensor:
        """Return the determinant of each matrix."""
        self._require_square("A determinant")
        return self._determinant()

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        """Return the logarithm of the magnitude of each determinant."""
        self._require_square("A determinant")
        return convert(self._log_abs_determinant())

    def adjoint(self, name: str = "adjoint") -> LinearOperator:
        """Return the conjugate transpose, as an operator."""
        return self if self.is_self_adjoint else self._linop_adjoint()

    @property
    def H(self) -> LinearOperator:
        """The conjugate transpose, as an operator."""
        return self.adjoint()

    def inverse(self, name: str = "inverse") -> LinearOperator:
        """Return the inverse, as an operator."""
        if self.is_square is False:
            raise ValueError(
                f"Cannot take the inverse of an operator of shape {self.shape}: it is not square."
            )
        if self.is_non_singular is False:
            raise ValueError("Cannot take the inverse of an operator that is singular.")
        return self._linop_inverse()

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        """Return the lower triangular `L` with `L @ L.H == A`, as an operator."""
        if not self._can_use_cholesky():
            raise ValueError(
                "Cannot take the Cholesky decomposition: the operator must be made with"
                " `is_self_adjoint=True` and `is_positive_definite=True`."
            )
        return self._linop_cholesky()

    def to_dense(self, name: str = "to_dense") -> Tensor:
        """Return the matrices as a tensor."""
        return self._to_dense()

    def diag_part(self, name: str = "diag_part") -> Tensor:
        """Return the diagonal of each matrix."""
        return self._diag_part()

    def trace(self, name: str = "trace") -> Tensor:
        """Return the sum of each diagonal."""
        return self._trace()

    def add_to_tensor(self, x: Any, name: str = "add_to_tensor") -> Tensor:
        """Return `A + x` as a tensor."""
        x = convert(x, hint=self.dtype)
        self._check_input_dtype(x)
        return self._add_to_tensor(x)

    def eigvals(self, name: str = "eigvals") -> Tensor:
        """Return the eigenvalues of a self-adjoint operator, in no particular order."""
        if not self.is_self_adjoint:
            raise NotImplementedError("`eigvals` needs an operator made with `is_self_adjoint=True`.")
        return self._eigvals()

    def cond(self, name: str = "cond") -> Tensor:
        """Return the ratio of the largest singular value to the smallest."""
        return self._cond()

    def assert_non_singular(self, name: str = "assert_non_singular") -> Any:
        """Raise InvalidArgumentError if a matrix is singular, to within rounding."""
        return self._assert_non_singular()

    def assert_positive_definite(self, name: str = "assert_positive_definite") -> Any:
        """Raise InvalidArgumentError unless each matrix is positive definite."""
        return self._assert_positive_definite()

    def assert_self_adjoint(self, name: str = "assert_self_adjoint") -> Any:
        """Raise InvalidArgumentError unless each matrix is exactly its conjugate transpose."""
        return self._assert_self_adjoint()

    def __getitem__(self, slices: Any) -> LinearOperator:
        return self._sliced(self.batch_shape_tensor(), slices if isinstance(slices, tuple) else (slices,))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} shape={self.shape} dtype={self.dtype!r}>"

    # Checks of arguments.

    def _check_input_dtype(self, arg: Any) -> None:
        if self.dtype is not None and arg.dtype != self.dtype:
            raise TypeError(
                f"Expected argument to have dtype {self.dtype.name}, but it has {arg.dtype.name}."
            )

    def _argument(self, x: Any, rank: int, axis: int, own_axis: int) -> Tensor:
        """Convert vectors or matrices, whose `axis` meets the operator's `own_axis`."""
        tensor = mx.kept(convert(x, hint=self.dtype), "x", rank)
        self._check_input_dtype(tensor)
        lengths = [mx.static_length(self, own_axis), mx.static_length(tensor, axis)]
        mx.check_lengths(lengths, "the sizes of operator and argument")
        return mx.with_length(tensor, axis, mx.length(self, own_axis)) if None in lengths else tensor

    def _pair(
        self, other: LinearOperator, adjoint: bool, adjoint_arg: bool, axis: int
    ) -> tuple[LinearOperator, LinearOperator]:
        left, right = self.H if adjoint else self, other.H if adjoint_arg else other
        self._check_input_dtype(right)
        mx.check_lengths([mx.static_length(left, axis), mx.static_length(right, -2)], "the operators' sizes")
        return left, right

    def _require_square(self, what: str) -> None:
        if self.is_square is False:
            raise NotImplementedError(f"{what} is not implemented for an operator that is not square.")

    def _require_invertible(self) -> None:
        if self.is_non_singular is False:
            raise NotImplementedError("An exact solve is not implemented for an operator that is singular.")
        self._require_square("An exact solve")

    def _can_use_cholesky(self) -> bool:
        return bool(self.is_self_adjoint and self.is_positive_definite)

    def _hints(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in HINTS}

    def _name_scope(self, name: str | None = None) -> name_scope:
        return name_scope(self.name if name is None else f"{self.name}/{name}")

    # What subclasses override.

    @abc.abstractmethod
    def _shape(self) -> TensorShape: ...

    def _shape_tensor(self) -> Tensor:
        raise NotImplementedError(
            f"{type(self).__name__} has sizes that are unknown, and no `_shape_tensor`."
        )

    @abc.abstractmethod
    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor: ...

    def _matvec(self, x: Tensor, adjoint: bool = False) -> Tensor:
        return mx.only_column(self._matmul(x[..., None], adjoint=adjoint))

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._dense_solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def _dense_solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        rhs = mx.oriented(rhs, adjoint_arg)
        if self._can_use_cholesky():
            return solvers.cholesky_solve(factorizations.cholesky(self.to_dense()), rhs)
        return mx.solved(mx.oriented(self.to_dense(), adjoint), rhs)

    def _solvevec(self, rhs: Tensor, adjoint: bool = False) -> Tensor:
        return mx.only_column(self._solve(rhs[..., None], adjoint=adjoint))

    def _to_dense(self) -> Tensor:
        rows, columns = mx.length(self, -2), mx.length(self, -1)
        batch = self.batch_shape_tensor()
        if isinstance(rows, int) and isinstance(columns, int) and rows < columns:
            return structure.adjoint(self.matmul(eye(rows, None, batch, self.dtype), adjoint=True))
        return convert(self.matmul(eye(columns, None, batch, self.dtype)))

    def _diag_part(self) -> Tensor:
        return structure.diag_part(self.to_dense())

    def _trace(self) -> Tensor:
        return reduce_sum(self.diag_part(), -1)

    def _add_to_tensor(self, x: Tensor) -> Tensor:
        return self.to_dense() + x

    def _determinant(self) -> Tensor:
        if self._can_use_cholesky():
            return ew.exp(self.log_abs_determinant())
        return factorizations.det(self.to_dense())

    def _log_abs_determinant(self) -> Any:
        if self._can_use_cholesky():
            return 2 * reduce_sum(
                mx.log_abs(structure.diag_part(factorizations.cholesky(self.to_dense()))), -1
            )
        return cast(factorizations.slogdet(self.to_dense())[1], self.dtype)

    def _eigvals(self) -> Tensor:
        return factorizations.eigvalsh(self.to_dense())

    def _singular_values(self) -> Tensor:
        if self.is_self_adjoint:
            return abs(self._eigvals())
        return convert(factorizations.svd(self.to_dense(), compute_uv=False))

    def _cond(self) -> Tensor:
        values = self._singular_values()
        return reduce_max(values, -1) / reduce_min(values, -1)

    def _assert_non_singular(self) -> Any:
        if self._can_use_cholesky():
            return self.assert_positive_definite()
        ratio = self.cond()
        # Rounding moves the singular values by about this share of the largest.
        noise = ew.maximum(cast(mx.length(self, -1), ratio.dtype), 100) * epsilon(ratio.dtype)
        return mx.insist(ratio * noise < 1, "Singular matrix up to precision epsilon.")

    def _assert_positive_definite(self) -> Any:
        dense = self.to_dense()
        # The real part of the quadratic form depends only on the self-adjoint part.
        values = factorizations.eigvalsh(dense + structure.adjoint(dense))
        return mx.insist(real(values) > 0, "Matrix was not positive definite.")

    def _assert_self_adjoint(self) -> Any:
        dense = self.to_dense()
        return mx.insist(ew.equal(dense, structure.adjoint(dense)), "Matrix was not equal to its adjoint.")

    # The results of these are subclasses, whose files import this one.

    def _linop_adjoint(self) -> LinearOperator:
        from tailrace._src.api.linear_operators.derived import LinearOperatorAdjoint

        return LinearOperatorAdjoint(self)

    def _linop_inverse(self) -> LinearOperator:
        from tailrace._src.api.linear_operators.derived import LinearOperatorInversion

        return LinearOperatorInversion(self)

    def _linop_cholesky(self) -> LinearOperator:
        from tailrace._src.api.linear_operators.dense import LinearOperatorLowerTriangular

        return LinearOperatorLowerTriangular(factorizations.cholesky(self.to_dense()), is_non_singular=True)

    def _linop_matmul(self, left_operator: LinearOperator, right_operator: LinearOperator) -> LinearOperator:
        from tailrace._src.api.linear_operators.algebra import multiplied

        return multiplied(left_operator, right_operator)

    def _linop_solve(self, left_operator: LinearOperator, right_operator: LinearOperator) -> LinearOperator:
        inverse = left_operator.inverse()
        return inverse._linop_matmul(inverse, right_operator)

    # How an operator is taken apart and made again.

    @property
    def _type_spec(self) -> Any:
        return spec_of(self)

    @property
    def _composite_tensor_fields(self) -> tuple[str, ...]:
        """The arguments that hold tensors or operators."""
        return ()

    @property
    def _composite_tensor_prefer_static_fields(self) -> tuple[str, ...]:
        """Those of them that are sizes, which stay Python's integers where they are known."""
        return ()

    @property
    def _experimental_parameter_ndims_to_matrix_ndims(self) -> Mapping[str, Any]:
        """For each argument with batch axes, how many other axes it has. An operator counts as none."""
        return {}

    def _field(self, name: str) -> Any:
        """Return an argument of the constructor as the operator keeps it."""
        for attribute in (f"_{name}", name):
            if hasattr(self, attribute):
                return getattr(self, attribute)
        return self._parameters[name]

    def _sliced(self, batch: Tensor, slices: tuple[Any, ...]) -> LinearOperator:
        """Broadcast to a batch shape, and index the batch."""
        ranks = self._experimental_parameter_ndims_to_matrix_ndims
        if not ranks:
            raise NotImplementedError(
                f"To be sliced, {type(self).__name__} needs `_experimental_parameter_ndims_to_matrix_ndims`."
            )
        leading = slices if any(item is Ellipsis for item in slices) else (*slices, ...)

        def cut(value: Any, rank: Any) -> Any:
            if value is None:
                return None
            if isinstance(value, LinearOperator):
                return value._sliced(batch, slices)
            if nest.is_nested(value):
                return nest.map_structure(lambda item: cut(item, nest.flatten(rank)[0]), value)
            return mx.spread(convert(value), batch, rank)[(*leading, *[slice(None)] * rank)]

        changes = {name: cut(self._field(name), rank) for name, rank in ranks.items()}
        return type(self)(**{**self._parameters, **changes})


EXPORTS = {"LinearOperator": "linalg.LinearOperator"}
