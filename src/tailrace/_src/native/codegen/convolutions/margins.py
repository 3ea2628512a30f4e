"""Mends an input gradient that was computed as a convolution over a margin of zeros.

Such a zero times a filter that is not finite is NaN, in a cell which that tap never reaches. Every cell of a
phase meets all the phase's taps, so one cell of each tells whether there is any such filter.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence

from tailrace._src.core.dtypes import DType
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, IRFunction, IRModule, T, V
from tailrace._src.native.jit.structs import Embedded, Struct, fields
from tailrace._src.native.jit.target import processor

# Fewer spatial axes are filled up to this many.
MOST_AXES = 3


class SpatialAxis(Struct):
    """The gradient has `cells` from `start` on. The result has `places`."""

    cells, start, places, taps, stride, dilation = fields(6)


class Adjoint(Struct):
    gradient, result, filters = fields(3, PTR)
    batch, inputs, outputs = fields(3)
    axes = Embedded()


def mending_function(dtype: DType) -> str:
    """The routine has one unit."""
    t = storage_type(dtype)
    linker.library(functools.partial(_define, name := f"tr_mend_margins_{t.mangled}", t), name)
    return name


@contextlib.contextmanager
def _loops(k: IRFunction, extents: Sequence[V]) -> Iterator[list[V]]:
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(k.loop(0, extent)) for extent in extents]


def _flat(first: V | int, indices: Sequence[V], extents: Sequence[V]) -> V:
    for index, extent in zip(indices, extents):
        first = extent * first + index
    assert isinstance(first, V)
    return first


def _define(name: str, t: T, module: IRModule) -> None:
    with module.function(name, None, Adjoint, I64, I64) as k:
        adjoint, spoilt = k.parameters[0], k.label()
        axes = [SpatialAxis.nth(adjoint.axes, i) for i in range(MOST_AXES)]
        cells, inputs = [axis.cells for axis in axes], adjoint.inputs
        k.return_if(adjoint.batch.eq(0))
        with _loops(k, [*(k.min(axis.stride, axis.cells) for axis in axes), inputs]) as (*cell, c):
            x = adjoint.gradient.at(_flat(0, cell, cells) * inputs + c, t).load(t)
            k.jump_if((x - x).ne(0), spoilt, rare=True)
        k.ret()
        k.jump(spoilt, spoilt)
        with _loops(k, [adjoint.batch, *cells, inputs]) as (image, *cell, c):
            address = adjoint.gradient.at(_flat(image, cell, cells) * inputs + c, t)
            with k.when(address.load(t).ne(address.load(t))):
                address.store(_direct(k, t, adjoint, axes, image, cell, c))


def _direct(
    k: IRFunction, t: T, adjoint: Adjoint, axes: Sequence[SpatialAxis], image: V, cell: Sequence[V], c: V
) -> V:
    """Sum over the taps that reach a cell. It stops at the first NaN."""
    wide, outputs, done = t.times(processor().vector_bytes * 8 // t.bits), adjoint.outputs, k.label()
    total, taps = k.slot(0, wide), [axis.taps for axis in axes]
    with _loops(k, taps) as tap:
        offsets = [i + axis.start - u * axis.dilation for i, u, axis in zip(cell, tap, axes)]
        place = [offset // axis.stride for offset, axis in zip(offsets, axes)]
        fits = [
            (x >= 0) & (i * axis.stride).eq(x) & (i < axis.places) for x, i, axis in zip(offsets, place, axes)
        ]
        with k.when(functools.reduce(V.__and__, fits)), k.loop(0, outputs, wide.lanes) as first:
            rows = (
                adjoint.result.at(_flat(image, place, [axis.places for axis in axes]) * outputs, t),
                adjoint.filters.at((_flat(0, tap, taps) * adjoint.inputs + c) * outputs, t),
            )
            mask = k.first_lanes(k.min(outputs - first, wide.lanes), wide.lanes)
            y, w = (k.load(row.at(first, t), wide, mask) for row in rows)
            total.set(k.fma(y, w, total.get()))
            k.jump_if(k.any(total.get().ne(total.get())), done)
    k.jump(done, done)
    return k.call(f"llvm.vector.reduce.fadd.{wide.mangled}", t, k.value(0, t), total.get())  # type: ignore[no-any-return]
