"""The pipeline from a traced graph to the one that is compiled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import Type
from tailrace._src.passes.prune import prune
from tailrace._src.passes.simplify import Simplifier
from tailrace._src.primitives.control.cleanups import CLEANUP_OVER, FAILING
from tailrace._src.primitives.replay import replay


class HostBuilder(Simplifier):
    """Optimises a graph for native code or the interpreter, which alone can run cleanups."""

    def child(self, role: str) -> GraphBuilder:
        return HostBuilder(self, role) if role in ("branch", "loop") else GraphBuilder(self, role)

    def append(
        self, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], types: Sequence[Type]
    ) -> Sequence[Tensor]:
        if primitive is FAILING or primitive is CLEANUP_OVER:
            return GraphBuilder.append(self, primitive, operands, attrs, types)
        return super().append(primitive, operands, attrs, types)


def optimize(closure: Closure, types: Sequence[Type]) -> Closure:
    """Specialise a closure to parameters of these types, and optimise it."""
    with HostBuilder() as builder:
        results = replay(prune(closure.graph), [*map(builder.parameter, types), *closure.captured])
        graph, captured = builder.finish(results)
    return Closure(prune(graph), captured)
