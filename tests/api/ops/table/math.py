"""Arithmetic, elementary functions, comparisons, casts and reductions."""

import operator

import numpy as np
import scipy.special
from api.ops.rows import (
    ALL,
    BOOL,
    COMPLEX,
    FLOATS,
    INDICES,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    STRING,
    WIDE_FLOATS,
    Row,
    T,
)

X, Y, CUBE = T(), T("*"), T("a b c")
POSITIVE, UNIT, DIVISOR = (
    T(low=0.2),
    T(low=-0.9, high=0.9),
    T("*", then=lambda y: np.where(abs(y) < 0.5, 2, y)),
)
WITH_ZEROS = T("*", then=lambda y: np.where(abs(y) < 1, 0, y), gradient=False)
WHOLE = T(then=np.round, gradient=False)
NOT_FINITE = T(then=lambda x: np.select([x < -2, x < -1, x > 2], [-np.inf, np.nan, np.inf], x))
NEGATABLE = INEXACT + SIGNED

ROWS = [
    Row("add", X, Y, dtypes=NUMBERS + STRING, like=np.add),
    Row("subtract", Y, X, dtypes=NUMBERS, like=np.subtract),
    Row("multiply", X, Y, dtypes=NUMBERS, like=np.multiply),
    Row("divide", X, DIVISOR, dtypes=NUMBERS, like=np.divide),
    Row("truediv", X, DIVISOR, dtypes=INDICES + FLOATS, like=np.divide),
    Row("realdiv", X, DIVISOR, dtypes=INEXACT, like=np.divide),
    Row("math.floordiv", X, DIVISOR, dtypes=WIDE_FLOATS + INTEGERS, like=np.floor_divide),
    Row("math.floormod", X, DIVISOR, dtypes=REALS, like=np.mod),
    Row("truncatediv", X, DIVISOR, dtypes=INTEGERS + WIDE_FLOATS, like=lambda x, y: np.trunc(x / y)),
    Row("truncatemod", X, DIVISOR, dtypes=INDICES + WIDE_FLOATS, like=np.fmod),
    Row("pow", POSITIVE, Y, dtypes=INEXACT, like=np.power),
    Row("pow", X, T("*", 0, 4), dtypes=SIGNED, like=np.power),
    Row("pow", lambda tf, x: [x**2, x**3, x**-1.0, x**0.5, 2.0**x, x**0], POSITIVE),
    Row("maximum", X, Y, dtypes=REALS, like=np.maximum),
    Row("minimum", X, Y, dtypes=REALS, like=np.minimum),
    Row("negative", X, dtypes=NEGATABLE, like=np.negative),
    Row("abs", X, dtypes=NEGATABLE, like=np.abs),
    Row("sign", X, dtypes=FLOATS + SIGNED, like=np.sign),
    Row("sign", X, dtypes=COMPLEX, gradients=0, like=np.sign),
    Row("square", X, dtypes=NUMBERS, like=np.square),
    Row("math.reciprocal", POSITIVE, dtypes=INEXACT, like=np.reciprocal),
    Row("math.reciprocal_no_nan", WITH_ZEROS, dtypes=INEXACT, like=lambda y: np.where(y == 0, 0, 1 / y)),
    Row("math.squared_difference", X, Y, dtypes=FLOATS + INDICES, like=lambda x, y: (x - y) ** 2),
    Row("math.squared_difference", X, Y, dtypes=COMPLEX, gradients=0, like=lambda x, y: abs(x - y) ** 2),
    Row("math.divide_no_nan", X, WITH_ZEROS, dtypes=INEXACT, like=lambda x, y: np.where(y == 0, 0, x / y)),
    Row("math.divide_no_nan", X, DIVISOR),
    Row("math.multiply_no_nan", NOT_FINITE, WITH_ZEROS, gradients=0, like=lambda x, y: np.where(y, x * y, 0)),
    Row("math.multiply_no_nan", X, Y),
    Row("scalar_mul", T(""), X, dtypes=NUMBERS, like=np.multiply),
    Row("add_n", lambda tf, *xs: tf.add_n(xs), X, X, X, dtypes=NUMBERS, like=lambda x, y, z: x + y + z),
    Row("math.accumulate_n", lambda tf, *xs: tf.math.accumulate_n(list(xs)), X, X, like=np.add),
    Row("math.polyval", lambda tf, c, x: tf.math.polyval([c, 2.0, -1.0], x), Y, X, dtypes=WIDE_FLOATS),
    Row(
        "Tensor",
        lambda tf, x, y: [2 - x, x * y + 1, -x / 4, 3 / y, x // 2, x % 2, abs(x)],
        X,
        DIVISOR,
        dtypes=WIDE_FLOATS + INDICES,
    ),
    *(
        Row(name, X, like=getattr(np, name.removeprefix("math.")))
        for name in ("floor", "math.ceil", "math.rint")
    ),
    Row("round", T(then=lambda x: np.round(x * 2) / 2), dtypes=FLOATS + INDICES, gradients=0, like=np.round),
    *(
        Row(f"math.{name}", X, dtypes=INEXACT, like=getattr(np, name))
        for name in ("exp", "expm1", "sin", "cos", "sinh", "cosh")
    ),
    *(
        Row(f"math.{name}", POSITIVE, dtypes=INEXACT, like=getattr(np, name))
        for name in ("sqrt", "log", "log1p")
    ),
    *(
        Row(name, UNIT, dtypes=INEXACT, like=getattr(np, name))
        for name in ("tan", "tanh", "asin", "acos", "atan", "asinh", "atanh")
    ),
    Row("tanh", T(low=-30, high=30), like=np.tanh),
    Row("acosh", T(low=1.1), dtypes=INEXACT, like=np.acosh),
    Row("atan2", X, Y, like=np.atan2),
    Row("math.rsqrt", POSITIVE, dtypes=INEXACT, like=lambda x: x**-0.5),
    Row("sigmoid", T(low=-2, high=2), dtypes=INEXACT, like=lambda x: 1 / (1 + np.exp(-x))),
    Row("sigmoid", T(low=-200, high=200), like=scipy.special.expit),
    Row("math.softplus", T(low=-100, high=100), like=lambda x: np.logaddexp(x, 0)),
    Row("math.log_sigmoid", T(low=-10, high=10), like=scipy.special.log_expit),
    Row("math.xlogy", Y, POSITIVE, like=scipy.special.xlogy),
    Row("math.xlogy", WITH_ZEROS, WHOLE, dtypes=FLOATS, like=scipy.special.xlogy),
    Row("math.xlog1py", Y, POSITIVE, like=scipy.special.xlog1py),
    Row("math.xdivy", X, DIVISOR, like=np.divide),
    Row("math.xdivy", WITH_ZEROS, WHOLE, like=lambda x, y: np.where(x == 0, 0, x / y)),
    Row("equal", WHOLE, WITH_ZEROS, dtypes=NUMBERS, like=np.equal),
    Row(
        "equal not_equal",
        lambda tf, x, y: [tf.equal(x, y), tf.not_equal(x, y), x == y, x != y],
        X,
        Y,
        dtypes=ALL,
    ),
    *(
        Row(name, X, Y, dtypes=INTEGERS + FLOATS, like=getattr(np, name))
        for name in ("less", "less_equal", "greater", "greater_equal")
    ),
    Row("Tensor", lambda tf, x, y: [x < y, x <= y, x > y, x >= y, x == y, x != y], NOT_FINITE, Y),
    *(Row(f"math.is_{what}", NOT_FINITE, like=getattr(np, f"is{what}")) for what in ("nan", "inf", "finite")),
    *(
        Row(f"math.logical_{how}", X, Y, dtypes=BOOL, like=getattr(operator, f"__{how}__"))
        for how in ("and", "or", "xor")
    ),
    Row("logical_not", X, dtypes=BOOL, like=np.logical_not),
    *(
        Row(f"bitwise.bitwise_{how}", T(high=100), Y, dtypes=INTEGERS, like=getattr(operator, f"__{how}__"))
        for how in ("and", "or", "xor")
    ),
    Row("bitwise.invert", X, dtypes=INTEGERS, like=np.invert),
    Row("bitwise.left_shift", X, T("*", 0, 8), dtypes=INTEGERS, like=np.left_shift),
    Row("bitwise.right_shift", T(low=-100, high=100), T("*", 0, 70), dtypes=INTEGERS, like=np.right_shift),
    Row(
        "cast",
        lambda tf, x: [tf.cast(x, to) for to in REALS + BOOL],
        T(low=0, high=100),
        dtypes=REALS + BOOL,
        gradients=0,
    ),
    Row(
        "cast",
        lambda tf, x: [tf.cast(x, to) for to in WIDE_FLOATS + COMPLEX],
        X,
        dtypes=WIDE_FLOATS + COMPLEX + SIGNED,
    ),
    Row("cast", X, dtype="int32", like=np.trunc),
    Row(
        "saturate_cast",
        lambda tf, x: [tf.saturate_cast(x, to) for to in ("uint8", "int8", "int16", "float16")],
        T(low=-1e5, high=1e5),
        dtypes=WIDE_FLOATS + INDICES,
        gradients=0,
    ),
    Row(
        "bitcast",
        lambda tf, x: [tf.bitcast(x, to) for to in ("uint8", "int32")],
        X,
        gradients=0,
        dtypes=("float32", "float64", "int64", "uint32", *COMPLEX),
    ),
    Row(
        "bitcast",
        T("... 4"),
        type="int64",
        dtypes=("int16", "float16"),
        like=lambda x: (
            x.view(np.int64)[..., 0] if x.itemsize == 2 else x.astype(np.float16).view(np.int64)[..., 0]
        ),
    ),
    Row("complex", X, Y, dtypes=WIDE_FLOATS, like=lambda x, y: x + 1j * y),
    *(
        Row(f"math.{name}", X, dtypes=COMPLEX + WIDE_FLOATS, like=getattr(np, name))
        for name in ("real", "imag", "conj", "angle")
    ),
    Row("reduce_sum", X, dtypes=NUMBERS, tolerance=3, like=np.sum),
    Row(
        "reduce_sum",
        CUBE,
        axis=[0, -1],
        keepdims=True,
        dtypes=NUMBERS,
        like=lambda x: x.sum((0, 2), keepdims=True),
    ),
    Row("reduce_sum", CUBE, axis=1, dtypes=NUMBERS, like=lambda x: x.sum(1)),
    Row("reduce_sum", X, axis=[], like=lambda x: x),
    Row(
        "reduce_prod", T("a 3 c", -1.5, 1.5), axis=1, dtypes=NUMBERS, like=lambda x: x.prod(1), sound_orders=1
    ),
    Row("reduce_prod", T("2 b 2", then=lambda x: np.where(x < -2, 0, x)), axis=[0, 2]),
    Row("reduce_max", CUBE, axis=-1, dtypes=REALS, like=lambda x: x.max(-1)),
    Row("reduce_max", NOT_FINITE, gradients=0, dtypes=WIDE_FLOATS, like=np.max),
    Row(
        "reduce_min",
        CUBE,
        axis=(0, 1),
        keepdims=True,
        dtypes=REALS,
        like=lambda x: x.min((0, 1), keepdims=True),
    ),
    Row("reduce_any", CUBE, axis=1, dtypes=BOOL, like=lambda x: x.any(1)),
    Row("reduce_all", CUBE, axis=2, keepdims=True, dtypes=BOOL, like=lambda x: x.all(2, keepdims=True)),
    Row("reduce_mean", X, like=np.mean),
    Row("reduce_mean", T("a B c", -9, 9), axis=1, dtypes=NUMBERS, like=lambda x: x.mean(1)),
    Row("math.reduce_variance", CUBE, axis=[1, 2], dtypes=INEXACT, like=lambda x: x.var((1, 2))),
    Row("math.reduce_std", T("a B+1"), axis=1, keepdims=True, like=lambda x: x.std(1, keepdims=True)),
    Row(
        "math.reduce_euclidean_norm",
        T("a B"),
        axis=1,
        dtypes=FLOATS + INDICES,
        like=lambda x: np.linalg.norm(x, axis=1),
    ),
    Row("reduce_logsumexp", T("a b c", -200, 200), axis=1, like=lambda x: scipy.special.logsumexp(x, 1)),
    Row("reduce_logsumexp", X, keepdims=True),
    Row("math.count_nonzero", CUBE, axis=1, dtypes=INDICES + ALL, like=lambda x: x.astype(bool).sum(1)),
    Row("math.zero_fraction", WHOLE, dtypes=REALS, like=lambda x: np.mean(x == 0)),
    Row("argmax", T("A b"), dtypes=REALS + BOOL, like=lambda x: x.argmax(0)),
    Row("argmin", T("a b C"), axis=-1, output_type="int32", dtypes=REALS, like=lambda x: x.argmin(-1)),
    Row("cumsum", CUBE, axis=1, dtypes=NUMBERS, tolerance=3, like=lambda x: x.cumsum(1)),
    Row("cumsum", T("a b"), axis=-1, exclusive=True, reverse=True, dtypes=NUMBERS, tolerance=3),
    Row(
        "math.cumprod",
        T("a b", -1.5, 1.5),
        dtypes=NUMBERS,
        tolerance=3,
        like=lambda x: x.cumprod(0),
        sound_orders=0,
    ),
    Row("math.cumprod", T("a b", 0.5, 1.5), axis=1, exclusive=True, reverse=True, tolerance=3),
    Row("math.is_non_decreasing", T("n", then=np.sort), dtypes=INDICES + FLOATS, like=lambda x: True),
    Row(
        "math.is_strictly_increasing",
        X,
        dtypes=INDICES + FLOATS,
        like=lambda x: (np.diff(x.ravel()) > 0).all(),
    ),
]
