"""Recognises what a loop does with its carries, where ONNX has a cheaper way to do it."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import types
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.onnx.back_end import OPERATOR
from tailrace._src.formats.onnx.scope import NodeArg
from tailrace._src.primitives.array.indexing import RESHAPE, UPDATE_SLICE
from tailrace._src.primitives.array.lists import GET_OR_ZEROS
from tailrace._src.primitives.math import elementwise as ew


def _equals(value: Any, number: int) -> bool:
    return type(value) is NodeArg and value.known is not None and value.known.tolist() == number


class LoopCarries:
    """A loop's body, with the values of its operands."""

    def __init__(self, body: Graph, operands: Sequence[Any]) -> None:
        self._body = body
        count = len(body.results)
        self._makers = {id(y): node for node in body.nodes for y in node.outputs}
        self._captures = {id(x): value for x, value in zip(body.parameters[count:], operands[count:])}
        # The positions of the carries that go 0, 1, 2...
        self.counters = [i for i in range(count) if _equals(operands[i], 0) and self._steps_by_one(i)]

    def _steps_by_one(self, i: int) -> bool:
        step = self._makers.get(id(self._body.results[i]))
        if step is None or step.primitive is not ew.add or step.operands[0] is not self._body.parameters[i]:
            return False
        return _equals(self._captures.get(id(step.operands[1])), 1)

    def _is_steady(self, x: Tensor) -> bool:
        """Whether a tensor has the same shape in every iteration."""
        if types.is_static(x._type.shape) or (maker := self._makers.get(id(x))) is None:
            return types.is_static(x._type.shape)
        operands, attrs = maker.bind(maker.operands)
        if maker.primitive in (RESHAPE, GET_OR_ZEROS):
            return all(type(n) is int or id(n) in self._captures for n in attrs["shape"])
        return maker.primitive is OPERATOR and len(operands) == 1 and self._is_steady(operands[0])

    def stacked(self) -> dict[int, Node]:
        """Find the carries of which iteration `i` only updates row `i`, and those updates.

        ONNX would copy such a carry each time, so the loop stacks the rows instead.
        """
        body, found = self._body, {}
        uses = collections.Counter(
            map(id, [*body.results, *(x for node in body.nodes for x in node.operands)])
        )
        for i, (x, y) in enumerate(zip(body.parameters, body.results)):
            update = self._makers.get(id(y))
            if update is None or update.primitive is not UPDATE_SLICE or uses[id(x)] + uses[id(y)] != 2:
                continue
            whole, row, *sizes = update.operands
            start, step = update.attrs["start"], update.attrs["step"]
            if whole is not x or start != (None, *[0] * (len(start) - 1)) or set(step) != {1}:
                continue
            is_counted = any(sizes[0] is body.parameters[counter] for counter in self.counters)
            if is_counted and (row._type.shape or ())[0] == 1 and self._is_steady(row):
                found[i] = update
        return found
