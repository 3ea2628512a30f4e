"""What every stage of a dataset can do, and the positions that indexed stages are asked for."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.context import context
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.data.parts import Part, unboxed
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.sizes import Size

# The length of a dataset that repeats for ever. No loop gets this far.
ENDLESS = 2**62

Element: TypeAlias = list[Tensor]
# It may be read on after an error, as `ignore_errors` does. A Python generator cannot be: see `pulling`.
Stream: TypeAlias = Iterator[Element]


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


def pulling(pull: Callable[[], Element | None]) -> Stream:
    """Make a stream of what a function returns, until it returns None or raises StopIteration."""
    return iter(pull, None)


def row_count(batch: Element) -> int:
    """Return the number of elements in an eager batch."""
    return len(batch[0]._value)


def _joined(pieces: Sequence[Element], skip: int, join: Callable[..., Any]) -> Element:
    results: Element = []
    for component, column in enumerate(zip(*pieces)):
        arrays = [x._value for x in column]
        shape = arrays[0].shape[skip:]
        for array in arrays:
            if array.shape[skip:] != shape:
                raise errors.invalid(
                    f"Cannot batch tensors with different shapes in component {component}: {list(shape)} and"
                    f" {list(array.shape[skip:])}. Use `padded_batch`."
                )
        results.append(EagerTensor(join(arrays), column[0].dtype))
    return results


def stacked(elements: Sequence[Element]) -> Element:
    """Make a batch of eager elements."""
    return _joined(elements, 0, lambda arrays: (np.stack if arrays[0].dtype == object else np.array)(arrays))


def concatenated(batches: Sequence[Element]) -> Element:
    """Make one batch of several eager ones."""
    return batches[0] if len(batches) == 1 else _joined(batches, 1, np.concatenate)


def picked(batch: Element, key: Any) -> Element:
    """Index the rows of an eager batch."""
    return [EagerTensor(x._value[key, ...], x.dtype) for x in batch]


class Stage(Part):
    """A sequence of flat elements. One that is indexed has `get`, and one that is not has `elements`."""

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
        if not stage.is_indexed:
            return stage.elements()
        return map(stage.opened().get, map(At, range(stage.count() or 0)))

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


@dataclasses.dataclass(eq=False)
class Listed(Stage):
    """Eager elements that are at hand."""

    items: tuple[Element, ...]

    def measure(self) -> Size:
        return len(self.items)

    def elements(self) -> Stream:
        return iter(self.items)


def first(stream: Stream, count: int) -> list[Element]:
    """Take up to `count` elements."""
    return list(itertools.islice(stream, count))
