"""Draws from the gamma, Poisson and binomial distributions, which take an unknown number of steps.

Each element has a random word that seeds a stream of its own. So a draw is an elementwise function of that
word and its parameters, and does not depend on how long its neighbours take. Every method ends for any
operands, as the lanes past the end of an array hold garbage.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import CallablePrimitive
from tailrace._src.core.primitive import Kind, Rule
from tailrace._src.core.types import TensorType, Type, broadcast_shapes
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random
from tailrace._src.primitives.math.lanes import Lanes, on_arrays, on_tensors

# From this mean on, transformed rejection is valid, and quicker than counting up from zero.
_LARGE_MEAN = 10
# If the next count's chance is a smaller share than this of what is left, that is only rounding error.
_NEGLIGIBLE = 2.0**-30
# The polynomial in 1 / x**2 that equals x * _stirling_error(x) at 1 to 6, 8, 14 and infinity.
_STIRLING = (
    0.08333333333333333,
    -0.002777777775415613,
    0.0007936499517267127,
    -0.000595140902849053,
    0.0008365726164013705,
    -0.0017717849062285494,
    0.004079211187589608,
    -0.0063623497881490024,
    0.0035257530789184507,
)
_GOLDEN, _FIRST, _SECOND = map(int, random.SPLITMIX)


def _fraction(lanes: Lanes, word: Any) -> Any:
    """Turn a random word into a number between 0 and 1, and never either."""
    return lanes.number(lanes.shift(word, 12)) * 2.0**-52 + 2.0**-53


def _uniform(lanes: Lanes, stream: Any) -> tuple[Any, Any]:
    """Take a step of SplitMix64. Return a fraction and the rest of the stream."""
    z = stream = stream + _GOLDEN
    z = (z ^ lanes.shift(z, 30)) * _FIRST
    z = (z ^ lanes.shift(z, 27)) * _SECOND
    return _fraction(lanes, z ^ lanes.shift(z, 31)), stream


def _stirling_error(x: Any) -> Any:
    """Return what Stirling's formula lacks of log(gamma(x)), to 1e-15, for a whole number from 1 on."""
    inverse = 1 / x
    return inverse * random.polynomial(inverse * inverse, _STIRLING)


def _gamma(lanes: Lanes, word: Any, alpha: Any) -> Any:
    """Marsaglia and Tsang's method (2000). An `alpha` below 1 is raised by 1, and the draw scaled back."""

    def attempt(d: Any, c: Any, stream: Any) -> tuple[Any, ...]:
        radius, stream = _uniform(lanes, stream)
        turn, stream = _uniform(lanes, stream)
        u, stream = _uniform(lanes, stream)
        x = lanes.apply(ew.sqrt, -2 * lanes.apply(ew.log, radius)) * lanes.apply(ew.cos, turn * math.pi)
        t, square = c * x, x * x
        # This is 1 - v + log(v) for v = (1 + t)**3, without the terms that cancel for a large `alpha`.
        gap = 3 * (lanes.apply(ew.log1p, t) - t) - t * t * (3 + t)
        above = (u > 1 - 0.0331 * square * square) & (lanes.apply(ew.log, u) > 0.5 * square + d * gap)
        return (t <= -1) | above, d * _cube(1 + t), stream

    def scaled_back(lanes: Lanes, word: Any, draw: Any, alpha: Any) -> Any:
        return draw * lanes.apply(ew.exp, lanes.apply(ew.log, _fraction(lanes, word)) / alpha)

    # The absolute value is for -0.
    alpha = lanes.select(alpha < 0, math.nan, lanes.apply(ew.absolute, alpha))
    small = alpha < 1
    d = lanes.select(small, alpha + 1, alpha) - 1 / 3
    draw = lanes.repeat(attempt, [d, (1 / 3) / lanes.apply(ew.sqrt, d)], [word])
    return lanes.where(small, scaled_back, word, [draw, alpha], draw)


def _cube(x: Any) -> Any:
    return x * x * x


def _by_counting(lanes: Lanes, word: Any, none: Any, growth: Any, decline: Any) -> Any:
    """Take the chances of 0, 1, 2, ... off a uniform draw until it is used up.

    The chance of 0 is `none`, and that of k + 1 is that of k times (growth - k * decline) / (k + 1).
    """

    def step(growth: Any, decline: Any, k: Any, chance: Any, left: Any) -> tuple[Any, ...]:
        # Both are kept multiplied by k!, which spares a division.
        following = k + 1
        chance, left = chance * (growth - k * decline), (left - chance) * following
        return (left >= 0) & (chance > left * _NEGLIGIBLE), k, following, chance, left

    left = _fraction(lanes, word)
    return lanes.repeat(step, [growth, decline], [left * 0, none, left])


def _candidate(lanes: Lanes, stream: Any, a: Any, b: Any, centre: Any, sure: Any) -> tuple[Any, ...]:
    """Draw a point under the hat of Hörmann's transformed rejection (1993).

    Return its count, its height, whether it needs a test against the distribution, and the stream.
    """
    u, stream = _uniform(lanes, stream)
    v, stream = _uniform(lanes, stream)
    u = u - 0.5
    edge = 0.5 - lanes.apply(ew.absolute, u)
    inverse = 1 / edge
    k = lanes.apply(ew.floor, (2 * a * inverse + b) * u + centre)
    return k, v / (a * inverse * inverse + b), (edge < 0.07) | (v > sure), stream


def _small_poisson(lanes: Lanes, word: Any, rate: Any) -> Any:
    return _by_counting(lanes, word, lanes.apply(ew.exp, -rate), rate, rate * 0)


def _large_poisson(lanes: Lanes, word: Any, rate: Any) -> Any:
    """Hörmann's PTRS."""

    def attempt(rate: Any, a: Any, b: Any, sure: Any, scale: Any, stream: Any) -> tuple[Any, ...]:
        k, height, doubtful, stream = _candidate(lanes, stream, a, b, rate + 0.43, sure)
        # The log of k's chance times sqrt(2 pi rate). No term is much larger than the distance from the mean.
        excess = k - rate + 1
        bound = excess - (k + 0.5) * lanes.apply(ew.log1p, excess / rate) - _stirling_error(k + 1)
        return doubtful & ((k < 0) | (lanes.apply(ew.log, height * scale) > bound)), k, stream

    deviation = lanes.apply(ew.sqrt, rate)
    b = 0.931 + 2.53 * deviation
    scale = (1.1239 + 1.1328 / (b - 3.4)) * deviation * math.sqrt(2 * math.pi)
    return lanes.repeat(attempt, [rate, 0.02483 * b - 0.059, b, 0.9277 - 3.6224 / (b - 2), scale], [word])


def _poisson(lanes: Lanes, word: Any, rate: Any) -> Any:
    # Infinity and NaN are passed on.
    rate = lanes.select(rate <= 0, 0, rate)
    count = lanes.where(rate < _LARGE_MEAN, _small_poisson, word, [rate], rate)
    return lanes.where((rate >= _LARGE_MEAN) & (rate < math.inf), _large_poisson, word, [rate], count)


def _small_binomial(lanes: Lanes, word: Any, n: Any, p: Any) -> Any:
    odds = p / (1 - p)
    count = _by_counting(lanes, word, lanes.apply(ew.exp, n * lanes.apply(ew.log1p, -p)), n * odds, odds)
    return lanes.select(count > n, n, count)


def _large_binomial(lanes: Lanes, word: Any, n: Any, p: Any) -> Any:
    """Hörmann's BTRS."""

    def attempt(
        n: Any,
        centre: Any,
        a: Any,
        b: Any,
        sure: Any,
        scale: Any,
        mode: Any,
        slope: Any,
        error: Any,
        stream: Any,
    ) -> tuple[Any, ...]:
        k, height, doubtful, stream = _candidate(lanes, stream, a, b, centre, sure)
        # The log of k's chance over the mode's. No term is much larger than the distance between them.
        distance, rest = k - mode, n - k
        successes = (k + 0.5) * lanes.apply(ew.log1p, distance / (mode + 1))
        failures = (rest + 0.5) * lanes.apply(ew.log1p, -distance / (n - mode + 1))
        errors = error - _stirling_error(k + 1) - _stirling_error(rest + 1)
        above = lanes.apply(ew.log, height * scale) > distance * slope - successes - failures + errors
        return (k < 0) | (k > n) | (doubtful & above), k, stream

    mean, q = n * p, 1 - p
    deviation, mode = lanes.apply(ew.sqrt, mean * q), lanes.apply(ew.floor, mean + p)
    b = 1.15 + 2.53 * deviation
    a, inverse = 0.0248 * b + 0.01 * p - 0.0873, 1 / b
    slope = lanes.apply(ew.log, (n - mode + 1) * p / ((mode + 1) * q))
    error = _stirling_error(mode + 1) + _stirling_error(n - mode + 1)
    sure, scale = 0.92 - 4.2 * inverse, (2.83 + 5.1 * inverse) * deviation
    return lanes.repeat(attempt, [n, mean + 0.5, a, b, sure, scale, mode, slope, error], [word])


def _binomial(lanes: Lanes, word: Any, trials: Any, chance: Any) -> Any:
    """Count the rarer of the two outcomes."""
    n = lanes.select((trials < 1) | (chance <= 0), 0, lanes.apply(ew.floor, trials))
    flipped = chance > 0.5
    p = lanes.select(flipped, 1 - chance, chance)
    mean = lanes.select((n <= 0) | (p <= 0), 0, n * p)
    # A mean of 0, infinity or NaN is the count itself.
    count = lanes.where((mean > 0) & (mean < _LARGE_MEAN), _small_binomial, word, [n, p], mean)
    count = lanes.where((mean >= _LARGE_MEAN) & (mean < math.inf), _large_binomial, word, [n, p], count)
    return lanes.select(flipped & (count < math.inf), n - count, count)


# By the name of the primitive: `algorithm(lanes, word, *parameters)`.
ALGORITHMS: dict[str, Rule] = {}


def _infer(*operands: Type) -> TensorType:
    return TensorType(dtypes.float64, broadcast_shapes(*(x.shape for x in operands)))


def _draw(name: str, algorithm: Rule) -> CallablePrimitive:
    ALGORITHMS[name] = algorithm
    evaluate, expand = functools.partial(on_arrays, algorithm), functools.partial(on_tensors, algorithm)
    return CallablePrimitive(name, _infer, evaluate, gradient=(), expand=expand, kind=Kind.ELEMENTWISE)


# Each takes random words of uint64 and parameters of float64, and returns float64.
gamma = _draw("random_gamma", _gamma)
poisson = _draw("random_poisson", _poisson)
binomial = _draw("random_binomial", _binomial)
