"""Matrix products.

A tile of the result stays in registers while a few rows of `a`, read in place, meet a panel of `b`. Only
`b` is ever packed. Rows are reached through offsets, so a convolution is the same code over its windows.
One kernel, led by a description, serves every product. So a product adds nothing to compile.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from tailrace._src.native.codegen.gemm import tiles
from tailrace._src.native.codegen.kernels import Argument, Launch, divided
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Axis, Gemm
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, Function, Module, V
from tailrace._src.native.jit.target import processor

# A packed panel has at most this many bytes. It is on the stack, and stays in the second-level cache.
_PANEL_BYTES = 1 << 17

# The kernel's arguments.
_A, _B, _C, _WHOLE_TILE, _EDGE_TILE, _PACK, _ROW_TILE, _DESCRIPTION = range(8)
# The words of a description. Strides are in bytes. Lists of axes follow, innermost first.
(
    _M, _N, _SIZE, _TILE_ROWS, _WIDTH, _TILES, _PANELS, _B_COLUMN, _PACK_STRIDE, _PACK_AFTER, _PACKED_BYTES,
    _OUTER, _OUTER_BLOCK, _A_OUTER, _B_OUTER, _INNER, _INNER_BLOCK, _A_INNER, _B_INNER,
    _FAR_STEPS, _FULL_TILE, _BATCH_AXES, _FAR_AXES, _ROW_AXES,
) = range(24)  # fmt: skip
_NEVER = 1 << 62


def _even(total: Index, most: Index) -> Index:
    """Return the size of equal blocks of at most `most`."""
    total = ex.larger(total, 1)
    return ex.ceil_divide(total, ex.ceil_divide(total, most))


def _row_tile(step: Gemm, m: Index, usual: tiles.Tile) -> tiles.Tile | None:
    """Return a tile of one row that needs no packing, if the rows may turn out to be one or two."""
    n, lanes = step.columns.extent, usual.t.lanes
    if type(m) is int or type(n) is not int or step.columns.b != 1:
        return None
    if any(type(axis.extent) is int and axis.extent > 2 for axis in step.rows):
        return None
    vectors = next((count for count in (8, 7, 6, 5, 4) if n % (count * lanes) == 0), None)
    return tiles.Tile(usual.t, 1, vectors, False) if vectors else None


def compile_gemm(step: Gemm) -> Launch:
    """A unit is one tile. Those of one panel are neighbours, so a range of them packs it once."""
    size, n = step.c.dtype.size, step.columns.extent
    batches, m, depth = (
        ex.product(axis.extent for axis in axes) for axes in (step.batch, step.rows, step.inner)
    )
    tile = tiles.choose_tile(storage_type(step.c.dtype), m, n)
    width, count, panels = tile.width, ex.ceil_divide(m, tile.rows), ex.ceil_divide(n, tile.width)
    # The tile function runs the two innermost axes of the sum.
    *far, outer, inner = [Axis(1)] * (len(step.inner) == 1) + step.inner
    most = _PANEL_BYTES // (width * size)
    inner_block = _even(inner.extent, most)
    outer_block = _even(outer.extent, ex.floor_divide(most, inner_block))
    is_transposed, has_tail = step.columns.b != 1, type(n) is not int or n % width != 0
    # Rows that are far apart share cache sets. A copy pays once a few tiles read it.
    span = depth * inner.b * size
    is_near = type(inner.b) is int and (inner.b * size <= 256 or (type(span) is int and span <= 1 << 15))
    pack_after = 0 if is_transposed else _NEVER if is_near or (type(count) is int and count <= 2) else 2
    packs = has_tail or pack_after != _NEVER
    has_terms = ex.flag(ex.negation(ex.same(depth, 0)))
    words = [
        m, n, size, tile.rows, width, count, panels, step.columns.b * size,
        (step.columns.b if is_transposed else inner.b) * size, pack_after,
        (inner_block * outer_block + tiles.SPARE_ROWS) * width * size if packs else 0,
        outer.extent * has_terms, outer_block, outer.a * size, outer.b * size,
        inner.extent, inner_block, inner.a * size, inner.b * size,
        ex.larger(ex.product(axis.extent for axis in far), 1), _WHOLE_TILE,
    ]  # fmt: skip
    if row_tile := _row_tile(step, m, tile):
        # A taller tile would repeat the row, as at a batch of one.
        is_short = ex.flag(ex.nonnegative(2 - m))
        short = {_TILE_ROWS: 1, _WIDTH: row_tile.width, _TILES: m, _PANELS: n // row_tile.width}
        for word, value in (short | {_FULL_TILE: _ROW_TILE}).items():
            words[word] += is_short * (value - words[word])
        count, panels = words[_TILES], words[_PANELS]
    lists = [_listed(axes, size) for axes in (step.batch, far or [Axis(1)], step.rows)]
    start = _ROW_AXES + 1
    words += [start, start + len(lists[0]), start + len(lists[0] + lists[1]), *lists[0], *lists[1], *lists[2]]
    edge = tiles.tile_function(tile) if has_tail or processor().free_masks else None
    whole = (
        edge
        if processor().free_masks or (type(n) is int and n < width)
        else tiles.tile_function(tile._replace(is_masked=False))
    )
    pack = tiles.pack_function(tile, is_transposed) if packs else None
    arguments: list[Argument | None] = [
        (step.a, step.a_start),
        (step.b, step.b_start),
        (step.c, 0),
        whole,
        edge,
        pack,
        row_tile and tiles.tile_function(row_tile),
        words,
    ]
    units = batches * panels * count
    work = units * (depth * max(4, tile.rows * tile.vectors // 2) + 40)
    return Launch(
        "tr_gemm", [(i, x) for i, x in enumerate(arguments) if x is not None], len(arguments), units, work
    )


def _listed(axes: Sequence[Axis], size: int) -> list[Index]:
    """Each axis is its extent and its two strides. An extent of 0 marks the outermost."""
    extents = [0, *(ex.larger(axis.extent, 1) for axis in axes[1:])]
    return [x for n, axis in zip(extents[::-1], axes[::-1]) for x in (n, axis.a * size, axis.b * size)]


def _located(k: Function, axes: V, number: V) -> tuple[V, V]:
    """Return the offsets in `a` and in `b` of the element at a row-major position of these axes."""
    axis, rest, a, b = k.slot(axes), k.slot(number), k.slot(0), k.slot(0)
    with k.forever() as outermost:
        k.jump_if(axis.get()[0].eq(0), outermost)
        above, index = divided(k, rest.get(), axis.get()[0])
        a.set(a.get() + index * axis.get()[1])
        b.set(b.get() + index * axis.get()[2])
        rest.set(above)
        axis.set(axis.get().at(3, I64))
    return a.get() + rest.get() * axis.get()[1], b.get() + rest.get() * axis.get()[2]


@contextlib.contextmanager
def _blocks(k: Function, total: V, size: V) -> Iterator[tuple[V, V]]:
    """Loop over the starts and lengths of blocks. There is always one, so that an empty sum is stored."""
    start = k.slot(0)
    with k.forever() as done:
        yield start.get(), k.min(total - start.get(), size)
        start.set(start.get() + size)
        k.jump_if(start.get() >= total, done)


def _define(module: Module) -> None:
    # Runs the tiles of some rows against one block of a panel.
    with module.function("tr_gemm_rows", None, PTR, PTR, PTR, PTR, I64, I64) as k:
        d, job, function, c, first, end = k.parameters
        axes, m, step = d.at(d[_ROW_AXES], I64), d[_M], d[_TILE_ROWS]
        offsets, line = k.alloca(I64, tiles.MOST_ROWS, 64), k.select(axes[0].eq(0), m, axes[0])
        # Where the next row is, and how many rows follow it at even steps, as in a line of an image.
        offset, left = k.slot(0), k.slot(0)
        with k.loop(first, end, step) as row:
            with k.when(left.get() >= step) as otherwise:
                for r in range(tiles.MOST_ROWS):
                    offsets[r] = offset.get() + r * axes[1] if r else offset.get()
                offset.set(offset.get() + step * axes[1])
                left.set(left.get() - step)
                otherwise()
                with k.loop(0, step) as r:
                    with k.when(left.get().eq(0)):
                        wanted = k.min(row + r, m - 1)
                        offset.set(_located(k, axes, wanted)[0])
                        left.set(line - wanted)
                        with k.when(wanted >= line):
                            left.set(line - divided(k, wanted, line)[1])
                    offsets[r] = offset.get()
                    offset.set(offset.get() + axes[1])
                    left.set(left.get() - 1)
            k.call(function, None, job, offsets, c.at(row * job[tiles.C_ROW]), m - row)

    with module.function("tr_gemm", None, PTR, I64, I64) as k:
        arguments, begin, end = k.parameters
        d, job, following = arguments.pointer(_DESCRIPTION), k.alloca(I64, tiles.JOB_WORDS), k.slot(begin)
        packed = k.emit(PTR, f"alloca i8, {d[_PACKED_BYTES]}, align 64")
        width, size = d[_WIDTH], d[_SIZE]
        job[tiles.A_OUTER], job[tiles.A_INNER], job[tiles.C_ROW] = d[_A_OUTER], d[_A_INNER], d[_N] * size
        with k.forever() as finished:
            k.jump_if(following.get() >= end, finished)
            run, first = divided(k, following.get(), d[_TILES])
            count = k.min(d[_TILES] - first, end - following.get())
            following.set(following.get() + count)
            batch, panel = divided(k, run, d[_PANELS])
            a_start, b_start = _located(k, d.at(d[_BATCH_AXES], I64), batch)
            a, b = (
                arguments.pointer(_A).at(a_start),
                arguments.pointer(_B).at(b_start + panel * width * d[_B_COLUMN]),
            )
            c = arguments.pointer(_C).at((batch * d[_M] * d[_N] + panel * width) * size)
            job[tiles.COLUMNS] = columns = k.min(d[_N] - panel * width, width)
            job[tiles.ADDS] = 0
            function = arguments.pointer(k.select(columns < width, _EDGE_TILE, d[_FULL_TILE]))
            with k.loop(0, d[_FAR_STEPS]) as far:
                a_far, b_far = _located(k, d.at(d[_FAR_AXES], I64), far)
                with (
                    _blocks(k, d[_OUTER], d[_OUTER_BLOCK]) as (i, outer),
                    _blocks(k, d[_INNER], d[_INNER_BLOCK]) as (j, inner),
                ):
                    source = b.at(b_far + i * d[_B_OUTER] + j * d[_B_INNER])
                    job[tiles.A] = a.at(a_far + i * d[_A_OUTER] + j * d[_A_INNER])
                    job[tiles.OUTER], job[tiles.INNER] = outer, inner
                    with k.when((columns < width) | (count > d[_PACK_AFTER])) as otherwise:
                        with k.loop(0, outer) as level:
                            places = packed.at(level * inner * width * size), source.at(level * d[_B_OUTER])
                            k.call(
                                arguments.pointer(_PACK),
                                None,
                                *places,
                                inner,
                                columns,
                                d[_PACK_STRIDE],
                                width,
                            )
                        job[tiles.B], job[tiles.B_OUTER], job[tiles.B_INNER] = (
                            packed,
                            inner * width * size,
                            width * size,
                        )
                        otherwise()
                        job[tiles.B], job[tiles.B_OUTER], job[tiles.B_INNER] = (
                            source,
                            d[_B_OUTER],
                            d[_B_INNER],
                        )
                    rows = first * d[_TILE_ROWS], (first + count) * d[_TILE_ROWS]
                    k.call("tr_gemm_rows", None, d, job, function, c, *rows)
                    job[tiles.ADDS] = 1


linker.library(_define, "tr_gemm")
