"""LU factors with partial pivoting, and what follows from them: solutions, inverses and determinants.

Real matrices are factored in their strips. A strip keeps the order of rows that it was finished in.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tailrace._src.native.codegen.linalg import lapack, numbers, strips
from tailrace._src.native.codegen.linalg.routines import (
    Matrix,
    MatrixCall,
    MatrixRecipe,
    bytes_of,
    generated,
    routine,
)
from tailrace._src.native.codegen.linalg.strips import DIVIDE, UNIT, Pipeline, elements
from tailrace._src.native.codegen.linalg.triangular import side_rows, solve_strips
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import BOOL, F64, I32, I64, PTR, IRFunction, IRModule, T, V
from tailrace._src.native.jit.structs import fields


class _Elimination(Pipeline):
    # For each row, `swaps` has the one that it was exchanged with. Without `b`, the sides are the identity.
    a, strips, swaps, b, x, side_strips = fields(6, PTR)
    order, sides, has_nan, is_singular = fields(4)

    def strip(self, row: T, number: V) -> Matrix:
        return Matrix(self.strips, row).corner(number * self.order)


def _swap(x: Matrix, i: V, j: V) -> None:
    x[i], x[j] = x[j], x[i]


def _eliminate(job: _Elimination, x: Matrix, row: T, number: V) -> None:
    """Do to `x` the steps of a finished strip."""
    k, n, first = job.k, job.order, number * row.lanes
    count, lower = k.min(n - first, row.lanes), elements(job.strip(row, number))
    end = first + count
    with k.loop(first, end) as i:
        _swap(x, i, Matrix(job.swaps, I32)[i].to(I64))
    strips.substitute(x.corner(first), lower.corner(first), 0, count, UNIT)
    strips.subtract_product(x.corner(end), lower.corner(end), x.corner(first), n - end, count)


def _factor_panel(job: _Elimination, strip: Matrix, first: V) -> None:
    """Each pass over the rows eliminates one column, and looks for the pivot of the next."""
    k, n, row, cells = job.k, job.order, strip.t, elements(strip)
    largest, chosen = k.slot(-1, row.scalar), k.slot(first)

    def consider(i: V, candidate: V) -> None:
        with k.when((size := numbers.magnitude(candidate)) > largest.get(), rare=True):
            largest.set(size)
            chosen.set(k.opaque(i))

    with k.loop(first, n) as i:
        consider(i, cells[i, 0])
    with k.loop(0, k.min(n - first, row.lanes)) as j:
        top, following = first + j, k.min(j + 1, row.lanes - 1)
        Matrix(job.swaps, I32)[top] = chosen.get().to(I32)
        _swap(strip, top, chosen.get())
        pivot, beside, lanes = cells[top, j], -cells[top, following], strips.lane_numbers(k, row)
        with k.when(pivot.eq(0), rare=True):
            job.is_singular = 1
        pivot = k.select(pivot.eq(0), 1, pivot)
        # The column itself becomes the multipliers, and those before it stay.
        change = k.select(lanes > j.to(I32), -strip[top], lanes.eq(j.to(I32)).to(row.scalar))
        mask = strips.without_lane(k, row, j)
        largest.set(-1)
        chosen.set(top + 1)
        with k.loop(top + 1, n) as i:
            multiplier = cells[i, j] / pivot
            candidate = k.fma(multiplier, beside, cells[i, following])
            strip[i] = k.fma(multiplier, change, strips.kept(strip[i], mask))
            consider(i, candidate)


@generated
def _factor_strips(module: IRModule, name: str, row: T) -> None:
    with module.function(name, None, _Elimination, I64, I64) as k:
        job = k.parameters[0]
        n = job.order
        with job.each_strip(strips.strip_count(row, n)) as number:
            strip, first = job.strip(row, number), number * row.lanes
            strips.load(strip, Matrix(job.a, row.scalar, n).corner(0, first), n, n - first)
            with k.loop(0, n) as i, k.when(numbers.is_nan(strip[i]), rare=True):
                job.has_nan = 1
            with k.loop(0, number) as earlier:
                job.wait_for(earlier)
                _eliminate(job, strip, row, earlier)
            _factor_panel(job, strip, first)
            job.finish(number)


@generated
def _solve_strips(module: IRModule, name: str, row: T, side_row: T) -> None:
    with module.function(name, None, _Elimination, I64, I64) as k:
        job, begin, end = k.parameters
        n, sides, t = job.order, job.sides, row.scalar
        x, panels = Matrix(job.side_strips, side_row).corner(begin * n), strips.strip_count(row, n)
        with k.loop(begin * side_row.lanes, end * side_row.lanes, side_row.lanes) as left:
            with k.when(job.b.eq(0)) as otherwise:
                strips.identity(x, left, n)
                otherwise()
                strips.load(x, Matrix(job.b, t, sides).corner(0, left), n, sides - left)
            with k.loop(0, panels) as number:
                _eliminate(job, x, row, number)
            with k.loop(0, panels) as done:
                number = panels - 1 - done
                first, upper = number * row.lanes, elements(job.strip(row, number))
                count = k.min(n - first, row.lanes)
                triangle = upper.corner(first).backwards(count, count)
                strips.substitute(x.corner(first).backwards(count), triangle, 0, count, DIVIDE)
                strips.subtract_product(x, upper, x.corner(first), first, count)
            strips.store(x, Matrix(job.x, t, sides).corner(0, left), n, sides - left)


def _factor_type(t: T, n: Index) -> T:
    """Return the type of a row of the strips or, for LAPACK, of a complex number."""
    return t if t.lanes == 2 else strips.row_type(t, n)


def _recipe(name: str, t: T, n: Index) -> MatrixRecipe:
    cycles = strips.cycles_for(t, n * n * (ex.floor_divide(n, 3) + 2 * strips.WIDTH) * t.lanes**2)
    factors = n * n * bytes_of(t) if t.lanes == 2 else strips.strip_bytes(_factor_type(t, n), n, n)
    return MatrixRecipe(
        name, [n, cycles], [factors, n * bytes_of(I32)], cycles, largest_index=n * n if t.lanes == 2 else 0
    )


def _factor(job: _Elimination, row: T, cycles: V) -> None:
    job.has_nan, job.is_singular = 0, 0
    job.start(_factor_strips(row), strips.strip_count(row, job.order), cycles)


def solve(t: T, n: Index, sides: Index | None) -> MatrixRecipe:
    """a, b -> x or, without sides, a -> inverse. It fails if a matrix is singular or holds NaN."""
    count = n if sides is None else sides
    rows = [strips.row_type(t, n)] if sides is None else side_rows(t, sides)
    name, sizes, scratch, cycles, *_ = _recipe(_solve(sides is None, strips.row_type(t, n), *rows), t, n)
    more = strips.cycles_for(t, n * n * ex.larger(count, rows[0].lanes))
    return MatrixRecipe(
        name, [*sizes, count, more], [*scratch, strips.strip_bytes(rows[-1], n, count)], cycles + more
    )


@generated
def _solve(module: IRModule, name: str, inverts: bool, row: T, *rows: T) -> None:
    with routine(module, name) as call:
        job = _Elimination.on_stack(call.k, align=64)
        job.order, to_factor, job.sides, to_solve = call.sizes(4)
        job.a, job.b = (*call.arrays(1), 0) if inverts else call.arrays(2)
        (job.x,) = call.arrays(1)
        job.strips, job.swaps, job.side_strips = call.scratch(3)
        _factor(job, row, to_factor)
        call.fail_if((job.has_nan | job.is_singular).ne(0))
        solve_strips(job, {each: _solve_strips(row, each) for each in rows}, job.sides, to_solve)


class _Factors(NamedTuple):
    t: T
    order: V
    pivot: Callable[[V], V]
    swapped_with: Callable[[V], V]
    has_nan: V
    # Writes both factors into one matrix.
    store: Callable[[Matrix], object]


@contextlib.contextmanager
def _factored(
    module: IRModule, name: str, row: T, results: int
) -> Iterator[tuple[MatrixCall, _Factors, list[V]]]:
    """Define a routine that starts by factoring its one operand. Yield the addresses of its results too."""
    with lapack.calling(module, name) if row.lanes == 2 else routine(module, name) as call:
        k, (n, cycles), (a, *outputs) = call.k, call.sizes(2), call.arrays(1 + results)
        memory, swaps = call.scratch(2)
        if row.lanes == 2:
            factors, has_nan, _ = lapack.factor(Matrix(a, row, n), n, memory, swaps)

            def counted_from_one(i: V) -> V:
                return Matrix(swaps, I32)[i].to(I64) - 1

            store = functools.partial(lapack.copy, source=factors, rows=n, columns=n)
            yield call, _Factors(row, n, lambda i: factors[i, i], counted_from_one, has_nan, store), outputs
            return
        job = _Elimination.on_stack(k, align=64)
        job.order, job.a, job.strips, job.swaps = n, a, memory, swaps
        _factor(job, row, cycles)

        def pivot(i: V) -> V:
            return elements(job.strip(row, i // row.lanes))[i, i % row.lanes]

        def swapped_with(i: V) -> V:
            return Matrix(swaps, I32)[i].to(I64)

        def unpack(target: Matrix) -> None:
            with k.loop(0, n, row.lanes) as first:
                strip = job.strip(row, first // row.lanes)
                with k.loop(first + row.lanes, n) as i:
                    _swap(strip, i, swapped_with(i))
                strips.store(strip, target.corner(0, first), n, n - first)

        yield call, _Factors(row.scalar, n, pivot, swapped_with, job.has_nan.ne(0), unpack), outputs


def factors(t: T, n: Index) -> MatrixRecipe:
    """a -> both factors, order of rows. It fails if a pivot is zero or NaN."""
    return _recipe(_factors(_factor_type(t, n)), t, n)


@generated
def _factors(module: IRModule, name: str, row: T) -> None:
    with _factored(module, name, row, 2) as (call, lu, (packed, order)):
        k, n, rows = call.k, lu.order, Matrix(order, I64)
        lu.store(Matrix(packed, lu.t, n))
        with k.loop(0, n) as i:
            rows[i] = i
        with k.loop(0, n) as i:
            call.fail_if(~(numbers.modulus(lu.pivot(i)) > 0))
            _swap(rows, i, lu.swapped_with(i))


def _signed_product(k: IRFunction, lu: _Factors, factor: Callable[[V], V]) -> V:
    """Multiply a function of each pivot, and the sign of the permutation."""
    product, is_odd = k.slot(numbers.from_real(k, 1, lu.t)), k.slot(False, BOOL)
    with k.loop(0, lu.order) as i:
        product.set(numbers.times(product.get(), factor(lu.pivot(i))))
        is_odd.set(is_odd.get() ^ lu.swapped_with(i).ne(i))
    return k.select(lu.has_nan, math.nan, k.select(is_odd.get(), -product.get(), product.get()))


def determinant(t: T, n: Index) -> MatrixRecipe:
    """a -> determinant."""
    return _recipe(_determinant(_factor_type(t, n)), t, n)


@generated
def _determinant(module: IRModule, name: str, row: T) -> None:
    with _factored(module, name, row, 1) as (call, lu, (result,)):
        result.store(_signed_product(call.k, lu, lambda pivot: pivot))


def log_determinant(t: T, n: Index) -> MatrixRecipe:
    """a -> sign, logarithm."""
    return _recipe(_log_determinant(_factor_type(t, n)), t, n)


@generated
def _log_determinant(module: IRModule, name: str, row: T) -> None:
    with _factored(module, name, row, 2) as (call, lu, (sign, logarithm)):
        k = call.k
        total, product = k.slot(0, F64), _signed_product(k, lu, numbers.phase)
        sign.store(k.select(k.any(product.ne(0)), product, 0))
        with k.loop(0, lu.order) as i:
            total.set(total.get() + k.call("log", F64, numbers.modulus(lu.pivot(i)).to(F64)))
        result = k.select(lu.has_nan, math.nan, total.get()).to(row.scalar)
        logarithm.store(numbers.from_real(k, result, lu.t))
