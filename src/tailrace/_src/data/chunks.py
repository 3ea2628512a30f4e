"""Eager elements, one at a time and in stacks.

A *chunk* is a stack of one or more consecutive elements, of whatever length suits its maker. A stream of them
stands for the stream of their rows, errors included: an error comes between the chunks, in its element's
place. A stage asks for a chunk only when it would have asked for that chunk's first element. So random
passes begin when they would have, and no stage waits for an element that nobody wants.

A column whose rows differ in shape is *loose*: a vector of their tensors, with the dtype `variant`.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.primitives.strings.kernels import objects, total_length

Element: TypeAlias = list[Tensor]
# It may be read on after an error, as `ignore_errors` does. A Python generator cannot be: see `pulling`.
Stream: TypeAlias = Iterator[Element]
_T = TypeVar("_T")

# Copying a longer row takes as long as passing it on by itself.
MOST_ROW_BYTES = 2**13
# A chunk costs a stage as much as so many single elements do.
LEAST_ROWS = 6
# Chunks begin small, for a reader that wants only a few elements, and stay within the cache.
_FIRST_ROWS, _GROWTH, _MOST_ROWS, _MOST_BYTES = 32, 8, 2**12, 2**19
# So many strings of a column stand for all. Measuring each made parsing short lines a fifth slower.
_MEASURED_STRINGS = 64


def pulling(pull: Callable[[], Element | None]) -> Stream:
    """Make a stream of what a function returns, until it returns None or raises StopIteration."""
    return iter(pull, None)


def raised(outcome: Element | Exception) -> Element:
    """Return an element, or raise the error that stands in its place."""
    if isinstance(outcome, Exception):
        try:
            raise outcome
        finally:
            # The traceback holds this frame.
            del outcome
    return outcome


def first(stream: Stream, count: int) -> list[Element]:
    """Take up to `count` elements."""
    return list(itertools.islice(stream, count))


def flattened(streams: Iterator[Iterator[_T]]) -> Iterator[_T]:
    """Give the items of each stream in turn."""
    current: Iterator[_T] = iter(())

    def pull() -> _T:
        nonlocal current
        while (element := next(current, None)) is None:
            current = next(streams)
        return element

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


def _stack(arrays: Sequence[Array]) -> Array:
    if arrays[0].dtype == object and not arrays[0].ndim:
        return objects([x.item() for x in arrays], [len(arrays)])
    return np.stack(arrays) if arrays[0].dtype == object else np.array(arrays)


def stacked(elements: Sequence[Element]) -> Element:
    """Make a batch of eager elements."""
    return _joined(elements, 0, _stack)


def concatenated(batches: Sequence[Element]) -> Element:
    """Make one batch of several eager ones."""
    return batches[0] if len(batches) == 1 else _joined(batches, 1, np.concatenate)


def picked(batch: Element, key: Any) -> Element:
    """Index the rows of an eager batch."""
    return [EagerTensor(x._value[key, ...], x.dtype) for x in batch]


def is_loose(column: Tensor) -> bool:
    return column.dtype is dtypes.variant


def loose(rows: Sequence[Tensor]) -> Tensor:
    """Make a loose column."""
    return EagerTensor(objects(rows, [len(rows)]), dtypes.variant)


def tensors_in(column: Tensor) -> Iterator[Tensor]:
    """Give the rows of a column."""
    array = column._value
    if is_loose(column):
        return iter(list(array))
    # NumPy would give the items of a vector as scalars.
    rows = array if array.ndim > 1 else map(array.__getitem__, zip(range(len(array)), itertools.repeat(...)))
    return map(EagerTensor, rows, itertools.repeat(column.dtype))


def rows_in(chunk: Element) -> Stream:
    """Give the elements of a chunk."""
    return map(list, zip(*map(tensors_in, chunk)))


def rows_of(chunks: Stream) -> Stream:
    """Give the elements of a stream of chunks."""
    return flattened(map(rows_in, chunks))


def column_of(rows: Sequence[Tensor]) -> Tensor:
    """Stack tensors if they are small and have one shape, and else make a loose column."""
    arrays = [x._value for x in rows]
    if arrays[0].nbytes > MOST_ROW_BYTES or len({x.shape for x in arrays}) > 1:
        return loose(rows)
    return EagerTensor(_stack(arrays), rows[0].dtype)


def chunk_of(elements: Sequence[Element]) -> Element:
    return [column_of(rows) for rows in zip(*elements)]


def as_chunk(batch: Element) -> Element:
    """Make a chunk of a batch whose rows may be too large to copy."""
    most = MOST_ROW_BYTES * row_count(batch)
    return [loosened(x) if x._value.nbytes > most else x for x in batch]


def as_batch(chunk: Element) -> Element:
    """Stack the loose columns of a chunk, or raise the error that their elements would."""
    return stacked(list(rows_in(chunk))) if any(map(is_loose, chunk)) else chunk


def loosened(column: Tensor) -> Tensor:
    return column if is_loose(column) else loose(list(tensors_in(column)))


def merged(chunks: Sequence[Element]) -> Element:
    """Make one chunk of several."""
    if len(chunks) == 1:
        return chunks[0]
    results: Element = []
    for column in zip(*chunks):
        if len({(x.dtype, x._value.shape[1:]) for x in column}) > 1:
            column = tuple(map(loosened, column))
        results.append(EagerTensor(np.concatenate([x._value for x in column]), column[0].dtype))
    return results


def least_bytes(shape: Sequence[int | None], dtype: DType) -> int:
    """Return the size of a tensor, if its unknown sizes are 1 and its strings are empty."""
    return math.prod(n or 1 for n in shape) * dtype.numpy.itemsize


def _bytes_in(x: Tensor) -> int:
    array: Array = x._value
    if is_loose(x):
        return array.nbytes + sum(map(_bytes_in, array.flat))
    if x.dtype is not dtypes.string:
        return array.nbytes
    if not array.ndim:
        return array.nbytes + operator.length_hint(array.item())
    step = 1 + array.size // _MEASURED_STRINGS
    return array.nbytes + step * total_length(array.flat[::step])


class Pace:
    """How many elements to compute at once."""

    def __init__(self, rows: int = _FIRST_ROWS) -> None:
        self.rows = rows

    def note(self, rows: int, *columns: Tensor) -> None:
        """Learn from the columns that so many elements led to."""
        size = 1 + sum(map(_bytes_in, columns))
        self.rows = max(1, min(max(self.rows, _GROWTH * rows), _MOST_ROWS, _MOST_BYTES * rows // size))


def gathered(elements: Stream, join: Callable[[Sequence[Element]], Element] = chunk_of) -> Stream:
    """Make chunks by reading ahead, which must do no harm. An empty element is a step that gave none."""
    most = _FIRST_ROWS
    failure: list[Exception] = []

    def pull() -> Element | None:
        nonlocal most
        found: list[Element] = []
        has_ended, size = False, 0
        while not (found or failure or has_ended):
            try:
                for step, element in enumerate(elements):
                    if element:
                        found.append(element)
                        size += sum(map(_bytes_in, element))
                    if step >= most or size > _MOST_BYTES:
                        break
                else:
                    has_ended = True
            except Exception as error:
                failure.append(error)
        if failure and not found:
            raise failure.pop()
        most = min(_GROWTH * most, _MOST_ROWS)
        return join(found) if found else None

    return pulling(pull)


class Reader:
    """Takes any number of rows at a time from a stream of chunks."""

    def __init__(self, chunks: Stream) -> None:
        self._chunks = chunks
        self._chunk: Element = []
        self._start = self._end = 0

    @property
    def held(self) -> int:
        """How many rows can be taken without reading on."""
        return self._end - self._start

    def ready(self) -> int:
        """Return how many rows can be taken, which is 0 only at the end, or raise the next one's error."""
        if self._start == self._end and (chunk := next(self._chunks, None)) is not None:
            self._chunk, self._start, self._end = chunk, 0, row_count(chunk)
        return self.held

    def take(self, most: int) -> Element | None:
        """Take up to so many rows, as long as they are in one chunk."""
        if not (count := min(self.ready(), most)):
            return None
        start, self._start = self._start, self._start + count
        return self._chunk if count == self._end else picked(self._chunk, slice(start, self._start))
