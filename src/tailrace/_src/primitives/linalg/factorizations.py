"""QR, singular values, eigenvalues and matrix roots, all by LAPACK."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dispatch import CallablePrimitive, apply, apply_all
from tailrace._src.core.tensor import Array, Tensor, rank_of
from tailrace._src.core.types import Dims, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg import matrices as mx
from tailrace._src.primitives.linalg.matmul import adjoint, conjugate
from tailrace._src.primitives.linalg.matrices import as_column, as_row, for_each, infer_square, library
from tailrace._src.primitives.linalg.solvers import solve, triangular_solve
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, dim, larger, smaller

Gradients = Sequence[Tensor | None]

NOT_FINITE = "Eigen decomposition was not successful: the matrix holds NaN or infinity."
# The leading element of a unit vector is the first whose square is above this share of the mean square. The
# vectors of matrices with a pattern have zeros and ties, but are unlikely to have this ratio.
LEADING_SHARE = 0.0937


def _sizes(a: Type) -> tuple[Dims, int | None, int | None, int | None]:
    """Return the batch axes, the rows, the columns and the lesser of those two."""
    *outer, m, n = mx.matrix_dims(a)
    return tuple(outer), m, n, None if m is None or n is None else min(m, n)


def _or_zeros(g: Tensor | None, y: Tensor) -> Tensor:
    return ix.full_like(y) if g is None else g


def _cut(x: Tensor, count: Size) -> tuple[Tensor, Tensor]:
    """Return the first columns and the others."""
    return ix.slice_axis(x, -1, 0, count), ix.slice_axis(x, -1, count, dim(x, -1) - count)


def _thin(basis: Tensor, g: Tensor | None, count: Size) -> tuple[Tensor, Tensor | None]:
    """Keep the first columns of a full basis. The gradient of a further column passes to them."""
    thin, extra = _cut(basis, count)
    if g is None:
        return thin, None
    message = "With `full_matrices=True` there is no gradient if two or more columns are arbitrary."
    if (is_unique := dim(extra, -1) <= 1) is False:
        raise NotImplementedError(message)
    by_thin, by_extra = _cut(require(g, is_unique, message), count)
    return thin, by_thin - extra @ (adjoint(by_extra) @ thin)


def _quotient(x: Tensor, y: Tensor) -> Tensor:
    """Divide, but give zero where `y` is zero: equal values leave their vectors free."""
    return ew.select(y == 0, 0, x / ew.select(y == 0, 1, y))


def _gaps(values: Tensor) -> Tensor:
    return as_row(values) - as_column(values)


def _infer_qr(a: Type, full: bool) -> list[TensorType]:
    outer, m, n, k = _sizes(a)
    return [
        TensorType(a.dtype, (*outer, m, m if full else k)),
        TensorType(a.dtype, (*outer, m if full else k, n)),
    ]


def _qr_gradient(gs: Gradients, ys: Sequence[Tensor], a: Tensor, full: bool) -> Tensor:
    (q, r), (by_q, by_r) = ys, gs
    by_r = _or_zeros(by_r, r)
    count = smaller(dim(a, -2), dim(a, -1))
    if full:
        q, by_q = _thin(q, by_q, count)
        r, by_r = (ix.slice_axis(x, -2, 0, count) for x in (r, by_r))
    # The columns of a wide matrix beyond its leading square are only multiplied by the adjoint of q.
    square, _ = _cut(r, count)
    by_square, by_rest = _cut(by_r, count)
    through_rest = _cut(a, count)[1] @ adjoint(by_rest)
    by_q = through_rest if by_q is None else by_q + through_rest
    half = mx.half_lower(square @ adjoint(by_square) - adjoint(by_q) @ q)
    leading = adjoint(triangular_solve(square, adjoint(by_q + q @ (half + adjoint(half))), lower=False))
    return ix.concat([leading, q @ by_rest], rank_of(a) - 1)


QR = library(
    "qr",
    _infer_qr,
    lambda a, full: np.linalg.qr(a, "complete" if full else "reduced"),
    [_qr_gradient],
    multiple=True,
)


def qr(a: Tensor, full: bool = False) -> Sequence[Tensor]:
    """Return an orthonormal and an upper triangular factor."""
    return apply_all(QR, a, full=full)


def _where_finite(function: Callable[[Array], Sequence[Array]], a: Array) -> Sequence[Array]:
    """Give NaN for each matrix that is not finite. LAPACK would fail, or never return."""
    if np.isfinite(a).all():
        return function(a)
    finite = np.asarray(np.isfinite(a).all((-2, -1)))
    results = function(np.where(finite[..., None, None], a, np.eye(*a.shape[-2:], dtype=a.dtype)))
    return [
        np.where(finite.reshape(finite.shape + (1,) * (y.ndim - finite.ndim)), y, np.nan) for y in results
    ]


def _infer_singular_values(a: Type) -> TensorType:
    outer, _, _, k = _sizes(a)
    return TensorType(a.dtype.real_dtype, (*outer, k))


def _infer_svd(a: Type, full: bool) -> list[TensorType]:
    outer, m, n, k = _sizes(a)
    bases = [TensorType(a.dtype, (*outer, rows, rows if full else k)) for rows in (m, n)]
    return [_infer_singular_values(a), *bases]


def orientation(basis: Any, xp: Any = np) -> Any:
    """Return a row of the factors that make the leading element of each unit column real and positive.

    LAPACK's own signs change with rounding, so no two precisions or methods would agree. `xp` is like NumPy.
    """
    rows = basis.shape[-2]
    if not rows:
        return basis.sum(-2, keepdims=True)
    first = (abs(basis) > math.sqrt(LEADING_SHARE / rows)).argmax(-2, keepdims=True)
    # Indexing a single matrix takes a third of the time.
    if basis.ndim == 2:
        leading = basis[first, xp.arange(basis.shape[1])]
    else:
        leading = xp.take_along_axis(basis, first, -2)
    return abs(leading) / leading


def oriented_pairs(u: Any, v: Any, xp: Any = np) -> tuple[Any, Any]:
    """Orient the right singular vectors. A left one turns with its partner, if it has one."""
    turns, count = orientation(v, xp), min(u.shape[-1], v.shape[-1])
    shared = turns[..., :count]
    if u.shape[-1] > count:
        shared = xp.concatenate([shared, orientation(u[..., count:], xp)], -1)
    return u * shared, v * turns


def _svd(a: Array, full: bool) -> Sequence[Array]:
    def decomposed(x: Array) -> Sequence[Array]:
        u, s, vh = np.linalg.svd(x, full)
        return s, *oriented_pairs(u, vh.conj().swapaxes(-1, -2))

    return _where_finite(decomposed, a)


def _through_left(g: Tensor, u: Tensor, s: Tensor, v: Tensor) -> Tensor:
    """Carry the gradient for the left singular vectors back to the matrix."""
    inner = adjoint(u) @ g
    skew = inner - adjoint(inner)
    middle = _quotient(skew, _gaps(s) * (as_row(s) + as_column(s))) * as_row(s)
    if g.dtype.is_complex:
        # The phase that left and right vectors do not share. Each side brings half.
        middle += mx.diagonal_matrix(_quotient(mx.diagonal_of(skew), 4 * s))
    # A square `u` leaves nothing outside its span but rounding, which a small value would magnify.
    outside = ew.select(dim(u, -2) > dim(u, -1), _quotient(g - u @ inner, as_row(s)), 0)
    return (u @ middle + outside) @ adjoint(v)


def _svd_gradient(gs: Gradients, ys: Sequence[Tensor], a: Tensor, full: bool) -> Tensor:
    (by_s, by_u, by_v), (s, u, v) = gs, ys
    if full:
        (u, by_u), (v, by_v) = _thin(u, by_u, dim(s, -1)), _thin(v, by_v, dim(s, -1))
    s = ew.cast(s, a.dtype)
    parts = []
    if by_s is not None:
        parts.append((u * as_row(ew.cast(by_s, a.dtype))) @ adjoint(v))
    if by_u is not None:
        parts.append(_through_left(by_u, u, s, v))
    if by_v is not None:
        parts.append(adjoint(_through_left(by_v, v, s, u)))
    return sum(parts[1:], parts[0])


SVD = library("svd", _infer_svd, _svd, [_svd_gradient], multiple=True)
# Returns the singular values in descending order.
singular_values: CallablePrimitive = library(
    "singular_values",
    _infer_singular_values,
    lambda a: _where_finite(lambda x: [np.linalg.svd(x, compute_uv=False)], a)[0],
    [lambda g, y, a: _svd_gradient([g, None, None], svd(a), a, False)],
)


def svd(a: Tensor, full: bool = False) -> Sequence[Tensor]:
    """Return the singular values in descending order, and the left and right vectors as columns."""
    return apply_all(SVD, a, full=full)


def rounding(a: Tensor) -> Tensor:
    """Return the error of the singular values of `a`, relative to the largest."""
    size = convert(larger(dim(a, -2), dim(a, -1)), dtypes.int64)
    return ew.cast(size, a.dtype.real_dtype) * mx.epsilon(a.dtype)


def pseudo_inverse(a: Tensor, cutoff: Tensor) -> Tensor:
    """Invert, counting as zero the singular values up to `cutoff` times the largest."""
    s, u, v = svd(a)
    dropped = s <= as_column(cutoff) * reduce(s, [rank_of(s) - 1], "maximum", keepdims=True)
    reciprocals = ew.select(dropped, 0, 1 / ew.select(dropped, 1, s))
    return (v * as_row(ew.cast(reciprocals, a.dtype))) @ adjoint(u)


def _finite(a: Array) -> Array:
    if not np.isfinite(a).all():
        raise errors.invalid(NOT_FINITE)
    return a


def _infer_eigh(a: Type, vectors: bool) -> list[TensorType]:
    square = infer_square(a)
    values = TensorType(a.dtype.real_dtype, ix.known_dims(square)[:-1])
    return [values, square] if vectors else [values]


def _eigh(a: Array, vectors: bool) -> Sequence[Array]:
    lower = a if np.isfinite(a).all() else _finite(np.tril(a))
    if not vectors:
        return [np.linalg.eigvalsh(lower)]
    values, basis = np.linalg.eigh(lower)
    return values, basis * orientation(basis)


def _eigh_gradient(gs: Gradients, ys: Sequence[Tensor], a: Tensor, vectors: bool) -> Tensor:
    values, v = ys if vectors else eigh(a)
    left = v * as_row(ew.cast(_or_zeros(gs[0], values), a.dtype))
    if vectors and gs[1] is not None:
        left += v @ _quotient(adjoint(v) @ gs[1], ew.cast(_gaps(values), a.dtype))
    full = left @ adjoint(v)
    return mx.half_lower(full + adjoint(full))


EIGH = library("eigh", _infer_eigh, _eigh, [_eigh_gradient], multiple=True, checks_values=True)


def eigh(a: Tensor, vectors: bool = True) -> Sequence[Tensor]:
    """Return the ascending eigenvalues, and maybe vectors, of Hermitian matrices by their lower triangles."""
    return apply_all(EIGH, a, vectors=vectors)


def _infer_eig(a: Type, vectors: bool) -> list[TensorType]:
    dtype = dtypes.complex128 if a.dtype.real_dtype is dtypes.float64 else dtypes.complex64
    return [TensorType(dtype, each.shape) for each in _infer_eigh(a, vectors)]


def _eig(a: Array, vectors: bool) -> Sequence[Array]:
    results: list[Array] = list(np.linalg.eig(_finite(a))) if vectors else [np.linalg.eigvals(_finite(a))]
    results[1:] = [basis * orientation(basis) for basis in results[1:]]
    if a.dtype.kind != "c":
        return results
    # TensorFlow sorts by magnitude, but only for complex matrices.
    order = np.argsort(abs(results[0]), kind="stable")
    return [np.take_along_axis(y, index, -1) for y, index in zip(results, (order, order[..., None, :]))]


def _eig_gradient(gs: Gradients, ys: Sequence[Tensor], a: Tensor, vectors: bool) -> Tensor:
    values, v = ys if vectors else eig(a)
    middle = mx.diagonal_matrix(_or_zeros(gs[0], values))
    if vectors and gs[1] is not None:
        inner = adjoint(v) @ gs[1]
        # Each vector has length one, so it cannot move along itself.
        along = ew.cast(ew.real(mx.diagonal_of(inner)), v.dtype)
        middle += _quotient(inner - (adjoint(v) @ v) * as_row(along), conjugate(_gaps(values)))
    return ew.cast(solve(adjoint(v), middle @ adjoint(v)), a.dtype)


EIG = library("eig", _infer_eig, _eig, [_eig_gradient], multiple=True, checks_values=True)


def eig(a: Tensor, vectors: bool = True) -> Sequence[Tensor]:
    """Return the complex eigenvalues, and maybe the right eigenvectors."""
    return apply_all(EIG, a, vectors=vectors)


def _by_scipy(name: str) -> Callable[..., Array]:
    """Apply a function of `scipy.linalg` to each matrix. NaN stands for a result that does not exist."""

    def one(*matrices: Array) -> Any:
        import scipy.linalg

        if not all(np.isfinite(x).all() for x in matrices):
            return np.nan
        with warnings.catch_warnings(action="ignore"):
            result = getattr(scipy.linalg, name)(*matrices)
        # Which elements SciPy makes infinite, and which NaN, depends on its version.
        if not np.isfinite(result).all():
            return np.nan
        if matrices[0].dtype.kind == "c" or result.dtype.kind != "c":
            return result
        # Before 1.16, SciPy takes a real root by way of complex numbers, whose rounding leaves an imaginary
        # part. One this small changes the square of the root by no more than rounding does.
        noise = np.sqrt(np.finfo(matrices[0].dtype).eps) * np.abs(result).max()
        return result.real if np.abs(result.imag).max() <= noise else np.nan

    return lambda *operands: for_each(one, operands[0], *operands)


def _sylvester_backward(record: Any, gs: Sequence[Tensor], *_: Any) -> list[Tensor]:
    a, b = record.operands[:2]
    x = adjoint(record.outputs[0])
    by_c = apply(SYLVESTER, adjoint(a), adjoint(b), gs[0])
    return [-(by_c @ x), -(x @ by_c), by_c]


# Solves a @ x + x @ b = c, for matrices of one shape.
SYLVESTER = library(
    "sylvester", lambda a, b, c: c, _by_scipy("solve_sylvester"), backward=_sylvester_backward
)
# Returns the principal square roots. A real matrix whose root is not real gives NaN.
square_root: CallablePrimitive = library(
    "sqrtm", infer_square, _by_scipy("sqrtm"), [lambda g, y, a: apply(SYLVESTER, adjoint(y), adjoint(y), g)]
)
# Returns the principal logarithms of complex matrices.
logarithm: CallablePrimitive = library(
    "logm", lambda a: TensorType(ew.common_dtype([a], "c"), infer_square(a).shape), _by_scipy("logm")
)
