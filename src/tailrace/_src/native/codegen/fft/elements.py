"""An element of a group of lines: a vector of real parts, and then one of imaginary parts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tailrace._src.core.dtypes import DType
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import T, V
from tailrace._src.native.jit.target import processor

# Shuffles are cheap within pieces of this many bits.
PIECE_BITS = 128


def vector_type(dtype: DType) -> T:
    """Return the type of one part of an element. It has a lane for each line of a group."""
    size = dtype.real_dtype.size
    return T("f", 8 * size, processor().vector_bytes // size)


def element_bytes() -> int:
    return 2 * processor().vector_bytes


def complex_bytes(t: T) -> int:
    return 2 * t.bits // 8


def routine(define: Callable[..., None], what: str, t: T, *options: Any) -> str:
    """Return the name of the library function that `define(name, t, *options, module)` writes."""
    name = f"tr_fft_{what}_{t.mangled}"
    linker.library(functools.partial(define, name, t, *options), name)
    return name


class Complex:
    """Vectors of complex numbers, with their parts apart."""

    def __init__(self, real: V, imag: V) -> None:
        self.real, self.imag = real, imag

    @classmethod
    def load(cls, element: V, t: T) -> Complex:
        return cls(element.load(t), element.at(processor().vector_bytes).load(t))

    @classmethod
    def broadcast(cls, number: V, t: T) -> Complex:
        """Load one complex number into every lane."""
        return cls(*(number.k.splat(number.at(i, t).load(t.scalar), t.lanes) for i in range(2)))

    @classmethod
    def from_pairs(cls, low: V, high: V) -> Complex:
        """Part the numbers in two vectors. No shuffle crosses a piece, so the lanes come out of order."""
        return cls(*unzipped(low, high))

    def pairs(self) -> tuple[V, V]:
        """Undo `from_pairs`."""
        return zipped(self.real, self.imag)

    def store(self, element: V) -> None:
        element.store(self.real)
        element.at(processor().vector_bytes).store(self.imag)

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex) -> Complex:
        k = self.real.k
        real = k.fma(self.real, other.real, -(self.imag * other.imag))
        return Complex(real, k.fma(self.real, other.imag, self.imag * other.real))

    def plus_i(self, other: Complex) -> Complex:
        """Return `self + i * other`."""
        return Complex(self.real - other.imag, self.imag + other.real)

    def minus_i(self, other: Complex) -> Complex:
        return Complex(self.real + other.imag, self.imag - other.real)

    def scaled(self, factor: V | float) -> Complex:
        return Complex(self.real * factor, self.imag * factor)

    def plus_scaled(self, other: Complex, factor: V | float) -> Complex:
        k = self.real.k
        return Complex(k.fma(other.real, factor, self.real), k.fma(other.imag, factor, self.imag))


def _within_pieces(a: V, b: V, pick: Callable[[list[int], list[int]], list[int]]) -> tuple[V, V]:
    """`pick` orders the lanes of a piece of each vector. The halves of that are the pieces of the results."""
    lanes, size = a.t.lanes, PIECE_BITS // a.t.bits
    first, second = list[int](), list[int]()
    for start in range(0, lanes, size):
        own = list(range(start, start + size))
        order = pick(own, [lanes + i for i in own])
        first += order[:size]
        second += order[size:]
    return a.shuffle(first, b), a.shuffle(second, b)


def zipped(a: V, b: V) -> tuple[V, V]:
    return _within_pieces(a, b, lambda x, y: [i for pair in zip(x, y) for i in pair])


def unzipped(a: V, b: V) -> tuple[V, V]:
    return _within_pieces(a, b, lambda x, y: (x + y)[::2] + (x + y)[1::2])
