"""QR factors of real matrices, by Householder's reflections in strips. The signs are LAPACK's.

Each column is first scaled by a power of two. That changes no digit, and no sum of squares can then overflow.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from tailrace._src.native.codegen.linalg import numbers, strips
from tailrace._src.native.codegen.linalg.routines import (
    Matrix,
    MatrixCall,
    MatrixRecipe,
    bytes_of,
    generated,
    routine,
)
from tailrace._src.native.codegen.linalg.strips import MULTIPLY, Pipeline, elements
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import BOOL, I32, I64, PTR, IRFunction, IRModule, Slot, T, V
from tailrace._src.native.jit.structs import Field, fields

# Sums down a column go in pieces of this many rows, which bounds their rounding and suits the first cache.
_PIECE = 64


class Reflection(NamedTuple):
    """`I - weight * outer(v, v)` leaves only `head` of a column. `v` is 1, then the rest times `scale`."""

    head: V
    weight: V
    scale: V


def reflection(first: V, squares: V, has_rest: V) -> Reflection:
    """Find it from a column's first element and the others' sum of squares, which may have underflowed."""
    k, info = first.k, numbers.limits(first.t)
    total = k.fma(first, first, squares)
    head = k.intrinsic("copysign", numbers.root(total), -first)
    is_regular = has_rest & ~(total < float(info.tiny / info.eps))
    return Reflection(
        k.select(is_regular, head, k.select(has_rest, -first, first)),
        k.select(is_regular, (head - first) / head, k.select(has_rest, k.value(2, first.t), 0)),
        k.select(is_regular, 1 / (first - head), 0),
    )


class Householder(Pipeline):
    # A finished strip holds its reflections' vectors. Its square in `overlaps` has their products with each
    # other, below their weights on the diagonal.
    a, q, r, strips, overlaps, q_strips = fields(6, PTR)
    # If there is one, `q` is the basis times this square matrix, which the identity continues.
    seed = Field(PTR)
    # `inner` is the size that the factors share. From column `spoilt` on, the reflections are not finite.
    rows, columns, inner, spoilt, cycles = fields(5)

    @classmethod
    def for_call(cls, call: MatrixCall) -> Householder:
        """Take the sizes and the scratch arrays of `qr`."""
        job = cls.on_stack(call.k, align=64)
        job.rows, job.columns, job.inner, job.cycles = call.sizes(4)
        job.strips, job.overlaps, job.q_strips = call.scratch(3)
        job.spoilt, job.seed = job.inner, 0
        return job

    def reduce(self, row: T) -> None:
        """Fill `r` from `a`."""
        self.start(_reduce_strips(row), strips.strip_count(row, self.columns), self.cycles)

    def expand(self, row: T) -> None:
        """Fill `q`."""
        self.start(_basis_strips(row), strips.strip_count(row, self.inner), self.cycles)


@contextlib.contextmanager
def _summing(k: IRFunction, begin: V, end: V, total: Slot) -> Iterator[tuple[V, Slot]]:
    """Loop over rows, with a sum that is added to `total` after each piece."""
    total.set(0)
    with k.loop(begin, end, _PIECE) as top:
        part = k.slot(0, total.t)
        with k.loop(top, k.min(top + _PIECE, end)) as i:
            yield i, part
        total.set(total.get() + part.get())


def _factor_panel(job: Householder, strip: Matrix, overlaps: Matrix, first: V, count: V) -> None:
    """Each pass over the rows reflects by one column, and multiplies the next with all the others."""
    k, m, row, cells = job.k, job.rows, strip.t, elements(strip)
    products, size = k.slot(0, row), k.slot(0, row.scalar)
    with _summing(k, first + 1, m, products) as (i, part):
        part.set(k.fma(cells[i, 0], strip[i], part.get()))
        size.set(size.get() + numbers.magnitude(cells[i, 0]))
    with k.loop(0, count) as j:
        top, following, lanes = first + j, k.min(j + 1, row.lanes - 1), strips.lane_numbers(k, row)
        is_own, is_later = lanes.eq(j.to(I32)), lanes > j.to(I32)
        overlaps[j] = products.get()
        head, weight, scale = reflection(cells[top, j], elements(overlaps)[j, j], size.get().ne(0))
        # One that is not finite is left out, so that it spoils no earlier column.
        is_spoilt = numbers.is_not_finite(weight)
        job.spoilt = k.select(is_spoilt, k.min(job.spoilt, top), job.spoilt)
        weight = k.select(is_spoilt, 0, weight)
        along = k.select(weight.eq(0), 0, k.fma(scale, products.get(), strip[top]))
        overlaps[j] = k.select(is_own, weight, along)
        change = k.select(is_later, along * -weight, is_own.to(row.scalar))
        beside = elements(overlaps)[j, following] * -weight
        strip[top] = k.select(is_own, head, k.select(is_later, strip[top] + change, strip[top]))
        mask, bits = strips.without_lane(k, row, j), T("i", row.bits)
        is_used = k.select(is_spoilt, k.value(0, bits), -1)

        def reflected(i: V) -> tuple[V, V]:
            v = strips.kept(cells[i, j] * scale, is_used)
            next_element = k.fma(v, beside, cells[i, following])
            strip[i] = line = k.fma(v, change, strips.kept(strip[i], mask))
            return next_element, line

        with k.when(top + 1 < m):
            reflected(top + 1)
        size.set(0)
        with _summing(k, top + 2, m, products) as (i, part):
            next_element, line = reflected(i)
            part.set(k.fma(next_element, line, part.get()))
            size.set(size.get() + numbers.magnitude(next_element))


def subtract_inner_products(target: Matrix, vectors: Matrix, x: Matrix, rows: V, count: V) -> None:
    """Subtract from each row of a strip the product of one of the vectors with the strip `x`."""
    with rows.k.loop(0, rows, _PIECE) as top:
        depth = rows.k.min(rows - top, _PIECE)
        strips.subtract_product(target, vectors.corner(top).transposed, x.corner(top), count, depth)


def reflect(x: Matrix, panel: Matrix, overlaps: Matrix, rows: V, count: V, is_backwards: bool) -> None:
    """Apply a panel's reflections to the rows of a strip, first to last or else backwards."""
    k = rows.k
    k.call(
        _reflect(x.t), None, x.start, panel.start, overlaps.start, rows, count, k.value(is_backwards, BOOL)
    )


@generated
def _reflect(module: IRModule, name: str, row: T) -> None:
    with module.function(name, None, PTR, PTR, PTR, I64, I64, BOOL) as k:
        start, reflections, square, rows, count, is_backwards = k.parameters
        x, vectors = Matrix(start, row), elements(Matrix(reflections, row))
        overlaps, along = elements(Matrix(square, row)), Matrix(k.alloca(row, row.lanes, 64), row)
        k.clear(along.start, count * bytes_of(row))
        subtract_inner_products(along, vectors, x, rows, count)
        with k.loop(0, count) as j:
            along[j] = -along[j]
        with k.when(is_backwards) as otherwise:
            triangle = overlaps.transposed.backwards(count, count)
            strips.substitute(along.backwards(count), triangle, 0, count, MULTIPLY)
            otherwise()
            strips.substitute(along, overlaps, 0, count, MULTIPLY)
        strips.subtract_product(x, vectors, along, rows, count)


def _reflect_by(job: Householder, x: Matrix, number: V, is_backwards: bool) -> None:
    k, row, m = job.k, x.t, job.rows
    first = number * row.lanes
    panel = Matrix(job.strips, row).corner(number * m + first)
    overlaps = Matrix(job.overlaps, row).corner(first)
    count = k.min(k.min(m, job.columns) - first, row.lanes)
    reflect(x.corner(first), panel, overlaps, m - first, count, is_backwards)


@generated
def _reduce_strips(module: IRModule, name: str, row: T) -> None:
    with module.function(name, None, Householder, I64, I64) as k:
        job = k.parameters[0]
        m, n, t, lanes = job.rows, job.columns, row.scalar, strips.lane_numbers(k, row)
        steps, line = k.min(m, n), Matrix(k.alloca(row, 1, 64), row)
        panels = strips.strip_count(row, steps)
        with job.each_strip(strips.strip_count(row, n)) as number:
            strip, first = Matrix(job.strips, row).corner(number * m), number * row.lanes
            strips.load(strip, Matrix(job.a, t, n).corner(0, first), m, n - first)
            largest = k.slot(0, row)
            with k.loop(0, m) as i:
                largest.set(k.max(numbers.magnitude(strip[i]), largest.get()))
            scale, unscale = numbers.power_of_two_scales(largest.get())
            with k.loop(0, m) as i:
                strip[i] *= scale
            with k.loop(0, k.min(number, panels)) as earlier:
                job.wait_for(earlier)
                _reflect_by(job, strip, earlier, is_backwards=False)
            count = k.min(steps - first, row.lanes)
            with k.when(count > 0):
                _factor_panel(job, strip, Matrix(job.overlaps, row).corner(first), first, count)
            with k.loop(0, job.inner) as i:
                values = k.select(i < job.spoilt, strip[i] * unscale, math.nan)
                line[0] = k.select(lanes >= k.min(i - first, row.lanes).to(I32), values, 0)
                strips.store(line, Matrix(job.r, t, n).corner(i, first), 1, n - first)
            with k.when(count > 0):
                with k.loop(0, count) as j:
                    diagonal = lanes.eq(j.to(I32)).to(t)
                    strip[first + j] = k.select(lanes < j.to(I32), strip[first + j], diagonal)
                job.finish(number)


@generated
def _basis_strips(module: IRModule, name: str, row: T) -> None:
    """Reflect the columns of the identity. The last take longest, so they start first."""
    with module.function(name, None, Householder, I64, I64) as k:
        job, unit, _ = k.parameters
        m, inner = job.rows, job.inner
        x, count = Matrix(job.q_strips, row).corner(unit * m), strips.strip_count(row, inner)
        with job.each_strip(count) as taken:
            number = count - 1 - taken
            first, panels = number * row.lanes, strips.strip_count(row, n := k.min(m, job.columns))
            strips.identity(x, first, m)
            with k.when(job.seed.ne(0) & (first < n)):
                strips.load(x, Matrix(job.seed, row.scalar, n).corner(0, first), n, n - first)
            # A later panel would find only zeros in columns of the identity.
            panels = k.select(job.seed.ne(0), panels, k.min(number + 1, panels))
            with k.loop(0, panels) as done:
                _reflect_by(job, x, panels - 1 - done, is_backwards=True)
            strips.store(x, Matrix(job.q, row.scalar, inner).corner(0, first), m, inner - first)


def qr(t: T, m: Index, n: Index, inner: Index) -> MatrixRecipe:
    """a -> q, r, which share an axis of size `inner`."""
    row, steps = strips.row_type(t, ex.larger(n, inner)), ex.smaller(m, n)
    cycles = strips.cycles_for(t, m * steps * (ex.larger(n, inner) + 4 * strips.WIDTH))
    shapes = (m, n), (row.lanes, steps), (m, inner)
    return MatrixRecipe(
        _qr(row), [m, n, inner, cycles], [strips.strip_bytes(row, *x) for x in shapes], 2 * cycles
    )


@generated
def _qr(module: IRModule, name: str, row: T) -> None:
    with routine(module, name) as call:
        k, job = call.k, Householder.for_call(call)
        m, inner, (job.a, job.q, job.r) = job.rows, job.inner, call.arrays(3)
        job.reduce(row)
        job.expand(row)
        with k.when(job.spoilt < inner, rare=True), k.loop(0, m) as i, k.loop(job.spoilt, inner) as j:
            Matrix(job.q, row.scalar, inner)[i, j] = math.nan
