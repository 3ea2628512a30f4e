"""Cholesky factors, solutions, inverses and determinants of small real matrices, in `groups`."""

from __future__ import annotations

import math

from tailrace._src.native.codegen.linalg import numbers
from tailrace._src.native.codegen.linalg.groups import Group, in_groups
from tailrace._src.native.codegen.linalg.routines import Matrix, MatrixRecipe, generated
from tailrace._src.native.codegen.math import vecmath
from tailrace._src.native.jit.builder import BOOL, IRModule, T, V

# Rough cycles to move an element of each matrix into its lane or out of it, and for a division or a root.
_MOVE_CYCLES, _DIVISION_CYCLES = 4, 12


def _recipe(name: str, t: T, n: int, columns: int) -> MatrixRecipe:
    return MatrixRecipe(
        name, [], [], n * (n + columns) * (n // 2 + 2 * _MOVE_CYCLES) + n * _DIVISION_CYCLES, t.lanes
    )


def cholesky(t: T, n: int) -> MatrixRecipe:
    """a -> factor."""
    return _recipe(_small_cholesky(t, n), t, n, 0)


@generated
def _small_cholesky(module: IRModule, name: str, t: T, n: int) -> None:
    with in_groups(module, name, t, n) as g:
        k, a, failed = g.k, g.load(n, n), g.k.slot(False, BOOL.times(t.lanes))
        rows = a.transposed
        for j in g.range(0, n):
            own = rows.corner(0, j)
            square = -g.dot(own, own, 0, j, -a[j, j])
            failed.set(failed.get() | ~(square > 0))
            a[j, j] = pivot = numbers.root(square)
            for i in g.range(j + 1, n):
                a[i, j] = -g.dot(rows.corner(0, i), own, 0, j, -a[i, j]) / pivot
        g.store(n, n, lambda i, j: k.select(j <= i, k.select(failed.get(), math.nan, a[i, j]), 0))


def _substitute(g: Group, a: Matrix, x: Matrix, n: int, sides: int) -> None:
    """Solve in place against a lower triangle."""
    for i, column in g.cells(n, sides):
        rest = g.k.slot(x[i, column])
        for j in g.range(0, i):
            rest.set(g.k.fma(-a[i, j], x[j, column], rest.get()))
        x[i, column] = rest.get() / a[i, i]


def _substitute_upper(g: Group, a: Matrix, x: Matrix, n: int, sides: int) -> None:
    _substitute(g, a.backwards(n, n), Matrix(x.at(n - 1), x.t, -x.down, x.across), n, sides)


def triangular_solve(t: T, n: int, sides: int, lower: bool, is_transposed: bool) -> MatrixRecipe:
    """a, b -> x. `is_transposed` says that `a` lies by columns."""
    return _recipe(_small_triangular_solve(t, n, sides, lower, is_transposed), t, n, sides)


@generated
def _small_triangular_solve(
    module: IRModule, name: str, t: T, n: int, sides: int, lower: bool, is_transposed: bool
) -> None:
    with in_groups(module, name, t, n, sides) as g:
        a, x = g.load(n, n), g.load(n, sides)
        (_substitute if lower else _substitute_upper)(g, a.transposed if is_transposed else a, x, n, sides)
        g.store(n, sides, x)


def _eliminate(g: Group, a: Matrix, n: int, x: Matrix | None = None, sides: int = 0) -> tuple[V, V]:
    """Make a matrix upper triangular with partial pivoting, and do the same to `x`.

    Return the sign of the permutation, and whether the matrix held NaN.
    """
    k, sign, has_nan = g.k, g.k.slot(1, g.t), g.k.slot(False, BOOL.times(g.t.lanes))
    for cell in g.cells(n, n):
        has_nan.set(has_nan.get() | a[cell].ne(a[cell]))
    for j in g.range(0, n - 1):
        parts = [(a.transposed, j, n), *([(x.transposed, 0, sides)] if x else [])]
        place = g.best(j, n, lambda i, j=j: -numbers.magnitude(a[i, j]))
        for i in g.range(j + 1, n):
            with g.if_any(is_chosen := place.eq(g.number(i))):
                for rows, begin, end in parts:
                    g.swap_if(is_chosen, rows.corner(0, j), rows.corner(0, i), begin, end)
        sign.set(k.select(place.eq(g.number(j)), sign.get(), -sign.get()))
        pivot = k.select(a[j, j].eq(0), 1, a[j, j])
        parts[0] = a.transposed, j + 1, n
        for i in g.range(j + 1, n):
            multiplier = -a[i, j] / pivot
            for rows, begin, end in parts:
                top, own = rows.corner(0, j), rows.corner(0, i)
                for column in g.range(begin, end):
                    own[column] = k.fma(multiplier, top[column], own[column])
    return sign.get(), has_nan.get()


def solve(t: T, n: int, sides: int | None) -> MatrixRecipe:
    """a, b -> x or, without sides, a -> inverse. It fails if a matrix is singular or holds NaN."""
    return _recipe(_small_solve(t, n, sides), t, n, n + (sides or n))


@generated
def _small_solve(module: IRModule, name: str, t: T, n: int, sides: int | None) -> None:
    with in_groups(module, name, t, n, count := sides or n) as g:
        a, x = g.load(n, n), g.load(n, sides) if sides else g.identity(n, n)
        failed = g.k.slot(_eliminate(g, a, n, x, count)[1])
        for i in g.range(0, n):
            failed.set(failed.get() | a[i, i].eq(0))
        g.fail_if(failed.get())
        _substitute_upper(g, a, x, n, count)
        g.store(n, count, x)


def determinant(t: T, n: int) -> MatrixRecipe:
    """a -> determinant."""
    return _recipe(_small_determinant(t, n, False), t, n, 0)


def log_determinant(t: T, n: int) -> MatrixRecipe:
    """a -> sign, logarithm."""
    return _recipe(_small_determinant(t, n, True), t, n, 0)


@generated
def _small_determinant(module: IRModule, name: str, t: T, n: int, takes_logarithm: bool) -> None:
    with in_groups(module, name, t, n) as g:
        k, a = g.k, g.load(n, n)
        sign, has_nan = _eliminate(g, a, n)
        product, total = k.slot(sign), k.slot(0, t)
        pivots = g.copy(Matrix(a.start, t, n + 1), n, 1)
        # A logarithm is too long to unroll.
        with k.loop(0, n) as i:
            pivot = pivots[i]
            if takes_logarithm:
                total.set(total.get() + vecmath.log(numbers.magnitude(pivot)))
                pivot = numbers.sign(pivot)
            product.set(product.get() * pivot)
        for result in [product.get() + 0.0, total.get()] if takes_logarithm else [product.get()]:
            g.store(1, 1, lambda i, j, y=result: k.select(has_nan, math.nan, y))
