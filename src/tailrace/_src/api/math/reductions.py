"""Reductions and running totals. `axis` is one axis, several, or None for all."""

from __future__ import annotations

import functools
import math
from typing import Any

from tailrace._src.api.array import shortcuts
from tailrace._src.api.math.logic import is_finite
from tailrace._src.core import dtypes
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError
from tailrace._src.core.shortcuts import shortcut
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import cond, loop
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.rank_rules import (
    FLAT,
    flat_without_axis,
    kept_rank,
)
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import argreduce, reduce, running
from tailrace._src.primitives.sizes import Size, as_axes, as_axis, as_size, dim, dims, larger, product

_WIDE_FLOATS = {dtypes.float32, dtypes.float64}


def _plain_axes(x: Any, axis: Any) -> tuple[int, ...] | None:
    """Return the axes in the usual eager call, for which the general conversions take longer than NumPy."""
    if type(x) is not EagerTensor or context.builder is not None:
        return None
    rank = x._value.ndim
    if axis is None:
        return tuple(range(rank))
    return (axis % rank,) if type(axis) is int and -rank <= axis < rank else None


def _reduce(name: str, kinds: str, combine: str, x: Any, axis: Any, keepdims: bool | None) -> Tensor:
    if (axes := _plain_axes(x, axis)) is not None and x.dtype.kind in kinds:
        return reduce(x, axes, combine, bool(keepdims))
    (x,) = ew.operands(name, kinds, x)
    if type(axis) is not SymbolicTensor or axis._type.shape != (None,) or x._type.shape is None:
        return _reduce_in_general(name, combine, x, axis, keepdims)
    kept = _reduce_chosen(name, combine, x, axis)
    if keepdims:
        return kept
    # Only the running graph knows this one's rank. A reshape has no need of that, and takes `kept` instead.
    result = _reduce_in_general(name, combine, x, axis, keepdims)
    if type(result) is SymbolicTensor:
        result._facts["same elements"] = kept
    return result


def _reduce_chosen(name: str, combine: str, x: Tensor, axes: Tensor) -> Tensor:
    """Reduce, keeping the axes, along those that a vector of unknown length lists."""
    rank = rank_of(x)
    are_valid = reduce((axes >= -rank) & (axes < rank), [0], "minimum")
    x = require(x, are_valid, f"{name}: an axis is out of range for rank {rank}")

    def reduced_if_listed(x: Tensor, axis: int) -> Tensor:
        is_listed = reduce((axes == axis) | (axes == axis - rank), [0], "maximum")
        return cond(is_listed, lambda: [reduce(x, [axis], combine, True)], lambda: [x])[0]

    return functools.reduce(reduced_if_listed, range(rank), x)


@op(x=flat_without_axis, result=kept_rank("x"))
def _reduce_in_general(name: str, combine: str, x: Tensor, axis: Any, keepdims: bool | None) -> Tensor:
    return reduce(x, as_axes(axis, rank_of(x), name), combine, bool(keepdims))


@shortcut(shortcuts.reduce_sum)
def reduce_sum(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Add the elements along axes."""
    return _reduce("reduce_sum", ew.NUMBERS, "add", input_tensor, axis, keepdims)


def reduce_prod(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Multiply the elements along axes."""
    return _reduce("reduce_prod", ew.NUMBERS, "multiply", input_tensor, axis, keepdims)


@shortcut(shortcuts.reduce_max)
def reduce_max(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the largest element along axes. Ties share the gradient."""
    return _reduce("reduce_max", ew.REALS, "maximum", input_tensor, axis, keepdims)


@shortcut(shortcuts.reduce_min)
def reduce_min(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the smallest element along axes. Ties share the gradient."""
    return _reduce("reduce_min", ew.REALS, "minimum", input_tensor, axis, keepdims)


def reduce_any(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return whether any boolean along axes holds."""
    return _reduce("reduce_any", "b", "maximum", input_tensor, axis, keepdims)


def reduce_all(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return whether every boolean along axes holds."""
    return _reduce("reduce_all", "b", "minimum", input_tensor, axis, keepdims)


@shortcut(shortcuts.reduce_mean)
def reduce_mean(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the mean along axes. The mean of integers is rounded toward zero."""
    x = input_tensor
    if (axes := _plain_axes(x, axis)) is not None and x.dtype in _WIDE_FLOATS and x._value.size:
        total = reduce(x, axes, "add", keepdims)
        return ew.divide.binary(total, x._value.size // total._value.size)
    return _mean(ew.operands("reduce_mean", ew.NUMBERS, x)[0], axis, keepdims)


@op(x=flat_without_axis, result=kept_rank("x"))
def _mean(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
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
    return ew.cast(total / (count if isinstance(count, int) else ew.cast(count, wide)), x.dtype)


def squared_magnitude(x: Tensor) -> Tensor:
    """Return `abs(x) ** 2`, with a finite gradient at zero."""
    return ew.real(x * ew.conj(x)) if x.dtype.is_complex else x * x


def safe_sqrt(x: Tensor) -> Tensor:
    """Return `sqrt(x)`, with a gradient of zero at zero, where the true one is not finite."""
    return ew.select(x == 0, 0, ew.sqrt(ew.select(x == 0, 1, x)))


def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the mean squared distance from the mean along axes."""
    x = convert(input_tensor)
    if x.dtype.kind not in ew.INEXACT:
        raise TypeError(f"Input must be either real or complex, not {x.dtype.name}.")
    wide = ew.widened(x)
    variance = reduce_mean(squared_magnitude(wide - reduce_mean(wide, axis, True)), axis, keepdims)
    return ew.cast(variance, x.dtype.real_dtype)


def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the square root of `reduce_variance`."""
    x = convert(input_tensor)
    return ew.cast(ew.sqrt(reduce_variance(ew.widened(x), axis, keepdims)), x.dtype.real_dtype)


def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return the square root of the sum of squared magnitudes along axes."""
    x = convert(input_tensor)
    total = reduce_sum(squared_magnitude(ew.widened(x)), axis, keepdims)
    total = ew.cast(total, dtypes.float64) if x.dtype.is_integer else total
    return ew.cast(safe_sqrt(total), x.dtype)


@op(input_tensor=flat_without_axis, result=kept_rank("input_tensor"))
def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Return `log(sum(exp(x)))` along axes, without overflow or underflow."""
    (x,) = ew.operands("reduce_logsumexp", ew.FLOATS, input_tensor)
    axes = as_axes(axis, rank_of(x), "reduce_logsumexp")
    wide = ew.widened(x)
    peak = reduce(ew.stop_gradient(wide), axes, "maximum")
    peak = ew.select(is_finite(peak), peak, 0)
    result = ew.cast(ew.log(reduce(ew.exp(wide - ix.insert_axes(peak, axes)), axes)) + peak, x.dtype)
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
    count = reduce_sum(ew.cast(x != ix.zero(x.dtype), dtypes.int64), axis, bool(keepdims))
    return ew.cast(count, dtypes.as_dtype(dtype))


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """Return the share of elements that are zero, as float32. It is NaN if there are none at all."""
    x = convert(value)
    return ew.cast(reduce_mean(ew.cast(x == ix.zero(x.dtype), dtypes.float64)), dtypes.float32)


def _argreduce(name: str, combine: str, x: Any, axis: Any, output_type: Any) -> Tensor:
    axis = 0 if axis is None else axis
    if output_type is dtypes.int64 and (axes := _plain_axes(x, axis)) is not None:
        return argreduce(x, axes[0], combine)
    return _argreduce_in_general(name, combine, convert(x), axis, dtypes.as_dtype(output_type))


@op(axis=0)
def _argreduce_in_general(name: str, combine: str, x: Tensor, axis: Any, dtype: DType) -> Tensor:
    if not dtype.is_integer:
        raise rejection(DTypeError(f"`output_type` must be an integer type, not {dtype.name}"), name)
    return ew.cast(argreduce(x, as_axis(axis, rank_of(x), name), combine), dtype)


@shortcut(shortcuts.argmax)
def argmax(input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    """Return the index of the first largest element along one axis, by default axis 0."""
    return _argreduce("argmax", "maximum", input, axis, output_type)


@shortcut(shortcuts.argmin)
def argmin(input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    """Return the index of the first smallest element along one axis, by default axis 0."""
    return _argreduce("argmin", "minimum", input, axis, output_type)


@op(result="x")
def cumsum(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Return the running sum along an axis. With `exclusive`, each leaves out its own element."""
    x = convert(x)
    return running(x, as_axis(axis, rank_of(x), "cumsum"), "add", exclusive, reverse)


@op(result="x")
def cumprod(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Return the running product along an axis. With `exclusive`, each leaves out its own element."""
    x = convert(x)
    return running(x, as_axis(axis, rank_of(x), "cumprod"), "multiply", exclusive, reverse)


def _log_add_exp(x: Tensor, y: Tensor) -> Tensor:
    peak = ew.stop_gradient(ew.maximum(x, y))
    finite = is_finite(peak)
    # Masking the operands, and not only the result, keeps NaN out of the gradient.
    total = ew.exp(ew.select(finite, x - peak, 0)) + ew.exp(ew.select(finite, y - peak, 0))
    return peak + ew.log(total)


def _delayed(x: Tensor, axis: int, count: Size, filler: float) -> Tensor:
    """Move the elements `count` places along an axis, and let `filler` in behind them."""
    low = [count if i == axis else 0 for i in range(rank_of(x))]
    padded = ix.pad(x, low, [0] * len(low), convert(filler, x.dtype))
    return ix.slice_axis(padded, axis, 0, dim(x, axis))


@op(result="x")
def cumulative_logsumexp(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Return `log(cumsum(exp(x)))` along an axis, without overflow or underflow."""
    (total,) = ew.operands("cumulative_logsumexp", ew.FLOATS, x)
    axis = as_axis(axis, rank_of(total), "cumulative_logsumexp")
    if reverse:
        return ix.flip(cumulative_logsumexp(ix.flip(total, [axis]), axis, exclusive), [axis])
    length = dim(total, axis)
    places = ix.reshape(ix.iota(length, dtypes.int64), [length, *[1] * (rank_of(total) - axis - 1)])

    # No one shift suits every prefix, so each round doubles the span that an element has summed.
    def double(_: Tensor, span: Tensor, total: Tensor) -> list[Tensor]:
        # A filler of minus infinity would need no mask, but `enable_check_numerics` would report it.
        longer = _log_add_exp(total, _delayed(total, axis, as_size(span), 0.0))
        return [2 * span < length, 2 * span, ew.select(places < span, total, longer)]

    span = convert(1, dtypes.int64)
    total = loop(double, [span < length, span, total])[2]
    return _delayed(total, axis, 1, -math.inf) if exclusive else total


@op(x=FLAT)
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
    "cumulative_logsumexp": "math.cumulative_logsumexp",
    "cumprod": "math.cumprod",
    "is_non_decreasing": "math.is_non_decreasing",
    "is_strictly_increasing": "math.is_strictly_increasing",
    "zero_fraction": "math.zero_fraction nn.zero_fraction",
}
