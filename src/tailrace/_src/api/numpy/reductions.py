"""Functions that sum up axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.api.array import shaping
from tailrace._src.api.math import reductions
from tailrace._src.api.numpy import elementwise
from tailrace._src.api.numpy.axes import along, as_axes
from tailrace._src.api.numpy.promotion import (
    asarray,
    counting,
    floating,
    promote,
    promote_floating,
    refuse,
    truths,
)
from tailrace._src.api.numpy.shaping import ravel
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives import sizes
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew


def _for_total(a: Any, dtype: Any) -> Tensor:
    """Unless a dtype is asked for, integers are totalled in 64 bits."""
    x = asarray(a, dtype)
    if dtype is not None or x.dtype.kind not in "biu":
        return x
    return ew.cast(x, dtypes.uint64 if x.dtype.kind == "u" else dtypes.int64)


def sum_(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    """Add up some axes, or all."""
    x = _for_total(a, dtype)
    return (reductions.reduce_any if x.dtype.kind == "b" else reductions.reduce_sum)(x, axis, bool(keepdims))


def prod(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    """Multiply along some axes, or all."""
    x = _for_total(a, dtype)
    return (reductions.reduce_all if x.dtype.kind == "b" else reductions.reduce_prod)(x, axis, bool(keepdims))


def mean(a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = None) -> Tensor:
    """Return the mean of some axes, or of all."""
    refuse(out=out)
    return reductions.reduce_mean(floating(a) if dtype is None else asarray(a, dtype), axis, bool(keepdims))


@op
def var(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, ddof: Any = 0, keepdims: Any = None
) -> Tensor:
    """Return the variance, whose divisor is the count less `ddof`."""
    refuse(out=out)
    x = floating(asarray(a, dtype))
    wide = ew.cast(x, dtypes.float32) if x.dtype.size < 4 else x
    variance = reductions.reduce_variance(wide, axis, bool(keepdims))
    if not isinstance(ddof, int) or ddof:
        count = asarray(sizes.product([sizes.dim(x, i) for i in as_axes(axis, rank_of(x))]), variance.dtype)
        variance *= count / ew.maximum(count - asarray(ddof, variance.dtype), 0)
    return asarray(variance, x.dtype.real_dtype if dtype is None else dtype)


def std(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """Return the standard deviation."""
    return elementwise.sqrt(var(a, axis, keepdims=keepdims))


def all_(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """Whether no element is zero."""
    return reductions.reduce_all(truths(a), axis, bool(keepdims))


def any_(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """Whether some element is not zero."""
    return reductions.reduce_any(truths(a), axis, bool(keepdims))


@op
def _extreme(reduce: Callable[..., Tensor], x: Tensor, axis: Any, keepdims: Any) -> Tensor:
    if 0 in [x.shape[i] for i in as_axes(axis, rank_of(x))]:
        raise ValueError("Cannot compute the largest or smallest element of an empty tensor.")
    return ew.cast(reduce(counting(x), axis, bool(keepdims)), x.dtype)


def amax(a: Any, axis: Any = None, out: None = None, keepdims: Any = None) -> Tensor:
    """Return the largest element."""
    refuse(out=out)
    return _extreme(reductions.reduce_max, asarray(a), axis, keepdims)


def amin(a: Any, axis: Any = None, out: None = None, keepdims: Any = None) -> Tensor:
    """Return the smallest element."""
    refuse(out=out)
    return _extreme(reductions.reduce_min, asarray(a), axis, keepdims)


def max_(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """Return the largest element."""
    return amax(a, axis, keepdims=keepdims)


def min_(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """Return the smallest element."""
    return amin(a, axis, keepdims=keepdims)


def ptp(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    """Return the largest element less the smallest."""
    return max_(a, axis, keepdims) - min_(a, axis, keepdims)


def argmax(a: Any, axis: int | None = None) -> Tensor:
    """Return the index of the first largest element, along an axis or in the order of `ravel`."""
    return reductions.argmax(counting(ravel(a) if axis is None else a), axis)


def argmin(a: Any, axis: int | None = None) -> Tensor:
    """Return the index of the first smallest element, along an axis or in the order of `ravel`."""
    return reductions.argmin(counting(ravel(a) if axis is None else a), axis)


def count_nonzero(a: Any, axis: Any = None) -> Tensor:
    """Count the elements that are not zero."""
    return sum_(truths(a), axis)


def _without_nan(a: Any, filler: int) -> Tensor:
    x = asarray(a)
    return ew.select(elementwise.isnan(x), filler, x) if x.dtype.kind in "fc" else x


def nansum(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Tensor:
    """Like `sum`, leaving out NaN."""
    return sum_(_without_nan(a, 0), axis, dtype, keepdims)


def nanprod(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Tensor:
    """Like `prod`, leaving out NaN."""
    return prod(_without_nan(a, 1), axis, dtype, keepdims)


def nanmean(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    """Like `mean`, leaving out NaN."""
    x = floating(a)
    total = nansum(x, axis, dtype, keepdims)
    return total / ew.cast(sum_(~elementwise.isnan(x), axis, keepdims=keepdims), total.dtype)


@op
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False) -> Any:
    """Return the weighted mean and, with `returned`, the sum of the weights too."""
    if weights is None:
        x = floating(a)
        result = mean(x, axis)
        count = sizes.product([sizes.dim(x, i) for i in as_axes(axis, rank_of(x))])
        return (result, ix.broadcast(asarray(count, x.dtype), sizes.dims(result))) if returned else result
    x, weights = promote_floating(a, weights)
    if rank_of(weights) == 1 and rank_of(x) > 1:
        if axis is None:
            raise ValueError("Axis must be specified when the shapes of `x` and `weights` differ.")
        axes = as_axes(axis, rank_of(x))
        weights = shaping.reshape(weights, [-1 if i in axes else 1 for i in range(rank_of(x))])
    total = sum_(shaping.broadcast_to(weights, sizes.dims(x)), axis)
    result = sum_(x * weights, axis) / total
    return (result, total) if returned else result


def _running(function: Callable[..., Tensor], a: Any, axis: int | None, dtype: Any) -> Tensor:
    x = asarray(a, dtype)
    if dtype is None and x.dtype.kind in "biu" and x.dtype.size < 8:
        x = ew.cast(x, dtypes.int64)
    y = counting(ravel(x) if axis is None else x)
    return ew.cast(function(y, 0 if axis is None else axis), x.dtype)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """Return running sums, along an axis or in the order of `ravel`."""
    return _running(reductions.cumsum, a, axis, dtype)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """Return running products, along an axis or in the order of `ravel`."""
    return _running(reductions.cumprod, a, axis, dtype)


@op
def diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    """Subtract from each element the one before, `n` times over."""
    if n < 0:
        raise ValueError(f"Order `n` must be non-negative. Received n={n}")
    x = asarray(a)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.dtype is dtypes.bool_ else later - earlier
    return x


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return all_(elementwise.isclose(a, b, rtol, atol, equal_nan))


@op
def array_equal(a1: Any, a2: Any) -> Tensor:
    """Whether the shapes and all the elements are equal."""
    x, y = promote(a1, a2)
    if rank_of(x) != rank_of(y):
        return asarray(False)
    pairs = list(zip(sizes.dims(x), sizes.dims(y)))
    shared = tuple(slice(sizes.smaller(m, n)) for m, n in pairs)
    result = all_(elementwise.equal(x[shared], y[shared]))
    for m, n in pairs:
        result &= m == n
    return result


EXPORTS = {
    "all_": "experimental.numpy.all",
    "allclose": "experimental.numpy.allclose",
    "amax": "experimental.numpy.amax",
    "amin": "experimental.numpy.amin",
    "any_": "experimental.numpy.any",
    "argmax": "experimental.numpy.argmax",
    "argmin": "experimental.numpy.argmin",
    "array_equal": "experimental.numpy.array_equal",
    "average": "experimental.numpy.average",
    "count_nonzero": "experimental.numpy.count_nonzero",
    "cumprod": "experimental.numpy.cumprod",
    "cumsum": "experimental.numpy.cumsum",
    "diff": "experimental.numpy.diff",
    "max_": "experimental.numpy.max",
    "mean": "experimental.numpy.mean",
    "min_": "experimental.numpy.min",
    "nanmean": "experimental.numpy.nanmean",
    "nanprod": "experimental.numpy.nanprod",
    "nansum": "experimental.numpy.nansum",
    "prod": "experimental.numpy.prod",
    "ptp": "experimental.numpy.ptp",
    "std": "experimental.numpy.std",
    "sum_": "experimental.numpy.sum",
    "var": "experimental.numpy.var",
}
