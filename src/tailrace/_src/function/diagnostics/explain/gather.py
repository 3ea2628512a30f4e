"""Collects the facts of an explanation."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core.context import attributed_to, context, using
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.op_names import op_names
from tailrace._src.core.source import Source, located
from tailrace._src.core.types import Type
from tailrace._src.function.concrete import ConcreteFunction
from tailrace._src.function.diagnostics.explain.measure import Measurement, measure
from tailrace._src.function.diagnostics.explain.picture import LEAST_SHARE, dot_text
from tailrace._src.function.diagnostics.explain.report import Explanation, KernelRow, Line, PassRow
from tailrace._src.function.keys import Call
from tailrace._src.function.traces import Trace
from tailrace._src.passes import options
from tailrace._src.passes.optimize import optimize
from tailrace._src.passes.prune import prune
from tailrace._src.primitives.control.collectives import ALL_REDUCE
from tailrace._src.primitives.control.control_flow import WHILE

# The optimiser does all its work in one replay, so each row is a replay with one more switch on.
_SWITCHES = {
    "constant_folding": "fold constants",
    "arithmetic_optimization": "simplify, merge duplicates",
    "loop_optimization": "hoist out of loops",
}


def _size(graph: Graph) -> int:
    return sum(1 for _ in graph.walk())


def _in_loops(graph: Graph) -> int:
    inner = ((node, g) for node in graph.nodes if node.primitive.restage for g in node.graphs)
    return sum(_size(g) if node.primitive is WHILE else _in_loops(g) for node, g in inner)


def _passes(closure: Closure, types: Sequence[Type]) -> list[PassRow]:
    stages, switches = {"remove dead code": prune(closure.graph)}, list(_SWITCHES)
    for count, name in enumerate(["specialise, expand composites", *_SWITCHES.values()]):
        with options.without(switches[count:]):
            stages[name] = optimize(closure, types).graph
    graphs = [closure.graph, *stages.values()]
    return [
        PassRow(name, _size(before), _size(after), _in_loops(after))
        for name, before, after in zip(stages, graphs, graphs[1:])
    ]


def _node_shares(found: Measurement) -> dict[Node, float]:
    """Share the time of each part among its nodes, by their rough counts of instructions."""
    shares: dict[Node, float] = collections.defaultdict(float)
    for part, share in zip(found.parts, found.shares):
        total = sum(part.work.values())
        for node, cost in part.work.items():
            shares[node] += share * cost / total
    return shares


def _operations(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(op_names(node.primitive.name, node.attrs)[1] for node in nodes)


def _lines(shares: dict[Node, float]) -> list[Line]:
    groups = collections.defaultdict(list)
    for node in shares:
        if node.source:
            groups[node.source[:2]].append(node)
    lines = [
        Line(nodes[0].source, sum(shares[node] for node in nodes), _operations(nodes))  # type: ignore[arg-type]
        for nodes in groups.values()
    ]
    return sorted(lines, key=lambda line: -line.share)


def _kernels(found: Measurement) -> list[KernelRow]:
    kernels, order = [], {node: i for i, node in enumerate(found.graph.walk())}
    for part, share, visits in zip(found.parts, found.shares, found.visits):
        nodes = sorted(part.work, key=lambda node: order.get(node, 0))
        sources: dict[Any, Source] = {node.source[:2]: node.source for node in nodes if node.source}
        # Most reads and writes of variables move nothing, and most of the driver's code is too brief to see.
        if part.kind not in ("copy", "scalar code") or share >= LEAST_SHARE:
            lines = tuple(sorted(sources.values()))
            kernels.append(KernelRow(part.kind, part.extents, _operations(nodes), lines, visits, share))
    return sorted(kernels, key=lambda kernel: -kernel.share)


def explain(find_trace: Callable[[Call], Trace]) -> Explanation:
    """Measure the graph of a call. `find_trace` traces it if need be, and collects its operands."""
    if context.builder is not None:
        raise RuntimeError("`explain` runs a graph, so call it outside any `tf.function`.")
    with using(None), attributed_to(None):
        trace = find_trace(call := Call())
        if any(node.primitive is ALL_REDUCE for node in trace.program.closure.graph.walk()):
            raise RuntimeError("`explain` cannot repeat a graph that waits for other ranks. Use one process.")
        found = measure(trace.program, call.operands())
        passes, shares = _passes(trace.program.closure, found.types), _node_shares(found)
    return Explanation(
        signature=f"{trace.program.name}{ConcreteFunction(trace, None).function_type}",
        seconds=found.seconds,
        runs=found.runs,
        fallback=located(f"{found.fallback}.", found.fallback.source) if found.fallback else None,
        passes=passes,
        kernels=_kernels(found),
        lines=_lines(shares),
        _dot=dot_text(found.graph, shares),
    )
