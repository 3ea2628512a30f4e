"""Finds loops that do not depend on each other, and lowers each as a program of its own."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Node
from tailrace._src.core.tensor import SymbolicTensor
from tailrace._src.native.lower.elementwise import is_native
from tailrace._src.native.lower.state import RULES, Lowering, Value, stored
from tailrace._src.native.plan import Branch, Buffer, Fork, Host, Merge

# Looking for independent loops takes time in proportion to their number times that of the nodes.
_MOST_LOOPS = 64


def grouped(nodes: Sequence[Node]) -> list[Node | list[Node]]:
    """Reorder nodes so that independent loops meet in a list, with the empty lists that only they fill."""
    if not 2 <= sum(node.primitive.name == "while" for node in nodes) <= _MOST_LOOPS:
        return list(nodes)
    uses = collections.Counter(id(x) for node in nodes for x in node.operands)

    def own_lists(node: Node) -> list[Node] | None:
        """Return the nodes that make a loop's lists, or None if it cannot run on another thread."""
        if node.primitive.name != "while" or node.effect or not all(map(_is_native, node.graphs[0].walk())):
            return None
        lists = [x for x in node.operands if x.dtype is dtypes.variant]
        made = [
            x._node for x in lists if x._node and x._node.primitive.name == "list_new" and uses[id(x)] == 1
        ]
        return (
            made
            if len(made) == len(lists) and all(x._type.shape is not None for x in node.operands)
            else None
        )

    ordered: list[Node | list[Node]] = []
    rest = list(nodes)
    while (
        first := next((i for i, node in enumerate(rest) if own_lists(node) is not None), None)
    ) is not None:
        loops, before, after, waiting = list[Node](), rest[:first], list[Node](), set[int]()
        for i, node in enumerate(rest[first:], first):
            if node.effect:
                after += rest[i:]
                break
            is_free = waiting.isdisjoint(map(id, node.operands))
            into = after if not is_free else before if own_lists(node) is None else loops
            into.append(node)
            waiting.update(map(id, node.outputs if into is not before else ()))
        if len(loops) == 1:
            ordered, rest = ordered + rest[: first + 1], rest[first + 1 :]
            continue
        moved = [made for node in loops for made in own_lists(node) or ()]
        ordered, rest = [node for node in ordered + before if node not in moved] + [moved + loops], after
    return ordered + rest


def _is_native(node: Node) -> bool:
    if any(x._type.shape is None for x in (*node.operands, *node.outputs)):
        return False
    if node.primitive.kind == "elementwise":
        return is_native(node)
    return node.primitive.name in RULES and not (
        node.attrs.get("combine", "add") != "add" and node.operands[0].dtype.is_complex
    )


def lower_fork(
    lo: Lowering,
    nodes: Sequence[Node],
    values: dict[int, Value],
    lower: Callable[[Lowering, Node, Sequence[Value]], Sequence[Value]],
) -> list[tuple[SymbolicTensor, Value]]:
    """Add the loops among these nodes as one step, and return their outputs."""
    branches, results = [], []
    for loop in (node for node in nodes if node.primitive.name == "while"):
        lists = [x._node for x in loop.operands if x._node and x.dtype is dtypes.variant]
        given = {
            id(x): values[id(x)]
            for node in (*lists, loop)
            for x in node.operands
            if x.dtype is not dtypes.variant
        }
        # A constant stays one. Anything else is an argument, of which the branch knows the fixed sizes.
        passed = {
            key: lo.realize(x)
            for key, x in given.items()
            if x.expr.op != "constant" or _fixed(x.shape) != x.shape
        }
        outer_facts, lo.facts = lo.facts, {}
        with lo.inner() as block:
            arguments, place = [], 0
            inner = {key: Value(x.dtype, x.shape, x.expr) for key, x in given.items()}
            for key, x in passed.items():
                local, symbols = lo.landing(x.buffer.dtype, _fixed(x.shape))
                arguments.append(Merge(Buffer(local.dtype, local.shape, "argument", place), symbols))
                inner[key], place = stored(arguments[-1].buffer), place + 1 + len(x.shape)
            for node in (*lists, loop):
                inner.update(
                    zip(map(id, node.outputs), lower(lo, node, [inner[id(x)] for x in node.operands]))
                )
            block.results = [lo.realize(inner[id(y)]) for y in loop.outputs]
        lo.facts = outer_facts
        assert not any(isinstance(step, Host) for step in block.walk())
        outputs = [lo.landing(y.buffer.dtype, _fixed(y.shape)) for y in block.results]
        branches.append(Branch(list(passed.values()), arguments, block, outputs))
        results += [(y, stored(output.buffer)) for y, output in zip(loop.outputs, outputs)]
    lo.add(Fork(branches))
    return results


def _fixed(shape: Sequence[object]) -> tuple[int | None, ...]:
    return tuple(n if type(n) is int else None for n in shape)
