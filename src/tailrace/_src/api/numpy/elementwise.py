"""Functions of single elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

from tailrace._src.api.array import creation
from tailrace._src.api.control.control_flow import while_loop
from tailrace._src.api.math import arithmetic, casts, elementary, logic
from tailrace._src.api.math.reductions import reduce_any
from tailrace._src.api.numpy.promotion import (
    asarray,
    counting,
    floating,
    promote,
    promote_floating,
    refuse,
    truths,
)
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew

Unary = Callable[[Any], Tensor]
Binary = Callable[[Any, Any], Tensor]
F = TypeVar("F", bound=Callable[..., Any])
_LOG_2 = math.log(2)


def _named(name: str, function: F) -> F:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's `{name}`, for tensors."
    return function


def _of_one(name: str, function: Unary, prepare: Unary = floating) -> Unary:
    return _named(name, lambda x: function(prepare(x)))


def _of_two(name: str, function: Binary, for_bools: Binary | None = None) -> Binary:
    def run(x1: Any, x2: Any) -> Tensor:
        x1, x2 = promote(x1, x2)
        if x1.dtype is not dtypes.bool_:
            return function(x1, x2)
        return (
            for_bools(x1, x2) if for_bools else function(ew.cast(x1, dtypes.int8), ew.cast(x2, dtypes.int8))
        )

    return _named(name, run)


def _of_floats(name: str, function: Binary) -> Binary:
    return _named(name, lambda x1, x2: function(*promote_floating(x1, x2)))


def _of_truths(name: str, function: Binary) -> Binary:
    return _named(name, lambda x1, x2: function(truths(x1), truths(x2)))


def _test(name: str, function: Unary, otherwise: bool) -> Unary:
    """Make a test that only floating-point numbers can answer differently."""

    def run(x: Any) -> Tensor:
        x = asarray(x)
        if x.dtype.is_complex:
            return (logic.logical_and if otherwise else logic.logical_or)(run(real(x)), run(imag(x)))
        if x.dtype.is_floating:
            return function(x)
        return (creation.ones_like if otherwise else creation.zeros_like)(x, dtypes.bool_)

    return _named(name, run)


def _floor_divide(x1: Tensor, x2: Tensor) -> Tensor:
    quotient = arithmetic.floordiv(x1, x2)
    # Infinity has no remainder, and so no whole quotient.
    return ew.select(logic.is_inf(x1) & (x2 != 0), math.nan, quotient) if x1.dtype.is_floating else quotient


arccos, arccosh = _of_one("arccos", elementary.acos), _of_one("arccosh", elementary.acosh)
arcsin, arcsinh = _of_one("arcsin", elementary.asin), _of_one("arcsinh", elementary.asinh)
arctan, arctanh = _of_one("arctan", elementary.atan), _of_one("arctanh", elementary.atanh)
cos, cosh = _of_one("cos", elementary.cos), _of_one("cosh", elementary.cosh)
sin, sinh = _of_one("sin", elementary.sin), _of_one("sinh", elementary.sinh)
tan, tanh = _of_one("tan", elementary.tan), _of_one("tanh", elementary.tanh)
exp, expm1 = _of_one("exp", elementary.exp), _of_one("expm1", elementary.expm1)
log, log1p = _of_one("log", elementary.log), _of_one("log1p", elementary.log1p)
ceil, floor = _of_one("ceil", elementary.ceil), _of_one("floor", elementary.floor)
sqrt, fabs = _of_one("sqrt", elementary.sqrt), _of_one("fabs", abs)
exp2 = _of_one("exp2", lambda x: 2**x)
log2 = _of_one("log2", lambda x: elementary.log(x) / _LOG_2)
log10 = _of_one("log10", lambda x: elementary.log(x) / math.log(10))
cbrt = _of_one("cbrt", lambda x: ew.select(x < 0, -1, creation.ones_like(x)) * abs(x) ** (1 / 3))
fix = _of_one("fix", lambda x: ew.select(x < 0, elementary.ceil(x), elementary.floor(x)))
deg2rad = _of_one("deg2rad", lambda x: x * (math.pi / 180))
rad2deg = _of_one("rad2deg", lambda x: x * (180 / math.pi))
reciprocal = _of_one("reciprocal", arithmetic.reciprocal, asarray)
absolute = _of_one("absolute", lambda x: x if x.dtype.kind in "bu" else abs(x), asarray)
negative, positive = _of_one("negative", ew.negative, asarray), _of_one("positive", ew.identity, asarray)
square, conjugate = _of_one("square", arithmetic.square, asarray), _of_one("conjugate", casts.conj, asarray)
bitwise_not, logical_not = (
    _of_one("bitwise_not", ew.invert, asarray),
    _of_one("logical_not", ew.invert, truths),
)
isreal = _of_one("isreal", lambda x: imag(x) == 0, counting)
iscomplex = _of_one("iscomplex", lambda x: imag(x) != 0, counting)

add, subtract = _of_two("add", ew.add.binary, logic.logical_or), _of_two("subtract", ew.subtract.binary)
multiply = _of_two("multiply", ew.multiply.binary, logic.logical_and)
divide = _of_two("divide", arithmetic.truediv, lambda x1, x2: floating(x1) / floating(x2))
floor_divide, mod = _of_two("floor_divide", _floor_divide), _of_two("mod", arithmetic.floormod)
power = _of_two("power", arithmetic.pow_)
maximum = _of_two("maximum", arithmetic.maximum, logic.logical_or)
minimum = _of_two("minimum", arithmetic.minimum, logic.logical_and)
arctan2 = _of_floats("arctan2", elementary.atan2)
nextafter = _of_floats("nextafter", arithmetic.nextafter)
equal, not_equal = _of_two("equal", logic.equal), _of_two("not_equal", logic.not_equal)
less, less_equal = _of_two("less", logic.less), _of_two("less_equal", logic.less_equal)
greater, greater_equal = _of_two("greater", logic.greater), _of_two("greater_equal", logic.greater_equal)
bitwise_and = _of_two("bitwise_and", logic.bitwise_and, logic.logical_and)
bitwise_or = _of_two("bitwise_or", logic.bitwise_or, logic.logical_or)
bitwise_xor = _of_two("bitwise_xor", logic.bitwise_xor, logic.logical_xor)
logical_and = _of_truths("logical_and", logic.logical_and)
logical_or = _of_truths("logical_or", logic.logical_or)
logical_xor = _of_truths("logical_xor", logic.logical_xor)

isfinite = _test("isfinite", logic.is_finite, True)
isinf, isnan = _test("isinf", logic.is_inf, False), _test("isnan", logic.is_nan, False)
isposinf = _test("isposinf", lambda x: x == math.inf, False)
isneginf = _test("isneginf", lambda x: x == -math.inf, False)


def divmod_(x1: Any, x2: Any) -> tuple[Tensor, Tensor]:
    """Return the quotient, rounded down, and the remainder."""
    return floor_divide(x1, x2), mod(x1, x2)


def sign(x: Any, out: None = None, where: None = None) -> Tensor:
    """Return -1, 0 or 1."""
    refuse(out=out, where=where)
    y = asarray(x)
    return ew.cast(y != 0, y.dtype) if y.dtype.kind == "u" else arithmetic.sign(y)


def signbit(x: Any) -> Tensor:
    """Whether the sign is negative, as that of -0.0 is."""
    return casts.bitcast(asarray(x, dtypes.float64), dtypes.int64) < 0


def real(val: Any) -> Tensor:
    """Return the real part."""
    return casts.real(asarray(val))


def imag(val: Any) -> Tensor:
    """Return the imaginary part."""
    return casts.imag(asarray(val))


def angle(z: Any, deg: bool = False) -> Tensor:
    """Return the argument of a complex number, in radians or degrees."""
    radians = casts.angle(floating(z))
    return rad2deg(radians) if deg else radians


def around(a: Any, decimals: int = 0) -> Tensor:
    """Round to a number of decimal places. Halves go to the even neighbour."""
    x = asarray(a)
    if x.dtype.is_complex:
        return casts.complex_(around(real(x), decimals), around(imag(x), decimals))
    if decimals >= 0 and not x.dtype.is_floating:
        return x
    wide, factor = floating(x), 10.0 ** abs(decimals)
    if decimals == 0:
        return ew.rint(x)
    return ew.cast(
        ew.rint(wide * factor) / factor if decimals > 0 else ew.rint(wide / factor) * factor, x.dtype
    )


def clip(a: Any, a_min: Any, a_max: Any) -> Tensor:
    """Keep values between two limits, of which one may be None. If they cross, the lower one wins."""
    if a_min is None and a_max is None:
        raise ValueError("Only one of `a_min` and `a_max` may be None.")
    if a_min is None or a_max is None:
        return minimum(a, a_max) if a_min is None else maximum(a, a_min)
    x, low, high = promote(a, a_min, a_max)
    return maximum(minimum(x, high), low)


def heaviside(x1: Any, x2: Any) -> Tensor:
    """Return 0 below zero, 1 above it, and `x2` at it."""
    x1, x2 = promote_floating(x1, x2)
    return ew.select(x1 == 0, x2, ew.select(isnan(x1), x1, ew.cast(x1 > 0, x1.dtype)))


def hypot(x1: Any, x2: Any) -> Tensor:
    """Return `sqrt(x1**2 + x2**2)`, without overflow in the squares."""
    x1, x2 = promote_floating(x1, x2)
    larger = ew.stop_gradient(ew.maximum(abs(x1), abs(x2)))
    scale = ew.select((larger > 0) & isfinite(larger), larger, 1)
    return scale * sqrt(square(x1 / scale) + square(x2 / scale))


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. Integers must be equal."""
    x, y = promote(a, b)
    if x.dtype.kind in "biu":
        return equal(x, y)
    gap = abs(x - y)
    limit = asarray(atol, gap.dtype) + asarray(rtol, gap.dtype) * abs(y)
    close = equal(x, y) | (isfinite(y) & (gap <= limit))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def logaddexp(x1: Any, x2: Any) -> Tensor:
    """Return `log(exp(x1) + exp(x2))`, without overflow."""
    x1, x2 = promote_floating(x1, x2)
    # Equal operands take the plain formula: it is right for infinities, and splits the gradient evenly.
    same = equal(x1, x2)
    apart = ew.maximum(x1, x2) + log1p(exp(-abs(ew.select(same, 0, x1 - x2))))
    return ew.select(same, x1 / 2 + x2 / 2 + _LOG_2, apart)


def logaddexp2(x1: Any, x2: Any) -> Tensor:
    """Return `log2(2**x1 + 2**x2)`, without overflow."""
    return logaddexp(*(x * _LOG_2 for x in promote_floating(x1, x2))) / _LOG_2


def sinc(x: Any) -> Tensor:
    """Return `sin(pi * x) / (pi * x)`, which is 1 at zero."""
    x = floating(x)
    turn = math.pi * ew.select(x == 0, 1, x)
    return ew.select(x == 0, 1, sin(turn) / turn)


@op
def gcd(x1: Any, x2: Any) -> Tensor:
    """Return the greatest common divisor."""
    x1, x2 = (absolute(x) for x in promote(x1, x2))
    if not x1.dtype.is_integer:
        raise ValueError(f"A common divisor needs integers, not {x1.dtype.name}.")

    def divided(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return ew.select(b == 0, a, b), a % ew.select(b == 0, 1, b)

    start = ew.maximum(x1, x2), ew.minimum(x1, x2)
    divisor: Tensor = while_loop(lambda a, b: reduce_any(b != 0), divided, start)[0]
    return divisor


def lcm(x1: Any, x2: Any) -> Tensor:
    """Return the least common multiple."""
    a, b = (absolute(x) for x in promote(x1, x2))
    return a // ew.maximum(gcd(a, b), 1) * b


@op
def polyval(p: Any, x: Any) -> Tensor:
    """Evaluate a polynomial whose coefficients start at the highest power."""
    coefficients, points = promote(p, x)
    total = creation.zeros_like(points)
    for coefficient in coefficients if rank_of(coefficients) else [coefficients]:
        total = total * points + coefficient
    return total


EXPORTS = {
    "absolute": "experimental.numpy.abs experimental.numpy.absolute",
    "add": "experimental.numpy.add",
    "angle": "experimental.numpy.angle",
    "arccos": "experimental.numpy.arccos",
    "arccosh": "experimental.numpy.arccosh",
    "arcsin": "experimental.numpy.arcsin",
    "arcsinh": "experimental.numpy.arcsinh",
    "arctan": "experimental.numpy.arctan",
    "arctan2": "experimental.numpy.arctan2",
    "arctanh": "experimental.numpy.arctanh",
    "around": "experimental.numpy.around experimental.numpy.round",
    "bitwise_and": "experimental.numpy.bitwise_and",
    "bitwise_not": "experimental.numpy.bitwise_not",
    "bitwise_or": "experimental.numpy.bitwise_or",
    "bitwise_xor": "experimental.numpy.bitwise_xor",
    "cbrt": "experimental.numpy.cbrt",
    "ceil": "experimental.numpy.ceil",
    "clip": "experimental.numpy.clip",
    "conjugate": "experimental.numpy.conj experimental.numpy.conjugate",
    "cos": "experimental.numpy.cos",
    "cosh": "experimental.numpy.cosh",
    "deg2rad": "experimental.numpy.deg2rad",
    "divide": "experimental.numpy.divide experimental.numpy.true_divide",
    "divmod_": "experimental.numpy.divmod",
    "equal": "experimental.numpy.equal",
    "exp": "experimental.numpy.exp",
    "exp2": "experimental.numpy.exp2",
    "expm1": "experimental.numpy.expm1",
    "fabs": "experimental.numpy.fabs",
    "fix": "experimental.numpy.fix",
    "floor": "experimental.numpy.floor",
    "floor_divide": "experimental.numpy.floor_divide",
    "gcd": "experimental.numpy.gcd",
    "greater": "experimental.numpy.greater",
    "greater_equal": "experimental.numpy.greater_equal",
    "heaviside": "experimental.numpy.heaviside",
    "hypot": "experimental.numpy.hypot",
    "imag": "experimental.numpy.imag",
    "isclose": "experimental.numpy.isclose",
    "iscomplex": "experimental.numpy.iscomplex",
    "isfinite": "experimental.numpy.isfinite",
    "isinf": "experimental.numpy.isinf",
    "isnan": "experimental.numpy.isnan",
    "isneginf": "experimental.numpy.isneginf",
    "isposinf": "experimental.numpy.isposinf",
    "isreal": "experimental.numpy.isreal",
    "lcm": "experimental.numpy.lcm",
    "less": "experimental.numpy.less",
    "less_equal": "experimental.numpy.less_equal",
    "log": "experimental.numpy.log",
    "log10": "experimental.numpy.log10",
    "log1p": "experimental.numpy.log1p",
    "log2": "experimental.numpy.log2",
    "logaddexp": "experimental.numpy.logaddexp",
    "logaddexp2": "experimental.numpy.logaddexp2",
    "logical_and": "experimental.numpy.logical_and",
    "logical_not": "experimental.numpy.logical_not",
    "logical_or": "experimental.numpy.logical_or",
    "logical_xor": "experimental.numpy.logical_xor",
    "maximum": "experimental.numpy.maximum",
    "minimum": "experimental.numpy.minimum",
    "mod": "experimental.numpy.mod experimental.numpy.remainder",
    "multiply": "experimental.numpy.multiply",
    "negative": "experimental.numpy.negative",
    "nextafter": "experimental.numpy.nextafter",
    "not_equal": "experimental.numpy.not_equal",
    "polyval": "experimental.numpy.polyval",
    "positive": "experimental.numpy.positive",
    "power": "experimental.numpy.float_power experimental.numpy.power",
    "rad2deg": "experimental.numpy.rad2deg",
    "real": "experimental.numpy.real",
    "reciprocal": "experimental.numpy.reciprocal",
    "sign": "experimental.numpy.sign",
    "signbit": "experimental.numpy.signbit",
    "sin": "experimental.numpy.sin",
    "sinc": "experimental.numpy.sinc",
    "sinh": "experimental.numpy.sinh",
    "sqrt": "experimental.numpy.sqrt",
    "square": "experimental.numpy.square",
    "subtract": "experimental.numpy.subtract",
    "tan": "experimental.numpy.tan",
    "tanh": "experimental.numpy.tanh",
}
