"""Moves a group of lines between a tensor and the elements that the passes work on.

Each function is compiled once, and shared by all graphs.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator, Sequence

from tailrace._src.native.codegen.fft.elements import (
    PIECE_BITS,
    Complex,
    complex_bytes,
    element_bytes,
    routine,
    zipped,
)
from tailrace._src.native.jit.builder import F64, I64, PTR, Int, IRFunction, IRModule, T, V

# Scattered lines move as vectors of at most this many bits. With more, the lines of a power-of-two length
# would outnumber the ways of the cache set that they share.
_MOST_SCATTERED_BITS = 256
# The elements and their number, the tensor, the bytes between elements there, and the offset of each line.
_PARAMETERS = PTR, I64, PTR, I64, PTR


class Layout(enum.StrEnum):
    # The lines lie side by side.
    COLUMNS = enum.auto()
    # Each line lies anywhere.
    LINES = enum.auto()
    # The same, for contiguous lines of at least two complex64 numbers, which move two at a time.
    ROWS = enum.auto()


def load_function(t: T, layout: Layout) -> str:
    """The function's last parameter is a factor for the imaginary parts."""
    return routine(_define_load, f"load_{layout}", t, layout)


def store_function(t: T, layout: Layout) -> str:
    """The function also takes the order of the elements, and a factor for each of their parts."""
    return routine(_define_store, f"store_{layout}", t, layout)


def _joined(pieces: Sequence[V]) -> V:
    if len(pieces) == 1:
        return pieces[0]
    low, high = _joined(pieces[: len(pieces) // 2]), _joined(pieces[len(pieces) // 2 :])
    if low.t.lanes == 1:
        return low.k.emit(low.t.times(2), f"insertelement {low.k.splat(low, 2)}, {high}, i32 1")
    return low.shuffle(range(2 * low.t.lanes), high)


def _gather(places: Sequence[V], bits: int) -> V:
    """Load a piece from each place, and return them as one vector of words."""
    return _joined([place.load(F64.times(bits // 64)) for place in places])


def _scatter(places: Sequence[V], vector: V) -> None:
    words = vector.bits_as(F64)
    each = words.t.lanes // len(places)
    for i, place in enumerate(places):
        place.store(words.shuffle(range(i * each, (i + 1) * each)))


@contextlib.contextmanager
def _each_step(k: IRFunction, t: T, layout: Layout) -> Iterator[tuple[T, V, Int, list[list[V]]]]:
    """Loop over some lanes at a time, and over the elements.

    Yield the type of those lanes, where they start in the first element, the element's index, and the places
    in the tensor that make up each of its two vectors of pairs.
    """
    elements, count, tensor, stride, offsets = k.parameters[:5]
    if layout is Layout.COLUMNS:
        with k.loop(0, count) as j:
            place = tensor.at(j * stride)
            yield t, elements, j, [[place], [place.at(t.lanes, t)]]
        return
    part = t.times(min(t.lanes, _MOST_SCATTERED_BITS // t.bits))
    with k.loop(0, t.lanes // 2, part.lanes // 2) as first:
        halves = [range(start, start + part.lanes // 2) for start in (0, t.lanes // 2)]
        lines = [[tensor.at(offsets[first + i]) for i in half] for half in halves]
        start = elements.at(first * 2, t)
        with k.loop(0, count, 2 if layout is Layout.ROWS else 1) as j:
            # The last pair of an odd count overlaps the one before it.
            index = k.min(j, count - 2) if layout is Layout.ROWS else j
            offset = index * (complex_bytes(t) if layout is Layout.ROWS else stride)
            yield part, start, index, [[line.at(offset) for line in half] for half in lines]


def _define_load(name: str, t: T, layout: Layout, module: IRModule) -> None:
    with module.function(name, None, *_PARAMETERS, t.scalar) as k, _each_step(k, t, layout) as step:
        part, start, index, halves = step
        if layout is Layout.ROWS:
            pairs = [
                zipped(_gather(half[::2], PIECE_BITS), _gather(half[1::2], PIECE_BITS)) for half in halves
            ]
        else:
            pairs = [(_gather(half, part.bits * part.lanes // len(half)),) for half in halves]  # type: ignore[misc]
        element = start.at(index * element_bytes())
        for i, (low, high) in enumerate(zip(*pairs)):
            z = Complex.from_pairs(low.bits_as(t.scalar), high.bits_as(t.scalar))
            Complex(z.real, z.imag * k.parameters[-1]).store(element.at(i * element_bytes()))


def _define_store(name: str, t: T, layout: Layout, module: IRModule) -> None:
    with module.function(name, None, *_PARAMETERS, PTR, t.scalar, t.scalar) as k:
        order, real_factor, imag_factor = k.parameters[-3:]
        with _each_step(k, t, layout) as (part, start, index, halves):

            def pairs(j: Int) -> tuple[V, V]:
                z = Complex.load(start.at(order[j]), part)
                # Adding zero makes every zero positive, so that silence has a phase of 0.
                return Complex(k.fma(z.real, real_factor, 0.0), k.fma(z.imag, imag_factor, 0.0)).pairs()

            if layout is Layout.ROWS:
                for half, first, second in zip(halves, pairs(index), pairs(index + 1)):
                    even, odd = zipped(first.bits_as(F64), second.bits_as(F64))
                    _scatter(half[::2], even)
                    _scatter(half[1::2], odd)
            else:
                for half, vector in zip(halves, pairs(index)):
                    _scatter(half, vector)
