"""Tells whether two traces do the same thing. In doubt, they do not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core.graph import Closure, Graph
from tailrace._src.core.tensor import Tensor
from tailrace._src.passes.prune import prune


def same_work(a: Closure, b: Closure) -> bool:
    """Whether two closures have the same results and effects."""

    def inputs(closure: Closure) -> list[Any]:
        own = len(closure.graph.parameters) - len(closure.captured)
        return [*range(own), *(("captured", id(x)) for x in closure.captured)]

    return _same_graph(prune(a.graph), prune(b.graph), inputs(a), inputs(b))


def _same_graph(a: Graph, b: Graph, a_inputs: Sequence[Any], b_inputs: Sequence[Any]) -> bool:
    left, right = dict(zip(map(id, a.parameters), a_inputs)), dict(zip(map(id, b.parameters), b_inputs))

    def same_values(xs: Sequence[Tensor], ys: Sequence[Tensor]) -> bool:
        return [left[id(x)] for x in xs] == [right[id(y)] for y in ys]

    if len(a.nodes) != len(b.nodes):
        return False
    for i, (m, n) in enumerate(zip(a.nodes, b.nodes)):
        if m.primitive is not n.primitive or not same_values(m.operands, n.operands):
            return False
        if m.attrs.keys() != n.attrs.keys() or not all(_same(v, n.attrs[k]) for k, v in m.attrs.items()):
            return False
        left.update((id(y), (i, j)) for j, y in enumerate(m.outputs))
        right.update((id(y), (i, j)) for j, y in enumerate(n.outputs))
    return same_values(a.results, b.results)


def _same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if type(a) is Graph:
        return _same_graph(a, b, range(len(a.parameters)), range(len(b.parameters)))
    if type(a) is np.ndarray:
        return bool((a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes()))
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return a is b or (isinstance(a, (int, float, str, bytes)) and repr(a) == repr(b))
