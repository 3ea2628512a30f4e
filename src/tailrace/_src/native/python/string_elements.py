"""What the kernels on strings are written with: reading a `bytes` object, and giving an element's result."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tailrace._src.native.jit.builder import PTR, Int, IRFunction, Slot, T, V
from tailrace._src.native.python import objects

BYTE = T("u", 8)


class Text(NamedTuple):
    """A `bytes` object. Python puts a zero after its last byte."""

    object: V
    data: V
    length: V

    def byte(self, index: Int) -> V:
        return self.data.at(index).load(BYTE)


class Element:
    """One turn of a kernel's loop."""

    def __init__(self, k: IRFunction, results: V, index: V, leaving: str, later: V) -> None:
        self.k, self._results, self.index, self._leaving = k, results, index, leaving
        # The place of the first operand some turns from now, or of its last element.
        self.later = later

    def leave_if(self, condition: V) -> None:
        self.k.jump_if(condition, self._leaving, rare=True)

    def text(self, place: V) -> Text:
        item = place.pointer()
        self.leave_if(objects.type_of(item).ne(self.k.external("PyBytes_Type")))
        return Text(item, objects.bytes_data(item), objects.length(item))

    def give(self, value: V) -> None:
        self._results.at(self.index, value.t).store(value)

    def give_object(self, item: V) -> None:
        put(self._results.at(self.index, PTR), item)

    def give_new(self, length: V, source: V | None = None) -> V:
        """Give a new string, and return the address of its bytes. Without a source they are to be written."""
        item = new_string(self.k.value(0, PTR) if source is None else source, length)
        self.give_object(item)
        return objects.bytes_data(item)

    def give_same(self, text: Text) -> None:
        self.k.call("Py_IncRef", None, text.object)
        self.give_object(text.object)

    def give_part(self, text: Text, start: V, end: V) -> None:
        with self.k.when((end - start).eq(text.length)) as otherwise:
            self.give_same(text)
            otherwise()
            self.give_new(end - start, text.data.at(start))


def new_string(source: V, length: V) -> V:
    item: V = source.k.call("PyBytes_FromStringAndSize", PTR, source, length)
    # ctypes raises the MemoryError.
    source.k.return_if(item.eq(0), rare=True)
    return item


def put(place: V, item: V) -> None:
    """Store a new reference in an array, in place of the None that NumPy put there."""
    place.k.call("Py_DecRef", None, place.pointer())
    place.store(item)


@contextlib.contextmanager
def while_(k: IRFunction, condition: Callable[[], V]) -> Iterator[None]:
    with k.forever() as done:
        k.jump_if(~condition(), done)
        yield


def advance(slot: Slot, by: Any = 1) -> None:
    slot.set(slot.get() + by)
