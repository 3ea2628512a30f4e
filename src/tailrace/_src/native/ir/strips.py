"""The step that takes a chain of steps through large tensors, one strip at a time."""

from __future__ import annotations

from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Block, Buffer, Step


class Strips(Step, reads="inputs", writes="outputs unit turn", barrier=False):
    """Shares out `units`. Each runs `body` on one thread, `turns` times in order.

    The body is already fused and scheduled, and cannot fail. It fills its part of the outputs, or adds to
    those that are also inputs. What else it makes is in `scratch`, of which each thread has its own.
    """

    body: Block
    inputs: list[Buffer]
    outputs: list[Buffer]
    # Each buffer, with the most bytes that it has in any turn.
    scratch: list[tuple[Buffer, Index]]
    units: Index
    unit: Expr
    # It may depend on the unit.
    turns: Index
    turn: Expr
    # Rough cycles for all the units.
    work: Index
    # The steps that it stands for, which `explain` asks about.
    replaces: list[Step]
