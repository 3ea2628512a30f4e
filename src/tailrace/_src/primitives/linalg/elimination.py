"""Factorisations and solves of small matrices, built from ordinary primitives so that they compile.

Inside, the matrix axes come first, so that the batch is what fills vector lanes. Each step works on the
whole matrix under a mask: no shape depends on the step, and NaN outside the mask does not spread.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import Body, repeat
from tailrace._src.primitives.linalg.matmul import conjugate
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, dim, dims, is_known

# Up to this order the steps are unrolled, and the matrix lives in registers.
UNROLLED_ORDER = 4
LARGEST_ORDER = 32
# With more elements than this, LAPACK saves more than the trip through Python costs.
_MOST_ELEMENTS = 2**14


def is_small(a: Tensor, *others: Tensor) -> bool:
    """Whether a system is better solved here than by LAPACK."""
    rows, order = dims(a)[-2:]
    if a.dtype.size < 4 or not is_known(order) or not is_known(rows) or not 0 < order <= LARGEST_ORDER:
        return False
    elements = max(math.prod(filter(is_known, dims(x))) for x in (a, *others))
    return order <= 2 * UNROLLED_ORDER or elements <= _MOST_ELEMENTS


def _batch_last(x: Tensor) -> Tensor:
    rank = rank_of(x)
    return ix.transpose(x, [rank - 2, rank - 1, *range(rank - 2)])


def _batch_first(x: Tensor) -> Tensor:
    return ix.transpose(x, [*range(2, rank_of(x)), 0, 1])


def _steps(count: Size, body: Body, carries: Sequence[Tensor]) -> Sequence[Tensor]:
    if not is_known(count) or count > UNROLLED_ORDER:
        return repeat(count, body, carries)
    for step in range(count):
        carries = body(step, *carries)
    return carries


def _row(x: Tensor, index: Size) -> Tensor:
    return ix.slice_axis(x, 0, index, 1)


def _column(x: Tensor, index: Size) -> Tensor:
    return ix.slice_axis(x, 1, index, 1)


def _with_row(x: Tensor, index: Size, row: Tensor) -> Tensor:
    return ix.update_slice(x, row, [index] + [0] * (rank_of(x) - 1))


def _magnitude(x: Tensor) -> Tensor:
    """The measure by which LAPACK chooses pivots."""
    return abs(ew.real(x)) + abs(ew.imag(x)) if x.dtype.is_complex else abs(x)


def cholesky(a: Tensor) -> Tensor:
    """Return the lower factors. That of a matrix that is not positive definite is NaN."""

    def step(j: Size, upper: Tensor, ok: Tensor) -> list[Tensor]:
        # The factor is built transposed, since rows are contiguous. Rows from `j` on are still zero.
        row = _row(source, j) - reduce(conjugate(_column(upper, j)) * upper, [0], keepdims=True)
        square = ew.real(_column(row, j)) if a.dtype.is_complex else _column(row, j)
        root, columns = ew.cast(ew.sqrt(square), a.dtype), ix.positions(row, 1)
        row = ew.select(columns > j, row / root, ew.select(columns == j, root, 0))
        return [_with_row(upper, j, row), ok & (square > 0)]

    source = _batch_last(ix.move_axis(a, -1, -2))
    fine = ix.broadcast(~ix.zero(dtypes.bool_), (1, 1, *dims(a)[:-2]))
    upper, ok = _steps(dim(a, -1), step, [ix.full_like(source), fine])
    upper = ew.select(ok | (ix.positions(upper, 1) < ix.positions(upper, 0)), upper, math.nan)
    return ix.move_axis(_batch_first(upper), -1, -2)


def _substitute(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    order = dim(a, 0)

    def step(count: Size, x: Tensor) -> list[Tensor]:
        j = count if lower else order - 1 - count
        column, rows = _column(a, j), ix.positions(x, 0)
        solved = _row(x, j) / _row(column, j)
        waiting = rows > j if lower else rows < j
        return [ew.select(waiting, x - column * solved, ew.select(rows == j, solved, x))]

    return _steps(order, step, [b])[0]


def _fitted(a: Tensor, b: Tensor) -> Tensor:
    """Return `b`, and check when the graph runs that it has the batch axes and the rows of `a`."""
    shape = (*dims(a)[:-1], dim(b, -1))
    fixed = tuple(n if is_known(n) else None for n in shape)
    return ix.reshape(ix.refine(b, fixed), shape)


def triangular_solve(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    """Solve by substitution, reading only one triangle of `a`."""
    return _batch_first(_substitute(_batch_last(a), _batch_last(_fitted(a, b)), lower))


def _eliminate(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Make the leading square upper triangular, with partial pivoting. What is below is left over.

    Returns the matrix, its diagonal, and the sign of the permutation.
    """
    order = dim(matrix, 0)

    def step(j: Size, x: Tensor, sign: Tensor) -> list[Tensor]:
        rows = ix.positions(x, 0)
        sizes = ew.select(rows >= j, _magnitude(_column(x, j)), -1)
        is_largest = sizes == reduce(sizes, [0], "maximum", keepdims=True)
        chosen = reduce(ew.select(is_largest, rows, order - 1), [0], "minimum", keepdims=True)
        top = reduce(ew.select(rows == chosen, x, 0), [0], keepdims=True)
        pivot = _column(top, j)
        x = ew.select(rows == chosen, _row(x, j), x)
        factors = _column(x, j) / ew.select(pivot == 0, 1, pivot)
        x = ew.select(rows > j, x - factors * top, ew.select(rows == j, top, x))
        return [x, ew.select(chosen == j, sign, -sign)]

    matrix, sign = _steps(order, step, [matrix, ix.full_like(_row(_column(matrix, 0), 0), 1)])
    square = ix.slice_axis(matrix, 1, 0, order)
    diagonal = reduce(ew.select(ix.positions(square, 0) == ix.positions(square, 1), square, 0), [0])
    return matrix, ix.move_axis(diagonal, 0, -1), ix.reshape(sign, dims(sign)[2:])


def solve(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return the solutions, and the pivots. A zero among those means that a matrix is singular."""
    order = dim(a, -1)
    both, diagonal, _ = _eliminate(ix.concat([_batch_last(a), _batch_last(b)], 1))
    upper, rest = ix.slice_axis(both, 1, 0, order), ix.slice_axis(both, 1, order, dim(b, -1))
    return _batch_first(_substitute(upper, rest, lower=False)), diagonal


def pivots(a: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pivots, and the sign that makes their product the determinant."""
    return _eliminate(_batch_last(a))[1:]


def tridiagonal_solve(bands: Tensor, b: Tensor, least: Tensor | None = None) -> Tensor:
    """Solve with partial pivoting, for any order. A singular system gives NaN.

    `bands` is [..., 3, n], from the upper to the lower diagonal. Pivots below `least` are raised to it.
    """
    order, rank = dim(b, -2), rank_of(b)
    bands, b = _batch_last(ix.move_axis(bands, -1, -2)), _batch_last(b)
    rows, which = ix.positions(bands, 0), ix.positions(bands, 1)
    bands = ew.select(((rows == 0) & (which == 2)) | ((rows == order - 1) & (which == 0)), 0, bands)
    # An extra row of zeros makes the last step like the others.
    system = ix.pad(ix.concat([bands, b], 1), [0] * rank, [1] + [0] * (rank - 1))

    def equation(x: Tensor, index: Size) -> list[Tensor]:
        """Return a row's three coefficients and its right-hand sides."""
        row = _row(x, index)
        return [*(_column(row, i) for i in range(3)), ix.slice_axis(row, 1, 3, dim(b, 1))]

    def forward(j: Size, x: Tensor, ok: Tensor, main: Tensor, upper: Tensor, side: Tensor) -> list[Tensor]:
        *coefficients, next_side = equation(system, j + 1)
        this, following = [main, upper, ix.full_like(main), side], [*coefficients[::-1], next_side]
        swap = _magnitude(following[0]) > _magnitude(main)
        pivot, *top = (ew.select(swap, new, old) for old, new in zip(this, following))
        below, *rest = (ew.select(swap, old, new) for old, new in zip(this, following))
        if least is not None:
            pivot = ew.select(abs(pivot) < least, ew.cast(least, pivot.dtype), pivot)
        factor = below / pivot
        x = _with_row(x, j, ix.concat([pivot, *top], 1))
        return [x, ok & (pivot != 0), *(entry - factor * above for entry, above in zip(rest, top))]

    def backward(count: Size, x: Tensor, after: Tensor, beyond: Tensor) -> list[Tensor]:
        j = order - 1 - count
        pivot, first, second, side = equation(reduced, j)
        solved = (side - first * after - second * beyond) / pivot
        return [_with_row(x, j, solved), solved, after]

    upper, main, _, side = equation(system, 0)
    fine = ix.broadcast(~ix.zero(dtypes.bool_), dims(main))
    reduced, ok, *_ = _steps(order, forward, [ix.full_like(system), fine, main, upper, side])
    solution = _steps(order, backward, [ix.full_like(b), ix.full_like(side), ix.full_like(side)])[0]
    return _batch_first(ew.select(ok, solution, math.nan))
