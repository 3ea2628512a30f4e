"""Runs a graph on NumPy. It is the oracle for native code, and runs what cannot be compiled."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core.context import setting, using
from tailrace._src.core.graph import Graph
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.replay import replay


def interpret(graph: Graph, operands: Sequence[Tensor]) -> list[Tensor]:
    """Evaluate every node in order. No tape sees them."""
    with using(None), setting(is_numpy_only=True):
        return replay(graph, operands)
