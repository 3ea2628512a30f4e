"""Convolutions by Winograd's algorithm: transforms around a batch of 36 products."""

from __future__ import annotations

from typing import NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.native.codegen.convolutions.winograd import SPAN, TILE, WINDOW, Tiles
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Axis, Block, Buffer, Define, Gemm
from tailrace._src.native.ir.routines import Routine
from tailrace._src.native.ir.strips import Strips
from tailrace._src.native.lower.state import Lowering, Shape, Value, stored

_POINTS = SPAN * SPAN
# The elements in a cache line. One more of these between points keeps them in different sets.
_LINE = 16
# Rough cycles to transform a line's worth of channels.
_TRANSFORM_CYCLES = 100
# What stays in the second-level cache, and in the third. Strips of tiles keep the points in the second, but
# each reads all the filters. So if those are larger, strips pay only once the points leave the third.
_MOST_NEAR_BYTES, _MOST_WHOLE_BYTES = 1 << 20, 1 << 24
# A strip has a multiple of the first number of tiles, up to the second, and tries to fit these bytes.
_LEAST_STRIP, _MOST_STRIP, _STRIP_BYTES = 12, 48, 1 << 19
# It has this many if the filters are not in the second-level cache.
_STREAMING_STRIP = 24
# A strip reads the filters in place, from panels of at most this many channels.
_WIDEST_PANEL = 64


class Framed(NamedTuple):
    """An image in memory, how far its first window starts outside it, and the places of its windows."""

    image: Buffer
    shape: Shape
    low: Shape
    places: Shape

    @property
    def tiles(self) -> Index:
        return self.shape[0] * ex.product(ex.ceil_divide(n, TILE) for n in self.places)

    def words(self, outputs: int) -> dict[str, Buffer | Index]:
        names = "image batch height width inputs top left rows columns outputs".split()
        return dict(zip(names, (self.image, *self.shape, *self.low, *self.places, outputs), strict=True))


def _routine(name: str, units: Index, channels: int, written: str, **words: Buffer | Index) -> Routine:
    """The routine fills the buffer in the word `written`."""
    output = words[written]
    assert isinstance(output, Buffer)
    inputs = [x for key, x in words.items() if isinstance(x, Buffer) and key != written]
    arguments = [x if isinstance(x, Buffer) else ex.as_expr(x) for x in Tiles.packed(**words)]
    work = units * (channels * _TRANSFORM_CYCLES // _LINE)
    return Routine(f"tr_winograd_{name}", arguments, inputs, [output], units, work)


def _points(count: Index, channels: int) -> tuple[Buffer, Index]:
    """Return a buffer for some tiles, and its step from one point to the next."""
    step = count * channels + _LINE
    return Buffer(dtypes.float32, (_POINTS, step)), step


def convolved(lo: Lowering, x: Framed, filters: Buffer, outputs: int, skips_margins: bool) -> Value:
    """The filters are [3, 3, inputs, outputs]."""
    inputs, tiles = ex.fixed(x.shape[-1]), x.tiles
    result = Buffer(dtypes.float32, (x.shape[0], *x.places, outputs))
    tile_bytes = _POINTS * (inputs + outputs) * 4
    is_near = _POINTS * inputs * outputs * 4 <= _MOST_NEAR_BYTES
    limit = _MOST_NEAR_BYTES if is_near else _MOST_WHOLE_BYTES
    is_whole = tiles * tile_bytes <= limit if type(tiles) is int else not is_near
    panels = 1 if is_whole else ex.fixed(ex.ceil_divide(outputs, _WIDEST_PANEL))
    panel = min(outputs, ex.fixed(ex.ceil_divide(outputs, panels * _LINE)) * _LINE)
    kernels, kernel_step = _points(panels * inputs, panel)
    layout = {"unit_step": panel, "point_step": kernel_step, "panel": panel, "panel_step": inputs * panel}
    sizes = {"inputs": inputs, "outputs": outputs}
    lo.add(_routine("filters", inputs, outputs, "points", points=kernels, filters=filters, **sizes, **layout))

    def steps(first: Index, count: Index) -> tuple[Routine, Gemm, Routine]:
        (spread, step), words = _points(count, inputs), x.words(outputs) | {"first": first}
        products = Buffer(dtypes.float32, (_POINTS, panels, count, panel))
        batch = [Axis(_POINTS, step, kernel_step), Axis(panels, 0, inputs * panel)][: 1 + (panels > 1)]
        axes = batch, [Axis(count, inputs)], [Axis(inputs, 1, panel)], Axis(panel, 0, 1)
        return (
            _routine(
                "inputs", count, inputs, "points", points=spread, unit_step=inputs, point_step=step, **words
            ),
            Gemm(spread, 0, kernels, 0, products, *axes),
            _routine(
                "results", count, outputs, "result", result=result, points=products, filters=filters,
                unit_step=panel, point_step=panels * count * panel, panel=panel, panel_step=count * panel,
                skips_margins=int(skips_margins), **words,
            ),
        )  # fmt: skip

    if is_whole:
        for step in steps(0, tiles):
            lo.add(step)
        return stored(result)
    least = _LEAST_STRIP if is_near else _STREAMING_STRIP
    most = max(least, min(_STRIP_BYTES // tile_bytes // _LEAST_STRIP * _LEAST_STRIP, _MOST_STRIP))
    unit, count = ex.symbol(), ex.symbol()
    first = ex.as_index(unit) * most
    spreading, product, gathering = steps(first, ex.as_index(count))
    body = Block([Define(count, ex.as_expr(ex.smaller(most, tiles - first))), spreading, product, gathering])
    scratch: list[tuple[Buffer, Index]] = [
        (product.a, _points(most, inputs)[0].bytes),
        (product.c, _POINTS * panels * most * panel * 4),
    ]
    work = tiles * ((_POINTS * inputs * outputs // 2 + (inputs + outputs) * _TRANSFORM_CYCLES) // _LINE)
    counts = ex.ceil_divide(tiles, most), unit, 1, ex.symbol()
    lo.add(Strips(body, [x.image, kernels, filters], [result], scratch, *counts, work, []))
    return stored(result)


def filter_gradient(lo: Lowering, x: Framed, seed: Buffer, outputs: int) -> Value:
    """`seed` is the result's gradient. The products sum over the tiles."""
    inputs, tiles, words = ex.fixed(x.shape[-1]), x.tiles, x.words(outputs) | {"result": seed}
    (left, left_step), (right, right_step) = _points(tiles, inputs), _points(tiles, outputs)
    for name, points, channels, step in (
        ("inputs", left, inputs, left_step),
        ("seeds", right, outputs, right_step),
    ):
        lo.add(
            _routine(
                name, tiles, channels, "points", points=points, unit_step=channels, point_step=step, **words
            )
        )
    sums, filters = (Buffer(dtypes.float32, (side, side, inputs, outputs)) for side in (SPAN, WINDOW))
    axes = [Axis(_POINTS, left_step, right_step)], [Axis(inputs, 1)], [Axis(tiles, inputs, outputs)]
    lo.add(Gemm(left, 0, right, 0, sums, *axes, Axis(outputs, 0, 1)))
    words |= {"points": sums, "unit_step": outputs, "point_step": inputs * outputs, "panel": outputs}
    lo.add(_routine("filter_gradients", inputs, outputs, "filters", filters=filters, **words))
    return stored(filters)
