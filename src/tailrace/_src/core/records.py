"""What `apply` tells the tapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from tailrace._src.core.context import context
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import SymbolicTensor, Tensor


class Record:
    """One application of a primitive, shared by all the tapes that follow it."""

    __slots__ = ("attrs", "listeners", "node", "operands", "outputs", "primitive")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[Tensor],
        attrs: dict[str, Any],
        outputs: Sequence[Tensor],
    ) -> None:
        self.primitive, self.operands, self.attrs, self.outputs = primitive, operands, attrs, outputs
        first = outputs[0]
        self.node: Node | None = first._node if type(first) is SymbolicTensor else None
        # Differentiating a branch or loop gives its node more outputs, which these must follow too.
        self.listeners: list[Listener] = []


class Listener(Protocol):
    """A tape."""

    def follows(self, operands: Sequence[Tensor]) -> bool:
        """Whether an operation on these operands should be recorded."""

    def add(self, record: Record) -> None:
        """Keep a record, and follow its outputs."""

    def follow(self, tensors: Sequence[Tensor]) -> None:
        """Record later operations on these tensors."""


def notify(
    primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], outputs: Sequence[Tensor]
) -> None:
    """Tell the active tapes of an operation."""
    if not outputs or primitive.gradient == ():
        return
    record = None
    for tape in context.tapes:
        if tape.follows(operands):
            record = record or Record(primitive, operands, attrs, outputs)
            if record.node:
                record.listeners.append(tape)
            tape.add(record)
