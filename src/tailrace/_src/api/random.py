"""Random draws: from the global state, or stateless, as a function of a seed."""

from __future__ import annotations

from typing import Any

from tailrace._src.api import random_samplers as samplers
from tailrace._src.api.random_seeds import stateful_key, stateless_key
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


EXPORTS = {
    "normal": "random.normal",
    "truncated_normal": "random.truncated_normal",
    "uniform": "random.uniform",
}
