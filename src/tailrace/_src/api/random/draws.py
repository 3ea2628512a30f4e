"""Random draws: from the global state, or stateless, as a function of a seed."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.random import families, samplers
from tailrace._src.api.random.seeds import stateful_key, stateless_key
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor


def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw from a normal distribution."""
    return samplers.normal(stateful_key(seed), shape, mean, stddev, dtype)


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that is within two deviations of its mean."""
    return samplers.truncated_normal(stateful_key(seed), shape, mean, stddev, dtype)


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw evenly from [minval, maxval). `maxval` is 1 by default, but must be given for integers."""
    return samplers.uniform(stateful_key(seed), shape, minval, maxval, dtype)


def shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """Put the slices along the first axis in a random order."""
    return samplers.shuffle(stateful_key(seed), value)


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Draw `num_samples` class numbers for each row of unnormalised log-probabilities."""
    return samplers.categorical(stateful_key(seed), logits, num_samples, dtype)


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw `shape` samples from each gamma distribution with concentration `alpha` and rate `beta`.

    The result's shape is `shape` followed by that of the parameters, and it is differentiable in both.
    """
    return families.gamma(stateful_key(seed), shape, alpha, beta, dtype, whole=False)


def poisson(
    shape: Any, lam: Any, dtype: Any = dtypes.float32, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Draw `shape` counts for each rate. The result's shape is `shape` followed by that of `lam`."""
    return families.poisson(stateful_key(seed), shape, lam, dtype, whole=False)


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Like `normal`, but a function of `seed`, a pair of integers."""
    return samplers.normal(stateless_key(seed, alg), shape, mean, stddev, dtype)


def stateless_truncated_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Like `truncated_normal`, but a function of `seed`, a pair of integers."""
    return samplers.truncated_normal(stateless_key(seed, alg), shape, mean, stddev, dtype)


def stateless_parameterized_truncated_normal(
    shape: Any,
    seed: Any,
    means: Any = 0.0,
    stddevs: Any = 1.0,
    minvals: Any = -2.0,
    maxvals: Any = 2.0,
    name: str | None = None,
) -> Tensor:
    """Draw from normal distributions that are cut to intervals. The parameters broadcast to `shape`."""
    return families.cut_normal(stateless_key(seed), shape, means, stddevs, minvals, maxvals)


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Like `uniform`, but a function of `seed`. Integers with both bounds None take any value."""
    return samplers.uniform_or_full(stateless_key(seed, alg), shape, minval, maxval, dtype)


def stateless_shuffle(value: Any, seed: Any, alg: Any = "auto_select", name: str | None = None) -> Tensor:
    """Like `shuffle`, but a function of `seed`, a pair of integers."""
    return samplers.shuffle(stateless_key(seed, alg), value)


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """Like `categorical`, but a function of `seed`, a pair of integers."""
    return samplers.categorical(stateless_key(seed), logits, num_samples, dtype)


def stateless_gamma(
    shape: Any, seed: Any, alpha: Any, beta: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """Like `gamma`, but a function of `seed`, and `shape` is the whole shape of the result."""
    return families.gamma(stateless_key(seed), shape, alpha, beta, dtype, whole=True)


def stateless_poisson(
    shape: Any, seed: Any, lam: Any, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Like `poisson`, but a function of `seed`, and `shape` is the whole shape of the result."""
    return families.poisson(stateless_key(seed), shape, lam, dtype, whole=True)


def stateless_binomial(
    shape: Any, seed: Any, counts: Any, probs: Any, output_dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Count the successes in `counts` trials of chance `probs`, which both broadcast to `shape`."""
    return families.binomial(stateless_key(seed), shape, counts, probs, output_dtype)


EXPORTS = {
    "normal": "random.normal",
    "truncated_normal": "random.truncated_normal",
    "uniform": "random.uniform",
    "shuffle": "random.shuffle",
    "categorical": "random.categorical",
    "gamma": "random.gamma",
    "poisson": "random.poisson",
    "stateless_normal": "random.stateless_normal",
    "stateless_truncated_normal": "random.stateless_truncated_normal",
    "stateless_parameterized_truncated_normal": "random.stateless_parameterized_truncated_normal",
    "stateless_uniform": "random.stateless_uniform",
    "stateless_shuffle": "random.experimental.stateless_shuffle",
    "stateless_categorical": "random.stateless_categorical",
    "stateless_gamma": "random.stateless_gamma",
    "stateless_poisson": "random.stateless_poisson",
    "stateless_binomial": "random.stateless_binomial",
}
