"""Ops on single elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.tensors import (
    cast,
    counting,
    floating,
    of_floats,
    of_pair,
    of_tensor,
    promote,
    tensor,
)
from tailrace import Tensor
from tailrace.experimental import numpy as tnp

Op = Callable[..., Tensor]


def _of_two(function: Op, for_bools: Op | None = None, at_least: Any = None) -> Op:
    def run(x1: Any, x2: Any) -> Tensor:
        x1, x2 = promote(x1, x2, at_least=at_least)
        if x1.dtype is not tf.bool:
            return function(x1, x2)
        return for_bools(x1, x2) if for_bools else function(counting(x1), counting(x2))

    return run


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
log2, log10, sinc = map(of_floats, (tnp.log2, tnp.log10, tnp.sinc))
ceil, floor = of_floats(tf.math.ceil), of_floats(tf.floor)
sqrt, reciprocal = of_floats(tf.sqrt), of_floats(tf.math.reciprocal)
i0 = of_floats(lambda x: tf.math.bessel_i0(x))

add, subtract = _of_two(tf.add, tf.logical_or), _of_two(tf.subtract)
multiply = _of_two(tf.multiply, tf.logical_and)
divide = true_divide = _of_two(tf.divide, at_least=float)
divide_no_nan = _of_two(tf.math.divide_no_nan, at_least=float)
floor_divide, mod, power = _of_two(tnp.floor_divide), _of_two(tf.math.floormod), _of_two(tf.pow)
maximum, minimum = _of_two(tf.maximum, tf.logical_or), _of_two(tf.minimum, tf.logical_and)
arctan2, nextafter = _of_two(tf.atan2, at_least=float), _of_two(tf.math.nextafter, at_least=float)
equal, not_equal = _of_two(tf.equal), _of_two(tf.not_equal)
less, less_equal = _of_two(tf.less), _of_two(tf.less_equal)
greater, greater_equal = _of_two(tf.greater), _of_two(tf.greater_equal)

heaviside, logaddexp, logaddexp2 = (of_pair(f, float) for f in (tnp.heaviside, tnp.logaddexp, tnp.logaddexp2))
isclose, gcd, lcm = map(of_pair, (tnp.isclose, tnp.gcd, tnp.lcm))

logical_and, logical_or, logical_xor = tnp.logical_and, tnp.logical_or, tnp.logical_xor
bitwise_and, bitwise_or, bitwise_xor = map(of_pair, (tnp.bitwise_and, tnp.bitwise_or, tnp.bitwise_xor))
left_shift = bitwise_left_shift = _shift(tf.bitwise.left_shift)
right_shift = bitwise_right_shift = _shift(tf.bitwise.right_shift)

isfinite, isinf, isnan = map(of_tensor, (tnp.isfinite, tnp.isinf, tnp.isnan))
isposinf, isneginf, isreal = map(of_tensor, (tnp.isposinf, tnp.isneginf, tnp.isreal))
negative, sign, signbit, round = map(of_tensor, (tnp.negative, tnp.sign, tnp.signbit, tnp.round))
real, imag, logical_not = map(of_tensor, (tnp.real, tnp.imag, tnp.logical_not))
abs = absolute = of_tensor(tnp.absolute)
conj = conjugate = of_tensor(tnp.conjugate)
bitwise_not = bitwise_invert = of_tensor(tnp.bitwise_not)
square = of_tensor(tnp.square, counting)


def trunc(x: Any) -> Tensor:
    x = tensor(x)
    return tnp.fix(x) if x.dtype.is_floating else x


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
    if x1 is None and x2 is None:
        return nonzero(condition)
    return tnp.where(tensor(condition), *((x1, x2) if x1 is None or x2 is None else promote(x1, x2)))


def nonzero(x: Any) -> tuple[Tensor, ...]:
    return tuple(cast(places, tf.int32) for places in tnp.nonzero(tensor(x)))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    default, *choices = promote(default, *choicelist)
    return tnp.select([tensor(condition) for condition in condlist], choices, default)


def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    x = tensor(x)
    if not x.dtype.is_floating:
        return x
    high, low = x.dtype.max if posinf is None else posinf, x.dtype.min if neginf is None else neginf
    for found, value in ((isnan(x), nan), (isposinf(x), high), (isneginf(x), low)):
        x = tf.where(found, cast(value, x.dtype), x)
    return x


def ldexp(x1: Any, x2: Any) -> Tensor:
    if not tensor(x2).dtype.is_integer:
        raise TypeError(f"ldexp exponent must be an integer type. Received: x2 dtype={tensor(x2).dtype.name}")
    x1 = floating(x1)
    return cast(cast(x1, tf.float64) * 2.0 ** cast(x2, tf.float64), x1.dtype)
