"""A builder that improves each node as it arrives, so one replay runs every pass in linear time."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

from tailrace._src.core import dispatch, types
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context
from tailrace._src.core.errors import OpError, ShapeError
from tailrace._src.core.graph import bind_sizes
from tailrace._src.core.match import made_by
from tailrace._src.core.primitive import Effect, Kind, Primitive
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.passes.decompose import BackEnd
from tailrace._src.passes.options import enabled
from tailrace._src.passes.rules import RULES
from tailrace._src.primitives.array.indexing import BROADCAST, IOTA, refine
from tailrace._src.primitives.control.early_reads import is_loop
from tailrace._src.primitives.control.effects import ASSIGN, PRINT, READ
from tailrace._src.primitives.convert import CONSTANT, constant
from tailrace._src.primitives.sizes import DIM

# Folding a larger operand would cost more than running it natively many times.
_FOLDED_OPERAND_LIMIT = 1 << 14


class Simplifier(GraphBuilder):
    """Folds constants, applies the rules, decomposes, merges duplicates and hoists invariants."""

    parent: Simplifier | None

    def __init__(self, back_end: BackEnd, parent: Simplifier | None = None, role: str = "function") -> None:
        super().__init__(parent, role)
        self._back_end = back_end
        self._seen: dict[Hashable, Sequence[Tensor]] = {}
        # What each variable is known to hold at this point.
        self._contents: dict[int, Tensor] = {}
        self._last_replica: int | None = None

    def child(self, role: str) -> GraphBuilder:
        if role in ("branch", "loop"):
            return Simplifier(self._back_end, self, role)
        return GraphBuilder(self, role)

    def append(
        self, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], types: Sequence[Type]
    ) -> Sequence[Tensor]:
        operands = [_as_constant(x) if type(x) is EagerTensor else x for x in operands]
        if primitive is not CONSTANT and (replica := context.placement.replica) != self._last_replica:
            # A replica reads a variable anew after a meeting, as keeping the value would mean copying it.
            self._last_replica, self._contents = replica, {}
        if _runs_python(primitive, operands):
            # A signal handler may start there, and a later update must not undo what it assigns.
            self._contents.clear()
        if primitive is READ or primitive is ASSIGN:
            return self._access(primitive, operands, types)
        if primitive is not CONSTANT:
            replacement = _fold(primitive, operands, attrs, types)
            if replacement is None:
                replacement = _rewrite(self._back_end, primitive, operands, attrs)
            if replacement is not None:
                return replacement
        if not primitive.is_movable:
            outputs = super().append(primitive, operands, attrs, types)
            if Effect.CALLBACK in self.nodes[-1].effect or is_loop(self.nodes[-1]):
                self._contents.clear()
            for cell in self.nodes[-1].written():
                self._contents.pop(id(cell._outer), None)
            return outputs
        return self._pure(primitive, operands, attrs, types)

    def _access(
        self, primitive: Primitive, operands: Sequence[Tensor], types: Sequence[Type]
    ) -> Sequence[Tensor]:
        cell = operands[0]
        if primitive is ASSIGN:
            self._contents[id(cell)] = value = refine(operands[1], cell._type.shape)
            return super().append(primitive, [cell, value], {}, types)
        if id(cell) not in self._contents:
            (self._contents[id(cell)],) = super().append(primitive, operands, {}, types)
        return [self._contents[id(cell)]]

    def _pure(
        self, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], types: Sequence[Type]
    ) -> Sequence[Tensor]:
        key = own = _key(primitive, operands, attrs)
        # Replicas that shared a value would have to wait for each other.
        if primitive is not CONSTANT and (replica := context.placement.replica) is not None:
            own = key, replica
        scope: Simplifier | None = self
        while scope is not None and key is not None:
            if found := scope._seen.get(own) or scope._seen.get(key):
                return found
            scope = scope.parent
        if self.parent and (primitive is CONSTANT or self._is_invariant(primitive, operands)):
            return self.parent._pure(primitive, operands, attrs, types)
        self._seen[own] = outputs = super().append(primitive, operands, attrs, types)
        return outputs

    def _is_invariant(self, primitive: Primitive, operands: Sequence[Tensor]) -> bool:
        if self.role != "loop" or any(type(x) is SymbolicTensor and x._owner is self for x in operands):
            return False
        return enabled("loop_optimization") and not may_fail(primitive, operands)


def _runs_python(primitive: Primitive, operands: Sequence[Tensor]) -> bool:
    if primitive is PRINT or primitive.kind is Kind.LIBRARY:
        return True
    return any(x.dtype.kind == "s" or x._type.shape is None for x in operands)


def may_fail(primitive: Primitive, operands: Sequence[Tensor]) -> bool:
    """A loop may run no times, so what can fail must stay inside it."""
    if primitive.kind is Kind.ELEMENTWISE:
        shaped = {id(x): x._type.shape for x in operands if x._type.shape != ()}
        unsure = len(shaped) > 1 and not all(map(types.is_static, shaped.values()))
        return unsure or (primitive.checks_values and not operands[0].dtype.is_floating)
    if primitive.checks_values or primitive.kind is Kind.LIBRARY:
        return True
    if primitive.never_fails:
        return False
    # Sizes that are tensors are integer scalars among the operands.
    has_sizes = bool(primitive.sizes) and any(x.dtype.is_integer and x._type.shape == () for x in operands)
    return has_sizes or not all(types.is_static(x._type.shape) for x in operands)


def _as_constant(x: Tensor) -> Tensor:
    return constant(x._value, x.dtype)


def _key(primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]) -> Hashable:
    """Return what identifies a computation, or None if it is not to be merged."""
    if primitive is CONSTANT:
        value = attrs["value"]
        small = value.size <= dispatch.STATIC_LIMIT and attrs["dtype"].kind != "s"
        return attrs["dtype"], value.shape, value.tobytes() if small else id(value)
    key = (primitive, *map(id, operands), *attrs.items())
    try:
        hash(key)
    except TypeError:
        return None
    return key if enabled("arithmetic_optimization") else None


def _fold(
    primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], results: Sequence[Type]
) -> Sequence[Tensor] | None:
    known = []
    for x in operands:
        node = made_by(x, CONSTANT)
        if node is None or node.attrs["value"].size > _FOLDED_OPERAND_LIMIT:
            return None
        known.append(EagerTensor(node.attrs["value"], x.dtype))
    # Filling and counting cost native code less than reading a table.
    if primitive.effect or primitive.restage or primitive in (BROADCAST, IOTA):
        return None
    if primitive.evaluate is None and primitive.expand is None:
        return None
    for type_ in results:
        if type(type_) is not TensorType or not types.is_static(type_.shape):
            return None
        if math.prod(type_.shape) > dispatch.STATIC_LIMIT or not enabled("constant_folding"):  # type: ignore[arg-type]
            return None
    try:
        return list(map(_as_constant, dispatch.evaluate(primitive, *bind_sizes(primitive, known, attrs))))
    except (OpError, ShapeError):
        # The failure belongs to the run that reaches it.
        return None


def _rewrite(
    back_end: BackEnd, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]
) -> Sequence[Tensor] | None:
    result = None
    if primitive in RULES and (primitive is DIM or enabled("arithmetic_optimization")):
        own, bound = bind_sizes(primitive, operands, attrs)
        result = RULES[primitive](*own, **bound)
    if result is None:
        result = back_end.restate(primitive, operands, attrs)
    return result if result is None or primitive.multiple else [result]
