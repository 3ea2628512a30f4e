"""Strings, and the values that only Python can hold. Native code copies a handle for each.

A handle is the object's address, or 0 for the empty string. So an array of strings is already an array of
handles, and Python only has to keep it alive.

Values are immutable, so after an iteration of a loop only the carries can have handles that were given out
since the loop began. The loop frees the others whenever enough have gathered.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.native.runtime import heap
from tailrace._src.primitives.strings.kernels import total_length

# A loop collects after this many bytes, and as many more as its last collection had to look through.
LEAST_GARBAGE = 1 << 20
# Roughly what a short string, an entry and the objects of a tensor take, in bytes.
_STRING_BYTES, _ENTRY_BYTES, _TENSOR_BYTES = 48, 192, 384
# Counting a reference up and down takes 5 ns, and comparing two arrays 1.5 µs.
_WORTH_COMPARING, _RECENT = 512, 3
# Stands for the number of elements of a carry that is a list.
IS_LIST = -1
# The word in which a `Collection` answers.
NEXT_DUE = 1
HANDLE, _OBJECT = np.dtype(np.uint64), np.dtype(object)
_EMPTY = b""


def _bytes_of(strings: Array) -> int:
    least = strings.size * _STRING_BYTES
    return least if least > LEAST_GARBAGE else least + total_length(strings)


def object_of(handle: int) -> Any:
    """Return the value of a handle that is still held."""
    return ctypes.cast(handle, ctypes.py_object).value if handle else _EMPTY


def strings_of(handles: Array) -> Array:
    """Return the values of handles that are still held."""
    if np.count_nonzero(handles) < handles.size:
        handles = np.where(handles, handles, np.uint64(id(_EMPTY)))
    # The view owns no references, and its copy does.
    return np.ndarray(handles.shape, _OBJECT, np.ascontiguousarray(handles)).copy()


def _handles_of(objects: Array) -> Array:
    return np.ndarray(objects.shape, HANDLE, objects)


class _Entry(NamedTuple):
    """Objects that are held, and how many bytes had been given out before them."""

    start: int
    objects: Array


class Handles:
    """The values of one call."""

    def __init__(self) -> None:
        self.entries: list[_Entry] = []
        # How many bytes have been given out, and how many of those are in constants and arguments.
        self.next, self.first_temporary = 1, 0
        # Only a loop that frees handles needs to know the lengths of strings.
        self.has_collections = False

    def copy(self) -> Handles:
        copy = Handles()
        copy.entries, copy.next, copy.has_collections = self.entries.copy(), self.next, self.has_collections
        return copy

    def add_strings(self, array: Array) -> Array:
        """Hold some strings, and return their handles."""
        if not array.flags.c_contiguous:
            array = array.copy()
        self.entries.append(_Entry(self.next, array))
        self.next += _ENTRY_BYTES
        if self.has_collections and self.first_temporary:
            self.next += _bytes_of(array)
        return _handles_of(array)

    def strings(self, handles: Array) -> Array:
        """Return the values of handles. Those that Python has just given need no new references."""
        if handles.size >= _WORTH_COMPARING:
            for entry in reversed(self.entries[-_RECENT:]):
                held = entry.objects
                if held.size == handles.size and np.array_equal(_handles_of(held).ravel(), handles.ravel()):
                    return held.reshape(handles.shape)
        return strings_of(handles)

    def add(self, tensor: Tensor) -> Array:
        """Hold a tensor, list or cell, and return its handle."""
        box = np.empty((), _OBJECT)
        box[()] = tensor
        self.entries.append(_Entry(self.next, box))
        self.next += _TENSOR_BYTES
        if self.has_collections and isinstance(array := tensor._value, np.ndarray):
            self.next += _bytes_of(array) if array.dtype.hasobject else array.nbytes
        return _handles_of(box)

    def free(self, first: int, words: Array) -> int:
        """Drop the values from a count of bytes on, but for those among some words. Return how many stay."""
        first, newer = max(first, self.first_temporary), []
        while self.entries and self.entries[-1].start >= first:
            newer.append(_handles_of(self.entries.pop().objects).ravel())
        if not newer or not words.size:
            return 0
        kept = strings_of(np.intersect1d(np.concatenate(newer), words))
        self.entries.append(_Entry(first, kept))
        return kept.size


class Collection(NamedTuple):
    """The site at which a loop frees handles.

    The words are the count of bytes when the loop began, one that gets the count at which to collect again,
    and then the address and the number of elements of each carry that may hold handles.
    """

    carries: int

    def run(self, words: Any, call: int, handles: Handles) -> None:
        first, _, *places = words[: 2 + 2 * self.carries]
        carried = [x for address, count in zip(places[::2], places[1::2]) for x in _words_in(address, count)]
        found = np.frombuffer(b"".join(carried), HANDLE)
        kept = handles.free(first, found)
        words[NEXT_DUE] = handles.next + LEAST_GARBAGE + found.nbytes + kept * _ENTRY_BYTES


def _words_in(address: int, count: int) -> Iterator[bytes]:
    """Yield a carry's words. Some of a list's are no handles, which at worst keeps a value longer."""
    for start, length in heap.spans_of_list(address) if count == IS_LIST else [(address, count)]:
        yield ctypes.string_at(start, 8 * length)
