"""The pipeline from a traced graph to the one that is compiled."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core.graph import Closure
from tailrace._src.core.types import Type
from tailrace._src.passes.prune import prune
from tailrace._src.passes.simplify import Simplifier
from tailrace._src.primitives.replay import replay


def optimize(closure: Closure, types: Sequence[Type]) -> Closure:
    """Specialise a closure to parameters of these types, and optimise it."""
    with Simplifier() as builder:
        results = replay(prune(closure.graph), [*map(builder.parameter, types), *closure.captured])
        graph, captured = builder.finish(results)
    return Closure(prune(graph), captured)
