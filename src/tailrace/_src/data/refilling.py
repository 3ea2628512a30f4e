"""How a checkpoint keeps an iterator whose dataset is random, and has a cache in memory.

A full cache takes the place of the stages before it, and of their random choices. It is not saved. The
checkpoint has those choices instead, so a restore can fill it again with the same elements.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tailrace._src.core.tensor import Array
from tailrace._src.data.caching import Cache, Filling
from tailrace._src.data.parts import unboxed
from tailrace._src.data.stages import Stage
from tailrace._src.values.variable import Variable

# Begins a place that has fillings. Any other begins with a count.
_MARK = -1
_EMPTY = -1


def _caches(stage: Stage) -> list[Cache]:
    """Return the caches of a dataset, each after those that it reads from."""
    return [x for x in reversed((stage, *stage.below)) if isinstance(x, Cache)]


def fillings(stage: Stage) -> list[Filling | None]:
    """Return how each cache was filled, or None if it is not full."""
    return [unboxed(cache.store).filling for cache in _caches(stage)]


def refill(stage: Stage, wanted: Sequence[Filling | None]) -> None:
    """Give the caches the elements that they had."""
    if len(caches := _caches(stage)) != len(wanted):
        raise ValueError("The iterator in the checkpoint was saved over a dataset with other caches.")
    has_changed = False
    for cache, filling in zip(caches, wanted):
        # What read from a cache that has changed is out of date too.
        has_changed |= unboxed(cache.store).filling != filling
        if has_changed:
            cache.refill(filling)


def encoded(filled: Sequence[Filling | None], position: Sequence[int], keys: Sequence[int]) -> list[int]:
    """Return a place as numbers. `keys` are those of an indexed iterator."""
    numbers = [_MARK, len(filled)]
    for part in (*filled, position, keys):
        numbers += [_EMPTY] if part is None else [len(part), *part]
    return numbers


def decoded(place: Array) -> tuple[list[Filling | None], Any, Any] | None:
    """Return the arguments of `encoded`, or None for a plain place."""
    if place.ndim != 1 or place[0] != _MARK:
        return None
    numbers: Iterator[int] = iter(place[2:].tolist())
    *filled, position, keys = [None if n == _EMPTY else tuple(itertools.islice(numbers, n)) for n in numbers]
    return filled, position, keys


class PlaceVariable(Variable):
    """What a checkpoint saves and restores in place of an iterator's position."""

    iterator: Any

    def _restore(self, array: Array) -> None:
        if (iterator := self.iterator()) is not None:
            iterator._move_to(array)
