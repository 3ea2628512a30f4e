"""Sums that do not drift. A running total stops growing once its rounding step is larger than the terms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Array

# Up to this many terms, a sum in single precision does not drift.
LONGEST_PLAIN_SUM = 4096
# Updates seldom all fall in one place. If this many do, its float32 total is off by less than a thousandth.
MOST_PLAIN_UPDATES = 1 << 16
_MOST_PLAIN_HALVES = 16
# Widening costs the whole tensor, so it needs an update for each this many elements.
_ELEMENTS_PER_UPDATE = 64


def scatter_margins(dtype: DType, indices: Any, updates: Any, elements: Any) -> list[Any]:
    """Return numbers of which none is negative if a scatter of these sizes needs wider totals."""
    if total_dtype(dtype, None) is dtype:
        return [-1]
    most = _MOST_PLAIN_HALVES if dtype.size == 2 else MOST_PLAIN_UPDATES
    return [indices - most - 1, updates * _ELEMENTS_PER_UPDATE - elements]


def total_dtype(dtype: DType, terms: int | None, longest: int = LONGEST_PLAIN_SUM) -> DType:
    """Return the dtype in which to add terms one after another. None stands for any number of them."""
    if dtype.kind not in "fc":
        return dtype
    if terms is None or terms > longest:
        return dtypes.complex128 if dtype.is_complex else dtypes.float64
    return dtypes.float32 if dtype.size == 2 else dtype


def add_along(x: Array, axes: tuple[int, ...]) -> Any:
    """Sum over sorted, non-negative axes. The result may have a wider dtype."""
    if x.itemsize >= 4 and (x.size <= LONGEST_PLAIN_SUM or _is_added_in_pairs(x, axes)):
        return np.add.reduce(x, axes, x.dtype)
    wide = total_dtype(dtypes.as_dtype(x.dtype), math.prod(x.shape[axis] for axis in axes))
    return np.add.reduce(x, axes, wide.numpy)


def _is_added_in_pairs(x: Array, axes: tuple[int, ...]) -> bool:
    """NumPy adds in pairs only the terms that lie side by side in memory."""
    if len(axes) == 1:
        return x.strides[axes[0]] == x.itemsize and 0 not in x.strides
    return x.flags.c_contiguous and axes == tuple(range(x.ndim - len(axes), x.ndim))
