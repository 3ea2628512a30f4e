"""What is left of a run at some place in a graph, as a graph of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.tensor import SymbolicTensor
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.convert import CONSTANT


class NodePlace(NamedTuple):
    """Where a node is: in `graph`, which belongs to the branch or loop at `outer`."""

    graph: Graph
    position: int
    outer: NodePlace | None

    @property
    def node(self) -> Node:
        return self.graph.nodes[self.position]


def places(graph: Graph, outer: NodePlace | None = None) -> Iterator[NodePlace]:
    """Yield the place of every node, with those inside branches and loops."""
    for position, node in enumerate(graph.nodes):
        yield (place := NodePlace(graph, position, outer))
        if node.primitive in (COND, WHILE):
            for inner in node.graphs:
                yield from places(inner, place)


def closed(nodes: Sequence[Node], results: Sequence[SymbolicTensor]) -> Graph:
    """Return a graph of these nodes. It takes the other values that they use, unless those are constants."""
    made = {id(y) for node in nodes for y in node.outputs}
    used = [*(x for node in nodes for x in node.operands), *results]
    parameters, constants = [], []
    for x in {id(x): x for x in used if id(x) not in made}.values():
        if x._node is not None and x._node.primitive is CONSTANT:
            constants.append(x._node)
        else:
            parameters.append(x)
    return Graph(parameters, [*constants, *nodes], results)


def _renamed(rest: Graph, old: Sequence[SymbolicTensor], new: Sequence[SymbolicTensor]) -> Graph:
    names = dict(zip(map(id, old), new))
    nodes = [node.replace(operands=[names.get(id(x), x) for x in node.operands]) for node in rest.nodes]
    return Graph((), nodes, [names.get(id(y), y) for y in rest.results])


def remainder(place: NodePlace, with_node: bool) -> Graph:
    """Return the graph that finishes a run from just after a node, or with `with_node` from just before it.

    Its parameters are values of the graphs around the place, and its results are the outermost graph's.
    """
    start = place.position if with_node else place.position + 1
    rest = Graph((), place.graph.nodes[start:], place.graph.results)
    while place.outer is not None:
        inner, place = place.graph, place.outer
        node, after = place.node, Graph((), place.graph.nodes[place.position + 1 :], place.graph.results)
        if node.primitive is COND:
            rest = _renamed(rest, inner.parameters, node.operands[1:])
            after = _renamed(after, node.outputs, rest.results)
            rest = Graph((), [*rest.nodes, *after.nodes], after.results)
        else:
            # The loop starts again from the carries that this iteration gives.
            count = len(inner.results)
            rest = _renamed(rest, inner.parameters[count:], node.operands[count:])
            loop = node.replace(operands=[*rest.results, *node.operands[count:]])
            rest = Graph((), [*rest.nodes, loop, *after.nodes], after.results)
    return closed(rest.nodes, rest.results)
