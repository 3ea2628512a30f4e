"""The kernels that parse `Example` messages. `primitives/strings/wire.py` calls them, and has the rules.

A *span* is two words: the addresses at which a part of a message starts and ends. Nothing outside the span
at hand is read.
"""

from __future__ import annotations

from collections.abc import Callable

from tailrace._src.native.jit.builder import I32, I64, PTR, U64, V
from tailrace._src.native.python import objects
from tailrace._src.native.python.string_elements import (
    BYTE,
    Element,
    advance,
    new_string,
    put,
    while_,
)
from tailrace._src.primitives.strings import wire
from tailrace._src.primitives.strings.wire import ABSENT, BYTES, DELIMITED, FLOATS, INTEGERS, STEPS

_FLOAT_BYTES = 4


def _tag(field: int | V, wire_type: int = DELIMITED) -> int | V:
    return field * 8 + wire_type


def _byte_at(address: V) -> V:
    return address.to(PTR).load(BYTE).to(I64)


class _Cursor:
    """Reads through a span. At anything unusual it leaves the element."""

    def __init__(self, e: Element, start: V, end: V) -> None:
        self._e, self.place, self._end = e, e.k.slot(start), end

    def has_more(self) -> V:
        return self.place.get() < self._end

    def skip(self, count: int | V) -> tuple[V, V]:
        start = self.place.get()
        self._e.leave_if((self._end - start).to(U64) < self._e.k.value(count).to(U64))
        advance(self.place, count)
        return start, self.place.get()

    def byte(self) -> V:
        return _byte_at(self.skip(1)[0])

    def varint(self) -> V:
        k = self._e.k
        value, shift = k.slot(0), k.slot(0)
        with k.forever() as done:
            byte = self.byte()
            value.set(value.get() | ((byte & 0x7F) << shift.get()))
            k.jump_if(byte < 0x80, done)
            advance(shift, 7)
            self._e.leave_if(shift.get() > 63)
        return value.get()

    def field(self, number: int | V) -> tuple[V, V]:
        """Read a delimited field that must come next, and return its span."""
        self._e.leave_if(self.byte().ne(_tag(number)))
        return self.skip(self.varint())


def locate_features(e: Element, x: V, spans: V, count: V, field: V, keys: V, slots: V, last_slot: V) -> None:
    """Note the span of each wanted key's value. Those of one key are `count` spans from the next key's."""
    k, text = e.k, e.text(x)

    def note(key: tuple[V, V], value: tuple[V, V]) -> None:
        place, length = k.slot(wire.HASH_START), key[1] - key[0]
        with k.loop(*key) as address:
            place.set((place.get() ^ _byte_at(address)) * wire.HASH_FACTOR)
        with k.forever() as done:
            position = slots[place.get() & last_slot[0]] - 1
            k.jump_if(position < 0, done)
            wanted = keys.pointer(position)
            is_as_long = objects.length(wanted).eq(length)
            with (
                k.when(is_as_long),
                k.when(k.call("memcmp", I32, objects.bytes_data(wanted), key[0].to(PTR), length).eq(0)),
            ):
                spans.at(2 * position * count[0], I64).store_words(value)
                k.jump(done)
            advance(place)

    message = _Cursor(e, text.data.to(I64), text.data.to(I64) + text.length)
    with while_(k, message.has_more):
        tag = message.byte()
        e.leave_if(tag.ne(_tag(wire.FEATURES)) & tag.ne(_tag(wire.FEATURE_LISTS)))
        table = _Cursor(e, *message.skip(message.varint()))
        with k.when(tag.eq(_tag(field[0]))), while_(k, table.has_more):
            entry = _Cursor(e, *table.field(1))
            key, value = entry.field(1), entry.field(2)
            e.leave_if(entry.has_more())
            note(key, value)


def _is_absent(span: V, kind: V) -> V:
    return span[0].eq(0) | (span[0].eq(span[1]) & kind.ne(STEPS))


def _each_run(e: Element, span: V, kind: V, visit: Callable[[V, V], None]) -> None:
    """Call `visit(start, end)` for each string or step of a feature, or each run of packed numbers."""
    k = e.k
    first = k.slot(span[0])
    with k.when(kind.ne(STEPS)):
        feature = _Cursor(e, span[0], span[1])
        first.set(feature.field(kind)[0])
        e.leave_if(feature.has_more())
    listed = _Cursor(e, first.get(), span[1])
    with while_(k, listed.has_more):
        tag = listed.byte()
        first.set(listed.place.get())
        with k.when(tag.eq(_tag(1))) as otherwise:
            first.set(listed.skip(listed.varint())[0])
            otherwise()
            with k.when(kind.eq(FLOATS) & tag.eq(_tag(1, wire.FIXED32))) as not_float:
                listed.skip(_FLOAT_BYTES)
                not_float()
                e.leave_if(kind.ne(INTEGERS) | tag.ne(_tag(1, wire.VARINT)))
                listed.varint()
        visit(first.get(), listed.place.get())


def count_values(e: Element, span: V, kinds: V) -> None:
    """Give the number of values of a feature."""
    k, kind = e.k, kinds[0]
    count = k.slot(ABSENT)

    def add(start: V, end: V) -> None:
        with k.when(kind.eq(INTEGERS)) as otherwise:
            with k.loop(start, end) as address:
                advance(count, (_byte_at(address) < 0x80).to(I64))
            otherwise()
            e.leave_if(kind.eq(FLOATS) & ((end - start) % _FLOAT_BYTES).ne(0))
            advance(count, k.select(kind.eq(FLOATS), (end - start) // _FLOAT_BYTES, 1))

    with k.when(~_is_absent(span, kind)):
        count.set(0)
        _each_run(e, span, kind, add)
    e.give(count.get())


def read_values(e: Element, span: V, kinds: V, origin: V, first: V) -> None:
    """Put a feature's values in the array at `origin`, from the position `first` on."""
    k, kind, array = e.k, kinds[0], origin.pointer()
    position = k.slot(first[0])

    def write(start: V, end: V) -> None:
        with k.when(kind.eq(INTEGERS)):
            packed = _Cursor(e, start, end)
            with while_(k, packed.has_more):
                array[position.get()] = packed.varint()
                advance(position)
        with k.when(kind.eq(FLOATS)):
            k.copy(array.at(position.get(), I32), start.to(PTR), end - start)
            advance(position, (end - start) // _FLOAT_BYTES)
        with k.when(kind.eq(BYTES)):
            put(array.at(position.get(), PTR), new_string(start.to(PTR), end - start))
            advance(position)
        with k.when(kind.eq(STEPS)):
            array.at(2 * position.get(), I64).store_words([start, end])
            advance(position)

    with k.when(~_is_absent(span, kind)):
        _each_run(e, span, kind, write)
