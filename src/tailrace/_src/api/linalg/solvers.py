"""Linear systems, inverses and least squares."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.linalg.structure import diag, diag_part
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of, static_dims
from tailrace._src.core.types import Shape, compatible, join_shapes
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, gather
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.control.rank_rules import known_shape, rank_like
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.linalg import elimination, solvers
from tailrace._src.primitives.linalg import matmul as mm
from tailrace._src.primitives.linalg import matrices as mx
from tailrace._src.primitives.linalg.factorizations import pseudo_inverse, rounding, singular_values
from tailrace._src.primitives.linalg.solvers import shifted
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import (
    broadcast_sizes,
    dim,
    dims,
    expect_same,
    is_known,
    smaller,
    static_ints,
)


@op(matrix=rank_like("rhs"), rhs=rank_like("matrix"))
def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """Solve `matrix @ x == rhs`, or the same for its adjoint. Leading axes do not broadcast."""
    a, b = convert_all((matrix, rhs))
    return solvers.solve(mm.adjoint(a) if adjoint else a, b)


@op
def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """Invert each matrix, or its adjoint."""
    a = convert(input)
    return solvers.inverse(mm.adjoint(a) if adjoint else a)


@op
def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solve `matrix @ x == rhs`, or the same for its adjoint, by one triangle. Leading axes broadcast."""
    a, b = mx.as_matrices("triangular_solve", matrix, rhs)
    if adjoint:
        a, lower = mm.adjoint(a), not lower
    if rank_of(a) == 2 < rank_of(b):
        return solvers.side_by_side(
            lambda sides: solvers.triangular_solve(a, sides, bool(lower)), b, rank_of(b) - 2
        )
    return solvers.triangular_solve(*mm.broadcast_batches(a, b), bool(lower))


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """Solve `a @ x == rhs`, given the Cholesky factor of `a`."""
    chol, rhs = convert_all((chol, rhs))
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


@op
def banded_triangular_solve(
    bands: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solve for a triangular matrix whose diagonals are packed with the alignment "LEFT_RIGHT"."""
    bands, rhs = mx.as_matrices("banded_triangular_solve", bands, rhs)
    (count,) = static_ints(dim(bands, -2), "bands.shape[-2]")
    packed = ix.take(bands, 0, -2) if count == 1 else bands
    matrix = diag(packed, k=(1 - count, 0) if lower else (0, count - 1), align="LEFT_RIGHT")
    return triangular_solve(matrix, rhs, lower, adjoint)


def _rows_of(x: Tensor, rows: Tensor) -> Tensor:
    """Put row `rows[..., i]` of each matrix at `i`. Leading axes broadcast."""
    outer = broadcast_sizes(dims(x)[:-2], dims(rows)[:-1])
    rows = ix.broadcast(rows, (*outer, dim(rows, -1)))
    index = [*(ix.positions(rows, axis) for axis in range(len(outer))), rows]
    return gather(ew.identity(ix.broadcast(x, outer + dims(x)[-2:])), index)


def _lu_operands(name: str, lower_upper: Any, perm: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Return a matrix whose lower triangle is L, one whose upper triangle is U, and the order of rows."""
    packed, rows = convert(lower_upper), convert(perm, hint=dtypes.int32)
    shape = static_dims(packed)
    if len(shape) < 2 or not compatible(shape[-2:-1], shape[-1:]) or rank_of(rows) != len(shape) - 1:
        raise ValueError(f"{name}: {shape} and {rows.shape} are not the shapes of what `linalg.lu` returns.")
    return ew.select(mx.offsets_in(packed) == 0, 1, packed), packed, rows


@op(lower_upper=rank_like("perm", 1), perm=rank_like("lower_upper", -1))
def lu_solve(
    lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Solve `a @ x == rhs`, given the results of `linalg.lu(a)`."""
    lower, upper, rows = _lu_operands("lu_solve", lower_upper, perm)
    b = convert(rhs, hint=upper.dtype)
    if rank_of(b) < 2 or not compatible(static_dims(b)[-2:-1], static_dims(upper)[-1:]):
        raise ValueError(f"lu_solve: right-hand sides of shape {b.shape} do not fit {upper.shape}.")
    b = expect_same(b, [dim(b, -2)], [dim(upper, -1)], "lu_solve", "the rows of `rhs` and of the matrix")
    return triangular_solve(upper, triangular_solve(lower, _rows_of(b, rows)), lower=False)


@op(lower_upper=rank_like("perm", 1), perm=rank_like("lower_upper", -1))
def lu_matrix_inverse(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Invert `a`, given the results of `linalg.lu(a)`."""
    _, packed, rows = _lu_operands("lu_matrix_inverse", lower_upper, perm)
    return lu_solve(packed, rows, mx.identity_like(packed))


@op(lower_upper=rank_like("perm", 1), perm=rank_like("lower_upper", -1))
def lu_reconstruct(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Return `a`, given the results of `linalg.lu(a)`."""
    lower, upper, rows = _lu_operands("lu_reconstruct", lower_upper, perm)
    return _rows_of(mx.triangle(lower, lower=True) @ mx.triangle(upper, lower=False), argsort(rows))


def _checked_matrices(name: str, value: Any, kinds: str) -> Tensor:
    a = convert(value, hint=dtypes.float32 if isinstance(value, (list, tuple)) else None)
    if a.dtype.kind not in kinds:
        raise TypeError(f"{name}: expected floating-point matrices, got {a.dtype.name}.")
    if rank_of(a) < 2:
        raise ValueError(f"{name}: expected matrices, of rank 2 or more, got shape {a.shape}.")
    return a


@op
def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """Return the pseudo-inverses. Singular values up to `rcond` times the largest count as zero."""
    a = _checked_matrices("pinv", a, ew.FLOATS)
    return pseudo_inverse(a, 10 * rounding(a) if rcond is None else convert(rcond, a.dtype))


@op
def matrix_rank(a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """Count the singular values above `tol`, which by default is their rounding error."""
    a = _checked_matrices("matrix_rank", a, ew.INEXACT)
    s = singular_values(a)
    least = rounding(a) * reduce(s, [rank_of(s) - 1], "maximum", keepdims=True) if tol is None else tol
    counted = ew.cast(s > least, dtypes.int32)
    return reduce(counted, [rank_of(counted) - 1])


@op
def lstsq(
    matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """Minimise `|matrix @ x - rhs|^2 + l2_regularizer * |x|^2`, taking the shortest `x` if many do.

    `fast` solves the normal equations, which needs full rank. Without it the regularizer is not used.
    """
    a, b = mx.as_matrices("lstsq", matrix, rhs)
    if not fast:
        return pseudo_inverse(a, rounding(a)) @ b
    ridge, adjoint = ew.cast(convert(l2_regularizer, hint=a.dtype), a.dtype), mm.adjoint(a)

    def solve_normal(gram: Tensor, sides: Tensor) -> Tensor:
        return cholesky_solve(solvers.cholesky(gram + ridge * mx.identity_like(gram)), sides)

    def tall() -> list[Tensor]:
        return [solve_normal(adjoint @ a, adjoint @ b)]

    def wide() -> list[Tensor]:
        return [adjoint @ solve_normal(a @ adjoint, b)]

    is_tall = dim(a, -2) >= dim(a, -1)
    if isinstance(is_tall, Tensor):
        return cond(is_tall, tall, wide)[0]
    return (tall if is_tall else wide)()[0]


def _three_diagonals(name: str, diagonals: Any, form: str) -> Tensor:
    """Return [..., 3, n], from the upper diagonal to the lower."""
    if form == "sequence":
        if not isinstance(diagonals, (list, tuple)) or len(diagonals) != 3:
            raise ValueError(f"{name}: expected a sequence of the upper, main and lower diagonals.")
        upper, main, lower = convert_all(diagonals)
        order, outer = dim(main, -1), [0] * (rank_of(main) - 1)
        for side in (upper, lower):
            missing = order - dim(side, -1)
            if is_known(missing) and missing not in (0, 1):
                raise ValueError(f"{name}: a diagonal of shape {side.shape} does not fit {main.shape}.")
        upper = ix.pad(upper, [*outer, 0], [*outer, smaller(order - dim(upper, -1), 1)])
        lower = ix.pad(lower, [*outer, smaller(order - dim(lower, -1), 1)], [*outer, 0])
        return ix.stack([upper, main, lower], len(outer))
    if form not in ("compact", "matrix"):
        raise ValueError(
            f"{name}: `diagonals_format` must be 'compact', 'sequence' or 'matrix', got {form!r}."
        )
    x = convert(diagonals)
    shape = static_dims(x)
    if len(shape) < 2 or not compatible(shape[-2:-1], (3,) if form == "compact" else shape[-1:]):
        raise ValueError(f"{name}: shape {shape} is not that of the format {form!r}.")
    if form == "compact":
        return ix.refine(x, (*shape[:-2], 3, shape[-1]))
    # A border gives even a matrix of order one all three diagonals.
    border = [0] * (len(shape) - 2) + [1, 1]
    bands = diag_part(ix.pad(x, border, border), k=(-1, 1), align="LEFT_RIGHT")
    return ix.slice_axis(bands, -1, 1, dim(x, -1))


def _solution_shape(call: Any) -> Shape:
    shape = known_shape(call.rhs)
    if not shape or not call.transpose_rhs:
        return shape
    # Matrices are transposed, and vectors are not.
    return join_shapes(shape, (*shape[:-2], *reversed(shape[-2:])))


@op(result=_solution_shape)
def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """Solve tridiagonal systems for vectors or matrices. It always pivots.

    A singular system gives NaN, unless `perturb_singular` lets its smallest pivots grow.
    """
    if perturb_singular and not partial_pivoting:
        raise ValueError("tridiagonal_solve: `perturb_singular` needs `partial_pivoting`.")
    bands = _three_diagonals("tridiagonal_solve", diagonals, diagonals_format)
    b = convert(rhs, hint=bands.dtype)
    is_vector = rank_of(b) == rank_of(bands) - 1
    if is_vector:
        b = mx.as_column(b)
    elif transpose_rhs:
        b = mm.transposed(b)
    b = mm.conjugate(b) if conjugate_rhs else b
    if not compatible(static_dims(b)[:-1], static_dims(bands)[:-2] + static_dims(bands)[-1:]):
        raise ValueError(f"tridiagonal_solve: right-hand sides {b.shape} do not fit diagonals {bands.shape}.")
    if perturb_singular:
        size = reduce(abs(ew.stop_gradient(bands)), [rank_of(b) - 2, rank_of(b) - 1], "maximum")
        x = elimination.tridiagonal_solve(bands, b, mx.epsilon(b.dtype) * ew.select(size > 0, size, 1))
    else:
        x = solvers.tridiagonal_solve(bands, b)
    return ix.reshape(x, dims(x)[:-1]) if is_vector else x


@op(result="rhs")
def tridiagonal_matmul(
    diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """Multiply tridiagonal matrices by matrices."""
    bands = _three_diagonals("tridiagonal_matmul", diagonals, diagonals_format)
    bands, b = mx.as_matrices("tridiagonal_matmul", bands, rhs)
    b = expect_same(b, dims(b)[:-1], (*dims(bands)[:-2], dim(bands, -1)), "tridiagonal_matmul", "the shapes")
    upper, main, lower = (mx.as_column(ix.take(bands, i, -2)) for i in range(3))
    # Multiplying before the shift drops the unused corner of each diagonal, whatever it holds.
    return shifted(shifted(upper, -2, -1) * b, -2, 1) + main * b + shifted(shifted(lower, -2, 1) * b, -2, -1)


EXPORTS = {
    "solve": "linalg.solve",
    "inv": "linalg.inv",
    "triangular_solve": "linalg.triangular_solve",
    "cholesky_solve": "linalg.cholesky_solve",
    "banded_triangular_solve": "linalg.banded_triangular_solve",
    "lu_solve": "linalg.lu_solve",
    "lu_matrix_inverse": "linalg.lu_matrix_inverse",
    "lu_reconstruct": "linalg.lu_reconstruct",
    "pinv": "linalg.pinv",
    "matrix_rank": "linalg.matrix_rank",
    "lstsq": "linalg.lstsq",
    "tridiagonal_solve": "linalg.tridiagonal_solve",
    "tridiagonal_matmul": "linalg.tridiagonal_matmul",
}
