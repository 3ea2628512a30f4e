"""The routines that sort rows of floats or signed integers, or find their order. Ties keep their order.

Each element becomes an integer key. For an order, the key is packed with the element's position, so no two
are equal. A row's keys are first *collected*, and it may be only those within two bounds:

- Threads that share a row each take the keys between two quantiles of a sample. None waits for another.
- For a few of the least keys, one pass finds a bound that hardly any others are below.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    PTR,
    U64,
    Int,
    IRFunction,
    IRModule,
    T,
    V,
)
from tailrace._src.native.jit.structs import Struct, fields
from tailrace._src.native.runtime.sorting import quicksort
from tailrace._src.native.runtime.sorting.quicksort import count_of, each_vector, greatest, vector_lanes

# A position takes at most this many bits, so that two fit beside the sign.
POSITION_BITS = 31
# The elements of scratch after those of each part.
SLACK = quicksort.SLACK_BYTES // 4
# With this many samples, the share of each of two threads is off by about 3%.
_SAMPLES = 1024
# The least keys of some groups bound those of a row. It pays with this many groups for each key that is
# wanted, and this many keys in each group.
_GROUPS_FOR_EACH, _LEAST_GROUP = 2, 4
_INFINITY = {32: 0x7F800000, 64: 0x7FF << 52}


class Words(Struct):
    """A unit is one of the `parts` of one of the `groups` of rows. With several parts, a group is one row.

    A group has two buffers of scratch, each of `length + parts * SLACK` elements as wide as the target's.
    """

    source, target, scratch = fields(3, PTR)
    # `flip` is all ones to sort downwards, and else 0.
    rows, length, count, groups, parts, flip = fields(6)


def routine_name(t: T, finds_order: bool) -> str:
    return f"tr_{'argsort' if finds_order else 'sort'}_{t.mangled}"


class _Row:
    """Writes the sorting of the parts of a row from `first` on, up to `last`."""

    def __init__(self, words: Words, t: T, item: T, table: V, row: V, scratch: V, first: V, last: V) -> None:
        self.k: IRFunction = words.k
        self.table, self.is_float = table, t.kind == "f"
        # The types of a key, and of what is sorted.
        self.key, self.item = T("i", t.bits), item
        self.length, self.count = words.length, words.count
        self.parts: V = words.parts
        self.first, self.last, self.scratch = first, last, scratch
        self.source = words.source.at(row * self.length, t)
        self.target = words.target.at(row * self.count, item)
        self.flip: V = words.flip.to(self.key)
        self.room: V = self.length + self.parts * SLACK
        self.low, self.high = (self.k.slot(bound, self.key) for bound in (~greatest(t), greatest(t)))
        # How many keys are below the bounds, and whether any may be outside them.
        self.offset, self.is_bounded = self.k.slot(0), self.k.slot(False, BOOL)

    def bits(self, start: Int, lanes: int = 1, mask: V | None = None) -> V:
        return self.k.load(self.source.at(start, self.key), self.key.times(lanes), mask)

    def key_of(self, bits: V) -> V:
        """Return integers that sort as the elements do, with NaN last and the two zeros equal."""
        if self.is_float:
            most = greatest(self.key)
            size = bits & most
            bits = self.k.select(size > _INFINITY[self.key.bits], most, self.k.select(bits < 0, -size, size))
        return bits ^ self.flip

    def each_key(self, body: Callable[[Int, V, V | None], None], lanes: int = 0) -> None:
        def step(start: Int, lanes: int, mask: V | None) -> None:
            body(start, self.key_of(self.bits(start, lanes, mask)), mask)

        each_vector(self.k, self.length, lanes or vector_lanes(self.key), step)

    def count_below(self, limit: V) -> V:
        total = self.k.slot(0)
        self.each_key(lambda _, keys, mask: total.set(total.get() + count_of(keys < limit, mask)))
        return total.get()

    def sort(self, items: V, spare: V, length: Int, wanted: Int) -> None:
        quicksort.sort(self.item, self.table, items, spare, length, wanted, may_overrun=True)

    def bound_by_quantiles(self, empty: str) -> None:
        """Take the share of the keys that belongs to these parts. Jump if they are known to have none."""
        k, item = self.k, self.item
        samples, spare = (k.alloca(item, _SAMPLES + SLACK) for _ in range(2))
        with k.loop(0, _SAMPLES) as i:
            samples.at(i, item).store(self.key_of(self.bits(quicksort.scattered(k, i, self.length))).to(item))
        self.sort(samples, spare, _SAMPLES, _SAMPLES)
        low, end = (samples.at(i * _SAMPLES // self.parts, item).load(item) for i in (self.first, self.last))
        with k.when(self.first > 0):
            self.low.set(low.to(self.key))
            self.offset.set(self.count_below(self.low.get()))
        with k.when(self.last < self.parts):
            k.jump_if(end.to(self.key).eq(self.low.get()), empty)
            self.high.set(end.to(self.key) - 1)
        self.is_bounded.set(True)

    def collect(self, items: V, item_of: Callable[[Int, V], V]) -> V:
        """Store an item for each key within the bounds, and return their number."""
        k, item, size = self.k, self.item, self.k.slot(0)
        low, high, lanes = self.low.get(), self.high.get(), quicksort.packing_lanes(item)

        def some(start: Int, keys: V, mask: V | None) -> None:
            inside, step = _both((keys >= low) & (keys <= high), mask), min(lanes, keys.t.lanes)
            with k.when(k.any(inside) if keys.t.lanes > 1 else k.value(True, BOOL)):
                for i in range(0, keys.t.lanes, step):
                    own, picked = (_lanes(x, i, step) for x in (keys, inside))
                    items.at(size.get(), item).store(
                        quicksort.packed(self.table, item_of(start + i, own), picked)
                    )
                    size.set(size.get() + count_of(picked))

        with k.when(self.is_bounded.get()) as otherwise:
            self.each_key(some)
            otherwise()
            self.each_key(lambda i, keys, _: items.at(i, item).store(item_of(i, keys)), vector_lanes(item))
            size.set(self.length)
        return size.get()

    def buffers(self) -> tuple[V, V]:
        items = self.scratch.at(self.offset.get() + self.first * SLACK, self.item)
        return items, items.at(self.room, self.item)

    def emit(self, items: V, count: V, result_of: Callable[[V], V]) -> None:
        k, item, target = self.k, self.item, self.target.at(self.offset.get(), self.item)

        def step(start: Int, lanes: int, mask: V | None) -> None:
            k.store(target.at(start, item), result_of(items.at(start, item).load(item.times(lanes))), mask)

        each_vector(k, count, vector_lanes(item), step)

    @property
    def is_shared(self) -> V:
        return self.last - self.first < self.parts


def _both(condition: V, mask: V | None) -> V:
    return condition if mask is None else condition & mask


def _lanes(x: V, first: int, count: int) -> V:
    return x if count == x.t.lanes else x.shuffle(range(first, first + count))


def _reduced(name: str, x: V) -> V:
    return x.k.call(f"llvm.vector.reduce.{name}.{x.t.mangled}", x.t.scalar, x)  # type: ignore[no-any-return]


def _sort_values(row: _Row, done: str) -> None:
    k, most = row.k, greatest(row.key)
    with k.when(row.is_shared, rare=True):
        row.bound_by_quantiles(done)
    items, spare = row.buffers()
    size = row.collect(items, lambda _, keys: keys)
    row.sort(items, spare, size, size)

    def element(keys: V) -> V:
        keys = keys ^ row.flip
        return k.select(keys < 0, -keys | ~most, keys) if row.is_float else keys

    row.emit(items, size, element)
    if row.is_float:
        _restore_ties(row, items, size)


def _restore_ties(row: _Row, items: V, size: V) -> None:
    """Keys do not tell the two zeros apart, nor one NaN from another. So those are copied in their order."""
    k, key, most = row.k, row.key, greatest(row.key)
    found = k.slot(False, BOOL)

    def look(start: Int, lanes: int, mask: V | None) -> None:
        bits = row.bits(start, lanes, mask)
        found.set(found.get() | k.any(bits.eq(~most) | (bits & most > _INFINITY[key.bits])))

    each_vector(k, row.length, vector_lanes(key), look)
    with k.when(found.get(), rare=True), k.loop(0, 2) as is_nan:
        tied, target = (
            k.select(is_nan.eq(0), 0, most).to(key) ^ row.flip,
            row.target.at(row.offset.get(), key),
        )
        place, end, read = k.slot(0), k.slot(0), k.slot(0)
        with k.loop(0, size) as i:
            found_key = items.at(i, key).load(key)
            place.set(place.get() + (found_key < tied).to(I64))
            end.set(end.get() + (found_key <= tied).to(I64))
        with k.forever() as copied:
            k.jump_if(place.get().eq(end.get()), copied)
            target.at(place.get(), key).store(bits := row.bits(read.get()))
            place.set(place.get() + row.key_of(bits).eq(tied).to(I64))
            read.set(read.get() + 1)


def _bound_by_groups(row: _Row, groups: V) -> None:
    """If `count` groups have a key that is at most some bound, then so has the row `count` keys."""
    k, key, lanes = row.k, row.key, vector_lanes(row.key)
    least, spare = row.buffers()
    with k.loop(0, groups, lanes) as group:
        best = k.slot(greatest(key), key.times(lanes))
        with k.loop(group, row.length - (lanes - 1), groups) as start:
            best.set(k.intrinsic("smin", best.get(), row.key_of(row.bits(start, lanes))))
        least.at(group, I64).store(best.get().to(I64))
    row.sort(least, spare, groups, row.count)
    row.high.set(least[row.count - 1].to(key))
    row.is_bounded.set(True)


def _find_order(row: _Row, done: str) -> None:
    k, lanes = row.k, vector_lanes(row.key)
    groups = row.count * _GROUPS_FOR_EACH + (lanes - 1) & -lanes
    with k.when(groups * _LEAST_GROUP <= row.length) as otherwise:
        k.jump_if(row.first > 0, done)
        _bound_by_groups(row, groups)
        otherwise()
        with k.when(row.is_shared, rare=True):
            row.bound_by_quantiles(done)
    items, spare = row.buffers()
    wanted = row.count - row.offset.get()
    k.jump_if(wanted <= 0, done)
    if row.key.bits == 32:
        position_bits = k.value(32)
        size = row.collect(items, lambda start, keys: keys.to(I64) << 32 | _positions(start, keys))
        row.sort(items, spare, size, wanted)
    else:
        position_bits = _bit_length(row.length)
        size = _sort_wide_keys(row, items, spare, position_bits)
    row.emit(items, k.min(size, wanted), lambda x: x & (1 << position_bits) - 1)


def _positions(start: Int, keys: V) -> V:
    positions: V = keys.k.vector(range(keys.t.lanes), I64) + start
    return positions


def _bit_length(x: V) -> V:
    return 64 - x.k.call("llvm.ctlz.i64", I64, x, x.k.value(False, BOOL))  # type: ignore[no-any-return]


def _sort_wide_keys(row: _Row, items: V, spare: V, position_bits: V) -> V:
    """Sort by as many leading bits as fit beside a position, and then each run of ties by the others."""
    k, lanes = row.k, vector_lanes(I64)
    least, most = k.slot(greatest(I64), I64.times(lanes)), k.slot(~greatest(I64), I64.times(lanes))

    def measure(_: Int, keys: V, mask: V | None) -> None:
        for name, best in ("smin", least), ("smax", most):
            better = k.intrinsic(name, best.get(), keys)
            best.set(better if mask is None else k.select(mask, better, best.get()))

    row.each_key(measure)
    low = _reduced("smin", least.get())
    span = k.min(_reduced("smax", most.get()), row.high.get()) - low
    shift = k.max(_bit_length(span) + position_bits - 63, 0)

    def item_of(start: Int, keys: V) -> V:
        prefix: V = ((keys - low).to(U64) >> shift.to(U64)).to(I64)
        return prefix << position_bits | _positions(start, keys)

    size = row.collect(items, item_of)
    row.sort(items, spare, size, size)
    following = k.slot(1)
    with k.when(shift > 0), k.forever() as done:
        start = following.get() - 1
        k.jump_if(following.get() >= size, done)
        prefix = items[start] >> position_bits
        with k.when((items[following.get()] >> position_bits).eq(prefix), rare=True):
            end, is_unsorted = k.slot(start), k.slot(False, BOOL)
            previous = k.slot(0)
            with k.forever() as ended:
                position = items[end.get()] & (1 << position_bits) - 1
                rest = (row.key_of(row.bits(position)) - low) & (1 << shift) - 1
                items[end.get()] = item = rest << position_bits | position
                is_unsorted.set(is_unsorted.get() | (item < previous.get()))
                previous.set(item)
                end.set(end.get() + 1)
                k.jump_if(end.get().eq(size) | (items[end.get()] >> position_bits).ne(prefix), ended)
            with k.when(is_unsorted.get()):
                run = items.at(start, I64), spare, end.get() - start, size
                quicksort.sort(I64, row.table, *run, may_overrun=False)
            following.set(end.get())
        following.set(following.get() + 1)
    return size


def _define(module: IRModule, t: T, finds_order: bool) -> None:
    item, write = (I64, _find_order) if finds_order else (T("i", t.bits), _sort_values)
    with module.function(routine_name(t, finds_order), None, Words, I64, I64) as k:
        words, begin, end = k.parameters
        k.return_if(words.count.eq(0) | (begin >= end))
        table, parts, rows, groups = quicksort.new_table(k, item), words.parts, words.rows, words.groups
        with k.loop(begin // parts * rows // groups, (end + parts - 1) // parts * rows // groups) as row:
            # Whole rows all use the scratch of the first, which stays in the cache.
            is_whole = parts.eq(1)
            first = k.select(is_whole, 0, k.max(begin - row * parts, 0))
            last = k.select(is_whole, 1, k.min(end - row * parts, parts))
            group, done = k.select(is_whole, begin, row), k.label()
            scratch = words.scratch.at(group * 2 * (words.length + parts * SLACK), item)
            write(_Row(words, t, item, table, row, scratch, first, last), done)
            k.jump(done, done)


for _t, _finds_order in itertools.product((I32, I64, F32, F64), (False, True)):
    linker.library(functools.partial(_define, t=_t, finds_order=_finds_order), routine_name(_t, _finds_order))
