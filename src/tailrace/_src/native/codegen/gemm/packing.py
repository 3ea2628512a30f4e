"""Copies a block of `b` into panels, each of which a tile then reads from start to end."""

from __future__ import annotations

from tailrace._src.core.dtypes import DType
from tailrace._src.native.codegen.gemm.narrow import interleaved
from tailrace._src.native.codegen.gemm.tiles import SPARE_ROWS, Tile, library_function, loaded, transposed
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.jit.builder import I64, PTR, IRModule, V


def pack_function(tile: Tile, source: DType, is_transposed: bool) -> str:
    """The function is `pack(panels, source, depth, columns, stride, panel_bytes, width)`.

    It pads the last panel, and converts to the dtype that the tile reads. `depth` counts steps of the sum.
    `stride` parts those in the source, or else its columns.
    """
    if tile.narrow and is_transposed:
        # Each group lies together already.
        return pack_function(tile._replace(narrow=None), tile.dtype, is_transposed)
    kind = f"{source.name}_{tile.source.name}" if source is not tile.source else str(8 * source.size)
    kind += "_in_groups" if tile.narrow else ""
    name = f"tr_pack_{'across_' if is_transposed else ''}{kind}_by{tile.lanes}"
    return library_function(_define_transposing if is_transposed else _define_copying, name, tile, source)


def _define_copying(name: str, tile: Tile, dtype: DType, module: IRModule) -> None:
    lanes, given, kept = tile.lanes, storage_type(dtype), storage_type(tile.source)
    with module.function(name, None, PTR, PTR, I64, I64, I64, I64, I64) as k:
        panels, source, depth, columns, stride, panel_bytes, width = k.parameters
        group = tile.narrow.group if tile.narrow else 1
        row_bytes = stride // group

        def converted(place: V, mask: V | None) -> V:
            if tile.source_rows == group:
                return loaded(place, dtype, tile.source, lanes, mask)
            rows = [loaded(place.at(row_bytes * i), dtype, dtype, lanes, mask) for i in range(group)]
            return interleaved(rows, kept)

        # Row by row, so that the source is read in long runs.
        with k.loop(0, depth * tile.source_rows) as i:
            row = source.at(i * row_bytes * (group // tile.source_rows))
            target = k.slot(panels.at(i * width, kept))
            with k.loop(0, columns, width) as first:
                start, left = row.at(first, given), columns - first
                with k.when(left >= width) as ragged:
                    with k.loop(0, width, lanes) as j:
                        target.get().at(j, kept).store(converted(start.at(j, given), None))
                    ragged()
                    with k.loop(0, width, lanes) as j:
                        mask = k.first_lanes(left - j, lanes)
                        target.get().at(j, kept).store(converted(start.at(j, given), mask))
                target.set(target.get().at(panel_bytes))


def _define_transposing(name: str, tile: Tile, dtype: DType, module: IRModule) -> None:
    """It writes whole squares, so each panel needs `SPARE_ROWS` more rows."""
    lanes, given, kept = min(tile.lanes, SPARE_ROWS), storage_type(dtype), storage_type(tile.source)
    with module.function(name, None, PTR, PTR, I64, I64, I64, I64, I64) as k:
        panels, source, depth, columns, stride, panel_bytes, width = k.parameters
        panel = k.slot(panels)
        with k.loop(0, columns, width) as first:
            with k.loop(0, width, lanes) as j:
                starts = [source.at(k.min(first + j + r, columns - 1) * stride) for r in range(lanes)]
                with k.loop(0, depth, lanes) as i:
                    mask = k.first_lanes(k.min(depth - i, lanes), lanes)
                    square = [loaded(start.at(i, given), dtype, tile.source, lanes, mask) for start in starts]
                    corner = panel.get().at(i * width + j, kept)
                    for r, vector in enumerate(transposed(square)):
                        corner.at(width * r, kept).store(vector)
            panel.set(panel.get().at(panel_bytes))
