"""Depthwise convolution, pooling and their adjoints, as stencils.

Vectors run along the channels, and a pad ahead of the window becomes a guard on its loads. An image with few
channels is copied into one plane for each, with its padding, so that vectors can run along its rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast, is_half, number, operate
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.stencils import among, is_per_tap, stencil, tap
from tailrace._src.native.lower.layouts import permuted, restored
from tailrace._src.native.lower.reductions import converted, reduced
from tailrace._src.native.lower.state import Lowering, Padding, Shape, Value, element, rule, stored
from tailrace._src.native.lower.views import natural, places_of, reshaped, view

# Fewer channels than this do not fill a vector, and nor does a shorter row.
_LEAST_LANES = 8
# Planes are worth their copy if a row has this many places for each channel.
_ROW_FOR_A_CHANNEL = 4
# A filter's gradient is summed in pieces of about this many places or rows, which stay in the cache.
_PLACES_IN_A_PIECE, _ROWS_IN_A_PIECE = 256, 32


class _Window(NamedTuple):
    """How a window slides over the spatial axes."""

    sizes: Shape
    strides: Sequence[int]
    dilations: Sequence[int]

    def places(self, space: Shape) -> Shape:
        return places_of(space, *self)

    def taps(self) -> list[Index]:
        return [0 if size == 1 else tap(axis) for axis, size in enumerate(self.sizes)]

    def cells(self, places: Sequence[Index], taps: Sequence[Index]) -> list[Index]:
        each = zip(places, taps, self.strides, self.dilations)
        return [place * stride + offset * dilation for place, offset, stride, dilation in each]

    def same_margins(self, space: Shape) -> tuple[Shape, Shape]:
        """Return the cells that "SAME" padding adds before and after each axis."""
        totals = []
        for n, size, stride, dilation in zip(space, *self):
            last = (ex.ceil_divide(n, stride) - 1) * stride
            totals.append(ex.larger(last + (size - 1) * dilation + 1 - n, 0))
        low = tuple(ex.floor_divide(total, 2) for total in totals)
        return low, tuple(total - before for total, before in zip(totals, low))


def _wide(dtype: DType) -> DType:
    return dtypes.float32 if is_half(dtype) else dtype


def _is_short(size: Index) -> bool:
    return type(size) is int and size < _LEAST_LANES


# Images.


def _margins(x: Value, low: Sequence[Index], high: Sequence[Index]) -> Padding:
    """Surround the spatial axes with zeros."""
    return Padding(x, (0, *low, 0), (0, *high, 0), number(0, x.dtype))


def _bare(x: Value) -> Padding:
    none = [0] * (len(x.shape) - 2)
    return _margins(x, none, none)


def _image(x: Value) -> Padding:
    """See through the pads of the spatial axes that a value comes from."""
    if (outer := x.padding) is None or any(
        side[end] != 0 for side in (outer.low, outer.high) for end in (0, -1)
    ):
        return _bare(x)
    inner = _image(outer.inner)
    if inner.fill is not outer.fill:
        return outer
    low, high = (
        tuple(a + b for a, b in zip(*sides)) for sides in ((inner.low, outer.low), (inner.high, outer.high))
    )
    return Padding(inner.inner, low, high, outer.fill)


def _cell(image: Padding, indices: Sequence[Index], extents: Shape) -> Expr:
    """Return an element of a padded image, widened. The indices depend on loops with these extents."""
    x, low, high, fill = image
    inside, sides = [index - before for index, before in zip(indices, low)], []
    for index, n, before, after in zip(inside, x.shape, low, high):
        sides += [side for side, margin in ((index, before), (n - 1 - index, after)) if margin != 0]
    guard = ex.both(*(ex.nonnegative(side, extents) for side in sides))
    return cast(ex.select(guard, element(x, inside, extents, guard), fill), _wide(x.dtype))


def _lies_along(x: Value, axis: int) -> bool:
    """Whether a value can be read in whole vectors along an axis, at no cost."""
    if x.expr.op != "load":
        return x.expr.op == "constant"
    # All stencils name their taps alike, so one in an address cannot go inside another.
    is_plain = x.expr.guard is None and not among(ex.walk([x.expr]))
    return is_plain and ex.stride(x.expr.address, axis) in (0, 1)


def _goes_by_rows(x: Value, row: Index) -> bool:
    """Whether vectors should run along the rows of an image, which have this many places."""
    channels, last = x.shape[-1], len(x.shape) - 1
    if _is_short(row):
        return False
    is_narrow = _is_short(channels) and not ex.is_nonnegative(_ROW_FOR_A_CHANNEL * channels - 1 - row)
    return is_narrow or (_lies_along(x, last - 1) and not _lies_along(x, last))


def _in_planes(lo: Lowering, image: Padding) -> Padding:
    """Have an image and its padding in memory, with the channels ahead of the spatial axes."""
    shape, last = image.shape, len(image.shape) - 1
    if shape == image.inner.shape and _lies_along(image.inner, last - 1):
        return image
    padded = Value(_wide(image.inner.dtype), shape, _cell(image, ex.own_indices(shape), shape))
    # A convolution and its filter's gradient read the same image.
    if (key := ("planes", padded.expr, shape)) not in lo.facts:
        order = [0, last, *range(1, last)]
        lo.facts[key] = restored(stored(lo.copy(permuted(padded, order))), order)
    return _bare(lo.facts[key])


def _readable(lo: Lowering, image: Padding, by_rows: bool) -> Padding:
    """Make an image cheap to read many times."""
    if by_rows:
        return _in_planes(lo, image)
    if not _lies_along(image.inner, len(image.shape) - 1):
        lo.realize(image.inner)
    return image


def _filters(lo: Lowering, w: Value) -> Value:
    """Return filters as [window..., channels * multiplier], widened and in memory."""
    shape = (*w.shape[:-2], ex.product(w.shape[-2:]))
    return stored(lo.realize(converted(w, _wide(w.dtype))).buffer, shape)


def _for_each_filter(lo: Lowering, image: Padding, multiplier: Index, by_rows: bool) -> tuple[Padding, Index]:
    """Return an image for filters with a multiplier, and how many times each channel is in it."""
    x = image.inner
    if by_rows or multiplier == 1 or not _is_short(multiplier):
        return _readable(lo, image, by_rows), 1
    # So few filters of one channel would not fill a vector.
    lo.before_reuse(x)
    shape = (*x.shape, multiplier)
    lo.expect_to_fit(shape, x.dtype)
    repeated = lo.copy(view(x, shape, ex.own_indices(x.shape)))
    return image._replace(inner=stored(repeated, (*x.shape[:-1], x.shape[-1] * multiplier))), multiplier


def _expect_shape(lo: Lowering, x: Value, shape: Shape) -> None:
    lo.expect(list(map(ex.same, x.shape, shape)))


# Adjoints in the image.


class _Reach(NamedTuple):
    """The windows that cover a cell: for each step of some tap loops, a place and the tap there."""

    extents: list[Index]
    places: list[Index]
    taps: list[Index]
    # Whether there is a window at that place.
    guard: Expr


def _reach(cells: Sequence[Index], places: Shape, window: _Window, by_rows: bool) -> _Reach:
    """By rows, loads have no guard. So only along the last axis may a place then be outside."""
    extents, at, taps, conditions = list[Index](), [], [], []
    for axis, (cell, count, size, stride, dilation) in enumerate(zip(cells, places, *window)):
        if dilation == 1 and ex.is_nonnegative(stride - size) and not by_rows:
            # At most one window covers a cell.
            extents.append(1)
            at.append(place := ex.floor_divide(cell, stride))
            taps.append(cell - place * stride)
            conditions += natural([count - 1 - place, 0 if size == stride else size - 1 - taps[-1]])
        elif dilation == 1 and (stride > 1 or axis < len(cells) - 1):
            # Not along a row with a stride of 1, whose cells can share their loops if all have the same taps.
            first = ex.larger(0, ex.floor_divide(cell - size + stride, stride))
            extents.append(ex.smaller(count - 1, ex.floor_divide(cell, stride)) - first + 1)
            at.append(first + tap(axis))
            taps.append(cell - at[-1] * stride)
        else:
            start = cell - tap(axis) * dilation
            extents.append(size)
            at.append(place := ex.floor_divide(start, stride))
            taps.append(tap(axis))
            conditions += [*natural([place, count - 1 - place]), ex.same(place * stride, start)]
    return _Reach(extents, at, taps, ex.both(*conditions))


def _gathered(
    lo: Lowering,
    results: Sequence[Value],
    space: Shape,
    window: _Window,
    term: Callable[[Sequence[Expr], Sequence[Index], Callable[[Expr], Expr]], Expr],
    low: Shape | None = None,
) -> Value:
    """Add up, for each cell of an image, a term of each window that covers it.

    `term` gets the elements of `results` at the window's place, the indices of the tap and the channel, and a
    function that zeroes an expression of those. Where there is no window, all of them are zero. `low` is the
    padding before the image.
    """
    batch, *places, channels = results[0].shape
    shape = (batch, *space, channels)
    lo.expect_to_fit(shape, results[0].dtype)
    image, *cells, channel = ex.own_indices(shape)
    low = low or (0,) * len(space)
    is_dense = window.strides[-1] == 1 and set(window.dilations[:-1]) <= {1}
    by_rows = is_dense and _goes_by_rows(results[0], space[-1])
    reach = _reach([cell + before for cell, before in zip(cells, low)], tuple(places), window, by_rows)
    if by_rows:
        before = (window.sizes[-1] - 1) * window.dilations[-1]
        after = ex.larger(low[-1] + space[-1] - places[-1], 0)
        none = [0] * (len(space) - 1)
        planes = [_in_planes(lo, _margins(y, [*none, before], [*none, after])) for y in results]
        indices = [image, *reach.places[:-1], reach.places[-1] + before, channel]
        seen = [_cell(y, indices, shape) for y in planes]

        def masked(x: Expr) -> Expr:
            return ex.select(reach.guard, x, number(0, x.dtype))

    else:

        def masked(x: Expr) -> Expr:
            return ex.load(x.buffer, x.address, reach.guard) if x.op == "load" else x

        indices = [image, *reach.places, channel]
        sources = (_readable(lo, _bare(y), False).inner for y in results)
        found = (
            ex.select(reach.guard, element(y, indices, shape, reach.guard), number(0, y.dtype))
            for y in sources
        )
        seen = [cast(y, _wide(y.dtype)) for y in found]
    each = term(seen, [*reach.taps, channel], masked)
    is_single = all(extent == 1 for extent in reach.extents) and not is_per_tap(each)
    total = operate("add", number(0, each.dtype), each) if is_single else stencil("add", each, reach.extents)
    return Value(total.dtype, shape, total)


# Depthwise convolution.


@rule("depthwise_conv")
def _depthwise(lo: Lowering, x: Value, w: Value, **how: Any) -> Value:
    *sizes, channels, multiplier = w.shape
    lo.expect([ex.same(x.shape[-1], channels)])
    window, image = _Window(tuple(sizes), **how), _image(x)
    shape = (x.shape[0], *window.places(x.shape[1:-1]), channels, multiplier)
    image, copies = _for_each_filter(lo, image, multiplier, _goes_by_rows(image.inner, shape[-3]))
    batch, *places, channel, which = ex.own_indices(shape)
    taps, source = window.taps(), channel if copies == 1 else channel * copies + which
    seen = _cell(image, [batch, *window.cells(places, taps), source], shape)
    weight = element(_filters(lo, w), [*taps, channel * multiplier + which], shape)
    return Value(x.dtype, shape, cast(stencil("add", operate("multiply", seen, weight), sizes), x.dtype))


@rule("depthwise_conv_input")
def _depthwise_input(lo: Lowering, y: Value, w: Value, space: Shape, **how: Any) -> Value:
    *sizes, channels, multiplier = w.shape
    window = _Window(tuple(sizes), **how)
    lo.expect(natural(space))
    _expect_shape(lo, y, (y.shape[0], *window.places(space), channels, multiplier))
    filters = _filters(lo, w)

    def term(seen: Sequence[Expr], indices: Sequence[Index], masked: Callable[[Expr], Expr]) -> Expr:
        # An infinite weight times a zero from outside would be NaN.
        return operate("multiply", seen[0], masked(element(filters, indices)))

    sums = _gathered(lo, [_merged(lo, y)], space, window, term)
    if multiplier != 1:
        lo.realize(sums)
        apart = reshaped(lo, sums, (*sums.shape[:-1], channels, multiplier))
        sums = reduced(lo, apart, [len(sums.shape)], "add")
    return converted(sums, y.dtype)


def _merged(lo: Lowering, y: Value) -> Value:
    """Make one axis of the channels and the multiplier."""
    if y.buffer is None and y.expr.op not in ("load", "constant") and not _is_short(y.shape[-2]):
        # Both adjoints read it.
        lo.realize(y)
    return reshaped(lo, y, (*y.shape[:-2], ex.product(y.shape[-2:])))


@rule("depthwise_conv_filter")
def _depthwise_filter(lo: Lowering, x: Value, y: Value, window: Shape, **how: Any) -> Value:
    sliding, image = _Window(window, **how), _image(x)
    places, channels, multiplier = sliding.places(x.shape[1:-1]), x.shape[-1], y.shape[-1]
    _expect_shape(lo, y, (x.shape[0], *places, channels, multiplier))
    by_rows = _goes_by_rows(image.inner, places[-1])
    image, copies = _for_each_filter(lo, image, multiplier, by_rows)
    gradient = _readable(lo, _bare(_merged(lo, y)), by_rows)
    # By rows, each lane has a place of its own. Else a piece takes whole rows for as long as they fit.
    lengths, most = list[Index](), _ROWS_IN_A_PIECE if by_rows else _PLACES_IN_A_PIECE
    for n in reversed(places):
        room = ex.larger(1, ex.floor_divide(most, ex.product(lengths)))
        lengths.insert(0, 1 if by_rows and not lengths else ex.larger(1, ex.smaller(n, room)))
    rank, counts = len(places), list(map(ex.ceil_divide, places, lengths))
    shape = (x.shape[0], *counts, *window, channels, multiplier)
    lo.expect_to_fit(shape, _wide(x.dtype))
    batch, *loops, channel, which = ex.own_indices(shape)
    starts = [piece * length for piece, length in zip(loops[:rank], lengths)]
    extents = [_piece_length(*sizes) for sizes in zip(places, starts, lengths)]
    at = [
        start if length == 1 else start + tap(axis)
        for axis, (start, length) in enumerate(zip(starts, lengths))
    ]
    source = channel if copies == 1 else channel * copies + which
    seen = _cell(image, [batch, *sliding.cells(at, loops[rank:]), source], shape)
    term = operate("multiply", seen, _cell(gradient, [batch, *at, channel * multiplier + which], shape))
    pieces = Value(term.dtype, shape, term if set(lengths) == {1} else stencil("add", term, extents))
    if by_rows:
        # The sum along the rows takes the stencil's vectors as they are.
        order = [*range(rank), *range(rank + 1, len(shape)), rank]
        sums = reduced(lo, permuted(pieces, order), [len(shape) - 1], "add")
        return converted(reduced(lo, sums, range(rank), "add"), x.dtype)
    lo.realize(pieces)
    return converted(reduced(lo, pieces, range(rank + 1), "add"), x.dtype)


def _piece_length(n: Index, start: Index, length: Index) -> Index:
    is_even = length == 1 or (type(length) is int and ex.is_multiple(n, length))
    return length if is_even else ex.smaller(length, n - start)


# Pooling.


def _pooled(lo: Lowering, image: Padding, window: _Window, combine: str) -> Value:
    batch, *space, channels = image.shape
    shape = (batch, *window.places(tuple(space)), channels)
    image = _readable(lo, image, _goes_by_rows(image.inner, shape[-2]))
    first, *places, channel = ex.own_indices(shape)
    seen = _cell(image, [first, *window.cells(places, window.taps()), channel], shape)
    return Value(seen.dtype, shape, stencil(combine, seen, window.sizes))


@rule("max_pool")
def _max_pool(lo: Lowering, x: Value, window: Shape, **how: Any) -> Value:
    return converted(_pooled(lo, _image(x), _Window(window, **how), "maximum"), x.dtype)


@rule("max_pool_grad")
def _max_pool_grad(lo: Lowering, x: Value, y: Value, g: Value, window: Shape, **how: Any) -> Value:
    sliding, image = _Window(window, **how), _image(x)
    shape = (x.shape[0], *sliding.places(x.shape[1:-1]), x.shape[-1])
    _expect_shape(lo, y, shape)
    _expect_shape(lo, g, shape)
    image = _readable(lo, image, _goes_by_rows(image.inner, shape[-2]))
    lo.before_reuse(y)
    batch, *places, channel = ex.own_indices(shape)
    seen = _cell(image, [batch, *sliding.cells(places, sliding.taps()), channel], shape)

    def order(taps: Sequence[Index]) -> Expr:
        return cast(ex.as_expr(ex.flat(window, taps)), dtypes.int32)

    is_peak = ex.either(operate("equal", seen, cast(y.expr, seen.dtype)), operate("not_equal", seen, seen))
    candidates = ex.select(is_peak, order(sliding.taps()), number(dtypes.int32.max, dtypes.int32))
    winners = Value(dtypes.int32, shape, stencil("minimum", candidates, window))

    def term(seen: Sequence[Expr], indices: Sequence[Index], _: Any) -> Expr:
        share, winner = seen
        return ex.select(operate("equal", winner, order(indices[:-1])), share, number(0, share.dtype))

    return converted(_gathered(lo, [g, winners], x.shape[1:-1], sliding, term), x.dtype)


def _per_cell(lo: Lowering, sums: Value, space: Shape, window: _Window, same: bool) -> Value:
    """Divide by the number of cells in each window. Padding does not count."""
    count = number(ex.product(window.sizes), sums.dtype)
    if same:
        ones = _margins(Value(sums.dtype, (1, *space, 1), number(1, sums.dtype)), *window.same_margins(space))
        shape = (1, *sums.shape[1:-1], 1)
        cells = window.cells(ex.own_indices(shape)[1:-1], window.taps())
        counts = Value(sums.dtype, shape, stencil("add", _cell(ones, [0, *cells, 0], shape), window.sizes))
        lo.realize(counts)
        count = counts.expr
    return Value(sums.dtype, sums.shape, operate("divide", sums.expr, count))


@rule("avg_pool")
def _avg_pool(lo: Lowering, x: Value, window: Shape, same: bool, **how: Any) -> Value:
    sliding, space = _Window(window, **how), x.shape[1:-1]
    image = _margins(x, *sliding.same_margins(space)) if same else _image(x)
    return converted(_per_cell(lo, _pooled(lo, image, sliding, "add"), space, sliding, same), x.dtype)


@rule("avg_pool_grad")
def _avg_pool_grad(lo: Lowering, y: Value, space: Shape, window: Shape, same: bool, **how: Any) -> Value:
    sliding = _Window(window, **how)
    lo.expect(natural(space))
    places = tuple(map(ex.ceil_divide, space, sliding.strides)) if same else sliding.places(space)
    _expect_shape(lo, y, (y.shape[0], *places, y.shape[-1]))
    shares = _per_cell(lo, converted(y, _wide(y.dtype)), space, sliding, same)
    low = sliding.same_margins(space)[0] if same else None
    return converted(_gathered(lo, [shares], space, sliding, lambda seen, *_: seen[0], low), y.dtype)
