"""Looking back from a tensor to the node that made it, for rewrites that span several nodes."""

from __future__ import annotations

from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import SymbolicTensor, Tensor


def made_by(x: Tensor | None, *primitives: Primitive) -> Node | None:
    """Return the node that made `x`, if it applies one of these primitives."""
    node = x._node if type(x) is SymbolicTensor else None
    return node if node and node.primitive in primitives else None


def operand(node: Node, position: int = 0) -> Tensor:
    """Return a node's operand. For a capture that is the outer tensor, whose maker can be matched."""
    return node.operands[position]._outer
