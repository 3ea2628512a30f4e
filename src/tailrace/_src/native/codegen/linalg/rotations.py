"""QR factors, eigenvectors and singular vectors of small real matrices, in `groups`.

Jacobi's rotations need no shifts and no deflation, so all lanes take the same steps. One that has converged
gets the identity, and so its result does not depend on its neighbours.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tailrace._src.native.codegen.linalg import numbers
from tailrace._src.native.codegen.linalg.groups import Group, in_groups
from tailrace._src.native.codegen.linalg.qr import reflection
from tailrace._src.native.codegen.linalg.routines import Matrix, MatrixRecipe, generated
from tailrace._src.native.jit.builder import BOOL, Int, IRModule, T, V
from tailrace._src.primitives.linalg.factorizations import LEADING_SHARE

# Convergence is quadratic. Random matrices of order 3 take 4 sweeps, and those of order 32 take 9.
_MOST_SWEEPS, _USUAL_SWEEPS = 40, 6
_ROTATION_CYCLES = 60


def _reflect(g: Group, v: Matrix, weight: V, x: Matrix, top: Int, rows: int) -> None:
    """Reflect a column from row `top` down."""
    k = g.k
    along = k.select(weight.eq(0), 0, -weight * g.dot(v, x, top + 1, rows, x[top]))
    x[top] += along
    for i in g.range(top + 1, rows):
        x[i] = k.fma(along, v[i], x[i])


def _triangulate(g: Group, a: Matrix, m: int, n: int) -> Matrix:
    """Leave R on and above the diagonal, and the reflections' vectors below. Return their weights."""
    k, weights, unscales = g.k, g.matrix(n), g.matrix(n)
    for j in g.range(0, n):
        unscales[j], _ = g.scale_near_one(a.corner(0, j), lambda: g.cells(m, 1))
    for j in g.range(0, min(m - 1, n)):
        v, size = a.corner(0, j), k.slot(0, g.t)
        for i in g.range(j + 1, m):
            size.set(size.get() + numbers.magnitude(v[i]))
        v[j], weights[j], scale = reflection(v[j], g.dot(v, v, j + 1, m), size.get().ne(0))
        for i in g.range(j + 1, m):
            v[i] *= scale
        for later in g.range(j + 1, n):
            _reflect(g, v, weights[j], a.corner(0, later), j, m)
    for i in g.range(0, min(m, n)):
        for j in g.range(i, n):
            a[i, j] *= unscales[j]
    return weights


def _basis(g: Group, a: Matrix, weights: Matrix, m: int, n: int, columns: int) -> Matrix:
    """Return the first columns of the product of the reflections."""
    q, count = g.identity(m, columns), min(m - 1, n)
    for done in g.range(0, count):
        j = count - 1 - done
        for later in g.range(j, columns):
            _reflect(g, a.corner(0, j), weights[j], q.corner(0, later), j, m)
    return q


def qr(t: T, m: int, n: int, inner: int) -> MatrixRecipe:
    """a -> q, r, which share an axis of size `inner`."""
    return MatrixRecipe(
        _small_qr(t, m, n, inner), [], [], n * (2 * m * (n + inner) + _ROTATION_CYCLES), t.lanes
    )


@generated
def _small_qr(module: IRModule, name: str, t: T, m: int, n: int, inner: int) -> None:
    with in_groups(module, name, t, m, n) as g:
        a = g.load(m, n)
        g.store(m, inner, _basis(g, a, _triangulate(g, a, m, n), m, n, inner))
        g.store(inner, n, lambda i, j: g.k.select(j >= i, a[i, j], 0))


class _Rotation(NamedTuple):
    cosine: V
    sine: V
    tangent: V

    def apply(self, g: Group, x: Matrix, y: Matrix, begin: Int, end: Int) -> None:
        """Turn some elements of two columns."""
        for i in g.range(begin, end):
            u, v = x[i], y[i]
            x[i], y[i] = g.k.fma(self.cosine, u, -self.sine * v), g.k.fma(self.cosine, v, self.sine * u)


@contextlib.contextmanager
def _sweeps(g: Group, tolerance: float) -> Iterator[Callable[[V, V, V], Iterator[_Rotation]]]:
    """Repeat a sweep until it rotates nothing.

    It gets a function of a symmetric matrix of order 2, which yields the rotation that makes that diagonal,
    unless it is near enough in every lane.
    """
    k, info, sweeps = g.k, numbers.limits(g.t), g.k.slot(0)

    def if_needed(first: V, second: V, between: V) -> Iterator[_Rotation]:
        # Below the least bound, squares would lose digits.
        bound = k.fma(numbers.magnitude(first * second), tolerance**2, float(info.tiny / info.eps))
        is_needed = between * between > bound
        with k.when(k.any(is_needed)):
            has_rotated.set(True)
            gap, twice = second - first, between + between
            square = twice * twice
            run = numbers.magnitude(gap) + numbers.root(k.fma(gap, gap, square))
            rise, length = k.select(gap < 0, -twice, twice), numbers.root(k.fma(run, run, square))
            values = (run / length, 1), (rise / length, 0), (rise / run, 0)
            yield _Rotation(*(k.select(is_needed, *each) for each in values))

    with k.forever() as converged:
        has_rotated = k.slot(False, BOOL)
        yield if_needed
        sweeps.set(sweeps.get() + 1)
        k.jump_if(~has_rotated.get() | (sweeps.get() >= _MOST_SWEEPS), converged)


def _pairs(g: Group, n: int) -> Iterator[tuple[Int, Int]]:
    return ((p, q) for p in g.range(0, n - 1) for q in g.range(p + 1, n))


def _sort(g: Group, keys: Matrix, n: int, bases: Sequence[tuple[Matrix, int]], descends: bool) -> None:
    """Sort by selection, and move the columns of some matrices, of so many rows, with the keys."""
    for i in g.range(0, n - 1):
        place = g.best(i, n, lambda j: -keys[j] if descends else keys[j])
        for j in g.range(i + 1, n):
            with g.if_any(is_chosen := place.eq(g.number(j))):
                for x, rows in [(keys.transposed, 1), *bases]:
                    g.swap_if(is_chosen, x.corner(0, i), x.corner(0, j), 0, rows)


def _orientation(g: Group, basis: Matrix, rows: int, columns: int) -> Matrix:
    """Return for each column what `factorizations.orientation` does."""
    k, signs = g.k, g.matrix(columns)
    for j in g.range(0, columns):
        leading = k.slot(1, g.t)
        for done in g.range(0, rows):
            x = basis[rows - 1 - done, j]
            leading.set(k.select(x * x > LEADING_SHARE / rows, x, leading.get()))
        signs[j] = k.intrinsic("copysign", 1, leading.get())
    return signs


def _sweep_cycles(order: int, length: int) -> int:
    return _USUAL_SWEEPS * order * order * (_ROTATION_CYCLES + 4 * length) // 2


def eigh(t: T, n: int, vectors: bool) -> MatrixRecipe:
    """a -> values and maybe vectors. It fails unless the lower triangle is finite."""
    return MatrixRecipe(_small_eigh(t, n, vectors), [], [], _sweep_cycles(n, n), t.lanes)


@generated
def _small_eigh(module: IRModule, name: str, t: T, n: int, vectors: bool) -> None:
    with in_groups(module, name, t, n) as g:
        k, a, bases = g.k, g.load(n, n), [g.identity(n, n)] if vectors else []
        unscale, spoilt = g.scale_near_one(
            a, lambda: ((i, j) for i in g.range(0, n) for j in g.range(0, i + 1))
        )
        g.fail_if(spoilt.ne(0))
        with _sweeps(g, float(numbers.limits(t).eps) / 2) as if_needed:
            for p, q in _pairs(g, n):
                for rotation in if_needed(a[p, p], a[q, q], a[q, p]):
                    shift = rotation.tangent * a[q, p]
                    a[p, p], a[q, q] = a[p, p] - shift, a[q, q] + shift
                    a[q, p] = k.select(rotation.sine.eq(0), a[q, p], 0)
                    # Only the lower triangle is kept, so a line turns from a row into a column.
                    row_p, row_q = a.transposed.corner(0, p), a.transposed.corner(0, q)
                    rotation.apply(g, row_p, row_q, 0, p)
                    rotation.apply(g, a.corner(0, p), row_q, p + 1, q)
                    rotation.apply(g, a.corner(0, p), a.corner(0, q), q + 1, n)
                    for v in bases:
                        rotation.apply(g, v.corner(0, p), v.corner(0, q), 0, n)
        values = g.copy(Matrix(a.start, t, n + 1), n, 1)
        _sort(g, values, n, [(v, n) for v in bases], descends=False)
        g.store(n, 1, lambda i, _: values[i] * unscale)
        if vectors:
            signs = _orientation(g, bases[0], n, n)
            g.store(n, n, lambda i, j: bases[0][i, j] * signs[j])


def svd(t: T, m: int, n: int, job: str) -> MatrixRecipe:
    """a -> values, u, v. `job` is "A" for full bases, "S" for thin ones and "N" for none."""
    return MatrixRecipe(_small_svd(t, m, n, job), [], [], _sweep_cycles(min(m, n), m + n), t.lanes)


@generated
def _small_svd(module: IRModule, name: str, t: T, m: int, n: int, job: str) -> None:
    """Rotate the columns until they are orthogonal. QR then gives them directions, even those that vanish."""
    long, short = max(m, n), min(m, n)
    with in_groups(module, name, t, m, n) as g:
        k, a = g.k, g.load(m, n) if m >= n else g.load(m, n).transposed
        unscale, spoilt = g.scale_near_one(a, lambda: g.cells(long, short))
        turned = [(a, long)] if job == "N" else [(a, long), (g.identity(short, short), short)]
        with _sweeps(g, float(numbers.limits(t).eps) * math.sqrt(long)) as if_needed:
            for p, q in _pairs(g, short):
                x, y = a.corner(0, p), a.corner(0, q)
                for rotation in if_needed(*(g.dot(u, v, 0, long) for u, v in ((x, x), (y, y), (x, y)))):
                    for each, rows in turned:
                        rotation.apply(g, each.corner(0, p), each.corner(0, q), 0, rows)
        values = g.matrix(short)
        for j in g.range(0, short):
            values[j] = g.dot(a.corner(0, j), a.corner(0, j), 0, long)
        _sort(g, values, short, turned, descends=True)
        weights, bases, columns = _triangulate(g, a, long, short), [], long if job == "A" else short
        for j in g.range(0, short):
            values[j] = numbers.magnitude(a[j, j])
        if job != "N":
            left = _basis(g, a, weights, long, short, columns)
            for i, j in g.cells(long, short):
                left[i, j] = k.select(a[j, j] < 0, -left[i, j], left[i, j])
            bases = [(left, long), turned[1]]
        # Rounding may have changed the order of close values, and underflow that of tiny ones.
        _sort(g, values, short, bases, descends=True)
        g.store(short, 1, lambda i, _: k.fma(values[i], unscale, spoilt))
        if bases:
            (u, _), (v, _) = bases if m >= n else bases[::-1]
            widths = (columns, short) if m >= n else (short, columns)
            u_signs, v_signs = _orientation(g, u, m, widths[0]), _orientation(g, v, n, widths[1])
            for j in g.range(0, short):
                u_signs[j] = v_signs[j]
            g.store(m, widths[0], lambda i, j: k.fma(u[i, j], u_signs[j], spoilt))
            g.store(n, widths[1], lambda i, j: k.fma(v[i, j], v_signs[j], spoilt))
