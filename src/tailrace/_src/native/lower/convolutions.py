"""The convolutions that `passes/convolutions.py` keeps whole: Winograd's, and some gradients.

A *phase* is the cells whose indices leave the same remainders by the strides. They meet the same taps, so a
phase of an input gradient is a plain convolution of the result's gradient, with those taps in reverse.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tailrace._src.native.codegen.convolutions.margins import (
    MOST_AXES,
    Adjoint,
    SpatialAxis,
    mending_function,
)
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import number
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Buffer, Store
from tailrace._src.native.ir.routines import Routine
from tailrace._src.native.lower import winograd
from tailrace._src.native.lower.layouts import permuted
from tailrace._src.native.lower.products import product
from tailrace._src.native.lower.state import Lowering, Shape, Value, element, rule, stored
from tailrace._src.native.lower.views import natural, overlap_add, places_of, view, windows
from tailrace._src.passes.convolutions import suits_phases, suits_winograd


def _expect_to_convolve(lo: Lowering, x: Shape, w: Shape, y: Shape, **how: Any) -> None:
    given = *y, x[-1]
    lo.expect(list(map(ex.same, given, (x[0], *places_of(x[1:-1], w[:-2], **how), w[-1], w[-2]))))


def _framed(lo: Lowering, x: Value, channels: Index, places: Shape) -> winograd.Framed:
    """A pad of zeros that has not been stored stays a margin, which the transforms supply."""
    low: Shape = (0, 0)
    padding = x.padding if x.buffer is None else None
    is_spatial = padding and all(side[end] == 0 for side in (padding.low, padding.high) for end in (0, -1))
    if padding and is_spatial and padding.fill is number(0, x.dtype):
        x, low = padding.inner, padding.low[1:-1]
    return winograd.Framed(lo.realize(x).buffer, (*x.shape[:-1], channels), low, places)


@rule("conv")
def _conv(lo: Lowering, x: Value, w: Value, **how: Any) -> Value:
    places = places_of(x.shape[1:-1], w.shape[:-2], **how)
    lo.expect([ex.same(x.shape[-1], w.shape[-2])])
    lo.expect_to_fit(shape := (x.shape[0], *places, w.shape[-1]), x.dtype)
    if 0 in shape:
        return Value(x.dtype, shape, number(0, x.dtype))
    framed = _framed(lo, x, w.shape[-2], places)
    return winograd.convolved(lo, framed, lo.realize(w).buffer, ex.fixed(w.shape[-1]), skips_margins=False)


@rule("conv_filter")
def _conv_filter(lo: Lowering, x: Value, y: Value, window: Shape, **how: Any) -> Value:
    _expect_to_convolve(lo, x.shape, (*window, x.shape[-1], y.shape[-1]), y.shape, **how)
    (inputs, outputs), places = (ex.fixed(z.shape[-1]) for z in (x, y)), y.shape[:-1]
    if suits_winograd(x.dtype, _known(places), window, inputs, outputs, **how):
        return winograd.filter_gradient(lo, _framed(lo, x, inputs, places[1:]), lo.realize(y).buffer, outputs)
    # The last axis of the window and the input channels are the columns of one product for each other tap.
    rank, (*outer, _) = len(window), window
    lo.realize(x)
    seen = windows(lo, x, window, 1, **how)
    seen = permuted(seen, [*range(rank + 1, 2 * rank), *range(rank + 1), 2 * rank, 2 * rank + 1])
    loops = ex.own_indices(shape := (*outer, outputs, *places))
    seeds = view(stored(lo.realize(y).buffer, y.shape), shape, [*loops[rank:], loops[rank - 1]])
    sums = product(lo, seeds, seen, rank - 1, rank + 1)
    return permuted(sums, [*range(rank - 1), rank, rank + 1, rank - 1])


@rule("conv_input")
def _conv_input(lo: Lowering, y: Value, w: Value, space: Shape, **how: Any) -> Value:
    node, shape = lo.node, (y.shape[0], *space, w.shape[-2])
    lo.expect(natural(space))
    _expect_to_convolve(lo, shape, w.shape, y.shape, **how)
    lo.expect_to_fit(shape, y.dtype)

    def region(start: Shape, cells: Shape) -> Value | None:
        if 0 in (*y.shape, *cells):
            return None
        batch, *sizes = _known((y.shape[0], *cells))
        inputs, outputs = map(ex.fixed, w.shape[-2:])
        if suits_winograd(y.dtype, [batch, *sizes], w.shape[:-2], outputs, inputs, **how):
            return _input_by_winograd(lo, y, w, start, cells)
        if suits_phases(sizes, _known(y.shape[1:-1]), inputs, outputs, how["strides"]):
            return _input_by_phases(lo, y, w, start, cells, **how)
        return None

    def part(start: Shape, extents: Shape) -> Value | None:
        """The gradient of a pad takes a part. The steps for the whole are dropped, as nothing reads it."""
        if (start[0], extents[0], start[-1], extents[-1]) != (0, shape[0], 0, shape[-1]):
            return None
        following, lo.node = lo.node, node
        x, lo.node = region(start[1:-1], extents[1:-1]), following
        return x

    whole = region((0,) * len(space), space)
    if whole is None:
        seen = product(lo, y, permuted(w, [len(space) + 1, *range(len(space) + 1)]), 0, 1)
        whole = overlap_add(lo, seen, space, 1, **how)
    whole.part = part
    return whole


def _known(shape: Shape) -> list[int | None]:
    return [n if type(n) is int else None for n in shape]


def _input_by_winograd(lo: Lowering, y: Value, w: Value, start: Shape, cells: Shape) -> Value:
    *window, inputs, outputs = w.shape
    i, j, source, target = map(ex.loop, range(4))
    flipped = view(w, (*window, outputs, inputs), [window[0] - 1 - i, window[1] - 1 - j, target, source])
    low = tuple(taps - 1 - first for taps, first in zip(window, start))
    framed = winograd.Framed(lo.realize(y).buffer, (*y.shape[:-1], outputs), low, cells)
    return winograd.convolved(lo, framed, lo.realize(flipped).buffer, ex.fixed(inputs), skips_margins=True)


class _Phase(NamedTuple):
    """Along one axis: the cells from `first` on, a stride apart.

    Cell `i` of them gets the last of the `taps` from `place + i`, and the others from later places.
    """

    first: Index
    cells: Index
    taps: range
    place: Index


def _phases(start: Index, cells: Index, taps: int, stride: int, dilation: int) -> list[_Phase]:
    """A phase is named by its first tap. So the start may be unknown, and the taps are still known."""
    found = []
    for tap in range(stride):
        place = ex.floor_divide(start + stride - 1 - tap, stride)
        first, own = place * stride + tap - start, range(tap, taps, stride)
        count = ex.floor_divide(cells + stride - 1 - first, stride)
        found.append(_Phase(first, count, own, place - (len(own) - 1) * dilation))
    return [phase for phase in found if phase.cells != 0]


def _input_by_phases(
    lo: Lowering,
    y: Value,
    w: Value,
    start: Shape,
    cells: Shape,
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Value:
    *window, inputs, outputs = map(ex.fixed, w.shape)
    source, filters = (stored(lo.realize(x).buffer, x.shape) for x in (y, w))
    # The places that any phase reads.
    each = list(zip(start, cells, window, strides, dilations))
    lowest = [ex.ceil_divide(first - (taps - 1) * d, s) for first, _, taps, s, d in each]
    spans = [ex.floor_divide(first + n - 1, s) + 1 - low for (first, n, _, s, _), low in zip(each, lowest)]
    framed = stored(lo.copy(_around(source, lowest, spans)))
    gradient = Buffer(y.dtype, (y.shape[0], *cells, inputs))
    for phases in itertools.product(*itertools.starmap(_phases, each)):
        shifted = [phase._replace(place=phase.place - low) for phase, low in zip(phases, lowest)]
        sums = _phase_sums(lo, framed, filters, shifted, dilations)
        if set(strides) == {1} and sums.buffer:
            gradient = sums.buffer
        else:
            image, *loops, channel = ex.own_indices(sums.shape)
            where = [image, *(phase.first + i * s for phase, i, s in zip(phases, loops, strides)), channel]
            lo.nest(sums.shape, [Store(gradient, ex.flat(gradient.shape, where), sums.expr)])
    axes = list(zip(cells, start, y.shape[1:], window, strides, dilations))
    lo.add(
        _mending(gradient, lo.realize(y).buffer, lo.realize(w).buffer, (y.shape[0], inputs, outputs), axes)
    )
    return stored(gradient)


def _phase_sums(
    lo: Lowering, y: Value, w: Value, phases: Sequence[_Phase], dilations: Sequence[int]
) -> Value:
    """The taps go in reverse, so that the places of a window lie in order."""
    *_, inputs, outputs = w.shape
    outer, taps = (y.shape[0], *(phase.cells for phase in phases)), [len(phase.taps) for phase in phases]
    if 0 in taps:
        return Value(y.dtype, (*outer, inputs), number(0, y.dtype))
    image, *loops, channel = ex.own_indices(shape := (*outer, *taps, outputs))
    each = zip(phases, loops, loops[len(phases) :], dilations)
    seen = view(y, shape, [image, *(phase.place + i + u * d for phase, i, u, d in each), channel])
    *loops, source, target = ex.own_indices(shape := (*taps, outputs, inputs))
    chosen = [phase.taps[-1] - u * phase.taps.step for phase, u in zip(phases, loops)]
    return product(lo, seen, view(w, shape, [*chosen, target, source]), 0, len(phases) + 1)


def _around(y: Value, first: Sequence[Index], spans: Sequence[Index]) -> Value:
    """Return some places of an image, with zeros for those outside it."""
    shape = y.shape[0], *spans, y.shape[-1]
    image, *loops, channel = ex.own_indices(shape)
    indices = [i + offset for i, offset in zip(loops, first)]
    sides = (side for i, n in zip(indices, y.shape[1:]) for side in (i, n - 1 - i))
    inside = ex.both(*(ex.nonnegative(side, shape) for side in sides))
    return Value(
        y.dtype,
        shape,
        ex.select(inside, element(y, [image, *indices, channel], shape, inside), number(0, y.dtype)),
    )


def _mending(gradient: Buffer, y: Buffer, w: Buffer, sizes: Shape, axes: list[Any]) -> Routine:
    batch, inputs, outputs = sizes
    words = Adjoint.packed(
        gradient=gradient, result=y, filters=w, batch=batch, inputs=inputs, outputs=outputs
    )
    for cells, start, places, taps, stride, dilation in [(1, 0, 1, 1, 1, 1)] * (MOST_AXES - len(axes)) + axes:
        words += SpatialAxis.packed(
            cells=cells, start=start, places=places, taps=taps, stride=stride, dilation=dilation
        )
    arguments = [x if isinstance(x, Buffer) else ex.as_expr(x) for x in words]
    return Routine(mending_function(gradient.dtype), arguments, [gradient, y, w], [gradient], 1, inputs)
