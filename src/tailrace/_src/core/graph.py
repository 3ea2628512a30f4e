"""Graphs: immutable, ordered and closed."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from tailrace._src.core.placement import Placement
from tailrace._src.core.primitive import Effect, Primitive
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import SymbolicTensor, Tensor

R = TypeVar("R")


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Node:
    """One application of a primitive. Sizes that are tensors are the last operands, in order."""

    primitive: Primitive
    operands: Sequence[SymbolicTensor]
    attrs: dict[str, Any]
    outputs: Sequence[SymbolicTensor]
    source: Source | None
    placement: Placement

    def replace(self, **changes: Any) -> Node:
        """Return a copy in which some fields differ."""
        return dataclasses.replace(self, **changes)

    @property
    def graphs(self) -> list[Graph]:
        """The graphs among the attributes."""
        return [value for value in self.attrs.values() if type(value) is Graph]

    @property
    def effect(self) -> Effect:
        """The effects of the primitive and of the graphs that it runs."""
        effect = self.primitive.effect
        if self.primitive.restage:
            for graph in self.graphs:
                effect |= graph.effect
        return effect

    def written(self) -> list[SymbolicTensor]:
        """Return the operands that are cells which this node may write, callbacks aside."""
        if self.primitive.restage:
            # A graph's parameters stand for the last operands.
            return [self.operands[i - len(g.parameters)] for g in self.graphs for i in g.written]
        return [self.operands[0]] if Effect.WRITE in self.primitive.effect else []

    def bind(self, operands: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """Given a stand-in for each operand, move those that are sizes back into the attributes."""
        return bind_sizes(self.primitive, operands, self.attrs)


def bind_sizes(
    primitive: Primitive, operands: Sequence[Any], attrs: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Fill the holes in size attributes with the last operands."""
    holes = sum(attrs[name].count(None) for name in primitive.sizes) if primitive.sizes else 0
    if not holes:
        return operands, attrs
    fill = iter(operands[-holes:])
    sizes = {name: tuple(next(fill) if n is None else n for n in attrs[name]) for name in primitive.sizes}
    return operands[:-holes], attrs | sizes


class Graph:
    """Nodes in the order of their effects. They use only parameters and earlier outputs."""

    def __init__(
        self, parameters: Sequence[SymbolicTensor], nodes: Sequence[Node], results: Sequence[SymbolicTensor]
    ) -> None:
        self.parameters, self.nodes, self.results = tuple(parameters), tuple(nodes), tuple(results)
        # What analyses and transforms have worked out about this graph.
        self.cache: dict[Any, Any] = {}

    @functools.cached_property
    def effect(self) -> Effect:
        """Every effect that a run may have."""
        effect = Effect.NONE
        for found in {node.effect for node in self.nodes}:
            effect |= found
        return effect

    @functools.cached_property
    def written(self) -> frozenset[int]:
        """The positions of the parameters that are cells which a run may write, callbacks aside."""
        cells = {id(cell) for node in self.nodes for cell in node.written()}
        return frozenset(i for i, parameter in enumerate(self.parameters) if id(parameter) in cells)

    def walk(self) -> Iterator[Node]:
        """Yield every node, with those of inner graphs."""
        for node in self.nodes:
            yield node
            if node.primitive.restage:
                for graph in node.graphs:
                    yield from graph.walk()

    def __str__(self) -> str:
        return "\n".join(self._lines({}))

    def _lines(self, numbers: dict[int, int]) -> Iterator[str]:
        def names(values: Sequence[Tensor]) -> str:
            return ", ".join(f"v{numbers.setdefault(id(v), len(numbers))}" for v in values)

        def typed(values: Sequence[Tensor]) -> str:
            return ", ".join(f"{names([v])}: {v.dtype.name}{v.shape}" for v in values)

        yield f"graph({typed(self.parameters)}):"
        for node in self.nodes:
            attrs = "".join(f" {k}={v!r:.60}" for k, v in node.attrs.items() if type(v) is not Graph)
            yield f"  {typed(node.outputs)} = {node.primitive.name}({names(node.operands)}){attrs}"
            for graph in node.graphs:
                yield from ("    " + line for line in graph._lines(numbers))
        yield f"  return {names(self.results)}"


def per_graph(analysis: Callable[..., R]) -> Callable[..., R]:
    """Keep a function's results in the graph that is its first argument. The others must be hashable."""

    @functools.wraps(analysis)
    def remembered(graph: Graph, *args: Any) -> R:
        key = analysis, *args
        if key not in graph.cache:
            graph.cache[key] = analysis(graph, *args)
        result: R = graph.cache[key]
        return result

    return remembered


class Closure(NamedTuple):
    """A graph, and the outer values that its last parameters stand for."""

    graph: Graph
    captured: list[Tensor]
