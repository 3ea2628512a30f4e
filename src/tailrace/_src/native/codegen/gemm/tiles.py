"""The inner loops of matrix products, which keep a tile of the result in registers.

They are compiled once for each shape and type, and shared by all graphs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.core.dtypes import DType
from tailrace._src.native.codegen.gemm.narrow import Narrow, interleaved
from tailrace._src.native.codegen.math.casts import cast
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, Int, IRModule, T, V
from tailrace._src.native.jit.structs import Field, Struct, fields
from tailrace._src.native.jit.target import processor

MOST_ROWS = 8
# A transposing pack writes whole squares, so a panel needs this many rows to spare.
SPARE_ROWS = 16
# The shapes to choose from, as rows and vectors: with 32 registers, and with 16.
_LARGE_SHAPES = (6, 4), (5, 4), (8, 3), (7, 3), (8, 2), (8, 1), (4, 4), (2, 4), (1, 8)
_SMALL_SHAPES = (6, 2), (5, 2), (4, 3), (8, 1), (4, 2), (2, 4), (1, 8)
# What a side that is not known is taken to be. Most shapes divide it.
_TYPICAL = 960
# Products and loads in a cycle, the cycles that a product takes, and overheads for each vector and each row.
_PRODUCTS_PER_CYCLE, _LOADS_PER_CYCLE, _LATENCY, _VECTOR_CYCLES, _ROW_CYCLES = 2, 1.6, 4, 0.25, 0.25
# Each shape is compiled once, so another than the first must save this share of the time.
_WORTH_COMPILING = 0.03
# How close to the processor a prefetch brings a line.
FIRST_LEVEL, SECOND_LEVEL = 3, 2


class TileJob(Struct):
    """What stays the same from one tile to the next. The sum has two loops. Strides are in bytes."""

    a = Field(PTR)
    outer, inner = fields(2)
    a_outer, a_inner, b_outer, b_inner, b_panel, c_row = fields(6)
    adds = Field()
    # Each step of the sum fetches a line for later: first this one, and then further on.
    ahead = Field(PTR)
    ahead_step, ahead_of_panel = fields(2)
    distance = Field()  # From a line of a `b` that streams to the one that it fetches.
    c_ahead = Field()  # From a tile of `c` to one that it fetches, if it does not add to its own.


class Tile(NamedTuple):
    """`rows` by `vectors` registers of `dtype`. It reads `b` as `source`, and masks its last vectors.

    With `narrow`, an element of `a` is a group of narrow ones. So is an element of `b`, if `source` is
    `dtype`. Otherwise each step of the sum reads a group of rows.
    """

    dtype: DType
    source: DType
    lanes: int
    rows: int
    vectors: int
    masked: int = 0
    narrow: Narrow | None = None
    # Whether `b` comes from memory as fast as it is used. Then each line that is read fetches another.
    streams: bool = False

    @property
    def source_rows(self) -> int:
        return self.narrow.group if self.narrow and self.source is not self.dtype else 1

    def loaded(self, address: V, row_bytes: Int = 0, mask: V | None = None) -> V:
        """Load a vector of `b`, as `plus_product` takes it."""
        if not self.narrow:
            return loaded(address, self.source, self.dtype, self.lanes, mask)
        places = [address.at(row_bytes * i if i else 0) for i in range(self.source_rows)]
        rows = [loaded(place, self.source, self.source, self.lanes, mask) for place in places]
        return self.narrow.prepared(interleaved(rows, storage_type(self.dtype)) if rows[1:] else rows[0])

    def plus_product(self, total: V, x: V, y: V) -> V:
        if self.narrow:
            return self.narrow.plus_product(total, x, y)
        return total.k.fma(x, y, total) if total.t.kind == "f" else x * y + total

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    @property
    def cycles(self) -> float:
        """For each step of the sum."""
        rows, vectors = self.rows, self.vectors
        return max(rows * vectors / _PRODUCTS_PER_CYCLE, _LATENCY, (rows + vectors) / _LOADS_PER_CYCLE)

    def edge(self, n: Index) -> Tile | None:
        """Return the tile for the columns that whole tiles leave over, if there may be any."""
        if type(n) is not int:
            return self._replace(masked=self.vectors)
        left = n % self.width
        vectors = math.ceil(left / self.lanes)
        return self._replace(vectors=vectors, masked=int(left % self.lanes != 0)) if left else None


def lanes_of(dtype: DType) -> int:
    return processor().vector_bytes // dtype.size


def choose_tile(dtype: DType, m: Index, n: Index) -> Tile:
    """Return the shape that wastes least on the edges and best keeps two multipliers busy."""
    rows, columns = (size if type(size) is int else _TYPICAL for size in (m, n))
    shapes = _LARGE_SHAPES if processor().registers > 16 else _SMALL_SHAPES

    def each_step(tile: Tile | None) -> float:
        return tile.cycles + _VECTOR_CYCLES * tile.vectors + _ROW_CYCLES * tile.rows if tile else 0

    def cycles(tile: Tile) -> float:
        across = columns // tile.width * each_step(tile) + each_step(tile.edge(columns))
        return math.ceil(rows / tile.rows) * across

    usual, *others = (Tile(dtype, dtype, lanes_of(dtype), *shape) for shape in shapes)
    best = min(others, key=cycles)
    return best if cycles(best) < cycles(usual) * (1 - _WORTH_COMPILING) else usual


def library_function(define: Callable[..., None], name: str, *options: Any) -> str:
    linker.library(functools.partial(define, name, *options), name)
    return name


def _name(kind: str, tile: Tile) -> str:
    source = "" if tile.source is tile.dtype else f"_from_{tile.source.name}"
    source += f"_of_{tile.narrow.a.name}_{tile.narrow.b.name}" if tile.narrow else ""
    return (
        f"tr_{kind}_{storage_type(tile.dtype).times(tile.lanes).mangled}{source}_{tile.rows}x{tile.vectors}"
    )


def loaded(address: V, source: DType, dtype: DType, lanes: int, mask: V | None = None) -> V:
    """Load a vector, and convert it."""
    return cast(address.k.load(address, storage_type(source).times(lanes), mask), source, dtype)


def _fetch(start: V, size: int) -> None:
    for place in range(0, size, CACHE_LINE):
        start.k.prefetch(start.at(place), FIRST_LEVEL)


def tile_function(tile: Tile) -> str:
    """The function is `tile(job, offsets, b, c, count, columns)`.

    It does `c = a @ b`, or `c += a @ b`, for the first `count` rows, which start at these offsets in `a`.
    """
    kind = "streaming_tile" if tile.streams else "tile"
    return library_function(_define_tile, f"{_name(kind, tile)}_{tile.masked}", tile)


def _define_tile(name: str, tile: Tile, module: IRModule) -> None:
    lanes, source = tile.lanes, storage_type(tile.source)
    t = storage_type(tile.dtype).times(lanes)
    with module.function(name, None, TileJob, PTR, PTR, PTR, I64, I64) as k:
        job, offsets, b, c, count, columns = k.parameters
        a, a_inner, b_inner, ahead_step = job.a, job.a_inner, job.b_inner, job.ahead_step
        row_bytes = b_inner // tile.source_rows if tile.source_rows > 1 else 0
        rows, panel = [a.at(offsets[r]) for r in range(tile.rows)], k.slot(b)
        first_ahead = k.slot(job.ahead)

        def row_starts(column: V) -> list[V]:
            # Rows past the end repeat the last one, and store the same values again.
            corner, c_row, last = c.at(column, t), job.c_row, k.opaque(count - 1)
            return [corner.at(k.min(last, r) * c_row) if r else corner for r in range(tile.rows)]

        with k.loop(0, columns, tile.width) as column:
            with k.when((job.adds | job.c_ahead).ne(0)):
                c_ahead = k.select(job.adds.eq(0), job.c_ahead, 0)
                for start in row_starts(column):
                    _fetch(start.at(c_ahead), tile.width * tile.dtype.size)
            masks = [
                k.first_lanes(k.min(columns - column, tile.width) - v * lanes, lanes)
                if v >= tile.vectors - tile.masked
                else None
                for v in range(tile.vectors)
            ]
            # Elsewhere a ragged panel is packed, which pads it.
            guards = masks if processor().free_masks else [None] * tile.vectors
            sums = [[k.slot(0, t) for _ in range(tile.vectors)] for _ in range(tile.rows)]
            ahead, distance = k.slot(first_ahead.get()), job.distance
            with k.loop(0, job.outer) as i:
                # One offset serves every row, which leaves the registers to their addresses.
                offset, line = k.slot(i * job.a_outer), k.slot(panel.get().at(i * job.b_outer))
                left = k.slot(job.inner)
                with k.forever() as done:
                    places = [line.get().at(v * lanes, source) for v in range(tile.vectors)]
                    across = [tile.loaded(place, row_bytes, mask) for place, mask in zip(places, guards)]
                    shift = k.opaque(offset.get())
                    for row, totals in zip(rows, sums):
                        x = k.splat(row.at(shift).load(t.scalar), lanes)
                        for y, total in zip(across, totals):
                            total.set(tile.plus_product(total.get(), x, y))
                    if tile.streams:
                        for r in range(tile.source_rows):
                            _fetch(line.get().at(distance + row_bytes * r), tile.width * tile.source.size)
                    else:
                        k.prefetch(ahead.get(), SECOND_LEVEL)
                        ahead.set(ahead.get().at(ahead_step))
                    offset.set(shift + a_inner)
                    line.set(line.get().at(b_inner))
                    left.set(left.get() - 1)
                    k.jump_if(left.get().eq(0), done)
            cells = [
                (start.at(v * lanes, t), masks[v], total)
                for start, row in zip(row_starts(column), sums)
                for v, total in enumerate(row)
            ]
            with k.when(job.adds.ne(0)):
                for address, mask, total in cells:
                    total.set(total.get() + k.load(address, t, mask))
            for address, mask, total in cells:
                k.store(address, total.get(), mask)
            panel.set(panel.get().at(job.b_panel))
            first_ahead.set(first_ahead.get().at(job.ahead_of_panel))


def dot_function(tile: Tile) -> str:
    """The function is like a tile's, for operands that both lie along the sum. So do its vectors.

    Each of the tile's `vectors` is one column, and `b_panel` parts the columns.
    """
    return library_function(_define_dot, _name("dot", tile), tile)


def _define_dot(name: str, tile: Tile, module: IRModule) -> None:
    lanes, source = tile.lanes, storage_type(tile.source)
    t = storage_type(tile.dtype).times(lanes)
    with module.function(name, None, TileJob, PTR, PTR, PTR, I64, I64) as k:
        job, offsets, b, c, count, columns = k.parameters
        rows, inner = [job.a.at(offsets[r]) for r in range(tile.rows)], job.inner
        whole, distance = inner & -lanes, job.distance
        with k.loop(0, columns, tile.vectors) as first:
            # Rows and columns past the end repeat the last one.
            chosen = [k.min(first + j, columns - 1) for j in range(tile.vectors)]
            lines = [b.at(j * job.b_panel) for j in chosen]
            sums = [[k.slot(0, t) for _ in lines] for _ in rows]

            def add_products(index: V, mask: V | None) -> None:
                across = [tile.loaded(line.at(index, source), mask=mask) for line in lines]
                for line in lines if mask is None else ():
                    k.prefetch(line.at(index, source).at(distance), FIRST_LEVEL)
                for row, totals in zip(rows, sums):
                    x = k.load(row.at(index, t), t, mask)
                    for y, total in zip(across, totals):
                        total.set(tile.plus_product(total.get(), x, y))

            with k.when(job.outer.ne(0)):
                with k.loop(0, whole, lanes) as index:
                    add_products(index, None)
                with k.when(whole < inner):
                    add_products(whole, k.first_lanes(inner - whole, lanes))
            starts = [c.at(k.min(count - 1, r) * job.c_row) for r in range(tile.rows)]
            cells = [
                (start.at(j, t), k.slot(total))
                for start, row in zip(starts, sums)
                for j, total in zip(chosen, _lane_sums([total.get() for total in row]))
            ]
            with k.when(job.adds.ne(0)):
                for address, total in cells:
                    total.set(total.get() + address.load(t.scalar))
            for address, total in cells:
                address.store(total.get())


def _lane_sums(vectors: list[V]) -> list[V]:
    """Add the lanes of each vector. Two that have been halved share a register from there on."""
    count, each = len(vectors), vectors[0].t.lanes
    while each > 1:
        each //= 2
        pairs = list(zip(vectors[::2], [*vectors[1::2], vectors[-1]]))
        lanes = vectors[0].t.lanes * min(len(vectors), 2)
        low, high = ([n for n in range(lanes) if n // each % 2 == side] for side in (0, 1))
        vectors = [x.shuffle(low, y) + x.shuffle(high, y) for x, y in pairs]
    return [vector.lane(i) for vector in vectors for i in range(vector.t.lanes)][:count]


def transpose_function(bits: int) -> str:
    """The function transposes `columns` rows of `depth` elements, and writes nothing else."""
    t = T("i", bits, min(processor().vector_bytes * 8 // bits, SPARE_ROWS))
    return library_function(_define_transposing, f"tr_transpose_{t.mangled}", t)


def transposed(square: list[V]) -> list[V]:
    """Swap rows and columns, one bit of their indices at a time."""
    square, lanes, k = list(square), len(square), square[0].k
    if square[0].t.bits * lanes == 512:
        # These vectors have one instruction for any shuffle. So all rounds can be alike, and compiled once.
        rows, half = list(map(k.slot, square)), lanes // 2
        zipped = [n // 2 + n % 2 * lanes for n in range(2 * lanes)]
        with k.loop(0, lanes.bit_length() - 1):
            old = [row.get() for row in rows]
            for r, row in enumerate(rows):
                row.set(old[r // 2].shuffle(zipped[r % 2 * lanes :][:lanes], old[r // 2 + half]))
        return [row.get() for row in rows]
    # Few of these shuffles cross 128 bits.
    for bit in (1 << i for i in range(lanes.bit_length() - 1)):
        low = [lanes + n - bit if n & bit else n for n in range(lanes)]
        high = [lanes + n if n & bit else n + bit for n in range(lanes)]
        for r in (r for r in range(lanes) if not r & bit):
            x, y = square[r], square[r + bit]
            square[r], square[r + bit] = x.shuffle(low, y), x.shuffle(high, y)
    return square


def _define_transposing(name: str, t: T, module: IRModule) -> None:
    lanes = t.lanes
    with module.function(name, None, PTR, PTR, I64, I64, I64, I64) as k:
        target, source, depth, columns, stride, width = k.parameters
        # Masked stores are slow on many processors. So the last square overlaps the one before it.
        with k.when((depth >= lanes) & (columns >= lanes)):
            with k.loop(0, columns, lanes) as j, k.loop(0, depth, lanes) as i:
                top, left = k.min(i, depth - lanes), k.min(j, columns - lanes)
                corner = source.at(left * stride).at(top, t)
                square = transposed([corner.at(stride * r).load(t) for r in range(lanes)])
                corner = target.at(top * width + left, t)
                for r, vector in enumerate(square):
                    corner.at(width * r, t).store(vector)
            k.ret()
        with k.loop(0, columns, lanes) as j, k.loop(0, depth, lanes) as i:
            mask = k.first_lanes(k.min(depth - i, lanes), lanes)
            square = [
                k.load(source.at(k.min(j + r, columns - 1) * stride).at(i, t), t, mask) for r in range(lanes)
            ]
            square = transposed(square)
            across = k.first_lanes(k.min(columns - j, lanes), lanes)
            # Rows past the end land on the last one, which is written after them.
            for r in reversed(range(lanes)):
                k.store(target.at(k.min(i + r, depth - 1) * width + j, t), square[r], across)
