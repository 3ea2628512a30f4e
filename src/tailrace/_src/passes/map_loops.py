"""Recognises the loops that are maps: they count, and each iteration only fills its own row of the results.

So a map needs no primitive, and gradients, exports and saved files see the loop that they know.
"""

from __future__ import annotations

import collections
import math
from typing import NamedTuple

from tailrace._src.core import dtypes, types
from tailrace._src.core.graph import Graph, Node, per_graph
from tailrace._src.core.primitive import Effect, Kind
from tailrace._src.primitives.array.indexing import UPDATE_SLICE
from tailrace._src.primitives.array.lists import PUT
from tailrace._src.primitives.control.cleanups import FAILING
from tailrace._src.primitives.control.early_reads import may_wait
from tailrace._src.primitives.math import elementwise as ew


class Fill(NamedTuple):
    """The node that sets a row of a carry or an entry of it, and the counter that says which."""

    node: Node
    counter: int

    @property
    def axis(self) -> int:
        """The axis along which a tensor's rows lie. Batching a map moves it back."""
        return self.node.attrs["start"].index(None)  # type: ignore[no-any-return]


class Counting(NamedTuple):
    """The roles of a body's parameters, by position."""

    # For each counter, the capture that is added to it.
    counters: dict[int, int]
    # The loop goes on while this counter is less than this capture.
    leader: int
    limit: int
    # The carries besides the condition and the counters.
    others: list[int]


class MapLoop(NamedTuple):
    counting: Counting
    fills: dict[int, Fill]
    # The body without the fills. Its results are their rows.
    rows: Graph


def _makers(body: Graph) -> dict[int, Node]:
    return {id(y): node for node in body.nodes for y in node.outputs}


def as_counting(body: Graph) -> Counting | None:
    """Describe a loop's body if it counts up to a limit, and only its carries order its iterations."""
    count, makers = len(body.results), _makers(body)
    captures = {id(x): i for i, x in enumerate(body.parameters) if i >= count}
    test = makers.get(id(body.results[0]))
    if test is None or test.primitive is not ew.less or id(test.operands[1]) not in captures:
        return None
    counters = {}
    for i, (carry, result) in enumerate(zip(body.parameters, body.results)):
        node = makers.get(id(result))
        if node and _counts(node) and node.operands[0] is carry and id(node.operands[1]) in captures:
            counters[i] = captures[id(node.operands[1])]
    leaders = [i for i in counters if body.results[i] is test.operands[0]]
    if not leaders or _is_ordered(body):
        return None
    others = [i for i in range(1, count) if i not in counters]
    return Counting(counters, leaders[0], captures[id(test.operands[1])], others)


@per_graph
def as_map(body: Graph) -> MapLoop | None:
    """Describe a loop's body if it has the form of a map. The operands of the loop have the last word."""
    if (counting := as_counting(body)) is None or not counting.others:
        return None
    makers, fills = _makers(body), dict[int, Fill]()
    uses = collections.Counter(map(id, [*body.results, *(x for node in body.nodes for x in node.operands)]))
    for i in counting.others:
        carry, node = body.parameters[i], makers.get(id(body.results[i]))
        if node is None or not _fills_a_row(node) or node.operands[0] is not carry:
            return None
        index = node.operands[2]
        if (widening := makers.get(id(index))) and widening.primitive is ew.CAST:
            index = widening.operands[0]
        counters = [k for k in counting.counters if body.parameters[k] is index]
        if not counters or uses[id(carry)] > 1 or uses[id(body.results[i])] > 1:
            return None
        fills[i] = Fill(node, counters[0])
    filling = {fill.node for fill in fills.values()}
    nodes = [node for node in body.nodes if node not in filling]
    rows = Graph(body.parameters, nodes, [fill.node.operands[1] for fill in fills.values()])
    return MapLoop(counting, fills, rows)


def elements_computed(body: Graph) -> float:
    """Count the elements that an iteration works on. A loop or an unknown size makes it infinite."""
    if any(node.primitive.kind is Kind.LOOP for node in body.walk()):
        return math.inf
    operands = (x for node in body.walk() for x in node.operands[1:2] if x._type.shape)
    tensors = [*operands, *(y for node in body.walk() if not _fills_a_row(node) for y in node.outputs)]
    return sum(math.prod(n or math.inf for n in x._type.shape or ()) for x in tensors)


def _counts(node: Node) -> bool:
    is_integer = node.outputs[0].dtype in (dtypes.int32, dtypes.int64)
    return node.primitive is ew.add and is_integer and all(x._type.shape == () for x in node.operands)


def _fills_a_row(node: Node) -> bool:
    if len(node.operands) != 3:
        return False
    if node.primitive is not UPDATE_SLICE:
        return node.primitive is PUT
    whole, row = (x._type.shape or () for x in node.operands[:2])
    start = node.attrs["start"]
    if not types.is_static(row) or None not in start or set(node.attrs["step"]) != {1}:
        return False
    return all(m == 1 if first is None else (first, m) == (0, n) for first, m, n in zip(start, row, whole))


def _is_ordered(body: Graph) -> bool:
    """Whether something besides a failure could tell in which order the iterations run."""
    if body.effect & (Effect.WRITE | Effect.CALLBACK) or any(map(may_wait, body.nodes)):
        return True
    # The counts on a list's entries are not atomic, so threads cannot share one.
    shares_a_list = any(x.dtype is dtypes.variant for x in body.parameters[len(body.results) :])
    return shares_a_list or any(node.primitive is FAILING for node in body.walk())
