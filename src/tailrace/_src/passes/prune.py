"""Drops the nodes, carries and captures that no result or effect needs."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import SymbolicTensor
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.early_reads import may_wait

_KEPT = Effect.WRITE | Effect.REPORT | Effect.CALLBACK


def prune(graph: Graph) -> Graph:
    """Return the graph without dead code. Its parameters and results stay."""
    nodes, _ = _live(graph, graph.results)
    return Graph(graph.parameters, nodes, graph.results)


def _live(graph: Graph, results: Sequence[SymbolicTensor]) -> tuple[list[Node], set[int]]:
    """Return the nodes that these results and the effects need, and the ids of the values that they use."""
    used = set(map(id, results))
    nodes = []
    for node in reversed(graph.nodes):
        needed = [i for i, y in enumerate(node.outputs) if id(y) in used]
        if needed or node.effect & _KEPT or may_wait(node):
            if node.primitive is COND:
                node = _prune_cond(node, needed)
            elif node.primitive is WHILE:
                node = _prune_while(node, needed)
            used.update(map(id, node.operands))
            nodes.append(node)
    return nodes[::-1], used


def _pick(values: Sequence[SymbolicTensor], positions: Sequence[int]) -> list[SymbolicTensor]:
    return [values[i] for i in positions]


def _prune_cond(node: Node, needed: Sequence[int]) -> Node:
    nodes, used = {}, set[int]()
    for name, graph in node.attrs.items():
        nodes[name], ids = _live(graph, _pick(graph.results, needed))
        used.update(i for i, x in enumerate(graph.parameters) if id(x) in ids)
    captures = sorted(used)
    branches = {
        name: Graph(_pick(graph.parameters, captures), nodes[name], _pick(graph.results, needed))
        for name, graph in node.attrs.items()
    }
    operands = [node.operands[0], *_pick(node.operands[1:], captures)]
    return node.replace(operands=operands, attrs=branches, outputs=_pick(node.outputs, needed))


def _prune_while(node: Node, needed: Sequence[int]) -> Node:
    body: Graph = node.attrs["body"]
    carries = sorted({0, *needed})
    while True:
        nodes, used = _live(body, _pick(body.results, carries))
        kept = [i for i, x in enumerate(body.parameters) if id(x) in used or i in carries]
        if (wider := [i for i in kept if i < len(body.results)]) == carries:
            break
        carries = wider
    pruned = Graph(_pick(body.parameters, kept), nodes, _pick(body.results, carries))
    return node.replace(
        operands=_pick(node.operands, kept), attrs={"body": pruned}, outputs=_pick(node.outputs, carries)
    )
