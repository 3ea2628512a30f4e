"""Triangular systems and Cholesky factors of real matrices, by strips."""

from __future__ import annotations

import math

from tailrace._src.native.codegen.gemm.tiles import transpose_function
from tailrace._src.native.codegen.linalg import strips
from tailrace._src.native.codegen.linalg.numbers import root
from tailrace._src.native.codegen.linalg.routines import Matrix, MatrixRecipe, bytes_of, generated, routine
from tailrace._src.native.codegen.linalg.strips import DIVIDE, Pipeline, elements
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import I32, I64, PTR, Int, IRModule, T, V
from tailrace._src.native.jit.structs import Field, Struct, fields


def side_rows(t: T, sides: Index) -> list[T]:
    """Return the types of row for right-hand sides. If their number is not known, it may be one."""
    return [strips.row_type(t, count) for count in ([sides] if type(sides) is int else [1, sides])]


def solve_strips(job: V, workers: dict[T, str], sides: V, cycles: V) -> None:
    """Share the strips of the right-hand sides out, to the narrowest of the workers that takes them all."""
    k, (narrow, *_), (*_, wide) = job.k, workers, workers
    worker = k.select(sides <= narrow.lanes, k.address(workers[narrow]), k.address(workers[wide]))
    k.call("tr_parallel", None, worker, job, strips.strip_count(wide, sides), cycles)


class _System(Struct):
    a, b, x, strips = fields(4, PTR)
    order, sides, down, across, direction = fields(5)


def triangular_solve(t: T, n: Index, sides: Index, lower: bool, is_transposed: bool) -> MatrixRecipe:
    """a, b -> x. `is_transposed` says that `a` lies by columns."""
    rows = side_rows(t, sides)
    cycles = strips.cycles_for(t, n * n * ex.larger(sides, rows[0].lanes))
    sizes = [n, sides, *((1, n) if is_transposed else (n, 1)), 1 if lower else -1, cycles]
    return MatrixRecipe(_triangular_solve(*rows), sizes, [strips.strip_bytes(rows[-1], n, sides)], cycles)


@generated
def _triangular_solve(module: IRModule, name: str, *rows: T) -> None:
    with routine(module, name) as call:
        job = _System.on_stack(call.k)
        job.order, job.sides, job.down, job.across, job.direction, cycles = call.sizes(6)
        job.a, job.b, job.x = call.arrays(3)
        (job.strips,) = call.scratch(1)
        solve_strips(job, {row: _substitute_strips(row) for row in rows}, job.sides, cycles)


@generated
def _substitute_strips(module: IRModule, name: str, row: T) -> None:
    with module.function(name, None, _System, I64, I64) as k:
        job, begin, end = k.parameters
        n, sides, direction, t = job.order, job.sides, job.direction, row.scalar
        strip, a = Matrix(job.strips, row).corner(begin * n), Matrix(job.a, t, job.down, job.across)
        # An upper triangle is a lower one from its last element backwards.
        first = k.select(direction > 0, 0, n - 1)
        triangle = Matrix(a.at(first, first), t, direction * a.down, direction * a.across)
        with k.loop(begin * row.lanes, end * row.lanes, row.lanes) as left:
            strips.load(strip, Matrix(job.b, t, sides).corner(0, left), n, sides - left)
            strips.substitute(Matrix(strip.at(first), row, direction), triangle, 0, n, DIVIDE)
            strips.store(strip, Matrix(job.x, t, sides).corner(0, left), n, sides - left)


class _Cholesky(Pipeline):
    a, factor, strips = fields(3, PTR)
    order, failed = Field(), Field()


def cholesky(t: T, n: Index) -> MatrixRecipe:
    """a -> factor."""
    row, cycles = strips.row_type(t, n), strips.cycles_for(t, n * n * (ex.floor_divide(n, 6) + strips.WIDTH))
    return MatrixRecipe(_cholesky(row), [n, cycles], [strips.strip_bytes(row, n, n)], cycles)


@generated
def _cholesky(module: IRModule, name: str, row: T) -> None:
    with routine(module, name) as call:
        k, (n, cycles) = call.k, call.sizes(2)
        job = _Cholesky.on_stack(k, align=64)
        job.a, job.factor = call.arrays(2)
        (job.strips,), job.order, job.failed = call.scratch(1), n, 0
        job.start(_cholesky_strips(row), strips.strip_count(row, n), cycles)
        with k.when(job.failed.ne(0), rare=True), k.loop(0, n) as i, k.loop(0, i + 1) as j:
            Matrix(job.factor, row.scalar, n)[i, j] = math.nan


def transpose(target: Matrix, source: Matrix, rows: Int, columns: Int) -> None:
    """Copy so many rows and columns of `source`, of which there is at least one. Both lie by rows."""
    stride = source.down * bytes_of(source.t)
    function = transpose_function(source.t.bits)
    target.start.k.call(function, None, target.start, source.start, columns, rows, stride, target.down)


@generated
def _cholesky_strips(module: IRModule, name: str, row: T) -> None:
    """A strip is some rows of the factor, transposed. It solves a system with the rows above them."""
    width, height = row.lanes, strips.tile_shape(row)[0]
    with module.function(name, None, _Cholesky, I64, I64) as k:
        job, unit, _ = k.parameters
        n = job.order
        a, factor = Matrix(job.a, row.scalar, n), Matrix(job.factor, row.scalar, n)
        strip = Matrix(job.strips, row).corner(unit * n)
        with job.each_strip(strips.strip_count(row, n)) as number:
            first = number * width
            count = k.min(n - first, width)
            end = first + count
            with k.when(count < width):
                k.clear(strip.start, end * bytes_of(row))
            transpose(elements(strip), a.corner(first), count, end)
            with k.loop(first, end) as i:
                k.clear(factor.at(i, end), (n - end) * bytes_of(row.scalar))
            with k.loop(0, first, height) as top:
                bottom = k.min(top + height, first)
                job.wait_for((bottom - 1) // width)
                strips.substitute(strip, factor, top, bottom, DIVIDE)
            block = strip.corner(first)
            strips.subtract_product(block, elements(strip).transposed, strip, count, first)
            with k.loop(0, count) as j:
                square = elements(block)[j, j]
                with k.when(~(square > 0), rare=True):
                    job.failed = 1
                pivot, lanes = root(square), strips.lane_numbers(k, row)
                diagonal = k.select(lanes.eq(j.to(I32)), pivot, 0)
                block[j] = line = k.select(lanes > j.to(I32), block[j] / pivot, diagonal)
                with k.loop(j + 1, count) as i:
                    block[i] = k.fma(-elements(block)[j, i], line, block[i])
            transpose(factor.corner(first), elements(strip), end, count)
            job.finish(number)
