"""Graphs that were traced outside `strategy.run`, over variables that have a copy for each replica.

Such a graph reads the first copy, and writes them all. A saved model and a replica have only one.
`function` and `formats` use this, so it cannot be in `distribute`, which is above them.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tailrace._src.core.context import context
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Effect
from tailrace._src.core.source import located
from tailrace._src.core.tensor import Cell, Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import assign, read
from tailrace._src.primitives.replay import Run, reapply, replay
from tailrace._src.values.variable import VariableAggregation, VariableSynchronization

T = TypeVar("T")
Step = Callable[[Node, Sequence[Tensor], Run], Sequence[Tensor]]


def _owner(x: Any) -> Any:
    return x.variable() if type(x) is Cell and x.variable else None


def _is_added_up(variable: Any) -> bool:
    """Whether a read outside `run` takes the sum or the mean of the copies."""
    adds = variable.aggregation in (VariableAggregation.SUM, VariableAggregation.MEAN)
    return adds and variable.synchronization is VariableSynchronization.ON_READ


def _is_summed(variable: Any) -> bool:
    return _is_added_up(variable) and variable.aggregation is VariableAggregation.SUM


def copies_of(x: Any) -> Sequence[Cell]:
    """Return all the copies of a variable's cell, if it has several."""
    cells: Sequence[Cell] = getattr(_owner(x), "_cells", ())
    return cells if len(cells) > 1 else ()


def is_first(x: Any, strategy: Any = None) -> bool:
    """Whether this is the first of several copies, of this strategy's if one is given."""
    return any(x is cell for cell in copies_of(x)[:1]) and strategy in (None, _owner(x)._strategy)


def on_one_copy(index: int, captured: Sequence[Tensor], step: Step = reapply) -> Step:
    """Return a step for `replay` with which copy `index` stands for all, of the variables in `captured`."""
    shared = {id(cell) for x in captured if is_first(x) for cell in copies_of(x)}

    def merging(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
        cell = next((x for x in operands if id(x) in shared), None)
        if cell is None or node.graphs:
            return step(node, operands, run)
        own, variable = copies_of(cell)[index], _owner(cell)
        if not is_first(cell):
            if Effect.WRITE in node.effect and node.placement.replica is not None:
                message = (
                    "This graph updates each replica's copy of a variable through `strategy.run`, so one"
                    " replica cannot run it. Use the function that `run` is given."
                )
                raise ValueError(located(message, node.source))
            if Effect.WRITE in node.effect:
                return ()
            if _is_summed(variable):
                return [ix.full_like(read(own), 0)]
        return step(node, [own if x is cell else x for x in operands], run)

    return merging


def replay_on_first(graph: Graph, operands: Sequence[Tensor], step: Step) -> list[Tensor]:
    """Replay a graph so that, before and after it, the first copy of a variable is all that there is."""
    if not any(Effect.WRITE in node.effect and node.placement.replica for node in graph.walk()):
        return replay(graph, operands, on_one_copy(0, operands, step))
    # The other replicas need copies to write. Those belong to no variable, and are filled anew on each call.
    firsts: list[Any] = list(filter(is_first, operands))
    spares = {id(cell): Cell(cell.get(), cell._type) for first in firsts for cell in copies_of(first)[1:]}
    for first in firsts:
        start = ix.full_like(read(first), 0) if _is_summed(_owner(first)) else read(first)
        for cell in copies_of(first)[1:]:
            assign(spares[id(cell)], start)
    results = replay(graph, [spares.get(id(x), x) for x in operands], step)
    for first in firsts:
        variable, parts = _owner(first), [spares.get(id(cell), cell) for cell in copies_of(first)]
        if _is_added_up(variable):
            total = functools.reduce(operator.add, map(read, parts))
            assign(first, total if _is_summed(variable) else total / len(parts))
    return results


def spreading(function: Callable[[], T]) -> T:
    """Trace a function that knows only first copies. Outside `run`, its writes then go to the others."""
    builder = context.builder
    if builder is None or context.replica is not None:
        return function()
    start = len(builder.nodes)
    result = function()
    written = [
        x._origin for node in builder.nodes[start:] if Effect.WRITE in node.effect for x in node.operands
    ]
    for first in {id(x): x for x in written if x is not None and is_first(x)}.values():
        for cell in copies_of(first)[1:]:
            assign(cell, read(first))
    return result
