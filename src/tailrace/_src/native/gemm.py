"""Matrix products.

A tile of the result stays in registers while a few rows of `a`, read in place, meet a panel of `b`. Only
`b` is ever packed. Rows are reached through offsets, so a convolution is the same code over its windows.
The tile and packing functions are shared by all graphs, and each product gets a small loop around them.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tailrace._src.native import expr as ex
from tailrace._src.native import jit
from tailrace._src.native.expr import Index
from tailrace._src.native.ir import I64, PTR, Function, Int, Module, T, V
from tailrace._src.native.kernels import KernelEmitter, Launch, divided, unflattened
from tailrace._src.native.plan import Gemm
from tailrace._src.native.scalars import storage_type
from tailrace._src.native.target import host

# A packed panel has at most this many bytes. It is on the stack, and stays in the second-level cache.
_PANEL_BYTES = 1 << 17


class Tile(NamedTuple):
    """`rows` by `vectors` registers of the vector type `t`."""

    t: T
    rows: int
    vectors: int
    is_masked: bool

    @property
    def width(self) -> int:
        return self.vectors * self.t.lanes


def _choose_tile(t: T, m: Index, n: Index) -> Tile:
    """Return the shape that wastes least on the edges and best keeps two multipliers busy."""
    m, n = (size if type(size) is int else 960 for size in (m, n))
    lanes = min(host().vector_bytes * 8 // t.bits, 64)
    shapes = (
        [(6, 4), (8, 3), (8, 2), (8, 1), (4, 4), (1, 8)]
        if host().registers > 16
        else [(6, 2), (8, 1), (4, 2), (1, 8)]
    )

    def cycles(shape: tuple[int, int]) -> float:
        rows, vectors = shape
        each = max(rows * vectors / 2, 4, (rows + vectors) / 1.6) + 0.1 * vectors + 0.25 * rows
        return math.ceil(m / rows) * math.ceil(n / (vectors * lanes)) * each

    return Tile(t.times(lanes), *min(shapes, key=cycles), True)


def _library(recipe: functools.partial[None]) -> str:
    name = recipe.args[0]
    jit.library(recipe, name)
    return name  # type: ignore[no-any-return]


def _tile_function(tile: Tile) -> str:
    name = f"tr_tile_{tile.t.mangled}_{tile.rows}x{tile.vectors}{'_masked' * tile.is_masked}"
    return _library(functools.partial(_define_tile, name, tile))


def _define_tile(name: str, tile: Tile, module: Module) -> None:
    """`c = a @ b`, or `c += a @ b`. The words of `job` stay the same from one tile to the next."""
    t, lanes = tile.t, tile.t.lanes
    with module.function(name, None, PTR, PTR, PTR, I64) as k:
        job, offsets, c, count = k.parameters
        a, b, outer, inner, a_outer, a_inner, b_outer, b_inner = (
            job.pointer(0),
            job.pointer(1),
            *(job[i] for i in range(2, 8)),
        )
        sums = [[k.slot(0, t) for _ in range(tile.vectors)] for _ in range(tile.rows)]
        rows = [a.at(offsets[r], t) for r in range(tile.rows)]
        with k.loop(0, outer) as i:
            # One offset serves every row, which leaves the registers to their addresses.
            offset, line = k.slot(i * a_outer), k.slot(b.at(i * b_outer))
            with k.loop(0, inner):
                across = [line.get().at(v * lanes, t).load(t) for v in range(tile.vectors)]
                shift = k.emit(I64, f'call i64 asm "", "=r,0"({offset.get()})')
                for row, totals in zip(rows, sums):
                    x = k.splat(row.at(shift).load(t.scalar), lanes)
                    for y, total in zip(across, totals):
                        total.set(k.fma(x, y, total.get()) if t.kind == "f" else x * y + total.get())
                offset.set(shift + a_inner)
                line.set(line.get().at(b_inner))
        masks = [
            k.first_lanes(job[9] - v * lanes, lanes) if tile.is_masked else None for v in range(tile.vectors)
        ]
        # Rows past the end repeat the last one, and store the same values again.
        starts = [c.at(k.min(count - 1, r) * job[8], t) if r else c for r in range(tile.rows)]
        cells = [
            (start.at(v * lanes, t), masks[v], total)
            for start, row in zip(starts, sums)
            for v, total in enumerate(row)
        ]
        with k.when(job[10].ne(0)):
            for address, mask, total in cells:
                total.set(total.get() + k.load(address, t, mask))
        for address, mask, total in cells:
            k.store(address, total.get(), mask)


def _pack_function(tile: Tile, is_transposed: bool) -> str:
    """The function fills `depth` rows of a panel from `columns` columns, and pads them."""
    t = T("i", tile.t.bits, tile.t.lanes)
    if is_transposed:
        t = t.times(min(t.lanes, 16))
        return _library(functools.partial(_define_transposing, f"tr_pack_across_{t.mangled}", t))
    return _library(
        functools.partial(_define_copying, f"tr_pack_{t.mangled}x{tile.vectors}", t, tile.vectors)
    )


def _define_copying(name: str, t: T, vectors: int, module: Module) -> None:
    with module.function(name, None, PTR, PTR, I64, I64, I64, I64) as k:
        panel, source, depth, columns, stride, width = k.parameters
        masks = [k.first_lanes(columns - v * t.lanes, t.lanes) for v in range(vectors)]
        with k.loop(0, depth) as i:
            for v, mask in enumerate(masks):
                panel.at(i * width + v * t.lanes, t).store(
                    k.load(source.at(i * stride + v * t.lanes, t), t, mask)
                )


def _define_transposing(name: str, t: T, module: Module) -> None:
    """It writes whole squares, so a panel needs that many spare rows."""
    lanes = t.lanes
    with module.function(name, None, PTR, PTR, I64, I64, I64, I64) as k:
        panel, source, depth, columns, stride, width = k.parameters
        with k.loop(0, width, lanes) as j, k.loop(0, depth, lanes) as i:
            mask = k.first_lanes(depth - i, lanes)
            square = [
                k.load(source.at(k.min(j + r, columns - 1) * stride + i, t), t, mask) for r in range(lanes)
            ]
            # Interleaving the two halves, once for each bit of an index, swaps rows and columns.
            for _ in range(lanes.bit_length() - 1):
                orders = [[start + n // 2 + n % 2 * lanes for n in range(lanes)] for start in (0, lanes // 2)]
                square = [
                    x.shuffle(order, y) for x, y in zip(square, square[lanes // 2 :]) for order in orders
                ]
            for r, row in enumerate(square):
                panel.at((i + r) * width + j, t).store(row)


def _even(total: Index, most: Index) -> Index:
    """Return the size of equal blocks of at most `most`."""
    total = ex.larger(total, 1)
    return ex.ceil_divide(total, ex.ceil_divide(total, most))


@contextlib.contextmanager
def _blocks(k: Function, total: Int, size: Int) -> Iterator[tuple[Int, Int]]:
    """Loop over the starts and lengths of blocks. There is always one, so that an empty sum is stored."""
    with k.loop(0, k.max(total, 1), size) as start:
        yield start, k.min(total - start, size)


def _dot(indices: Sequence[Int], strides: Sequence[Int]) -> Int:
    return sum(i * stride for i, stride in zip(indices, strides) if not (type(stride) is int and stride == 0))


def compile_gemm(module: Module, step: Gemm) -> Launch:
    """A unit is one tile. Those of one panel are neighbours, so a range of them packs it once."""
    e = KernelEmitter(module)
    k, t = e.k, storage_type(step.c.dtype)
    size, n = t.bits // 8, step.columns.extent
    m, depth = (ex.product(axis.extent for axis in axes) for axes in (step.rows, step.inner))
    tile = _choose_tile(t, m, n)
    width, has_tail = tile.width, type(n) is not int or n % tile.width != 0
    tiles, panels = ex.ceil_divide(m, tile.rows), ex.ceil_divide(n, width)
    # The tile function runs the two innermost axes of the sum.
    *beyond, outer, inner = [step.inner[0]._replace(extent=1)] * (len(step.inner) == 1) + step.inner
    most = _PANEL_BYTES // (width * size)
    inner_block = _even(inner.extent, most)
    outer_block = _even(outer.extent, ex.floor_divide(most, inner_block))
    is_transposed = step.columns.b != 1
    is_near = type(inner.b) is int and (
        inner.b * size <= 256 or (type(depth) is int and depth * inner.b * size <= 1 << 15)
    )
    held = inner_block * outer_block
    job, offsets = k.alloca(I64, 11), k.alloca(I64, tile.rows)
    at = e.index

    following = k.slot(e.begin)
    with k.forever() as finished:
        k.jump_if(following.get() >= e.end, finished)
        run, first = divided(k, following.get(), at(tiles))
        count = k.min(at(tiles) - first, e.end - following.get())
        following.set(following.get() + count)
        number, panel = divided(k, run, at(panels))
        batch = unflattened(k, number, [at(axis.extent) for axis in step.batch])
        columns = k.min(at(n) - panel * width, width) if has_tail else width
        a = e.address(step.a, step.a_start).at(_dot(batch, [at(axis.a) for axis in step.batch]), t)
        b = e.address(step.b, step.b_start).at(_dot(batch, [at(axis.b) for axis in step.batch]), t)
        b = b.at(panel * width * at(step.columns.b), t)
        c = e.address(step.c, 0).at(number * at(m * n) + panel * width, t)
        job[8], job[9], job[10] = at(n), columns, 0
        sizes = [at(axis.extent) for axis in beyond]
        is_empty = ex.same(depth, 0)
        with (
            k.loop(0, k.max(at(ex.product(axis.extent for axis in beyond)), 1)) as far,
            _blocks(k, at(outer.extent), at(outer_block)) as (i, outer_count),
            _blocks(k, at(inner.extent), at(inner_block)) as (j, inner_count),
        ):
            if is_empty.op != "constant":
                outer_count = k.select(e.value(is_empty), 0, outer_count)
            indices = [*unflattened(k, far, [k.max(extent, 1) for extent in sizes]), i, j]
            axes = [*beyond, outer, inner]
            source = b.at(_dot(indices, [at(axis.b) for axis in axes]), t)
            job[0], job[1] = a.at(_dot(indices, [at(axis.a) for axis in axes]), t), source
            job[2], job[3] = outer_count, inner_count
            for word, stride in enumerate((outer.a, inner.a, outer.b, inner.b), 4):
                job[word] = at(stride * size)
            if is_transposed or has_tail or not is_near:
                # Rows far apart share cache sets. A copy pays once a few tiles read it.
                wanted = k.value(columns) < width
                wanted = wanted if is_near else wanted | (count > 2)
                with contextlib.nullcontext() if is_transposed else k.when(wanted):
                    packed = k.alloca(t, ((held if type(held) is int else most) + 16) * width, 64)
                    pack, stride = (
                        _pack_function(tile, is_transposed),
                        step.columns.b if is_transposed else inner.b,
                    )
                    with k.loop(0, outer_count) as level:
                        into, start = (
                            packed.at(level * inner_count * width, t),
                            source.at(level * at(outer.b), t),
                        )
                        k.call(pack, None, into, start, inner_count, columns, at(stride), width)
                    job[1], job[6], job[7] = packed, inner_count * (width * size), width * size
            with k.loop(first, first + count) as index:
                row = index * tile.rows
                _fill_offsets(e, step, offsets, row, tile.rows, at(m))
                _call_tile(k, tile, columns, job, offsets, c.at(row * at(n), t), at(m) - row)
            job[10] = 1
    batches = ex.product(axis.extent for axis in step.batch)
    return e.finish(
        batches * panels * tiles,
        batches * panels * tiles * (depth * max(4, tile.rows * tile.vectors // 2) + 40),
    )


def _fill_offsets(e: KernelEmitter, step: Gemm, offsets: V, first: Int, rows: int, m: Int) -> None:
    """Write where each row of a tile starts in `a`."""
    k, extents, strides = (
        e.k,
        [e.index(axis.extent) for axis in step.rows],
        [e.index(axis.a) for axis in step.rows],
    )
    if len(step.rows) == 1:
        for r in range(rows):
            offsets[r] = k.min(first + r, m - 1) * strides[0]
        return
    indices = unflattened(k, first, extents)
    # Most tiles lie within one row of an image.
    with k.when(indices[-1] + rows <= extents[-1]) as otherwise:
        start = k.value(_dot(indices, strides))
        for r in range(rows):
            offsets[r] = start + r * strides[-1]
        otherwise()
        with k.loop(0, rows) as r:
            offsets[r] = _dot(unflattened(k, k.min(first + r, m - 1), extents), strides)


def _call_tile(k: Function, tile: Tile, columns: Int, *arguments: Int) -> None:
    whole = tile._replace(is_masked=host().free_masks)
    if type(columns) is int or whole == tile:
        k.call(
            _tile_function(whole if type(columns) is int and columns == tile.width else tile),
            None,
            *arguments,
        )
        return
    with k.when(columns.eq(tile.width)) as otherwise:
        k.call(_tile_function(whole), None, *arguments)
        otherwise()
        k.call(_tile_function(tile), None, *arguments)
