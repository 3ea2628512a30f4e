"""Sobol's sequence, with the direction numbers of Joe and Kuo (2008)."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import constant
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_size, expect, is_known

_MOST_AXES, _BITS = 21200, 31


@functools.lru_cache(maxsize=8)
def _directions(count: int) -> Array:
    """Return, for each bit of a point's number, what it toggles in each of the first axes."""
    from scipy.stats import qmc

    return np.array(qmc.Sobol(count, scramble=False, bits=_BITS)._sv.T, np.int32, order="C")


def sobol_sample(
    dim: Any, num_results: Any, skip: Any = 0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """Return points that fill a unit cube evenly. The first of the sequence, zero, is always left out."""
    axes, count, first, dtype = as_size(dim), as_size(num_results), as_size(skip), dtypes.as_dtype(dtype)
    if dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"sobol_sample: `dtype` must be float32 or float64, not {dtype.name}.")
    end, number = first + count, ix.zero(dtypes.int64) + 1
    for ok, problem, fact in (
        ((axes >= 1) & (axes <= _MOST_AXES), f"dim must be in [1, {_MOST_AXES}], not {{}}", axes),
        (count >= 1, "num_results must be at least one, not {}", count),
        (first >= 0, "skip must be non-negative, not {}", first),
        (end < 2**_BITS - 1, "num_results + skip must be less than 2**31 - 1, not {}", end),
    ):
        number = expect(number, ok, "sobol_sample", problem, fact)
    table = constant(_directions(axes if is_known(axes) else _MOST_AXES), dtypes.int32)
    table = ix.slice_axis(table, 1, 0, axes)
    numbers = ix.insert_axes(ew.cast(ix.iota(count) + (number + first), dtypes.int32), [1])
    gray, points = numbers ^ ew.right_shift(numbers, 1), ix.zero(dtypes.int32)
    for bit in range(end.bit_length() if is_known(end) else _BITS):
        points = points ^ ew.select((gray & (1 << bit)) != 0, ix.take(table, bit), 0)
    return ew.cast(points, dtype) * 2.0**-_BITS


EXPORTS = {"sobol_sample": "math.sobol_sample"}
