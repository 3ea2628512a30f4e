"""The stages whose elements depend on the data, so that only a pass in order can find them."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.tracebacks import warn
from tailrace._src.data.chunks import (
    LEAST_ROWS,
    Element,
    Reader,
    Stream,
    as_chunk,
    first,
    gathered,
    merged,
    picked,
    pulling,
    row_count,
    rows_of,
    stacked,
)
from tailrace._src.data.functions import Applied
from tailrace._src.data.indexed import batch_count, unless_endless
from tailrace._src.data.seeds import Seed
from tailrace._src.data.stages import Following, Stage
from tailrace._src.data.windows import holding
from tailrace._src.primitives.sizes import Size


@dataclasses.dataclass(eq=False)
class Produced(Stage):
    """What a Python function gives, when it is called with the values of some tensors."""

    produce: Callable[..., Stream]
    arguments: list[Tensor]

    def elements(self) -> Stream:
        return self.produce(*(x.numpy() for x in self.arguments))


@dataclasses.dataclass(eq=False)
class Given(Stage):
    """Elements whose tensors are listed one after another, so many for each."""

    tensors: list[Tensor]
    width: int

    def measure(self) -> Size:
        return len(self.tensors) // self.width

    def elements(self) -> Stream:
        return (self.tensors[i : i + self.width] for i in range(0, len(self.tensors), self.width))


@dataclasses.dataclass(eq=False)
class Filter(Stage):
    """The elements that pass a test."""

    source: Stage
    test: Applied

    def elements(self) -> Stream:
        test = self.test.begin()
        return filter(lambda element: test(element)[0]._value, self.source.stream())

    @property
    def streams_chunks(self) -> bool:
        return self.source.has_chunks and self.test.may_run_early

    def stream_chunks(self) -> Stream:
        tested = self.test.over(self.source.chunks(), keeps_arguments=True)
        return filter(row_count, map(lambda chunk: picked(chunk[1:], chunk[0]._value), tested))  # noqa: C417

    def blocks(self, size: int) -> Stream | None:
        if not self.test.suits_blocks or (source := self.source.blocks(size)) is None:
            return None
        test = self.test.begin_blocks()
        return map(lambda block: picked(block, test(block)[0]._value), filter(row_count, source))  # noqa: C417


@dataclasses.dataclass(eq=False)
class TakeWhile(Stage):
    """The elements before the first that fails a test."""

    source: Stage
    test: Applied

    def elements(self) -> Stream:
        test = self.test.begin()
        return itertools.takewhile(lambda element: test(element)[0]._value, self.source.stream())

    @property
    def streams_chunks(self) -> bool:
        return self.source.has_chunks and self.test.may_run_early

    def stream_chunks(self) -> Stream:
        tested = self.test.over(self.source.chunks(), keeps_arguments=True)

        def pull() -> Element | None:
            nonlocal tested
            passes, *chunk = next(tested)
            if passes._value.all():
                return chunk
            tested = iter(())
            return picked(chunk, slice(count)) if (count := passes._value.argmin()) else None

        return pulling(pull)


@dataclasses.dataclass(eq=False)
class Scan(Following):
    """A function from a state and an element to the next state and a result."""

    function: Applied
    state: list[Tensor]
    is_indexed = False

    def elements(self) -> Stream:
        function, state = self.function.begin(), list(self.state)

        def step(element: Element) -> Element:
            results = function([*state, *element])
            state[:] = results[: len(state)]
            return results[len(state) :]

        return map(step, self.source.stream())


@dataclasses.dataclass(eq=False)
class Unique(Stage):
    """The first of each value."""

    source: Stage

    def elements(self) -> Stream:
        seen: set[Any] = set()

        def is_new(element: Element) -> bool:
            known, value = len(seen), element[0]._value
            seen.add((value.shape, *value.ravel().tolist()))
            return len(seen) > known

        return filter(is_new, self.source.stream())


@dataclasses.dataclass(eq=False)
class IgnoreErrors(Stage):
    """The elements that can be computed."""

    source: Stage
    warns: bool

    def elements(self) -> Stream:
        return self._without_errors(self.source.stream())

    @property
    def streams_chunks(self) -> bool:
        return self.source.has_chunks

    def stream_chunks(self) -> Stream:
        return self._without_errors(self.source.chunks())

    def _without_errors(self, source: Stream) -> Stream:
        def pull() -> Element:
            while True:
                try:
                    return next(source)
                except errors.OpError as error:
                    if self.warns:
                        warn(UserWarning(f"An element of a dataset was left out: {error.message}"))

        return pulling(pull)


@dataclasses.dataclass(eq=False)
class Counted(Stage):
    """A stage whose length the user knows."""

    source: Stage
    length: Size
    sizes = ("length",)

    def measure(self) -> Size:
        return self.length

    def elements(self) -> Stream:
        source = self.source.stream()
        return self._checked(lambda _: next(source, None), lambda _: 1)

    @property
    def streams_chunks(self) -> bool:
        return self.source.has_chunks

    @property
    def may_run_early(self) -> bool:
        return self.source.may_run_early

    def stream_chunks(self) -> Stream:
        return self._checked(Reader(self.source.chunks()).take, row_count)

    def _checked(self, take: Callable[[int], Element | None], size_of: Callable[[Element], int]) -> Stream:
        done = 0

        def pull() -> Element | None:
            nonlocal done
            element = take(max(int(self.length) - done, 1))
            if element is None and done == self.length:
                return None
            if element is not None and done != self.length:
                done += size_of(element)
                return element
            found = done if element is None else "more"
            done = int(self.length)
            message = f"The dataset was expected to contain {self.length} elements but contained {found}."
            raise errors.FailedPreconditionError(None, None, message)

        return pulling(pull)


@dataclasses.dataclass(eq=False)
class Unbatch(Stage):
    """The rows of each element."""

    source: Stage
    rows: int | None

    def measure(self) -> Size | None:
        total = self.source.count()
        return None if total is None or self.rows is None else unless_endless(total, total * self.rows)

    def _checked(self) -> Stream:
        def check(element: Element) -> Element:
            shapes = [x._value.shape for x in element]
            if () in shapes or len({shape[0] for shape in shapes}) > 1:
                raise errors.invalid(
                    f"Cannot unbatch shapes {shapes}: all must have the same number of rows."
                )
            return element

        return map(check, self.source.stream())

    def elements(self) -> Stream:
        return rows_of(self._checked())

    @property
    def streams_chunks(self) -> bool:
        return self.rows is None or self.rows >= LEAST_ROWS or self.source.may_run_early

    def stream_chunks(self) -> Stream:
        chunks = map(lambda batch: as_chunk(batch) if row_count(batch) else [], self._checked())  # noqa: C417
        return gathered(chunks, merged) if self.source.may_run_early else filter(None, chunks)

    def blocks(self, size: int) -> Stream:
        return self._checked()


@dataclasses.dataclass(eq=False)
class Rebatch(Stage):
    """Batches whose sizes take turns."""

    source: Stage
    batch_sizes: Tensor
    drops: bool

    def elements(self) -> Stream:
        source, sizes = self.source.stream(), itertools.cycle(self.batch_sizes._value.tolist())
        rows: list[Element] = []
        batch: Element | None = None
        has_ended = False

        def pull() -> Element | None:
            nonlocal batch, has_ended
            size = next(sizes)
            if size == 0 and batch is not None and not has_ended:
                return picked(batch, slice(0))
            # An empty batch that comes first takes its shape from the row after it.
            while len(rows) < max(size, 1) and (row := next(source, None)) is not None:
                rows.append(row)
            has_ended = len(rows) < max(size, 1)
            if not rows or (has_ended and self.drops):
                return None
            batch = picked(stacked(rows), slice(size))
            del rows[:size]
            return batch

        return pulling(pull)


@dataclasses.dataclass(eq=False)
class PaddedBatch(Stage):
    """Batches whose elements are first padded to one shape."""

    source: Stage
    size: Size
    drops_remainder: bool
    # For each tensor of an element: a vector of sizes, with -1 for the longest, and a scalar to pad with.
    shapes: list[Tensor]
    fills: list[Tensor]
    sizes = ("size",)

    def measure(self) -> Size | None:
        return batch_count(self.source.count(), self.size, self.drops_remainder)

    def elements(self) -> Stream:
        source = self.source.stream()

        def pull() -> Element | None:
            if len(group := first(source, int(self.size))) < (self.size if self.drops_remainder else 1):
                return None
            return list(map(_padded, zip(*group), self.shapes, self.fills))

        return pulling(pull)


def _padded(column: Sequence[Tensor], sizes: Tensor, fill: Tensor) -> Tensor:
    arrays = [x._value for x in column]
    wanted = sizes._value.tolist()
    if any(array.ndim != len(wanted) for array in arrays):
        raise errors.invalid(f"All elements in a batch must have the rank of the padded shape {wanted}.")
    longest = list(map(max, zip(*(array.shape for array in arrays))))
    shape = [most if size < 0 else size for most, size in zip(longest, wanted)]
    if any(most > size for most, size in zip(longest, shape)):
        message = f"Attempted to pad to a smaller size than the input element: {longest} to {shape}."
        raise errors.DataLossError(None, None, message)
    batch = np.full([len(arrays), *shape], fill._value, fill._value.dtype)
    for i, array in enumerate(arrays):
        place: Any = i, *map(slice, array.shape), ...
        batch[place] = array
    return EagerTensor(batch, fill.dtype)


@dataclasses.dataclass(eq=False)
class Groups(Stage):
    """A key and the handle of a dataset, for each window of elements that have the same key."""

    source: Stage
    key: Applied
    size: Applied

    def elements(self) -> Stream:
        source, key_of, size_of = self.source.stream(), self.key.begin(), self.size.begin()
        groups: dict[int, tuple[Tensor, int, list[Element]]] = {}

        def close(number: int) -> Element:
            key, _, group = groups.pop(number)
            return [key, holding(group)]

        def pull() -> Element | None:
            for element in source:
                (key,) = key_of(element)
                if (number := int(key._value)) not in groups:
                    if (size := int(size_of([key])[0]._value)) <= 0:
                        raise errors.invalid(f"Window size must be greater than zero, but got {size}.")
                    groups[number] = key, size, []
                _, size, group = groups[number]
                group.append(element)
                if len(group) == size:
                    return close(number)
            return close(min(groups)) if groups else None

        return pulling(pull)


@dataclasses.dataclass(eq=False)
class Choose(Stage):
    """For each number that `choices` gives, the next element of that source."""

    sources: list[Stage]
    choices: Stage
    stops_on_empty: bool

    def elements(self) -> Stream:
        streams, choices = dict(enumerate(source.stream() for source in self.sources)), self.choices.stream()

        def pull() -> Element | None:
            while streams:
                if not 0 <= (choice := int(next(choices)[0]._value)) < len(self.sources):
                    raise errors.invalid(f"Selector index out of range: {choice} of {len(self.sources)}.")
                if (element := next(streams.get(choice, iter(())), None)) is not None:
                    return element
                if self.stops_on_empty:
                    return None
                streams.pop(choice, None)
            return None

        return pulling(pull)


@dataclasses.dataclass(eq=False)
class Sample(Stage):
    """Elements from sources that are drawn by weight. `weights` gives a vector for each draw."""

    sources: list[Stage]
    weights: Stage
    seed: Seed
    stops_on_empty: bool

    def elements(self) -> Stream:
        streams = [source.stream() for source in self.sources]
        rows, numbers = self.weights.stream(), self.seed.numbers()
        spent: set[int] = set()

        def pull() -> Element | None:
            weights = next(rows)[0]._value.tolist()
            if len(weights) != len(streams) or not all(0 <= weight < np.inf for weight in weights):
                raise errors.invalid(f"Expected {len(streams)} weights that are not negative, got {weights}.")
            while True:
                ends = list(itertools.accumulate(0 if i in spent else w for i, w in enumerate(weights)))
                if not ends[-1]:
                    return None
                # The top 52 of a number's 63 bits make a fraction below 1.
                point = (next(numbers) >> 11) / 2**52 * ends[-1]
                choice = next(i for i, end in enumerate(ends) if point < end)
                if (element := next(streams[choice], None)) is not None or self.stops_on_empty:
                    return element
                spent.add(choice)

        return pulling(pull)
