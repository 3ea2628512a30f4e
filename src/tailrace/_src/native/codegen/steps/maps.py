"""A map, whose body gets a driver of its own for a range of rows."""

from __future__ import annotations

from tailrace._src.native.codegen.driver import Driver, write
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.codegen.steps.forks import BranchDriver
from tailrace._src.native.codegen.steps.lanes import LaneDriver
from tailrace._src.native.codegen.steps.lists import new_list, set_entry
from tailrace._src.native.codegen.steps.rows import RowDriver
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.maps import MOST_ROW_WORK, NextRow, ParallelFor, Reserve, ReserveList, SetRow
from tailrace._src.native.ir.plan import Buffer
from tailrace._src.native.jit.builder import I64
from tailrace._src.native.runtime import heap, maps


@write.register
def _parallel_for(step: ParallelFor, d: Driver) -> None:
    k, own = d.k, (LaneDriver if step.lanes else RowDriver)(d, step)
    function, words = k.address(own.define()), own.words_from(d)
    with d.scope():
        units = d.index(ex.ceil_divide(step.count, step.lanes or 1))
        work = k.min(d.index(step.count), MOST_ROW_WORK) * k.min(d.index(step.row_work), MOST_ROW_WORK)
    if isinstance(d, BranchDriver):
        # Forks do not nest, so this thread does every row, and a failure is its own.
        words.site_words = d.given_words.site_words
        d.most_site_words = max(d.most_site_words, own.most_site_words)
        with k.when(k.call(function, I64, words, d.table, d.call, 0, units).ne(0), rare=True):
            d.given_words.site = words.site
            k.jump(d.failed)
    else:
        rows = maps.Rows.on_stack(k)
        rows.function, rows.constants, rows.words = function, d.table, words
        rows.word_count, rows.site_word_count = own.word_count, own.most_site_words
        rows.units, rows.work = units, work
        k.jump_if(k.call("tr_map", I64, d.call, rows).ne(0), d.failed, rare=True)
    d.spend(words.spent)


@write.register
def _reserve(step: Reserve, d: Driver) -> None:
    d.make([step.target])


@write.register
def _reserve_list(step: ReserveList, d: Driver) -> None:
    d.pointers[step.target] = new_list(d, step.length, step.capacity, step.layout)


@write.register
def _next_row(step: NextRow, d: RowDriver) -> None:
    d.symbols[step.symbol] = d.k.value(d.row)


@write.register
def _set_row(step: SetRow, d: RowDriver) -> None:
    value, start = step.value, d.pointer(step.target)
    if step.layout is not None:
        return set_entry(d, heap.ListBlock(start).entry(d.row, step.layout.words), value, step.layout)
    row = Buffer(value.buffer.dtype, value.shape)
    target = start.at(d.row * d.index(ex.product(row.shape)), storage_type(row.dtype))
    if row.is_small:
        d.write_small(target, d.read_small(value.buffer, row))
    else:
        d.copy(target, d.pointer(value.buffer), row.bytes)
