"""A traced graph, with all that is needed to run it."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core.graph import Closure
from tailrace._src.core.tensor import Tensor
from tailrace._src.interpreter import interpret
from tailrace._src.passes.optimize import optimize


class Program:
    """Runs a closure on eager operands: one EagerTensor or Cell for each of its own parameters."""

    def __init__(self, closure: Closure, name: str, must_compile: bool = False) -> None:
        self.closure, self.name, self.must_compile = closure, name, must_compile

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """Run the graph. No tape sees it."""
        graph, captured = optimize(self.closure, [x._type for x in operands])
        return interpret(graph, [*operands, *captured])
