"""Finds loops that do not depend on each other, and lowers nodes as the branches of a fork."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Effect, Kind
from tailrace._src.core.tensor import SymbolicTensor
from tailrace._src.core.types import is_open_cell
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.plan import Branch, Buffer, Fork
from tailrace._src.native.lower.elementwise import is_native
from tailrace._src.native.lower.state import RULES, Lowering, Value, own_copies, stored
from tailrace._src.native.python.callbacks import PythonSite, stays_in_python
from tailrace._src.passes.map_loops import as_map
from tailrace._src.primitives.array.lists import NEW
from tailrace._src.primitives.control.collectives import ALL_REDUCE
from tailrace._src.primitives.control.control_flow import WHILE
from tailrace._src.primitives.control.early_reads import deciding_cells
from tailrace._src.primitives.control.effects import CHECK

# Looking for independent loops takes time in proportion to their number times that of the nodes.
_MOST_LOOPS = 64


class Together(NamedTuple):
    """Runs of nodes that may go at the same time. `work` is as in a `Fork`."""

    branches: list[list[Node]]
    work: int | None = None


def grouped(nodes: Sequence[Node]) -> list[Node | Together]:
    """Reorder nodes so that independent loops come together, with the empty lists that only they fill."""
    if not 2 <= sum(node.primitive is WHILE for node in nodes) <= _MOST_LOOPS:
        return list(nodes)
    uses = collections.Counter(id(x) for node in nodes for x in node.operands)

    def own_lists(node: Node) -> list[Node] | None:
        """Return the nodes that make a loop's lists, or None if it cannot run on another thread."""
        if node.primitive is not WHILE or _is_ordered(node) or not runs_anywhere(node):
            return None
        if as_map(node.attrs["body"]):
            return None  # It has a use for every thread.
        lists = [x for x in node.operands if x.dtype is dtypes.variant]
        made = [x._node for x in lists if x._node and x._node.primitive is NEW and uses[id(x)] == 1]
        return made if len(made) == len(lists) else None

    ordered: list[Node | Together] = []
    rest = list(nodes)
    while (first := next((i for i, x in enumerate(rest) if own_lists(x) is not None), None)) is not None:
        loops, before, after, waiting = list[Node](), rest[:first], list[Node](), set[int]()
        for i, node in enumerate(rest[first:], first):
            if node.effect and own_lists(node) is None:
                after += rest[i:]
                break
            is_free = waiting.isdisjoint(map(id, node.operands))
            into = after if not is_free else before if own_lists(node) is None else loops
            into.append(node)
            if into is not before:
                waiting.update(map(id, node.outputs))
        if len(loops) == 1:
            ordered, rest = ordered + rest[: first + 1], rest[first + 1 :]
            continue
        branches = [[*(own_lists(node) or ()), node] for node in loops]
        moved = {node for branch in branches for node in branch}
        stay = [x for x in ordered + before if not isinstance(x, Node) or x not in moved]
        ordered, rest = [*stay, Together(branches)], after
    return ordered + rest


def _is_ordered(loop: Node) -> bool:
    """Whether a loop has effects besides reading, or may be waiting for another thread's assignment."""
    return bool(deciding_cells(loop) if loop.effect == Effect.READ else loop.effect)


def runs_anywhere(node: Node) -> bool:
    """Whether a node can run on any thread, as it needs Python only to word a failure."""
    tensors = (x for x in (*node.operands, *node.outputs) if x.dtype is not dtypes.variant)
    if any(stays_in_python(x._type) for x in tensors) or any(is_open_cell(x._type) for x in node.operands):
        return False
    if node.primitive.kind is Kind.ELEMENTWISE:
        return is_native(node)
    if node.primitive.name not in RULES or node.primitive is ALL_REDUCE:
        return False
    return all(runs_anywhere(inner) for graph in node.graphs for inner in graph.nodes)


def lower_fork(
    lo: Lowering,
    together: Together,
    values: dict[int, Value],
    uses: Mapping[int, int],
    lower: Callable[[Sequence[Node], dict[int, Value]], None],
) -> list[tuple[SymbolicTensor, Value]]:
    """Add some branches as one step, and return those of their outputs that have uses elsewhere."""
    branches, results, sites = [], [], len(lo.sites)
    lo.is_forked, lo.node = True, together.branches[0][0]
    for nodes in together.branches:
        inside = collections.Counter(id(x) for node in nodes for x in node.operands)
        given = [key for key in inside if key in values]
        own = dict(zip(given, own_copies([values[key] for key in given])))
        is_outer, handed = _from_before(), []
        with lo.inner() as block:
            lower(nodes, own)
            for y in (y for node in nodes for y in node.outputs if uses[id(y)] > inside[id(y)]):
                x = own[id(y)]
                known = x.known if is_outer(x.known) else None
                if x.dtype is not dtypes.variant and is_outer(x.expr, *x.shape):
                    results.append((y, Value(x.dtype, x.shape, x.expr, known=known)))
                else:
                    block.results.append(lo.realize(x))
                    handed.append((y, known))
        outputs = [
            lo.landing(x.buffer.dtype, [n if is_outer(n) else None for n in x.shape]) for x in block.results
        ]
        branches.append(Branch(block, outputs))
        for (y, known), output in zip(handed, outputs):
            results.append((y, dataclasses.replace(stored(output.buffer), known=known)))
    lo.is_forked = False
    assert all(type(site) is not PythonSite or site.node.primitive is CHECK for site in lo.sites[sites:])
    lo.add(Fork(branches, together.work))
    return results


def _from_before() -> Callable[..., bool]:
    """Return a test of whether expressions use only the symbols and buffers that there are by now."""
    next_symbol, next_buffer = ex.symbol().serial, Buffer(dtypes.bool_, ()).serial

    def is_new(x: Any) -> bool:
        if type(x) is ex.Expr and x.op == "load":
            return bool(x.buffer.kind == "local" and x.buffer.serial > next_buffer)
        return type(x) is ex.Expr and x.op == "symbol" and x.serial > next_symbol

    return lambda *roots: not any(map(is_new, ex.walk(roots)))
