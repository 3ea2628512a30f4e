"""Calls of LAPACK from routines, and the routines that solve and factor complex matrices by them.

LAPACK reads matrices by columns, so it sees the transpose of one of ours. It ends the process on a size that
it does not like, so none is ever negative, and no leading dimension is zero.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tailrace._src.native.codegen.linalg import numbers
from tailrace._src.native.codegen.linalg.routines import (
    Matrix,
    MatrixCall,
    MatrixRecipe,
    bytes_of,
    fill,
    generated,
    routine,
)
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import BOOL, I8, I32, I64, PTR, Int, IRFunction, IRModule, T, V
from tailrace._src.native.jit.structs import Struct, fields
from tailrace._src.native.runtime import lapack

# LAPACK's blocks have at most this many columns, and it wants room for a square of them besides.
_BLOCK = 64
_CALL_CYCLES = 2000
# Each piece packs the whole triangle again, which so many right-hand sides make up for.
_SIDES_IN_A_PIECE = 64
# Its sizes are 32-bit integers.
MOST_ELEMENTS = 2**31 - 1


def calling(module: IRModule, name: str) -> contextlib.AbstractContextManager[MatrixCall]:
    """Define a routine that calls LAPACK."""
    return routine(module, name, around=lapack.one_thread)


def recipe(
    name: str, sizes: Sequence[Index], scratch: Sequence[Index], cycles: Index, largest: Index
) -> MatrixRecipe:
    return MatrixRecipe(name, sizes, scratch, cycles + _CALL_CYCLES, largest_index=largest)


def block_room(rows: Index) -> Index:
    """Return the elements of work space that let LAPACK go by blocks of so many rows."""
    return (rows + _BLOCK + 1) * _BLOCK


def call_blas(k: IRFunction, t: T, name: str, *arguments: Any) -> None:
    """Call the routine for numbers of type `t`. Letters, sizes and numbers are passed by address."""

    def address(x: Any) -> V:
        value = k.value(ord(x), I8) if isinstance(x, str) else k.value(x)
        if value.t == PTR:
            return value
        value = value.to(I32) if value.t == I64 else value
        (place := k.alloca(value.t, 1, 16)).store(value)
        return place

    letter = {(32, 1): "s", (64, 1): "d", (32, 2): "c", (64, 2): "z"}[t.bits, t.lanes]
    k.call(lapack.symbol(letter + name), None, *map(address, arguments))


def call(k: IRFunction, t: T, name: str, *arguments: Any) -> V:
    """Call a routine whose last argument is its status, and return whether it failed."""
    status = k.slot(0, I32)
    call_blas(k, t, name, *arguments, status.address)
    return status.get().ne(0)


def by_columns(start: V, t: T, rows: Int) -> Matrix:
    return Matrix(start, t, 1, start.k.max(rows, 1))


def copy(target: Matrix, source: Matrix, rows: Int, columns: Int, test: Callable[[V], V] | None = None) -> V:
    """Copy a matrix, and return whether any element meets a test."""
    found = target.start.k.slot(False, BOOL)

    def element(i: V, j: V) -> V:
        x = source[i, j]
        if test:
            found.set(found.get() | test(x))
        return x

    fill(target, rows, columns, element)
    return found.get()


def identity(target: Matrix, rows: Int, columns: Int, first: Int = 0) -> None:
    """Fill a matrix with the columns of the identity from `first` on."""
    k, t = target.start.k, target.t
    fill(target, rows, columns, lambda i, j: numbers.from_real(k, k.value(i).eq(j + first).to(t.scalar), t))


def cholesky(t: T, n: Index) -> MatrixRecipe:
    """a -> factor."""
    return recipe(_cholesky(t), [n], [], n * n * ex.ceil_divide(n, 8), n * n)


@generated
def _cholesky(module: IRModule, name: str, t: T) -> None:
    with calling(module, name) as step:
        k, (n,) = step.k, step.sizes(1)
        a, lower = (Matrix(x, t, n) for x in step.arrays(2))
        fill(lower, n, n, lambda i, j: k.select(j <= i, a[i, j], 0))
        failed = k.slot(call(k, t, "potrf", "U", n, lower.start, n))
        with k.loop(0, n) as i:
            failed.set(failed.get() | ~(lower[i, i].lane(0) > 0))
        with k.when(failed.get(), rare=True):
            fill(lower, n, n, lambda i, j: k.select(j <= i, numbers.from_real(k, math.nan, t), 0))


class _Sides(Struct):
    """Right-hand sides, which threads solve in pieces. `swaps` and `columns` are for LU factors."""

    a, b, x, swaps, columns = fields(5, PTR)
    order, count = fields(2)

    def solve(self, worker: str) -> None:
        k, pieces = self.k, (self.count + (_SIDES_IN_A_PIECE - 1)) // _SIDES_IN_A_PIECE
        k.call(
            "tr_parallel", None, k.address(worker), self, pieces, self.order * self.order * self.count // 4
        )


@contextlib.contextmanager
def _each_piece(module: IRModule, name: str) -> Iterator[tuple[_Sides, V, V]]:
    """Define a worker by what it does with so many sides, from a first one on."""
    with module.function(name, None, _Sides, I64, I64) as k:
        job, begin, end = k.parameters
        with k.loop(begin * _SIDES_IN_A_PIECE, end * _SIDES_IN_A_PIECE, _SIDES_IN_A_PIECE) as first:
            yield job, first, k.min(job.count - first, _SIDES_IN_A_PIECE)


def triangular_solve(t: T, n: Index, sides: Index, lower: bool, is_transposed: bool) -> MatrixRecipe:
    """a, b -> x. `is_transposed` says that `a` lies by columns."""
    name = _triangular_solve(t, "L" if lower == is_transposed else "U", "T" if is_transposed else "N")
    return recipe(name, [n, sides], [], n * n * ex.ceil_divide(sides, 4), n * ex.larger(n, sides))


@generated
def _triangular_solve(module: IRModule, name: str, t: T, triangle: str, operation: str) -> None:
    with calling(module, name) as step:
        job = _Sides.on_stack(step.k)
        (job.order, job.count), (job.a, b, job.x) = step.sizes(2), step.arrays(3)
        step.k.copy(job.x, b, job.order * job.count * bytes_of(t))
        job.solve(_triangular_pieces(t, triangle, operation))


@generated
def _triangular_pieces(module: IRModule, name: str, t: T, triangle: str, operation: str) -> None:
    with _each_piece(module, name) as (job, first, count):
        k, n, x = job.k, job.order, Matrix(job.x, t).at(first)
        one = numbers.from_real(k, 1, t)
        call_blas(k, t, "trsm", "R", triangle, operation, "N", count, n, one, job.a, n, x, job.count)


def factor(a: Matrix, n: V, memory: V, swaps: V) -> tuple[Matrix, V, V]:
    """Return the LU factors, whether the matrix holds NaN, and whether it is singular."""
    factors = by_columns(memory, a.t, n)
    has_nan = copy(factors, a, n, n, numbers.is_nan)
    return factors, has_nan, call(n.k, a.t, "getrf", n, n, memory, factors.across, swaps)


def solve(t: T, n: Index, sides: Index | None) -> MatrixRecipe:
    """a, b -> x or, without sides, a -> inverse. It fails if a matrix is singular or holds NaN."""
    count = n if sides is None else sides
    scratch = [n * n * bytes_of(t), n * bytes_of(I32), n * count * bytes_of(t)]
    return recipe(_solve(t, sides is None), [n, count], scratch, n * n * (n + count), n * ex.larger(n, count))


@generated
def _solve(module: IRModule, name: str, t: T, inverts: bool) -> None:
    with calling(module, name) as step:
        job = _Sides.on_stack(step.k)
        (job.order, job.count), (a, *b, job.x) = step.sizes(2), step.arrays(2 if inverts else 3)
        (job.a, job.swaps, job.columns), job.b = step.scratch(3), b[0] if b else 0
        _, has_nan, is_singular = factor(Matrix(a, t, job.order), job.order, job.a, job.swaps)
        step.fail_if(has_nan | is_singular)
        job.solve(_solve_pieces(t, inverts))


@generated
def _solve_pieces(module: IRModule, name: str, t: T, inverts: bool) -> None:
    with _each_piece(module, name) as (job, first, count):
        k, n = job.k, job.order
        solution = by_columns(job.columns, t, n).corner(0, first)
        if inverts:
            identity(solution, n, count, first)
        else:
            copy(solution, Matrix(job.b, t, job.count).corner(0, first), n, count)
        call(k, t, "getrs", "N", n, count, job.a, n, job.swaps, solution.start, n)
        copy(Matrix(job.x, t, job.count).corner(0, first), solution, n, count)


def qr(t: T, m: Index, n: Index, inner: Index) -> MatrixRecipe:
    """a -> q, r, which share an axis of size `inner`."""
    room = block_room(widest := ex.larger(n, inner))
    scratch = [count * bytes_of(t) for count in (m * widest, inner, room)]
    return recipe(_qr(t), [m, n, inner, room], scratch, m * widest * inner, ex.larger(m * widest, room))


@generated
def _qr(module: IRModule, name: str, t: T) -> None:
    with calling(module, name) as step:
        k, (m, n, inner, room), (a, q, r) = step.k, step.sizes(4), step.arrays(3)
        memory, weights, work = step.scratch(3)
        x = by_columns(memory, t, m)
        copy(x, Matrix(a, t, n), m, n)
        call(k, t, "geqrf", m, n, memory, m, weights, work, room)
        fill(Matrix(r, t, n), inner, n, lambda i, j: k.select(j >= i, x[i, j], 0))
        call(k, t, "ungqr", m, inner, k.min(m, n), memory, m, weights, work, room)
        copy(Matrix(q, t, inner), x, m, inner)
