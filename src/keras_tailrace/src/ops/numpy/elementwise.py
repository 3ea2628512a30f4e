"""Ops on single elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.tensors import cast, counting, floating, of_floats, promote, tensor
from tailrace import Tensor

Op = Callable[..., Tensor]


def _of_two(function: Op, for_bools: Op | None = None, at_least: Any = None) -> Op:
    def run(x1: Any, x2: Any) -> Tensor:
        x1, x2 = promote(x1, x2, at_least=at_least)
        if x1.dtype is not tf.bool:
            return function(x1, x2)
        return for_bools(x1, x2) if for_bools else function(counting(x1), counting(x2))

    return run


def _of_truths(function: Op) -> Op:
    return lambda x1, x2: function(cast(x1, tf.bool), cast(x2, tf.bool))


def _test(function: Op, otherwise: bool) -> Op:
    """Make a test that only floating-point numbers can answer differently."""

    def run(x: Any) -> Tensor:
        x = tensor(x)
        if x.dtype.is_complex:
            return (tf.logical_and if otherwise else tf.logical_or)(run(real(x)), run(imag(x)))
        return function(x) if x.dtype.is_floating else tf.fill(tf.shape(x), otherwise)

    return run


def _floor_divide(x1: Tensor, x2: Tensor) -> Tensor:
    quotient = tf.math.floordiv(x1, x2)
    # Infinity has no remainder, and so no whole quotient.
    return tf.where(tf.math.is_inf(x1) & (x2 != 0), math.nan, quotient) if x1.dtype.is_floating else quotient


def _of_bits(function: Op) -> Op:
    return lambda x, y: function(*promote(x, y))


def _shift(function: Op) -> Op:
    """A Python number that is shifted does not take on the narrow dtype of its count."""
    return lambda x, y: function(*promote(tensor(x), y))


arccos, arccosh = of_floats(tf.acos), of_floats(tf.acosh)
arcsin, arcsinh = of_floats(tf.asin), of_floats(tf.asinh)
arctan, arctanh = of_floats(tf.atan), of_floats(tf.atanh)
cos, cosh = of_floats(tf.cos), of_floats(tf.cosh)
sin, sinh = of_floats(tf.sin), of_floats(tf.sinh)
tan, tanh = of_floats(tf.tan), of_floats(tf.tanh)
exp, expm1 = of_floats(tf.exp), of_floats(tf.math.expm1)
log, log1p = of_floats(tf.math.log), of_floats(tf.math.log1p)
log2 = of_floats(lambda x: tf.math.log(x) / math.log(2))
log10 = of_floats(lambda x: tf.math.log(x) / math.log(10))
ceil, floor = of_floats(tf.math.ceil), of_floats(tf.floor)
sqrt, reciprocal = of_floats(tf.sqrt), of_floats(tf.math.reciprocal)
i0 = of_floats(lambda x: tf.math.bessel_i0(x))

add, subtract = _of_two(tf.add, tf.logical_or), _of_two(tf.subtract)
multiply = _of_two(tf.multiply, tf.logical_and)
divide = true_divide = _of_two(tf.divide, at_least=float)
divide_no_nan = _of_two(tf.math.divide_no_nan, at_least=float)
floor_divide, mod, power = _of_two(_floor_divide), _of_two(tf.math.floormod), _of_two(tf.pow)
maximum, minimum = _of_two(tf.maximum, tf.logical_or), _of_two(tf.minimum, tf.logical_and)
arctan2, nextafter = _of_two(tf.atan2, at_least=float), _of_two(tf.math.nextafter, at_least=float)
equal, not_equal = _of_two(tf.equal), _of_two(tf.not_equal)
less, less_equal = _of_two(tf.less), _of_two(tf.less_equal)
greater, greater_equal = _of_two(tf.greater), _of_two(tf.greater_equal)

logical_and, logical_or = _of_truths(tf.logical_and), _of_truths(tf.logical_or)
logical_xor = _of_truths(tf.math.logical_xor)
bitwise_and = _of_bits(lambda x, y: x & y)
bitwise_or = _of_bits(lambda x, y: x | y)
bitwise_xor = _of_bits(lambda x, y: x ^ y)
left_shift = bitwise_left_shift = _shift(tf.bitwise.left_shift)
right_shift = bitwise_right_shift = _shift(tf.bitwise.right_shift)

isfinite = _test(tf.math.is_finite, True)
isinf, isnan = _test(tf.math.is_inf, False), _test(tf.math.is_nan, False)
isposinf, isneginf = _test(lambda x: x == math.inf, False), _test(lambda x: x == -math.inf, False)


def logical_not(x: Any) -> Tensor:
    return ~cast(x, tf.bool)


def bitwise_invert(x: Any) -> Tensor:
    return ~tensor(x)


def absolute(x: Any) -> Tensor:
    x = tensor(x)
    return x if x.dtype.kind in "bu" else tf.abs(x)


def conjugate(x: Any) -> Tensor:
    return tf.math.conj(tensor(x))


abs, bitwise_not, conj = absolute, bitwise_invert, conjugate


def negative(x: Any) -> Tensor:
    return -tensor(x)


def square(x: Any) -> Tensor:
    return tf.square(counting(x))


def sign(x: Any) -> Tensor:
    x = tensor(x)
    return cast(x != 0, x.dtype) if x.dtype.kind == "u" else tf.sign(x)


def signbit(x: Any) -> Tensor:
    return tf.bitcast(cast(x, tf.float64), tf.int64) < 0


def real(x: Any) -> Tensor:
    return tf.math.real(tensor(x))


def imag(x: Any) -> Tensor:
    return tf.math.imag(tensor(x))


def isreal(x: Any) -> Tensor:
    return imag(counting(x)) == 0


def trunc(x: Any) -> Tensor:
    x = tensor(x)
    return tf.where(x < 0, tf.math.ceil(x), tf.floor(x)) if x.dtype.is_floating else x


def round(x: Any, decimals: int = 0) -> Tensor:
    x = tensor(x)
    if decimals == 0 or (decimals > 0 and not x.dtype.is_floating):
        return tf.round(x)
    wide, factor = floating(x), 10.0 ** max(decimals, -decimals)
    rounded = tf.round(wide * factor) / factor if decimals > 0 else tf.round(wide / factor) * factor
    return cast(rounded, x.dtype)


def _bound(limit: Any, dtype: tf.DType) -> Tensor:
    """A limit beyond an integer type's range must not wrap around into it."""
    if dtype.is_integer and isinstance(limit, (int, float)):
        limit = min(max(limit, dtype.min), dtype.max)
    return tensor(limit, dtype)


def clip(x: Any, x_min: Any, x_max: Any) -> Tensor:
    x = counting(x)
    x = x if x_min is None else tf.maximum(x, _bound(x_min, x.dtype))
    return x if x_max is None else tf.minimum(x, _bound(x_max, x.dtype))


def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    condition = cast(condition, tf.bool)
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("`x1` and `x2` either both should be `None` or both should have non-None value.")
    x1, x2 = promote(x1, x2)
    return tf.where(condition, x1, x2)


def nonzero(x: Any) -> tuple[Tensor, ...]:
    return tuple(tf.unstack(cast(tf.where(cast(x, tf.bool)), tf.int32), axis=1))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    result, *choices = promote(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


def heaviside(x1: Any, x2: Any) -> Tensor:
    x1, x2 = promote(x1, x2, at_least=float)
    return tf.where(x1 == 0, x2, tf.where(isnan(x1), x1, cast(x1 > 0, x1.dtype)))


def isclose(x1: Any, x2: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    x1, x2 = promote(x1, x2)
    if x1.dtype.kind in "biu":
        return equal(x1, x2)
    close = (x1 == x2) | (isfinite(x2) & (tf.abs(x1 - x2) <= atol + rtol * tf.abs(x2)))
    return close | (isnan(x1) & isnan(x2)) if equal_nan else close


def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    x = tensor(x)
    if not x.dtype.is_floating:
        return x
    high, low = x.dtype.max if posinf is None else posinf, x.dtype.min if neginf is None else neginf
    for found, value in ((isnan(x), nan), (isposinf(x), high), (isneginf(x), low)):
        x = tf.where(found, cast(value, x.dtype), x)
    return x


def logaddexp(x1: Any, x2: Any) -> Tensor:
    x1, x2 = promote(x1, x2, at_least=float)
    # Equal operands take the plain formula: it is right for infinities, and splits the gradient evenly.
    same = x1 == x2
    apart = tf.maximum(x1, x2) + tf.math.log1p(tf.exp(-tf.abs(tf.where(same, 0, x1 - x2))))
    return tf.where(same, x1 / 2 + x2 / 2 + math.log(2), apart)


def logaddexp2(x1: Any, x2: Any) -> Tensor:
    return logaddexp(*(x * math.log(2) for x in promote(x1, x2, at_least=float))) / math.log(2)


def ldexp(x1: Any, x2: Any) -> Tensor:
    if not tensor(x2).dtype.is_integer:
        raise TypeError(f"ldexp exponent must be an integer type. Received: x2 dtype={tensor(x2).dtype.name}")
    x1 = floating(x1)
    return cast(cast(x1, tf.float64) * 2.0 ** cast(x2, tf.float64), x1.dtype)


def sinc(x: Any) -> Tensor:
    x = floating(x)
    angle = math.pi * tf.where(x == 0, 1, x)
    return tf.where(x == 0, 1, tf.sin(angle) / angle)


def lcm(x1: Any, x2: Any) -> Tensor:
    from keras.src.ops.numpy import gcd

    x1, x2 = (absolute(x) for x in promote(x1, x2))
    return x1 // tf.maximum(gcd(x1, x2), 1) * x2
