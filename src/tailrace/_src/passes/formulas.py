"""Decompositions of functions of real numbers, for a back end that lacks them or has them only in float32."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.math import elementwise as ew

# From here on, this many terms reach float32's precision.
_ERFC_TAIL, _ERFC_TERMS = 1.5, 16


def _log1p(x: Tensor) -> Any:
    # The ratio undoes the rounding of the sum.
    u = 1 + x
    return ew.select((u == 1) | (u == math.inf), x, ew.log(u) * (x / (u - 1)))


def _erfc(x: Tensor) -> Any:
    # In the tail `1 - erf` is all rounding, and Laplace's continued fraction takes over.
    fraction = far = ew.maximum(x, _ERFC_TAIL)
    for n in range(_ERFC_TERMS, 0, -1):
        fraction = far + (n / 2) / fraction
    return ew.select(x > _ERFC_TAIL, ew.exp(-far * far) / (math.sqrt(math.pi) * fraction), 1 - ew.erf(x))


def _is_negative(x: Tensor) -> Any:
    return (x < 0) | (1 / x < 0)


def _atan2(y: Tensor, x: Tensor) -> Any:
    angle = ew.atan(ew.select(abs(x) == abs(y), ew.sign(x) * ew.sign(y), y / x))
    return ew.select(_is_negative(x), ew.select(_is_negative(y), angle - math.pi, angle + math.pi), angle)


def _atan(x: Tensor) -> Any:
    """For float64: correct the float32 angle by the tangent of its error."""
    x = ew.select(abs(x) > 1e30, ew.sign(x) * 1e30, x)
    rough = ew.cast(ew.atan(ew.cast(x, dtypes.float32)), x.dtype)
    sine, cosine = ew.sin(rough), ew.cos(rough)
    return rough + (x * cosine - sine) / (cosine + x * sine)


def _asinh(x: Tensor) -> Any:
    a = abs(x)
    return ew.sign(x) * ew.select(
        a > 1e9, ew.log(a) + math.log(2), ew.log1p(a + a * a / (1 + ew.sqrt(1 + a * a)))
    )


def _acosh(x: Tensor) -> Any:
    return ew.select(x > 1e9, ew.log(x) + math.log(2), ew.log1p(x - 1 + ew.sqrt(x - 1) * ew.sqrt(x + 1)))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "expm1": lambda x: ew.tanh(x / 2) * (ew.exp(x) + 1),
    "log1p": _log1p,
    "erfc": _erfc,
    "atan2": _atan2,
    "tan": lambda x: ew.sin(x) / ew.cos(x),
    "atan": _atan,
    "asin": lambda x: ew.atan2(x, ew.sqrt((1 - x) * (1 + x))),
    "acos": lambda x: ew.atan2(ew.sqrt((1 - x) * (1 + x)), x),
    "sinh": lambda x: (ew.expm1(x) - ew.expm1(-x)) / 2,
    "cosh": lambda x: (ew.exp(x) + ew.exp(-x)) / 2,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": lambda x: (ew.log1p(x) - ew.log1p(-x)) / 2,
}


def _in_full_precision(formula: Callable[..., Any], *operands: Tensor) -> Tensor | None:
    dtype = operands[0].dtype
    return None if dtype.is_complex else ew.cast(formula(*map(ew.widened, operands)), dtype)


FORMULAS = {name: functools.partial(_in_full_precision, formula) for name, formula in _FORMULAS.items()}
