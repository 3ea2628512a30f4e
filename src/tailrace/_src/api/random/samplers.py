"""Turning a key into draws from each distribution. The stateful and stateless functions share these."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, gather
from tailrace._src.primitives.array.search import search
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.rank_rules import ShapeRule
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random
from tailrace._src.primitives.math.reductions import reduce, running
from tailrace._src.primitives.sizes import Size, as_size, as_sizes, dim, dims, expect, product

# The chance that a normal draw is within two deviations of its mean.
_WITHIN_TWO = math.erf(math.sqrt(2))
# Up to that y, sqrt(2) * erfinv(y) / y as a polynomial in -log(1 - y**2). They interpolate it at Chebyshev's
# nodes, with relative errors of 4e-8 and 7e-16.
_QUANTILE = {
    dtypes.float32: (
        1.2533140958662676,
        0.3281185615232346,
        0.016321771376455334,
        -0.003272422264483343,
        -0.00021934955033211243,
        9.208817006898173e-05,
        -6.557868454764138e-06,
    ),
    dtypes.float64: (
        1.2533141373155006,
        0.3281168738691713,
        0.016333236148415087,
        -0.003302332428121817,
        -0.0001810804555963079,
        6.591812263760797e-05,
        2.857701675657465e-06,
        -1.433654498440821e-06,
        -5.076783327202098e-08,
        3.060179999194586e-08,
        2.011332098569644e-09,
        -1.109596043540911e-09,
        6.39668761359705e-11,
        9.659958819982615e-12,
        -1.0625246412457408e-12,
    ),
}


def dtype_for(name: str, dtype: Any, kinds: str = ew.FLOATS) -> DType:
    """Convert the `dtype` argument of a distribution that can give these kinds of number."""
    found = dtypes.as_dtype(dtype)
    if found.kind not in kinds:
        raise rejection(DTypeError(f"cannot draw values of dtype {found.name}"), name)
    return found


def _spacing(dtype: DType) -> float:
    """Return the distance between the floats from 1 to 2."""
    return float(dtypes.float_info(dtype).eps)


def _is_number(value: Any, number: int) -> bool:
    return type(value) in (int, float) and value == number


def _scaled(x: Tensor, scale: Any, shift: Any) -> Tensor:
    x = x if _is_number(scale, 1) else x * convert(scale, x.dtype)
    return x if _is_number(shift, 0) else x + convert(shift, x.dtype)


@op(shape=1)
def normal(key: Tensor, shape: Any, mean: Any, stddev: Any, dtype: Any) -> Tensor:
    """Draw from a normal distribution."""
    return _scaled(random.normal(key, as_sizes(shape), dtype_for("random.normal", dtype)), stddev, mean)


@op(shape=1)
def truncated_normal(key: Tensor, shape: Any, mean: Any, stddev: Any, dtype: Any) -> Tensor:
    """Draw from a normal distribution within two deviations of its mean, by its quantile function."""
    dtype = dtype_for("random.truncated_normal", dtype)
    wide = dtype if dtype is dtypes.float64 else dtypes.float32
    # Half a step centres the uniform draws on zero.
    y = (random.uniform(key, as_sizes(shape), wide) * 2 - (1 - _spacing(wide) / 2)) * _WITHIN_TWO
    x = y * random.polynomial(-ew.log(1 - y * y), _QUANTILE[wide])
    # Rounding must not reach the bound.
    most = 2 - _spacing(dtype)
    return _scaled(ew.cast(ew.minimum(ew.maximum(x, -most), most), dtype), stddev, mean)


@op(shape=1)
def full_integers(key: Tensor, shape: Any, dtype: Any) -> Tensor:
    """Draw from all the values of an integer dtype."""
    return random.bits(key, as_sizes(shape), dtype_for("random.uniform", dtype, ew.INTEGERS))


def _integers(key: Tensor, shape: Sequence[Size], low: Tensor, high: Tensor) -> Tensor:
    if rank_of(low) or rank_of(high):
        problem = f"integer bounds must be scalars, but have shapes {low.shape} and {high.shape}"
        raise rejection(ShapeError(problem), "random.uniform")
    ordered = low < high
    message = "random.uniform: Need minval < maxval, got {} >= {}"
    start = ew.cast(require(low, ordered | (product(shape) == 0), message, low, high), dtypes.uint64)
    span = ew.select(ordered, ew.cast(high, dtypes.uint64) - start, 1)
    return ew.cast(start + random.bits(key, shape, dtypes.uint64) % span, low.dtype)


def _bound_rank(call: Any) -> ShapeRule:
    """The bounds of integers are scalars, and those of floats broadcast."""
    return 0 if dtypes.as_dtype(call.dtype).is_integer else None


@op(shape=1, minval=_bound_rank, maxval=_bound_rank)
def uniform(key: Tensor, shape: Any, minval: Any, maxval: Any, dtype: Any) -> Tensor:
    """Draw evenly from [minval, maxval)."""
    sizes, dtype = as_sizes(shape), dtypes.as_dtype(dtype)
    if dtype.kind not in ew.REALS:
        raise ValueError(f"`dtype` must be a floating-point or integer type, not {dtype.name}.")
    if dtype.is_integer:
        if minval is None or maxval is None:
            raise ValueError(f"Must specify `minval` and `maxval` for the integer dtype {dtype.name}.")
        return _integers(key, sizes, convert(minval, dtype), convert(maxval, dtype))
    x = random.uniform(key, sizes, dtype)
    maxval = 1 if maxval is None else maxval
    if _is_number(minval, 0):
        return _scaled(x, maxval, 0)
    low = convert(minval, dtype)
    return _scaled(x, convert(maxval, dtype) - low, low)


def uniform_or_full(key: Tensor, shape: Any, minval: Any, maxval: Any, dtype: Any) -> Tensor:
    """Like `uniform`, but integers with neither bound take any value of their dtype."""
    if minval is None and maxval is None and dtypes.as_dtype(dtype).is_integer:
        return full_integers(key, shape, dtype)
    return uniform(key, shape, minval, maxval, dtype)


@op
def shuffle(key: Tensor, value: Any) -> Tensor:
    """Put the rows of a tensor in a random order."""
    x = convert(value)
    if not rank_of(x):
        return x
    # Without `identity`, the gradient would be IndexedSlices.
    return gather(ew.identity(x), [argsort(random.bits(key, [dim(x, 0)], dtypes.int64))])


@op(logits=2, num_samples=0)
def categorical(key: Tensor, logits: Any, num_samples: Any, dtype: Any) -> Tensor:
    """Draw class numbers for each row of logits, by inverting the row's distribution function."""
    x, count, name = convert(logits), as_size(num_samples), "random.categorical"
    dtype = dtypes.as_dtype(dtypes.int64 if dtype is None else dtype)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"`dtype` must be int32 or int64, not {dtype.name}.")
    if rank_of(x) != 2:
        raise rejection(ShapeError(f"logits must be a matrix, but have shape {x.shape}"), name)
    rows, classes = dims(x)
    x = expect(x, classes > 0, name, "there must be at least one class")
    x = ew.cast(ew.stop_gradient(x), dtypes.float64)
    # As in TensorFlow, a class whose logit is not finite is never drawn.
    finite = abs(x) < float("inf")
    top = reduce(ew.select(finite, x, -float("inf")), [1], "maximum", keepdims=True)
    totals = running(ew.select(finite, ew.exp(x - top), 0), 1)
    targets = random.uniform(key, [rows, count], dtypes.float64) * ix.slice_axis(totals, 1, classes - 1, 1)
    return ew.cast(search(totals, targets, right=True), dtype)
