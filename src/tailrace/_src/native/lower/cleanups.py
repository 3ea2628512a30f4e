"""Cleanups, which are lowered anew in a branch ahead of each failure that they cover."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Graph
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.ir.plan import Block, If
from tailrace._src.native.lower.nodes import lower_nodes
from tailrace._src.native.lower.state import Lowering, Value, own_copies, rule
from tailrace._src.primitives.control.effects import CHECK


@dataclasses.dataclass(frozen=True)
class Cleanups:
    """The innermost cleanup that is pending, and those around it."""

    outer: Cleanups | None
    block: int
    note: str
    graph: Graph | None = None
    captured: Sequence[Value] = ()

    def with_graph(self, graph: Graph, captured: Sequence[Value]) -> Cleanups:
        return dataclasses.replace(self, graph=graph, captured=own_copies(captured))

    def without(self, block: int) -> Cleanups | None:
        if block == self.block:
            return self.outer
        return dataclasses.replace(self, outer=self.outer and self.outer.without(block))

    def noted(self, error: Any) -> Any:
        """Return an exception, with what the cleanups leave undone."""
        if self.note:
            error.add_note(self.note)
        return self.outer.noted(error) if self.outer else error

    def explained(self, explain: Callable[..., Exception], *facts: int) -> Any:
        return self.noted(explain(*facts))

    def lower_unless(self, lo: Lowering, ok: Expr, then: Callable[[], Any] | None = None) -> None:
        """Add a branch that runs every cleanup, and then some more steps, if a condition does not hold."""
        with lo.inner() as fails:
            with lo.inner() as cleaning:
                self._lower(lo)
            fails.steps += cleaning.steps
            lo.cleanups = None
            if then is not None:
                then()
        lo.cleanups = self
        lo.add(If(ok, [Block(), fails], []))

    def _lower(self, lo: Lowering) -> None:
        # A failure in one cleanup still runs those around it.
        lo.cleanups = self.outer
        if self.graph is not None:
            lower_nodes(lo, self.graph, own_copies(self.captured))
        if self.outer:
            self.outer._lower(lo)

    def call_python(
        self,
        lo: Lowering,
        function: Callable[..., Any],
        inputs: Sequence[Value],
        types: Sequence[Type],
        uses_variables: bool,
    ) -> list[Value]:
        """Call Python. An exception comes back as a value, and is raised after the cleanups."""

        def fail(*operands: Tensor) -> Any:
            try:
                return function(*operands)
            except BaseException as error:
                self.noted(error)
                raise

        def attempt(*operands: Tensor) -> list[Tensor]:
            try:
                return [_scalar(True, _FLAG), _scalar(b"", _ERROR), *fail(*operands)]
            except BaseException as error:
                return [_scalar(False, _FLAG), _scalar(error, _ERROR), *map(_stand_in, types)]

        if lo.node.primitive is CHECK and ex.is_constant(inputs[0].expr, False):
            # It is sure to fail, and a graph that makes no handles is quicker to call.
            self.lower_unless(lo, ex.truth(False), lambda: lo.call_python(fail, own_copies(inputs), types))
            return []
        lo.cleanups = None
        ok, error, *outputs = lo.call_python(attempt, inputs, [_FLAG, _ERROR, *types], uses_variables)
        self.lower_unless(lo, ok.expr, lambda: lo.call_python(_raise, [error], []))
        return outputs


# Native code has only a handle to a string, so that can be any object.
_FLAG, _ERROR = TensorType(dtypes.bool_, ()), TensorType(dtypes.string, ())


def _scalar(value: Any, type_: TensorType) -> Tensor:
    array = np.empty((), type_.dtype.numpy)
    array[()] = value
    return EagerTensor(array, type_.dtype)


def _stand_in(type_: Type) -> Tensor:
    """Return a result for a call that failed. Nothing reads it."""
    return EagerTensor(np.zeros([n or 0 for n in type_.shape or ()], type_.dtype.numpy), type_.dtype)


def _raise(error: Tensor) -> None:
    raise error._value[()]


@rule("failing")
def _failing(lo: Lowering, block: int, note: str) -> Value:
    lo.cleanups = Cleanups(lo.cleanups, block, note)
    return Value(dtypes.bool_, (), ex.truth(False))


@rule("cleanup_over")
def _over(lo: Lowering, block: int) -> list[Value]:
    lo.cleanups = lo.cleanups and lo.cleanups.without(block)
    return []
