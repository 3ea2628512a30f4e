"""The pipeline from a traced graph to the one that is compiled."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.graph import Closure
from tailrace._src.core.types import Type
from tailrace._src.passes.prune import prune
from tailrace._src.primitives.replay import replay


def optimize(closure: Closure, types: Sequence[Type]) -> Closure:
    """Specialise a closure to parameters of these types, and optimise it."""
    with GraphBuilder() as builder:
        graph, captured = builder.finish(
            replay(prune(closure.graph), [*map(builder.parameter, types), *closure.captured])
        )
    return Closure(prune(graph), captured)
