"""What stands for a tensor while JAX traces: a NumPy array if its value is known, and else a tracer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.control.unknown_rank import DEFERRED

Value: TypeAlias = Any
Runner: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]


class Caller(NamedTuple):
    """The function that a graph belongs to."""

    name: str
    # Makes a runner that uses native code.
    on_host: Callable[[Graph], Runner]
    # Is told how many versions of one part there are now.
    has_compiled: Callable[[int], None]


class NotInXlaError(Exception):
    """XLA cannot run a node. The reason continues a sentence that starts with the node's name."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.node: Node | None = None

    def sentence(self) -> str:
        """Return the reason, with the operation's name."""
        if self.node is None:
            return f"it {self}"
        name = self.node.attrs["name"] if self.node.primitive is DEFERRED else self.node.primitive.name
        return f"`{name}` {self}"


def is_known(value: Value) -> bool:
    """Whether a value is known while tracing."""
    return isinstance(value, (np.ndarray, np.generic, int))


def both(a: Value, b: Value) -> Value:
    """Return `a and b` for boolean scalars, known if it can be."""
    if is_known(b):
        return a if b else np.False_
    return (b if a else np.False_) if is_known(a) else a & b
