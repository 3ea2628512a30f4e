"""Strings, and the values that only Python can hold. Native code copies a number for each.

Values are immutable, so after an iteration of a loop only the carries can have numbers that were given out
since the loop began. The loop frees the others whenever enough have gathered.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.native.runtime import heap

# A loop collects after this many bytes, and as many more as its last collection had to look through.
LEAST_GARBAGE = 1 << 20
# Roughly what an entry and the objects of a tensor take, in bytes.
_ENTRY_BYTES, _TENSOR_BYTES = 96, 384
# Stands for the number of elements of a carry that is a list.
IS_LIST = -1
# The word in which a `Collection` answers.
NEXT_DUE = 1


def _bytes_of(strings: list[Any]) -> int:
    # A dataset travels as a string too.
    return len(strings) * _ENTRY_BYTES + sum([len(x) for x in strings if type(x) is bytes])


class Handles:
    """The values of one call. A number is the count of the bytes before it, and 0 is the empty string."""

    def __init__(self) -> None:
        self.values: dict[int, Any] = {0: b""}
        self.next = 1
        # The numbers below this are those of constants and arguments.
        self.first_temporary = 0

    def copy(self) -> Handles:
        copy = Handles()
        copy.values, copy.next = self.values.copy(), self.next
        return copy

    def add_strings(self, array: Array) -> Array:
        """Return the numbers of some new strings."""
        first, strings = self.next, array.ravel().tolist()
        self.values.update(enumerate(strings, first))
        self.next += _bytes_of(strings)
        return np.arange(first, first + array.size, dtype=np.uint64).reshape(array.shape)

    def strings(self, numbers: Array) -> Array:
        found = list(map(self.values.__getitem__, numbers.ravel().tolist()))
        return np.array(found, object).reshape(numbers.shape)

    def add(self, tensor: Tensor) -> Array:
        """Return the number of a new tensor, list or cell."""
        number, self.values[self.next] = self.next, tensor
        self.next += _TENSOR_BYTES
        if isinstance(array := tensor._value, np.ndarray):
            self.next += _bytes_of(array.ravel().tolist()) if array.dtype.hasobject else array.nbytes
        return np.array(number, np.uint64)

    def free(self, first: int, kept: set[int]) -> None:
        """Drop the values from a number on, but for some."""
        is_newer = max(first, self.first_temporary).__le__
        for number in set(itertools.takewhile(is_newer, reversed(self.values))) - kept:
            del self.values[number]


class Collection(NamedTuple):
    """The site at which a loop frees handles.

    The words are the number that was next when the loop began, one that gets the number at which to collect
    again, and then the address and the number of elements of each carry that may hold handles.
    """

    carries: int

    def run(self, words: Any, call: int, handles: Handles) -> None:
        first, _, *places = words[: 2 + 2 * self.carries]
        kept, looked_through = set[int](), 0
        for address, count in zip(places[::2], places[1::2]):
            for numbers in _numbers_in(address, count):
                kept.update(numbers[numbers >= max(first, 1)].tolist())
                looked_through += numbers.nbytes
        handles.free(first, kept)
        words[NEXT_DUE] = handles.next + LEAST_GARBAGE + looked_through + len(kept) * _ENTRY_BYTES


def _numbers_in(address: int, count: int) -> Iterator[Array]:
    """Yield a carry's words. Some of a list's are no handles, which at worst keeps a value longer."""
    for start, length in heap.spans_of_list(address) if count == IS_LIST else [(address, count)]:
        yield np.frombuffer(ctypes.string_at(start, 8 * length), np.int64)
