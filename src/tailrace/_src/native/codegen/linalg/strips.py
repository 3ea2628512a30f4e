"""The kernels of the blocked factorisations, which work on *strips*.

A strip is some columns of a matrix, packed so that each of its rows is one wide vector. A thread takes one,
and brings it up to date with the strips before it as those are finished. So the factorisations need no
barriers, and each element's arithmetic is the same for any number of threads.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tailrace._src.native.codegen.linalg.routines import Matrix, bytes_of, generated
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import I32, I64, PTR, Int, IRFunction, IRModule, T, V
from tailrace._src.native.jit.structs import Embedded, Field, Struct
from tailrace._src.native.jit.target import processor
from tailrace._src.native.runtime import threads

# The columns of a strip. Narrower ones load and store too often for their products, and in wider ones the
# unblocked work on the diagonal takes over.
WIDTH, _LEAST_WIDTH = 32, 4
# What `substitute` does with a row and its element of the diagonal.
DIVIDE, UNIT, MULTIPLY = "divide", "unit", "multiply"


def row_type(t: T, columns: Index) -> T:
    """Return the type of a row of the strips for so many columns."""
    if type(columns) is not int:
        return t.times(WIDTH)
    return t.times(min(WIDTH, max(_LEAST_WIDTH, 1 << (columns - 1).bit_length())))


def strip_bytes(row: T, rows: Index, columns: Index) -> Index:
    """Return the size of the strips that hold a matrix."""
    return ex.ceil_divide(columns, row.lanes) * rows * bytes_of(row)


def cycles_for(t: T, products: Index) -> Index:
    """A blocked factorisation does about one vector of products in a cycle."""
    return ex.floor_divide(products, processor().vector_bytes * 8 // t.bits)


def strip_count(row: T, columns: V) -> V:
    return (columns + (row.lanes - 1)) // row.lanes


def elements(strip: Matrix) -> Matrix:
    return Matrix(strip.start, strip.t.scalar, strip.down * strip.t.lanes)


def lane_numbers(k: IRFunction, row: T) -> V:
    return k.vector(range(row.lanes), I32)


def tile_shape(row: T) -> tuple[int, int, T]:
    """Return the rows and the vectors of the tile that stays in registers, and the type of a vector."""
    target = processor()
    lanes = min(row.lanes, target.vector_bytes * 8 // row.bits)
    most = target.registers // 8
    vectors = min(row.lanes // lanes, most)
    return 6 if vectors == most else 8, vectors, row.times(lanes)


class Pipeline(Struct):
    """How many strips have been taken, and how many of the first are finished. A job's fields follow."""

    taken, finished, padding = Field(), Field(at=8), Embedded(7)

    def start(self, worker: str, strips: V, cycles: V) -> None:
        """Run `worker(job, begin, end)` on as many threads as are worth it."""
        self.taken, self.finished = 0, 0
        self.k.call("tr_parallel", None, self.k.address(worker), self, strips, cycles)

    @contextlib.contextmanager
    def each_strip(self, count: V) -> Iterator[V]:
        """Take strips in order. So a thread only ever waits for one that another is working on."""
        with self.k.forever() as done:
            number = self.k.atomic("add", Pipeline.taken.address(self), 1)
            self.k.jump_if(number >= count, done)
            yield number

    def wait_for(self, number: Int) -> None:
        k = self.k
        waited = k.slot(0)
        with k.forever() as ready:
            k.jump_if(k.atomic_load(Pipeline.finished.address(self)) > number, ready)
            waited.set(waited.get() + 1)
            threads.pause(k, waited.get())

    def finish(self, number: V) -> None:
        self.k.publish(Pipeline.finished.address(self), number + 1)


def subtract_product(c: Matrix, a: Matrix, b: Matrix, rows: Int, depth: Int) -> None:
    """`c -= a @ b`, for strips `b` and `c` that run in the same direction."""
    c.start.k.call(_subtract_product(c.t), None, c.start, b.start, c.down, *a.words, rows, depth)


@generated
def _subtract_product(module: IRModule, name: str, row: T) -> None:
    height, vectors, t = tile_shape(row)
    with module.function(name, None, PTR, PTR, I64, PTR, I64, I64, I64, I64) as k:
        c, b, step, a, down, across, rows, depth = k.parameters
        k.return_if(depth <= 0)
        row_bytes, column_bytes = step * bytes_of(row), across * bytes_of(t.scalar)
        with k.loop(0, rows, height) as top, k.loop(0, row.lanes, vectors * t.lanes) as left:
            # Rows past the end repeat the last one, and store the same values again.
            numbers = [k.min(top + r, rows - 1) if r else top for r in range(height)]
            starts = [a.at(i * down, t) for i in numbers]
            sums = [[k.slot(0, t) for _ in range(vectors)] for _ in numbers]
            offset, line, remaining = k.slot(0), k.slot(b.at(left, t)), k.slot(depth)
            with k.forever() as done:
                factors = [line.get().at(v * t.lanes, t).load(t) for v in range(vectors)]
                shift = k.opaque(offset.get())
                for start, totals in zip(starts, sums):
                    x = k.splat(start.at(shift).load(t.scalar), t.lanes)
                    for y, total in zip(factors, totals):
                        total.set(k.fma(x, y, total.get()))
                offset.set(shift + column_bytes)
                line.set(line.get().at(row_bytes))
                remaining.set(remaining.get() - 1)
                k.jump_if(remaining.get().eq(0), done)
            results = []
            for i, totals in zip(numbers, sums):
                cells = Matrix(c.at(i * row_bytes).at(left, t), t)
                results += [(cells.at(v), cells[v] - total.get()) for v, total in enumerate(totals)]
            for address, value in results:
                address.store(value)


def substitute(x: Matrix, a: Matrix, begin: Int, end: Int, diagonal: str) -> None:
    """Solve some rows of a strip against a lower triangle. The rows before them are solved already."""
    x.start.k.call(_substitute(x.t, diagonal), None, x.start, x.down, *a.words, begin, end)


@generated
def _substitute(module: IRModule, name: str, row: T, diagonal: str) -> None:
    height = tile_shape(row)[0]
    with module.function(name, None, PTR, I64, PTR, I64, I64, I64, I64) as k:
        start, step, triangle, down, across, begin, end = k.parameters
        x, a = Matrix(start, row, step), Matrix(triangle, row.scalar, down, across)
        with k.loop(begin, end, height) as top:
            bottom = k.min(top + height, end)
            subtract_product(x.corner(top), a.corner(top), x, bottom - top, top)
            with k.loop(top, bottom) as i:
                rest = k.slot(x[i])
                with k.loop(top, i) as j:
                    rest.set(k.fma(-a[i, j], x[j], rest.get()))
                if diagonal != UNIT:
                    rest.set(rest.get() / a[i, i] if diagonal == DIVIDE else rest.get() * a[i, i])
                x[i] = rest.get()


def load(strip: Matrix, source: Matrix, rows: Int, columns: Int) -> None:
    """Fill a strip from the first columns of a row-major matrix, and pad it with zeros."""
    strip.start.k.call(_move(strip.t, True), None, strip.start, source.start, source.down, rows, columns)


def store(strip: Matrix, target: Matrix, rows: Int, columns: Int) -> None:
    strip.start.k.call(_move(strip.t, False), None, strip.start, target.start, target.down, rows, columns)


@generated
def _move(module: IRModule, name: str, row: T, is_loading: bool) -> None:
    with module.function(name, None, PTR, PTR, I64, I64, I64) as k:
        packed, outside, down, rows, columns = k.parameters
        strip, matrix = Matrix(packed, row), Matrix(outside, row.scalar, down)

        def by_vectors(mask: V | None) -> None:
            with k.loop(0, rows) as i:
                if is_loading:
                    strip[i] = k.load(matrix.at(i), row, mask)
                else:
                    k.store(matrix.at(i), strip[i], mask)

        with k.when(columns >= row.lanes):
            by_vectors(None)
            k.ret()
        if processor().free_masks:
            return by_vectors(k.first_lanes(columns, row.lanes))
        target, source = (elements(strip), matrix) if is_loading else (matrix, elements(strip))
        with k.loop(0, rows) as i:
            if is_loading:
                strip[i] = 0
            with k.loop(0, columns) as j:
                target[i, j] = source[i, j]


def identity(strip: Matrix, first: V, rows: V) -> None:
    """Fill a strip with the columns of the identity from `first` on."""
    k, row = strip.start.k, strip.t
    k.clear(strip.start, rows * bytes_of(row))
    with k.loop(first, k.min(first + row.lanes, rows)) as i:
        elements(strip)[i, i - first] = 1


def without_lane(k: IRFunction, row: T, lane: V) -> V:
    """Return the mask for `kept`. Loops keep bits in registers better than they do truth values."""
    bits = T("i", row.bits, row.lanes)
    return k.select(lane_numbers(k, row).eq(lane.to(I32)), k.value(0, bits), k.value(-1, bits))


def kept(x: V, mask: V) -> V:
    return (x.bits_as(mask.t.scalar) & mask).bits_as(x.t.scalar)
