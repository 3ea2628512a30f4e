"""The logarithm of the gamma function and its derivative, as vector code. special.py states their accuracy.

One polynomial covers 1 to 8, with the zeros factored out. The recurrence brings smaller numbers there, larger
ones take an asymptotic form, and negative ones are reflected.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tailrace._src.native.codegen.math import lanewise
from tailrace._src.native.codegen.math import special_coefficients as c
from tailrace._src.native.codegen.math.floats import at_least, horner, magnitude, polynomial, where
from tailrace._src.native.codegen.math.vecmath import log, log1p
from tailrace._src.native.jit.builder import F64, V

# The tables are fitted to these two.
_CENTRE, _LARGE = 3, 8
_STIRLING_CONSTANT = (math.log(2 * math.pi) - 1) / 2
# Where digamma is zero, as the sum of two floats.
_ROOT, _ROOT_REST = 1.4616321449683622, 9.549995429965697e-17


def _variable(size: V) -> V:
    """Return the variable of the polynomial that serves `size`, or `size + 1` below 1."""
    k, large = size.k, size >= _LARGE
    moved = k.select(size < 1, size + 1, size)
    return k.select(large, 1, moved - _CENTRE) / k.select(large, size, moved + _CENTRE)


def _reflected(value: V, formula: Callable[[V], V], x: V) -> V:
    """Reflection cancels near each negative zero, so it is computed in float64, and out of line."""
    return where(x < 0, lambda: lanewise.outlined(lambda y: formula(y.to(F64)).to(y.t.scalar), x), value)


def _zeros(size: V) -> V:
    return (size - 1) * size.k.select(size < 1, size, size - 2)


def _raised_lgamma(size: V, logarithm: V) -> V:
    """Return `lgamma(size)`, or `lgamma(size + 1)` below 1."""
    k, bits, t = size.k, size.t.bits, _variable(size)
    rest = k.fma(t, horner(t * t, c.LARGE_LGAMMA[bits]), _STIRLING_CONSTANT)
    large = k.fma(size - 0.5, logarithm - 1, rest)
    return k.select(size >= _LARGE, large, _zeros(size) * polynomial(t, c.LGAMMA[bits]))


def _negative_lgamma(x: V) -> V:
    k, size = x.k, magnitude(x)
    r = magnitude(x - k.intrinsic("rint", x))
    sine = k.fma(r * r * r, horner(r * r, c.SIN_PI[64]), r)
    value = -log(sine * at_least(size, 1)) - _raised_lgamma(size, log(size))
    # Far out, every float is a pole. SciPy returns an infinite operand as it is.
    return k.select(r.eq(0), math.inf, k.select(size.eq(math.inf), x, value))


def lgamma(x: V) -> V:
    logarithm = log(x)
    # Adding zero makes lgamma(1) positive.
    value = _raised_lgamma(x, logarithm) + x.k.select(x < 1, -logarithm, 0)
    return _reflected(value, _negative_lgamma, x)


def small_lgamma1p(x: V) -> V:
    """Return `lgamma(1 + x)` for `x` from 0 to 1."""
    return (x - 1) * x * polynomial((x + (1 - _CENTRE)) / (x + (1 + _CENTRE)), c.LGAMMA[x.t.bits])


def log_peak(x: V) -> V:
    """Return `x * log(x) - x - lgamma(x + 1)` for a positive float64, without taking that difference."""
    k, logarithm, t = x.k, log(x), _variable(x)
    large = k.fma(logarithm, -0.5, k.fma(-t, horner(t * t, c.LARGE_LGAMMA[64]), -math.log(2 * math.pi) / 2))
    small = k.select(x < 1, x, x - 1) * logarithm - x - _zeros(x) * polynomial(t, c.LGAMMA[64])
    return k.select(x >= _LARGE, large, small)


def lgamma_rise(x: V, step: V) -> V:
    """Return `lgamma(x + step) - lgamma(x)` for positive float64s, with an error in proportion to `step`."""
    k, growth, start = x.k, step / x, x + _LARGE
    for i in range(1, _LARGE):
        share = step / (x + i)
        growth = k.fma(growth, share + 1, share)
    # Horner's rule gives the divided difference of Stirling's series beside its value.
    r, s, value, slope = 1 / (start + step), 1 / start, k.value(0, x.t), k.value(0, x.t)
    for coefficient in reversed(c.LARGE_LGAMMA[64]):
        slope, value = k.fma(slope, s * s, value), k.fma(value, r * r, coefficient)
    rest = r * s * k.fma(slope, s * (r + s), value)
    return k.fma(start - 0.5, log1p(step * s), step * (log(start + step) - 1 - rest)) - log1p(growth)


def _raised_digamma(size: V) -> V:
    """Return `digamma(size)`, or `digamma(size + 1)` below 1."""
    k, bits, t = size.k, size.t.bits, _variable(size)
    root = float(np.float32(_ROOT)) if bits == 32 else _ROOT
    distance = k.select(size < 1, size - (root - 1), size - root) - (_ROOT - root + _ROOT_REST)

    def large() -> V:
        return k.fma(t, k.fma(t, horner(t * t, c.LARGE_DIGAMMA[bits]), -0.5), log(size))

    return where(size >= _LARGE, large, distance * polynomial(t, c.DIGAMMA[bits]))


def _negative_digamma(x: V) -> V:
    k, size = x.k, magnitude(x)
    r = x - k.intrinsic("rint", x)
    cotangent = k.fma(r, -2, 1) * k.fma(r, 2, 1) * polynomial(r * r, c.COT_PI[64]) / r
    value = _raised_digamma(size) + k.select(size < 1, 0, 1 / size) - cotangent
    return k.select(r.eq(0), math.nan, value)


def digamma(x: V) -> V:
    value = _raised_digamma(x) - x.k.select(x < 1, 1 / x, 0)
    return _reflected(value, _negative_digamma, x)
