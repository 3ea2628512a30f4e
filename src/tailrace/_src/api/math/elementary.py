"""Rounding, and the elementary functions."""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.autodiff.fused import fused
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.operators import round_half_even


def floor(x: Any, name: str | None = None) -> Tensor:
    """Round each element down."""
    return ew.floor(x)


def ceil(x: Any, name: str | None = None) -> Tensor:
    """Round each element up."""
    return ew.ceil(x)


def rint(x: Any, name: str | None = None) -> Tensor:
    """Round each element to the nearest integer. Halves go to the even one."""
    return ew.rint(x)


def round_(x: Any, name: str | None = None) -> Tensor:
    """Round each element to the nearest integer, and halves to the even one. Integers stay as they are."""
    return round_half_even(x)


def sqrt(x: Any, name: str | None = None) -> Tensor:
    """Return the square root of each element."""
    return ew.sqrt(x)


def exp(x: Any, name: str | None = None) -> Tensor:
    """Return e to the power of each element."""
    return ew.exp(x)


def expm1(x: Any, name: str | None = None) -> Tensor:
    """Return `exp(x) - 1`, accurately for small `x`."""
    return ew.expm1(x)


def log(x: Any, name: str | None = None) -> Tensor:
    """Return the natural logarithm of each element."""
    return ew.log(x)


def log1p(x: Any, name: str | None = None) -> Tensor:
    """Return `log(1 + x)`, accurately for small `x`."""
    return ew.log1p(x)


def sin(x: Any, name: str | None = None) -> Tensor:
    """Return the sine of each angle, given in radians."""
    return ew.sin(x)


def cos(x: Any, name: str | None = None) -> Tensor:
    """Return the cosine of each angle, given in radians."""
    return ew.cos(x)


def tan(x: Any, name: str | None = None) -> Tensor:
    """Return the tangent of each angle, given in radians."""
    return ew.tan(x)


def asin(x: Any, name: str | None = None) -> Tensor:
    """Return the angle in [-pi/2, pi/2] whose sine is `x`."""
    return ew.asin(x)


def acos(x: Any, name: str | None = None) -> Tensor:
    """Return the angle in [0, pi] whose cosine is `x`."""
    return ew.acos(x)


def atan(x: Any, name: str | None = None) -> Tensor:
    """Return the angle in [-pi/2, pi/2] whose tangent is `x`."""
    return ew.atan(x)


def sinh(x: Any, name: str | None = None) -> Tensor:
    """Return the hyperbolic sine of each element."""
    return ew.sinh(x)


def cosh(x: Any, name: str | None = None) -> Tensor:
    """Return the hyperbolic cosine of each element."""
    return ew.cosh(x)


def tanh(x: Any, name: str | None = None) -> Tensor:
    """Return the hyperbolic tangent of each element."""
    return ew.tanh(x)


def asinh(x: Any, name: str | None = None) -> Tensor:
    """Return the inverse hyperbolic sine of each element."""
    return ew.asinh(x)


def acosh(x: Any, name: str | None = None) -> Tensor:
    """Return the inverse hyperbolic cosine of each element."""
    return ew.acosh(x)


def atanh(x: Any, name: str | None = None) -> Tensor:
    """Return the inverse hyperbolic tangent of each element."""
    return ew.atanh(x)


def sigmoid(x: Any, name: str | None = None) -> Tensor:
    """Return `1 / (1 + exp(-x))`."""
    return ew.sigmoid(x)


def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """Return the angle in [-pi, pi] of the point (x, y)."""
    return ew.atan2(y, x)


def rsqrt(x: Any, name: str | None = None) -> Tensor:
    """Return `1 / sqrt(x)`."""
    return ew.rsqrt(x)


def softplus(features: Any, name: str | None = None) -> Tensor:
    """Return `log(1 + exp(features))`, without overflow."""
    return ew.softplus(features)


def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """Return `log(sigmoid(x))`, without underflow."""
    return -ew.softplus(ew.negative(x))


def _has_finite_log(y: Tensor, pole: int) -> Tensor:
    return (y != pole if y.dtype.is_complex else y > pole) & (abs(y) < math.inf)


@fused
def xlogy(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x * log(y)`, but 0 where `x` is 0."""
    x, y = ew.operands("xlogy", ew.INEXACT, x, y)
    return ew.multiply(x, ew.log(ew.select((x != 0) | _has_finite_log(y, 0), y, 1)))


@fused
def xlog1py(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x * log1p(y)`, but 0 where `x` is 0."""
    x, y = ew.operands("xlog1py", ew.INEXACT, x, y)
    return ew.multiply(x, ew.log1p(ew.select((x != 0) | _has_finite_log(y, -1), y, 0)))


@fused
def xdivy(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x / y`, but 0 where `x` is 0."""
    x, y = ew.operands("xdivy", ew.INEXACT, x, y)
    return ew.select(x == 0, 0, x / ew.select(x == 0, 1, y))


EXPORTS = {
    "floor": "floor math.floor",
    "round_": "round math.round",
    "sqrt": "sqrt math.sqrt",
    "exp": "exp math.exp",
    "sin": "sin math.sin",
    "cos": "cos math.cos",
    "tan": "tan math.tan",
    "asin": "asin math.asin",
    "acos": "acos math.acos",
    "atan": "atan math.atan",
    "atan2": "atan2 math.atan2",
    "sinh": "sinh math.sinh",
    "cosh": "cosh math.cosh",
    "asinh": "asinh math.asinh",
    "acosh": "acosh math.acosh",
    "atanh": "atanh math.atanh",
    "ceil": "math.ceil",
    "rint": "math.rint",
    "rsqrt": "math.rsqrt",
    "expm1": "math.expm1",
    "log": "math.log",
    "log1p": "math.log1p",
    "log_sigmoid": "math.log_sigmoid",
    "xlogy": "math.xlogy",
    "xlog1py": "math.xlog1py",
    "xdivy": "math.xdivy",
    "tanh": "tanh math.tanh nn.tanh",
    "sigmoid": "sigmoid math.sigmoid nn.sigmoid",
    "softplus": "math.softplus nn.softplus",
}
