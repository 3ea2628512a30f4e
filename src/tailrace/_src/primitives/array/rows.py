"""Rows of different lengths, whose values lie end to end in one tensor."""

from __future__ import annotations

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dispatch import apply
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import Dims, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import scatter
from tailrace._src.primitives.math.reductions import running
from tailrace._src.primitives.sizes import Size, dim


def _infer_row_ids(splits: Type, count: Dims) -> TensorType:
    return TensorType(dtypes.int64, ix.check_sizes(count))


def _row_ids(splits: Array, count: tuple[int]) -> Array:
    lengths = splits[1:] - splits[:-1]
    if not len(splits) or splits[0] != 0 or splits[-1] != count[0] or (lengths < 0).any():
        raise errors.invalid(f"The row splits do not rise from 0 to {count[0]}, the number of values.")
    return np.arange(len(lengths)).repeat(lengths)


def _expand_row_ids(splits: Tensor, count: tuple[Size]) -> Tensor:
    # The row of a value is the number of rows that have ended by then.
    limits = ix.slice_axis(splits, 0, 1, dim(splits, 0) - 1)
    ended = scatter(ix.zeros([count[0] + 1], dtypes.int64), ix.full_like(limits, 1), [limits], 0, "add")
    return running(ix.slice_axis(ended, 0, 0, count[0]), 0)


# A composite, so that eager mode makes one call to NumPy.
ROW_IDS = Primitive(
    "row_ids", _infer_row_ids, _row_ids, (), sizes=("count",), expand=_expand_row_ids, checks_values=True
)


def row_ids(splits: Tensor, count: Size) -> Tensor:
    """Return the row of each of `count` values, given the int64 positions at which rows start and end."""
    return apply(ROW_IDS, splits, count=(count,))
