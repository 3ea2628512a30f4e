"""Python's own rounding of floats, on float64 scalars, where that of tensors differs."""

from __future__ import annotations

from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew

# Every integer up to this is a float, and so is every power of ten up to `10 ** MOST_DIGITS`.
LARGEST_EXACT, MOST_DIGITS = 2**53, 22


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """Return `x // y`. The quotient may round up to a whole number, as `1 / 0.1` does, and this must not."""
    remainder = abs(x) % abs(y)
    whole = ew.rint((abs(x) - remainder) / abs(y))
    is_negative = ((x < 0) != (y < 0)) & (x != 0)
    return ew.select(x == 0, x / y, ew.select(is_negative, -whole - ew.cast(remainder != 0, x.dtype), whole))


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """Split a float into two of 26 bits each, whose products are exact (Veltkamp's method)."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _excess(a: Tensor, b: Tensor, near: Tensor) -> Tensor:
    """Return `a * b - near`, which is tiny, without rounding the product (Dekker's method)."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return (((a_high * b_high - near) + a_high * b_low) + a_low * b_high) + a_low * b_low


def rounded(x: Tensor, digits: int) -> Tensor:
    """Return `round(x, digits)`. Scaling may make a false tie: 0.15 is just below its decimal."""
    power: Any = convert(10.0 ** abs(digits), dtypes.float64)
    scaled = x * power if digits >= 0 else x / power
    lost = _excess(x, power, scaled) if digits >= 0 else -_excess(scaled, power, x)
    is_false_tie = (scaled - ew.floor(scaled) == 0.5) & (lost != 0)
    whole = ew.rint(ew.select(is_false_tie, scaled + 0.5 * ew.sign(lost), scaled))
    return ew.select(abs(scaled) < LARGEST_EXACT, whole / power if digits >= 0 else whole * power, x)
