"""The stages that only pick and group elements. They are indexed if their sources are."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.context import context
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.data.chunks import (
    MOST_ROW_BYTES,
    Element,
    Reader,
    Stream,
    as_batch,
    concatenated,
    first,
    least_bytes,
    merged,
    picked,
    pulling,
    row_count,
    stacked,
)
from tailrace._src.data.stages import ENDLESS, At, Following, Stage, restore
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, choose, dim, is_known, larger, smaller

# Keeps the laps of a repetition inside another apart.
_LAPS = 1_000_003


def unless_endless(total: Size | None, count: Size) -> Size:
    """Return `count`, unless the source has no end."""
    return choose(total == ENDLESS, ENDLESS, count)


def batch_count(total: Size | None, size: Size, drops_remainder: bool) -> Size | None:
    """Return the number of batches that `total` elements make."""
    if total is None:
        return None
    return unless_endless(total, total // size if drops_remainder else -(-total // size))


@dataclasses.dataclass(eq=False)
class Slices(Stage):
    """The rows of tensors."""

    tensors: list[Tensor]
    tables = ("tensors",)
    is_indexed = True

    def measure(self) -> Size:
        return dim(self.tensors[0], 0)

    @property
    def may_run_early(self) -> bool:
        return all(least_bytes((x._type.shape or ())[1:], x.dtype) <= MOST_ROW_BYTES for x in self.tensors)

    def get(self, at: At) -> Element:
        index = at.index
        if context.builder is None:
            if at.count is None or at.is_run:
                return picked(self.tensors, slice(index, index + at.count) if at.is_run else index)
            # `take` is the quicker, but would first copy all of a strided array.
            return [
                EagerTensor(a.take(index, 0) if (a := x._value).flags.c_contiguous else a[index], x.dtype)
                for x in self.tensors
            ]
        if at.count is None:
            return [ix.take(x, index) for x in self.tensors]
        return [
            ix.slice_axis(x, 0, index, at.count) if at.is_run else gather(x, [index]) for x in self.tensors
        ]


@dataclasses.dataclass(eq=False)
class Range(Stage):
    """Evenly spaced integers."""

    start: Size
    step: Size
    length: Size
    dtype: DType
    sizes = ("start", "step", "length")
    is_indexed = True

    def measure(self) -> Size:
        return self.length

    def get(self, at: At) -> Element:
        values = self.start + at.spelled().index * self.step
        if context.builder is None:
            return [EagerTensor(np.asarray(values).astype(self.dtype.numpy, copy=False), self.dtype)]
        return [ew.cast(convert(values, dtypes.int64), self.dtype)]


@dataclasses.dataclass(eq=False)
class Batch(Following):
    """Consecutive elements, stacked. The last batch may be short."""

    size: Size
    sizes: ClassVar[tuple[str, ...]] = ("size",)
    drops_remainder: ClassVar[bool] = False

    def measure(self) -> Size | None:
        return batch_count(self.source.count(), self.size, self.drops_remainder)

    def get(self, at: At) -> Element:
        if at.count is not None:
            return at.each(self.get, self.memos)
        start, size = at.index * self.size, self.size
        if not self.drops_remainder:
            total = self.source.known_count()
            if not (is_known(total) and is_known(size) and (total == ENDLESS or total % size == 0)):
                size = smaller(size, total - start)
        return self.source.get(At(start, at.lap, size, True))

    def elements(self) -> Stream:
        size = int(self.size)
        least = size if self.drops_remainder else 1
        if (blocks := self.source.blocks(size)) is None:
            if self.source.has_chunks:
                return batches_of(Reader(self.source.chunks()), size, least)
            source = self.source.stream()
            return pulling(lambda: stacked(group) if len(group := first(source, size)) >= least else None)
        waiting: list[Element] = []

        def pull() -> Element | None:
            count = sum(map(row_count, waiting))
            while count < self.size and (block := next(blocks, None)) is not None:
                if rows := row_count(block):
                    waiting.append(block)
                    count += rows
            if count < least:
                return None
            pieces, extra = waiting.copy(), count - self.size
            waiting.clear()
            if extra > 0:
                waiting.append(picked(pieces[-1], slice(-extra, None)))
                pieces[-1] = picked(pieces[-1], slice(-extra))
            return concatenated(pieces)

        return pulling(pull)


def batches_of(reader: Reader, size: int, least: int) -> Stream:
    """Give batches of a reader's rows. One with fewer than `least` ends the stream."""

    def pull() -> Element | None:
        pieces, count = [], 0
        while count < size and (piece := reader.take(size - count)) is not None:
            pieces.append(piece)
            count += row_count(piece)
        return as_batch(merged(pieces)) if count >= least else None

    return pulling(pull)


class FullBatch(Batch):
    """Batches without a remainder, whose size is a tensor."""

    drops_remainder = True


class FixedBatch(FullBatch):
    """Batches without a remainder, whose size is part of their shape and so of a trace."""

    sizes = ()


class _Picking(Following):
    """A stage that passes on some of its source's elements."""

    @property
    def may_run_early(self) -> bool:
        return self.source.may_run_early

    @property
    def streams_chunks(self) -> bool:
        return self.source.has_chunks


@dataclasses.dataclass(eq=False)
class Take(_Picking):
    """The first elements, or all for a negative limit."""

    limit: Size
    sizes = ("limit",)

    def measure(self) -> Size | None:
        if (total := self.source.count()) is None:
            return 0 if is_known(self.limit, 0) else None
        return choose(self.limit < 0, total, smaller(self.limit, total))

    def elements(self) -> Stream:
        source, left = self.source.stream(), self.limit

        def pull() -> Element | None:
            nonlocal left
            if not left:
                return None
            element = next(source)
            left -= 1
            return element

        return pulling(pull)

    def stream_chunks(self) -> Stream:
        reader, left = Reader(self.source.chunks()), int(self.limit) if self.limit >= 0 else ENDLESS

        def pull() -> Element | None:
            nonlocal left
            if not left or (chunk := reader.take(left)) is None:
                return None
            left -= row_count(chunk)
            return chunk

        return pulling(pull)


class _Leaving(_Picking):
    """A stage that leaves elements out. Their effects must still happen, which only a stream sees to."""

    @functools.cached_property
    def is_indexed(self) -> bool:
        return self.source.is_indexed and not self.source.has_effects

    def every(self, start: int, step: int) -> Stream:
        source, position = self.source.stream(), -1

        def is_kept(_: Element) -> bool:
            nonlocal position
            position += 1
            return position >= start and (position - start) % step == 0

        return filter(is_kept, source)

    def every_in_chunks(self, start: int, step: int) -> Stream:
        def kept(chunk: Element) -> Element:
            nonlocal start
            rows, start = slice(start, None, step), start - row_count(chunk)
            if start < 0:
                start %= step
            return picked(chunk, rows)

        return filter(row_count, map(kept, self.source.chunks()))


@dataclasses.dataclass(eq=False)
class Skip(_Leaving):
    """All but the first elements, or none for a negative offset."""

    offset: Size
    sizes = ("offset",)

    def measure(self) -> Size | None:
        if (total := self.source.count()) is None:
            return None
        return choose(self.offset < 0, 0, unless_endless(total, larger(total - self.offset, 0)))

    def get(self, at: At) -> Element:
        return self.source.get(at.to(at.index + self.offset))

    def elements(self) -> Stream:
        return self.every(int(self.offset), 1) if self.offset >= 0 else iter(())

    def stream_chunks(self) -> Stream:
        return self.every_in_chunks(int(self.offset), 1) if self.offset >= 0 else iter(())


@dataclasses.dataclass(eq=False)
class Shard(_Leaving):
    """Every `step`th element from `offset` on."""

    step: Size
    offset: Size
    sizes = ("step", "offset")

    def measure(self) -> Size | None:
        if (total := self.source.count()) is None:
            return None
        return unless_endless(total, -((self.offset - total) // self.step))

    def get(self, at: At) -> Element:
        at = at.spelled()
        return self.source.get(at.to(at.index * self.step + self.offset))

    def elements(self) -> Stream:
        return self.every(int(self.offset), int(self.step))

    def stream_chunks(self) -> Stream:
        return self.every_in_chunks(int(self.offset), int(self.step))


@dataclasses.dataclass(eq=False)
class Repeat(Following):
    """The elements several times over, or without end for a negative number."""

    times: Size
    sizes = ("times",)

    def measure(self) -> Size | None:
        times = self.times
        if (total := self.source.count()) is None:
            if not is_known(times) or times > 0:
                return None
            return 0 if times == 0 else ENDLESS
        endless = (times < 0) | (total >= ENDLESS // larger(times, 1))
        return choose((total == 0) | (times == 0), 0, choose(endless, ENDLESS, total * times))

    def get(self, at: At) -> Element:
        total = larger(self.source.known_count(), 1)
        if context.builder is not None or (at.is_run and at.index % total + at.count > total):
            at = at.spelled()
        lap = at.lap * _LAPS + at.index // total if self.source.is_random else 0
        return self.source.get(At(at.index % total, lap, at.count, at.is_run))

    def elements(self) -> Stream:
        return self._laps(self.source.stream)

    @property
    def streams_chunks(self) -> bool:
        return self.source.has_chunks

    def stream_chunks(self) -> Stream:
        return self._laps(self.source.chunks)

    def _laps(self, begin: Callable[[], Stream]) -> Stream:
        source: Stream = iter(())
        left = self.times

        def pull() -> Element | None:
            nonlocal source, left
            if (element := next(source, None)) is not None or not left:
                return element
            source = begin()
            left -= 1
            return next(source, None)

        return pulling(pull)


@dataclasses.dataclass(eq=False)
class Zip(Stage):
    """The elements of several stages side by side, for as long as all last."""

    sources: list[Stage]

    @functools.cached_property
    def is_indexed(self) -> bool:
        return all(source.is_indexed for source in self.sources)

    def measure(self) -> Size | None:
        counts = [n for source in self.sources if (n := source.count()) is not None]
        return functools.reduce(smaller, counts) if len(counts) == len(self.sources) else None

    def get(self, at: At) -> Element:
        return [x for source in self.sources for x in source.get(at)]

    def elements(self) -> Stream:
        streams = [source.stream() for source in self.sources]

        def pull() -> Element | None:
            element, failure = [], None
            for stream in streams:
                # The others advance even if one fails, so that they stay in step.
                try:
                    element += next(stream)
                except StopIteration:
                    if failure is None:
                        return None
                except Exception as error:
                    failure = failure or error
            if failure is not None:
                raise failure
            return element

        return pulling(pull)

    @property
    def streams_chunks(self) -> bool:
        return all(source.has_chunks for source in self.sources)

    def stream_chunks(self) -> Stream:
        readers = [Reader(source.chunks()) for source in self.sources]

        def pull() -> Element | None:
            ready, failure = {}, None
            for reader in readers:
                try:
                    ready[reader] = reader.ready()
                except Exception as error:
                    failure = failure or error
                if failure is None and not ready[reader]:
                    return None
            count = 1 if failure is not None else min(ready.values())
            chunk = [x for reader in ready for x in reader.take(count) or ()]
            if failure is not None:
                raise failure
            return chunk

        return pulling(pull)


@dataclasses.dataclass(eq=False)
class Concatenate(Stage):
    """The elements of one stage, and then those of another."""

    head: Stage
    tail: Stage
    # The elements of both have the same shapes, so that one graph can give either.
    are_alike: bool

    @functools.cached_property
    def is_indexed(self) -> bool:
        return self.are_alike and self.head.is_indexed and self.tail.is_indexed

    def measure(self) -> Size | None:
        head, tail = self.head.count(), self.tail.count()
        if is_known(head, ENDLESS) or is_known(tail, ENDLESS):
            return ENDLESS
        return None if head is None or tail is None else head + smaller(tail, ENDLESS - head)

    def get(self, at: At) -> Element:
        border = self.head.count()
        if at.count is None:
            rest = at.to(at.index - border)
            if context.builder is None:
                return self.head.get(at) if at.index < border else self.tail.get(rest)
            kept = [memo.value for memo in self.memos]

            def side(stage: Stage, place: At) -> Element:
                restore(self.memos, kept)
                element = stage.get(place)
                return [*(memo.value for memo in self.memos), *element]

            results = cond(
                convert(at.index < border), lambda: side(self.head, at), lambda: side(self.tail, rest)
            )
            return restore(self.memos, results)
        if context.builder is not None or self.has_effects:
            return at.each(self.get, self.memos)
        index, lap = np.broadcast_arrays(at.spelled().index, at.lap)
        early = index < border
        pieces = [
            stage.get(At(index[mine] - offset, lap[mine], int(mine.sum())))
            for stage, mine, offset in ((self.head, early, 0), (self.tail, ~early, border))
            if mine.any()
        ]
        if len(pieces) == 1:
            return pieces[0]
        return picked(concatenated(pieces), np.argsort(np.argsort(~early, kind="stable")))

    def elements(self) -> Stream:
        return _one_then_other(self.head.stream(), self.tail.stream)

    @property
    def streams_chunks(self) -> bool:
        return self.head.has_chunks and self.tail.has_chunks

    def stream_chunks(self) -> Stream:
        return _one_then_other(self.head.chunks(), self.tail.chunks)


def _one_then_other(head: Stream, begin_tail: Callable[[], Stream]) -> Stream:
    tail = functools.cache(begin_tail)
    return pulling(lambda: next(tail()) if (element := next(head, None)) is None else element)
