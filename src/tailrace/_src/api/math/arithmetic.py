"""Arithmetic on the elements of tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tailrace._src.autodiff.fused import fused
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.sums import total_dtype
from tailrace._src.primitives.sizes import dims, expect_same
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.operators import true_divide


def add(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x + y`. Strings are joined."""
    return ew.add.binary(x, y)


def subtract(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x - y`."""
    return ew.subtract.binary(x, y)


def multiply(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x * y`."""
    return ew.multiply.binary(x, y)


def divide(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x / y`. Integers give a floating-point result."""
    return true_divide(x, y)


def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x / y` as Python does. Integers give a floating-point result."""
    return true_divide(x, y)


def realdiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x / y` for floating-point or complex operands."""
    return ew.divide(x, y)


def floordiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x / y`, rounded down."""
    return ew.floordiv.binary(x, y)


def floormod(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return the remainder of `x // y`, which has the sign of `y`."""
    return ew.floormod.binary(x, y)


@fused
def truncatediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x / y`, rounded toward zero."""
    x, y = convert_all((x, y))
    if x.dtype.is_integer:
        return ew.floordiv(x - truncatemod(x, y), y)
    quotient = ew.divide(x, y)
    return ew.select(quotient < 0, ew.ceil(quotient), ew.floor(quotient))


def truncatemod(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return the remainder of `truncatediv`, which has the sign of `x`."""
    x, y = convert_all((x, y))
    if x.dtype.is_floating:
        rest = abs(x) % abs(y)
        return ew.select(x < 0, -rest, rest)
    rest = x % y
    return ew.select((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


def pow_(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x` to the power `y`."""
    return ew.power.binary(x, y)


def maximum(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return the larger of `x` and `y`. On a tie the gradient goes to `x`."""
    return ew.maximum.binary(x, y)


def minimum(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return the smaller of `x` and `y`. On a tie the gradient goes to `x`."""
    return ew.minimum.binary(x, y)


def negative(x: Any, name: str | None = None) -> Tensor:
    """Return `-x`."""
    return ew.negative(x)


def abs_(x: Any, name: str | None = None) -> Tensor:
    """Return the magnitude of each element."""
    return ew.absolute(x)


def sign(x: Any, name: str | None = None) -> Tensor:
    """Return -1, 0 or 1 for each element, or `x / |x|` if it is complex."""
    return ew.sign(x)


def reciprocal(x: Any, name: str | None = None) -> Tensor:
    """Return `1 / x`."""
    return ew.reciprocal(x)


def square(x: Any, name: str | None = None) -> Tensor:
    """Return `x * x`."""
    x = convert(x)
    return ew.multiply.binary(x, x)


@fused
def squared_difference(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return the square of the distance between `x` and `y`."""
    difference = ew.subtract(x, y)
    return difference * (ew.conj(difference) if difference.dtype.is_complex else difference)


@fused
def divide_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x / y`, but 0 where `y` is 0."""
    x, y = convert_all((x, y))
    is_zero = y == 0
    # The inner selection keeps NaN out of the gradient.
    return ew.select(is_zero, 0, true_divide(x, ew.select(is_zero, 1, y)))


@fused
def multiply_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Return `x * y`, but 0 where `y` is 0, even if `x` is infinite or NaN."""
    x, y = convert_all((x, y))
    return ew.multiply(ew.select((y == 0) & (x - x != 0), 0, x), y)


@fused
def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """Return `1 / x`, but 0 where `x` is 0."""
    return divide_no_nan(1, convert(x))


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """Multiply a tensor or `IndexedSlices` by a scalar. Slices stay slices."""
    values = convert(x.values if isinstance(x, IndexedSlices) else x)
    scalar = convert(scalar, values.dtype)
    if scalar._type.shape not in ((), None):
        raise ValueError(f"`scalar` must have rank 0, but has shape {scalar.shape}.")
    scaled = ix.refine(scalar, ()) * values
    return IndexedSlices(scaled, x.indices, x.dense_shape) if isinstance(x, IndexedSlices) else scaled


def add_n(inputs: Sequence[Any], name: str | None = None) -> Tensor:
    """Add tensors or `IndexedSlices` of one shape. Nothing broadcasts."""
    if not hasattr(inputs, "__iter__") or not (inputs := list(inputs)):
        raise ValueError("`inputs` must be a list of at least one tensor.")
    return _add_n(convert_all(inputs))


@op(terms="terms")
def _add_n(terms: Sequence[Tensor]) -> Tensor:
    shape = dims(terms[0])
    terms = [expect_same(x, shape, dims(x), "add_n", "the shapes") for x in terms]
    dtype = terms[0].dtype
    # Terms of another dtype are left for `add` to refuse.
    wide = total_dtype(dtype, len(terms)) if all(x.dtype is dtype for x in terms) else None
    if wide is None or len(terms) <= 2:
        return functools.reduce(ew.add, terms)
    return ew.cast(functools.reduce(ew.add, [ew.cast(x, wide) for x in terms]), dtype)


def accumulate_n(
    inputs: Sequence[Any], shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """Return `add_n(inputs)`, and check its shape and dtype if they are given."""
    total = add_n(inputs)
    if tensor_dtype is not None and dtypes.as_dtype(tensor_dtype) is not total.dtype:
        raise TypeError(f"`tensor_dtype` is {tensor_dtype!r}, but the inputs are {total.dtype!r}.")
    total.shape.assert_is_compatible_with(shape)
    return total


def polyval(coeffs: Sequence[Any], x: Any, name: str | None = None) -> Tensor:
    """Evaluate a polynomial whose coefficients are listed from the highest power down."""
    if not isinstance(coeffs, list):
        raise ValueError(f"`coeffs` must be a list, not {type(coeffs).__name__}.")
    x = convert(x)
    if not coeffs:
        return ix.full_like(x)
    terms = [convert(coefficient, None, x.dtype) for coefficient in coeffs]
    if len(terms) == 1:
        return terms[0] + ix.full_like(x)
    return functools.reduce(lambda total, coefficient: coefficient + total * x, terms)


def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    """Return the floating-point number next to `x1` in the direction of `x2`."""
    x, y = ew.operands("nextafter", ew.FLOATS, x1, x2)
    # Magnitudes have the order of their bit patterns.
    bits = ew.bitcast(abs(x), dtypes.as_dtype(f"int{8 * x.dtype.size}"))
    outward = (x == 0) | ((y > x) == (x > 0))
    magnitude = ew.bitcast(ew.select(outward, bits + 1, bits - 1), x.dtype)
    moved = ew.select(ew.select(x == 0, y, x) < 0, -magnitude, magnitude)
    return ew.stop_gradient(ew.select((x < y) | (x > y), moved, ew.select(x == y, y, x + y)))


EXPORTS = {
    "add": "add math.add",
    "subtract": "subtract math.subtract",
    "multiply": "multiply math.multiply",
    "divide": "divide math.divide",
    "truediv": "truediv math.truediv",
    "pow_": "pow math.pow",
    "maximum": "maximum math.maximum",
    "minimum": "minimum math.minimum",
    "negative": "negative math.negative",
    "abs_": "abs math.abs",
    "sign": "sign math.sign",
    "square": "square math.square",
    "scalar_mul": "scalar_mul math.scalar_mul",
    "add_n": "add_n math.add_n",
    "floordiv": "math.floordiv",
    "reciprocal": "math.reciprocal",
    "squared_difference": "math.squared_difference",
    "divide_no_nan": "math.divide_no_nan",
    "multiply_no_nan": "math.multiply_no_nan",
    "reciprocal_no_nan": "math.reciprocal_no_nan",
    "accumulate_n": "math.accumulate_n",
    "nextafter": "math.nextafter",
    "polyval": "math.polyval",
    "floormod": "math.floormod math.mod",
    "realdiv": "realdiv",
    "truncatediv": "truncatediv",
    "truncatemod": "truncatemod",
}
