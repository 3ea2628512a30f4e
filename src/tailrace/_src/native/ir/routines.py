"""The step that runs a generated library routine, such as a factorisation."""

from __future__ import annotations

from tailrace._src.core.graph import Node
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Step


class Routine(Step, reads="inputs", writes="outputs", barrier=False):
    """Shares out the units of `name(words, begin, end)`, a function of `linker.library` that cannot fail.

    Each argument is one word, and a buffer stands for its address. A buffer that is changed in place is among
    both the inputs and the outputs, and no other step may need its old contents. Scratch is an output.
    """

    name: str
    arguments: list[Buffer | Expr]
    inputs: list[Buffer]
    outputs: list[Buffer]
    units: Index
    # Rough cycles for all the units.
    work: Index


class LapackRoutine(Routine, reads="inputs", writes="outputs", barrier=False):
    """A routine that calls SciPy's LAPACK, for this node. It runs only in a process that has SciPy."""

    node: Node


class Sort(Routine, reads="inputs", writes="outputs", barrier=False):
    """A routine that sorts the last axis of a shape."""

    shape: tuple[Index, ...]


class ThreadCount(Step, writes="symbol"):
    """Sets a symbol to the size of the pool. It may decide how work is cut up, but never a result."""

    symbol: Expr
