"""`tf.sets`: the last axis of a dense or sparse tensor holds a set."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.api.sparse.entries import (
    Entries,
    Groups,
    bound_of,
    every_element,
    joined,
    places_in_runs,
    sparse_op,
)
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, nonzero, scatter
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import expect_same, product
from tailrace._src.primitives.strings.string_ops import ORDER
from tailrace._src.values.sparse import SparseTensor


def _members(value: Any, name: str, validates: bool) -> tuple[Entries, Tensor]:
    """Return the entries, and the number of the set that each is in."""
    is_sparse = isinstance(value, SparseTensor)
    entries = Entries.of(value, name) if is_sparse else every_element(convert(value))
    if not entries.values.dtype.is_integer and entries.values.dtype is not dtypes.string:
        raise TypeError(f"A set holds integers or strings, not {entries.values.dtype.name}.")
    if entries.rank < 2:
        raise rejection(ShapeError(f"a tensor of sets must have rank 2 or more, not {entries.rank}"), name)
    if is_sparse and validates:
        return entries, entries.checked_keys(name) // ew.maximum(convert(entries.sizes[-1], dtypes.int64), 1)
    return entries, entries.along(range(entries.rank - 1)).keys(name)


def _distinct(sets: Tensor, values: Tensor) -> Groups:
    """Group the members by their set, and then by their value."""
    ranks = apply(ORDER, values) if values.dtype is dtypes.string else Groups.of(values).ids
    return Groups.of(Groups.of(sets).ids * bound_of(ranks) + ranks)


@sparse_op
def _combined(
    name: str, keeps: Callable[[Tensor, Tensor], Tensor], a: Any, b: Any, validates: bool
) -> SparseTensor:
    """Return the members for which `keeps(is_in_a, is_in_b)`."""
    (left, these), (right, those) = _members(a, name, validates), _members(b, name, validates)
    if left.values.dtype is not right.values.dtype:
        raise TypeError(f"Types don't match, {left.values.dtype.name} vs {right.values.dtype.name}.")
    outer = left.sizes[:-1]
    those = expect_same(those, outer, right.sizes[:-1], name, "the shapes before the last axis")
    both, sets = joined([left, right], left.sizes), ix.concat([these, those], 0)
    groups, is_left = _distinct(sets, both.values), ix.iota(both.count) < left.count
    is_in = (groups.combined(ew.cast(side, dtypes.int64)) > 0 for side in (is_left, ~is_left))
    positions = gather(groups.firsts, [nonzero(keeps(*is_in))])
    kept, places = both.picked(positions), places_in_runs(gather(sets, [positions]))
    return Entries([*kept.places[:-1], places], kept.values, [*outer, bound_of(places)]).sparse()


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """Return the members of either of each pair of sets, in ascending order."""
    return _combined("union", lambda x, y: x | y, a, b, validate_indices)


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """Return the members of both of each pair of sets, in ascending order."""
    return _combined("intersection", lambda x, y: x & y, a, b, validate_indices)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """Return the members of `a` that `b` lacks, in ascending order, or without `aminusb` the reverse."""
    return _combined("difference", lambda x, y: x & ~y if aminusb else y & ~x, a, b, validate_indices)


@sparse_op
def size(a: Any, validate_indices: bool = True) -> Tensor:
    """Count the distinct members of each set in a sparse tensor."""
    if not isinstance(a, SparseTensor):
        raise TypeError(f"Expected `SparseTensor`, got a {type(a).__name__}.")
    entries, sets = _members(a, "size", validate_indices)
    owners, outer = gather(sets, [_distinct(sets, entries.values).firsts]), entries.sizes[:-1]
    ones = ew.cast(ix.full_like(owners, 1), dtypes.int32)
    return ix.reshape(scatter(ix.zeros([product(outer)], dtypes.int32), ones, [owners], 0, "add"), outer)


EXPORTS = {
    "union": "sets.union",
    "intersection": "sets.intersection",
    "difference": "sets.difference",
    "size": "sets.size",
}
