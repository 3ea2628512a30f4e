"""`tf.experimental.numpy.random`, which draws from the stream of `tf.random`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.api.numpy.promotion import as_dtype, asarray
from tailrace._src.api.random import draws, seeds
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array.indexing import broadcast
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.sizes import Size, as_sizes, broadcast_sizes, dims


def _shape(size: Any, *parameters: Tensor) -> tuple[Size, ...]:
    return broadcast_sizes((), *map(dims, parameters)) if size is None else as_sizes(size)


def seed(s: int) -> None:
    """Set the seed of `tf.random`."""
    seeds.set_seed(s)


@op
def standard_normal(size: Any = None) -> Tensor:
    """Draw from the normal distribution with mean 0 and deviation 1."""
    return draws.normal(_shape(size), dtype=dtypes.float64)


def randn(*args: Any) -> Tensor:
    """Like `standard_normal`, with an argument for each size."""
    return standard_normal(args)


@op
def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
    """Draw evenly from `low` up to but not including `high`."""
    low, high = asarray(low, float), asarray(high, float)
    return draws.uniform(_shape(size, low, high), low, high, dtypes.float64)


def random(size: Any = None) -> Tensor:
    """Draw evenly from [0, 1)."""
    return uniform(size=size)


def rand(*size: Any) -> Tensor:
    """Like `random`, with an argument for each size."""
    return uniform(size=size)


@op
def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64) -> Tensor:
    """Draw integers from `low`, or from 0, up to but not including `high`."""
    if not as_dtype(dtype).is_integer:
        raise ValueError(f"`dtype` must be an integer type, not {as_dtype(dtype).name}.")
    low, high = (asarray(x, int) for x in ((0, low) if high is None else (low, high)))
    return asarray(draws.uniform(_shape(size), low, high, dtypes.int64), dtype)


@op
def poisson(lam: Any = 1.0, size: Any = None) -> Tensor:
    """Draw counts whose mean is `lam`."""
    rates = asarray(lam, float)
    return draws.poisson([], broadcast(rates, _shape(size, rates)), dtypes.int64)


EXPORTS = {
    "poisson": "experimental.numpy.random.poisson",
    "rand": "experimental.numpy.random.rand",
    "randint": "experimental.numpy.random.randint",
    "randn": "experimental.numpy.random.randn",
    "random": "experimental.numpy.random.random",
    "seed": "experimental.numpy.random.seed",
    "standard_normal": "experimental.numpy.random.standard_normal",
    "uniform": "experimental.numpy.random.uniform",
}
