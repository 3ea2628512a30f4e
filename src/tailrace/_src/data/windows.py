"""`Dataset.window`, whose elements hold short datasets."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.data.chunks import (
    Element,
    Pace,
    Reader,
    Stream,
    flattened,
    is_loose,
    merged,
    picked,
    pulling,
    row_count,
    rows_in,
    stacked,
)
from tailrace._src.data.indexed import Slices, unless_endless
from tailrace._src.data.stages import ENDLESS, Listed, Stage
from tailrace._src.primitives.sizes import Size, larger


def holding(elements: Sequence[Element]) -> Tensor:
    """Return a handle for a dataset of these elements."""
    if len({tuple(x._value.shape for x in element) for element in elements}) == 1 and elements[0]:
        return Slices(stacked(elements)).handle()
    return Listed(tuple(elements)).handle()


class Spans(NamedTuple):
    """Short sequences of the rows of one chunk: where each starts, and how many rows it has."""

    rows: Element
    starts: Array
    counts: Array
    stride: int = 1

    def windows(self) -> Stream:
        """Give an element for each, with the handle of a dataset for each column."""
        for start, count in zip(self.starts.tolist(), self.counts.tolist()):
            window = picked(self.rows, slice(start, start + count * self.stride, self.stride))
            yield [holding(list(rows_in([x]))) if is_loose(x) else Slices([x]).handle() for x in window]


@dataclasses.dataclass(eq=False)
class Window(Stage):
    """Sliding windows. Each tensor of an element becomes the handle of a short dataset."""

    source: Stage
    size: Size
    shift: Size
    stride: Size
    drops_remainder: bool
    sizes = ("size", "shift", "stride")

    def measure(self) -> Size | None:
        if (total := self.source.count()) is None:
            return None
        starts = total - (self.size - 1) * self.stride if self.drops_remainder else total
        return unless_endless(total, larger(-(-starts // self.shift), 0))

    @property
    def _span(self) -> int:
        return int((self.size - 1) * self.stride + 1)

    def spans(self, pace: Pace) -> Iterator[Spans]:
        """Begin a pass that gives as many windows at a time as `pace` says. The source must have chunks."""
        reader = Reader(self.source.chunks())
        span, shift, stride = (min(int(n), ENDLESS) for n in (self._span, self.shift, self.stride))
        held: list[Element] = []
        length = to_drop = 0

        def pull() -> Spans | None:
            nonlocal length, to_drop
            while to_drop and (dropped := reader.take(to_drop)) is not None:
                to_drop -= row_count(dropped)
            while length < span and (chunk := reader.take(ENDLESS)) is not None:
                held.append(chunk)
                length += row_count(chunk)
            if length < (span if self.drops_remainder else 1):
                return None
            # Until the source ends, only whole windows are known.
            last = length - span if length >= span else length - 1
            starts = np.arange(min(last // shift + 1, pace.rows)) * shift
            rows, passed = merged(held), len(starts) * shift
            counts = np.minimum((length - 1 - starts) // stride + 1, self.size)
            held[:] = [picked(rows, slice(passed, None))] if passed < length else []
            length, to_drop = max(length - passed, 0), max(passed - length, 0)
            return Spans(rows, starts, counts, stride)

        return iter(pull, None)

    def elements(self) -> Stream:
        if self.source.has_chunks:
            return flattened(map(Spans.windows, self.spans(Pace())))
        source, span = self.source.stream(), self._span
        buffer: collections.deque[Element] = collections.deque()
        to_drop = 0

        def pull() -> Element | None:
            nonlocal to_drop
            while to_drop:
                if buffer:
                    buffer.popleft()
                else:
                    next(source)
                to_drop -= 1
            buffer.extend(itertools.islice(source, span - len(buffer)))
            if len(buffer) < (span if self.drops_remainder else 1):
                return None
            to_drop = int(self.shift)
            return [holding([[x] for x in column]) for column in zip(*list(buffer)[:: self.stride])]

        return pulling(pull)
