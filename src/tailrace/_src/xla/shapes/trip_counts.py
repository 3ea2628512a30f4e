"""Counts the iterations of a loop ahead of time, by running only the scalars that are known.

A fact is a NumPy scalar or None, for unknown. The fact about a list is its length, and that about a
cell is its key, a Python integer.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tailrace._src.core.errors import OpError
from tailrace._src.core.graph import Graph, Node, per_graph
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array.indexing import REFINE
from tailrace._src.primitives.array.lists import CLEAR, LENGTH, PUT
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.effects import ASSIGN, READ, REQUIRE
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.xla.shapes.loop_bounds import MOST_CASES, sizes_in

# Counting takes a few microseconds for each node, so a longer loop gets only an estimate.
_MOST_STEPS = 500_000
_ESTIMATE_AFTER = 1024
# The fact about their result is that about their first operand.
_KEEPING = (PUT, CLEAR, LENGTH, REQUIRE, REFINE)
_PASSING = (WHILE, COND, READ, *_KEEPING)


def _is_followed(x: Tensor) -> bool:
    return x._type.shape == () and x.dtype.kind not in "sc"


def _either(these: Sequence[Any], those: Sequence[Any]) -> list[Any]:
    return [a if a is not None and b is not None and a == b else None for a, b in zip(these, those)]


def _first_true(holds: Callable[[int], bool]) -> int | None:
    high = next((1 << n for n in range(32) if holds(1 << n)), None)
    return high and bisect.bisect_left(range(high), True, high // 2, key=holds)


class Counter:
    """Follows loops, within one budget of steps.

    `cells` has the facts about what the cells hold, and `sizes`, by id, values to take for granted.
    """

    def __init__(self, cells: dict[int, Any], sizes: dict[int, Any]) -> None:
        self._cells, self._sizes, self._steps = dict(cells), sizes, 0
        self._is_guessing = False
        # For the bodies of loops that are too long to count.
        self.estimates: dict[Graph, int] = {}

    def loop(self, body: Graph, facts: Sequence[Any]) -> tuple[int | None, list[Any]]:
        """Return the most iterations that there can be, or None, and the facts about the last carries."""
        count = len(body.results)
        state = [*facts[:count], *self._cells.values()]
        captures = facts[count:]
        trips = 0
        exits: list[Any] | None = None
        start, before = state, self._steps
        deciding = [*_deciding(body), *range(count, len(state))]
        if not _may_know(body, [x is not None for x in facts])[0] and (facts[0] is None or facts[0]):
            return None, self._leave(self._invariants(body, start, captures), count)
        while state[0] is None or state[0]:
            if state[0] is None:
                exits = state if exits is None else _either(exits, state)
            following = self._iterate(body, [np.True_, *state[1:]], captures)
            if self._steps > _MOST_STEPS or all(following[i] == state[i] for i in deciding):
                return None, self._leave(self._invariants(body, start, captures), count)
            if trips == _ESTIMATE_AFTER:
                jump = functools.partial(self._jump, body, state, following, captures)
                with self._guessing():
                    more = _first_true(jump)
                if more and self._steps + more * (self._steps - before) // trips > _MOST_STEPS:
                    # A loop that may stop early seldom needs all of a generous limit.
                    self.estimates[body] = trips + 1 + (more if exits is None else 0)
                    # The last iteration is the one most likely to differ, as a last batch does.
                    jump(more)
                    with self._guessing():
                        return None, self._leave(self._invariants(body, start, captures), count)
            state, trips = following, trips + 1
        return trips, self._leave(state if exits is None else _either(exits, state), count)

    @contextlib.contextmanager
    def _guessing(self) -> Iterator[None]:
        """A survey must not take these runs for what the loop does."""
        self._is_guessing, saved = True, self._is_guessing
        yield
        self._is_guessing = saved

    def _jump(
        self, body: Graph, state: Sequence[Any], following: Sequence[Any], captures: Sequence[Any], by: int
    ) -> bool:
        """Run a later iteration, as if every number kept moving as it just has. Say if it ends the loop."""

        def moved(old: Any, new: Any) -> Any:
            if old is None or new is None or new.dtype.kind == "b":
                return new
            far = old.item() + (new.item() - old.item()) * by
            if new.dtype.kind in "iu":
                far = min(max(far, np.iinfo(new.dtype).min + 1), np.iinfo(new.dtype).max - 1)
            return new.dtype.type(far)

        goes_on = self._iterate(body, [np.True_, *map(moved, state[1:], following[1:])], captures)[0]
        return goes_on is not None and not goes_on

    def _leave(self, state: Sequence[Any], count: int) -> list[Any]:
        """Take the cells from a state, and return its first facts."""
        self._cells = dict(zip(self._cells, state[count:]))
        return list(state[:count])

    def _iterate(self, body: Graph, state: Sequence[Any], captures: Sequence[Any]) -> list[Any]:
        results = self._run(body, [*self._leave(state, len(body.results)), *captures])
        return [*results, *self._cells.values()]

    def _invariants(self, body: Graph, start: Sequence[Any], captures: Sequence[Any]) -> list[Any]:
        state = [None, *start[1:]]
        while (wider := _either(state, self._iterate(body, state, captures))) != state:
            state = wider
        return state

    def _run(self, graph: Graph, facts: Sequence[Any]) -> list[Any]:
        nodes = _scalar_nodes(graph)
        known = dict(zip(map(id, graph.parameters), facts))
        self._steps += 1 + len(nodes)
        for node in nodes:
            known.update(
                zip(map(id, node.outputs), self._step(node, [known.get(id(x)) for x in node.operands]))
            )
        if not self._is_guessing:
            self._note(graph, known)
        return [known.get(id(y)) for y in graph.results]

    def _note(self, graph: Graph, known: dict[int, Any]) -> None:
        """Is told the facts of each run of a graph."""

    def _step(self, node: Node, facts: list[Any]) -> Sequence[Any]:
        primitive = node.primitive
        if self._sizes and node.outputs and all(id(y) in self._sizes for y in node.outputs):
            return [self._sizes[id(y)] for y in node.outputs]
        if primitive is WHILE:
            return self.loop(node.attrs["body"], facts)[1]
        if primitive is COND:
            if facts[0] is not None:
                return self._run(node.attrs["on_true" if facts[0] else "on_false"], facts[1:])
            before, ends = self._cells, []
            for graph in node.graphs:
                self._cells = dict(before)
                ends.append([*self._run(graph, facts[1:]), *self._cells.values()])
            return self._leave(_either(*ends), len(node.outputs))
        if primitive is READ:
            return [self._cells.get(facts[0])]
        if primitive is ASSIGN:
            if facts[0] is not None:
                self._cells[facts[0]] = facts[1]
            return ()
        if primitive is PUT and node.attrs["grow"]:
            (index,) = node.bind(facts)[1]["index"]
            return [None if facts[0] is None or index is None else np.maximum(facts[0], index + 1)]
        if primitive in _KEEPING:
            return facts[:1]
        if primitive is CONSTANT:
            return [node.attrs["value"][()]]
        if node.primitive.kind is not Kind.ELEMENTWISE or node.primitive.evaluate is None:
            return ()
        if any(x is None for x in facts):
            return _despite_unknowns(node, facts)
        try:
            value = node.primitive.evaluate(*map(np.asarray, facts), **node.attrs)
        except OpError:
            return ()
        return [np.asarray(value, node.outputs[0].dtype.numpy)[()]]


class Survey(Counter):
    """Counts a loop, and notes the iterations of the loops in it, and the values of their sizes."""

    def __init__(self, cells: dict[int, Any]) -> None:
        super().__init__(cells, {})
        self.trips: dict[Graph, int | None] = {}
        self.cases: dict[int, set[Any]] = {}
        self._spent: dict[Graph, int] = {}

    def loop(self, body: Graph, facts: Sequence[Any]) -> tuple[int | None, list[Any]]:
        count, before = len(body.results), self._steps
        if self._spent.get(body, 0) > _MOST_STEPS // 10:
            # An inner loop must leave enough steps for the outer one. What it has shown so far stands.
            self._cells |= {facts[i]: None for i in body.written if facts[i] is not None}
            return None, [None] * count
        # A float that is not a clock is data, and a loop that waits for it has no bound.
        facts = [None if i < count and _is_data(body, i) else x for i, x in enumerate(facts)]
        trips, last = super().loop(body, facts)
        if not self._is_guessing:
            found = self.estimates.get(body) if trips is None else trips
            most = self.trips.get(body, 0)
            self.trips[body] = None if found is None or most is None else max(found, most)
        self._spent[body] = self._spent.get(body, 0) + self._steps - before
        return trips, last

    def _note(self, graph: Graph, known: dict[int, Any]) -> None:
        for key in sizes_in(graph):
            if len(seen := self.cases.setdefault(key, set())) <= MOST_CASES:
                seen.add(known.get(key))


def _is_data(body: Graph, carry: int) -> bool:
    old, node = body.parameters[carry], body.results[carry]._node
    moves_on = node and node.primitive in (ew.add, ew.subtract) and sum(x is old for x in node.operands) == 1
    return old.dtype.is_floating and not moves_on


def _despite_unknowns(node: Node, facts: list[Any]) -> Sequence[Any]:
    """A loop with a `break` still ends when its counter runs out."""
    primitive = node.primitive
    if primitive is ew.SELECT:
        condition, a, b = facts
        return _either([a], [b]) if condition is None else [a if condition else b]
    if primitive in (ew.bitwise_and, ew.bitwise_or) and node.outputs[0].dtype.kind == "b":
        return [x for x in facts if x is not None and x == (primitive is ew.bitwise_or)]
    return ()


def _may_know(graph: Graph, given: Sequence[bool]) -> list[bool]:
    """Say which results could be known, if these parameters are. It saves counting to no end."""
    known = {id(x) for x, is_given in zip(graph.parameters, given) if is_given}
    for node in graph.nodes:
        primitive, flags = node.primitive, [id(x) in known for x in node.operands]
        if primitive is COND:
            pairs = zip(*(_may_know(branch, flags[1:]) for branch in node.graphs))
            found = list(map(any if flags[0] else all, pairs))
        elif primitive is ew.SELECT:
            found = [(any if flags[0] else all)(flags[1:])]
        elif primitive in (ew.bitwise_and, ew.bitwise_or):
            found = [any(flags)]
        elif primitive in _PASSING:
            found = flags
        else:
            found = [primitive is CONSTANT or (node.primitive.kind is Kind.ELEMENTWISE and all(flags))]
        known.update(id(y) for y, flag in zip(node.outputs, found) if flag)
    return [id(y) in known for y in graph.results]


@per_graph
def _scalar_nodes(graph: Graph) -> list[Node]:
    return [n for n in graph.nodes if n.graphs or any(map(_is_followed, [*n.outputs, *n.written()]))]


@per_graph
def _deciding(body: Graph) -> list[int]:
    """Return the carries on which the condition depends, directly or in a later iteration."""
    found = [0]
    while True:
        needed = {id(body.results[i]) for i in found}
        for node in reversed(body.nodes):
            # Nothing is known of other nodes' results, whatever their operands are.
            passes = node.primitive.kind is Kind.ELEMENTWISE or node.primitive in _PASSING
            if passes and any(id(y) in needed and _is_followed(y) for y in node.outputs):
                needed.update(map(id, node.operands))
        wider = [i for i in range(len(body.results)) if i in found or id(body.parameters[i]) in needed]
        if wider == found:
            return found
        found = wider
