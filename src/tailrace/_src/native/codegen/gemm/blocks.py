"""Matrix products.

A tile of the result stays in registers while a few rows of `a`, read in place, meet a panel of `b`. Only
`b` is ever packed. Rows are reached through offsets, so a convolution is the same code over its windows.
One kernel, led by a description, serves every product. So a product adds nothing to compile.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from tailrace._src.native.codegen.gemm import tiles
from tailrace._src.native.codegen.kernels import Launch, divided
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Axis, Gemm
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, IRFunction, IRModule, V
from tailrace._src.native.jit.structs import Field, Struct, fields
from tailrace._src.native.jit.target import processor

# A packed panel has at most this many bytes. It is on the stack, and stays in the second-level cache.
_PANEL_BYTES = 1 << 17
# Rows of `b` are near enough to be read in place if this close, or if all lie within the second number.
_NEAR_BYTES, _NEAR_SPAN = 256, 1 << 15
# Otherwise a panel is packed if more tiles than this read it.
_FEW_TILES, _NEVER = 2, 1 << 62
# At most this many rows go one at a time, in a tile of one of these numbers of vectors.
_FEW_ROWS, _ROW_VECTORS = 2, (8, 7, 6, 5, 4)
_CYCLES_TO_START_A_TILE = 40


class _Description(Struct):
    """The shape of a product. Strides are in bytes. Lists of `_Stride`s follow, each innermost first."""

    m, n, item_size = fields(3)
    tile_rows, width, tiles, panels = fields(4)
    b_column, pack_stride, pack_after, packed_bytes = fields(4)
    # The two innermost axes of the sum, which the tile function runs in blocks, and the steps of the others.
    outer, outer_block, a_outer, b_outer = fields(4)
    inner, inner_block, a_inner, b_inner = fields(4)
    far_steps = Field()
    full_tile = Field()  # The word among the arguments that has the function for whole tiles.
    batch_axes, far_axes, row_axes = fields(3)  # The words at which the lists start.


class _Stride(Struct):
    """An axis. An extent of 0 marks the outermost."""

    extent, a, b = fields(3)


class _Operands(Struct):
    a, b, c = fields(3, PTR)
    whole_tile, edge_tile, pack, row_tile = fields(4, PTR)  # Functions.
    description = Field(_Description)


def _even(total: Index, most: Index) -> Index:
    """Return the size of equal blocks of at most `most`."""
    total = ex.larger(total, 1)
    return ex.ceil_divide(total, ex.ceil_divide(total, most))


def _row_tile(step: Gemm, m: Index, usual: tiles.Tile) -> tiles.Tile | None:
    """Return a tile of one row that needs no packing, if the rows may turn out to be one or two."""
    n, lanes = step.columns.extent, usual.t.lanes
    if type(m) is int or type(n) is not int or step.columns.b != 1:
        return None
    if any(type(axis.extent) is int and axis.extent > _FEW_ROWS for axis in step.rows):
        return None
    vectors = next((count for count in _ROW_VECTORS if n % (count * lanes) == 0), None)
    return tiles.Tile(usual.t, 1, vectors, False) if vectors else None


def compile_gemm(step: Gemm) -> Launch:
    """A unit is one tile. Those of one panel are neighbours, so a range of them packs it once."""
    size, n = step.c.dtype.size, step.columns.extent
    batches, m, depth = (_elements(axes) for axes in (step.batch, step.rows, step.inner))
    tile = tiles.choose_tile(storage_type(step.c.dtype), m, n)
    width, count, panels = tile.width, ex.ceil_divide(m, tile.rows), ex.ceil_divide(n, tile.width)
    # The tile function runs the two innermost axes of the sum.
    *far, outer, inner = step.inner if len(step.inner) > 1 else [Axis(1), *step.inner]
    most = _PANEL_BYTES // (width * size)
    inner_block = _even(inner.extent, most)
    outer_block = _even(outer.extent, ex.floor_divide(most, inner_block))
    is_transposed, has_tail = step.columns.b != 1, type(n) is not int or n % width != 0
    # Rows that are far apart share cache sets. A copy pays once a few tiles read it.
    span = depth * inner.b * size
    is_compact = type(span) is int and span <= _NEAR_SPAN
    is_near = type(inner.b) is int and (inner.b * size <= _NEAR_BYTES or is_compact)
    is_few = type(count) is int and count <= _FEW_TILES
    pack_after = 0 if is_transposed else _NEVER if is_near or is_few else _FEW_TILES
    packs = has_tail or pack_after != _NEVER
    tiling = {"tile_rows": tile.rows, "width": width, "tiles": count, "panels": panels}
    tiling["full_tile"] = _Operands.whole_tile.index
    if row_tile := _row_tile(step, m, tile):
        # A taller tile would repeat the row, as at a batch of one.
        is_short = ex.flag(ex.nonnegative(_FEW_ROWS - m))
        short = 1, row_tile.width, m, ex.fixed(n) // row_tile.width, _Operands.row_tile.index
        tiling = {name: usual + is_short * (new - usual) for (name, usual), new in zip(tiling.items(), short)}
    far = far or [Axis(1)]
    batch_axes, far_axes, row_axes = (_listed(axes, size) for axes in (step.batch, far, step.rows))
    description = _Description.packed(
        m=m, n=n, item_size=size, **tiling,
        b_column=step.columns.b * size,
        pack_stride=(step.columns.b if is_transposed else inner.b) * size,
        pack_after=pack_after,
        packed_bytes=(inner_block * outer_block + tiles.SPARE_ROWS) * width * size if packs else 0,
        outer=outer.extent * ex.flag(ex.negation(ex.same(depth, 0))),
        outer_block=outer_block, a_outer=outer.a * size, b_outer=outer.b * size,
        inner=inner.extent, inner_block=inner_block, a_inner=inner.a * size, b_inner=inner.b * size,
        far_steps=ex.larger(_elements(far), 1),
        batch_axes=_Description.WORDS,
        far_axes=_Description.WORDS + len(batch_axes),
        row_axes=_Description.WORDS + len(batch_axes + far_axes),
    )  # fmt: skip
    edge = tiles.tile_function(tile) if has_tail or processor().free_masks else None
    is_edge_enough = processor().free_masks or (type(n) is int and n < width)
    operands = _Operands.packed(
        a=(step.a, step.a_start), b=(step.b, step.b_start), c=(step.c, 0),
        whole_tile=edge if is_edge_enough else tiles.tile_function(tile._replace(is_masked=False)),
        edge_tile=edge,
        pack=tiles.pack_function(tile, is_transposed) if packs else None,
        row_tile=row_tile and tiles.tile_function(row_tile),
        description=[*description, *batch_axes, *far_axes, *row_axes],
    )  # fmt: skip
    units = batches * tiling["panels"] * tiling["tiles"]
    each = depth * max(tiles.LATENCY, tile.rows * tile.vectors // tiles.PRODUCTS_PER_CYCLE)
    given = [(i, x) for i, x in enumerate(operands) if x is not None]
    return Launch("tr_gemm", given, _Operands.WORDS, units, units * (each + _CYCLES_TO_START_A_TILE))


def _elements(axes: Sequence[Axis]) -> Index:
    return ex.product(axis.extent for axis in axes)


def _listed(axes: Sequence[Axis], size: int) -> list[Index]:
    extents = [0, *(ex.larger(axis.extent, 1) for axis in axes[1:])]
    strides = [_Stride.packed(extent=n, a=axis.a * size, b=axis.b * size) for n, axis in zip(extents, axes)]
    return [word for stride in reversed(strides) for word in stride]


def _located(k: IRFunction, axes: V, number: V) -> tuple[V, V]:
    """Return the offsets in `a` and in `b` of the element at a row-major position of these axes."""
    place, rest, a, b = k.slot(axes), k.slot(number), k.slot(0), k.slot(0)
    with k.forever() as outermost:
        axis = _Stride(place.get())
        k.jump_if(axis.extent.eq(0), outermost)
        above, index = divided(k, rest.get(), axis.extent)
        a.set(a.get() + index * axis.a)
        b.set(b.get() + index * axis.b)
        rest.set(above)
        place.set(_Stride.nth(axis, 1))
    return a.get() + rest.get() * axis.a, b.get() + rest.get() * axis.b


@contextlib.contextmanager
def _blocks(k: IRFunction, total: V, size: V) -> Iterator[tuple[V, V]]:
    """Loop over the starts and lengths of blocks. There is always one, so that an empty sum is stored."""
    start = k.slot(0)
    with k.forever() as done:
        yield start.get(), k.min(total - start.get(), size)
        start.set(start.get() + size)
        k.jump_if(start.get() >= total, done)


def _define(module: IRModule) -> None:
    # Runs the tiles of some rows against one block of a panel.
    with module.function("tr_gemm_rows", None, _Description, tiles.TileJob, PTR, PTR, I64, I64) as k:
        d, job, function, c, first, end = k.parameters
        axes, m, step = _Stride(d.at(d.row_axes, I64)), d.m, d.tile_rows
        offsets, line = k.alloca(I64, tiles.MOST_ROWS, 64), k.select(axes.extent.eq(0), m, axes.extent)
        # Where the next row is, and how many rows follow it at even steps, as in a line of an image.
        offset, left = k.slot(0), k.slot(0)
        with k.loop(first, end, step) as row:
            with k.when(left.get() >= step) as otherwise:
                for r in range(tiles.MOST_ROWS):
                    offsets[r] = offset.get() + r * axes.a if r else offset.get()
                offset.set(offset.get() + step * axes.a)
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
                    offset.set(offset.get() + axes.a)
                    left.set(left.get() - 1)
            k.call(function, None, job, offsets, c.at(row * job.c_row), m - row)

    with module.function("tr_gemm", None, _Operands, I64, I64) as k:
        arguments, begin, end = k.parameters
        d, job, following = arguments.description, tiles.TileJob.on_stack(k), k.slot(begin)
        packed = k.emit(PTR, f"alloca i8, {d.packed_bytes}, align 64")
        width, size = d.width, d.item_size
        job.a_outer, job.a_inner, job.c_row = d.a_outer, d.a_inner, d.n * size
        with k.forever() as finished:
            k.jump_if(following.get() >= end, finished)
            run, first = divided(k, following.get(), d.tiles)
            count = k.min(d.tiles - first, end - following.get())
            following.set(following.get() + count)
            batch, panel = divided(k, run, d.panels)
            a_start, b_start = _located(k, d.at(d.batch_axes, I64), batch)
            a, b = arguments.a.at(a_start), arguments.b.at(b_start + panel * width * d.b_column)
            c = arguments.c.at((batch * d.m * d.n + panel * width) * size)
            job.columns = columns = k.min(d.n - panel * width, width)
            job.adds = 0
            function = arguments.pointer(k.select(columns < width, _Operands.edge_tile.index, d.full_tile))
            with k.loop(0, d.far_steps) as far:
                a_far, b_far = _located(k, d.at(d.far_axes, I64), far)
                with (
                    _blocks(k, d.outer, d.outer_block) as (i, outer),
                    _blocks(k, d.inner, d.inner_block) as (j, inner),
                ):
                    source = b.at(b_far + i * d.b_outer + j * d.b_inner)
                    job.a = a.at(a_far + i * d.a_outer + j * d.a_inner)
                    job.outer, job.inner = outer, inner
                    with k.when((columns < width) | (count > d.pack_after)) as otherwise:
                        with k.loop(0, outer) as level:
                            places = packed.at(level * inner * width * size), source.at(level * d.b_outer)
                            k.call(arguments.pack, None, *places, inner, columns, d.pack_stride, width)
                        job.b, job.b_outer, job.b_inner = packed, inner * width * size, width * size
                        otherwise()
                        job.b, job.b_outer, job.b_inner = source, d.b_outer, d.b_inner
                    rows = first * d.tile_rows, (first + count) * d.tile_rows
                    k.call("tr_gemm_rows", None, d, job, function, c, *rows)
                    job.adds = 1


linker.library(_define, "tr_gemm")
