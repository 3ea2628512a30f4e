"""Finds the small values of a graph that the host can work out ahead of a call, such as the longest length.

They come from integer and scalar operands alone. Those that turn out to decide shapes are part of the code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, types
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import Array, EagerList, EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, TensorType
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.effects import READ
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.xla.values import Runner

# In elements: a value that becomes part of the code, and one that the host computes on the way there.
_MOST_KEPT = 16
_MOST_COMPUTED = 1 << 16


def _is_within(x: Tensor, limit: int) -> bool:
    # Random numbers, which count as data, are all made from uint64.
    if type(x._type) is not TensorType or x.dtype is dtypes.uint64 or x.dtype.kind not in "biuf":
        return False
    shape: Any = x._type.shape
    return types.is_static(shape) and math.prod(shape) <= limit


def _is_input(x: Tensor, limit: int) -> bool:
    return _is_within(x, limit) and (x._type.shape == () or not x.dtype.is_floating)


class Probe:
    """`values` are those that the rest of the graph uses, earliest first."""

    def __init__(self, graph: Graph) -> None:
        place = {id(x): i for i, x in enumerate(graph.parameters)}
        # The values to start from, each with the position of its operand, which may be a cell or a list.
        self._inputs = [
            (x, i)
            for i, x in enumerate(graph.parameters)
            if _is_input(x, _MOST_COMPUTED) or type(x._type) is ListType
        ]
        self._nodes: list[Node] = []
        reached = {id(x): x for x, _ in self._inputs}
        constants: set[int] = set()
        used: set[int] = set()
        for node in graph.nodes:
            keys = list(map(id, node.operands))
            if node.primitive is READ and keys[0] in place and _is_input(node.outputs[0], _MOST_COMPUTED):
                self._inputs.append((node.outputs[0], place[keys[0]]))
                reached[id(node.outputs[0])] = node.outputs[0]
            elif _is_plain(node) and all(key in reached or key in constants for key in keys):
                self._nodes.append(node)
                if constants.issuperset(keys):
                    constants.update(map(id, node.outputs))
                else:
                    reached.update((id(y), y) for y in node.outputs)
            else:
                used.update(keys)
                for cell in node.written():
                    place.pop(id(cell), None)
        self.values = [x for key, x in reached.items() if key in used and _is_input(x, _MOST_KEPT)]

    def reader(
        self, wanted: Sequence[SymbolicTensor], prepare: Callable[[Graph], Runner]
    ) -> Callable[[Sequence[Any]], list[Array]]:
        """Return a function from the contents of the operands to the wanted values."""
        needed, nodes = set(map(id, wanted)), []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(map(id, node.outputs)):
                nodes.append(node)
                needed.update(map(id, node.operands))
        inputs = [(x, i) for x, i in self._inputs if id(x) in needed]
        if not nodes:
            places = [i for y in wanted for x, i in inputs if x is y]
            return lambda contents: [np.asarray(contents[i]) for i in places]
        run = prepare(Graph([x for x, _ in inputs], nodes[::-1], wanted))
        return lambda contents: [y._value for y in run([_on_host(x, contents[i]) for x, i in inputs])]


def _is_plain(node: Node) -> bool:
    primitive = node.primitive
    if primitive is CONSTANT or primitive is lists.LENGTH:
        return True
    if primitive.effect or primitive.restage or primitive.kind is Kind.LIST:
        return False
    return all(_is_within(y, _MOST_COMPUTED) for y in node.outputs)


def _on_host(x: Tensor, value: Any) -> Tensor:
    if type(x._type) is ListType:
        # Only its length is asked for.
        return EagerList(lists.Items(value.length, {}), x._type)
    return EagerTensor(np.asarray(value), x.dtype)
