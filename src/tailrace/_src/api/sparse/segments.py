"""Reductions over groups of chosen rows of a dense tensor."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.array.gathering import gather
from tailrace._src.api.math import segments
from tailrace._src.api.sparse.entries import bound_of, previous, require_none
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew


def _operands(
    data: Any, indices: Any, segment_ids: Any, num_segments: Any, sparse_gradient: bool
) -> tuple[Tensor, Tensor, Any]:
    """Return the arguments of the unsorted reduction that does the work."""
    ids = ew.cast(ix.refine(as_indices(segment_ids), (None,)), dtypes.int64)
    ids = require_none(
        ids, ids < previous(ids, 0), "segment ids must be increasing and >= 0, unlike number {}"
    )
    rows = gather(
        data if sparse_gradient else ew.identity(convert(data)), ix.refine(as_indices(indices), (None,))
    )
    return rows, ids, bound_of(ids) if num_segments is None else num_segments


def segment_sum(
    data: Any,
    indices: Any,
    segment_ids: Any,
    num_segments: Any = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """Add the rows of `data` that `indices` picks, by sorted ids. The gradient may be `IndexedSlices`."""
    return segments.unsorted_segment_sum(
        *_operands(data, indices, segment_ids, num_segments, sparse_gradient)
    )


def segment_mean(
    data: Any,
    indices: Any,
    segment_ids: Any,
    num_segments: Any = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """Like `segment_sum`, but take the mean. An empty segment is 0."""
    return segments.unsorted_segment_mean(
        *_operands(data, indices, segment_ids, num_segments, sparse_gradient)
    )


def segment_sqrt_n(
    data: Any,
    indices: Any,
    segment_ids: Any,
    num_segments: Any = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """Like `segment_sum`, but divide by the square root of the number of rows."""
    operands = _operands(data, indices, segment_ids, num_segments, sparse_gradient)
    return segments.unsorted_segment_sqrt_n(*operands)


EXPORTS = {
    "segment_sum": "sparse.segment_sum",
    "segment_mean": "sparse.segment_mean",
    "segment_sqrt_n": "sparse.segment_sqrt_n",
}
