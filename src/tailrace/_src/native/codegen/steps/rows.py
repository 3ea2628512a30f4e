"""The driver of a map's body, which takes its rows one at a time."""

from __future__ import annotations

from collections.abc import Callable

from tailrace._src.native.codegen.driver import Driver
from tailrace._src.native.codegen.steps.control import STEP_CYCLES
from tailrace._src.native.codegen.steps.forks import BranchDriver
from tailrace._src.native.codegen.storage import FUEL
from tailrace._src.native.ir.maps import ParallelFor
from tailrace._src.native.ir.plan import Block
from tailrace._src.native.jit.builder import I64, PTR, Int, IRFunction
from tailrace._src.native.runtime import forks


class RowDriver(BranchDriver):
    """Writes `i64 (words, constants, record, begin, end)`, which runs a range of units."""

    row: Int

    def __init__(self, outer: Driver, step: ParallelFor) -> None:
        k = IRFunction(outer.k.module, I64, (PTR, PTR, PTR, I64, I64))
        super().__init__(k, outer.constants, step.branches[0])
        self.map = step

    def define(self) -> str:
        """Write the function, and return its name."""
        self.run((), self.map.body, forks.BranchWords.WORDS)
        self.k.is_cold = False
        return self.k.module.merge(self.k)

    def steps(self, block: Block) -> None:
        if block is not self.map.body:
            return super().steps(block)
        with self.k.loop(*self.k.parameters[3:]) as unit, self.scope():
            self.run_unit(unit)
            self.end_iteration(block)

    def run_unit(self, unit: Int) -> None:
        self.row = unit
        super().steps(self.map.body)

    def end_iteration(self, body: Block, after_poll: Callable[[], None] | None = None) -> None:
        k = self.k
        self.spend(STEP_CYCLES * len(body.steps) + 1)
        with k.when(self.fuel.get() < 0, rare=True):
            k.jump_if(k.call(self.poll, I64, self.call).ne(0), self.failed, rare=True)
            self.fuel.set(FUEL)
            if after_poll:
                after_poll()
