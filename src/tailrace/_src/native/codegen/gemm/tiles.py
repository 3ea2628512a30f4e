"""The inner loops of matrix products: one tile of the result, and the packing of a panel of `b`.

They are compiled once for each shape and type, and shared by all graphs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, IRModule, T, V
from tailrace._src.native.jit.structs import Struct, fields
from tailrace._src.native.jit.target import processor

MOST_ROWS = 8
# A transposing pack writes whole squares, so a panel needs this many rows to spare.
SPARE_ROWS = 16
# The shapes to choose from, as rows and vectors: with 32 registers, and with 16.
_LARGE_SHAPES = (6, 4), (8, 3), (8, 2), (8, 1), (4, 4), (1, 8)
_SMALL_SHAPES = (6, 2), (8, 1), (4, 2), (1, 8)
# What a side that is not known is taken to be. Most shapes divide it.
_TYPICAL = 960
# Products and loads in a cycle, the cycles that a product takes, and overheads for each vector and each row.
PRODUCTS_PER_CYCLE, _LOADS_PER_CYCLE, LATENCY, _VECTOR_CYCLES, _ROW_CYCLES = 2, 1.6, 4, 0.1, 0.25


class TileJob(Struct):
    """What stays the same from one tile to the next. The sum has two loops. Strides are in bytes."""

    a, b = fields(2, PTR)
    outer, inner = fields(2)
    a_outer, a_inner, b_outer, b_inner, c_row = fields(5)
    columns, adds = fields(2)


class Tile(NamedTuple):
    """`rows` by `vectors` registers of the vector type `t`."""

    t: T
    rows: int
    vectors: int
    is_masked: bool

    @property
    def width(self) -> int:
        return self.vectors * self.t.lanes


def choose_tile(t: T, m: Index, n: Index) -> Tile:
    """Return the shape that wastes least on the edges and best keeps two multipliers busy."""
    m, n = (size if type(size) is int else _TYPICAL for size in (m, n))
    lanes = min(processor().vector_bytes * 8 // t.bits, 64)
    shapes = _LARGE_SHAPES if processor().registers > 16 else _SMALL_SHAPES

    def cycles(shape: tuple[int, int]) -> float:
        rows, vectors = shape
        each = max(rows * vectors / PRODUCTS_PER_CYCLE, LATENCY, (rows + vectors) / _LOADS_PER_CYCLE)
        each = each + _VECTOR_CYCLES * vectors + _ROW_CYCLES * rows
        return float(math.ceil(m / rows) * math.ceil(n / (vectors * lanes)) * each)

    return Tile(t.times(lanes), *min(shapes, key=cycles), True)


def _library(define: Callable[..., None], name: str, *options: Any) -> str:
    linker.library(functools.partial(define, name, *options), name)
    return name


def tile_function(tile: Tile) -> str:
    name = f"tr_tile_{tile.t.mangled}_{tile.rows}x{tile.vectors}{'_masked' if tile.is_masked else ''}"
    return _library(_define_tile, name, tile)


def _define_tile(name: str, tile: Tile, module: IRModule) -> None:
    """`c = a @ b`, or `c += a @ b`, for the first `count` rows, which start at these offsets in `a`."""
    t, lanes = tile.t, tile.t.lanes
    with module.function(name, None, TileJob, PTR, PTR, I64) as k:
        job, offsets, c, count = k.parameters
        a, inner, a_inner, b_inner = job.a, job.inner, job.a_inner, job.b_inner
        sums = [[k.slot(0, t) for _ in range(tile.vectors)] for _ in range(tile.rows)]
        rows = [a.at(offsets[r]) for r in range(tile.rows)]
        with k.loop(0, job.outer) as i:
            # One offset serves every row, which leaves the registers to their addresses.
            offset, line, left = k.slot(i * job.a_outer), k.slot(job.b.at(i * job.b_outer)), k.slot(inner)
            with k.forever() as done:
                across = [line.get().at(v * lanes, t).load(t) for v in range(tile.vectors)]
                shift = k.opaque(offset.get())
                for row, totals in zip(rows, sums):
                    x = k.splat(row.at(shift).load(t.scalar), lanes)
                    for y, total in zip(across, totals):
                        total.set(k.fma(x, y, total.get()) if t.kind == "f" else x * y + total.get())
                offset.set(shift + a_inner)
                line.set(line.get().at(b_inner))
                left.set(left.get() - 1)
                k.jump_if(left.get().eq(0), done)
        columns, c_row = job.columns, job.c_row
        masks = [
            k.first_lanes(columns - v * lanes, lanes) if tile.is_masked else None for v in range(tile.vectors)
        ]
        # Rows past the end repeat the last one, and store the same values again.
        starts = [c.at(k.min(count - 1, r) * c_row) if r else c for r in range(tile.rows)]
        cells = [
            (start.at(v * lanes, t), masks[v], total)
            for start, row in zip(starts, sums)
            for v, total in enumerate(row)
        ]
        with k.when(job.adds.ne(0)):
            for address, mask, total in cells:
                total.set(total.get() + k.load(address, t, mask))
        for address, mask, total in cells:
            k.store(address, total.get(), mask)


def pack_function(tile: Tile, is_transposed: bool) -> str:
    """The function fills `depth` rows of a panel from `columns` columns, and pads them."""
    t = T("i", tile.t.bits, tile.t.lanes)
    if is_transposed:
        t = t.times(min(t.lanes, SPARE_ROWS))
        return _library(_define_transposing, f"tr_pack_across_{t.mangled}", t, False)
    return _library(_define_copying, f"tr_pack_{t.mangled}x{tile.vectors}", t, tile.vectors)


def _define_copying(name: str, t: T, vectors: int, module: IRModule) -> None:
    with module.function(name, None, PTR, PTR, I64, I64, I64, I64) as k:
        panel, source, depth, columns, stride, width = k.parameters
        masks = [k.first_lanes(columns - v * t.lanes, t.lanes) for v in range(vectors)]
        with k.loop(0, depth) as i:
            for v, mask in enumerate(masks):
                vector = k.load(source.at(i * stride).at(v * t.lanes, t), t, mask)
                panel.at(i * width + v * t.lanes, t).store(vector)


def transpose_function(bits: int) -> str:
    """The function transposes `columns` rows of `depth` elements, and writes nothing else."""
    t = T("i", bits, min(processor().vector_bytes * 8 // bits, SPARE_ROWS))
    return _library(_define_transposing, f"tr_transpose_{t.mangled}", t, True)


def _transposed(square: list[V]) -> list[V]:
    """Swap rows and columns, one bit of their indices at a time. Few of these shuffles cross 128 bits."""
    square, lanes = list(square), len(square)
    for bit in (1 << i for i in range(lanes.bit_length() - 1)):
        low = [lanes + n - bit if n & bit else n for n in range(lanes)]
        high = [lanes + n if n & bit else n + bit for n in range(lanes)]
        for r in (r for r in range(lanes) if not r & bit):
            x, y = square[r], square[r + bit]
            square[r], square[r + bit] = x.shuffle(low, y), x.shuffle(high, y)
    return square


def _define_transposing(name: str, t: T, is_exact: bool, module: IRModule) -> None:
    lanes = t.lanes
    with module.function(name, None, PTR, PTR, I64, I64, I64, I64) as k:
        target, source, depth, columns, stride, width = k.parameters
        if is_exact:
            # Masked stores are slow on many processors. So the last square overlaps the one before it.
            with k.when((depth >= lanes) & (columns >= lanes)):
                with k.loop(0, columns, lanes) as j, k.loop(0, depth, lanes) as i:
                    top, left = k.min(i, depth - lanes), k.min(j, columns - lanes)
                    corner = source.at(left * stride).at(top, t)
                    square = _transposed([corner.at(stride * r).load(t) for r in range(lanes)])
                    corner = target.at(top * width + left, t)
                    for r, vector in enumerate(square):
                        corner.at(width * r, t).store(vector)
                k.ret()
        with k.loop(0, columns if is_exact else width, lanes) as j, k.loop(0, depth, lanes) as i:
            mask = k.first_lanes(k.min(depth - i, lanes), lanes)
            square = [
                k.load(source.at(k.min(j + r, columns - 1) * stride).at(i, t), t, mask) for r in range(lanes)
            ]
            square = _transposed(square)
            across = k.first_lanes(k.min(columns - j, lanes), lanes) if is_exact else None
            # Rows past the end land on the last one, which is written after them.
            for r in reversed(range(lanes)):
                row = k.min(i + r, depth - 1) if is_exact else i + r
                k.store(target.at(row * width + j, t), square[r], across)
