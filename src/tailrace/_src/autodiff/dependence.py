"""Which results of a graph depend differentiably on which parameters. Sets of positions are bit masks."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.autodiff.custom import CUSTOM
from tailrace._src.core.graph import Graph, Node, per_graph
from tailrace._src.core.types import is_differentiable
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.effects import CALLBACK
from tailrace._src.primitives.control.unknown_rank import DEFERRED


def _union(masks: Sequence[int], chosen: int = -1) -> int:
    total = 0
    for i, mask in enumerate(masks):
        if chosen >> i & 1:
            total |= mask
    return total


@per_graph
def dependence(graph: Graph) -> list[int]:
    """For each result, return the parameters that its gradient can reach."""
    masks = {id(x): 1 << i for i, x in enumerate(graph.parameters) if is_differentiable(x._type)}
    for node in graph.nodes:
        incoming = [masks.get(id(x), 0) for x in node.operands]
        if any(incoming):
            for y, chosen in zip(node.outputs, _node_dependence(node)):
                masks[id(y)] = _union(incoming, chosen) if is_differentiable(y._type) else 0
    return [masks.get(id(y), 0) for y in graph.results]


def loop_dependence(body: Graph) -> list[int]:
    """For each final carry, return the operands that it depends on after any number of iterations."""
    step = dependence(body)
    reach = [1 << i if is_differentiable(y._type) else 0 for i, y in enumerate(body.results)]
    while (wider := [mask | _union(step, mask) for mask in reach]) != reach:
        reach = wider
    return reach


def cond_dependence(on_true: Graph, on_false: Graph) -> list[int]:
    """For each output of a branch, return the operands that it may depend on."""
    return [(a | b) << 1 for a, b in zip(dependence(on_true), dependence(on_false))]


def reached_from(masks: Sequence[int], gs: Sequence[object | None]) -> int:
    """Return the operands that the outputs which have a gradient depend on."""
    return _union(masks, sum(1 << i for i, g in enumerate(gs) if g is not None))


def _node_dependence(node: Node) -> list[int]:
    primitive = node.primitive
    if primitive is WHILE:
        return loop_dependence(node.attrs["body"])
    if primitive is COND:
        return cond_dependence(**node.attrs)
    if primitive is DEFERRED:
        return dependence(node.attrs["probe"])
    if primitive is CUSTOM:
        return [sum(1 << i for i in node.attrs["routes"])] * len(node.outputs)
    if primitive is CALLBACK and getattr(node.attrs["function"], "python", None) is None:
        return [0] * len(node.outputs)
    rules = primitive.gradient
    return [-1 if rules is None else sum(1 << i for i, rule in enumerate(rules) if rule)] * len(node.outputs)
