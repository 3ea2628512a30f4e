"""Comparisons, and operations on booleans and bits."""

from __future__ import annotations

import math
from typing import Any

from tailrace._src.autodiff.fused import fused
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.math import elementwise as ew


def equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x == y` for each element."""
    return ew.equal.binary(x, y)


def not_equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x != y` for each element."""
    return ew.not_equal.binary(x, y)


def less(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x < y` for each element."""
    return ew.less.binary(x, y)


def less_equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x <= y` for each element."""
    return ew.less_equal.binary(x, y)


def greater(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x > y` for each element."""
    return ew.greater(x, y)


def greater_equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x >= y` for each element."""
    return ew.greater_equal(x, y)


def is_nan(x: Any, name: str | None = None) -> Tensor:
    """Return whether each element is NaN."""
    (x,) = ew.operands("is_nan", ew.FLOATS, x)
    return ew.not_equal(x, x)


def is_inf(x: Any, name: str | None = None) -> Tensor:
    """Return whether each element is positive or negative infinity."""
    (x,) = ew.operands("is_inf", ew.FLOATS, x)
    return ew.equal(ew.absolute(x), math.inf)


@fused
def is_finite(x: Any, name: str | None = None) -> Tensor:
    """Return whether each element is neither infinite nor NaN."""
    (x,) = ew.operands("is_finite", ew.FLOATS, x)
    return ew.less(ew.absolute(x), math.inf)


def logical_and(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return where both `x` and `y` hold."""
    return ew.bitwise_and(*ew.operands("logical_and", "b", x, y))


def logical_or(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return where `x` or `y` holds."""
    return ew.bitwise_or(*ew.operands("logical_or", "b", x, y))


def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    """Return where exactly one of `x` and `y` holds."""
    return ew.bitwise_xor(*ew.operands("logical_xor", "b", x, y))


def logical_not(x: Any, name: str | None = None) -> Tensor:
    """Return where `x` does not hold."""
    return ew.invert(*ew.operands("logical_not", "b", x))


def bitwise_and(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return the bits that are set in both of two integers."""
    return ew.bitwise_and(*ew.operands("bitwise_and", ew.INTEGERS, x, y))


def bitwise_or(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return the bits that are set in either of two integers."""
    return ew.bitwise_or(*ew.operands("bitwise_or", ew.INTEGERS, x, y))


def bitwise_xor(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return the bits that are set in exactly one of two integers."""
    return ew.bitwise_xor(*ew.operands("bitwise_xor", ew.INTEGERS, x, y))


def invert(x: Any, name: str | None = None) -> Tensor:
    """Flip every bit of an integer."""
    return ew.invert(*ew.operands("invert", ew.INTEGERS, x))


def left_shift(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Shift the bits of `x` left by `y` places."""
    return ew.left_shift(x, y)


def right_shift(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Shift the bits of `x` right by `y` places. Signed integers keep their sign."""
    return ew.right_shift(x, y)


EXPORTS = {
    "equal": "equal math.equal",
    "not_equal": "not_equal math.not_equal",
    "less": "less math.less",
    "less_equal": "less_equal math.less_equal",
    "greater": "greater math.greater",
    "greater_equal": "greater_equal math.greater_equal",
    "logical_and": "logical_and math.logical_and",
    "logical_or": "logical_or math.logical_or",
    "logical_not": "logical_not math.logical_not",
    "logical_xor": "math.logical_xor",
    "is_nan": "math.is_nan",
    "is_inf": "math.is_inf",
    "is_finite": "math.is_finite",
    "bitwise_and": "bitwise.bitwise_and",
    "bitwise_or": "bitwise.bitwise_or",
    "bitwise_xor": "bitwise.bitwise_xor",
    "invert": "bitwise.invert",
    "left_shift": "bitwise.left_shift",
    "right_shift": "bitwise.right_shift",
}
