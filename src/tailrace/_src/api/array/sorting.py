"""Sorting, searching in what is sorted, and finding distinct values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tailrace._src.api.array.shaping import index_dtype
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import gather as picking
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, nonzero, scatter
from tailrace._src.primitives.array.search import search
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, convert_all
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import running
from tailrace._src.primitives.sizes import as_axis, dim, dims, expect_same, product
from tailrace._src.primitives.strings.string_ops import RANKS


def _along(function: Callable[[Tensor, bool], Tensor], x: Tensor, axis: int, direction: str) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"`direction` must be ASCENDING or DESCENDING, got {direction!r}.")
    return ix.move_axis(function(ix.move_axis(x, axis, -1), direction == "DESCENDING"), -1, axis)


@op(result="values")
def sort(values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    """Sort along an axis. NaN counts as the largest value."""
    x = convert(values)
    return _along(picking.sort, x, as_axis(axis, rank_of(x), "sort"), direction)


@op(result="values")
def argsort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", stable: bool = False, name: str | None = None
) -> Tensor:
    """Return the int32 indices that sort along an axis. Equal values always keep their order."""
    x = convert(values)
    return ew.cast(_along(picking.argsort, x, as_axis(axis, rank_of(x), "argsort"), direction), dtypes.int32)


@op(result="values")
def searchsorted(
    sorted_sequence: Any,
    values: Any,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Find where each value would go in the sorted last axis: to the "left" or "right" of its equals."""
    if side not in ("left", "right"):
        raise ValueError(f"`side` must be 'left' or 'right', got {side!r}.")
    sequence, values = convert_all((sorted_sequence, values))
    if not rank_of(sequence) or not rank_of(values):
        raise rejection(ShapeError("the sequence and the values must not be scalars"), "searchsorted")
    rows, shape = dims(sequence), dims(values)
    sequence = ix.reshape(sequence, [product(rows[:-1]), rows[-1]])
    values = ix.reshape(values, [product(shape[:-1]), shape[-1]])
    values = expect_same(values, dims(sequence)[:1], dims(values)[:1], "searchsorted", "the numbers of rows")
    found = search(sequence, values, side == "right")
    return ix.reshape(ew.cast(found, index_dtype(out_type, "searchsorted")), shape)


class Unique(NamedTuple):
    """The distinct values, and the place among them of each element."""

    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    """The distinct values, the place among them of each element, and how often each occurs."""

    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


def _first_occurrences(x: Tensor) -> Tensor:
    """For each element of a vector, return the position of the first that is equal to it."""
    index = ix.iota(dim(x, 0))
    if x.dtype is dtypes.string:
        ranks = apply(RANKS, x)
        return gather(scatter(ix.full_like(index, dtypes.int64.max), index, [ranks], 0, "minimum"), [ranks])
    order = picking.argsort(x)
    ranked = gather(x, [order])
    starts_run = ranked != gather(ranked, [ew.maximum(index - 1, 0)])
    # The sort is stable, so each run of equal values starts with their first occurrence.
    run_start = running(ew.select(starts_run, index, 0), 0, "maximum")
    return scatter(index, gather(order, [run_start]), [order])


@op(x=1)
def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """Return a vector's distinct values in the order that they first occur, and each element's index."""
    x, dtype = ew.identity(convert(x)), index_dtype(out_idx, "unique")
    if rank_of(x) != 1:
        raise rejection(ShapeError(f"expected a vector, got shape {x.shape}"), "unique")
    first = _first_occurrences(x)
    is_first = ew.equal(first, ix.iota(dim(x, 0)))
    number = running(ew.cast(is_first, dtype), 0) - 1
    return Unique(gather(x, [nonzero(is_first)]), gather(number, [first]))


@op(x=1)
def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> UniqueWithCounts:
    """Return what `unique` does, and how often each value occurs."""
    y, idx = unique(x, out_idx)
    return UniqueWithCounts(
        y, idx, scatter(ix.zeros(dims(y), idx.dtype), ix.full_like(idx, 1), [idx], 0, "add")
    )


EXPORTS = {
    "sort": "sort",
    "argsort": "argsort",
    "searchsorted": "searchsorted",
    "unique": "unique",
    "unique_with_counts": "unique_with_counts",
}
