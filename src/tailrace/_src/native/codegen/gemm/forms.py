"""Chooses how a product is run: its tile, its blocks, what is packed, and the units that threads share.

All of it follows from the shapes and the target. The order of a sum depends on nothing else: not on how many
bands the rows are cut into, and not on whether panels are kept.
"""

from __future__ import annotations

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.codegen.gemm import tiles
from tailrace._src.native.codegen.gemm.blocks import Description, Stride
from tailrace._src.native.codegen.gemm.narrow import Narrow
from tailrace._src.native.codegen.gemm.packing import pack_function
from tailrace._src.native.codegen.gemm.tiles import Tile
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Axis, Gemm, leaves
from tailrace._src.native.jit.target import processor
from tailrace._src.native.runtime.threads import CHUNK_WORK

# A packed block has at most this many bytes. It is on the stack, and stays in the second-level cache.
_BLOCK_BYTES = 1 << 17
# A block is at least this many bytes wide, so that the rows of `a` are fetched once for several panels.
_LEAST_BLOCK_ROW = 192
# Rows of `b` are near enough to be read in place if this close, or if all lie within the second number.
_NEAR_BYTES, _NEAR_SPAN = 256, 1 << 15
# Otherwise a block is packed if more tiles than this read it.
_FEW_TILES, _NEVER = 2, 1 << 62
# Or more than this many, if a panel's rows have the second number of bytes. In place, those took 0.86 of the
# time for 8 tiles, and 0.97 for 43. Narrower ones took up to 1.1.
_MANY_TILES, _WIDE_ROW_BYTES = 48, 256
# That is for rows at most so far apart. Multiples of the second number leave them an eighth of a cache.
_MOST_APART, _CROWDING = 1 << 13, 1 << 11
# A `b` of more bytes than this is not in the second-level cache. If it is read in place, the blocks are long
# runs of so few rows that they can be fetched while the block above them is used.
_LEAST_STREAMED, _STREAMED_ROWS, _STREAMED_ROW_BYTES = 1 << 19, 16, 1 << 13
# A transposed `b` goes by dot products if it has at most this many rows, and a sum so many times as long.
_MOST_DOT_ROWS, _DOT_DEPTH_PER_ROW = 16, 16
# Dot products are summed in runs of this length, for this many columns at a time.
_DOT_RUN, _DOT_WIDTH = 2048, 64
# With rows that are not known, there is a second form for this many: plain, and for a transposed `b`.
_FEW_ROWS, _FEW_DOT_ROWS = 2, 4
# Fetching a line that another core has written costs about this many times as much as one of a weight.
_COST_OF_MOVING = 3
# Up to this many rows, a thread with half of them would wait for `b`.
_LEAST_ROWS_TO_SHARE = 24
# A tall product has bands of at least this many rows, or of the second number if `b` stays in the cache.
_BAND_ROWS, _CACHED_BAND_ROWS = 512, 16
# The epilogue gets about this many bytes of the result at a time, which are still in the first-level cache.
_STRIP_BYTES = 1 << 12
# After a sum of at most the first length, the stores to a result of more bytes than the second would wait for
# their lines. So each tile fetches the one below it, which makes a sum of 16 up to 1.3 times as fast.
_SHORT_SUM, _CACHED_RESULT = 48, 1 << 19
# With more rows than this, packing is under a hundredth of the time, and not worth memory of its own.
_MOST_ROWS_TO_KEEP = 4096
_CYCLES_TO_START_A_TILE, _STREAMED_BYTES_PER_CYCLE = 40, 8


class Form(NamedTuple):
    """The words of a `Description`, and the functions that go with it."""

    description: list[Index]
    whole_tile: str | None
    edge_tile: str | None
    pack: str | None
    units: Index  # For each band of rows.
    work: Index
    keeps_panels: bool = False
    # Whether each matrix is one block, read in place, and too little work for two threads. It is then a unit.
    is_one_block: bool = False


def elements(axes: Sequence[Axis]) -> Index:
    return ex.product(axis.extent for axis in axes)


def _at_most(size: Index, limit: int) -> bool:
    return type(size) is int and size <= limit


def _narrow(step: Gemm) -> Narrow | None:
    return None if step.a.dtype is step.c.dtype else Narrow(step.a.dtype, step.b.dtype)


def _in_steps(step: Gemm) -> Gemm:
    """Return a product whose innermost axis counts the steps of a tile, which may be groups of terms."""
    if not (narrow := _narrow(step)):
        return step
    (*others, (extent, a, b)), group = step.inner, narrow.group
    return dataclasses.replace(
        step, inner=[*others, Axis(ex.floor_divide(extent, group), a * group, b * group)]
    )


def few_rows(step: Gemm) -> int:
    """Return up to how many rows a second form pays, if they are not known. A tall tile repeats them."""
    few = _FEW_ROWS if step.columns.b == 1 else _FEW_DOT_ROWS
    is_possible = not any(type(axis.extent) is int and axis.extent > few for axis in step.rows)
    if type(elements(step.rows)) is int or not is_possible:
        return 0
    if step.columns.b != 1:
        return few if _is_dot(step, few) else 0
    n = step.columns.extent
    return few if type(n) is int and n >= tiles.choose_tile(step.c.dtype, 1, _NEVER).width else 0


def _is_dot(step: Gemm, m: Index) -> bool:
    (inner, *others) = step.inner
    if step.columns.b == 1 or others or (inner.a, inner.b) != (1, 1) or not _at_most(m, _MOST_DOT_ROWS):
        return False
    return not _at_most(inner.extent, _DOT_DEPTH_PER_ROW * ex.fixed(m) - 1)


def choose_form(step: Gemm, m: Index) -> Form:
    """Return the form that suits `m` rows. It is right for any number."""
    return _dot_form(_in_steps(step), ex.fixed(m)) if _is_dot(step, m) else _panel_form(_in_steps(step), m)


def form_for_few(step: Gemm, few: int) -> Form:
    """A site has panels of one width, so this second form keeps none."""
    return choose_form(dataclasses.replace(step, weight=None), few if step.columns.b != 1 else 1)


def _dot_form(step: Gemm, m: int) -> Form:
    rows = 1 if m == 1 else 2 if m == 2 else 4
    columns = 4 if rows < 4 or processor().registers > 16 else 3
    dtype, narrow, (inner,) = step.c.dtype, _narrow(step), step.inner
    tile = Tile(dtype, dtype if narrow else step.b.dtype, tiles.lanes_of(dtype), rows, columns, narrow=narrow)
    n, size, width = step.columns.extent, step.b.dtype.size, math.lcm(_DOT_WIDTH, columns)
    spans = ex.ceil_divide(n, _DOT_WIDTH)
    description = _described(
        step, [Axis(1)], Axis(1), inner,
        tile_rows=rows, width=1, band_rows=1, spans=spans, span_width=_DOT_WIDTH, block_width=width,
        b_panel=step.columns.b * size, pack_above=_NEVER, plain_columns=_NEVER,
        outer_block=1, inner_block=_DOT_RUN, distance=columns * step.columns.b * size,
        strip_rows=_MOST_DOT_ROWS,
    )  # fmt: skip
    batches, vectors = elements(step.batch), ex.ceil_divide(inner.extent, tile.lanes) + tile.lanes
    each = max(m, tile.lanes * tile.source.size // _STREAMED_BYTES_PER_CYCLE)
    return Form(
        description, tiles.dot_function(tile), None, None, batches * spans, batches * n * vectors * each
    )


class _Reading(NamedTuple):
    """How tiles get at `b`: the tile, and above how many rows a block is packed."""

    tile: Tile
    pack_above: int
    # Whether all of `b` lies close enough together to stay in the cache.
    is_compact: bool

    @property
    def row_bytes(self) -> int:
        """What a step of the sum reads from a panel."""
        return self.tile.width * self.tile.source.size * self.tile.source_rows


def _reading(step: Gemm, m: Index, tile: Tile) -> _Reading:
    dtype, depth = step.b.dtype, elements(step.inner)
    apart = step.inner[-1].b * dtype.size
    is_compact = _at_most(depth * (apart if step.columns.b == 1 else step.columns.extent * apart), _NEAR_SPAN)
    if step.columns.b != 1:
        return _Reading(tile, 0, is_compact)
    if _at_most(m, _FEW_TILES * tile.rows):
        tile = tile._replace(source=dtype)
        size = depth * step.columns.extent * dtype.size * tile.source_rows
        return _Reading(tile._replace(streams=not _at_most(size, _LEAST_STREAMED)), _NEVER, is_compact)
    if tile.source is not dtype:
        return _Reading(tile, 0, is_compact)
    # Rows that are far apart share cache sets. A copy pays once a few tiles read it.
    if is_compact or _at_most(apart, _NEAR_BYTES):
        return _Reading(tile, _NEVER, is_compact)
    is_spread = _at_most(apart, _MOST_APART) and not ex.is_multiple(apart, _CROWDING)
    is_wide = tile.width * dtype.size >= _WIDE_ROW_BYTES
    return _Reading(tile, (_MANY_TILES if is_spread and is_wide else _FEW_TILES) * tile.rows, is_compact)


def _block_size(reading: _Reading, panels: Index, depth: Index, spare: int) -> tuple[int, int]:
    """Return how many panels a block has, and at most how many steps of the sum."""
    tile, row_bytes = reading.tile, reading.row_bytes
    if tile.streams:
        return _STREAMED_ROW_BYTES * tile.source_rows // row_bytes, _STREAMED_ROWS // tile.source_rows
    fitting = _BLOCK_BYTES // ((depth + spare) * row_bytes) if type(depth) is int and depth else 0
    count = max(fitting, math.ceil(_LEAST_BLOCK_ROW / row_bytes))
    count = min(count, max(panels, 1)) if type(panels) is int else count
    return count, _BLOCK_BYTES // (count * row_bytes)


def _panel_form(step: Gemm, m: Index) -> Form:
    n, depth, batches = step.columns.extent, elements(step.inner), elements(step.batch)
    size, by_bands, is_transposed = step.b.dtype.size, _shares_rows(step, m), step.columns.b != 1
    # The tile function runs the two innermost axes of the sum.
    *far, outer, inner = step.inner if len(step.inner) > 1 else [Axis(1), *step.inner]
    usual = tiles.choose_tile(step.c.dtype, ex.ceil_divide(m, 2) if by_bands and batches == 1 else m, n)
    tile, pack_above, is_compact = reading = _reading(step, m, usual._replace(narrow=_narrow(step)))
    width, edge, row_bytes = tile.width, tile.edge(n), reading.row_bytes
    panels, spare = ex.ceil_divide(n, width), tiles.SPARE_ROWS if is_transposed else 0
    block_panels, most = _block_size(reading, panels, depth, spare)
    inner_block = _even(inner.extent, most)
    outer_block = _even(outer.extent, ex.floor_divide(most, inner_block))
    packed_panel, whole_panel = ((steps + spare) * row_bytes for steps in (inner_block * outer_block, depth))
    is_ragged = bool(edge and edge.masked) and not processor().free_masks
    is_cached = pack_above == _NEVER and is_compact
    packed_panels = block_panels if pack_above != _NEVER else int(is_ragged)
    pack = pack_function(tile, step.b.dtype, is_transposed)
    # A `b` that is read in place from the cache gains nothing, unless it has to be computed.
    is_in_place = tile.streams or (is_cached and not (step.weight and step.weight.steps))
    kept = {} if is_in_place else _kept(step, m, pack, width, block_panels, whole_panel)
    is_large = not _at_most(m * n * step.c.dtype.size, _CACHED_RESULT) and type(n) is int
    waits_for_c = is_large and _at_most(depth, _SHORT_SUM) and not _at_most(m, _FEW_TILES * tile.rows)
    description = _described(
        step, far or [Axis(1)], outer, inner,
        tile_rows=tile.rows, width=width, spans=panels, span_width=width, by_bands=int(by_bands),
        band_rows=_CACHED_BAND_ROWS if is_cached else _BAND_ROWS,
        block_width=block_panels * width, b_panel=width * size,
        pack_above=pack_above, plain_columns=ex.floor_divide(n, width) * width if is_ragged else _NEVER,
        pack_stride=(step.columns.b if is_transposed else inner.b) * size,
        packed_row=row_bytes, packed_panel=packed_panel, packed_bytes=packed_panels * packed_panel,
        whole_panel=whole_panel, **kept,
        outer_block=outer_block, inner_block=inner_block,
        distance=inner_block * inner.b * size if tile.streams else 0,
        c_ahead=tile.rows * n * step.c.dtype.size if waits_for_c else 0,
        fetches_b=int(not tile.streams and not is_compact), **_a_ahead(step, tile, inner, inner_block),
        strip_rows=_STRIP_BYTES // (block_panels * width * step.c.dtype.size),
    )  # fmt: skip
    each = max(math.ceil(tile.cycles), row_bytes // _STREAMED_BYTES_PER_CYCLE if tile.streams else 0)
    work = panels * ex.ceil_divide(m, tile.rows) * (depth * each + _CYCLES_TO_START_A_TILE)
    is_one_block = _at_most(work, 2 * CHUNK_WORK) and not (far or packed_panels or kept or tile.streams)
    is_one_block = is_one_block and _at_most(depth, most) and _at_most(panels, block_panels)
    # Where masks cost nothing, one function does for both.
    whole = edge if edge and processor().free_masks and type(n) is not int else tile
    return Form(
        description,
        None if _at_most(n, width - 1) else tiles.tile_function(whole),
        tiles.tile_function(edge) if edge else None,
        pack if packed_panels or kept else None,
        batches if is_one_block else batches * panels,
        batches * work,
        bool(kept),
        is_one_block,
    )


def _a_ahead(step: Gemm, tile: Tile, inner: Axis, inner_block: Index) -> dict[str, Index]:
    """Say how a tile fetches the part of `a` that a later one reads, if that lies in one line of steps."""
    size, row = step.a.dtype.size, step.rows[-1].a
    if row == 1:
        return {"a_ahead": CACHE_LINE, "a_ahead_step": inner.a * size}
    if row == inner_block * inner.a:
        return {"a_ahead": tile.rows * row * size, "a_ahead_step": tile.rows * inner.a * size}
    return {}


def _kept(step: Gemm, m: Index, pack: str, width: int, in_block: int, each: Index) -> dict[str, Index]:
    """Return the words that describe a weight's panels, if it is worth keeping them."""
    own = [axis for axis in step.batch if axis.b != 0]
    places = [(axis.extent, axis.b) for axis in (*own, *step.inner, step.columns)]
    if not step.weight or any(type(x) is not int for x in leaves([step.b_start, places])):
        return {}
    is_partly_shared = own and any(axis.b == 0 and axis.extent != 1 for axis in step.batch)
    if is_partly_shared or (type(m) is int and m > _MOST_ROWS_TO_KEEP and not step.weight.steps):
        return {}
    # Products share panels by this, so it has all that decides their contents.
    digest = hashlib.sha256(repr((pack, width, each, step.b_start, len(own), places)).encode()).digest()
    panels = ex.ceil_divide(step.columns.extent, width)
    return {
        "whole_matrix": panels * each if own else 0,
        "kept_bytes": elements(own) * panels * each,
        "kept_blocks": elements(own) * ex.ceil_divide(panels, in_block),
        "layout": 0 if step.weight.steps else int.from_bytes(digest[:8], signed=True),
    }


def _least(axes: Sequence[Axis]) -> int:
    return math.prod(axis.extent for axis in axes if type(axis.extent) is int)


def _shares_rows(step: Gemm, m: Index) -> bool:
    """Whether threads do better to divide the rows than the columns.

    Then each reads all of `b`. But `a` and `c` stay with the thread that has those rows in the steps around.
    """
    rows, n, depth = _least(step.rows), step.columns.extent, elements(step.inner)
    if type(n) is not int or type(depth) is not int or _at_most(m, _LEAST_ROWS_TO_SHARE):
        return False
    if type(m) is not int and depth * n * step.b.dtype.size <= _NEAR_SPAN:
        return True
    # Windows overlap.
    of_a = min(rows * depth, math.prod(size for size in step.a.shape if type(size) is int))
    return depth * n < (_COST_OF_MOVING if step.weight else 1) * (of_a + 2 * rows * n)


def _even(total: Index, most: Index) -> Index:
    """Return the size of equal blocks of at most `most`."""
    total = ex.larger(total, 1)
    return ex.ceil_divide(total, ex.ceil_divide(total, most))


def _described(step: Gemm, far: Sequence[Axis], outer: Axis, inner: Axis, **choices: Index) -> list[Index]:
    a_size, b_size = step.a.dtype.size, step.b.dtype.size

    def listed(axes: Sequence[Axis]) -> list[Index]:
        extents = [0, *(ex.larger(axis.extent, 1) for axis in axes[1:])]
        strides = [Stride.packed(extent=n, a=x.a * a_size, b=x.b * b_size) for n, x in zip(extents, axes)]
        return [word for stride in reversed(strides) for word in stride]

    batch_axes, far_axes, row_axes = map(listed, (step.batch, far, step.rows))
    description = Description.packed(
        n=step.columns.extent, item_size=step.c.dtype.size, b_column=step.columns.b * b_size,
        outer=outer.extent * ex.flag(ex.negation(ex.same(elements(step.inner), 0))),
        a_outer=outer.a * a_size, b_outer=outer.b * b_size,
        inner=inner.extent, a_inner=inner.a * a_size, b_inner=inner.b * b_size,
        far_steps=ex.larger(elements(far), 1),
        batch_axes=Description.WORDS,
        far_axes=Description.WORDS + len(batch_axes),
        row_axes=Description.WORDS + len(batch_axes + far_axes),
        **choices,
    )  # fmt: skip
    return [*description, *batch_axes, *far_axes, *row_axes]
