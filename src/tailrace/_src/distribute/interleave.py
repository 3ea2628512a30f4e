"""Weaves the nodes that the replicas of one process have traced into one order, in which they meet.

The replicas are traced one after another into the same graph, each with a `meet` node where it needs the
others. Then their nodes are interleaved, and the meetings become sums. The replicas' copies of a branch or a
loop that holds a meeting become one, which they go through together. What is left is an ordinary graph.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tailrace._src.autograph.state.tracing import active
from tailrace._src.core import errors
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import on_behalf_of
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.placement import ANYWHERE, Placement
from tailrace._src.core.primitive import Effect, Primitive
from tailrace._src.core.source import located
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.distribute.eager_replicas import MEET, UNEVEN
from tailrace._src.distribute.values import add_all
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.effects import check
from tailrace._src.primitives.math.elementwise import equal, identity

T = TypeVar("T")
_PARTED = (
    "The replicas disagree about this condition. They meet inside its branch or loop, as `all_reduce` and"
    " `apply_gradients` make them do, so it must be the same on all. Reduce it with `all_reduce` first."
)
_CROSSED = "A replica uses a tensor that another makes only after they next meet. Do not share Python state."
_MARK = Primitive("replica", lambda: (), multiple=True, is_private=True)


def trace_replicas(builder: GraphBuilder, count: int, function: Callable[[int], Any]) -> list[Any]:
    """Add `function(index)` for each replica to a graph, and return the results."""
    # Positions would not do, as making a variable can take earlier nodes out.
    marks: list[Node] = []
    results, written = [], active.tracing.written
    try:
        for index in range(count):
            # AutoGraph would carry what a loop wrote for one replica through the same loop of the next.
            builder.replica, active.tracing.written = index, {}
            marks.append(Node(_MARK, (), {}, (), None, ANYWHERE))
            builder.nodes.append(marks[-1])
            results.append(function(index))
    finally:
        builder.replica, active.tracing.written = None, written
        parts = [_taken_from(builder.nodes, mark) for mark in reversed(marks)][::-1]
        if len(results) < count:
            # The caller may catch the error. As in eager mode, no replica has got past a meeting.
            builder.nodes += _all(itertools.takewhile(lambda node: not _meets(node), part) for part in parts)
    woven = _woven(parts)
    _check_order(woven)
    builder.nodes += woven
    return results


def _taken_from(nodes: list[Node], mark: Node) -> list[Node]:
    start = next(i for i in reversed(range(len(nodes))) if nodes[i] is mark)
    part, nodes[start:] = nodes[start + 1 :], []
    return part


def _check_order(nodes: Sequence[Node]) -> None:
    unmade = {id(y) for node in nodes for y in node.outputs}
    for node in nodes:
        if any(id(x) in unmade for x in node.operands):
            raise RuntimeError(located(_CROSSED, node.source))
        unmade.difference_update(map(id, node.outputs))


def _meets(node: Node) -> bool:
    if node.primitive not in (COND, WHILE) or Effect.CALLBACK not in node.effect:
        return node.primitive is MEET
    return any(inner.primitive is MEET for graph in node.graphs for inner in graph.walk())


def _woven(parts: Sequence[Sequence[Node]]) -> list[Node]:
    nodes: list[Node] = []
    readers = list(map(iter, parts))
    while True:
        met = []
        for reader in readers:
            for node in reader:
                if _meets(node):
                    met.append(node)
                    break
                nodes.append(node)
        if not met:
            return nodes
        # What the replicas do together belongs to none of them.
        shared = met[0].replace(placement=Placement(met[0].placement.device))
        if len(met) < len(parts) or any(node.primitive is not shared.primitive for node in met):
            raise RuntimeError(located(UNEVEN, shared.source))
        join = {MEET: _sum, COND: _branch, WHILE: _loop}[shared.primitive]
        nodes += join(met, shared)


def _traced(
    function: Callable[..., Sequence[Tensor]],
    operands: Sequence[SymbolicTensor],
    outputs: Sequence[SymbolicTensor],
    shared: Node,
) -> list[Node]:
    """Return nodes that compute tensors which a graph has already. Each result must be a node's own."""
    with GraphBuilder() as builder, on_behalf_of(shared):
        graph, _ = builder.finish(function(*(builder.parameter(x._type) for x in operands)))
    names = dict(zip(map(id, (*graph.parameters, *graph.results)), (*operands, *outputs), strict=True))

    def renamed(tensors: Sequence[SymbolicTensor]) -> list[SymbolicTensor]:
        return [names.get(id(x), x) for x in tensors]

    return [n.replace(operands=renamed(n.operands), outputs=renamed(n.outputs)) for n in graph.nodes]


def _sum(met: Sequence[Node], shared: Node) -> list[Node]:
    def totals(*parts: Tensor) -> list[Tensor]:
        total = add_all(parts)
        return [identity(total) for _ in parts]

    return _traced(totals, _all(node.operands for node in met), _all(node.outputs for node in met), shared)


def _agreement(conditions: Sequence[SymbolicTensor], shared: Node) -> list[Node]:
    def agree(first: Tensor, *others: Tensor) -> list[Tensor]:
        check(functools.reduce(operator.and_, [equal(first, other) for other in others]), _parted)
        return []

    return _traced(agree, conditions, (), shared)


def _parted() -> Exception:
    return errors.AbortedError(None, None, _PARTED)


def _all(groups: Iterable[Iterable[T]]) -> list[T]:
    return list(itertools.chain.from_iterable(groups))


def _branch(met: Sequence[Node], shared: Node) -> list[Node]:
    def joined(graphs: Sequence[Graph]) -> Graph:
        nodes = _woven([graph.nodes for graph in graphs])
        return Graph(_all(g.parameters for g in graphs), nodes, _all(g.results for g in graphs))

    conditions = [node.operands[0] for node in met]
    operands = [conditions[0], *_all(node.operands[1:] for node in met)]
    arms = {name: joined([node.attrs[name] for node in met]) for name in met[0].attrs}
    branch = shared.replace(operands=operands, attrs=arms, outputs=_all(node.outputs for node in met))
    return [*_agreement(conditions, shared), branch]


def _loop(met: Sequence[Node], shared: Node) -> list[Node]:
    bodies: list[Graph] = [node.attrs["body"] for node in met]

    def carries_first(lists: Sequence[Sequence[SymbolicTensor]]) -> list[SymbolicTensor]:
        pairs = [(values, len(body.results)) for values, body in zip(lists, bodies)]
        return _all(values[:n] for values, n in pairs) + _all(values[n:] for values, n in pairs)

    nodes = _woven([body.nodes for body in bodies]) + _agreement([body.results[0] for body in bodies], shared)
    body = Graph(carries_first([b.parameters for b in bodies]), nodes, _all(b.results for b in bodies))
    operands, outputs = carries_first([node.operands for node in met]), _all(node.outputs for node in met)
    return [
        *_agreement([node.operands[0] for node in met], shared),
        shared.replace(operands=operands, attrs={"body": body}, outputs=outputs),
    ]
