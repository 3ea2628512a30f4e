"""The Bessel functions of orders 0 and 1, as vector code. special.py states their accuracy.

Each is a series near zero, and beyond that an asymptotic form with a fitted amplitude.
"""

from __future__ import annotations

import math

from tailrace._src.native.codegen.math import special_coefficients as c
from tailrace._src.native.codegen.math.floats import horner, magnitude, polynomial, where
from tailrace._src.native.codegen.math.vecmath import apply, exp, log
from tailrace._src.native.jit.builder import V

# Where the series end, and the middle of the squares of the last. The tables are fitted to these.
_LARGE_I, _LARGE_K, _LARGE_J, _CENTRE = 8, 1, 4, 8


def _root(x: V) -> V:
    return x.k.intrinsic("sqrt", x)


def _small_i(order: int, x: V) -> V:
    series = horner(x * x, [1, *(c.I0, c.I1)[order][x.t.bits]])
    return series * 0.5 * x if order else series


def modified_first_kind(order: int, x: V, *, scaled: bool) -> V:
    """Return `I(x)`, or if `scaled`, `I(x) * exp(-|x|)`."""
    k, size = x.k, magnitude(x)

    def large() -> V:
        amplitude = polynomial(2 * _LARGE_I / size - 1, (c.LARGE_I0, c.LARGE_I1)[order][x.t.bits])
        value = amplitude / _root(size)
        if scaled:
            return value
        # The whole exponential overflows before the result does.
        half = exp(size * 0.5)
        return value * half * half

    small = _small_i(order, size)
    value = where(size > _LARGE_I, large, small * exp(-size) if scaled else small)
    return k.select(x < 0, -value, value) if order else value


def modified_second_kind(order: int, x: V, *, scaled: bool) -> V:
    """Return `K(x)`, or if `scaled`, `K(x) * exp(x)`."""
    k, bits = x.k, x.t.bits

    def small() -> V:
        series, singular = horner(x * x, (c.K0, c.K1)[order][bits]), log(x) * _small_i(order, x)
        value = (
            k.select(x.eq(0), math.inf, k.fma(x, series, singular) + 1 / x) if order else series - singular
        )
        return value * exp(x) if scaled else value

    large = polynomial(6 / (x + 2) - 1, (c.LARGE_K0, c.LARGE_K1)[order][bits]) / _root(x)
    return where(x <= _LARGE_K, small, large if scaled else large * exp(-x))


def _small_j(order: int, x: V) -> V:
    k = x.k
    series = k.fma(x * x, polynomial(k.fma(x, x, -_CENTRE), (c.J0, c.J1)[order][x.t.bits]), 1)
    return series * 0.5 * x if order else series


def _wave(order: int, x: V, quarter_turns: int) -> V:
    """Return the asymptotic form of `J(x)`, delayed by some quarter turns. One of them gives `Y(x)`."""
    k, bits = x.k, x.t.bits
    v = 4 * _LARGE_J**2 / k.fma(x, x, _LARGE_J**2) - 1
    in_phase = polynomial(v, (c.IN_PHASE0, c.IN_PHASE1)[order][bits])
    quadrature = polynomial(v, (c.QUADRATURE0, c.QUADRATURE1)[order][bits]) / x
    # Subtracting pi/4 from the angle would round it, so the sine and cosine are turned instead.
    sine, cosine = apply("sin", x), apply("cos", x)
    sine, cosine = sine - cosine, sine + cosine
    for _ in range(order + quarter_turns):
        sine, cosine = -cosine, sine
    return k.fma(in_phase, cosine, -quadrature * sine) / _root(x)


def first_kind(order: int, x: V) -> V:
    """Return `J(x)`."""
    size = magnitude(x)

    def large() -> V:
        value = _wave(order, size, 0)
        return x.k.select(x < 0, -value, value) if order else value

    return where(size > _LARGE_J, large, _small_j(order, x))


def second_kind(order: int, x: V) -> V:
    """Return `Y(x)`."""
    k = x.k
    series = polynomial(k.fma(x, x, -_CENTRE), (c.Y0, c.Y1)[order][x.t.bits])
    singular = log(x) * (2 / math.pi) * _small_j(order, x)
    if order:
        small = k.select(x.eq(0), -math.inf, k.fma(x, series, singular) - 2 / math.pi / x)
    else:
        small = series + singular
    return where(x > _LARGE_J, lambda: _wave(order, x, 1), small)
