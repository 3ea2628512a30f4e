"""Eigenvectors of symmetric matrices and singular vectors, for real matrices of any size.

`bands` reduces the matrix, and `sweeps` finds its values. The vectors are the rows of strips, which start as
the product of the reflections and are then rotated. A matrix that is not square goes through `qr` first.
"""

from __future__ import annotations

import math

from tailrace._src.native.codegen.linalg import bands, numbers, qr, strips, sweeps
from tailrace._src.native.codegen.linalg.bands import Bands
from tailrace._src.native.codegen.linalg.orientation import orient
from tailrace._src.native.codegen.linalg.routines import (
    Matrix,
    MatrixCall,
    MatrixRecipe,
    bytes_of,
    fill,
    generated,
    routine,
)
from tailrace._src.native.codegen.linalg.strips import Pipeline, elements
from tailrace._src.native.codegen.linalg.sweeps import Iteration, Round
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import BOOL, F64, I64, PTR, Int, IRModule, T, V
from tailrace._src.native.jit.structs import Field, fields


class _Bases(Pipeline):
    """One thread finds the `coming` round, while the others turn strips by the `current` one, if any."""

    bands, iteration, current, coming = Field(Bands), Field(Iteration), Field(Round), Field(Round)
    # Each has the strips of the left side, and then those of the right. See `qr` for the first two.
    panels, overlaps, strips = fields(3, PTR)

    def side_and_strip(self, row: T, number: V) -> tuple[V, V]:
        count = strips.strip_count(row, self.bands.order)
        side = (number >= count).to(I64)
        return side, number - side * count


@generated
def _gather_panels(module: IRModule, name: str, row: T, is_symmetric: bool) -> None:
    """Put the reflections in the form that `qr.reflect` takes."""
    with module.function(name, None, _Bases, I64, I64) as k:
        job, begin, end = k.parameters
        n = job.bands.order
        with k.loop(begin, end) as number:
            side, index = job.side_and_strip(row, number)
            vectors, offset, weights, scales = job.bands.reflections(row.scalar, side, is_symmetric)
            first, panel = index * row.lanes, Matrix(job.panels, row).corner(number * n)
            rows, overlaps = n - offset - first, Matrix(job.overlaps, row).corner(number * row.lanes)
            count = k.min(rows, row.lanes)
            k.clear(panel.start, rows * bytes_of(row))
            k.clear(overlaps.start, count * bytes_of(row))
            with k.loop(0, count) as j:
                elements(panel)[j, j], scale = 1, scales[first + j]
                source, target = vectors.corner(first, first + j), elements(panel).corner(0, j)
                with k.loop(j + 1, rows) as i:
                    target[i] = source[i] * scale
            qr.subtract_inner_products(overlaps, elements(panel), panel, rows, count)
            with k.loop(0, count) as j:
                overlaps[j] = -overlaps[j]
                elements(overlaps)[j, j] = weights[first + j]


@generated
def _do_round(module: IRModule, name: str, row: T, is_symmetric: bool) -> None:
    with module.function(name, None, _Bases, I64, I64) as k:
        job = k.parameters[0]
        n = job.bands.order
        count = strips.strip_count(row, n)
        with job.each_strip(count * (1 if is_symmetric else 2) + 1) as task, k.when(task.eq(0)) as otherwise:
            k.call(sweeps.find_round(row.scalar, is_symmetric, True), None, job.iteration, job.coming)
            otherwise()
            side, index = job.side_and_strip(row, task - 1)
            x, offset = Matrix(job.strips, row).corner((task - 1) * n), 1 if is_symmetric else side
            with k.when(job.current.ne(0)) as at_first:
                sweeps.turn(x, job.current, n, side)
                at_first()
                strips.identity(x, index * row.lanes, n)
                with k.loop(offset, n, row.lanes) as top:
                    number = side * count + top // row.lanes
                    panel = Matrix(job.panels, row).corner(number * n)
                    overlaps = Matrix(job.overlaps, row).corner(number * row.lanes)
                    qr.reflect(x.corner(top), panel, overlaps, n - top, k.min(n - top, row.lanes), False)


def _square_recipe(t: T, n: Index, sides: int) -> MatrixRecipe:
    """Return what `_decompose` needs, to find the vectors of so many sides."""
    row, (sizes, scratch) = strips.row_type(t, n), bands.layout(t, n)
    whole, squares = (sides * strips.strip_bytes(row, rows, n) for rows in (n, row.lanes))
    scratch += [*[sweeps.round_bytes(t, n, sides)] * 2, whole, squares, whole]
    cycles = n * n * sweeps.ROTATION_CYCLES + strips.cycles_for(t, n * n * n * (1 + 4 * sides))
    return MatrixRecipe("", [n, *sizes], scratch, cycles)


class _Decomposition:
    """The values of a square matrix, and the vectors of some of its sides."""

    def __init__(self, call: MatrixCall, row: T, is_symmetric: bool, sides: int) -> None:
        self.k, self.row, self.is_symmetric, self.sides = call.k, row, is_symmetric, sides
        self.bands, self.iteration = Bands.on_stack(call.k), Iteration.on_stack(call.k)
        self.job = job = _Bases.on_stack(call.k, align=64)
        job.bands, job.iteration = reduced, _ = self.bands, self.iteration
        reduced.order, reduced.stride, reduced.pieces = call.sizes(3)
        reduced.matrix, reduced.lines, reduced.diagonal, reduced.beside = call.scratch(4)
        *self._rounds, job.panels, job.overlaps, job.strips = call.scratch(5)

    def find(self, a: Matrix, values: Matrix, bases: list[Matrix]) -> V:
        """Fill the results, in order, unless it fails. Return whether it has."""
        k, t, n, reduced = self.k, self.row.scalar, self.bands.order, self.bands
        unscale, is_finite = bands.load(reduced, a, self.is_symmetric)
        failed = k.slot(True, BOOL)
        with k.when(is_finite):
            (bands.tridiagonalize if self.is_symmetric else bands.bidiagonalize)(reduced, t)
            self.iteration.begin(reduced.diagonal, reduced.beside, n)
            self._iterate(n)
            failed.set(self.iteration.has_failed)
            self._sort(n, unscale, values, bases)
        return failed.get()

    def _iterate(self, n: V) -> None:
        k, job, row, (first, second) = self.k, self.job, self.row, self._rounds
        if not self.sides:
            with k.forever() as done:
                k.call(sweeps.find_round(row.scalar, self.is_symmetric, False), None, self.iteration, first)
                k.jump_if(Round(first).count.eq(0), done)
            return
        count = strips.strip_count(row, n) * self.sides
        gather, cycles = k.address(_gather_panels(row, self.is_symmetric)), count * n * row.lanes
        k.call("tr_parallel", None, gather, job, count, cycles)
        job.current, job.coming = 0, first
        with k.forever() as done:
            job.start(_do_round(row, self.is_symmetric), count + 1, count * n * (4 * sweeps.SWEEPS))
            job.current = found = job.coming
            job.coming = k.select(found.eq(first), second, first)
            k.jump_if(found.count.eq(0), done)

    def _sort(self, n: V, unscale: V, values: Matrix, bases: list[Matrix]) -> None:
        k, row, found = self.k, self.row, Matrix(self.bands.diagonal, F64)

        def key(i: V) -> V:
            return found[i] if self.is_symmetric else -numbers.magnitude(found[i])

        with k.loop(0, n) as j:
            place, own = k.slot(0), key(j)
            with k.loop(0, j) as i:
                place.set(place.get() + (key(i) <= own).to(I64))
            with k.loop(j + 1, n) as i:
                place.set(place.get() + (key(i) < own).to(I64))
            values[place.get()] = ((own if self.is_symmetric else -own) * unscale.to(F64)).to(row.scalar)
            for side, basis in enumerate(bases):
                # The left vector takes the sign of a singular value.
                is_flipped = (found[j] < 0) & (side == 0 and not self.is_symmetric)
                sign = k.select(is_flipped, k.value(-1, row.scalar), 1)
                line = Matrix(self.job.strips, row).corner(side * strips.strip_count(row, n) * n + j)
                with k.loop(0, n, row.lanes) as top:
                    source = Matrix(line.at(top // row.lanes * n), row.scalar)
                    target = basis.corner(top, place.get())
                    with k.loop(0, k.min(n - top, row.lanes)) as i:
                        target[i] = source[i] * sign


def eigh(t: T, n: Index, vectors: bool) -> MatrixRecipe:
    """a -> values and maybe vectors. It fails unless the lower triangle is finite."""
    return _square_recipe(t, n, int(vectors))._replace(name=_real_eigh(strips.row_type(t, n), vectors))


@generated
def _real_eigh(module: IRModule, name: str, row: T, vectors: bool) -> None:
    with routine(module, name) as call:
        work, t = _Decomposition(call, row, is_symmetric=True, sides=int(vectors)), row.scalar
        n, (a, values, *starts) = work.bands.order, call.arrays(2 + vectors)
        bases = [Matrix(start, t, n) for start in starts]
        call.fail_if(work.find(Matrix(a, t, n), Matrix(values, t), bases))
        for basis in bases:
            orient(basis, n, n, work.bands.lines)


def svd(t: T, m: Index, n: Index, job: str) -> MatrixRecipe:
    """a -> values, u, v. `job` is "A" for full bases, "S" for thin ones and "N" for none."""
    short, long, row = ex.smaller(m, n), ex.larger(m, n), strips.row_type(t, ex.smaller(m, n))
    _, sizes, scratch, cycles, *_ = _square_recipe(t, short, 0 if job == "N" else 2)
    if m == n:
        return MatrixRecipe(_real_svd(row, job != "N", None), sizes, scratch, 2 * cycles)
    columns = long if job == "A" else short
    first = qr.qr(t, long, short, columns)
    # The transpose of a wide matrix, and the triangle, which the left vectors of that then replace.
    more = [ex.flag(ex.nonnegative(n - m - 1)) * m * n * bytes_of(t), (short + 1) * columns * bytes_of(t)]
    name = _real_svd(row, job != "N", strips.row_type(t, columns))
    sizes, scratch = [*sizes, m, *first.sizes], [*scratch, *more, *first.scratch]
    return MatrixRecipe(name, sizes, scratch, 2 * cycles + first.cycles)


@generated
def _real_svd(module: IRModule, name: str, row: T, vectors: bool, qr_row: T | None) -> None:
    with routine(module, name) as call:
        k, t = call.k, row.scalar
        work = _Decomposition(call, row, is_symmetric=False, sides=2 * vectors)
        short, (a, start, *starts) = work.bands.order, call.arrays(4 if vectors else 2)
        values, m, n = Matrix(start, t), short, short
        widths: list[Int] = [short, short]
        if qr_row is None:
            spare = work.bands.lines
            failed = work.find(Matrix(a, t, short), values, [Matrix(x, t, short) for x in starts])
        else:
            (m,), (transposed, spare) = call.sizes(1), call.scratch(2)
            job = qr.Householder.for_call(call)
            long, is_tall = job.rows, m.eq(job.rows)
            n = long + short - m
            widths = [k.select(is_tall, job.inner, short), k.select(is_tall, short, job.inner)]
            with k.when(~is_tall):
                fill(Matrix(transposed, t, short), long, short, lambda i, j: Matrix(a, t, long)[j, i])
            job.a, job.r = k.select(is_tall, a, transposed), spare
            job.reduce(qr_row)
            triangle, bases = Matrix(spare, t, short), []
            if vectors:
                job.q, job.seed = k.select(is_tall, *starts), spare
                bases = [triangle, Matrix(k.select(is_tall, *starts[::-1]), t, short)]
            failed = work.find(triangle, values, bases)
            if vectors:
                job.expand(qr_row)
        shapes = list(zip((m, n), widths))
        if vectors:
            u, v = (Matrix(x, t, width) for x, width in zip(starts, widths))
            orient(v, *shapes[1], spare, partner=(u, *shapes[0]))
        with k.when(failed, rare=True):
            fill(values, short, 1, lambda i, j: math.nan)
            for x, (rows, columns) in zip(starts, shapes):
                fill(Matrix(x, t), rows * columns, 1, lambda i, j: math.nan)
