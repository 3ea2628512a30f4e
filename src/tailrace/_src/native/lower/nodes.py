"""Lowers a graph's nodes in order, and decides which values get a buffer."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Sequence
from typing import Any

from tailrace._src.core import types
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import SymbolicTensor
from tailrace._src.native.jit.linker import UnsupportedError
from tailrace._src.native.lower import elementwise
from tailrace._src.native.lower.effects import in_python, zero
from tailrace._src.native.lower.forks import Together, grouped, lower_fork
from tailrace._src.native.lower.layouts import store_as_it_lies
from tailrace._src.native.lower.replicas import staged
from tailrace._src.native.lower.state import FREE_COST, RULES, Lowering, Value
from tailrace._src.native.lower.updates import with_whole_updates
from tailrace._src.primitives.array.indexing import SLICE
from tailrace._src.primitives.control.cleanups import FAILING, failing_node
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.effects import REQUIRE
from tailrace._src.primitives.control.unknown_rank import DEFERRED
from tailrace._src.primitives.sizes import DIM

# An expression is stored once it costs this much. So no kernel is huge, and unrolled loops repeat kernels.
_MOST_COST = 60
# Slices that share a value out read it once in all, but for rounding.
_ONCE = 1.01


def _reads(graph: Graph) -> dict[int, float]:
    """Return how often each value's elements are read, on average."""
    counts: dict[int, float] = collections.defaultdict(float)
    for node in graph.nodes:
        share = 0.0 if node.primitive is DIM else 1.0
        if node.primitive is SLICE:
            whole, part = node.operands[0]._type.shape or (), node.outputs[0]._type.shape or ()
            share = math.prod(m / n for m, n in zip(part, whole) if m and n)
        for i, x in enumerate(node.operands):
            counts[id(x)] += 1.0 if i else share
    for y in graph.results:
        counts[id(y)] += 1
    return counts


def _in_order(given: Sequence[Node]) -> list[Node]:
    """Put off each update until its result is needed. What reads the old value then need not copy it.

    Its failure must still come before any later effect. So it may appear twice, first without outputs.
    """
    nodes: list[Node] = []
    waiting: dict[int, Node] = {}
    unchecked: list[int] = []
    for node in given:
        if node.primitive is DIM and (update := waiting.get(id(node.operands[0]))):
            node = node.replace(operands=update.operands[:1])
        elif waiting:
            nodes += [waiting.pop(id(x)) for x in node.operands if id(x) in waiting]
        if node.effect:
            for update in filter(None, map(waiting.get, unchecked)):
                if not update.primitive.never_fails:
                    nodes.append(update.replace(outputs=()))
            unchecked.clear()
        if node.primitive.updates_first_operand:
            waiting[id(node.outputs[0])] = node
            unchecked.append(id(node.outputs[0]))
        else:
            nodes.append(node)
    return nodes + list(waiting.values())


def lower_nodes(lo: Lowering, graph: Graph, operands: Sequence[Value]) -> list[Value]:
    """Add a graph's steps to the current block, and return its results."""
    reads, values, cleanups = _reads(graph), dict[int, Value](), lo.cleanups

    def define(tensor: SymbolicTensor, x: Value, values: dict[int, Value]) -> None:
        often = reads[id(tensor)] > _ONCE
        most_if_often = FREE_COST if x.expr.loops else 1
        if x.buffer is None and x.expr.cost > (most_if_often if often else _MOST_COST):
            store_as_it_lies(lo, x)
        x.is_lone_product = x.expr.op == "multiply" and not often
        if often:
            x.part = None
        values[id(tensor)] = x

    def add(node: Node, values: dict[int, Value]) -> None:
        try:
            outputs = _lower(lo, node, given := [values[id(x)] for x in node.operands])
        except UnsupportedError as error:
            error.source = error.source or node.source
            raise
        lo.node = node
        lo.lowered(given, outputs)
        if node.outputs:
            for tensor, y in zip(node.outputs, outputs, strict=True):
                define(tensor, _as_declared(lo, y, tensor._type.shape), values)

    def add_all(nodes: Sequence[Node], values: dict[int, Value]) -> None:
        for node in _in_order(nodes):
            add(node, values)

    for parameter, x in zip(graph.parameters, operands, strict=True):
        define(parameter, x, values)
    uses = collections.Counter[int]()
    carries = (p for p, x in zip(graph.parameters, operands) if x.buffer and x.buffer.is_mutable)
    for item in _arranged(lo, with_whole_updates(graph), carries):
        if isinstance(item, Node):
            add(item, values)
            continue
        if not uses:
            uses.update(map(id, [*graph.results, *(x for node in graph.nodes for x in node.operands)]))
        for tensor, y in lower_fork(lo, item, values, uses, add_all):
            define(tensor, y, values)
    lo.cleanups = cleanups
    return [values[id(y)] for y in graph.results]


def _arranged(
    lo: Lowering, nodes: Sequence[Node], carries: Iterable[SymbolicTensor]
) -> Sequence[Node | Together]:
    """Order nodes, and gather those that are to run side by side. Forks do not nest."""
    # The branches of a fork can neither call Python nor run cleanups, and their nodes show neither need.
    if lo.entries.has_python_lists or lo.cleanups or any(node.primitive is FAILING for node in nodes):
        return _in_order(nodes)
    parts = [list(nodes)] if lo.is_forked else staged(nodes, carries)
    if len(parts) == 1 and not lo.depth:
        return grouped(_in_order(nodes))
    return [x for part in parts for x in ([part] if isinstance(part, Together) else _in_order(part))]


def _as_declared(lo: Lowering, x: Value, static: types.Shape) -> Value:
    """Give a result the sizes that tracing knew. The node's guards have made sure of them."""
    if x.shape:
        if static is not None and static != x.shape:
            x.shape = tuple(m if n is None else n for m, n in zip(x.shape, static, strict=True))
        lo.expect_to_fit(x.shape, x.dtype)
        if 0 in x.shape:
            return Value(x.dtype, x.shape, zero(x.dtype))
    return x


def _lower(lo: Lowering, node: Node, values: Sequence[Value]) -> Sequence[Value]:
    primitive, lo.node = node.primitive, node
    if primitive is COND and failing_node(node.operands[0]):
        lo.cleanups = lo.cleanups.with_graph(node.attrs["on_true"], values[1:])
        return []
    rule = RULES.get(primitive.name)
    if primitive.kind is Kind.ELEMENTWISE and elementwise.is_native(node):
        rule = elementwise.lower
    holds_opaque = any(x.is_opaque for x in values)
    if primitive is DEFERRED and not holds_opaque and not lo.has_unranked:
        raise UnsupportedError(
            f"the rank or the axes of `{node.attrs['name']}` depend on the values of tensors"
        )
    if primitive is REQUIRE:
        # It only passes its first operand on.
        holds_opaque = any(x.is_opaque for x in values[1:])
    if rule is not None and (not holds_opaque or primitive in (COND, WHILE)):
        operands, attrs = node.bind(values)
        for name in primitive.sizes:
            attrs = attrs | {name: tuple(n if type(n) is int else lo.size(n) for n in attrs[name])}
        lo.operands, lo.attrs = operands, attrs
        result: Any = rule(lo, *operands, **attrs)
        if result is not None:
            return result if primitive.multiple else [result]
    return in_python(lo, values)
