"""Hurwitz's zeta function and the polygamma functions, as vector code. special.py states their accuracy.

Each takes the width of its result, and float64 operands. The first terms of the sum are added one by one, and
the formula of Euler and Maclaurin gives the rest.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tailrace._src.native.codegen.math import gamma, lanewise
from tailrace._src.native.codegen.math import special_coefficients as c
from tailrace._src.native.codegen.math.floats import NEGLIGIBLE, repeat, where
from tailrace._src.native.codegen.math.vecmath import apply, exp, log
from tailrace._src.native.jit.builder import V

# With twelve Bernoulli numbers, the formula holds for bases from this many times `s + 12`.
_REACH = {32: 0.38, 64: 0.7}
# The factorial of this is not finite, so a higher order only decides the sign.
_HIGHEST_ORDER = 171


def _positive_zeta(bits: int, power: Callable[[V, V], V], s: V, q: V) -> V:
    """`power(base, n)` is `base ** -n`."""
    k, zero, order = q.k, q.k.value(0, q.t), s - 1
    reach = (s + len(c.BERNOULLI[64])) * _REACH[bits]

    # A head is a term times its base. It underflows only if the whole rest of the sum does.
    def step(before: V, head: V, count: V, total: V) -> list[V]:
        total, base = total + head / before, q + count
        head = power(base, order)
        matters = (head > total * base * NEGLIGIBLE[bits]) & (head < math.inf)
        return [matters & (base <= reach), base, head, count + 1, total]

    base, head, _, total = repeat(step, (q > 0) & (s > 1), q, zero, zero, zero)
    inverse = 1 / base
    ratio, terms = s * inverse, k.value(c.BERNOULLI[64][-1], q.t)
    for j, number in reversed(list(enumerate(c.BERNOULLI[64][:-1]))):
        terms = k.fma(terms, k.fma(inverse, 2 * j + 1, ratio) * k.fma(inverse, 2 * j + 2, ratio), number)
    # The terms of a large `s` fade before the formula holds.
    rest = k.select(base > reach, k.fma(terms, ratio, 0.5), 1)
    return k.fma(head, k.fma(rest, inverse, 1 / order), total)


def _zeta(bits: int, power: Callable[[V, V], V], s: V, q: V) -> V:
    k, below = q.k, q.k.intrinsic("floor", q)

    def positive(start: V) -> V:
        return lanewise.outlined(lambda *operands: _positive_zeta(bits, power, *operands), s, start)

    def reflected() -> V:
        # The negative terms are those of one sum that are not in another.
        sign = k.select(_is_whole(s * 0.5), k.value(1, s.t), -1)
        total = k.fma(sign, positive(below + 1 - q), value) - sign * positive(1 - q)
        return k.select(_is_whole(s), total, math.nan)

    value = positive(k.select(q < 0, q - below, q))
    is_pole = s.eq(1) | ((q <= 0) & q.eq(below))
    return k.select(s < 1, math.nan, k.select(is_pole, math.inf, where(q < 0, reflected, value)))


def _is_whole(x: V) -> V:
    return x.k.intrinsic("floor", x).eq(x)


def zeta(bits: int, s: V, q: V) -> V:
    def power(base: V, n: V) -> V:
        return exp(-n * log(base)) if bits == 32 else apply("power", base, -n)

    return _zeta(bits, power, s, q)


def _whole_power(base: V, n: V) -> V:
    k = base.k

    def step(rest: V, square: V, product: V) -> list[V]:
        half = k.intrinsic("floor", rest * 0.5)
        return [half > 0, half, square * square, product * k.select(rest > half * 2, square, 1)]

    return repeat(step, n > 0, n, 1 / base, k.value(1, n.t))[-1]


def polygamma(bits: int, order: V, x: V) -> V:
    k, is_valid = x.k, (order >= 0) & _is_whole(order)
    highest = _is_whole(order * 0.5).to(order.t.scalar) + _HIGHEST_ORDER
    n = k.select(is_valid, k.select(order > highest, highest, order), 0)
    _, factorial = repeat(lambda m, product: [m > 2, m - 1, product * -m], n > 1, n, k.value(1, n.t))
    value = factorial * _zeta(bits, _whole_power, n + 1, x)
    return k.select(is_valid, where(order.eq(0), lambda: gamma.digamma(x), value), math.nan)
