"""Compiles a graph with a reading of the processor's cycle counter between its steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Graph
from tailrace._src.core.tensor import Array
from tailrace._src.native.codegen import driver
from tailrace._src.native.executable import Executable
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.fourier import Fourier, Prepare
from tailrace._src.native.ir.maps import ParallelFor
from tailrace._src.native.ir.plan import Block, Buffer, Step, nests_of
from tailrace._src.native.ir.routines import Routine, Sort, ThreadCount
from tailrace._src.native.ir.strips import Strips
from tailrace._src.native.jit.builder import I64
from tailrace._src.native.jit.structs import Struct, fields
from tailrace._src.native.profile.origins import TracedLowering, Work

# One counter takes the time that belongs to no step. The next few time the readings themselves.
_DISCARDED, _FIRST = 0, 8
# This many unused counters keep two threads' counters out of one cache line.
_GAP = 8
_CHEAP = (plan.Guard, plan.Define, ThreadCount, plan.ListQuery, plan.ListGet, plan.ListPut, plan.ListNew)
_KINDS = {
    plan.Nest: "loops",
    plan.Kernel: "loops by row",
    plan.Gemm: "matrix product",
    Sort: "sort",
    Fourier: "Fourier transform",
    Prepare: "Fourier tables",
    Routine: "library routine",
    Strips: "strips",
    plan.Host: "Python",
    plan.Loop: "scalar loop",
}


class Timed(NamedTuple):
    """Steps that are timed together: one kernel, or a run of code in the driver."""

    kind: str
    # The extents of its loops. Those that depend on the arguments are None.
    extents: tuple[int | None, ...]
    work: Work


class _Counter(Struct):
    cycles, visits = fields(2)


# It is no barrier, so that memory is planned as it is without ticks.
class _Tick(Step, barrier=False):
    """Adds the cycles since the last tick on the same clock to a counter, and counts the visit."""

    counters: Buffer
    counter: int
    # The counter that holds the last reading. Each thread needs its own.
    clock: int


@driver.write.register
def _tick(step: _Tick, d: driver.Driver) -> None:
    own, clock = (_Counter.nth(d.pointer(step.counters), i) for i in (step.counter, step.clock))
    now = d.k.call("llvm.readcyclecounter", I64)
    own.cycles += now - clock.cycles
    own.visits += 1
    clock.cycles = now


def _is_cheap(step: Step) -> bool:
    """Whether reading the counter would take longer than the step does."""
    if isinstance(step, (plan.Read, plan.Assign, plan.CopyOnWrite)):
        return all(buffer.is_small for buffer in (*step.reads(), *step.writes()))
    if isinstance(step, plan.If):
        # The arm of a check that calls Python is taken only to fail.
        return all(_is_cheap(s) or _is_failure(s) for block in step.branches for s in block.steps)
    return step.is_tiny if isinstance(step, plan.Nest) else isinstance(step, _CHEAP)


def _is_failure(step: Step) -> bool:
    return isinstance(step, plan.Host) and not step.outputs and not step.uses_variables


def _extents(step: Step) -> Sequence[Index]:
    if isinstance(step, plan.Gemm):
        batch = [axis for axis in step.batch if axis.extent != 1]
        return [axis.extent for axis in (*batch, *step.rows, *step.inner, step.columns)]
    if isinstance(step, Fourier):
        return step.outer * step.inner, step.length
    if isinstance(step, Sort):
        return step.shape
    return nests[0].extents if (nests := nests_of(step)) else ()


class _Instruments:
    """What `generate` needs to make an instrumented module."""

    def __init__(self) -> None:
        # By counter. Clocks and the first counters have none.
        self.parts: list[Timed | None] = [None] * _FIRST
        self.counters = Buffer(dtypes.int64, [0], "constant")

    def lowering(self, varying: set[Any]) -> TracedLowering:
        self._lowering = TracedLowering(varying)
        return self._lowering

    def instrument(self, block: Block) -> None:
        self._work = self._lowering.work(block)
        clock = self._start(block)
        block.steps[1:1] = [_Tick(self.counters, counter, clock) for counter in range(1, _FIRST)]
        self.counters.values = np.zeros((len(self.parts), _Counter.WORDS), np.int64)

    def _counter(self, part: Timed | None) -> int:
        self.parts.append(part)
        return len(self.parts) - 1

    def _start(self, block: Block) -> int:
        """Time a block that has a thread to itself, and return its clock."""
        self.parts += [None] * _GAP
        self._time(block, clock := self._counter(None), [])
        block.steps.insert(0, _Tick(self.counters, _DISCARDED, clock))
        return clock

    def _time(self, block: Block, clock: int, run: list[Step]) -> None:
        """Put a tick after each costly step and each run of cheap ones. `run` is the first run so far."""
        steps: list[Step] = []

        def tick(kind: str, timed: Sequence[Step], extents: Sequence[Index] = ()) -> None:
            work = {node: cost for step in timed for node, cost in self._work[step].items()}
            part = Timed(kind, tuple(n if type(n) is int else None for n in extents), work)
            steps.append(_Tick(self.counters, self._counter(part), clock))

        for step in block.steps:
            whole = list(Block([step]).walk())
            if _is_cheap(step):
                steps.append(step)
                run += whole
                continue
            if run:
                tick("scalar code", run)
            steps.append(step)
            run = []
            if isinstance(step, ParallelFor):
                tick("map over rows", whole, [step.count])
            elif isinstance(step, plan.Fork):
                for inner in step.blocks():
                    self._start(inner)
                steps.append(_Tick(self.counters, _DISCARDED, clock))
            elif isinstance(step, plan.If) or not all(_is_cheap(s) for b in step.blocks() for s in b.steps):
                for inner in step.blocks():
                    self._time(inner, clock, [step])
                run = [step]
            else:
                tick(_KINDS.get(type(step), "copy"), whole, _extents(step))
        if run:
            tick("scalar code", run)
        block.steps = steps


class Profiled(Executable):
    """A graph's code, which also counts the cycles of each of its parts. One thread may run it at a time."""

    def _restore(self, graph: Graph, key: str) -> bool:
        return False

    def _compile(self, graph: Graph, key: str | None, probe: Any = None) -> None:
        super()._compile(graph, None, probe := _Instruments())
        self.is_direct = False
        self._timed = [i for i, part in enumerate(probe.parts) if part]
        self.parts = [part for part in probe.parts if part]
        self._counters: Array = probe.counters.values

    def take_counts(self) -> tuple[Array, Array]:
        """Return the cycles and the visits of each part since this was last called."""
        cycles, visits = self._counters.T.copy()
        self._counters[:] = 0
        overhead = np.median(cycles[1:_FIRST])
        return np.maximum(cycles - overhead * visits, 0)[self._timed], visits[self._timed]
