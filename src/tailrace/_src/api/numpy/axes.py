"""Naming and moving axes."""

from __future__ import annotations

from typing import Any

from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.sizes import static_ints
from tailrace._src.values.slicing import getitem


def as_axis(axis: Any, count: int) -> int:
    """Return an axis as a number from 0."""
    (number,) = (axis,) if type(axis) is int else static_ints(axis, "axis")
    if not -count <= number < count:
        raise ValueError(f"axis {number} is out of bounds for an array of dimension {count}.")
    return number % count


def as_axes(axis: Any, count: int) -> list[int]:
    """Return one axis, several in the order given or, for None, all of them."""
    if axis is None:
        return list(range(count))
    return [as_axis(each, count) for each in (axis if type(axis) is range else static_ints(axis, "axis"))]


def moved(x: Tensor, sources: Any, targets: Any) -> Tensor:
    """Move some axes, and keep the order of the others."""
    sources, targets = as_axes(sources, rank_of(x)), as_axes(targets, rank_of(x))
    if len(sources) != len(targets):
        raise ValueError(f"Cannot move the axes {sources} to {targets}: their numbers differ.")
    if len(set(sources)) < len(sources) or len(set(targets)) < len(targets):
        raise ValueError(f"Cannot move the axes {sources} to {targets}: an axis is repeated.")
    order = [axis for axis in range(rank_of(x)) if axis not in sources]
    for target, source in sorted(zip(targets, sources)):
        order.insert(target, source)
    return x if order == sorted(order) else ix.transpose(x, order)


def along(x: Tensor, axis: int, key: Any) -> Tensor:
    """Index one axis."""
    return getitem(x, (slice(None),) * as_axis(axis, rank_of(x)) + (key,))


def with_rank(x: Tensor, least: int) -> Tensor:
    """Put axes of size 1 in front until there are `least`."""
    return ix.insert_axes(x, range(least - rank_of(x))) if rank_of(x) < least else x
