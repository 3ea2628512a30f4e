"""What `apply` tells the tapes."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, Protocol

from tailrace._src.core.context import context
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import SymbolicTensor, Tensor


class Record:
    """One application of a primitive, shared by all the tapes that follow it."""

    __slots__ = ("__weakref__", "attrs", "listeners", "node", "operands", "outputs", "primitive")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[Tensor],
        attrs: dict[str, Any],
        outputs: Sequence[Tensor],
        is_shared: bool = True,
    ) -> None:
        self.primitive, self.operands, self.attrs, self.outputs = primitive, operands, attrs, outputs
        first = outputs[0]
        self.node: Node | None = None
        if type(first) is SymbolicTensor:
            self.node = first._node
            if is_shared:
                first._facts["record"] = weakref.ref(self)
        # Differentiating a branch or loop gives its node more outputs, which these must follow too.
        self.listeners: list[Listener] = []


def record_of(node: Node) -> Record:
    """Return the record of a node in an open graph: the one that tapes share, if they have it."""
    shared = node.outputs[0]._facts.get("record")
    record: Record | None = shared() if shared else None
    if record is None:
        operands, attrs = node.bind([x._outer for x in node.operands])
        record = Record(node.primitive, operands, attrs, node.outputs)
    return record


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
