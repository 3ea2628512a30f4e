"""The regularised incomplete gamma and beta functions, as vector code. special.py states their accuracy.

Each takes the width of its result, and float64 operands. It computes the smaller tail as a *front*, which is
close to the density, times a series or a continued fraction. Near the peak of a large shape those converge
slowly, and an expansion about the normal distribution takes over.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable

from tailrace._src.native.codegen.math import coefficients, gamma
from tailrace._src.native.codegen.math import special_coefficients as c
from tailrace._src.native.codegen.math.floats import NEGLIGIBLE, at_most, horner, magnitude, repeat, where
from tailrace._src.native.codegen.math.vecmath import apply, exp, expm1, log, log1p
from tailrace._src.native.jit.builder import V

# Temme's expansion serves from this shape up, with this many terms.
_LARGE_GAMMA, _TEMME_TERMS = 16, {32: 14, 64: 28}
# Lugannani and Rice's serves where both shapes reach this, within some standard deviations of the mean.
_LARGE_BETA, _DEVIATIONS = {32: 1e4, 64: 1e7}, 4
# Below these shapes, the tail that converges may be so close to 1 that the other needs a series of its own.
_SMALL_GAMMA, _SMALL_BETA = 1 / 2, 1 / 8
# No continued fraction was seen to take a fifth of this.
_MOST_STEPS = 1 << 14
# A central difference: its step, relative to the scale of the shape, and the weights on one side.
_DIFFERENCES = {32: (2e-5, [1 / 2]), 64: (1e-3, [2 / 3, -1 / 12])}


def _deviance(shape: V, ratio: V, distance: V) -> V:
    """Return `shape * (ratio - 1 - log(ratio))`, given `distance = shape * (ratio - 1)`."""
    k, excess = shape.k, distance / shape
    s = excess / (excess + 2)
    near = shape * s * k.fma(-s * s, horner(s * s, coefficients.ATANH[64]), excess)
    far = distance - shape * log(at_most(ratio, sys.float_info.max))
    return k.select((excess > -0.25) & (excess < 0.5), near, far)


def _series(
    bits: int, wanted: V, first: V, ratio: Callable[[V], V], weight: Callable[[V], V] | None = None
) -> V:
    """Add `term(n) * weight(n)` from 1 on, where each term after the `first` is the last times `ratio(n)`."""

    def step(n: V, term: V, total: V) -> list[V]:
        added = term * weight(n) if weight else term
        total += added
        return [magnitude(added) > magnitude(total) * NEGLIGIBLE[bits], n + 1, term * ratio(n + 1), total]

    return repeat(step, wanted, first.k.value(1, first.t), first, first.k.value(0, first.t))[-1]


def _continued_fraction(bits: int, wanted: V, first: V, terms: Callable[[V], tuple[V, V]]) -> V:
    """Return `first + a(1) / (b(1) + a(2) / ...)` by Steed's method, where `terms(n)` gives `a(n), b(n)`."""
    k = first.k

    def step(n: V, inverse: V, carry: V, total: V) -> list[V]:
        a, b = terms(n)
        inverse = 1 / k.fma(a, inverse, b)
        change = a * carry * inverse
        again = (magnitude(change) > total * NEGLIGIBLE[bits]) & (n < _MOST_STEPS)
        return [again, n + 1, inverse, -change * inverse, total + change]

    return repeat(step, wanted, *(k.value(x, first.t) for x in (1, 0, 1)), first)[-1]


def _beyond_power(logarithm: V, rest: V) -> V:
    """Return `1 - exp(logarithm) * (1 + rest)`, where both may be tiny."""
    less_one = expm1(logarithm)
    return -less_one - rest.k.fma(less_one, rest, rest)


def _with_limits(value: V, is_zero: V, is_one: V, is_valid: V) -> V:
    k = value.k
    return k.select(is_valid, k.select(is_zero, 0, k.select(is_one, 1, value)), math.nan)


def _temme_sum(bits: int, a: V, eta: V) -> V:
    """This is the form of Gil, Segura and Temme (2012), whose coefficients follow from one short table."""
    k, inverse, table = a.k, 1 / a, c.TEMME[64][: _TEMME_TERMS[bits]]
    terms = [k.value(d, a.t) for d in table]
    for n in reversed(range(len(terms) - 2)):
        terms[n] = k.fma(terms[n + 2], inverse * (n + 2), table[n])
    return horner(eta, terms)


def _gamma_tail(bits: int, a: V, x: V, is_upper: V | bool) -> V:
    k, distance, zero = a.k, x - a, a.k.value(0, a.t)
    deviance = _deviance(a, x / a, distance)
    front = exp(gamma.log_peak(a) - deviance)
    is_central, is_positive = (a >= _LARGE_GAMMA) & (deviance * 2 <= a), (a > 0) & (x > 0)
    is_above, converges = distance >= 1, is_positive & (front > 0) & ~is_central
    by_series, by_fraction = converges & ~is_above, converges & is_above

    def series() -> V:
        return front * _series(bits, by_series, k.value(1, a.t), lambda n: x / (a + (n - 1)))

    def fraction() -> V:
        first = distance + 1
        return (
            front * a / _continued_fraction(bits, by_fraction, first, lambda n: (n * (a - n), first + 2 * n))
        )

    def central() -> V:
        sign = k.select(is_above, k.value(1, a.t), -1)
        root = k.intrinsic("copysign", k.intrinsic("sqrt", deviance), distance)
        rest = front * _temme_sum(bits, a, root * k.intrinsic("sqrt", 2 / a))
        return k.fma(sign, rest, apply("erfc", sign * root) * 0.5)

    def beyond_small() -> V:
        rest = _series(bits, is_small, -x, lambda n: -x / n, lambda n: a / (a + n))
        return _beyond_power(a * log(x) - gamma.small_lgamma1p(a), rest)

    tail = where(is_central, central, where(by_fraction, fraction, where(by_series, series, zero)))
    value = k.select(is_above ^ is_upper, 1 - tail, tail)
    if is_upper is not False:
        is_small = is_positive & (a < _SMALL_GAMMA) & ~is_above & is_upper
        value = where(is_small, beyond_small, value)
    is_none, is_all = x.eq(0) | a.eq(math.inf), a.eq(0) | x.eq(math.inf)
    is_zero = k.select(is_upper, is_all, is_none)
    return _with_limits(value, is_zero, is_none | is_all, (a >= 0) & (x >= 0) & ~(is_none & is_all))


def lower_gamma(bits: int, a: V, x: V) -> V:
    return _gamma_tail(bits, a, x, False)


def upper_gamma(bits: int, a: V, x: V) -> V:
    return _gamma_tail(bits, a, x, True)


def gamma_by_shape(bits: int, a: V, x: V) -> V:
    """As in eager mode, this derivative is a difference of the smaller tail."""
    k, (size, weights) = a.k, _DIFFERENCES[bits]
    step, is_upper = k.select(a < 1, a, k.intrinsic("sqrt", a)) * size, x >= a * exp(-math.log(2) / a)
    total, difference = k.slot(0, a.t), k.slot(0, a.t)
    with k.loop(0, len(weights)) as i:
        difference.set(0)
        with k.loop(0, 2) as side:
            offset = k.value((i + 1) * (2 * side - 1)).to(a.t.scalar)
            difference.set(_gamma_tail(64, k.fma(step, offset, a), x, is_upper) - difference.get())
        total.set(k.fma(difference.get(), k.vector(weights, a.t.scalar).lane(i), total.get()))
    return k.select(is_upper, 0 - total.get(), total.get()) / step


def _beta_fraction(bits: int, wanted: V, a: V, b: V, x: V, y: V, gap: V) -> V:
    """This is the fraction of Didonato and Morris (1992), in which nothing cancels if one shape is huge."""

    def terms(n: V) -> tuple[V, V]:
        lower, inverse = a + (n - 1), 1 / (a + (2 * n - 1))
        shared = n * inverse * ((b - n) * x)
        rest = (a + n) / (a + (2 * n + 1)) * (gap + 1 + n * (1 + y))
        return lower * inverse * ((lower + b) * x) * shared, n + shared + rest

    return _continued_fraction(bits, wanted, a / (a + 1) * (gap + 1), terms)


def _central_beta(a: V, b: V, gap: V, deviation: V) -> V:
    """This is the saddlepoint approximation of Lugannani and Rice (1980), expanded about the mean."""
    k, u, total = a.k, -gap / deviation, a + b

    def side(weight: V, excess: V) -> V:
        return weight * weight * horner(excess, [2 / n for n in range(3, 8)])

    skew = (side(a / total, -gap / b) - side(b / total, gap / a)) / deviation
    stretch = k.intrinsic("sqrt", k.fma(u, skew, 1))
    root = u * stretch * math.sqrt(0.5)
    density = exp(-root * root) * (1 / math.sqrt(2 * math.pi))
    return apply("erfc", -root) * 0.5 - density * skew / k.fma(stretch, stretch, stretch)


def beta(bits: int, a: V, b: V, x: V) -> V:
    k, y, total = a.k, 1 - x, a + b
    is_valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & (total > 0) & ((a < math.inf) | (b < math.inf))
    is_inside = (a > 0) & (b > 0) & (x > 0) & (x < 1) & (total < math.inf)
    # How far `x` is below the mean, times the total.
    gap = k.select(x < 0.5, k.fma(-total, x, a), k.fma(total, y, -b))
    deviance = _deviance(a, x * (total / a), -gap) + _deviance(b, y * (total / b), gap)
    front = exp(gamma.log_peak(a) + gamma.log_peak(b) - gamma.log_peak(total) - deviance)
    deviation = k.intrinsic("sqrt", a * (b / total))
    is_large = is_inside & (a >= _LARGE_BETA[bits]) & (b >= _LARGE_BETA[bits])
    is_central, is_above = is_large & (magnitude(gap) < deviation * _DEVIATIONS), gap < x - y
    # The upper tail is the lower one of the mirrored distribution.
    p, q, z, w = (k.select(is_above, second, first) for first, second in ((a, b), (b, a), (x, y), (y, x)))
    is_small = is_inside & is_above & (b < _SMALL_BETA)
    converges = is_inside & (front > 0) & ~is_central & ~is_small
    fraction = _beta_fraction(bits, converges, p, q, z, w, k.select(is_above, -gap, gap))
    tail = k.select(converges, front * (q / total) * (p / fraction), 0)

    def beyond_small() -> V:
        rest = _series(bits, is_small, (1 - a) * y, lambda n: (n - a) * y / n, lambda n: b / (b + n))
        return _beyond_power(b * log1p(-x) + gamma.lgamma_rise(a, b) - gamma.small_lgamma1p(b), rest)

    value = where(is_small, beyond_small, k.select(is_above, 1 - tail, tail))
    value = where(is_central, lambda: _central_beta(a, b, gap, deviation), value, rare=True)
    is_zero = x.eq(0) | ((b.eq(0) | a.eq(math.inf)) & (x < 1))
    return _with_limits(value, is_zero, x.eq(1) | a.eq(0) | b.eq(math.inf), is_valid)
