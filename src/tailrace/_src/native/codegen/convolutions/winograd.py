"""The transforms of Winograd's algorithm for 3 by 3 filters, in single precision.

A *tile* of 4 by 4 results comes from 36 *points*, each the product of a transformed input and a transformed
filter, where the direct form takes 144 products. Vectors run along the channels, of which there is at least
one vector. The last vector overlaps the one before it, so nothing is masked.

A result's error is in proportion to the largest in its tile, and one that is not finite spoils the tile. So a
place whose results are all far smaller than that, or any place of a spoilt tile, is computed again directly.
A huge cell that meets only zeros, as under a mask, is in no result but leaves its error in all. It shows in
the points, so those count too.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from tailrace._src.native.codegen.kernels import divided
from tailrace._src.native.codegen.math.floats import bits_of
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import F32, I64, PTR, Int, IRFunction, IRModule, Slot, T, V
from tailrace._src.native.jit.structs import Field, Struct, fields
from tailrace._src.native.jit.target import processor

WINDOW, TILE, SPAN = 3, 4, 6
# The polynomials are evaluated at 0, at plus and minus these, and at infinity. Their powers are exact, and
# the error is a third of that with 1 and 2.
_NEAR, _FAR = 0.625, 1.5
# A place is computed again if its results are this many binary orders below the largest of its tile.
_MOST_ORDERS_BELOW = 8
# Any pair of cells that is in a point and in no result is in one of these: the inner square, and each side.
_WITNESSES = (SPAN + 1, 1, SPAN, 2 * SPAN - 1, (SPAN - 1) * SPAN + 1)
# Points count at this share of their size, which keeps those of ordinary data below its results.
_WITNESS_SHARE = 1 / 16
# In the form that `_size` gives: one binary order, and infinity.
_ORDER, _INFINITE = 1 << 24, 0xFF << 24
# The direct form has this many sums under way, to hide the latency of each.
_DIRECT_VECTORS = 4

Transform = Callable[[Sequence[V]], list[V]]


class Tiles(Struct):
    """What every routine gets. Sizes and strides count elements."""

    # The input is [batch, height, width, inputs], and has zeros around it. The first window starts at
    # (-top, -left). The result is [batch, rows, columns, outputs], and the filters [3, 3, inputs, outputs].
    image, result, filters = fields(3, PTR)
    batch, height, width, inputs, top, left = fields(6)
    rows, columns, outputs = fields(3)
    # Whether the zeros are no cells at all, so that a filter that is not finite makes no NaN of them.
    skips_margins = Field()
    # The transformed values. A unit is a tile, counted from `first`, or else an input channel.
    points, first = Field(PTR), Field()
    unit_step, point_step = fields(2)
    # Output channels lie in panels, of which the last overlaps the one before it.
    panel, panel_step = fields(2)


def _vector() -> T:
    return F32.times(processor().vector_bytes // 4)


# Each of these works along one axis.


def _of_inputs(d: Sequence[V]) -> list[V]:
    fma, near, far = d[0].k.fma, _NEAR**2, _FAR**2
    first, last = (fma(d[i], near * far, fma(d[i + 2], -near - far, d[i + 4])) for i in (0, 1))
    middle = []
    for point, other in ((_NEAR, far), (_FAR, near)):
        even, odd = fma(d[2], -other, d[4]), fma(d[1], -other, d[3])
        middle += [fma(odd, point, even), fma(odd, -point, even)]
    return [first, *middle, last]


def _evaluated(terms: Sequence[V], scales: Sequence[float] = (1, 1, 1)) -> list[V]:
    """Evaluate a polynomial of three or four terms. The scales are for 0 and for each pair of points."""
    fma, values = terms[0].k.fma, [_scaled(terms[0], scales[0])]
    for point, scale in zip((_NEAR, _FAR), scales[1:]):
        even = _scaled(fma(terms[2], point**2, terms[0]), scale)
        odd = fma(terms[3], point**2, terms[1]) if len(terms) > WINDOW else terms[1]
        values += [fma(odd, point * scale, even), fma(odd, -point * scale, even)]
    return [*values, terms[-1]]


def _moments(m: Sequence[V], count: int, scales: Sequence[float] = (1, 1, 1)) -> list[V]:
    """The adjoint of `_evaluated`."""
    fma, values = m[0].k.fma, []
    near, far = ((m[i] + m[i + 1], m[i] - m[i + 1]) for i in (1, 3))
    for power in range(count):
        term, factor = far[power % 2], _FAR**power * scales[2]
        if power in (0, count - 1):
            total = fma(term, factor, m[-1] if power else _scaled(m[0], scales[0]))
        else:
            total = term * factor
        values.append(fma(near[power % 2], _NEAR**power * scales[1], total))
    return values


def _scaled(x: V, scale: float) -> V:
    return x if scale == 1 else x * scale


def _lagrange() -> list[float]:
    points = 0, _NEAR, -_NEAR, _FAR, -_FAR
    return [1 / math.prod(point - other for other in points if other != point) for point in (0, _NEAR, _FAR)]


def _both_ways(
    transform: Transform, side: int, load: Callable[[int], V], store: Callable[[int, V], None]
) -> None:
    """Transform a square of vectors down its columns, and then along its rows. Cells are numbered by rows."""
    columns = [transform([load(i * side + j) for i in range(side)]) for j in range(side)]
    for i, row in enumerate(zip(*columns)):
        for j, x in enumerate(transform(row)):
            store(i * len(columns[0]) + j, x)


def _point(start: V, step: V) -> Callable[[int], V]:
    """Return the addresses of a vector's points. Each follows from the last, so they take no registers."""
    last, word = 0, start.to(I64)

    def address(number: int) -> V:
        nonlocal last, word
        last, word = number, start.k.opaque(word + step * (4 * (number - last)))
        return word.to(PTR)

    return address


@contextlib.contextmanager
def _vectors(k: IRFunction, count: V) -> Iterator[V]:
    lanes = _vector().lanes
    with k.loop(0, count, lanes) as channel:
        yield k.min(channel, count - lanes)


@contextlib.contextmanager
def _output_vectors(k: IRFunction, tiles: Tiles, unit: V) -> Iterator[tuple[V, V]]:
    """Yield the first channel of each vector, and where its first point is."""
    panel, outputs, start = tiles.panel, tiles.outputs, k.slot(tiles.points.at(unit * tiles.unit_step, F32))
    with k.loop(0, outputs, panel) as first:
        with _vectors(k, panel) as channel:
            yield k.min(first, outputs - panel) + channel, start.get().at(channel, F32)
        start.set(start.get().at(tiles.panel_step, F32))


def _corner(k: IRFunction, tiles: Tiles, unit: V) -> tuple[V, V, V]:
    """Return a tile's image, and its first row and column."""
    line, j = divided(k, tiles.first + unit, (tiles.columns + (TILE - 1)) // TILE)
    image, i = divided(k, line, (tiles.rows + (TILE - 1)) // TILE)
    return image, i * TILE, j * TILE


def _inputs_at(tiles: Tiles, image: V, i: V, j: V) -> tuple[V, V]:
    """Return the address of a cell of the input with its margins, and whether there is such a cell."""
    return _cell(tiles.image, (tiles.height, tiles.width, tiles.inputs), image, i - tiles.top, j - tiles.left)


def _results_at(tiles: Tiles, image: V, i: V, j: V) -> tuple[V, V]:
    return _cell(tiles.result, (tiles.rows, tiles.columns, tiles.outputs), image, i, j)


def _cell(start: V, shape: Sequence[V], image: V, i: V, j: V) -> tuple[V, V]:
    height, width, channels = shape
    is_inside = ((i | j) >= 0) & (i < height) & (j < width)
    return start.at(((image * height + i) * width + j) * channels, F32), is_inside


def _square(tiles: Tiles, unit: V, side: int, locate: Callable[..., tuple[V, V]], spare: V) -> V:
    """Return a table of the addresses of a tile's cells, with `spare` for those outside."""
    k, lanes = tiles.k, 1 << (side - 1).bit_length()
    table, (image, top, left) = k.alloca(PTR, side * side + lanes), _corner(k, tiles, unit)
    across = k.vector(range(lanes), I64) + left
    with k.loop(0, side) as i:
        addresses, are_inside = locate(tiles, image, top + i, across)
        table.at(i * side, I64).store(k.select(are_inside, addresses, spare))
    return table


def _zeros(k: IRFunction, count: V) -> V:
    zeros = k.emit(PTR, f"alloca float, {count}, align 64")
    k.clear(zeros, count * 4)
    return zeros


def _size(x: V) -> V:
    """Return integers that order floats by magnitude, with NaN above infinity."""
    return bits_of(x) << 1


def _largest(x: V) -> V:
    return x.k.call(f"llvm.vector.reduce.umax.{x.t.mangled}", x.t.scalar, x)  # type: ignore[no-any-return]


def _raise_to(highest: Slot, sizes: V) -> None:
    highest.set(sizes.k.intrinsic("umax", highest.get(), sizes))


def _witnessing(start: V, step: V, highest: Slot) -> Callable[[int], V]:
    """Return what loads a vector's points, and raises `highest` to the sizes of the witnesses."""
    point = _point(start, step)

    def load(number: int) -> V:
        x = point(number).load(_vector())
        if number in _WITNESSES:
            _raise_to(highest, _size(x * _WITNESS_SHARE))
        return x

    return load


def _least_kept(top: V) -> V:
    """Return the size below which a result is lost in the errors of one of size `top`."""
    return top.k.intrinsic("usub.sat", top, _MOST_ORDERS_BELOW * _ORDER)


def _define_spreading(module: IRModule, name: str, is_input: bool) -> None:
    """The routine transforms the tiles of the input, or those of the result's gradient."""
    t, side = _vector(), SPAN if is_input else TILE
    with module.function(name, None, Tiles, I64, I64) as k:
        tiles, begin, end = k.parameters
        count, step = tiles.inputs if is_input else tiles.outputs, tiles.point_step
        zeros = _zeros(k, count)
        with k.loop(begin, end) as unit:
            table = _square(tiles, unit, side, _inputs_at if is_input else _results_at, zeros)
            start = tiles.points.at(unit * tiles.unit_step, F32)
            with _vectors(k, count) as channel:
                point = _point(start.at(channel, F32), step)
                _both_ways(
                    _of_inputs if is_input else _evaluated, side,
                    lambda n: table.pointer(n).at(channel, F32).load(t), lambda n, x: point(n).store(x),
                )  # fmt: skip


def _define_filters(module: IRModule) -> None:
    t = _vector()
    with module.function("tr_winograd_filters", None, Tiles, I64, I64) as k:
        tiles, begin, end = k.parameters
        tap, step = tiles.inputs * tiles.outputs, tiles.point_step
        with k.loop(begin, end) as unit, _output_vectors(k, tiles, unit) as (channel, start):
            first = tiles.filters.at(unit * tiles.outputs + channel, F32)
            point = _point(start, step)
            _both_ways(
                lambda g: _evaluated(g, _lagrange()), WINDOW,
                lambda n: first.at(tap * n, F32).load(t), lambda n, x: point(n).store(x),
            )  # fmt: skip


def _define_results(module: IRModule) -> None:
    t, places = _vector(), TILE * TILE
    sizes = T("u", 32, t.lanes)
    _define_direct_place(module)
    with module.function("tr_winograd_results", None, Tiles, I64, I64) as k:
        tiles, begin, end = k.parameters
        outputs, step = tiles.outputs, tiles.point_step
        spare, peaks = _zeros(k, outputs), k.alloca(sizes, places, 64)

        def peak(place: Int) -> V:
            return peaks.at(place * t.lanes, sizes)

        with k.loop(begin, end) as unit:
            table, highest = _square(tiles, unit, TILE, _results_at, spare), k.slot(0, sizes)
            with _output_vectors(k, tiles, unit) as (channel, start):
                _both_ways(
                    lambda m: _moments(m, TILE), SPAN, _witnessing(start, step, highest),
                    lambda n, x: table.pointer(n).at(channel, F32).store(x),
                )  # fmt: skip
            with k.loop(0, places) as place:
                own, cell = k.slot(0, sizes), table.pointer(place)
                with _vectors(k, outputs) as channel:
                    _raise_to(own, _size(cell.at(channel, F32).load(t)))
                peak(place).store(own.get())
                _raise_to(highest, own.get())
            top = _largest(highest.get())
            is_spoilt, least = top >= _INFINITE, _least_kept(top)
            with k.loop(0, places) as place:
                is_lost = is_spoilt | ~k.any(peak(place).load(sizes) >= least)
                with k.when(is_lost & table.pointer(place).ne(spare), rare=True):
                    k.call("tr_winograd_place", None, tiles, unit, place, is_spoilt.to(I64))


def _define_direct_place(module: IRModule) -> None:
    t = _vector()
    with module.function("tr_winograd_place", None, Tiles, I64, I64, I64) as k:
        tiles, unit, place, is_spoilt = k.parameters
        inputs, outputs, zeros = tiles.inputs, tiles.outputs, _zeros(k, tiles.inputs)
        image, top, left = _corner(k, tiles, unit)
        i, j = top + place // TILE, left + place % TILE
        with k.loop(0, outputs, _DIRECT_VECTORS * t.lanes) as first:
            channels = [k.min(first + v * t.lanes, outputs - t.lanes) for v in range(_DIRECT_VECTORS)]
            sums = [k.slot(0, t) for _ in channels]
            with k.loop(0, WINDOW * WINDOW) as tap:
                address, is_inside = _inputs_at(tiles, image, i + tap // WINDOW, j + tap % WINDOW)
                cell, seen = k.select(is_inside, address, zeros), k.slot(0, T("u", 32, t.lanes))
                with _vectors(k, inputs) as channel:
                    seen.set(seen.get() | _size(cell.at(channel, F32).load(t)))
                # In a tile that is not spoilt the filters are finite, so a cell of zeros adds nothing.
                counts = k.any(seen.get().ne(0)) | (is_spoilt.ne(0) & (is_inside | tiles.skips_margins.eq(0)))
                with k.when(counts), k.loop(0, inputs) as c:
                    x, row = cell.at(c, F32).load(F32), tiles.filters.at((tap * inputs + c) * outputs, F32)
                    for channel, total in zip(channels, sums):
                        total.set(k.fma(x, row.at(channel, F32).load(t), total.get()))
            target, _ = _results_at(tiles, image, i, j)
            for channel, total in zip(channels, sums):
                target.at(channel, F32).store(total.get())


def _define_filter_gradients(module: IRModule) -> None:
    """The routine fills `filters` from their points, given the result's gradient in `result`."""
    t = _vector()
    with module.function("tr_winograd_filter_gradients", None, Tiles, I64, I64) as k:
        tiles, begin, end = k.parameters
        tap_step, step = tiles.inputs * tiles.outputs, tiles.point_step

        def store(tap: int, x: V) -> None:
            first.at(tap_step * tap, F32).store(x)
            _raise_to(highest, _size(x))

        with k.loop(begin, end) as unit, _output_vectors(k, tiles, unit) as (channel, start):
            first = tiles.filters.at(unit * tiles.outputs + channel, F32)
            highest, witness = (k.slot(0, T("u", 32, t.lanes)) for _ in range(2))
            _both_ways(
                lambda m: _moments(m, WINDOW, _lagrange()), SPAN, _witnessing(start, step, witness), store
            )
            top = _largest(highest.get())
            is_lost = (top >= _INFINITE) | (top < _least_kept(_largest(witness.get())))
            with k.when(is_lost, rare=True), k.loop(0, WINDOW * WINDOW) as tap:
                first.at(tap * tap_step, F32).store(_direct_gradient(k, tiles, unit, channel, tap))


def _direct_gradient(k: IRFunction, tiles: Tiles, source: V, channel: V, tap: V) -> V:
    """Sum over all places, for one tap and one input channel. It stops once every lane is NaN."""
    t, done = _vector(), k.label()
    total = k.slot(0, t)
    with k.loop(0, tiles.batch) as image, k.loop(0, tiles.rows) as i:
        line = k.slot(0, t)
        with k.loop(0, tiles.columns) as j:
            cell, is_inside = _inputs_at(tiles, image, i + tap // WINDOW, j + tap % WINDOW)
            gradient = _results_at(tiles, image, i, j)[0].at(channel, F32).load(t)
            line.set(k.fma(k.load(cell.at(source, F32), F32, is_inside), gradient, line.get()))
        total.set(total.get() + line.get())
        k.jump_if(~k.any(total.get().eq(total.get())), done)
    k.jump(done, done)
    return total.get()


linker.library(lambda module: _define_spreading(module, "tr_winograd_inputs", True), "tr_winograd_inputs")
linker.library(lambda module: _define_spreading(module, "tr_winograd_seeds", False), "tr_winograd_seeds")
linker.library(_define_filters, "tr_winograd_filters")
linker.library(_define_results, "tr_winograd_results")
linker.library(_define_filter_gradients, "tr_winograd_filter_gradients")
