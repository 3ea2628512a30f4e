"""Sequences that lie along the last axis of a sparse tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.sparse.entries import (
    Entries,
    bound_of,
    counts_of,
    places_in_runs,
    sparse_op,
    unravelled,
)
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, nonzero, scatter, take_along
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import running
from tailrace._src.primitives.sizes import Size, as_size, dim, dims, larger, product
from tailrace._src.primitives.strings.string_ops import RANKS
from tailrace._src.values.sparse import SparseTensor


def padded(entries: Entries, outer: Sequence[Size], name: str) -> tuple[Tensor, Tensor]:
    """Return a matrix with a sequence in each row, with no gaps, and their lengths."""
    ordered = entries.ordered(name)
    rows, count = Entries(ordered.places[:-1], ordered.values, outer).keys(name), product(outer)
    columns = places_in_runs(rows)
    blank = ix.zeros([count, as_size(bound_of(columns))], entries.values.dtype)
    return scatter(blank, ordered.values, [rows, columns]), counts_of(rows, count)


def packed(matrix: Tensor, is_kept: Tensor) -> SparseTensor:
    """Return the chosen elements of each row, moved up to its start."""
    count = product(dims(matrix))
    keys = nonzero(ix.reshape(is_kept, [count]))
    found = unravelled(keys, gather(ix.reshape(matrix, [count]), [keys]), dims(matrix))
    columns = places_in_runs(rows := found.places[0])
    return Entries([rows, columns], found.values, [dim(matrix, 0), bound_of(columns)]).sparse()


@sparse_op
def edit_distance(hypothesis: Any, truth: Any, normalize: bool = True, name: str = "edit_distance") -> Tensor:
    """Return the Levenshtein distance of each pair of sequences, by default over the length of `truth`."""
    left, right = Entries.of(hypothesis, "edit_distance"), Entries.of(truth, "edit_distance")
    if left.rank != right.rank or left.rank < 2:
        problem = f"the inputs must have one rank of 2 or more, not {left.rank} and {right.rank}"
        raise rejection(ShapeError(problem), "edit_distance")
    values = ix.concat([left.values, right.values], 0)
    values = apply(RANKS, values) if values.dtype is dtypes.string else ew.stop_gradient(values)
    outer = list(map(larger, left.sizes[:-1], right.sizes[:-1]))
    (guesses, guessed), (truths, lengths) = (
        padded(side._replace(values=own), outer, "edit_distance")
        for side, own in zip((left, right), ix.split(values, [left.count, right.count], 0))
    )
    place = ix.iota(dim(truths, 1) + 1, dtypes.int32)

    def step(i: Size, carries: Sequence[Tensor]) -> tuple[list[Tensor], tuple[()]]:
        (costs,) = carries
        differs = ew.cast(truths != ix.slice_axis(guesses, 1, i, 1), dtypes.int32)
        replaced = ix.slice_axis(costs, 1, 0, dim(truths, 1)) + differs
        best = ew.minimum(
            costs + 1, ix.pad(replaced, [0, 1], [0, 0], ix.zero(dtypes.int32) + dtypes.int32.max)
        )
        # Insertions cost one for each place that they move along.
        following = running(best - place, 1, "minimum") + place
        return [ew.select(ix.insert_axes(guessed > i, [1]), following, costs)], ()

    (costs,), _ = scan_loop(dim(guesses, 1), step, [ix.broadcast(place, [dim(truths, 0), dim(place, 0)])])
    distances = ew.cast(ix.reshape(take_along(costs, ix.insert_axes(lengths, [1]), 1), outer), dtypes.float32)
    if not normalize:
        return distances
    return ew.select(distances == 0, 0, distances / ew.cast(ix.reshape(lengths, outer), dtypes.float32))


EXPORTS = {"edit_distance": "edit_distance"}
