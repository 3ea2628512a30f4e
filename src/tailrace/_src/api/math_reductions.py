"""Reductions and running totals. `axis` is one axis, several, or None for all."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.math_logic import is_finite
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives import elementwise as ew
from tailrace._src.primitives import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.deferred import op
from tailrace._src.primitives.reductions import argreduce, reduce, running
from tailrace._src.primitives.sizes import as_axes, as_axis, dim, dims, larger, product


@op
def _reduce(name: str, combine: str, x: Tensor, axis: Any, keepdims: bool | None) -> Tensor:
    return reduce(x, as_axes(axis, rank_of(x), name), combine, bool(keepdims))


def reduce_sum(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Add the elements along axes."""
    return _reduce("reduce_sum", "add", convert(input_tensor), axis, keepdims)


def reduce_prod(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Multiply the elements along axes."""
    return _reduce("reduce_prod", "multiply", convert(input_tensor), axis, keepdims)


def reduce_max(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the largest element along axes. Ties share the gradient."""
    (x,) = ew.operands("reduce_max", ew.REALS, input_tensor)
    return _reduce("reduce_max", "maximum", x, axis, keepdims)


def reduce_min(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the smallest element along axes. Ties share the gradient."""
    (x,) = ew.operands("reduce_min", ew.REALS, input_tensor)
    return _reduce("reduce_min", "minimum", x, axis, keepdims)


def reduce_any(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return whether any boolean along axes holds."""
    (x,) = ew.operands("reduce_any", "b", input_tensor)
    return _reduce("reduce_any", "maximum", x, axis, keepdims)


def reduce_all(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return whether every boolean along axes holds."""
    (x,) = ew.operands("reduce_all", "b", input_tensor)
    return _reduce("reduce_all", "minimum", x, axis, keepdims)


@op
def reduce_mean(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the mean along axes. The mean of integers is rounded toward zero."""
    (x,) = ew.operands("reduce_mean", ew.NUMBERS, input_tensor)
    axes = as_axes(axis, rank_of(x), "reduce_mean")
    count = product([dim(x, i) for i in axes])
    if x.dtype.is_integer:
        wide = dtypes.uint64 if x.dtype.is_unsigned else dtypes.int64
        total = reduce(ew.cast(x, wide), axes, "add", keepdims)
        divisor = ew.cast(convert(larger(count, 1), dtypes.int64), wide)
        return ew.cast(ew.sign(total) * (abs(total) // divisor), x.dtype)
    # In half precision the sum and the count could overflow where the mean does not.
    wide = dtypes.float32 if x.dtype.size == 2 else x.dtype
    total = reduce(ew.cast(x, wide), axes, "add", keepdims)
    return ew.cast(total / (count if type(count) is int else ew.cast(count, wide)), x.dtype)


def _squared_magnitude(x: Tensor) -> Tensor:
    return ew.real(x * ew.conj(x)) if x.dtype.is_complex else x * x


def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the mean squared distance from the mean along axes."""
    x = convert(input_tensor)
    if x.dtype.kind not in ew.INEXACT:
        raise TypeError(f"Input must be either real or complex, not {x.dtype.name}.")
    return reduce_mean(_squared_magnitude(x - reduce_mean(x, axis, True)), axis, keepdims)


def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the square root of `reduce_variance`."""
    return ew.sqrt(reduce_variance(input_tensor, axis, keepdims))


def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the square root of the sum of squared magnitudes along axes."""
    x = convert(input_tensor)
    total = reduce_sum(_squared_magnitude(x), axis, keepdims)
    return ew.cast(ew.sqrt(ew.cast(total, dtypes.float64) if x.dtype.is_integer else total), x.dtype)


@op
def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return `log(sum(exp(x)))` along axes, without overflow or underflow."""
    (x,) = ew.operands("reduce_logsumexp", ew.FLOATS, input_tensor)
    axes = as_axes(axis, rank_of(x), "reduce_logsumexp")
    peak = reduce(ew.stop_gradient(x), axes, "maximum")
    peak = ew.select(is_finite(peak), peak, 0)
    result = ew.log(reduce(ew.exp(x - ix.insert_axes(peak, axes)), axes)) + peak
    return ix.insert_axes(result, axes) if keepdims else result


def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """Count the elements along axes that are not zero, False or the empty string."""
    x = convert(input)
    count = _reduce("count_nonzero", "add", ew.cast(x != ix.zero(x.dtype), dtypes.int64), axis, keepdims)
    return ew.cast(count, dtypes.as_dtype(dtype))


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """Return the share of elements that are zero, as float32. It is NaN if there are none at all."""
    x = convert(value)
    return ew.cast(reduce_mean(ew.cast(x == ix.zero(x.dtype), dtypes.float64)), dtypes.float32)


@op
def _argreduce(name: str, combine: str, x: Tensor, axis: Any, output_type: Any) -> Tensor:
    dtype = dtypes.as_dtype(output_type)
    if not dtype.is_integer:
        raise TypeError(f"{name}: `output_type` must be an integer type, not {dtype.name}.")
    return ew.cast(argreduce(x, as_axis(0 if axis is None else axis, rank_of(x), name), combine), dtype)


def argmax(input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    """Return the index of the first largest element along one axis, by default axis 0."""
    return _argreduce("argmax", "maximum", convert(input), axis, output_type)


def argmin(input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    """Return the index of the first smallest element along one axis, by default axis 0."""
    return _argreduce("argmin", "minimum", convert(input), axis, output_type)


@op
def cumsum(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Return the running sum along an axis. With `exclusive`, each leaves out its own element."""
    x = convert(x)
    return running(x, as_axis(axis, rank_of(x), "cumsum"), "add", exclusive, reverse)


@op
def cumprod(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Return the running product along an axis. With `exclusive`, each leaves out its own element."""
    x = convert(x)
    return running(x, as_axis(axis, rank_of(x), "cumprod"), "multiply", exclusive, reverse)


@op
def _neighbours(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return every element but the last, and every element but the first, in row-major order."""
    size = product(dims(x))
    flat, count = ix.reshape(x, [size]), larger(size - 1, 0)
    return ix.slice_axis(flat, 0, 0, count), ix.slice_axis(flat, 0, size - count, count)


def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    """Return whether no element, in row-major order, is smaller than the one before."""
    return reduce_all(ew.less_equal(*_neighbours(convert(x))))


def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    """Return whether each element, in row-major order, is larger than the one before."""
    return reduce_all(ew.less(*_neighbours(convert(x))))


EXPORTS = {
    "reduce_sum": "reduce_sum math.reduce_sum",
    "reduce_prod": "reduce_prod math.reduce_prod",
    "reduce_max": "reduce_max math.reduce_max",
    "reduce_min": "reduce_min math.reduce_min",
    "reduce_any": "reduce_any math.reduce_any",
    "reduce_all": "reduce_all math.reduce_all",
    "reduce_mean": "reduce_mean math.reduce_mean",
    "reduce_logsumexp": "reduce_logsumexp math.reduce_logsumexp",
    "argmax": "argmax math.argmax",
    "argmin": "argmin math.argmin",
    "cumsum": "cumsum math.cumsum",
    "reduce_variance": "math.reduce_variance",
    "reduce_std": "math.reduce_std",
    "reduce_euclidean_norm": "math.reduce_euclidean_norm",
    "count_nonzero": "math.count_nonzero",
    "cumprod": "math.cumprod",
    "is_non_decreasing": "math.is_non_decreasing",
    "is_strictly_increasing": "math.is_strictly_increasing",
    "zero_fraction": "math.zero_fraction nn.zero_fraction",
}
