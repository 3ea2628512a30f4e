"""Square roots, logarithms and Sylvester's equation, through LAPACK's Schur form.

Its triangle is made complex. A result is NaN if it or an operand is not finite, or if it should be real and
is not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.native.codegen.linalg import lapack, numbers
from tailrace._src.native.codegen.linalg.lapack import block_room, by_columns, calling
from tailrace._src.native.codegen.linalg.numbers import conjugate, from_parts, from_real, modulus, times
from tailrace._src.native.codegen.linalg.routines import (
    Matrix,
    MatrixCall,
    MatrixRecipe,
    bytes_of,
    fill,
    generated,
)
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import BOOL, I32, I64, PTR, IRModule, T, V

# Within this distance of the identity, Gauss's rule with so many nodes gives a logarithm to double precision.
_NEAR_IDENTITY, _NODES = 0.25, 8
# Each root halves the logarithm, which even in a triangle of huge numbers is then soon small.
_MOST_ROOTS = 1100
# SciPy puts this in the place of an eigenvalue of zero, which has no logarithm.
_NEARLY_ZERO = 1e-20


def _recipe(name: str, t: T, n: Index, squares: int) -> MatrixRecipe:
    size, room = bytes_of(t.times(2)), 2 * block_room(n)
    scratch = [(room + 2 * n) * size, *[n * n * size] * (squares + 1)]
    return lapack.recipe(name, [n, room], scratch, n * n * (8 * n + 200), n * n)


class _SchurForm(NamedTuple):
    """A matrix as `basis @ triangle @ adjoint(basis)`."""

    triangle: Matrix
    basis: Matrix


class _Work:
    """The complex square matrices of a routine, which lie by columns."""

    def __init__(self, call: MatrixCall, t: T, squares: int, operands: int) -> None:
        self.k, self.t, self.complex = call.k, t, t.times(2)
        self.order, self._room = call.sizes(2)
        *self.operands, self._result = (Matrix(x, t, self.order) for x in call.arrays(operands + 1))
        self._space, *rest = call.scratch(squares + 2)
        self._spare, *self.squares = (by_columns(x, self.complex, self.order) for x in rest)
        self.failed = self.k.slot(False, BOOL)

    def fill(self, target: Matrix, element: Any) -> None:
        fill(target, self.order, self.order, element)

    def widen(self, target: Matrix, source: Matrix) -> None:
        self.fill(target, lambda i, j: source[i, j] if source.t.lanes == 2 else from_parts(source[i, j], 0))

    def check(self, x: Matrix) -> None:
        with self.k.loop(0, self.order) as i, self.k.loop(0, self.order) as j:
            self.failed.set(self.failed.get() | numbers.is_not_finite(x[i, j]))

    def decompose(self, a: Matrix, form: _SchurForm) -> _SchurForm:
        k, n, t, null = self.k, self.order, self.t, self.k.value(0, PTR)
        # The real form takes a third of the time. Both its matrices fit in the spare one.
        real = _SchurForm(*(by_columns(self._spare.start.at(i * n * n, t), t, n) for i in range(2)))
        found, work = form if t.lanes == 2 else real, Matrix(self._space, self.complex)
        self.check(a)
        self.fill(found.triangle, lambda i, j: k.select(self.failed.get(), 0, a[i, j]))
        first, second = work.at(self._room), work.at(self._room + n)
        values, more = ([first], [second]) if t.lanes == 2 else ([first, second], [])
        arguments = n, found.triangle.start, n, 0, *values, found.basis.start, n, self._space, self._room
        self.failed.set(
            self.failed.get() | lapack.call(k, t, "gees", "V", "N", null, *arguments, *more, null)
        )
        if t.lanes == 1:
            for target, source in zip(form, real):
                self.widen(target, source)
            with k.loop(1, n) as j, k.when(real.triangle[j, j - 1].ne(0)):
                self._split_block(form, j, Matrix(second, t)[j - 1], real.triangle[j, j - 1])
        return form

    def _split_block(self, form: _SchurForm, j: V, imag: V, below: V) -> None:
        """Make a block of order 2 triangular. Its diagonal is the real part of both its values."""
        k, n, length = self.k, self.order, modulus(from_parts(imag, below))
        cosine, sine = from_parts(k.value(0, imag.t), imag / length), below / length

        def turn(x: Matrix, factor: V) -> None:
            with k.loop(0, n) as i:
                u, v = x[i, j - 1], x[i, j]
                x[i, j - 1], x[i, j] = times(factor, u) + v * sine, times(conjugate(factor), v) - u * sine

        turn(form.triangle.transposed, conjugate(cosine))
        turn(form.triangle, cosine)
        turn(form.basis, cosine)
        form.triangle[j, j - 1] = 0

    def _multiply(self, target: Matrix, a: Matrix, b: Matrix, how: str) -> None:
        k, n, t = self.k, self.order, self.complex
        one, zero = from_real(k, 1, t), from_real(k, 0, t)
        lapack.call_blas(k, t, "gemm", *how, n, n, n, one, a.start, n, b.start, n, zero, target.start, n)

    def change_bases(self, x: Matrix, left: Matrix, right: Matrix, is_back: bool) -> None:
        self._multiply(self._spare, left, x, "NN" if is_back else "CN")
        self._multiply(x, self._spare, right, "NC" if is_back else "NN")

    def finish(self, x: Matrix, may_be_complex: bool = False) -> None:
        k, t = self.k, self.t
        self.check(x)
        if may_be_complex and t.lanes == 1:
            largest = k.slot(0, self.complex)
            with k.loop(0, self.order) as j, k.loop(0, self.order) as i:
                largest.set(k.max(numbers.magnitude(x[i, j]), largest.get()))
            # An imaginary part this small changes the square by no more than rounding does.
            noise = math.sqrt(numbers.limits(t).eps) * largest.get().lane(0)
            self.failed.set(self.failed.get() | (largest.get().lane(1) > noise))
        missing = from_real(k, math.nan, t)
        self.fill(
            self._result, lambda i, j: k.select(self.failed.get(), missing, x[i, j].shuffle(range(t.lanes)))
        )


def _complex_root(z: V) -> V:
    k, real, imag = z.k, z.lane(0), z.lane(1)
    larger = numbers.root(0.5 * modulus(z) + 0.5 * numbers.magnitude(real))
    smaller = k.select(larger.eq(0), 0, numbers.magnitude(imag) / (larger + larger))
    first, second = k.select(real < 0, smaller, larger), k.select(real < 0, larger, smaller)
    return from_parts(first, k.intrinsic("copysign", second, imag))


@generated
def _triangular_root(module: IRModule, name: str, t: T) -> None:
    """Replace an upper triangle by its principal root, a column at a time."""
    with module.function(name, None, PTR, I64) as k:
        start, n = k.parameters
        x = by_columns(start, t, n)
        with k.loop(0, n) as j:
            x[j, j], column = _complex_root(x[j, j]), x.corner(0, j)
            with k.loop(0, j) as done:
                i = j - 1 - done
                total, earlier = x[i, i] + x[j, j], x.corner(0, i)
                quotient = times(column[i], conjugate(numbers.phase(total))) / modulus(total)
                column[i] = solved = k.select(k.any(column[i].ne(0)), quotient, 0)
                with k.loop(0, i) as above:
                    column[above] -= times(earlier[above], solved)


def square_root(t: T, n: Index) -> MatrixRecipe:
    """a -> root."""
    return _recipe(_square_root(t), t, n, 2)


@generated
def _square_root(module: IRModule, name: str, t: T) -> None:
    with calling(module, name) as call:
        work = _Work(call, t, squares=2, operands=1)
        triangle, basis = work.decompose(work.operands[0], _SchurForm(*work.squares))
        call.k.call(_triangular_root(work.complex), None, triangle.start, work.order)
        work.change_bases(triangle, basis, basis, is_back=True)
        work.finish(triangle, may_be_complex=True)


def sylvester(t: T, n: Index) -> MatrixRecipe:
    """a, b, c -> x, for which `a @ x + x @ b == c`."""
    return _recipe(_sylvester(t), t, n, 5)


@generated
def _sylvester(module: IRModule, name: str, t: T) -> None:
    with calling(module, name) as call:
        k, work = call.k, _Work(call, t, squares=5, operands=3)
        (a, b, c), (x, *squares), n = work.operands, work.squares, work.order
        left, right = work.decompose(a, _SchurForm(*squares[:2])), work.decompose(b, _SchurForm(*squares[2:]))
        work.check(c)
        work.widen(x, c)
        work.change_bases(x, left.basis, right.basis, is_back=False)
        scale, triangles = k.slot(1, t.scalar), (left.triangle.start, n, right.triangle.start, n)
        lapack.call(k, work.complex, "trsyl", "N", "N", 1, n, n, *triangles, x.start, n, scale.address)
        work.fill(x, lambda i, j: x[i, j] / scale.get())
        work.change_bases(x, left.basis, right.basis, is_back=True)
        work.finish(x)


def logarithm(t: T, n: Index) -> MatrixRecipe:
    """a -> logarithm, for complex matrices."""
    return _recipe(_logarithm(t), t, n, 5)


def _table(work: _Work, values: Sequence[float]) -> Matrix:
    table = Matrix(work.k.alloca(work.t.scalar, len(values)), work.t.scalar)
    for i, value in enumerate(values):
        table[i] = value
    return table


@generated
def _logarithm(module: IRModule, name: str, t: T) -> None:
    """Take roots until the triangle is `I + x` with a small `x`, and then integrate `x / (I + s * x)`."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    with calling(module, name) as call:
        k, work = call.k, _Work(call, t, squares=5, operands=1)
        n, (total, term, divisor, *squares) = work.order, work.squares
        (x, basis), one = work.decompose(work.operands[0], _SchurForm(*squares)), from_real(k, 1, t)
        work.fill(total, lambda i, j: 0)
        with k.loop(0, n) as i:
            x[i, i] = value = k.select(k.any(x[i, i].ne(0)), x[i, i], from_real(k, _NEARLY_ZERO, t))
            suffix = "f" if t.bits == 32 else ""
            angle = k.call(f"atan2{suffix}", t.scalar, value.lane(1), value.lane(0))
            total[i, i] = from_parts(k.call(f"log{suffix}", t.scalar, modulus(value)), angle)

        def offset(i: V, j: V) -> V:
            return x[i, j] - k.select(i.eq(j), one, 0)

        factor, roots = k.slot(1, t.scalar), k.slot(0, I32)
        with k.forever() as near:
            is_far = k.slot(False, BOOL)
            with k.loop(0, n) as j:
                norm = k.slot(0, t.scalar)
                with k.loop(0, j + 1) as i:
                    norm.set(norm.get() + modulus(offset(i, j)))
                is_far.set(is_far.get() | (norm.get() > _NEAR_IDENTITY))
            k.jump_if(~is_far.get() | (roots.get() >= _MOST_ROOTS), near)
            k.call(_triangular_root(t), None, x.start, n)
            factor.set(2 * factor.get())
            roots.set(roots.get() + 1)
        places, shares = _table(work, list((nodes + 1) / 2)), _table(work, list(weights / 2))
        with k.loop(0, _NODES) as node:
            work.fill(term, offset)
            work.fill(divisor, lambda i, j: term[i, j] * places[node] + k.select(i.eq(j), one, 0))
            lapack.call_blas(k, t, "trsm", "L", "U", "N", "N", n, n, one, divisor.start, n, term.start, n)
            with k.loop(0, n) as j, k.loop(0, j) as i:
                total[i, j] += term[i, j] * (shares[node] * factor.get())
        work.change_bases(total, basis, basis, is_back=True)
        work.finish(total)
