"""What counting a call's loops has shown about them. Code that relies on a hint checks it as it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tailrace._src.core.graph import Graph, Node, per_graph
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import SymbolicTensor, Tensor

# The sizes that do not decide a shape, and so may be unknown.
POSITIONS = ("start", "step", "index")
# A body is compiled once for each value of a size, such as that of full batches and that of the last.
MOST_CASES = 4


class Hints:
    """They only ever widen, so code that is compiled again still serves the earlier calls."""

    def __init__(self) -> None:
        # For the body of a loop, a number of iterations that was enough.
        self.trips: dict[Graph, int] = {}
        # By the id of a size inside a loop, the values that it had.
        self.cases: dict[int, frozenset[int]] = {}

    def add(self, trips: dict[Graph, int | None], cases: dict[int, set[Any]]) -> bool:
        """Take in a count, in which None is unknown. Return whether it showed anything new."""
        before = dict(self.trips), dict(self.cases)
        for body, count in trips.items():
            if count is not None:
                # A bound that creeps up must not compile each time.
                self.trips[body] = max(self.trips.get(body, 1), 1 << max(count - 1, 0).bit_length())
        for key, values in cases.items():
            if None not in values and len(self.cases.get(key, ())) <= MOST_CASES:
                self.cases[key] = self.cases.get(key, frozenset()).union(map(int, values))
        return before != (self.trips, self.cases)

    def size_to_pin(self, node: Node, is_open: Callable[[Tensor], bool]) -> Tensor | None:
        """Return an open size with few values, of which a shape in this node is made."""

        def count(x: Tensor) -> int:
            return len(self.cases.get(id(x), ())) if is_open(x) else 0

        size = next((x for x in _sizes_of(node) if 0 < count(x) <= MOST_CASES), None)
        # What it is computed from may settle other sizes too.
        while size is not None and size._node and size._node.primitive.kind is Kind.ELEMENTWISE:
            sources = [x for x in size._node.operands if is_open(x)]
            if len(sources) != 1 or count(sources[0]) != count(size):
                break
            size = sources[0]
        return size


def _sizes_of(node: Node) -> Iterator[SymbolicTensor]:
    """Yield the operands that decide shapes, in the node or in its graphs."""
    for graph in node.graphs:
        pairs = zip(reversed(graph.parameters), reversed(node.operands))
        yield from (outer for inner, outer in pairs if id(inner) in sizes_in(graph))
    if node.primitive.sizes:
        attrs = node.bind(node.operands)[1]
        for name in node.primitive.sizes:
            yield from (n for n in attrs[name] if name not in POSITIONS and isinstance(n, SymbolicTensor))


@per_graph
def sizes_in(graph: Graph) -> set[int]:
    """Return the ids of the integers of a graph that decide shapes."""
    found: set[int] = set()
    for node in reversed(graph.nodes):
        found.update(map(id, _sizes_of(node)))
        if node.primitive.kind is Kind.ELEMENTWISE and id(node.outputs[0]) in found:
            found.update(id(x) for x in node.operands if x.dtype.is_integer)
    return found
