"""The steps that make, query and change lists."""

from __future__ import annotations

import contextlib

from tailrace._src.native.codegen.driver import Driver, write
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Buffer
from tailrace._src.native.jit.builder import I64, PTR, U64, V
from tailrace._src.native.runtime import heap


@write.register
def _list_new(step: plan.ListNew, d: Driver) -> None:
    d.pointers[step.target] = new_list(d, step.length, 0, step.layout)


def new_list(d: Driver, length: Index, capacity: Index, layout: plan.ListLayout) -> V:
    shape = d.index(length), d.index(capacity), layout.words, int(layout.inline_bytes is None)
    return d.checked(d.k.call("tr_list_new", PTR, d.call, *shape))


@write.register
def _list_query(step: plan.ListQuery, d: Driver) -> None:
    k, items = d.k, heap.ListBlock(d.pointers[step.items])
    if step.index is None:
        d.symbols[step.symbol] = items.length
    else:
        index = k.value(d.index(step.index))
        fits = index.to(U64) < items.capacity.to(U64)
        first = items.entry(k.select(fits, index, 0), step.layout.words)
        d.symbols[step.symbol] = (fits & k.select(fits, first, items)[0].ne(0)).to(I64)


@write.register
def _list_put(step: plan.ListPut, d: Driver) -> None:
    k, index, value = d.k, d.index(step.index), step.value
    old = heap.ListBlock(d.owned(step.items))
    opened, is_simple = k.slot(old), value is not None and step.layout.inline_bytes is not None
    has_room = (k.value(index).to(U64) < old.capacity.to(U64)) & old.count.eq(1)
    with k.when(~has_room, rare=True) if is_simple else contextlib.nullcontext():
        opened.set(d.checked(k.call("tr_list_open", PTR, d.call, old, index)))
        with k.when(opened.get().ne(old), rare=True):
            d.spend(heap.ListBlock(opened.get()).capacity * step.layout.words)
    d.pointers[step.target] = items = heap.ListBlock(opened.get())
    entry = items.entry(index, step.layout.words)
    if is_simple:
        items.length = k.max(items.length, index + 1)
    if value is not None:
        set_entry(d, entry, value, step.layout)


def set_entry(d: Driver, entry: V, value: plan.Dense, layout: plan.ListLayout) -> None:
    """Fill an entry that is missing."""
    if layout.inline_bytes is not None:
        entry[0] = 1
        pieces = d.read_small(value.buffer, Buffer(value.buffer.dtype, value.shape))
        d.write_small(entry.at(8), pieces)
    else:
        entry.store_words([d.owned(value), *(d.index(value.shape[axis]) for axis in layout.axes)])


@write.register
def _list_get(step: plan.ListGet, d: Driver) -> None:
    (buffer, symbols), layout = step.output, step.layout
    entry = heap.ListBlock(d.pointers[step.items]).entry(d.index(step.index), layout.words)
    if layout.inline_bytes is not None:
        return d.fill(buffer, entry.at(8))
    d.pointers[buffer] = entry.pointer()
    heap.retain(heap.Header(d.pointers[buffer]))
    d.symbols.update((symbol, entry[1 + layout.axes.index(axis)]) for axis, symbol in symbols.items())
