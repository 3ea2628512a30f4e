"""Tells whether a trace would serve other variables in the place of its variable arguments.

Traced code gets stand-ins that share the cells of the real variables, so reads, writes and tapes see any
aliasing as they would eagerly. If the code reaches such a cell by another way, or asks which variable it
has, the binding is pinned and the trace is kept for these variables only.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

from tailrace._src.core.tensor import Tensor

# The bindings of all threads, oldest first. Another thread's use pins a binding needlessly, but does no harm.
OPEN: list[CellBinding] = []


class CellBinding:
    """The cells that are arguments of one trace, for as long as a `with` block lasts."""

    def __init__(self, cells: Iterable[Tensor]) -> None:
        self.cells = set(map(id, cells))
        self.pinned = False

    def __enter__(self) -> Self:
        if self.cells:
            OPEN.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        if self.cells:
            OPEN.remove(self)


def pin(cell: Tensor, through: CellBinding | None = None) -> None:
    """Note a use of a cell. One made through a binding pins only the bindings of traces begun inside it."""
    for binding in OPEN[::-1]:
        if binding is through:
            return
        if id(cell) in binding.cells:
            binding.pinned = True
