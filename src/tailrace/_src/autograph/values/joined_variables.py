"""Tensors that stand for a variable on some paths, as after `x = v if c else t`.

The variable is read where the paths join. That is wrong if it is assigned before `x` is used, which shows
only later. The function is then traced again, with the variable kept apart from tensors.
"""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.autograph.values import layouts
from tailrace._src.core.graph import Graph
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.values.variable import has_storage

_CELLS = "stands for cells"


def _cells_of(value: object) -> frozenset[int]:
    if has_storage(value):
        return frozenset([id(value._cell)])
    return value._facts.get(_CELLS, frozenset()) if type(value) is SymbolicTensor else frozenset()


def note(x: Tensor, paths: Sequence[layouts.Layout]) -> None:
    """Hear that a tensor joins these described values."""
    values = [getattr(option, "value", None) for path in paths for option in layouts.options_of(path)]
    if (cells := frozenset[int]().union(*map(_cells_of, values))) and type(x) is SymbolicTensor:
        x._facts[_CELLS] = cells | _cells_of(x)


def outdated(graph: Graph, operands: Sequence[int]) -> set[int]:
    """Return the ids of the cells that a graph writes between a join and a use of its result.

    `operands` has the ids of the outermost values of its last parameters.
    """
    outer = dict(zip(map(id, reversed(graph.parameters)), reversed(operands)))
    found: set[int] = set()
    # By the id of each joined tensor: the cells that it stands for, and those of them written since.
    joined: dict[int, tuple[frozenset[int], set[int]]] = {}
    for node in graph.nodes:
        given = [outer.get(id(x), 0) for x in node.operands]
        for inner in node.graphs:
            found |= outdated(inner, given)
        # An assignment has used its operands by then. A branch or loop may not have.
        used = [joined[id(x)] for x in node.operands if id(x) in joined]
        found.update(*(written for _, written in used))
        if node.effect:
            cells = {outer.get(id(x), 0) for x in node.written()}
            for own, written in joined.values():
                written |= own if Effect.CALLBACK in node.effect else own & cells
            found.update(*(written for _, written in used if node.graphs))
        joined.update((id(y), (_cells_of(y), set())) for y in node.outputs if _cells_of(y))
    return found.union(*(joined[id(y)][1] for y in graph.results if id(y) in joined))
