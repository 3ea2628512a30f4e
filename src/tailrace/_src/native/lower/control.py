"""Branches and loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core import dtypes, types
from tailrace._src.core.graph import Graph
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.ir.maps import MOST_LANE_ELEMENTS
from tailrace._src.native.ir.plan import Block, Buffer, If, Loop, Merge
from tailrace._src.native.jit.linker import UnsupportedError
from tailrace._src.native.lower.invariants import outer_body
from tailrace._src.native.lower.nodes import lower_nodes
from tailrace._src.native.lower.products import laid_out_operands
from tailrace._src.native.lower.state import FREE_COST, Lowering, Value, as_opaque, own_copies, rule, stored
from tailrace._src.native.python.callbacks import makes_handles
from tailrace._src.native.python.handles import Collection
from tailrace._src.native.python.pauses import raise_deferred

_DATA_DEPENDENT_RANK = "the rank of a tensor depends on a branch or a loop"
# Both branches run if each computes at most this many elements, with these operations.
_MOST_WASTED = 8
_CHEAP = frozenset(
    """add subtract multiply negative absolute maximum minimum select cast equal not_equal less less_equal
    invert bitwise_and bitwise_or bitwise_xor left_shift right_shift floordiv floormod""".split()
)


def _boxed(lo: Lowering, x: Value) -> Value:
    return x if x.is_opaque else lo.call_python(lambda y: [y], [x], [TensorType(x.dtype, None)])[0]


def _landed(merge: Merge, like: Value) -> Value:
    merge.buffer.is_mutable = True
    return as_opaque(merge.buffer, like.dtype) if like.is_opaque else stored(merge.buffer)


def branch(
    lo: Lowering, condition: Expr, *arms: Callable[[], Sequence[Value]], opaque: Sequence[int] = ()
) -> list[Value]:
    """Add an `If`. The results at the positions `opaque` may differ in rank."""
    blocks: list[Block] = []
    results: list[list[Value]] = []
    from_python = set()
    for arm in arms:
        with lo.inner() as block:
            values = own_copies(arm())
            from_python |= {i for i in opaque if values[i].is_opaque}
            results.append([_boxed(lo, x) if i in opaque else x for i, x in enumerate(values)])
            block.results = [lo.realize(x) for x in results[-1]]
        blocks.append(block)
    if from_python != set(opaque) and not lo.has_unranked:
        raise UnsupportedError(_DATA_DEPENDENT_RANK)
    outputs = [
        lo.landing(a.buffer.dtype, [m if m == n else None for m, n in zip(a.shape, b.shape)])
        for a, b in zip(blocks[0].results, blocks[1].results)
    ]
    lo.add(If(condition, blocks, outputs))
    return list(map(_landed, outputs, results[0]))


def _is_trivial(graph: Graph, captured: Sequence[Value]) -> bool:
    """Whether running a branch for nothing is harmless, and costs less than a mispredicted jump."""
    given = dict(zip(map(id, graph.parameters), captured))
    for node in graph.nodes:
        if node.primitive.name not in _CHEAP or any(x.dtype.kind not in "biuf" for x in node.operands):
            return False
        if node.primitive.checks_values:
            divisor = given.get(id(node.operands[1]))
            if divisor is None or divisor.expr.op != "constant" or not divisor.expr.number:
                return False
    shapes: list[Any] = [y._type.shape for y in (*graph.results, *(node.outputs[0] for node in graph.nodes))]
    if not all(map(types.is_static, shapes)) or any(y.dtype is dtypes.variant for y in graph.results):
        return False
    return sum(map(math.prod, shapes)) <= _MOST_WASTED


@rule("cond")
def _cond(lo: Lowering, condition: Value, *captured: Value, on_true: Graph, on_false: Graph) -> list[Value]:
    graphs, outputs = (on_true, on_false), lo.node.outputs
    if all(types.is_static(y._type.shape) for y in outputs) and all(_is_trivial(g, captured) for g in graphs):
        lo.before_reuse(condition)
        arms = [lower_nodes(lo, graph, own_copies(captured)) for graph in graphs]
        return [Value(a.dtype, a.shape, ex.select(condition.expr, a.expr, b.expr)) for a, b in zip(*arms)]
    return branch(
        lo,
        condition.expr,
        lambda: lower_nodes(lo, on_true, own_copies(captured)),
        lambda: lower_nodes(lo, on_false, own_copies(captured)),
        opaque=[i for i, y in enumerate(outputs) if y._type.shape is None],
    )


def _is_plain(x: Value, any_layout: bool) -> bool:
    """Whether reading a value in every iteration costs no more than reading a copy of it."""
    if x.expr.op != "load":
        return not x.expr.buffers and x.expr.cost <= FREE_COST
    steps = [ex.stride(x.expr.address, axis) for axis, n in enumerate(x.shape) if n != 1]
    return x.expr.cost == 1 and x.expr.guard is None and (any_layout or steps[-1:] in ([], [0], [1]))


def _may_hold_handles(carry: Buffer, type_: Type) -> bool:
    while type(type_) is ListType:
        type_ = type_.element
    return dtypes.string in (carry.dtype, type_.dtype)


def prepare_captures(lo: Lowering, body: Graph, captured: Sequence[Value]) -> None:
    """Store the captures of a loop that would cost more to read in every iteration."""
    others = {id(x) for node in body.nodes for x in laid_out_operands(node)}
    for x, parameter in zip(captured, body.parameters[len(body.parameters) - len(captured) :]):
        size = ex.product(x.shape)
        # If the rows of a map run in lanes, reading a part of an outer buffer is a gather.
        is_gathered = lo.is_mapped and x.expr.buffers and type(size) is int and size <= MOST_LANE_ELEMENTS
        if is_gathered or not _is_plain(x, any_layout=id(parameter) not in others):
            lo.realize(x)


def lower_loop(lo: Lowering, operands: Sequence[Value], body: Graph, is_resumed: bool) -> list[Value]:
    node, count, first_site = lo.node, len(body.results), len(lo.sites)
    body = body if is_resumed else outer_body(node)
    starts, captured = list(operands[:count]), operands[count:]
    prepare_captures(lo, body, captured)
    opaque = [i for i in range(count) if body.parameters[i]._type.shape is None]
    from_python = {i for i in opaque if starts[i].is_opaque}
    starts = [_boxed(lo, x) if i in opaque else x for i, x in enumerate(starts)]
    initial = [lo.realize(x) for x in starts]
    with lo.inner() as block:
        carries = []
        for i, (start, parameter) in enumerate(zip(initial, body.parameters)):
            static = parameter._type.shape or ()
            shape = [None if (node, i, axis) in lo.varying else n for axis, n in enumerate(start.shape)]
            shape = [m if n is None else n for m, n in zip(shape, static)]
            carries.append(lo.landing(start.buffer.dtype, shape))
        results = own_copies(lower_nodes(lo, body, [*map(_landed, carries, starts), *own_copies(captured)]))
        from_python |= {i for i in opaque if results[i].is_opaque}
        block.results = [lo.realize(_boxed(lo, x) if i in opaque else x) for i, x in enumerate(results)]
    if from_python != set(opaque) and not lo.has_unranked:
        raise UnsupportedError(_DATA_DEPENDENT_RANK)
    for i, (carry, result) in enumerate(zip(carries, block.results)):
        for axis, (m, n) in enumerate(zip(carry.buffer.shape, result.shape)):
            if m != n and axis not in carry.symbols:
                lo.found_varying((node, i, axis))
    # The results have buffers of their own, because the body releases the carries.
    outputs = [Buffer(carry.buffer.dtype, carry.buffer.shape) for carry in carries]
    loop = Loop(initial, block, carries, outputs, is_resumed)
    if makes_handles(lo.sites[first_site:]):
        lo.handles.has_collections = True
        holders = [x.buffer for x, y in zip(carries, node.outputs) if _may_hold_handles(x.buffer, y._type)]
        loop.collection = lo.site(Collection(len(holders))), holders
    loop.defers_interrupts = bool(lo.cleanups)
    lo.add(loop)
    if lo.cleanups:
        # A loop that ends while its condition holds may have been interrupted.
        lo.node = node
        branch(lo, stored(outputs[0]).expr, lambda: lo.call_python(raise_deferred, [], []), list)
    return [_landed(Merge(buffer, {}), x) for buffer, x in zip(outputs, starts)]
