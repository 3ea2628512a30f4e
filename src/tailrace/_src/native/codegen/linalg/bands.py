"""Reduces a real square matrix to two or three diagonals, by reflections from both sides.

Each step makes one pass over what is left, which finishes the step before and prepares the next. The matrix
is kept transposed and backwards, so that what is left is always the start of the first rows. The vectors of a
step are zero past their ends, and so a pass needs no masks.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tailrace._src.native.codegen.linalg import numbers
from tailrace._src.native.codegen.linalg.qr import Reflection, reflection
from tailrace._src.native.codegen.linalg.routines import Matrix, bytes_of, generated
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import F64, I64, PTR, Int, IRModule, T, V
from tailrace._src.native.jit.structs import Field, Struct, fields
from tailrace._src.native.jit.target import processor

# A pass takes this many rows together, and deals runs of the second number out to its pieces.
_ROWS, _RUN = 4, 16
# A piece has at least this many rows at the start. Each has its own sum, which costs a trip between cores.
_ROWS_IN_A_PIECE, _MOST_PIECES = 128, 16
# The lines of `Bands.lines`: this step's vector, the two of the pending update, the weights and the scales of
# each side's reflections, and then the sum of each piece.
_VECTOR, _PENDING, _PARTNER, _WEIGHTS, _SCALES, _SUMS = 0, 1, 2, 3, 5, 7


class Reflections(NamedTuple):
    """Number `j` acts from row `offset + j` on. Its vector is 1, then `vectors[j + 1 :, j] * scales[j]`."""

    vectors: Matrix
    offset: Int
    weights: Matrix
    scales: Matrix


class Bands(Struct):
    """`diagonal` and `beside` are the result, in float64. `matrix` and `lines` have rows of `stride`."""

    matrix, lines, diagonal, beside = fields(4, PTR)
    order, stride, pieces = fields(3)
    # For a pass: its rows, and the numbers of the latest reflections from the left and from the right.
    rows, weight, scale = Field(), Field(F64), Field(F64)

    def upright(self, t: T) -> Matrix:
        return Matrix(self.matrix, t, self.stride).backwards(self.order, self.order).transposed

    def line(self, t: T, number: Int) -> Matrix:
        return Matrix(self.lines.at(number * self.stride, t), t)

    def reflections(self, t: T, side: V, is_symmetric: bool) -> Reflections:
        """Side 0 is the left, and 1 the right. A symmetric matrix has only the first."""
        k, a = self.k, self.upright(t)
        steps = (k.select(side.eq(0), *each) for each in ((a.down, a.across), (a.across, a.down)))
        offset = 1 if is_symmetric else side
        lines = (self.line(t, first + side) for first in (_WEIGHTS, _SCALES))
        return Reflections(Matrix(a.start, t, *steps).corner(offset), offset, *lines)


def _vector_type(t: T) -> T:
    return t.times(max(_ROWS, processor().vector_bytes * 8 // t.bits))


def layout(t: T, n: Index) -> tuple[list[Index], list[Index]]:
    """Return the stride and the pieces, and the bytes of the matrix, the lines and each diagonal."""
    # An odd number of runs keeps the rows in different cache sets.
    stride = (2 * ex.floor_divide(n + _RUN - 1, 2 * _RUN) + 1) * _RUN
    pieces = 2 * ex.smaller(ex.floor_divide(n, 2 * _ROWS_IN_A_PIECE), _MOST_PIECES // 2)
    lengths = (n + _ROWS) * stride, (_SUMS + _MOST_PIECES) * stride
    return [stride, ex.larger(pieces, 1)], [
        *(x * bytes_of(t) for x in lengths),
        *[(n + 1) * bytes_of(F64)] * 2,
    ]


def _total(x: V) -> V:
    while (half := x.t.lanes // 2) > 0:
        x = x.shuffle(range(half)) + x.shuffle(range(half, 2 * half))
    return x


def _vector_at(line: Matrix, j: Int) -> V:
    return line.at(j).load(_vector_type(line.t))


def _each_block(job: Bands, t: T, block: Callable[[V, list[Matrix], Matrix], None]) -> None:
    """Be the kernel of a pass. Each block of rows gets its first index, the rows, and its piece's sum."""
    k, (_, begin, end) = job.k, job.k.parameters
    count, matrix = job.rows, Matrix(job.matrix, t, job.stride)
    with k.loop(begin, end) as piece:
        sums = job.line(t, _SUMS + piece)
        k.clear(sums.start, job.stride * bytes_of(t))
        with k.loop(piece * _RUN, count, job.pieces * _RUN) as run:
            last = k.min(run + _RUN, count)
            with k.loop(run, last, _ROWS) as top:
                block(top, [Matrix(matrix.at(top + r), t) for r in range(_ROWS)], sums)


@generated
def _symmetric_pass(module: IRModule, name: str, t: T) -> None:
    """Subtract `outer(v, w) + outer(w, v)`, and multiply by `u`. Squares on the diagonal are stored whole."""
    wide = _vector_type(t)
    with module.function(name, None, Bands, I64, I64) as k:
        job = k.parameters[0]
        u, v, w = lines = [job.line(t, number) for number in (_VECTOR, _PENDING, _PARTNER)]

        def block(top: V, rows: list[Matrix], sums: Matrix) -> None:
            own = [
                [k.splat(x, wide.lanes) for x in (u[top + r], -v[top + r], -w[top + r])] for r in range(_ROWS)
            ]
            dots, square = [k.slot(0, wide) for _ in rows], top & -wide.lanes
            with k.loop(0, square + 1, wide.lanes) as j:
                (u_j, v_j, w_j), total = (_vector_at(x, j) for x in lines), _vector_at(sums, j)
                for row, (u_i, v_i, w_i), dot in zip(rows, own, dots):
                    row.at(j).store(x := k.fma(v_i, w_j, k.fma(w_i, v_j, _vector_at(row, j))))
                    dot.set(k.fma(x, u_j, dot.get()))
                    total = k.fma(x, u_i, total)
                with k.when(j < square):
                    sums.at(j).store(total)
            for r, dot in enumerate(dots):
                sums[top + r] = _total(dot.get())

        _each_block(job, t, block)


@generated
def _general_pass(module: IRModule, name: str, t: T) -> None:
    """Finish reflecting the columns, reflect the rows, and multiply the last column with all the others."""
    wide = _vector_type(t)
    with module.function(name, None, Bands, I64, I64) as k:
        job = k.parameters[0]
        u, w, count = job.line(t, _VECTOR), job.line(t, _PARTNER), job.rows
        weight, scale, done = job.weight.to(t), job.scale.to(t), k.min(count + 1, job.order - 1)

        def block(top: V, rows: list[Matrix], sums: Matrix) -> None:
            def while_below(end: V, values: list[V]) -> list[V]:
                return [k.splat(k.select(top + r < end, x, 0), wide.lanes) for r, x in enumerate(values)]

            pending = while_below(count, [row[done] * -scale for row in rows])
            dots = [k.slot(0, wide) for _ in rows]
            with k.loop(0, count + 1, wide.lanes) as j:
                u_j, w_j = _vector_at(u, j), _vector_at(w, j)
                for row, factor, dot in zip(rows, pending, dots):
                    row.at(j).store(x := k.fma(factor, w_j, _vector_at(row, j)))
                    dot.set(k.fma(x, u_j, dot.get()))
            along = [_total(dot.get()) * -weight for dot in dots]
            lasts = while_below(count - 1, [row[count] + x for row, x in zip(rows, along)])
            along = while_below(count, along)
            with k.loop(0, count + 1, wide.lanes) as j:
                u_j, total = _vector_at(u, j), _vector_at(sums, j)
                for row, factor, last in zip(rows, along, lasts):
                    row.at(j).store(x := k.fma(factor, u_j, _vector_at(row, j)))
                    total = k.fma(last, x, total)
                sums.at(j).store(total)

        _each_block(job, t, block)


class _Lines:
    """The work between two passes, on single lines."""

    def __init__(self, job: Bands, t: T) -> None:
        self.job, self.k, self.t, self.wide = job, job.k, t, _vector_type(t)
        self.u, self.v, self.w, self.sums = (job.line(t, x) for x in (_VECTOR, _PENDING, _PARTNER, _SUMS))
        self.diagonal, self.beside = Matrix(job.diagonal, F64), Matrix(job.beside, F64)

    def row(self, i: V) -> Matrix:
        return Matrix(self.job.matrix.at(i * self.job.stride, self.t), self.t)

    def below(self, end: V, j: V, x: V, other: Any = 0) -> V:
        return self.k.select(self.k.first_lanes(end - j, self.wide.lanes), x, other)

    def set(self, target: Matrix, end: V, vector: Callable[[V], V]) -> None:
        with self.k.loop(0, end, self.wide.lanes) as j:
            target.at(j).store(vector(j))

    def dot(self, x: Matrix, y: Matrix, end: V) -> V:
        total = self.k.slot(0, self.wide)
        with self.k.loop(0, end, self.wide.lanes) as j:
            total.set(total.get() + self.below(end, j, _vector_at(x, j) * _vector_at(y, j)))
        return _total(total.get())

    def reflection(self, side: int, step: V, first: V, squares: V) -> Reflection:
        """Find and note one. What is too small to square is dropped, as the matrix is scaled to about 1."""
        info = numbers.limits(self.t)
        found = reflection(first, squares, squares > float(info.tiny / info.eps))
        self.job.line(self.t, _WEIGHTS + side)[step] = found.weight
        self.job.line(self.t, _SCALES + side)[step] = found.scale
        return found

    def reflect_row(self, row: Matrix, last: V, step: V) -> Reflection:
        """Set `u` to the vector that leaves only one element at the end of a row's start."""
        found = self.reflection(0, step, row[last], self.dot(row, row, last))

        def vector(j: V) -> V:
            one = self.below(last + 1, j, self.k.value(1, self.wide))
            return self.below(last, j, _vector_at(row, j) * found.scale, one)

        self.set(self.u, self.k.min(last + 3, self.job.order), vector)
        return found

    def run_pass(self, kernel: str, rows: V, halves: int) -> None:
        """Leave the total in `sums`. The pass covers so many halves of a square."""
        k, job = self.k, self.job
        job.rows = rows
        cycles = rows * rows * (2 * halves) // self.wide.lanes
        k.call("tr_parallel", None, k.address(kernel), job, job.pieces, cycles)
        with k.loop(1, job.pieces) as piece:
            other = job.line(self.t, _SUMS + piece)
            self.set(self.sums, rows + 1, lambda j: _vector_at(self.sums, j) + _vector_at(other, j))


def load(job: Bands, a: Matrix, is_symmetric: bool) -> tuple[V, V]:
    """Take a matrix or its lower triangle, scaled to about 1. Return its size, and whether it is finite."""
    k, t, n = job.k, a.t, job.order
    k.clear(job.matrix, (n + _ROWS) * job.stride * bytes_of(t))
    k.clear(job.lines, _SUMS * job.stride * bytes_of(t))
    x, wide, matrix = job.upright(t), _vector_type(t), Matrix(job.matrix, t)
    with k.loop(0, n) as i, k.loop(0, i + 1 if is_symmetric else n) as j:
        x[i, j] = a[i, j]
    if is_symmetric:
        rows = Matrix(job.matrix, t, job.stride)
        with k.loop(0, n) as i, k.loop(i & -wide.lanes, i) as j:
            rows[j, i] = rows[i, j]
    bits, size = T("i", t.bits), n * job.stride
    # As integers, NaN is larger than infinity.
    largest = k.slot(0, bits.times(wide.lanes))
    with k.loop(0, size, wide.lanes) as j:
        largest.set(k.max(numbers.magnitude(_vector_at(matrix, j)).bits_as(bits), largest.get()))
    most = k.call(f"llvm.vector.reduce.smax.{largest.t.mangled}", bits, largest.get()).bits_as(t)
    scale, unscale = numbers.power_of_two_scales(most)
    with k.loop(0, size, wide.lanes) as j:
        matrix.at(j).store(_vector_at(matrix, j) * scale)
    return unscale, ~numbers.is_not_finite(most)


def tridiagonalize(job: Bands, t: T) -> None:
    k, n, s = job.k, job.order, _Lines(job, t)
    with k.loop(0, n) as step:
        row = s.row(left := n - 1 - step)
        v_i, w_i = -s.v[left], -s.w[left]

        def updated(j: V) -> V:
            return k.fma(v_i, _vector_at(s.w, j), k.fma(w_i, _vector_at(s.v, j), _vector_at(row, j)))

        s.set(row, left + 1, updated)
        s.diagonal[step] = row[left].to(F64)
        s.v[left] = s.w[left] = 0
        with k.when(left > 0):
            head, weight, _ = s.reflect_row(row, left - 1, step)
            s.beside[step] = head.to(F64)
            s.run_pass(_symmetric_pass(t), left, halves=1)
            along = s.dot(s.sums, s.u, left) * (-0.5 * weight)

            def partner(j: V) -> V:
                return s.below(left, j, k.fma(along, _vector_at(s.u, j), _vector_at(s.sums, j)) * weight)

            s.set(s.w, left, partner)
            s.set(s.v, left, lambda j: _vector_at(s.u, j))


def bidiagonalize(job: Bands, t: T) -> None:
    """The second diagonal is above the first."""
    k, n, s = job.k, job.order, _Lines(job, t)
    job.scale = k.value(0, F64)
    with k.loop(0, n) as step:
        row = s.row(left := n - 1 - step)
        s.set(row, left + 1, lambda j: _vector_at(row, j) - _vector_at(s.w, j))
        head, weight, _ = s.reflect_row(row, left, step)
        s.diagonal[step], job.weight = head.to(F64), weight.to(F64)
        with k.when(left > 0):
            s.run_pass(_general_pass(t), left, halves=2)
            above = s.row(left - 1)
            head, weight, scale = s.reflection(1, step, above[left], s.sums[left])
            s.beside[step], job.scale = head.to(F64), scale.to(F64)

            def update(j: V) -> V:
                return s.below(left, j, k.fma(scale, _vector_at(s.sums, j), _vector_at(above, j)) * weight)

            s.set(s.w, left + 1, update)
