"""Sorts the nodes of a strategy's replicas into stages, in each of which the replicas need not wait.

Stages are numbered. The caller runs the even ones, and in an odd one each replica runs its own nodes. A node
goes to the first stage that keeps its replica's order, and follows what it uses or would disturb.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Effect, Kind
from tailrace._src.core.tensor import SymbolicTensor
from tailrace._src.core.types import CellType
from tailrace._src.native.lower.forks import Together, runs_anywhere
from tailrace._src.primitives.array.gather import GATHER
from tailrace._src.primitives.control.control_flow import WHILE
from tailrace._src.primitives.control.effects import READ
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.primitives.linalg.matmul import MATMUL
from tailrace._src.primitives.sizes import DIM

# A stage must spare the caller this many cycles, or it is not worth the hand-over.
_LEAST_WORK = 8_000
# Guesses for a size that is not known, and for the iterations of a loop.
_ANY_SIZE, _ANY_TRIPS = 64, 1000
_PRODUCTS_PER_CYCLE, _ELEMENTS_PER_CYCLE, _LEAST_CYCLES = 16, 8, 4


class _Position(NamedTuple):
    stage: int = 0
    replica: int | None = None


def staged(nodes: Sequence[Node], carries: Iterable[SymbolicTensor]) -> list[list[Node] | Together]:
    """Return runs of nodes for the caller, with what the replicas do side by side between them.

    `carries` are the parameters that may be updated in place.
    """
    if all(node.placement.replica is None for node in nodes):
        return [list(nodes)]
    stages: dict[int, dict[int | None, list[Node]]] = collections.defaultdict(dict)
    for node, place in zip(nodes, _places(nodes, set(map(id, carries)))):
        stages[place.stage].setdefault(place.replica, []).append(node)
    parts: list[list[Node] | Together] = []
    own: list[Node] = []
    for stage in sorted(stages):
        branches = list(stages[stage].values())
        *others, most = sorted(sum(map(_work, branch)) for branch in branches)
        if sum(others) < _LEAST_WORK:
            own += [node for branch in branches for node in branch]
        else:
            parts, own = [*parts, own, Together(branches, most)], []
    return [*parts, own] if parts else [list(nodes)]


def _places(nodes: Sequence[Node], carried: set[int]) -> Iterator[_Position]:
    made: dict[int, _Position] = {}
    # Where each replica has got to, and the last node that belongs to none.
    reached: dict[int | None, _Position] = {None: _Position()}
    writers: dict[Hashable, _Position] = {}
    readers: dict[Hashable, set[_Position]] = collections.defaultdict(set)
    for node in nodes:
        replica = node.placement.replica
        earlier = [made.get(id(x), _Position()) for x in node.operands]
        if node.primitive in (CONSTANT, DIM):
            # They cost nothing, and must not part the nodes around them.
            place = max(earlier, default=_Position())
        else:
            read, written = _touched(node)
            lists = [place for x, place in zip(node.operands, earlier) if x.dtype is dtypes.variant]
            earlier += (
                reached.values() if replica is None else (reached[None], reached.get(replica, _Position()))
            )
            earlier += [writers[key] for key in read if key in writers]
            earlier += [place for key in written for place in readers.pop(key, ())]
            place = _after(earlier, replica if runs_anywhere(node) else None)
            # A list is counted by one thread, so no other can be lent it.
            stays = any(other != place for other in lists)
            if _updates_tensor(node) and id(node.operands[0]) in carried:
                # A branch would copy the whole of it in every iteration.
                carried.add(id(node.outputs[0]))
                stays = True
            if stays:
                place = _after(earlier, None)
            reached[replica] = place
            for key in read:
                readers[key].add(place)
            writers.update(dict.fromkeys(written, place))
        made.update(dict.fromkeys(map(id, node.outputs), place))
        yield place


def _updates_tensor(node: Node) -> bool:
    return node.primitive.updates_first_operand and node.primitive.kind is not Kind.LIST


def _after(earlier: Sequence[_Position], replica: int | None) -> _Position:
    stage = max(x.stage if x.replica in (None, replica) else x.stage + 1 for x in earlier)
    is_callers = stage % 2 == 0
    return _Position(stage if is_callers == (replica is None) else stage + 1, replica)


def _touched(node: Node) -> tuple[list[Hashable], list[Hashable]]:
    """Return what a node uses besides its operands' values, and which of that it changes."""
    if not node.effect:
        return [], []
    written: list[Hashable] = [id(cell) for cell in node.written()]
    if not runs_anywhere(node) and node.effect & (Effect.REPORT | Effect.CALLBACK):
        written += ["output", "any variable"] if Effect.CALLBACK in node.effect else ["output"]
    return [*written, "any variable", *(id(x) for x in node.operands if type(x._type) is CellType)], written


def _elements(x: SymbolicTensor) -> int:
    return math.prod(_ANY_SIZE if n is None else n for n in x._type.shape or ())


def _work(node: Node) -> int:
    """Guess the cycles that a node takes."""
    primitive = node.primitive
    if node.graphs:
        inner = max(sum(map(_work, graph.nodes)) for graph in node.graphs)
        return inner * (_ANY_TRIPS if primitive is WHILE else 1)
    if primitive.kind is Kind.VIEW or primitive in (CONSTANT, DIM, READ):
        return 0
    if primitive is MATMUL:
        a, b, c = map(_elements, (*node.operands[:2], node.outputs[0]))
        return math.isqrt(a * b * c) // _PRODUCTS_PER_CYCLE + (a + b + c) // _ELEMENTS_PER_CYCLE
    if _updates_tensor(node):
        passed = node.operands[1:]
    else:
        passed = (*(node.operands[1:] if primitive is GATHER else node.operands), *node.outputs)
    return _LEAST_CYCLES + max(map(_elements, passed), default=0) // _ELEMENTS_PER_CYCLE
