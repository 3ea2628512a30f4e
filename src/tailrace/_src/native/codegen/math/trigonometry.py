"""The circular functions and their inverses, as inline vector code. vecmath.py states their accuracy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tailrace._src.native.codegen.math import coefficients as c
from tailrace._src.native.codegen.math import lanewise
from tailrace._src.native.codegen.math.floats import (
    at_least,
    at_most,
    bits_of,
    estrin,
    from_bits,
    horner,
    magnitude,
    nearest,
    polynomial,
    with_sign,
)
from tailrace._src.native.jit.builder import V

# Each part is rounded down. With no negative part, reducing -0.0 leaves -0.0.
_PI_PARTS = {
    32: (3.141592502593994, 1.5099578831723193e-07, 1.078060505991553e-14),
    64: (3.141592653589793, 1.224646799147353e-16, 2.1657133478438278e-32),
}
# Past this, three parts of pi are too few, and the C library takes over.
_LIMIT = {32: 2.0**17, 64: 2.0**40}
# So many turns round to none, whatever the error of the quotient.
_NEARLY_HALF = 0.499


def _less_turns(x: V, n: V, turn: float) -> tuple[V, V]:
    """Return `x - n * turn * pi`, and an earlier estimate that is good enough to be squared."""
    first, second, third = (-turn * part for part in _PI_PARTS[x.t.bits])
    early = x.k.fma(n, second, x.k.fma(n, first, x))
    return x.k.fma(n, third, early), early


def _flipped(x: V, count: V) -> V:
    """Return `x * (-1) ** count`."""
    return from_bits(bits_of(x) ^ count << x.t.bits - 1)


def _small_sin(r: V, square: V, coefficients: list[float]) -> V:
    # Adding zero to the cube is what makes the sine of -0.0 negative.
    return r.k.fma(r.k.fma(r, square, 0.0), estrin(square, coefficients), r)


def _reduced(x: V, turn: float, reduce: Callable[[], tuple[V, V, V]]) -> Sequence[V]:
    """Return what `reduce` does: the two results of `_less_turns`, and the count.

    A scalar is usually a link in a chain, and the reduction is a third of its latency. So one that is within
    half a turn of zero jumps past that, to the same values.
    """
    if x.t.lanes > 1:
        return reduce()
    slots = [x.k.slot(value) for value in (x, x, x.k.value(0, bits_of(x).t))]
    with x.k.when(~(magnitude(x) < _NEARLY_HALF * turn * math.pi)):
        for slot, value in zip(slots, reduce()):
            slot.set(value)
    return [slot.get() for slot in slots]


def _half_turn_sin(r: V, early: V) -> V:
    """One polynomial covers half a turn of a float32 sine."""
    return _small_sin(r, early * early, c.WIDE_SIN[32])


def _less_half_turns(x: V, n: V, flips: V) -> tuple[V, V, V]:
    r, early = _less_turns(x, n, 1)
    return _flipped(r, flips), early, flips


def _by_quarter_turns(x: V) -> tuple[V, V, V]:
    """Return the sine and cosine of what is left after whole quarter turns, and their number."""

    def reduce() -> tuple[V, V, V]:
        n, quarters = nearest(x, 2 / math.pi)
        return *_less_turns(x, n, 0.5), quarters

    r, early, quarters = _reduced(x, 0.5, reduce)
    square, cosine = early * early, c.COS[x.t.bits]
    sine = _small_sin(r, square, c.SIN[x.t.bits])
    return sine, horner(square, [1, cosine[0], estrin(square, cosine[1:])]), quarters


def _turned_sin(sine: V, cosine: V, quarters: V) -> V:
    return _flipped(sine.k.select((quarters & 1).eq(0), sine, cosine), quarters >> 1)


def _unless_huge(value: V, name: str, x: V) -> V:
    return lanewise.patched(value, magnitude(x) > _LIMIT[x.t.bits], name, x)


def sin(x: V) -> V:
    if x.t.bits == 32:
        r, early, _ = _reduced(x, 1, lambda: _less_half_turns(x, *nearest(x, 1 / math.pi)))
        return _unless_huge(_half_turn_sin(r, early), "sin", x)
    return _unless_huge(_turned_sin(*_by_quarter_turns(x)), "sin", x)


def cos(x: V) -> V:
    if x.t.bits == 32:
        size = magnitude(x)
        n, flips = nearest(size + math.pi / 2, 1 / math.pi)
        r, early, _ = _less_half_turns(size, n - 0.5, flips)
        return _unless_huge(_half_turn_sin(r, early), "cos", x)
    sine, cosine, quarters = _by_quarter_turns(x)
    return _unless_huge(_turned_sin(sine, cosine, quarters + 1), "cos", x)


def tan(x: V) -> V:
    sine, cosine, quarters = _by_quarter_turns(x)
    even = (quarters & 1).eq(0)
    return _unless_huge(x.k.select(even, sine, -cosine) / x.k.select(even, cosine, sine), "tan", x)


def _odd(x: V, square: V, table: dict[int, list[float]]) -> V:
    return x.k.fma(x * square, polynomial(square, table[x.t.bits]), x)


def _small_asin(x: V) -> tuple[V, V]:
    """Return whether `|x|` is at most 1/2, and `asin(|x|)` if so, or else `acos(|x|) / 2`."""
    k, size = x.k, magnitude(x)
    small = size <= 0.5
    square = k.select(small, x * x, k.fma(size, -0.5, 0.5))
    return small, _odd(k.select(small, size, k.intrinsic("sqrt", square)), square, c.ASIN)


def asin(x: V) -> V:
    small, angle = _small_asin(x)
    return with_sign(x.k.select(small, angle, x.k.fma(angle, -2, math.pi / 2)), x)


def acos(x: V) -> V:
    k = x.k
    small, angle = _small_asin(x)
    far = k.select(x < 0, k.fma(angle, -2, math.pi), angle + angle)
    return k.select(small, math.pi / 2 - with_sign(angle, x), far)


def _from_slope(slope: V, steep: V) -> V:
    angle = _odd(slope, slope * slope, c.ATAN)
    return slope.k.select(steep, math.pi / 2 - angle, angle)


def atan(x: V) -> V:
    size = magnitude(x)
    return with_sign(_from_slope(at_most(size, 1) / at_least(size, 1), size > 1), x)


def atan2(y: V, x: V) -> V:
    k, rise, run = x.k, magnitude(y), magnitude(x)
    steep = rise > run
    angle = _from_slope(k.select(steep, run, rise) / k.select(steep, rise, run), steep)
    # Two zeros and two infinities have no quotient.
    angle = k.select(rise.eq(run), k.select(run.eq(0), run, math.pi / 4), angle)
    return with_sign(k.select(with_sign(k.value(1, x.t), x) < 0, math.pi - angle, angle), y)
