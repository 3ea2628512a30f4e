"""Cholesky factors, linear systems and inverses: LAPACK, or `elimination` where they are small."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import errors, types
from tailrace._src.core.dispatch import CallablePrimitive, apply
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import Batching, leading_axes
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.linalg import elimination
from tailrace._src.primitives.linalg import matrices as mx
from tailrace._src.primitives.linalg.elimination import is_small
from tailrace._src.primitives.linalg.matmul import adjoint, conjugate
from tailrace._src.primitives.linalg.matrices import for_each, infer_square, library
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import dim, dims, product

SINGULAR = "Input matrix is not invertible."
# NumPy substitutes in all triangles at once up to this order, if there are this many for each row.
_SMALL_ORDER, _MATRICES_PER_ROW = 8, 4


def _cholesky(a: Array) -> Array:
    try:
        factor = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        factor = for_each(_cholesky, a, a) if a.ndim > 2 else np.full_like(a, np.nan)
    ok = np.asarray((factor.diagonal(0, -2, -1).real > 0).all(-1))
    return factor if ok.all() else np.tril(np.where(ok[..., None, None], factor, np.nan))


def _cholesky_gradient(g: Tensor, factor: Tensor, a: Tensor) -> Tensor:
    upper = adjoint(factor)
    half = triangular_solve(upper, mx.half_lower(upper @ g), lower=False)
    full = triangular_solve(upper, adjoint(half), lower=False)
    # As in TensorFlow, the two triangles share the gradient although only the lower one is read.
    return 0.5 * (full + adjoint(full))


# Factors by the lower triangle. A matrix that is not positive definite gives a triangle of NaN.
cholesky: CallablePrimitive = library(
    "cholesky",
    infer_square,
    _cholesky,
    [_cholesky_gradient],
    expand=lambda a: elimination.cholesky(a) if is_small(a) else None,
)


def _infer_system(a: Type, b: Type, **_: Any) -> TensorType:
    left, right = ix.known_dims(infer_square(a))[:-1], mx.matrix_dims(b)
    if not types.compatible(left, right[:-1]):
        raise ShapeError(f"matrices of shape {a.shape} do not fit right-hand sides of shape {right}")
    return TensorType(ew.common_dtype([a, b]), (*(types.merge_shapes(left, right[:-1]) or ()), right[-1]))


def side_by_side(solver: Callable[[Tensor], Tensor], b: Tensor, count: int) -> Tensor:
    """Solve once for right-hand sides that have `count` more leading axes than the matrices have."""
    rank = rank_of(b)
    moved = ix.transpose(b, [*range(count, rank), *range(count)])
    kept, merged = dims(moved)[: rank - count - 1], dims(moved)[rank - count - 1 :]
    x = ix.reshape(solver(ix.reshape(moved, (*kept, product(merged)))), dims(moved))
    return ix.transpose(x, [*range(rank - count, rank), *range(rank - count)])


def _batch_system(batch: Batching, a: Tensor, b: Tensor, **attrs: Any) -> Any:
    if batch.flags[0]:
        return leading_axes(batch, a, b, **attrs)
    return side_by_side(lambda sides: apply(batch.primitive, a, sides, **attrs), b, 1)


def _triangular_solve(a: Array, b: Array, lower: bool) -> Array:
    order = a.shape[-1]
    if order <= _SMALL_ORDER and a.size > _MATRICES_PER_ROW * order**3:
        # Many small systems: a step for each row beats a call for each matrix.
        x = b.copy()
        for count in range(order):
            j = count if lower else order - 1 - count
            waiting = slice(j + 1, None) if lower else slice(j)
            x[..., j, :] /= a[..., j, j, None]
            x[..., waiting, :] -= a[..., waiting, j, None] * x[..., j, None, :]
        return x
    from scipy.linalg import get_blas_funcs

    # Solving the transposed system from the right saves copying into column order.
    trsm = get_blas_funcs("trsm", (a, b))
    return for_each(lambda matrix, sides: trsm(1, matrix.T, sides.T, side=1, lower=not lower).T, b, a, b)


def _triangular_backward(record: Any, gs: Sequence[Tensor], wanted: Sequence[bool], _: Any) -> list[Any]:
    lower = record.attrs["lower"]
    by_b = triangular_solve(adjoint(record.operands[0]), gs[0], not lower)
    return [mx.triangle(-(by_b @ adjoint(record.outputs[0])), lower) if wanted[0] else None, by_b]


def triangular_solve(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    """Solve `a @ x = b`, reading one triangle of `a`. A zero on the diagonal gives infinity or NaN."""
    return apply(TRIANGULAR_SOLVE, a, b, lower=lower)


TRIANGULAR_SOLVE = library(
    "triangular_solve",
    _infer_system,
    _triangular_solve,
    backward=_triangular_backward,
    batch=_batch_system,
    expand=lambda a, b, lower: elimination.triangular_solve(a, b, lower) if is_small(a, b) else None,
)


def _solve(a: Array, b: Array) -> Array:
    if not b.size:
        return b
    try:
        if not np.isnan(a).any():
            return np.linalg.solve(a, b)
    except np.linalg.LinAlgError:
        pass
    raise errors.invalid(SINGULAR)


def _expand_solve(a: Tensor, b: Tensor) -> Tensor | None:
    if not is_small(a, b):
        return None
    x, pivots = elimination.solve(a, b)
    return require(x, (mx.everywhere(pivots != 0) & mx.everywhere(a == a)) | (dim(b, -1) == 0), SINGULAR)


def _solve_backward(record: Any, gs: Sequence[Tensor], wanted: Sequence[bool], _: Any) -> list[Any]:
    by_b = solve(adjoint(record.operands[0]), gs[0])
    return [-(by_b @ adjoint(record.outputs[0])) if wanted[0] else None, by_b]


# Solves `a @ x = b`. It fails if a matrix is singular or holds NaN.
solve: CallablePrimitive = library(
    "solve",
    _infer_system,
    _solve,
    backward=_solve_backward,
    batch=_batch_system,
    expand=_expand_solve,
    checks_values=True,
)

# A composite, because its gradient needs no second solve.
# Inverts. It fails if a matrix is singular or holds NaN.
inverse: CallablePrimitive = library(
    "inv",
    infer_square,
    lambda a: _solve(a, np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape)),
    [lambda g, y, a: -(adjoint(y) @ g @ adjoint(y))],
    expand=lambda a: _expand_solve(a, ix.broadcast(mx.identity_like(a), dims(a))) if is_small(a) else None,
    checks_values=True,
)


def _infer_tridiagonal(bands: Type, b: Type) -> TensorType:
    *outer, count, order = mx.matrix_dims(bands)
    if count not in (3, None):
        raise ShapeError(f"expected three diagonals, but the shape is {bands.shape}")
    return _infer_system(TensorType(bands.dtype, (*outer, order, order)), b)


def _tridiagonal_solve(bands: Array, b: Array) -> Array:
    if b.shape[-2] == 1:
        return np.where(bands[..., 1:2, :] == 0, np.nan, b / bands[..., 1:2, :])
    from scipy.linalg import get_lapack_funcs

    gtsv = get_lapack_funcs("gtsv", (bands, b))

    def one(diagonals: Array, sides: Array) -> Any:
        *_, x, failed = gtsv(diagonals[2, 1:], diagonals[1], diagonals[0, :-1], sides)
        return np.nan if failed else x

    return for_each(one, b, bands, b)


def shifted(x: Tensor, axis: int, by: int) -> Tensor:
    """Put at each index along an axis what is `by` places later, or zero beyond the ends."""
    here = [int(i == axis % rank_of(x)) for i in range(rank_of(x))]
    return ix.slice_axis(ix.pad(x, here, here), axis, 1 + by, dim(x, axis))


def _tridiagonal_backward(record: Any, gs: Sequence[Tensor], wanted: Sequence[bool], _: Any) -> list[Any]:
    x = conjugate(record.outputs[0])
    rank = rank_of(x)
    upper, main, lower = ix.split(conjugate(record.operands[0]), [1, 1, 1], rank - 2)
    transposed = ix.concat([shifted(lower, -1, 1), main, shifted(upper, -1, -1)], rank - 2)
    by_b = tridiagonal_solve(transposed, gs[0])
    if not wanted[0]:
        return [None, by_b]
    return [ix.stack([-reduce(by_b * shifted(x, -2, by), [rank - 1]) for by in (1, 0, -1)], rank - 2), by_b]


# Solves for diagonals [..., 3, n], from upper to lower. A singular system gives NaN.
tridiagonal_solve: CallablePrimitive = library(
    "tridiagonal_solve",
    _infer_tridiagonal,
    _tridiagonal_solve,
    backward=_tridiagonal_backward,
    batch=_batch_system,
    expand=lambda bands, b: ew.cast(elimination.tridiagonal_solve(ew.widened(bands), ew.widened(b)), b.dtype),
    kind=Kind.OTHER,
)
