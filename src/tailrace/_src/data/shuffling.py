"""The order that a shuffle buffer gives.

A buffer's choices do not depend on its elements. So an indexed dataset shuffles positions, and then
gathers each batch at once.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.builder import trace
from tailrace._src.core.context import context, using
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.data.chunks import Element, Stream, is_loose, loosened, picked, pulling, row_count
from tailrace._src.data.indexed import Repeat
from tailrace._src.data.seeds import Seed, mix
from tailrace._src.data.stages import At, Following, Memo, Stage
from tailrace._src.function.program import Program
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import loop, repeat
from tailrace._src.primitives.control.effects import assign, read
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import SIZE, Size, choose, is_known, larger, smaller
from tailrace._src.values.variable import Variable

# Up to this many positions are shuffled at once. A longer dataset is shuffled a stretch at a time.
_AT_ONCE, _STRETCH = 2**24, 2**14
# An iterator's order has one of few capacities, so that most iterators share a trace.
_LEAST_CAPACITY, _CAPACITY_FACTOR = 2**12, 8
# An order begins with a tag for the pass that it belongs to, and with its first position plus 1.
_HEADER = 2


def _stretch(total: Size, size: Size) -> Size:
    return choose(total <= _AT_ONCE, larger(total, 1), larger(size, _STRETCH))


def _tag(key: Size, total: Size, size: Size) -> Size:
    """A graph keeps its last order between calls, so this covers all that the order depends on."""
    return key ^ total ^ size % 2**31 * 2**31


def _length(total: Size, size: Size) -> Size:
    return _HEADER + smaller(_stretch(total, size) + size, total)


def _next_order(old: Tensor, key: Size, total: Size, size: Size, wanted: Size) -> list[Tensor]:
    """Return an order that is one stretch nearer to the one that starts at `wanted`.

    An order has the positions that a stretch gives, and then those that are left in the buffer.
    """
    stretch, tag, begun = _stretch(total, size), _tag(key, total, size), ix.take(old, 1) - 1
    goes_on = (ix.take(old, 0) == tag) & (begun >= 0) & (begun < wanted)
    start = choose(goes_on, begun + stretch, 0)
    left = total - start
    kept_count = choose(goes_on, smaller(size, left), 0)
    kept = ix.slice_axis(old, 0, choose(goes_on, _HEADER + stretch, 0), kept_count)
    order = ix.update_slice(start - _HEADER + ix.iota(_length(total, size)), kept, [_HEADER])
    order = ix.update_slice(order, ix.stack([convert(tag, dtypes.int64), convert(start + 1)]), [0])

    # The `size` places from `i` on are the buffer. One is swapped to the front, and the next place joins.
    def swap(i: Size, order: Tensor) -> list[Tensor]:
        here = i + _HEADER
        there = here + mix(key, start + i) % smaller(size, left - i)
        mine, theirs = (ix.slice_axis(order, 0, place, 1) for place in (here, there))
        return [ix.update_slice(ix.update_slice(order, theirs, [here]), mine, [there])]

    return repeat(smaller(stretch, left), swap, [order])


@functools.cache
def _eager_next_order() -> Program:
    return Program(trace(_next_order, [TensorType(dtypes.int64, (None,)), *[SIZE] * 4]), "shuffle")


class _Pool:
    """Rows that are added in chunks, and removed in any order."""

    def __init__(self) -> None:
        self._columns: Element = []
        self._free: list[int] = []
        self.most_added = 0

    def add(self, chunk: Element) -> list[int]:
        """Return the places that the rows get."""
        count = row_count(chunk)
        self.most_added = max(self.most_added, count)
        self._columns = self._columns or picked(chunk, slice(0))
        if len(self._free) < count:
            old = row_count(self._columns)
            more = max(count, old // 2)
            self._columns = [_lengthened(x, more) for x in self._columns]
            self._free += range(old, old + more)
        places = self._free[-count:]
        del self._free[-count:]
        index = np.array(places)
        for i, (mine, new) in enumerate(zip(self._columns, chunk)):
            if mine.dtype is not new.dtype or mine._value.shape[1:] != new._value.shape[1:]:
                mine = self._columns[i] = loosened(mine)
                new = loosened(new)
            mine._value[index] = new._value
        return places

    def remove(self, places: list[int]) -> Element:
        self._free += places
        chunk = picked(self._columns, index := np.array(places))
        for x in filter(is_loose, self._columns):
            x._value[index] = None
        return chunk


def _lengthened(column: Tensor, more: int) -> Tensor:
    array = column._value
    longer = np.empty((len(array) + more, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return EagerTensor(longer, column.dtype)


@dataclasses.dataclass(eq=False)
class Shuffle(Following):
    """Elements drawn at random from a buffer that is refilled in order."""

    size: Size
    seed: Seed
    # Where an iterator keeps the order that a graph last used. A loop carries that in a memo instead.
    store: Variable | None = None
    sizes = ("size",)

    @functools.cached_property
    def is_indexed(self) -> bool:
        # Jumping between the laps of another shuffle would make its order again for every jump.
        parts = (self.source, *self.source.below)
        jumps = any(isinstance(x, Repeat) and x.contains(Shuffle) for x in parts)
        return self.source.is_indexed and not self.source.has_effects and not jumps

    def _sizes(self) -> tuple[Size, Size]:
        total = self.source.known_count()
        return total, smaller(self.size, total)

    @functools.cached_property
    def memos(self) -> list[Memo]:
        if context.builder is None or self.store is not None:
            return self.source.memos
        return [Memo(ix.zeros([_length(*self._sizes())], dtypes.int64)), *self.source.memos]

    def get(self, at: At) -> Element:
        total, size = self._sizes()
        if context.builder is None:
            index = self._eager_positions(at, int(total), int(size))
        elif at.count is None:
            index = self._position(at, total, size)
        else:
            (index,) = at.each(lambda one: [self._position(one, total, size)], self.memos)
        return self.source.get(At(index, at.lap, at.count))

    def _position(self, at: At, total: Size, size: Size) -> Tensor:
        key, offset = self.seed.of_lap(at.lap), at.index % _stretch(total, size)
        start = at.index - offset

        def is_stale(order: Tensor) -> Any:
            return (ix.take(order, 0) != _tag(key, total, size)) | (ix.take(order, 1) != start + 1)

        def advance(_: Tensor, old: Tensor) -> list[Tensor]:
            (order,) = _next_order(old, key, total, size, start)
            return [is_stale(order), order]

        if self.store is None:
            memo = self.memos[0]
            memo.value = loop(advance, [is_stale(memo.value), memo.value])[1]
            return ix.take(memo.value, offset + _HEADER)
        cell = self.store._handle

        def advance_store(go_on: Tensor) -> list[Tensor]:
            go_on, order = advance(go_on, read(cell))
            assign(cell, ix.update_slice(read(cell), order, [0]))
            return [go_on]

        loop(advance_store, [is_stale(read(cell))])
        return ix.take(read(cell), offset + _HEADER)

    def _eager_order(self, lap: int, start: int, total: int, size: int) -> Array:
        place, order = vars(self).get("_last", (None, np.zeros(_HEADER, np.int64)))
        if place != (lap, start):
            key = self.seed.of_lap(lap)
            while order[:_HEADER].tolist() != [_tag(key, total, size), start + 1]:
                arrays = [order, *(np.array(n, np.int64) for n in (key, total, size, start))]
                order = _eager_next_order()([EagerTensor(x, dtypes.int64) for x in arrays])[0]._value
            vars(self)["_last"] = (lap, start), order
        return order[_HEADER:]  # type: ignore[no-any-return]

    def _eager_positions(self, at: At, total: int, size: int) -> Any:
        stretch = _stretch(total, size)
        if at.count is None or (at.is_run and at.index % stretch + at.count <= stretch):
            offset = at.index % stretch
            order = self._eager_order(at.lap, at.index - offset, total, size)
            return int(order[offset]) if at.count is None else order[offset : offset + at.count]
        index, laps = np.broadcast_arrays(at.spelled().index, at.lap)
        offsets, found = index % stretch, np.full(at.count, -1)
        starts = index - offsets
        while found[i := found.argmin()] < 0:
            alike = (laps == laps[i]) & (starts == starts[i])
            found[alike] = self._eager_order(int(laps[i]), int(starts[i]), total, size)[offsets[alike]]
        return found

    def elements(self) -> Stream:
        source, numbers = self.source.stream(), self.seed.numbers()
        buffer: list[Element] = []
        front = 0

        # The same swaps as in `_next_order`, so a seed gives one order whether or not the source is indexed.
        def pull() -> Element | None:
            nonlocal front
            while len(buffer) - front < self.size and (element := next(source, None)) is not None:
                buffer.append(element)
            if front == len(buffer):
                return None
            there = front + next(numbers) % (len(buffer) - front)
            element, buffer[there] = buffer[there], buffer[front]
            buffer[front] = []
            front += 1
            if 2 * front > len(buffer):
                del buffer[:front]
                front = 0
            return element

        return pulling(pull)

    @property
    def streams_chunks(self) -> bool:
        return self.source.has_chunks

    def stream_chunks(self) -> Stream:
        source, numbers, size = self.source.chunks(), self.seed.numbers(), int(self.size)
        pool, buffer, front = _Pool(), list[int](), 0

        # As in `elements`, but the buffer has places in the pool, and may run on past `size` of them.
        def pull() -> Element | None:
            nonlocal front
            while len(buffer) - front < size and (chunk := next(source, None)) is not None:
                buffer.extend(pool.add(chunk))
            if not (left := len(buffer) - front):
                return None
            count = left - size + 1 if left >= size else min(left, pool.most_added)
            steps = np.arange(count)
            drawn = np.fromiter(itertools.islice(numbers, count), np.int64, count)
            theres = front + steps + drawn % np.minimum(left - steps, size)
            for here, there in enumerate(theres.tolist(), front):
                buffer[here], buffer[there] = buffer[there], buffer[here]
            chunk = pool.remove(buffer[front : front + count])
            front += count
            if 2 * front > len(buffer):
                del buffer[:front]
                front = 0
            return chunk

        return pulling(pull)


def has_known_sizes(stage: Stage) -> bool:
    """Whether `with_stores` can be used. Compiled code can write only variables of a fixed shape."""
    shuffles = [x for x in (stage, *stage.below) if isinstance(x, Shuffle)]
    return all(is_known(n) for shuffle in shuffles for n in shuffle._sizes())


def with_stores(stage: Stage) -> Stage:
    """Give each shuffle of an opened stage a variable for its order."""
    if not stage.is_random:
        return stage
    stage = stage.changed(lambda _, x: with_stores(x) if isinstance(x, Stage) else x)
    if not isinstance(stage, Shuffle):
        return stage
    capacity = _LEAST_CAPACITY
    while capacity < _length(*stage._sizes()):
        capacity *= _CAPACITY_FACTOR
    with using(None):
        store = Variable(EagerTensor(np.zeros(capacity, np.int64), dtypes.int64), trainable=False)
    return dataclasses.replace(stage, store=store)
