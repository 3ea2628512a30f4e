"""Chooses the captured values that a function's next trace tries to take as inputs of its graph."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from tailrace._src.autograph.captures.inputs import can_be_promoted
from tailrace._src.autograph.captures.reads import Access
from tailrace._src.core import types
from tailrace._src.core.graph import Graph
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.core.types import ListType
from tailrace._src.function.captures.guards import CaptureGuard, Guards, Test
from tailrace._src.primitives.control.effects import CALLBACK
from tailrace._src.primitives.control.unknown_rank import DEFERRED

# A constant makes better code, so a number that has changed only once stays one.
_CHANGES_OF_A_NUMBER = 2
# Places in objects that are long gone would otherwise pile up.
_MOST_PLACES = 4096
# An integer is often a size or a count of layers, so those are given up first.
_INTEGER, _FLOAT, _TENSOR = range(3)


class Promotions:
    """What one function knows of the places that change."""

    def __init__(self) -> None:
        self._changes: collections.Counter[Hashable] = collections.Counter()
        self._wanted: dict[Hashable, int] = {}
        self._refused: set[Hashable] = set()

    def note(self, guards: Guards, failed: Sequence[tuple[CaptureGuard, Any]]) -> None:
        """Hear of the guards that have made a trace stale, each with its value now."""
        if len(self._changes) > _MOST_PLACES:
            self._changes, self._wanted, self._refused = collections.Counter(), {}, set()
        for guard, value in failed:
            if guard.step is Access.CONTENTS and guard.parent is not None:
                path, rank = guards.all[guard.parent].path, _TENSOR
            elif type(value) is EagerTensor:
                path, rank = guard.path, _TENSOR
            elif guard.test is Test.SAME and type(value) is type(guard.expected) and can_be_promoted(value):
                path, rank = guard.path, _INTEGER if isinstance(value, (int, np.integer)) else _FLOAT
            else:
                continue
            self._changes[path] += 1
            if path not in self._refused and (rank == _TENSOR or self._changes[path] >= _CHANGES_OF_A_NUMBER):
                self._wanted[path] = rank

    def attempts(self) -> Iterator[frozenset[Hashable]]:
        """Yield the sets of places to try, the largest first."""
        for least in sorted(set(self._wanted.values())):
            yield frozenset(path for path, rank in self._wanted.items() if rank >= least)

    def keep_only(self, paths: frozenset[Hashable]) -> None:
        """Hear that only these places could be promoted, so that the others are not tried again."""
        self._refused |= self._wanted.keys() - paths
        self._wanted = {path: rank for path, rank in self._wanted.items() if path in paths}


def _weaknesses(graph: Graph) -> set[Any]:
    """Return what makes a graph slow, or may make the Python that traces it take another course."""
    found: set[Any] = set()
    counts: collections.Counter[str] = collections.Counter()
    for node in graph.walk():
        if node.primitive in (CALLBACK, DEFERRED):
            counts[node.primitive.name] += 1
            found.add((node.primitive.name, counts[node.primitive.name]))
        for y in node.outputs:
            if type(y._type) is ListType or not types.is_static(y._type.shape):
                found.add((type(y._type), y._type.shape))
    return found


def is_worse(graph: Graph, other: Graph) -> bool:
    """Whether a graph has unknown sizes or calls into Python that another does without."""
    return not _weaknesses(graph) <= _weaknesses(other)
