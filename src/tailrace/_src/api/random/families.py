"""Draws from the gamma, Poisson and binomial distributions, whose parameters may differ for each element.

They are worked out in float64, by loops that run until every element has its value.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.random.samplers import dtype_for, until_accepted
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import loop
from tailrace._src.primitives.control.rank_rules import sizes_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random, special
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, as_sizes, broadcast_sizes, dims

_WIDE = dtypes.float64
# From this rate on, rejection is valid, and quicker than counting up from zero.
_LARGE_RATE = 10


def _wide(parameter: Any) -> Tensor:
    return ew.cast(convert(parameter, None, _WIDE), _WIDE)


def _result_shape(shape: Any, parameters: Sequence[Tensor], whole: bool) -> tuple[Size, ...]:
    """`shape` is that of the whole result, or else only the part that comes before the parameters' axes."""
    return as_sizes(shape) + (() if whole else broadcast_sizes(*map(dims, parameters)))


def _uniform(key: Tensor, number: int, like: Tensor) -> Tensor:
    return random.uniform(random.fold(key, number), dims(like), _WIDE)


def _any(mask: Tensor) -> Tensor:
    return reduce(mask, range(rank_of(mask)), "maximum")


def _standard_gamma(key: Tensor, alpha: Tensor) -> Tensor:
    """Marsaglia and Tsang's method (2000). An `alpha` below 1 is raised by 1, and the draw scaled back."""
    small = alpha < 1
    d = ew.select(small, alpha + 1, alpha) - 1 / 3
    c = 1 / ew.sqrt(9 * d)

    def propose(key: Tensor) -> tuple[Tensor, Tensor]:
        x = random.normal(key, dims(alpha), _WIDE)
        root = 1 + c * x
        v = root * root * root
        return d * v, (v <= 0) | (ew.log(_uniform(key, 0, alpha)) > 0.5 * x * x + d * (1 - v + ew.log(v)))

    draws = until_accepted(random.fold(key, 0), dims(alpha), _WIDE, propose)
    draws = ew.select(small, draws * ew.exp(ew.log(_uniform(key, 1, alpha)) / alpha), draws)
    return ew.select(alpha < 0, float("nan"), ew.maximum(draws, dtypes.float_info(dtypes.float64).tiny))


@op(shape=1)
def gamma(key: Tensor, shape: Any, alpha: Any, beta: Any, dtype: Any, whole: bool) -> Tensor:
    """Draw from gamma distributions. A draw too small for the dtype becomes its smallest normal number."""
    dtype = dtype_for("random.gamma", dtype)
    alpha, beta = (_wide(convert(p, dtype)) for p in (alpha, 1 if beta is None else beta))
    alpha = ix.broadcast(alpha, _result_shape(shape, [alpha, beta], whole))
    draws = random.moving_with_alpha(_standard_gamma(key, ew.stop_gradient(alpha)), alpha)
    return ew.maximum(ew.cast(draws / beta, dtype), dtypes.float_info(dtype).tiny)


def _poisson_by_counting(key: Tensor, rate: Tensor) -> Tensor:
    """Take the chances of 0, 1, 2, ... events off a uniform draw until it is used up."""

    def step(_: Tensor, events: Tensor, chance: Tensor, left: Tensor, counts: Tensor) -> list[Tensor]:
        left, events = left - chance, events + 1
        going = (left >= 0) & (chance > 0)
        return [_any(going), events, chance * rate / events, left, ew.select(going, events, counts)]

    start = [convert(True), convert(0, _WIDE), ew.exp(-rate), _uniform(key, 0, rate), ix.full_like(rate)]
    return loop(step, start)[-1]


def _poisson_by_rejection(key: Tensor, rate: Tensor, wanted: Tensor) -> Tensor:
    """Hörmann's transformed rejection (1993), for the elements that are `wanted`."""
    b = 0.931 + 2.53 * ew.sqrt(rate)
    a = 0.02483 * b - 0.059

    def propose(key: Tensor) -> tuple[Tensor, Tensor]:
        u, v = _uniform(key, 0, rate) - 0.5, _uniform(key, 1, rate)
        edge = 0.5 - abs(u)
        k = ew.floor((2 * a / edge + b) * u + rate + 0.43)
        hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        above = ew.log(hat) > k * ew.log(rate) - rate - special.gammaln(k + 1)
        certain = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        return k, wanted & ~certain & (above | (k < 0) | ((edge < 0.013) & (v > edge)))

    return until_accepted(random.fold(key, 1), dims(rate), _WIDE, propose)


@op(shape=1)
def poisson(key: Tensor, shape: Any, lam: Any, dtype: Any, whole: bool) -> Tensor:
    """Draw from Poisson distributions. A rate that is not positive gives 0."""
    dtype, rate = dtype_for("random.poisson", dtype, ew.REALS), ew.stop_gradient(_wide(lam))
    rate = ix.broadcast(ew.maximum(rate, 0), _result_shape(shape, [rate], whole))
    small = rate < _LARGE_RATE
    counted = _poisson_by_counting(key, ew.select(small, rate, 0))
    counts = ew.select(small, counted, _poisson_by_rejection(key, rate, ~small))
    return ew.cast(ew.select(rate == float("inf"), rate, counts), dtype)


@op(result=sizes_of("shape"))
def binomial(key: Tensor, shape: Any, counts: Any, probs: Any, dtype: Any) -> Tensor:
    """Draw from binomial distributions, by bisecting their distribution functions."""
    dtype = dtype_for("random.binomial", dtype, ew.REALS)
    trials, chance = (ix.broadcast(ew.stop_gradient(_wide(p)), as_sizes(shape)) for p in (counts, probs))
    trials, failure = ew.floor(ew.maximum(trials, 0)), ew.minimum(ew.maximum(1 - chance, 0), 1)
    target = _uniform(key, 0, trials)

    def halve(_: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
        middle = ew.floor((low + high) / 2)
        beyond = special.betainc(trials - middle, middle + 1, failure) <= target
        # Among huge counts there may be no float between the ends.
        open_ = (middle < high) & (middle + 1 > low)
        low, high = ew.select(open_ & beyond, middle + 1, low), ew.select(open_ & ~beyond, middle, high)
        return [_any(open_), low, high]

    return ew.cast(loop(halve, [convert(True), ix.full_like(trials), trials])[2], dtype)
