"""Determinants and LU factors: LAPACK, or `elimination` where the matrices are small."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dispatch import CallablePrimitive, apply_all
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.linalg import elimination
from tailrace._src.primitives.linalg import matrices as mx
from tailrace._src.primitives.linalg.elimination import is_small
from tailrace._src.primitives.linalg.factorizations import pseudo_inverse, rounding, svd
from tailrace._src.primitives.linalg.matmul import adjoint, conjugate
from tailrace._src.primitives.linalg.matrices import infer_square, library
from tailrace._src.primitives.linalg.solvers import SINGULAR, inverse
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import product_of_others, reduce


def _infer_determinant(a: Type) -> TensorType:
    return TensorType(a.dtype, ix.known_dims(infer_square(a))[:-2])


def _product(pivots: Tensor) -> Tensor:
    """Multiply along the last axis, whose size is known. Native code cannot reduce complex numbers so."""
    if pivots.dtype.is_complex:
        return functools.reduce(operator.mul, (ix.take(pivots, i, -1) for i in range(pivots.shape[-1])))
    return reduce(pivots, [rank_of(pivots) - 1], "multiply")


def _expand_determinant(a: Tensor) -> Tensor | None:
    if not is_small(a):
        return None
    pivots, sign = elimination.pivots(a)
    return sign * _product(pivots)


def _determinant(a: Array) -> Any:
    # NumPy would sum logarithms, which is not exact even for small whole numbers.
    factors, _, sign = _lu_factors(a)
    return sign * factors.diagonal(0, -2, -1).prod(-1)


def _determinant_gradient(g: Tensor, y: Tensor, a: Tensor) -> Tensor:
    def by_inverse() -> list[Tensor]:
        return [mx.per_matrix(conjugate(y)) * adjoint(inverse(a))]

    def by_singular_values() -> list[Tensor]:
        s, u, v = svd(a)
        others = product_of_others(s, rank_of(s) - 1)
        phase = conjugate(determinant(u)) * determinant(v)
        return [mx.per_matrix(phase) * (u * mx.as_row(ew.cast(others, a.dtype))) @ adjoint(v)]

    # The gradient is the matrix of cofactors, which a singular matrix has too.
    return mx.per_matrix(g) * cond(mx.everywhere(abs(y) > 0), by_inverse, by_singular_values)[0]


# Returns the determinants.
determinant: CallablePrimitive = library(
    "det", _infer_determinant, _determinant, [_determinant_gradient], expand=_expand_determinant
)


def _log_determinant(a: Array) -> tuple[Array, Array]:
    sign, logarithm = np.linalg.slogdet(a)
    unknown = np.isnan(a).any((-2, -1))
    return np.where(unknown, np.nan, sign), np.where(unknown, np.nan, logarithm)


def _expand_log_determinant(a: Tensor) -> list[Tensor] | None:
    if not is_small(a):
        return None
    pivots, sign = elimination.pivots(a)
    logarithm = ew.cast(reduce(ew.log(abs(pivots)), [rank_of(sign)]), a.dtype)
    return [sign * _product(ew.sign(pivots)), logarithm]


def _log_determinant_gradient(gs: Sequence[Tensor | None], ys: Sequence[Tensor], a: Tensor) -> Tensor:
    by_sign, factor = gs
    if a.dtype.is_complex:
        by_sign, factor = (ix.full_like(ys[0]) if g is None else g for g in gs)
        factor = ew.make_complex(ew.real(factor), ew.imag(by_sign * ew.conj(ys[0])))
    if factor is None:
        return ix.full_like(a)
    # As in TensorFlow, a singular matrix in a batch does not stop the others from getting a gradient.
    invertible = mx.everywhere(abs(ys[0]) > 0)
    (inverted,) = cond(invertible, lambda: [inverse(a)], lambda: [pseudo_inverse(a, rounding(a))])
    return mx.per_matrix(factor) * adjoint(inverted)


LOG_DETERMINANT = library(
    "slogdet",
    lambda a: [_infer_determinant(a)] * 2,
    _log_determinant,
    [_log_determinant_gradient],
    expand=_expand_log_determinant,
    multiple=True,
)


def log_determinant(a: Tensor) -> Sequence[Tensor]:
    """Return the determinants' signs, and the logarithms of their magnitudes."""
    return apply_all(LOG_DETERMINANT, a)


def _lu_factors(a: Array) -> tuple[Array, Array, Array]:
    """Return the packed factors, the row that each step swaps with, and the sign of those swaps."""
    from scipy.linalg import get_lapack_funcs

    getrf = get_lapack_funcs("getrf", (a,))
    factors, swaps = np.empty(a.shape, a.dtype), np.empty(a.shape[:-1], np.int32)
    if a.size:
        for index in np.ndindex(a.shape[:-2]):
            factors[index], swaps[index], _ = getrf(a[index])
    return factors, swaps, np.where(swaps == np.arange(a.shape[-1]), 1, -1).prod(-1).astype(a.dtype)


def _lu(a: Array) -> tuple[Array, Array]:
    factors, swaps, _ = _lu_factors(a)
    if not (abs(factors.diagonal(0, -2, -1)) > 0).all():
        raise errors.invalid(SINGULAR)
    rows = np.broadcast_to(np.arange(a.shape[-1]), swaps.shape).copy()
    for j in range(a.shape[-1]):
        other = (*np.indices(swaps.shape[:-1], sparse=True), swaps[..., j])
        rows[..., j], rows[other] = rows[other], rows[..., j].copy()
    return factors, rows


LU = library(
    "lu",
    lambda a: [infer_square(a), TensorType(dtypes.int64, ix.known_dims(infer_square(a))[:-1])],
    _lu,
    multiple=True,
    checks_values=True,
)


def lu(a: Tensor) -> Sequence[Tensor]:
    """Return both factors packed in one matrix, and the rows of `a` that their product has."""
    return apply_all(LU, a)
