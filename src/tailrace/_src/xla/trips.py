"""Counts the iterations of a loop ahead of time, by running only the scalars that are known.

A fact is a NumPy scalar or None, for unknown. The fact about a list is its length.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core.errors import OpError
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.tensor import Tensor

# Counting takes a few microseconds for each node, so a longer loop counts as having no bound.
_MOST_STEPS = 500_000
_ON_LISTS = ("list_put", "list_clear", "list_length")
_PASSING = ("while", "cond", "require", "refine", *_ON_LISTS)


def _is_followed(x: Tensor) -> bool:
    return x._type.shape == () and x.dtype.kind not in "sc"


def _either(these: Sequence[Any], those: Sequence[Any]) -> list[Any]:
    return [a if a is not None and b is not None and a == b else None for a, b in zip(these, those)]


class Counter:
    """Follows loops, within one budget of steps."""

    def __init__(self) -> None:
        self._steps = 0

    def loop(self, body: Graph, facts: Sequence[Any]) -> tuple[int | None, list[Any]]:
        """Return the most iterations that there can be, or None, and the facts about the last carries."""
        count = len(body.results)
        carries, captures, trips = list(facts[:count]), facts[count:], 0
        exits: list[Any] | None = None
        deciding = _deciding(body)
        if not _may_know(body, [x is not None for x in facts])[0] and (facts[0] is None or facts[0]):
            return None, self._invariants(body, facts)
        while carries[0] is None or carries[0]:
            if carries[0] is None:
                exits = carries if exits is None else _either(exits, carries)
            following = self._run(body, [np.True_, *carries[1:], *captures])
            if self._steps > _MOST_STEPS or all(following[i] == carries[i] for i in deciding):
                return None, self._invariants(body, facts)
            carries, trips = following, trips + 1
        return trips, carries if exits is None else _either(exits, carries)

    def _invariants(self, body: Graph, facts: Sequence[Any]) -> list[Any]:
        count = len(body.results)
        carries = [None, *facts[1:count]]
        while (wider := _either(carries, self._run(body, [*carries, *facts[count:]]))) != carries:
            carries = wider
        return carries

    def _run(self, graph: Graph, facts: Sequence[Any]) -> list[Any]:
        if "scalar nodes" not in graph.cache:
            graph.cache["scalar nodes"] = [n for n in graph.nodes if any(map(_is_followed, n.outputs))]
        known = dict(zip(map(id, graph.parameters), facts))
        self._steps += 1 + len(graph.cache["scalar nodes"])
        for node in graph.cache["scalar nodes"]:
            known.update(
                zip(map(id, node.outputs), self._step(node, [known.get(id(x)) for x in node.operands]))
            )
        return [known.get(id(y)) for y in graph.results]

    def _step(self, node: Node, facts: list[Any]) -> Sequence[Any]:
        name = node.primitive.name
        if name == "while":
            return self.loop(node.attrs["body"], facts)[1]
        if name == "cond":
            if facts[0] is not None:
                return self._run(node.attrs["on_true" if facts[0] else "on_false"], facts[1:])
            return _either(*(self._run(graph, facts[1:]) for graph in node.graphs))
        if name == "list_put" and node.attrs["grow"]:
            (index,) = node.bind(facts)[1]["index"]
            return [None if facts[0] is None or index is None else np.maximum(facts[0], index + 1)]
        if name in _ON_LISTS or name in ("require", "refine"):
            return facts[:1]
        if name == "constant":
            return [node.attrs["value"][()]]
        if node.primitive.kind != "elementwise" or node.primitive.evaluate is None:
            return ()
        if any(x is None for x in facts):
            return _despite_unknowns(node, facts)
        try:
            value = node.primitive.evaluate(*map(np.asarray, facts), **node.attrs)
        except OpError:
            return ()
        return [np.asarray(value, node.outputs[0].dtype.numpy)[()]]


def _despite_unknowns(node: Node, facts: list[Any]) -> Sequence[Any]:
    """A loop with a `break` still ends when its counter runs out."""
    name = node.primitive.name
    if name == "select":
        return _either(facts[1:2], facts[2:]) if facts[0] is None else [facts[1 if facts[0] else 2]]
    if name in ("bitwise_and", "bitwise_or") and node.outputs[0].dtype.kind == "b":
        return [x for x in facts if x is not None and x == (name == "bitwise_or")]
    return ()


def _may_know(graph: Graph, given: Sequence[bool]) -> list[bool]:
    """Say which results could be known, if these parameters are. It saves counting to no end."""
    known = {id(x) for x, is_given in zip(graph.parameters, given) if is_given}
    for node in graph.nodes:
        name, flags = node.primitive.name, [id(x) in known for x in node.operands]
        if name == "cond":
            pairs = zip(*(_may_know(branch, flags[1:]) for branch in node.graphs))
            found = list(map(any if flags[0] else all, pairs))
        elif name == "select":
            found = [(any if flags[0] else all)(flags[1:])]
        elif name in ("bitwise_and", "bitwise_or"):
            found = [any(flags)]
        elif name in _PASSING:
            found = flags
        else:
            found = [name == "constant" or (node.primitive.kind == "elementwise" and all(flags))]
        known.update(id(y) for y, flag in zip(node.outputs, found) if flag)
    return [id(y) in known for y in graph.results]


def _deciding(body: Graph) -> list[int]:
    """Return the carries on which the condition depends, directly or in a later iteration."""
    found = [0]
    while True:
        needed = {id(body.results[i]) for i in found}
        for node in reversed(body.nodes):
            # Nothing is known of other nodes' results, whatever their operands are.
            passes = node.primitive.kind == "elementwise" or node.primitive.name in _PASSING
            if passes and any(id(y) in needed and _is_followed(y) for y in node.outputs):
                needed.update(map(id, node.operands))
        wider = [i for i in range(len(body.results)) if i in found or id(body.parameters[i]) in needed]
        if wider == found:
            return found
        found = wider
