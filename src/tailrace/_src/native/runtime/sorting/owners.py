"""The routine that deals out the updates of a scatter to parts that each own a range of the target's rows."""

from __future__ import annotations

import functools

from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I32, I64, PTR, Int, IRModule, T, V
from tailrace._src.native.jit.structs import Struct, fields
from tailrace._src.native.runtime.sorting import quicksort

# The elements after those of each part, over which its last vector may spill.
SLACK = 16


class Words(Struct):
    """A unit is a part. `lists` has `length + parts * (2 + SLACK)` elements, of the type of the indices.

    It starts with two for each part: where its list begins, and how long that is. A list has the positions of
    the indices that the part owns, in order.
    """

    indices, lists = fields(2, PTR)
    length, rows_for_each, parts = fields(3)


def routine_name(t: T) -> str:
    return f"tr_owners{t.bits}"


def _define(module: IRModule, t: T) -> None:
    with module.function(routine_name(t), None, Words, I64, I64) as k:
        words, begin, end = k.parameters
        indices, lists, table, place = words.indices, words.lists, quicksort.new_table(k, t), k.slot(0)
        with k.loop(begin, end) as part:
            unsigned = T("u", t.bits)
            low, span = (part * words.rows_for_each).to(unsigned), words.rows_for_each.to(unsigned)

            def count(start: Int, lanes: int, mask: V | None) -> None:
                is_before = k.load(indices.at(start, t), unsigned.times(lanes), mask) < low
                place.set(place.get() + quicksort.count_of(is_before, mask))

            def collect(start: Int, lanes: int, mask: V | None) -> None:
                is_own = k.load(indices.at(start, t), unsigned.times(lanes), mask) - low < span
                positions = k.vector(range(lanes), t) + k.value(start).to(t)
                lists.at(place.get(), t).store(quicksort.packed(table, positions, is_own))
                place.set(place.get() + quicksort.count_of(is_own, mask))

            place.set(2 * words.parts + part * SLACK)
            quicksort.each_vector(k, k.select(part > 0, words.length, 0), quicksort.vector_lanes(t), count)
            first = place.get()
            quicksort.each_vector(k, words.length, quicksort.packing_lanes(t), collect)
            lists.at(2 * part, t).store(first.to(t))
            lists.at(2 * part + 1, t).store((place.get() - first).to(t))


for _t in I32, I64:
    linker.library(functools.partial(_define, t=_t), routine_name(_t))
