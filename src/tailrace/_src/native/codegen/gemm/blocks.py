"""The kernel of matrix products. One serves every product, led by a description, so none adds to compile.

A tile of the result stays in registers while a few rows of `a`, read in place, meet a panel of `b`. Rows are
reached through offsets, so a convolution is the same code over its windows. A *block* of `b` is some panels
side by side, over part of the sum. It stays in the second-level cache while the rows pass over it, and
their part of `a` stays in the first from one panel to the next.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.codegen.gemm.tiles import MOST_ROWS, SECOND_LEVEL, TileJob
from tailrace._src.native.codegen.kernels import divided
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, IRFunction, IRModule, V
from tailrace._src.native.jit.structs import Embedded, Field, Struct, fields
from tailrace._src.native.runtime.threads import the_pool

# With this many spans for each thread, one more or less does not matter.
_EVEN_ENOUGH = 8
# The pool cuts no thread's share into more chunks than the first. A band has at least the second in tiles.
_MOST_BANDS_EACH, _LEAST_BAND_TILES = 8, 2


class Description(Struct):
    """How a product is run. Strides are in bytes. Lists of `Stride`s follow, each innermost first."""

    n, item_size, tile_rows, width = fields(4)
    # A unit is one of the bands of rows, in one of the `spans` of columns, of one matrix of the batch.
    # They are numbered span by span, or else `by_bands`.
    spans, span_width, by_bands = fields(3)
    band_rows = Field()  # A tall product has bands of at least this many rows.
    block_width, b_column, b_panel = fields(3)
    # A block is packed if more rows than `pack_above` read it, or if it has a column from `plain_columns` on.
    pack_above, plain_columns, pack_stride = fields(3)
    # The bytes of a packed row, of a packed panel and of a block of them, and of a panel over the whole sum.
    packed_row, packed_panel, packed_bytes, whole_panel = fields(4)
    # For panels that are kept: the bytes from one matrix of the batch to the next, and in all.
    whole_matrix, kept_bytes, kept_blocks, layout = fields(4)
    # The two innermost axes of the sum, which the tile function runs in blocks, and the steps of the others.
    outer, outer_block, a_outer, b_outer = fields(4)
    inner, inner_block, a_inner, b_inner = fields(4)
    far_steps = Field()
    distance, c_ahead = fields(2)  # See `TileJob`.
    # Whether to fetch each block of `b` during the one before, and how far ahead of a tile to fetch `a`.
    fetches_b, a_ahead, a_ahead_step = fields(3)
    strip_rows = Field()  # How many rows the epilogue gets at a time.
    batch_axes, far_axes, row_axes = fields(3)  # The words at which the lists start.


class Stride(Struct):
    """An axis. An extent of 0 marks the outermost."""

    extent, a, b = fields(3)


class Operands(Struct):
    a, b, c = fields(3, PTR)
    m, bands = fields(2)
    description = Field(Description)
    whole_tile, edge_tile, pack = fields(3, PTR)  # Functions.
    # Null, or all the panels of `b`, over the whole sum.
    panels = Field(PTR)
    # Null, or `epilogue(arguments, first row, end, first column, end)`. It counts rows through the batch.
    epilogue = Field(PTR)
    epilogue_arguments = Embedded()


class _Block(TileJob):
    """What some rows are to do with one block of `b`."""

    b, c, panels = fields(3, PTR)
    first_row, end_row, first_column, columns, whole_columns = fields(5)
    rows_before = Field()  # Those of the earlier matrices of the batch.
    finish = Field(PTR)  # The epilogue, if this block ends the sum.
    ahead_of_tile = Field()  # How much further each tile fetches than the one before.
    # Between them the tiles fetch `runs` of the next block of `b`, each so many.
    run = Field(PTR)
    runs, runs_each, run_bytes = fields(3)


def located(k: IRFunction, axes: V, number: V) -> tuple[V, V]:
    """Return the offsets in `a` and in `b` of the element at a row-major position of these axes."""
    place, rest, a, b = k.slot(axes), k.slot(number), k.slot(0), k.slot(0)
    with k.forever() as outermost:
        axis = Stride(place.get())
        k.jump_if(axis.extent.eq(0), outermost)
        above, index = divided(k, rest.get(), axis.extent)
        a.set(a.get() + index * axis.a)
        b.set(b.get() + index * axis.b)
        rest.set(above)
        place.set(Stride.nth(axis, 1))
    return a.get() + rest.get() * axis.a, b.get() + rest.get() * axis.b


@contextlib.contextmanager
def _blocks(k: IRFunction, total: V, size: V) -> Iterator[tuple[V, V]]:
    """Loop over the starts and lengths of blocks. There is always one, so that an empty sum is stored."""
    start = k.slot(0)
    with k.forever() as done:
        yield start.get(), k.min(total - start.get(), size)
        start.set(start.get() + size)
        k.jump_if(start.get() >= total, done)


def _fetch_runs(k: IRFunction, d: Description, block: _Block) -> None:
    run, count, size, stride = (
        k.slot(block.run),
        k.min(block.runs, block.runs_each),
        block.run_bytes,
        d.pack_stride,
    )
    with k.loop(0, count):
        with k.loop(0, size, CACHE_LINE) as place:
            k.prefetch(run.get().at(place), SECOND_LEVEL)
        run.set(run.get().at(stride))
    block.run, block.runs = run.get(), block.runs - count


def _define_rows(module: IRModule) -> None:
    with module.function("tr_gemm_rows", None, Operands, _Block) as k:
        operands, block = k.parameters
        d, m, end = operands.description, operands.m, block.end_row
        axes, step = Stride(d.at(d.row_axes, I64)), d.tile_rows
        offsets, line = k.alloca(I64, MOST_ROWS, 64), k.select(axes.extent.eq(0), m, axes.extent)
        # Where the next row is, and how many rows follow it at even steps, as in a line of an image.
        offset, left, finished = k.slot(0), k.slot(0), k.slot(block.first_row)
        with k.loop(block.first_row, end, step) as row:
            with k.when(left.get() >= step) as otherwise:
                for r in range(MOST_ROWS):
                    offsets[r] = offset.get() + r * axes.a if r else offset.get()
                offset.set(offset.get() + step * axes.a)
                left.set(left.get() - step)
                otherwise()
                with k.loop(0, step) as r:
                    with k.when(left.get().eq(0)):
                        wanted = k.min(row + r, m - 1)
                        offset.set(located(k, axes, wanted)[0])
                        left.set(line - wanted)
                        with k.when(wanted >= line):
                            left.set(line - divided(k, wanted, line)[1])
                    offsets[r] = offset.get()
                    offset.set(offset.get() + axes.a)
                    left.set(left.get() - 1)
            c, whole = block.c.at(row * block.c_row), block.whole_columns
            with k.when(block.runs > 0):
                _fetch_runs(k, d, block)
            with k.when(block.ahead_of_tile.eq(0)):
                block.ahead = block.a.at(offsets[0] + d.a_ahead)
            with k.when(whole.ne(0)):
                k.call(operands.whole_tile, None, block, offsets, block.b, c, m - row, whole)
            with k.when(whole < block.columns):
                corners = block.b.at(divided(k, whole, d.width)[0] * block.b_panel), c.at(whole * d.item_size)
                k.call(operands.edge_tile, None, block, offsets, *corners, m - row, block.columns - whole)
            block.ahead = block.ahead.at(block.ahead_of_tile)
            done = k.min(row + step, end)
            with k.when(block.finish.ne(0)), k.when((done - finished.get() >= d.strip_rows) | done.eq(end)):
                rows = block.rows_before + finished.get(), block.rows_before + done
                columns = block.first_column, block.first_column + block.columns
                k.call(block.finish, None, operands.epilogue_arguments, *rows, *columns)
                finished.set(done)


def _define_one_block(module: IRModule) -> None:
    _define_rows(module)
    # A unit is a whole small matrix. Finding its one block would take as long as the product.
    with module.function("tr_gemm_block", None, Operands, I64, I64) as k:
        operands, begin, end = k.parameters
        d, m, block = operands.description, operands.m, _Block.on_stack(k)
        block.outer, block.a_outer, block.b_outer = d.outer, d.a_outer, d.b_outer
        block.inner, block.a_inner, block.b_inner = d.inner, d.a_inner, d.b_inner
        block.end_row, block.b_panel, block.c_row = m, d.b_panel, d.n * d.item_size
        block.columns, block.whole_columns = d.n, d.n - divided(k, d.n, d.width)[1]
        block.first_row = block.first_column = block.adds = block.runs = block.c_ahead = 0
        block.ahead_step = block.ahead_of_panel = block.ahead_of_tile = block.distance = 0
        block.finish = operands.epilogue
        with k.loop(begin, end) as batch:
            a_start, b_start = located(k, d.at(d.batch_axes, I64), batch)
            block.a, block.b = operands.a.at(a_start), operands.b.at(b_start)
            block.c, block.rows_before = operands.c.at(batch * m * block.c_row), batch * m
            k.call("tr_gemm_rows", None, operands, block)


def _define_sum(module: IRModule) -> None:
    # Runs the whole sum for the rows and the columns of a block, given where its operands start.
    with module.function("tr_gemm_sum", None, Operands, _Block, PTR, PTR, PTR, I64) as k:
        operands, block, a, b, packed, is_packed = k.parameters
        d, row_bytes = operands.description, operands.description.packed_row
        block.adds = 0
        with k.loop(0, d.far_steps) as far:
            a_far, b_far = located(k, d.at(d.far_axes, I64), far)
            with (
                _blocks(k, d.outer, d.outer_block) as (i, outer),
                _blocks(k, d.inner, d.inner_block) as (j, inner),
            ):
                source = b.at(b_far + i * d.b_outer + j * d.b_inner)
                block.a = a.at(a_far + i * d.a_outer + j * d.a_inner)
                block.outer, block.inner = outer, inner
                is_last = (far + 1).eq(d.far_steps) & (i + outer).eq(d.outer) & (j + inner).eq(d.inner)
                block.finish = k.select(is_last, operands.epilogue, 0)
                block.ahead_step, block.runs = d.a_ahead_step, 0
                block.ahead_of_tile = block.ahead_of_panel = 0
                with k.when(operands.panels.ne(0)) as on_the_fly:
                    above = ((far * d.outer + i) * d.inner + j) * row_bytes
                    block.b, block.b_panel = block.panels.at(above), d.whole_panel
                    block.b_outer, block.b_inner = d.inner * row_bytes, row_bytes
                    _fetch_next_block(k, d, block, above, is_last)
                    on_the_fly()
                    with k.when(d.fetches_b.ne(0)):
                        below, beside = source.at(outer * inner * d.b_inner), b.at(block.columns * d.b_column)
                        _fetch_next_source(k, d, block, k.select(is_last, beside, below))
                    with k.when(is_packed.ne(0)) as in_place:
                        with k.loop(0, outer) as level:
                            places = packed.at(level * inner * row_bytes), source.at(level * d.b_outer)
                            sizes = inner, block.columns, d.pack_stride, d.packed_panel, d.width
                            k.call(operands.pack, None, *places, *sizes)
                        block.b, block.b_panel = packed, d.packed_panel
                        block.b_outer, block.b_inner = inner * row_bytes, row_bytes
                        in_place()
                        block.b, block.b_panel = source, d.b_panel
                        block.b_outer, block.b_inner = d.b_outer, d.b_inner
                k.call("tr_gemm_rows", None, operands, block)
                block.adds = 1


def _fetch_next_block(k: IRFunction, d: Description, block: _Block, above: V, is_last: V) -> None:
    """Have the tiles fetch the next block of ready panels between them, so that none waits for memory."""
    steps, rows = block.outer * block.inner, block.end_row - block.first_row
    beside = divided(k, block.columns, d.width)[0] * d.whole_panel - above
    block.ahead = block.b.at(k.select(is_last, beside, steps * d.packed_row))
    block.ahead_step = step = k.min(divided(k, d.packed_row * d.tile_rows + rows - 1, rows)[0], CACHE_LINE)
    block.ahead_of_tile, block.ahead_of_panel = step * steps, d.whole_panel


def _fetch_next_source(k: IRFunction, d: Description, block: _Block, start: V) -> None:
    """The same for a block as it lies in `b`, in runs along its rows or along its columns."""
    steps, rows = block.outer * block.inner, block.end_row - block.first_row
    by_columns = d.b_column > d.b_inner
    block.run, block.runs = start, k.select(by_columns, block.columns, steps)
    block.run_bytes = k.select(by_columns, steps * d.b_inner, block.columns * d.b_column)
    block.runs_each = divided(k, block.runs * d.tile_rows + rows - 1, rows)[0]


def _define_divide(module: IRModule) -> None:
    # Sets `bands` to suit the threads, and returns it. Each band reads all of `b`, and may have to pack it.
    with module.function("tr_gemm_divide", I64, Operands, I64) as k:
        operands, others = k.parameters
        d, m, threads = operands.description, operands.m, k.max(the_pool(k).wanted, 1)
        each, left_over = divided(k, others, threads)
        by_spans = k.select(left_over.eq(0) | (each >= _EVEN_ENOUGH), 1, threads)
        by_bands = k.min(k.max(divided(k, m, threads * d.band_rows)[0], 1), _MOST_BANDS_EACH) * threads
        most = k.max(divided(k, m, _LEAST_BAND_TILES * d.tile_rows)[0], 1)
        operands.bands = bands = k.min(k.select(d.by_bands.ne(0), by_bands, by_spans), most)
        k.ret(bands)


def _define(module: IRModule) -> None:
    _define_divide(module)
    _define_sum(module)
    with module.function("tr_gemm", None, Operands, I64, I64) as k:
        operands, begin, end = k.parameters
        d, m, block, following = operands.description, operands.m, _Block.on_stack(k), k.slot(begin)
        packed = k.emit(PTR, f"alloca i8, {d.packed_bytes}, align 64")
        bands, block.distance, block.c_ahead = operands.bands, d.distance, d.c_ahead
        block.a_outer, block.a_inner, block.c_row = d.a_outer, d.a_inner, d.n * d.item_size
        with k.forever() as finished:
            left = end - following.get()
            k.jump_if(left <= 0, finished)
            # Neighbouring units are done as one: whole majors, or else the minors of one major.
            by_bands = d.by_bands.ne(0)
            majors, minors = k.select(by_bands, bands, d.spans), k.select(by_bands, d.spans, bands)
            run, minor = divided(k, following.get(), minors)
            batch, major = divided(k, run, majors)
            count = k.select(minor.eq(0), k.max(k.min(divided(k, left, minors)[0], majors - major), 1), 1)
            end_major, end_minor = major + count, k.min(minor + left, minors)
            following.set(following.get() + (end_minor - minor) * count)
            band, end_band = k.select(by_bands, major, minor), k.select(by_bands, end_major, end_minor)
            span, end_span = k.select(by_bands, minor, major), k.select(by_bands, end_minor, end_major)
            tiles = divided(k, m + d.tile_rows - 1, d.tile_rows)[0]
            block.first_row = divided(k, band * tiles, bands)[0] * d.tile_rows
            block.end_row = k.min(divided(k, end_band * tiles, bands)[0] * d.tile_rows, m)
            rows, block.rows_before = block.end_row - block.first_row, batch * m
            a_start, b_start = located(k, d.at(d.batch_axes, I64), batch)
            column, end_column = k.slot(span * d.span_width), k.min(end_span * d.span_width, d.n)
            with k.forever() as covered:
                first = column.get()
                k.jump_if((first >= end_column) | (rows <= 0), covered)
                is_packed = (rows > d.pack_above) | (first >= d.plain_columns)
                limit = k.select(
                    is_packed | operands.panels.ne(0), end_column, k.min(end_column, d.plain_columns)
                )
                block.first_column = first
                block.columns = columns = k.min(limit - first, d.block_width)
                block.whole_columns = columns - divided(k, columns, d.width)[1]
                block.c = operands.c.at((batch * m * d.n + first) * d.item_size)
                corner = batch * d.whole_matrix + divided(k, first, d.width)[0] * d.whole_panel
                block.panels = operands.panels.at(corner)
                starts = operands.a.at(a_start), operands.b.at(b_start + first * d.b_column)
                k.call("tr_gemm_sum", None, operands, block, *starts, packed, is_packed.to(I64))
                column.set(first + columns)


linker.library(_define_one_block, "tr_gemm_rows", "tr_gemm_block")
linker.library(_define, "tr_gemm", "tr_gemm_divide")
