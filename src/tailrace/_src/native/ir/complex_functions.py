"""Quotients, powers, roots, exponentials and trigonometry of complex numbers, in real arithmetic.

Branch cuts, zeros, infinities and NaN give what NumPy gives, which but for powers is Annex G of C99.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, make

# NumPy multiplies out the whole powers below this.
_MULTIPLIED = 100
# By the size of a part: up to here exp(2 * x) is finite, and from here on exp(-x / 2) is lost beside 1.
_FAR = {4: 40.0, 8: 350.0}


def _operator(name: str, is_test: bool = False, swapped: bool = False) -> Callable[[Part, Any], Part]:
    def method(x: Part, y: Any) -> Part:
        args = (x.like(y).expr, x.expr) if swapped else (x.expr, x.like(y).expr)
        return Part(make(name, dtypes.bool_ if is_test else x.expr.dtype, *args))

    return method


class Part:
    """A real expression, or a condition, with Python's operators."""

    def __init__(self, expr: Expr) -> None:
        self.expr, self.size = expr, expr.dtype.size

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __lt__, __gt__ = _operator("less", is_test=True), _operator("less", is_test=True, swapped=True)
    eq, ne = _operator("equal", is_test=True), _operator("not_equal", is_test=True)

    def __neg__(self) -> Part:
        return self.apply("negative")

    def __abs__(self) -> Part:
        return self.apply("absolute")

    def __invert__(self) -> Part:
        return self.apply("invert")

    def like(self, x: Any) -> Part:
        """Return `x`, or a Python number as a constant of this dtype."""
        dtype = self.expr.dtype
        return x if isinstance(x, Part) else Part(ex.constant(np.asarray(x, dtype.numpy).item(), dtype))

    def apply(self, name: str, *others: Any) -> Part:
        return Part(make(name, self.expr.dtype, self.expr, *(self.like(x).expr for x in others)))


Pair: TypeAlias = tuple[Part, Part]


def _select(condition: Part, x: Any, y: Any) -> Part:
    typed = x if isinstance(x, Part) else y
    return Part(ex.select(condition.expr, typed.like(x).expr, typed.like(y).expr))


def _either(condition: Part, z: tuple[Any, Any], w: Pair) -> Pair:
    return _select(condition, z[0], w[0]), _select(condition, z[1], w[1])


def _is_infinite(x: Part) -> Part:
    return abs(x).eq(math.inf)


def _is_finite(x: Part) -> Part:
    return abs(x) < math.inf


def _signed(size: Part, sign: Part) -> Part:
    """Return `size`, which is not negative, with the sign bit of `sign`."""
    bits = Part(make("bitcast", dtypes.int32 if sign.size == 4 else dtypes.int64, sign.expr))
    return _select(bits < 0, -size, size)


def _times(x: Part, y: Part) -> Part:
    """Multiply, where zero times infinity or NaN is zero."""
    product = x * y
    return _select((x.eq(0) | y.eq(0)) & product.ne(product), 0, product)


def _extremes(a: Part, b: Part) -> Pair:
    """Return whether a number is close to overflowing, and whether it is close to being subnormal."""
    total, limits = abs(a) + abs(b), np.finfo(a.expr.dtype.numpy)
    return total > float(limits.max) / 4, total < float(limits.tiny) / float(limits.eps)


def _is_large(a: Part, b: Part) -> Part:
    """Return whether 1 is lost beside a number."""
    bound = 1 / float(np.finfo(a.expr.dtype.numpy).eps)
    return (abs(a) > bound) | (abs(b) > bound)


def _sqrt(a: Part, b: Part) -> Pair:
    # A power of two keeps the sum from overflowing, and the digits of subnormal numbers.
    (huge, tiny), one = _extremes(a, b), a.like(1)
    scale = _select(huge, 1 / 4, _select(tiny, 2.0**60, one))
    back = _select(huge, 2, _select(tiny, 2.0**-30, one))
    x, y = abs(a) * scale, b * scale
    larger = ((x + x.apply("hypot", y)) * 0.5).apply("sqrt") * back
    smaller = abs(b) / _select(larger.eq(0), 1, larger * 2)
    real, imag = _either(a < 0, (smaller, larger), (larger, smaller))
    real, imag = _either(_is_infinite(b), (math.inf, math.inf), (real, imag))
    return real, _signed(imag, b)


def _exp(a: Part, b: Part) -> Pair:
    # The size may overflow where its products with the cosine and the sine do not.
    far = a > 2 * _FAR[a.size]
    size = _select(far, a * 0.25, a).apply("exp")
    rest = _select(far, size, 1)
    real, imag = (b.apply(name) * size * rest * rest * rest for name in ("cos", "sin"))
    no_angle = _is_infinite(a) & ~_is_finite(b)
    return _select(no_angle, size, real), _select(b.eq(0), b, _select(no_angle & (a < 0), 0, imag))


def _expm1(a: Part, b: Part) -> Pair:
    half = (b * 0.5).apply("sin")
    return a.apply("expm1") * b.apply("cos") - 2 * half * half, a.apply("exp") * b.apply("sin")


def _log_of_size(a: Part, b: Part) -> Part:
    huge, tiny = _extremes(a, b)
    scale = _select(huge, 1 / 4, _select(tiny, 2.0**60, a.like(1)))
    back = _select(huge, math.log(4), _select(tiny, -60 * math.log(2), a.like(0)))
    size = (a * scale).apply("hypot", b * scale)
    # Near the unit circle, the rounding of the size may be all of its logarithm.
    larger, smaller = abs(a).apply("maximum", abs(b)), abs(a).apply("minimum", abs(b))
    lost = ((larger - size) * (larger + size) + smaller * smaller) * 0.5
    return size.apply("log") + _select(abs(size - 1) < 0.125, lost, back)


def _log(a: Part, b: Part) -> Pair:
    return _log_of_size(a, b), b.apply("atan2", a)


def _log1p(a: Part, b: Part) -> Pair:
    return (a + 1).apply("hypot", b).apply("log"), b.apply("atan2", a + 1)


def _hyperbolic(a: Part) -> tuple[Part, Part, Part]:
    """Return sinh(a) and cosh(a), both divided by the cube of the third result so that they are finite."""
    far = abs(a) > _FAR[a.size]
    less_one = _select(far, abs(a) * 0.25, abs(a)).apply("minimum", 2 * _FAR[a.size]).apply("expm1")
    grown = less_one + 1
    shrunk = 1 / grown
    return _signed((less_one + less_one * shrunk) * 0.5, a), (grown + shrunk) * 0.5, _select(far, grown, 1)


def _turned(a: Part, b: Part, by_cosine: Part, by_sine: Part, rest: Part) -> Pair:
    real, imag = _times(by_cosine, b.apply("cos")), _times(by_sine, b.apply("sin"))
    real, imag = (_select(x.eq(0), x, x * rest * rest * rest) for x in (real, imag))
    return _select(_is_infinite(a) & ~_is_finite(b), math.inf, real), imag


def _sinh(a: Part, b: Part) -> Pair:
    sinh, cosh, rest = _hyperbolic(a)
    return _turned(a, b, sinh, cosh, rest)


def _cosh(a: Part, b: Part) -> Pair:
    sinh, cosh, rest = _hyperbolic(a)
    return _turned(a, b, cosh, sinh, rest)


def _tanh(a: Part, b: Part) -> Pair:
    (sinh, cosh, rest), sine, cosine = _hyperbolic(a), b.apply("sin"), b.apply("cos")
    norm, cube = sinh * sinh + cosine * cosine, rest * rest * rest
    is_one = (rest > 1) & (_is_finite(b) | _is_infinite(a))
    real = _select(is_one, _signed(a.like(1), a), _select(a.eq(0), a, sinh * cosh / norm))
    imag = sine * cosine / norm / (cube * cube)
    return real, _select(b.eq(0), b, _select(_is_infinite(a) & ~_is_finite(b), 0, imag))


def _inverse_sines(a: Part, b: Part) -> tuple[Part, Part, Part]:
    """Return the real parts of asin and acos, and the imaginary part of asin, by Kahan's formulas (1987)."""
    (p, q), (r, s), large = _sqrt(1 - a, -b), _sqrt(1 + a, b), _is_large(a, b)
    asin = a.apply("atan2", _select(large, abs(b), p * r - q * s))
    rise, run = _either(large, (abs(b), a), (p, r))
    acos = rise.apply("atan2", run) * _select(large, 1, a.like(2))
    height = _select(large, _log_of_size(a, b) + math.log(2), abs(p * s - q * r).apply("asinh"))
    return _select(a.eq(0), a, asin), _select(a.eq(0), math.pi / 2, acos), _signed(height, b)


def _asin(a: Part, b: Part) -> Pair:
    real, _, imag = _inverse_sines(a, b)
    return real, imag


def _acos(a: Part, b: Part) -> Pair:
    _, real, imag = _inverse_sines(a, b)
    return real, -imag


def _acosh(a: Part, b: Part) -> Pair:
    _, imag, real = _inverse_sines(a, b)
    return abs(real), _signed(imag, b)


def _atanh(a: Part, b: Part) -> Pair:
    x, size = abs(a), (a * 0.5).apply("hypot", b * 0.5)
    real = (4 * x / ((1 - x) * (1 - x) + b * b)).apply("log1p") * 0.25
    # Next to the pole, the square of `b` may underflow.
    at_pole = x.eq(1) & (1 + abs(b)).eq(1)
    real = _select(at_pole, (math.log(2) - abs(b).apply("log")) * 0.5, real)
    imag = (2 * b).apply("atan2", (1 - x) * (1 + x) - b * b) * 0.5
    far = _select(_is_infinite(size), 0, x / size * 0.25 / size), _signed(b.like(math.pi / 2), b)
    real, imag = _either(_is_large(a, b) & size.eq(size), far, (real, imag))
    return _select(a.eq(0), a, _signed(real, a)), _select(b.ne(b), b, imag)


def _rotated(odd: Callable[[Part, Part], Pair]) -> Callable[[Part, Part], Pair]:
    """Turn an odd function f(z) into f(iz) / i, which only swaps the parts."""

    def function(a: Part, b: Part) -> Pair:
        imag, real = odd(b, a)
        return real, imag

    return function


def _product(z: Pair, w: Pair) -> Pair:
    (a, b), (c, d) = z, w
    return a * c - b * d, a * d + b * c


def _product_of_infinities(z: Pair, w: Pair) -> Pair:
    """Multiply as C does: an infinite factor gives an infinite product, and not two NaNs."""

    def direction(a: Part, b: Part) -> Pair:
        infinite = _is_infinite(a) | _is_infinite(b)
        real, imag = (
            _select(_is_infinite(x), x.apply("sign"), _select(infinite | x.ne(x), 0, x)) for x in (a, b)
        )
        return real, imag

    real, imag = _product(z, w)
    x, y = _product(direction(*z), direction(*w))
    infinite = _is_infinite(z[0]) | _is_infinite(z[1]) | _is_infinite(w[0]) | _is_infinite(w[1])
    return _either(infinite & real.ne(real) & imag.ne(imag), (x * math.inf, y * math.inf), (real, imag))


def _divide(a: Part, b: Part, c: Part, d: Part) -> Pair:
    """Smith's method, which squares neither part of the divisor."""
    upright = abs(c) < abs(d)
    larger, smaller = _either(upright, (d, c), (c, d))
    ratio, is_zero = smaller / larger, c.eq(0) & d.eq(0)
    scale = 1 / _select(is_zero, 0, larger + smaller * ratio)
    p, q = _either(upright, (ratio, 1), (a.like(1), ratio))
    real, imag = _either(is_zero, (a, b), (a * p + b * q, b * p - a * q))
    return real * scale, imag * scale


def _reciprocal(a: Part, b: Part) -> Pair:
    upright = abs(a) < abs(b)
    larger, smaller = _either(upright, (b, a), (a, b))
    ratio = smaller / larger
    scale = 1 / (larger + smaller * ratio)
    real, imag = _either(upright, ((ratio + 0) * scale, -scale), (scale, (0 - ratio) * scale))
    return _select(a.eq(0) & b.eq(0), math.inf, real), imag


def _fixed_power(z: Pair, n: int) -> Pair:
    """Multiply in NumPy's order, which decides where infinities turn into NaN."""
    if 1 <= n <= 3:
        return z if n == 1 else _product(z, _fixed_power(z, n - 1))
    result = z[0].like(1), z[0].like(0)
    for bit in range(abs(n).bit_length()):
        if abs(n) >> bit & 1:
            result = _product(result, z)
        z = _product(z, z)
    return _reciprocal(*result) if n < 0 else result


def _whole_power(z: Pair, n: Part) -> Pair:
    """The same for an exponent that is only known when the code runs."""
    result, square, rest = (n.like(1), n.like(0)), z, abs(n)
    for _ in range(_MULTIPLIED.bit_length()):
        half = (rest * 0.5).apply("floor")
        result = _either(rest > half * 2, _product(result, square), result)
        square, rest = _product(square, square), half
    for small in (1, 2, 3):
        result = _either(n.eq(small), _fixed_power(z, small), result)
    return _either(n < 0, _reciprocal(*result), result)


def _power(a: Part, b: Part, c: Part, d: Part) -> Pair:
    z, is_known = (a, b), c.expr.op == d.expr.op == "constant"
    if is_known and d.expr.number == 0 and c.expr.number in range(1 - _MULTIPLIED, _MULTIPLIED):
        result = _fixed_power(z, int(c.expr.number))
    else:
        result = _exp(*_product_of_infinities((c, d), _log(a, b)))
    if not is_known:
        is_whole = d.eq(0) & c.eq(c.apply("floor")) & (abs(c) < _MULTIPLIED)
        result = _either(is_whole, _whole_power(z, c), result)
    of_zero = _select(c > 0, 0, c.like(math.nan))
    return _either(a.eq(0) & b.eq(0) & (c.ne(0) | d.ne(0)), (of_zero, of_zero), result)


# By the name of the primitive. Each takes the real and the imaginary part of each operand.
FUNCTIONS: dict[str, Callable[..., Pair]] = {
    "divide": _divide,
    "power": _power,
    "sqrt": _sqrt,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _rotated(_sinh),
    "cos": lambda a, b: _cosh(-b, a),
    "tan": _rotated(_tanh),
    "asin": _asin,
    "acos": _acos,
    "atan": _rotated(_atanh),
    "asinh": _rotated(_asin),
    "acosh": _acosh,
    "atanh": _atanh,
}
