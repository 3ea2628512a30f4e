"""What every stage of a dataset can do, and the positions that indexed stages are asked for."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.context import context
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.data.chunks import (
    LEAST_ROWS,
    Element,
    Pace,
    Stream,
    as_chunk,
    flattened,
    gathered,
    rows_of,
    stacked,
)
from tailrace._src.data.parts import Part, unboxed
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.sizes import Size

# The length of a dataset that repeats for ever. No loop gets this far.
ENDLESS = 2**62


class Memo:
    """A tensor that saves a stage work, if the loops around it carry it along. If they do not, it is lost."""

    def __init__(self, value: Tensor) -> None:
        self._first = self._last = value

    @property
    def value(self) -> Tensor:
        """The last value that is still in scope, or else the first."""
        is_lost = type(self._last) is SymbolicTensor and not self._last._owner.open
        return self._first if is_lost else self._last

    @value.setter
    def value(self, value: Tensor) -> None:
        self._last = value


def restore(memos: Sequence[Memo], values: Sequence[Tensor]) -> list[Tensor]:
    """Give memos the first of some values, and return the others."""
    for memo, value in zip(memos, values):
        memo.value = value
    return list(values[len(memos) :])


class At(NamedTuple):
    """One position, or `count` of them. Vectors are NumPy's in eager mode, where tensors would be slower."""

    index: Any
    # Tells the repetitions of a stage apart, so that each is shuffled anew. One for all, or one for each.
    lap: Any = 0
    count: Any = None
    # `index` is the first of consecutive positions, and not a vector.
    is_run: bool = False

    def spelled(self) -> At:
        """Return the same positions, with a vector in place of a run."""
        if not self.is_run:
            return self
        if context.builder is None:
            return At(np.arange(self.index, self.index + self.count), self.lap, self.count)
        return At(self.index + ix.iota(self.count), self.lap, self.count)

    def to(self, index: Any) -> At:
        """Return other positions in the same laps."""
        return At(index, self.lap, self.count, self.is_run)

    def each(self, get: Callable[[At], Element], memos: Sequence[Memo]) -> Element:
        """Stack what `get` gives for each of several positions."""

        def pick(x: Any, i: Size) -> Size:
            if isinstance(x, np.ndarray):
                return int(x[i])
            return ix.take(x, i) if isinstance(x, Tensor) and x._type.shape else x

        def one(i: Size) -> Element:
            return get(At(self.index + i if self.is_run else pick(self.index, i), pick(self.lap, i)))

        if context.builder is None:
            return stacked([one(i) for i in range(self.count)])

        def step(i: Size, kept: Sequence[Tensor]) -> tuple[list[Tensor], Element]:
            restore(memos, kept)
            element = one(i)
            return [memo.value for memo in memos], element

        kept, rows = scan_loop(self.count, step, [memo.value for memo in memos])
        restore(memos, kept)
        return rows


class Stage(Part):
    """A sequence of flat elements. One that is indexed has `get`, and one that is not has `elements`.

    If that has chunks, it has `stream_chunks` instead. See `chunks.py`.
    """

    _count: Size | None = None

    @property
    def is_indexed(self) -> bool:
        """Whether `get` works. It depends only on how the tree is built, so both modes agree."""
        return False

    def measure(self) -> Size | None:
        """Return the number of elements, or None if only a pass over them can tell."""
        return None

    def count(self) -> Size | None:
        """Return what `measure` does. A tensor is not kept, because it belongs to one block of a graph."""
        count = self._count
        if count is None:
            count = self.measure()
            if type(count) is int:
                self._count = count
        return count

    def get(self, at: At) -> Element:
        """Return the element at a position, or those at several, stacked. The stage must be `opened`."""
        raise NotImplementedError

    @functools.cached_property
    def memos(self) -> list[Memo]:
        """Those of an opened stage and of its sources."""
        return [memo for _, x in self._fields() if isinstance(x, Stage) for memo in x.memos]

    def elements(self) -> Stream:
        """Begin a pass over a stage that is not indexed."""
        raise NotImplementedError

    def settled(self) -> Stage:
        """Return this stage with tensors in place of the caches that can be turned into them."""
        if not self.has_cache:
            return self
        return self.changed(lambda _, x: x.settled() if isinstance(x, Stage) else x)

    @functools.cached_property
    def has_cache(self) -> bool:
        """Whether `settled` may have anything to do."""
        return any(x.has_cache for _, x in self._fields() if isinstance(x, Stage))

    def stream(self) -> Stream:
        """Begin an eager pass."""
        stage = self.settled()
        if stage.has_chunks:
            return rows_of(stage.chunks())
        if not stage.is_indexed:
            return stage.elements()
        return map(stage.opened().get, map(At, range(stage.count() or 0)))

    @property
    def may_run_early(self) -> bool:
        return self.is_indexed and super().may_run_early

    @property
    def has_chunks(self) -> bool:
        """Whether to ask for `chunks`."""
        if not self.is_indexed:
            return self.streams_chunks
        return (bool(self.symbols) or int(self.known_count()) >= LEAST_ROWS) and self.may_run_early

    @property
    def streams_chunks(self) -> bool:
        """Whether `stream_chunks` works."""
        return False

    def chunks(self) -> Stream:
        """Begin an eager pass in chunks."""
        return self._chunks_by_position() if self.is_indexed else self.stream_chunks()

    def stream_chunks(self) -> Stream:
        """Begin a pass in chunks over a stage that is not indexed."""
        raise NotImplementedError

    def _chunks_by_position(self) -> Stream:
        stage, total, pace = self.opened(), int(self.known_count()), Pace()
        done = 0

        def pull() -> Stream | None:
            nonlocal done
            if not (count := min(pace.rows, total - done)):
                return None
            done += count
            # It raises if their shapes differ, or if an element fails, with an exception of any class.
            with contextlib.suppress(Exception):
                if self.stacks_exactly:
                    batch = stage.get(At(done - count, 0, count, True))
                    pace.note(count, *batch)
                    return iter([as_chunk(batch)])
            start, done = done - count, total
            return gathered(map(stage.get, map(At, range(start, total))))

        return flattened(iter(pull, None))

    def known_count(self) -> Size:
        """Return the number of elements of an indexed stage, which always knows it."""
        count = self.count()
        assert count is not None
        return count

    def blocks(self, size: int) -> Stream | None:
        """Begin an eager pass in stacks of about `size` elements, if that needs no Python for each."""
        if not self.is_indexed or self.has_effects:
            return None
        stage, count = self.opened(), int(self.count() or 0)
        return map(lambda i: stage.get(At(i, 0, min(size, count - i), True)), range(0, count, size))  # noqa: C417


@dataclasses.dataclass(eq=False)
class Following(Stage):
    """A stage with one source. Unless it says otherwise, it has the same elements."""

    source: Stage

    @functools.cached_property
    def is_indexed(self) -> bool:
        return self.source.is_indexed

    def measure(self) -> Size | None:
        return self.source.count()

    def get(self, at: At) -> Element:
        return self.source.get(at)


@dataclasses.dataclass(eq=False)
class Opaque(Stage):
    """The stage in a handle. A graph that reads one serves every dataset with the same elements."""

    held: Tensor

    def handle(self) -> Tensor:
        return self.held

    def measure(self) -> Size | None:
        return None if self.symbols else unboxed(self.held).count()

    def elements(self) -> Stream:
        stage: Stage = unboxed(self.held)
        return stage.stream()

    @property
    def streams_chunks(self) -> bool:
        return not self.symbols and unboxed(self.held).has_chunks

    def stream_chunks(self) -> Stream:
        stage: Stage = unboxed(self.held)
        return stage.settled().chunks()


@dataclasses.dataclass(eq=False)
class Listed(Stage):
    """Eager elements that are at hand."""

    items: tuple[Element, ...]

    def measure(self) -> Size:
        return len(self.items)

    def elements(self) -> Stream:
        return iter(self.items)
