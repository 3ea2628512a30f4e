"""Native loops over arrays of `bytes` objects. They hold the GIL, and make their results with Python's C API.

Each takes the array for its results, an array of flags, the number of elements, and then each operand as an
array and a stride. It flags the elements that it leaves to Python: all that are unusual or wrong. So the
functions in `primitives/strings` say what an operation means, and word its errors.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.core.tensor import Array
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import BOOL, F64, I32, I64, PTR, U64, IRFunction, IRModule, Slot, T, V
from tailrace._src.native.python import example_kernels, objects, regex_kernels
from tailrace._src.native.python.string_elements import (
    BYTE,
    Element,
    Text,
    advance,
    new_string,
    put,
    while_,
)
from tailrace._src.primitives.strings.kernels import SLOT_WORDS

_WIDE = T("u", 128)
# So many bytes are searched at once. Every target has such vectors.
_BLOCK = 16
# A shorter string fits in two words with its length.
_LONG = 16
# Waiting for slots that had left the cache was an eighth of a text pipeline.
_LOOK_AHEAD = 12
# With such exponents, and up to 19 digits, a number is neither subnormal nor infinite.
_MOST_EXPONENT = 280
_MOST_EXACT_POWER = 22
_EXACT_POWERS = np.array([float(10**n) for n in range(_MOST_EXACT_POWER + 1)])
# Digits below this leave room for one more: in 64 bits, and in an int64.
_FLOAT_ROOM, _INTEGER_ROOM = 10**18, 10**17
# The true product is less than so many units above the computed one, without and with dropped digits.
_EXACT_MARGIN, _CUT_MARGIN = 2, 12
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023
_INTEGER_CHARACTERS = 20


def _is_space(byte: V) -> V:
    return byte.eq(ord(" ")) | (byte - ord("\t") <= ord("\r") - ord("\t"))


def _is_digit(byte: V) -> V:
    return byte - ord("0") <= 9


def _continues(byte: V) -> V:
    """Whether a byte of UTF-8 is not the first of its character."""
    return (byte & 0xC0).eq(0x80)


def _characters(k: IRFunction, text: Text) -> V:
    count = k.slot(0)
    with k.loop(0, text.length) as i:
        advance(count, (~_continues(text.byte(i))).to(I64))
    return count.get()


def _skip_spaces(k: IRFunction, text: Text, place: Slot) -> None:
    with while_(k, lambda: _is_space(text.byte(place.get())) & (place.get() < text.length)):
        advance(place)


def _sign(text: Text, place: Slot) -> V:
    """Read a sign if there is one, and return whether it is a minus."""
    byte = text.byte(place.get())
    is_minus = byte.eq(ord("-"))
    advance(place, (is_minus | byte.eq(ord("+"))).to(I64))
    return is_minus


def _integer(e: Element, text: Text, place: Slot) -> V:
    """Read a sign and at least one digit."""
    k, is_minus = e.k, _sign(text, place)
    value, start = k.slot(0), place.get()
    with while_(k, lambda: _is_digit(text.byte(place.get()))):
        e.leave_if(value.get() >= _INTEGER_ROOM)
        value.set(value.get() * 10 + (text.byte(place.get()) - ord("0")).to(I64))
        advance(place)
    # Python refuses thousands of digits, even if they are zeros.
    e.leave_if(place.get().eq(start) | (place.get() - start > _INTEGER_CHARACTERS))
    return k.select(is_minus, -value.get(), value.get())


def _expect_end(e: Element, text: Text, place: Slot) -> None:
    _skip_spaces(e.k, text, place)
    e.leave_if(place.get().ne(text.length))


def _span_number(parse: Callable[..., None], e: Element, start: V, end: V, whole: V, *limits: V) -> None:
    """Parse a part of a string, unless it is empty. `_expect_end` stops a number that runs on past it."""
    text = e.text(whole)
    with e.k.when(end[0] > start[0]):
        parse(e, Text(text.object, text.data.at(start[0]), end[0] - start[0]), *limits)


def _to_integer(e: Element, text: Text, least: V, most: V) -> None:
    place = e.k.slot(0)
    _skip_spaces(e.k, text, place)
    value = _integer(e, text, place)
    _expect_end(e, text, place)
    e.leave_if((value < least[0]) | (value > most[0]))
    e.give(value)


@functools.cache
def _powers_of_ten() -> Array:
    """For each exponent: the first 64 bits of that power of ten, and the power of two that scales them."""
    rows = []
    for exponent in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1):
        power = 10 ** abs(exponent)
        if exponent >= 0:
            scale = power.bit_length() - 64
            rows.append(((power << 64) >> power.bit_length(), scale % 2**64))
        else:
            scale = -power.bit_length() - 63
            rows.append(((1 << -scale) // power, scale % 2**64))
    return np.array(rows, np.uint64)


def _scaled(e: Element, digits: V, exponent: V, margin: V) -> V:
    """Return `digits * 10**exponent`, correctly rounded, after Eisel and Lemire. `digits` is not 0.

    A product of 64 bits by 64 is slightly too small. If all it may stand for rounds alike, that is right.
    """
    k = e.k
    row = k.external("tr_powers_of_ten").at(2 * (exponent + _MOST_EXPONENT), I64)
    shift = k.call("llvm.ctlz.i64", U64, digits, k.value(0, BOOL))
    product = (((digits << shift).to(_WIDE) * row[0].to(U64).to(_WIDE)) >> 65).to(U64)
    rounded = product.to(F64)
    e.leave_if(rounded.ne((product + margin).to(F64)))
    scale = (row[1] + 65 - shift.to(I64) + _EXPONENT_BIAS) << _FRACTION_BITS
    scaled: V = rounded * scale.bits_as(F64)
    return scaled


def _to_float(e: Element, text: Text) -> None:
    k = e.k
    place, digits, exponent, margin = k.slot(0), k.slot(0, U64), k.slot(0), k.slot(_EXACT_MARGIN, U64)

    def read_digits() -> V:
        start = place.get()
        with while_(k, lambda: _is_digit(text.byte(place.get()))):
            with k.when(digits.get() >= _FLOAT_ROOM, rare=True) as otherwise:
                advance(exponent)
                margin.set(_CUT_MARGIN)
                otherwise()
                digits.set(digits.get() * 10 + (text.byte(place.get()) - ord("0")).to(U64))
            advance(place)
        return place.get() - start

    _skip_spaces(k, text, place)
    is_minus = _sign(text, place)
    whole = read_digits()
    advance(place, text.byte(place.get()).eq(ord(".")).to(I64))
    fraction = read_digits()
    e.leave_if((whole + fraction).eq(0))
    with k.when((text.byte(place.get()) | 0x20).eq(ord("e"))):
        advance(place)
        advance(exponent, _integer(e, text, place))
    _expect_end(e, text, place)
    power, value = exponent.get() - fraction, k.slot(0.0, F64)
    e.leave_if((power < -_MOST_EXPONENT) | (power > _MOST_EXPONENT))
    with k.when((digits.get() < 2**53) & ((-power).to(U64) <= _MOST_EXACT_POWER)) as otherwise:
        # Both are exact as floats, so the quotient is rounded once.
        divisor = k.external("tr_exact_powers_of_ten").at(-power, F64).load(F64)
        value.set(digits.get().to(I64).to(F64) / divisor)
        otherwise()
        with k.when(digits.get().ne(0)):
            value.set(_scaled(e, digits.get(), power, margin.get()))
    # Signs are hard to predict, so this must not become a branch.
    e.give((value.get().bits_as(I64) | (is_minus.to(I64) << 63)).bits_as(F64))


def _give_decimal(e: Element, digits: V, decimals: V, is_minus: V) -> None:
    """Give a whole number with a point before its last so many digits, of which there are under 20."""
    k, room = e.k, _INTEGER_CHARACTERS + len("-0.")
    characters, start, rest = k.alloca(BYTE, room), k.slot(room), k.slot(digits)

    def prepend(byte: V) -> None:
        advance(start, -1)
        characters.at(start.get()).store(byte)

    def next_digit() -> None:
        prepend((rest.get() % 10).to(BYTE) + ord("0"))
        rest.set(rest.get() // 10)

    with k.loop(0, decimals):
        next_digit()
    with k.when(decimals > 0):
        prepend(k.value(ord("."), BYTE))
    with k.forever() as done:
        next_digit()
        k.jump_if(rest.get().eq(0), done)
    prepend(k.value(ord("-"), BYTE))
    first = start.get() + (~is_minus).to(I64)
    e.give_new(room - first, characters.at(first))


def _from_integer(e: Element, x: V) -> None:
    value = x[0]
    _give_decimal(e, e.k.select(value < 0, -value, value).to(U64), e.k.value(0), value < 0)


def _from_float(e: Element, x: V, precision: V) -> None:
    """As `%.*f` does. The number times a power of ten is exact in 128 bits, and is rounded to even."""
    k, bits = e.k, x[0]
    exponent = (bits >> _FRACTION_BITS) & (2 * _EXPONENT_BIAS + 1)
    shift = _EXPONENT_BIAS + _FRACTION_BITS - exponent
    e.leave_if(shift < 1)
    scaled = k.slot(((bits & (2**_FRACTION_BITS - 1)) | 2**_FRACTION_BITS).to(_WIDE))
    with k.loop(0, precision[0]):
        scaled.set(scaled.get() * 10)
    # From this shift on, as for zero and the subnormals, nothing is left.
    dropped = k.min(shift, _WIDE.bits - 1).to(_WIDE)
    is_odd = (scaled.get() >> dropped) & 1
    digits = (scaled.get() + (1 << (dropped - 1)) - 1 + is_odd) >> dropped
    e.leave_if((digits >> 64).ne(0))
    _give_decimal(e, digits.to(U64), precision[0], bits < 0)


def _length(e: Element, x: V, utf8: V) -> None:
    text = e.text(x)
    with e.k.when(utf8[0].ne(0)) as otherwise:
        e.give(_characters(e.k, text))
        otherwise()
        e.give(text.length)


def _equal(e: Element, x: V, y: V) -> None:
    k, a, b = e.k, e.text(x), e.text(y)
    # Most strings that differ do so in their length or first byte.
    with k.when(a.length.eq(b.length) & a.byte(0).eq(b.byte(0))) as otherwise:
        e.give(k.call("memcmp", I32, a.data, b.data, a.length).eq(0).to(BYTE))
        otherwise()
        e.give(k.value(0, BYTE))


def _in_blocks(k: IRFunction, text: Text, visit: Callable[[V, V], None]) -> None:
    """Call `visit(place, bytes)` on vectors that cover a text and may overlap, or on each of few bytes."""
    with k.when(text.length < _BLOCK) as otherwise:
        with k.loop(0, text.length) as i:
            visit(i, text.byte(i))
        otherwise()
        with k.loop(0, text.length, _BLOCK) as i:
            place = k.min(i, text.length - _BLOCK)
            visit(place, text.data.at(place).load(BYTE.times(_BLOCK)))


def _with_case(e: Element, x: V, upper: V, utf8: V) -> None:
    k, text = e.k, e.text(x)
    first = k.select(upper[0].ne(0), ord("a"), ord("A")).to(BYTE)
    changes, is_wide = k.slot(False, BOOL), k.slot(False, BOOL)

    def is_letter(some: V) -> V:
        return some - first <= ord("Z") - ord("A")

    def look(_: V, some: V) -> None:
        changes.set(changes.get() | k.any(is_letter(some)))
        is_wide.set(is_wide.get() | k.any(some >= 0x80))

    _in_blocks(k, text, look)
    e.leave_if(utf8[0].ne(0) & is_wide.get())
    with k.when(changes.get()) as otherwise:
        target = e.give_new(text.length)
        _in_blocks(k, text, lambda i, some: target.at(i).store(k.select(is_letter(some), some ^ 0x20, some)))
        otherwise()
        e.give_same(text)


def _strip(e: Element, x: V) -> None:
    k, text = e.k, e.text(x)
    start, end = k.slot(0), k.slot(text.length)
    _skip_spaces(k, text, start)
    with k.when(start.get() < text.length), while_(k, lambda: _is_space(text.byte(end.get() - 1))):
        advance(end, -1)
    e.give_part(text, start.get(), end.get())


def _substr(e: Element, x: V, position: V, count: V, utf8: V) -> None:
    k, text = e.k, e.text(x)
    units = k.slot(text.length)
    with k.when(utf8[0].ne(0)):
        e.leave_if(_continues(text.byte(0)))
        units.set(_characters(k, text))
    total = units.get()
    e.leave_if((position[0] < -total) | (position[0] > total))
    skipped = k.select(position[0] < 0, position[0] + total, position[0])
    taken = k.select(count[0] < 0, total - skipped, k.min(count[0], total - skipped))

    def after(start: V, characters: V) -> V:
        place = k.slot(start)
        with k.loop(0, characters):
            advance(place)
            with while_(k, lambda: _continues(text.byte(place.get()))):
                advance(place)
        return place.get()

    with k.when(total.eq(text.length)) as otherwise:
        e.give_part(text, skipped, skipped + taken)
        otherwise()
        start = after(k.value(0), skipped)
        e.give_part(text, start, after(start, taken))


def _join(e: Element, row: V, count: V, separator: V) -> None:
    """`row` is the first of `count` strings that lie side by side. There is at least one."""
    k, glue = e.k, e.text(separator)
    total = k.slot(glue.length * (count[0] - 1))
    with k.loop(0, count[0]) as i:
        advance(total, e.text(row.at(i, PTR)).length)
    target = k.slot(e.give_new(total.get()))

    def append(item: V) -> None:
        k.copy(target.get(), objects.bytes_data(item), objects.length(item))
        target.set(target.get().at(objects.length(item)))

    append(row.pointer(0))
    with k.loop(1, count[0]) as i:
        append(glue.object)
        append(row.pointer(i))


def _each_piece(k: IRFunction, text: Text, mark: V, take: Callable[[V, V], None]) -> None:
    """Call `take(start, end)` for each piece between bytes that are `mark`, or else white space.

    The separators of a block become the bits of a word, so that no branch depends on a single byte.
    """
    at_spaces, start = mark < 0, k.slot(0)

    def separates(byte: V) -> V:
        return k.select(at_spaces, _is_space(byte), byte.eq(mark.to(BYTE)))

    with k.loop(0, text.length + 1, _BLOCK) as block:
        rest, bits = text.length - block, k.slot(0)
        with k.when(rest >= _BLOCK) as otherwise:
            found = separates(text.data.at(block).load(BYTE.times(_BLOCK)))
            bits.set(found.bits_as(T("u", _BLOCK)).to(I64))
            otherwise()
            # The end of the text ends the last piece.
            bits.set(1 << rest)
            with k.loop(0, rest) as i:
                bits.set(bits.get() | (separates(text.byte(block + i)).to(I64) << i))
        with while_(k, lambda: bits.get().ne(0)):
            end = block + k.call("llvm.cttz.i64", I64, bits.get(), k.value(1, BOOL))
            with k.when(~at_spaces | (end > start.get())):
                take(start.get(), end)
            start.set(end + 1)
            bits.set(bits.get() & (bits.get() - 1))


def _count_pieces(e: Element, x: V, mark: V) -> None:
    count = e.k.slot(0)
    _each_piece(e.k, e.text(x), mark[0], lambda start, end: advance(count))
    e.give(count.get())


def _split(e: Element, x: V, mark: V, first: V, pieces: V) -> None:
    """Put the pieces in an array, from the position `first` on."""
    text, position = e.text(x), e.k.slot(first[0])

    def take(start: V, end: V) -> None:
        put(pieces.at(position.get(), PTR), new_string(text.data.at(start), end - start))
        advance(position)

    _each_piece(e.k, text, mark[0], take)


def _mixed(word: V, factor: V) -> V:
    product = word * factor
    return (product ^ (product >> 32)) * factor


def _key(k: IRFunction, text: Text, factor: V) -> tuple[V, V]:
    """Return two words. They are the bytes and the length of a short string, or else a hash and a mark."""

    def before(end: V) -> V:
        """The word that ends there. An object's header comes before its bytes, so it can be read."""
        half = (4 * k.max(k.min(end, 8), 0)).to(U64)
        own: V = ~(k.value(-1, U64) >> half >> half)
        return text.data.at(end - 8).load(U64) & own

    # Lengths are hard to predict, so short strings take no branch.
    last, rest = k.slot(before(text.length)), k.slot(before(text.length - 8) | text.length.to(U64))
    with k.when(text.length >= _LONG, rare=True):
        last.set(last.get() + text.length.to(U64))
        with k.loop(0, text.length - 8, 8) as i:
            last.set(_mixed(last.get(), factor) ^ text.data.at(i).load(U64))
        rest.set(k.value(_LONG, U64))
    return last.get(), rest.get()


def _find(e: Element, x: V, words: V, slots: V, shift: V, factor: V, inserts: V) -> None:
    """Give the position of a string among some words, or -1. When inserting, the strings are those words.

    A slot has a key, and a position plus 1 or else 0. There are `2**(64 - shift)`, and some are empty.
    """
    k, text = e.k, e.text(x)
    multiplier, unused_bits = factor[0].to(U64), shift[0].to(U64)

    def home(last: V, rest: V) -> V:
        return _mixed(last ^ (last >> 29) ^ _mixed(rest, multiplier), multiplier) >> unused_bits

    k.prefetch(slots.at(SLOT_WORDS * home(*_key(k, e.text(e.later), multiplier)).to(I64), I64))
    last, rest = _key(k, text, multiplier)
    place = k.slot(home(last, rest))
    with k.forever() as done:
        slot = slots.at(SLOT_WORDS * place.get().to(I64), I64)
        position = slot[2] - 1
        e.give(position)
        is_same = ((slot[0].to(U64) ^ last) | (slot[1].to(U64) ^ rest)).eq(0)
        # Whether a word is known is hard to predict too, so both ways out share a branch.
        with k.when(is_same | (position < 0)):
            with k.when(inserts[0].ne(0) & (position < 0), rare=True):
                slot.store_words([last, rest, e.index + 1])
                e.give(k.value(e.index))
            k.jump_if(text.length < _LONG, done)
            k.jump_if(position < 0, done)
            other = words.pointer(position)
            with k.when(objects.length(other).eq(text.length)):
                k.jump_if(
                    k.call("memcmp", I32, objects.bytes_data(other), text.data, text.length).eq(0), done
                )
        place.set((place.get() + 1) & (k.value(-1, U64) >> unused_bits))


_BODIES: dict[str, Callable[..., None]] = {
    "to_integer": lambda e, x, *limits: _to_integer(e, e.text(x), *limits),
    "to_float": lambda e, x: _to_float(e, e.text(x)),
    "span": lambda e, start, end, x: e.give_part(e.text(x), start[0], end[0]),
    "span_integer": functools.partial(_span_number, _to_integer),
    "span_float": functools.partial(_span_number, _to_float),
    "from_integer": _from_integer,
    "from_float": _from_float,
    "length": _length,
    "equal": _equal,
    "with_case": _with_case,
    "strip": _strip,
    "substr": _substr,
    "join": _join,
    "count_pieces": _count_pieces,
    "split": _split,
    "find": _find,
    "full_match": regex_kernels.full_match,
    "replace": regex_kernels.replace,
    "locate_features": example_kernels.locate_features,
    "count_values": example_kernels.count_values,
    "read_values": example_kernels.read_values,
}


def _define(name: str, operands: int, module: IRModule) -> None:
    with module.function(f"tr_string_{name}", None, PTR, PTR, I64, *[PTR, I64] * operands) as k:
        results, flags, count, *rest = k.parameters
        results, flags, *starts = (objects.ndarray(array).data for array in (results, flags, *rest[::2]))
        with k.loop(0, count) as i:
            leaving, following = k.label(), k.label()
            places = [start.at(i * stride) for start, stride in zip(starts, rest[1::2])]
            later = starts[0].at(k.min(i + _LOOK_AHEAD, count - 1) * rest[1])
            _BODIES[name](Element(k, results, i, leaving, later), *places)
            k.jump(following, leaving)
            flags.at(i).store(k.value(1, BYTE))
            k.jump(following, following)


@functools.cache
def compiled(name: str, operands: int) -> Callable[..., None] | None:
    """Return a kernel, or None if this build of Python cannot have one."""
    try:
        with linker.LOCK:
            linker.library(functools.partial(_define, name, operands), f"tr_string_{name}")
            address = linker.address_of(f"tr_string_{name}")
    except linker.UnsupportedError:
        return None
    array, word = ctypes.py_object, ctypes.c_int64
    parameters: list[Any] = [array, array, word, *[array, word] * operands]
    return ctypes.PYFUNCTYPE(None, *parameters)(address)


linker.provide_later("tr_exact_powers_of_ten", lambda: _EXACT_POWERS.ctypes.data)
linker.provide_later("tr_powers_of_ten", lambda: _powers_of_ten().ctypes.data)
