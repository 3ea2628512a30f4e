"""Primitives that place values in a sorted order."""

from __future__ import annotations

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import take_along
from tailrace._src.primitives.control.control_flow import loop
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.elementwise import REALS, common_dtype
from tailrace._src.primitives.sizes import Size, dim, dims, is_known


def _infer_search(rows: Type, values: Type, right: bool) -> TensorType:
    common_dtype([rows, values], REALS)
    return TensorType(dtypes.int64, values.shape)


def _search(rows: Array, values: Array, right: bool) -> Array:
    if dtypes.from_numpy(rows.dtype) is dtypes.bfloat16:
        rows, values = rows.astype(np.float32), values.astype(np.float32)
    found = np.empty(values.shape, np.int64)
    for i, (row, wanted) in enumerate(zip(rows, values)):
        found[i] = row.searchsorted(wanted, "right" if right else "left")
    return found


def _expand_search(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    """A binary search in which all the values step together: the place is in [low, low + span]."""

    def halve(low: Tensor, span: Size) -> tuple[Tensor, Size]:
        step = (span + 1) // 2
        probe = take_along(rows, low + (step - 1), 1)
        below = probe <= values if right else probe < values
        if values.dtype.is_floating:
            # NaN is the largest value, as it is for `argsort`.
            below = below | (values != values if right else (values != values) & (probe == probe))
        return ew.select(below, low + step, low), span - step

    low, span = ix.zeros(dims(values), dtypes.int64), dim(rows, 1)
    if is_known(span):
        # Unrolled, the steps fuse into one pass over the values.
        while span:
            low, span = halve(low, span)
        return low

    def body(_: Tensor, low: Tensor, span: Tensor) -> list[Tensor]:
        low, rest = halve(low, span)
        return [convert(rest > 0), low, convert(rest)]

    return loop(body, [span > 0, low, span])[1]


# A composite, so that eager mode makes one call to NumPy for each row.
SEARCH = Primitive("search", _infer_search, _search, gradient=(), expand=_expand_search)


def search(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    """Count, for each value, the smaller elements in its sorted row. With `right`, equal ones count too."""
    return apply(SEARCH, rows, values, right=right)
