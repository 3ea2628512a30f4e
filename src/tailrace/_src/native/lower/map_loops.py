"""Recognises the loops that are maps: they count, and each iteration only fills its own row of the results.

So a map needs no primitive, and gradients, exports and saved files see the loop that they know.
"""

from __future__ import annotations

import collections
from typing import NamedTuple

from tailrace._src.core import dtypes, types
from tailrace._src.core.graph import Graph, Node, per_graph
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import SymbolicTensor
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


class MapLoop(NamedTuple):
    """The roles of a body's parameters, by position."""

    # For each counter, the capture that is added to it.
    counters: dict[int, int]
    # The loop goes on while this counter is less than this capture.
    leader: int
    limit: int
    fills: dict[int, Fill]
    # The body without the fills. Its results are their rows.
    rows: Graph


@per_graph
def as_map(body: Graph) -> MapLoop | None:
    """Describe a loop's body if it has the form of a map. The operands of the loop have the last word."""
    count, makers = len(body.results), {id(y): node for node in body.nodes for y in node.outputs}
    places = {id(x): i for i, x in enumerate(body.parameters)}
    uses = collections.Counter(map(id, [*body.results, *(x for node in body.nodes for x in node.operands)]))

    def counter_at(index: SymbolicTensor) -> int | None:
        node = makers.get(id(index))
        is_widened = node is not None and node.primitive is ew.CAST and index.dtype is dtypes.int64
        return places.get(id(node.operands[0] if node and is_widened else index))

    counters, fills = dict[int, int](), dict[int, Fill]()
    for i, (carry, result) in enumerate(zip(body.parameters[1:], body.results[1:]), 1):
        node = makers.get(id(result))
        if node is None or not node.operands or node.operands[0] is not carry:
            return None
        if _counts(node) and places.get(id(node.operands[1]), 0) >= count:
            counters[i] = places[id(node.operands[1])]
        elif _fills_a_row(node) and uses[id(carry)] == uses[id(result)] == 1:
            fills[i] = Fill(node, counter_at(node.operands[2]) or 0)
        else:
            return None
    test = makers.get(id(body.results[0]))
    if test is None or test.primitive is not ew.less or places.get(id(test.operands[1]), 0) < count:
        return None
    leaders = [i for i in counters if body.results[i] is test.operands[0]]
    if not leaders or any(fill.counter not in counters for fill in fills.values()) or _is_ordered(body):
        return None
    filling = {fill.node for fill in fills.values()}
    nodes = [node for node in body.nodes if node not in filling]
    rows = Graph(body.parameters, nodes, [fill.node.operands[1] for fill in fills.values()])
    return MapLoop(counters, leaders[0], places[id(test.operands[1])], fills, rows) if fills else None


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
