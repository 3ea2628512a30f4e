"""Transcendental functions as inline vector code, with the same bits for any number of lanes.

Bounds on the error, in units of the last place. They are measured, not proved:

    function  float32  float64
    exp       2.5      1.5
    expm1     2        2.5
    sinh      2        2
    cosh      2        2
    tanh      4        4
    asinh     4        4
    acosh     4        4
    atanh     4        4
    log       1.5      2
    log1p     3        3
    erf       3.5      1.5
    erfc      4        3.5
    sin       3        2
    cos       3        2
    tan       4        3.5
    asin      2.5      2.5
    acos      1.5      1.5
    atan      2.5      2
    atan2     2.5      2.5
    power     1        1.5
    hypot     1.5      1.5

Infinities, NaN and the sign of zero are as in C. The C library computes sin, cos and tan past 2**17 (float32)
or 2**40 (float64). Without fused multiply-add it computes all of those three, erfc and the float64 power.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tailrace._src.native.codegen.math import coefficients as c
from tailrace._src.native.codegen.math import lanewise, trigonometry
from tailrace._src.native.codegen.math.floats import (
    BIAS,
    at_least,
    at_most,
    horner,
    magnitude,
    nearest,
    polynomial,
    power_of_two,
    scaled,
    split,
    with_sign,
)
from tailrace._src.native.jit.builder import F32, F64, V
from tailrace._src.native.jit.target import has

_LN2 = math.log(2)
# The first part is short, so that its product with any exponent is exact.
_LN2_PARTS = {
    32: (0.693145751953125, 1.4286068203094173e-06),
    64: (0.693147180559663, 2.8235290563031577e-13),
}
# Far enough out to overflow and to give zero. Subnormal results are slow on some processors.
_EXP_LIMIT = {32: 160, 64: 1400}
# From here up, adding 1 changes no float. The square is still finite.
_HUGE = 2.0**60


def function(name: str, bits: int) -> Callable[..., V] | None:
    """Return the inline version of a function for floats of this width, if the processor can run one."""
    exact_products = name in ("sin", "cos", "tan", "erfc") or (name, bits) == ("power", 64)
    return None if exact_products and not has("fma") else _FUNCTIONS.get(name)


def apply(name: str, *args: V) -> V:
    """Apply the inline version of a function, or else the C library's."""
    inline = function(name, args[0].t.bits)
    return inline(*args) if inline else lanewise.libm("pow" if name == "power" else name, *args)


def _reduced(x: V, offset: int) -> tuple[V, V, V]:
    """Write `x` as `r + n * log(2)`. Return `r`, and `n` as `nearest` does."""
    high, low = _LN2_PARTS[x.t.bits]
    n, whole = nearest(x, 1 / _LN2, offset)
    return x.k.fma(n, -low, x.k.fma(n, -high, x)), n, whole


def _small_expm1(r: V) -> V:
    return r.k.fma(r * polynomial(r, c.EXPM1[r.t.bits]), r, r)


def _small_exp(r: V) -> V:
    return horner(r, [1, 1, polynomial(r, c.EXPM1[r.t.bits])])


def exp(x: V) -> V:
    bits = x.t.bits
    r, n, whole = _reduced(at_most(at_least(x, -_EXP_LIMIT[bits]), _EXP_LIMIT[bits]), 2 * BIAS[bits])
    return scaled(horner(r, [1, *c.EXP[32]]) if bits == 32 else _small_exp(r), n, whole)


def expm1(x: V) -> V:
    k, bits = x.k, x.t.bits
    # Half of 2**n is finite wherever the result is.
    r, _, whole = _reduced(at_most(at_least(x, -40), 89 if bits == 32 else 710), BIAS[bits] - 1)
    half = power_of_two(whole)
    return k.select(magnitude(x) < 2.0**-60, x, k.fma(_small_expm1(r), half, half - 0.5) * 2)


def _half_exp(size: V) -> V:
    bits = size.t.bits
    r, n, whole = _reduced(at_most(size, _EXP_LIMIT[bits]), 2 * BIAS[bits] - 1)
    return scaled(_small_exp(r), n - 1, whole)


def cosh(x: V) -> V:
    half = _half_exp(magnitude(x))
    return half + 0.25 / half


def sinh(x: V) -> V:
    k, size = x.k, magnitude(x)
    half, square = _half_exp(size), x * x
    small = k.fma(size * square, horner(square, c.SINH[x.t.bits]), size)
    return with_sign(k.select(size < 1, small, half - 0.25 / half), x)


def tanh(x: V) -> V:
    k, bits = x.k, x.t.bits
    size = at_most(magnitude(x), 20)
    # With exp(2 x) = s exp(2 r) and a = r / (1 - exp(-2 r)), tanh(x) = top / (top + 2 (a - r)).
    # Nothing cancels near zero, and errors in `top` fade as the result nears 1.
    n, whole = nearest(size, 2 / _LN2, BIAS[bits])
    r, s = k.fma(n, -_LN2 / 2, size), power_of_two(whole)
    a = horner(r * r, [k.fma(r, 0.5, 0.5), *c.COTH[bits]])
    top = k.fma(s - 1, a, r)
    return with_sign(top / k.fma(a - r, 2, top), x)


def _small_log1p(f: V, table: dict[int, list[float]] = c.ATANH) -> V:
    k = f.k
    if f.t.bits == 32:
        return k.fma(f * horner(f, c.LOG[32]), f, f)
    # log1p(f) is 2 atanh(s), and 2 s is f - s f.
    s = f / (f + 2)
    square = s * s
    return k.fma(-s, k.fma(-square, horner(square, table[64]), f), f)


def log(x: V) -> V:
    m, e = split(x)
    return x.k.fma(e, _LN2, _small_log1p(m - 1))


def log1p(x: V) -> V:
    k = x.k
    m, e = split(x + 1)
    # Where rounding 1 + x would matter, x itself is in the polynomial's range.
    near = (x > -0.25) & (x < 0.5)
    small = _small_log1p(k.select(near, x, m - 1))
    return k.select(near, small, k.fma(e, _LN2, small))


def _log_of_sum(size: V, excess: V) -> V:
    """Return `log1p(excess)`, where `1 + excess` nears `2 * size` and may overflow on the way."""
    k, huge = size.k, size > _HUGE
    return log1p(k.select(huge, size, excess)) + k.select(huge, k.value(_LN2, size.t), 0)


def asinh(x: V) -> V:
    k, size = x.k, magnitude(x)
    excess = k.fma(size, size / (1 + k.intrinsic("sqrt", k.fma(x, x, 1))), size)
    return with_sign(_log_of_sum(size, excess), x)


def acosh(x: V) -> V:
    k = x.k
    above = k.select(x < 1, math.nan, x - 1)
    return _log_of_sum(x, above + k.intrinsic("sqrt", k.fma(above, above, above + above)))


def atanh(x: V) -> V:
    size = magnitude(x)
    return with_sign(log1p((size + size) / (1 - size)) * 0.5, x)


def erf(x: V) -> V:
    k = x.k
    if x.t.bits == 64:
        size = at_most(magnitude(x), 6)
        small = k.fma(size, polynomial(size * size, c.SMALL_ERF[64]), size)
        return with_sign(k.select(size < 1, small, 1 - _tail(size)), x)
    # The form of the quotient hides the error of the polynomial as the result nears 1.
    x = at_most(at_least(x, -4.5), 4.5)
    top = k.fma(x, horner(x * x, c.ERF[32]), x)
    return top / k.intrinsic("sqrt", k.fma(top, top, 1))


def erfc(x: V) -> V:
    tail = _tail(at_most(magnitude(x), 12 if x.t.bits == 32 else 30))
    return x.k.select(x < 0, 2 - tail, tail)


def _tail(size: V) -> V:
    k, bits = size.k, size.t.bits
    t = (size + size) / (size + 3)
    top, inverse = k.fma(t, polynomial(t - 1, c.ERFC[bits]), 1), 1 / k.fma(size, 2, 1)
    # One correction by the remainder makes up for the rounding of 1 + 2 x.
    factor = top * inverse
    factor = k.fma(k.fma(factor * -2, size, top - factor), inverse, factor)
    # The square is not rounded on its way into exp(-x^2).
    high, low = _LN2_PARTS[bits]
    n, whole = nearest(size * size, -1 / _LN2, 2 * BIAS[bits])
    r = k.fma(n, -low, k.fma(-size, size, n * -high))
    return scaled(k.fma(factor, _small_expm1(r), factor), n, whole)


def power(x: V, y: V) -> V:
    k = x.k
    size = (_power32 if x.t.bits == 32 else _power64)(magnitude(x), y)
    is_whole, half = k.intrinsic("floor", y).eq(y), y * 0.5
    result = k.select(is_whole & k.intrinsic("floor", half).ne(half), with_sign(size, x), size)
    result = k.select(~is_whole & (x < 0) & (x > -math.inf), math.nan, result)
    return k.select(y.eq(0) | x.eq(1) | (x.eq(-1) & magnitude(y).eq(math.inf)), 1, result)


def _power32(x: V, y: V) -> V:
    """The exponent multiplies the error of the logarithm, so that is computed in float64."""
    k = x.k
    m, e = split(x)
    exponent = k.fma(e.to(F64), _LN2, _small_log1p((m - 1).to(F64), c.POWER_LOG)) * y.to(F64)
    exponent = at_most(at_least(exponent, -200), 200)
    n, whole = nearest(exponent, 1 / _LN2, BIAS[64])
    return (horner(k.fma(n, -_LN2, exponent), [1, *c.POWER_EXP[64]]) * power_of_two(whole)).to(F32)


def _exact_sum(large: V, small: V) -> tuple[V, V]:
    total = large + small
    return total, small - (total - large)


def _exact_product(a: V, b: V | float) -> tuple[V, V]:
    product = a * b
    return product, a.k.fma(a, b, -product)


def _long_log(x: V) -> tuple[V, V]:
    """Return two floats whose sum is the logarithm to about 63 bits."""
    k = x.k
    m, e = split(x)
    f = m - 1
    inverse = 1 / (f + 2)
    s = f * inverse
    s_low = k.fma(-s, f, k.fma(s, -2, f)) * inverse
    square, square_low = _exact_product(s, s)
    cube, cube_low = _exact_product(square, s)
    term, term_low = _exact_product(cube, 2 / 3)
    # 2/3 is rounded too. The slope of 2 atanh(s) carries the rest of s.
    low = k.fma(k.fma(square_low, s, cube_low), 2 / 3, k.fma(cube, 2.0**-53 / 3, term_low))
    low = k.fma(s_low, horner(square, [2, 2, 2]), low)
    low = k.fma(cube * square, horner(square, c.LONG_ATANH[64]), low)
    high, rest = _exact_sum(s + s, term)
    high, low = _exact_sum(high, low + rest)
    high, rest = _exact_sum(e * _LN2_PARTS[64][0], high)
    return high, k.fma(e, _LN2_PARTS[64][1], low + rest)


def _power64(x: V, y: V) -> V:
    k = x.k
    high, low = _long_log(x)
    exponent, rest = _exact_product(high, y)
    rest = k.select(magnitude(exponent) < _EXP_LIMIT[64], k.fma(low, y, rest), 0)
    exponent = at_most(at_least(exponent, -_EXP_LIMIT[64]), _EXP_LIMIT[64])
    n, whole = nearest(exponent, 1 / _LN2, 2 * BIAS[64])
    r, r_low = _exact_sum(k.fma(n, -_LN2_PARTS[64][0], exponent), k.fma(n, -_LN2_PARTS[64][1], rest))
    # Only the last addition rounds by much, so a power that is a float comes out exactly.
    first, low = _exact_sum(k.value(1, r.t), r)
    return scaled(first + k.fma(r * r, polynomial(r, c.EXPM1[64]), k.fma(r_low, first, low)), n, whole)


def hypot(x: V, y: V) -> V:
    k, a, b = x.k, magnitude(x), magnitude(y)
    # A power of two keeps the squares in range, and changes no digits.
    edge, step = (2.0**50, 2.0**90) if x.t.bits == 32 else (2.0**450, 2.0**700)
    total, one = a + b, k.value(1, x.t)
    scale = k.select(total > edge, 1 / step, k.select(total < 1 / edge, step, one))
    back = k.select(total > edge, step, k.select(total < 1 / edge, 1 / step, one))
    x, y = a * scale, b * scale
    size = k.intrinsic("sqrt", k.fma(x, x, y * y)) * back
    return k.select(a.eq(math.inf) | b.eq(math.inf), math.inf, size)


_FUNCTIONS: dict[str, Callable[..., V]] = {
    **{f.__name__: f for f in (exp, expm1, sinh, cosh, tanh, asinh, acosh, atanh, log, log1p, erf, erfc)},
    **{name: getattr(trigonometry, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    "power": power,
    "hypot": hypot,
}
