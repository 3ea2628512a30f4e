"""Draws from distributions whose parameters may differ for each element.

They are worked out in float64, most by the methods of `primitives/math/draws.py`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.math.special import erfc, ndtri
from tailrace._src.api.random.samplers import dtype_for
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import CallablePrimitive
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.rank_rules import sizes_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.math import draws, random
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, as_sizes, broadcast_sizes, dims

_WIDE = dtypes.float64
# The normal distribution function underflows at 38 deviations below the mean.
_FAR_TAIL = 30.0


def _wide(parameter: Any) -> Tensor:
    return ew.cast(convert(parameter, None, _WIDE), _WIDE)


def _result_shape(shape: Any, parameters: Sequence[Tensor], whole: bool) -> tuple[Size, ...]:
    """`shape` is that of the whole result, or else only the part that comes before the parameters' axes."""
    return as_sizes(shape) + (() if whole else broadcast_sizes(*map(dims, parameters)))


def _draw(primitive: CallablePrimitive, key: Tensor, shape: Sequence[Size], *parameters: Tensor) -> Tensor:
    """Give each element a random word. The parameters must broadcast to `shape`."""
    return primitive(
        random.bits(key, shape, dtypes.uint64),
        *(ix.broadcast(ew.stop_gradient(x), shape) for x in parameters),
    )


@op(shape=1)
def gamma(key: Tensor, shape: Any, alpha: Any, beta: Any, dtype: Any, whole: bool) -> Tensor:
    """Draw from gamma distributions. A draw too small for the dtype becomes its smallest normal number."""
    dtype = dtype_for("random.gamma", dtype)
    alpha, beta = (_wide(convert(p, dtype)) for p in (alpha, 1 if beta is None else beta))
    sizes = _result_shape(shape, [alpha, beta], whole)
    alpha = ix.broadcast(alpha, sizes)
    standard = ew.maximum(_draw(draws.gamma, key, sizes, alpha), dtypes.float_info(_WIDE).tiny)
    scaled = random.moving_with_alpha(standard, alpha) / beta
    return ew.maximum(ew.cast(scaled, dtype), dtypes.float_info(dtype).tiny)


@op(shape=1)
def poisson(key: Tensor, shape: Any, lam: Any, dtype: Any, whole: bool) -> Tensor:
    """Draw from Poisson distributions. A rate that is not positive gives 0."""
    dtype, rate = dtype_for("random.poisson", dtype, ew.REALS), _wide(lam)
    return ew.cast(_draw(draws.poisson, key, _result_shape(shape, [rate], whole), rate), dtype)


@op(result=sizes_of("shape"))
def binomial(key: Tensor, shape: Any, counts: Any, probs: Any, dtype: Any) -> Tensor:
    """Draw from binomial distributions. Counts are rounded down, and chances are clipped to [0, 1]."""
    dtype = dtype_for("random.binomial", dtype, ew.REALS)
    return ew.cast(_draw(draws.binomial, key, as_sizes(shape), _wide(counts), _wide(probs)), dtype)


def _cut_standard_normal(chance: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return a quantile of the standard normal distribution between two bounds, of which `low` is farther."""
    is_far = high < -_FAR_TAIL
    # Each formula gets harmless bounds where the other serves, so that no gradient is NaN.
    ends = [ew.select(is_far, spare, ew.maximum(x, -2 * _FAR_TAIL)) for x, spare in ((low, -1), (high, 1))]
    below, above = (erfc(ew.minimum(x, 2 * _FAR_TAIL) * -math.sqrt(0.5)) / 2 for x in ends)
    near = ndtri(below + chance * (above - below))
    # Far out, half the square of a draw is exponential, with an error of 1 / high**2 in its rate.
    top = ew.select(is_far, high, -_FAR_TAIL)
    bottom = ew.select(is_far, ew.maximum(low, 2 * top), 2 * top)
    left_out = ew.exp((top * top - bottom * bottom) / 2)
    far = -ew.sqrt(top * top - 2 * ew.log(chance + (1 - chance) * left_out))
    return ew.select(is_far, far, near)


@op(result=sizes_of("shape"))
def cut_normal(key: Tensor, shape: Any, mean: Any, stddev: Any, minval: Any, maxval: Any) -> Tensor:
    """Draw from truncated normal distributions by their quantile functions, which give the gradients too."""
    given, sizes = convert_all((mean, stddev, minval, maxval)), as_sizes(shape)
    name = "random.stateless_parameterized_truncated_normal"
    dtype = dtype_for(name, given[0].dtype)
    mean, stddev, minval, maxval = (ix.broadcast(_wide(x), sizes) for x in given)
    is_valid = reduce((stddev > 0) & (minval < maxval), range(len(sizes)), "minimum")
    stddev = require(stddev, is_valid, f"{name}: needs stddevs > 0 and minvals < maxvals")
    largest = float(dtypes.float_info(dtypes.float32).max)
    low, high = ((ew.minimum(ew.maximum(x, -largest), largest) - mean) / stddev for x in (minval, maxval))
    # The distribution function is precise in the lower tail only, so an upper one is mirrored.
    is_upper = low + high > 0
    chance = random.uniform(key, sizes, _WIDE) + dtypes.float_info(_WIDE).eps / 2
    x = _cut_standard_normal(chance, ew.select(is_upper, -high, low), ew.select(is_upper, -low, high))
    return ew.cast(ew.minimum(ew.maximum(mean + stddev * ew.select(is_upper, -x, x), minval), maxval), dtype)
