"""Joining groups of strings."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.strings.text import as_text
from tailrace._src.core.argument_use import Use, uses
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.sizes import as_size, dims, expect_same, product
from tailrace._src.primitives.strings.segments import SEGMENT_JOIN


@uses(Use.TEXT)
@op(num_segments=0)
def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: str | bytes = "", name: str | None = None
) -> Tensor:
    """Join the strings that have the same id, in their order. The ids cover the first axes of `inputs`."""
    name = "unsorted_segment_join"
    x, ids = as_text(inputs, name), as_indices(segment_ids)
    if (rank := rank_of(ids)) > rank_of(x):
        problem = f"the shape of `inputs`, {x.shape}, must start with that of `segment_ids`, {ids.shape}"
        raise rejection(ShapeError(problem), name)
    x = expect_same(x, dims(x)[:rank], dims(ids), name, "the first axes of `inputs` and `segment_ids`")
    rows = product(dims(ids))
    return apply(
        SEGMENT_JOIN,
        ix.reshape(x, (rows, *dims(x)[rank:])),
        ix.reshape(ids, (rows,)),
        count=(as_size(num_segments),),
        separator=separator.encode() if isinstance(separator, str) else separator,
    )


EXPORTS = {"unsorted_segment_join": "strings.unsorted_segment_join"}
