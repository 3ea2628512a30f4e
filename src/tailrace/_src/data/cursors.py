"""A pass over a stream, and how a checkpoint keeps its place.

A stream has no positions to jump to. So its place is the number of elements taken and the random choices
made, and it is restored by reading that far again with the same choices.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tailrace._src.core import forking
from tailrace._src.core.context import undistributed, using
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Array
from tailrace._src.data.chunks import Element, Stream
from tailrace._src.data.seeds import Seed, mix, with_seeds
from tailrace._src.data.stages import Stage
from tailrace._src.values.variable import Variable


@dataclasses.dataclass
class _Choices:
    """A seed's key, and the number of each pass that a cursor has begun over it, as under `repeat`."""

    key: int
    # A pass has the number after the last one's, unless another iterator took that. These are the exceptions.
    jumps: dict[int, int] = dataclasses.field(default_factory=dict)
    is_restored: bool = False
    begun: int = 0
    following: int = 0

    def begin_pass(self, passes: Variable) -> int:
        """Return the number of the next pass. `passes` counts those of all the dataset's iterators."""
        unused = int(passes._handle.get())
        if not self.is_restored and unused != self.following:
            self.jumps[self.begun] = unused
        number = self.jumps.get(self.begun, self.following)
        self.begun += 1
        self.following = number + 1
        passes._cell.set(np.array(max(unused, number + 1), np.int64))
        return number

    def encoded(self) -> list[int]:
        # A thread that reads ahead may be adding to them.
        jumps = self.jumps.copy()
        return [self.key, len(jumps), *itertools.chain.from_iterable(jumps.items())]


def _decoded(numbers: Iterator[int]) -> Iterator[_Choices]:
    for key, count in zip(numbers, numbers):
        yield _Choices(key, dict(itertools.islice(zip(numbers, numbers), count)), is_restored=True)


@dataclasses.dataclass(eq=False)
class _CursorSeed(Seed):
    """A seed that one cursor uses."""

    choices: _Choices

    def next_pass(self) -> int:
        if self.choices.is_restored:
            return self.choices.jumps.get(self.choices.begun, self.choices.following)
        return super().next_pass()

    def opened(self) -> Seed:  # type: ignore[override]
        if self.passes is None:
            return self
        return Seed(mix(self.key, self.choices.begin_pass(self.passes)), True, None)


class Cursor:
    """A pass over a stream, which can look one element ahead."""

    def __init__(self, stage: Any) -> None:
        self._stage: Stage = stage[()]
        seeds = [x for x in self._stage.below if isinstance(x, Seed)] if self._stage.is_random else []
        self._begin([_Choices(int(seed.key)) for seed in seeds])
        # What a checkpoint saves and restores, and the value that was last put there.
        self._mark: Variable | None = None
        self._marked: Array = np.zeros((), np.int64)
        self._lock = forking.lock()

    def _begin(self, choices: list[_Choices]) -> None:
        fill = iter(choices)

        def own(seed: Seed) -> Seed:
            mine = next(fill)
            return _CursorSeed(mine.key, seed.renews, seed.passes, mine)

        self._choices = choices
        self._stream: Stream = with_seeds(self._stage, own).stream()
        self._next: Element | Exception | None = None
        # How many elements were taken, and how many of the next ones came before a restored place.
        self._taken = self._to_skip = 0

    def mark(self) -> Variable:
        """Return a variable with the place. Another value in it moves the cursor."""
        with self._lock:
            self._follow_mark()
            place = [self._taken + self._to_skip, *(n for x in self._choices for n in x.encoded())]
            self._marked = np.array(place if self._choices else place[0], np.int64)
            if self._mark is None:
                with using(None), undistributed():
                    self._mark = Variable(self._marked, trainable=False, shape=TensorShape(None))
            self._mark._cell.set(self._marked.copy())
            return self._mark

    def _follow_mark(self) -> None:
        if self._mark is None or np.array_equal(place := self._mark._handle.get(), self._marked):
            return
        self._marked = place.copy()
        wanted, *rest = place.ravel().tolist()
        choices = list(_decoded(iter(rest)))
        if len(choices) != len(self._choices):
            # The checkpoint has only a count, or a cache has taken the place of some stages.
            choices = [_Choices(x.key, x.jumps.copy(), is_restored=True) for x in self._choices]
        if choices or wanted < self._taken:
            self._begin(choices)
        self._to_skip = wanted - self._taken

    def _look_ahead(self) -> bool:
        if self._next is None:
            try:
                self._next = next(self._stream, None)
            except Exception as error:
                self._next = error
        return self._next is not None

    def has_next(self) -> bool:
        """Whether `take` would give an element, or raise the error that stands in its place."""
        with self._lock:
            self._follow_mark()
            # An error on the way is raised, as it may be a new one. The next call goes on skipping.
            while self._look_ahead() and self._to_skip and not isinstance(self._next, Exception):
                self._taken += 1
                self._to_skip -= 1
                self._next = None
            return self._next is not None

    def take(self) -> Element | None:
        """Return the next element, if there is one."""
        with self._lock:
            if not self.has_next():
                return None
            self._taken += 1
            try:
                if isinstance(self._next, Exception):
                    self._to_skip = max(self._to_skip - 1, 0)
                    raise self._next
                return self._next
            finally:
                self._next = None
