"""Chooses how the rows of each map run: one at a time, or several together in the lanes of vectors."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.maps import MOST_LANE_ELEMENTS, MOST_ROW_WORK, NextRow, ParallelFor, SetRow
from tailrace._src.native.ir.plan import Block, Buffer, If, Kernel, Loop, Nest, Step
from tailrace._src.native.ir.schedule import MOST_LANE_BYTES, MOST_LANES
from tailrace._src.native.jit.target import processor

# What an unknown size, and the iterations of a loop, are taken to be.
_TYPICAL_SIZE, _TYPICAL_TRIPS = 200, 32
# Rough cycles: for an operation, for the call of a kernel, for a lane of a gather, and for a jump on data.
_OPERATION, _CALL, _GATHERED, _JUMP = 0.5, 15, 1.5, 6
_BYTES_PER_CYCLE = 8
# A row must take this long for each block that it leaves in a list, which the caller's core has to fetch.
_HANDED_BLOCK = 1500
# A loop in lanes lasts as long as its slowest row, which is taken to be this many times the mean.
_DIVERGENCE = 2
# An iteration waits for the one before. More vectors fill the wait, while their carries take this share of
# the registers. Four were 1.3 to 1.7 times as fast as one.
_MOST_VECTORS, _CARRIED_SHARE = 4, 0.6
# With fewer rows, most lanes would be idle. A nest of more steps has vectors of its own.
_LEAST_ROWS, _MOST_STEPS = 4, 1024
# The values of all the lanes live on the stack.
_STACK_BYTES = 1 << 16
_IN_LANES = (NextRow, SetRow, Nest, If, Loop, plan.Define, plan.Guard, plan.Host, plan.CopyOnWrite)


def schedule_maps(block: Block) -> None:
    """Give every map its work and its lanes. The nests have their schedules."""
    for step in reversed(list(block.walk())):
        if isinstance(step, ParallelFor):
            cycles = _cycles(step.body)
            if lanes := _lanes(step):
                busy = min(lanes, _typical(step.count))
                together = _LaneCosts(step.body, lanes).cycles(step.body) / busy
                step.lanes, cycles = (lanes, together) if together < cycles else (0, cycles)
            step.row_work = _shared_work(step, math.ceil(min(cycles, MOST_ROW_WORK)))


def _shared_work(step: ParallelFor, guess: int) -> Index:
    """Put the real work of a row's own nests in place of the guess, where their sizes are known outside."""
    inner = {x for each in step.body.walk() for x in each.outcomes()}
    inner |= {x for each in step.body.walk() if isinstance(each, Loop) for x in plan.leaves(each.carries)}
    work: Index = guess
    for each in step.body.steps:
        for nest in each.nests if isinstance(each, Kernel) else [each] if isinstance(each, Nest) else []:
            real = nest.schedule.work if nest.schedule else 0
            if isinstance(real, ex.Poly) and not real.buffers and inner.isdisjoint(ex.walk([real])):
                work += real - _typical(real)
    sets = (x.layout for x in step.body.steps if isinstance(x, SetRow))
    if blocks := sum(layout is not None and layout.inline_bytes is None for layout in sets):
        return ex.choose(ex.nonnegative(work - blocks * _HANDED_BLOCK), work, 0)
    return work


def _typical(size: Index) -> int:
    return max(0, ex.estimate(size, _TYPICAL_SIZE))


def _cycles(block: Block) -> float:
    """Guess the cycles that a driver takes for a block."""
    return sum(map(_step_cycles, block.steps))


def _step_cycles(step: Step) -> float:
    if isinstance(step, Kernel):
        return sum(map(_step_cycles, step.nests))
    if isinstance(step, Nest) and step.schedule:
        if step.schedule.is_inline:
            return _typical(ex.product(step.extents)) * step.cost * _OPERATION
        return _CALL + _typical(step.schedule.work)
    if isinstance(step, ParallelFor):
        return _typical(step.count) * _typical(step.row_work)
    if isinstance(step, Loop):
        return _JUMP + _TYPICAL_TRIPS * (1 + _cycles(step.body))
    if isinstance(step, If):
        return _JUMP + sum(map(_cycles, step.branches)) / 2
    moved = [step.value.buffer] if isinstance(step, SetRow) else step.writes()
    if step.writes() and not step.barrier:
        moved = [*moved, *step.reads()]
    return 1 + sum(_typical(buffer.bytes) for buffer in moved) / _BYTES_PER_CYCLE


def own_buffers(block: Block) -> list[Buffer]:
    """Return the buffers that a block and those inside it make."""
    found: list[Buffer] = []
    for step in block.walk():
        found += step.writes()
        if isinstance(step, Loop):
            found += [carry.buffer for carry in step.carries]
    return list(dict.fromkeys(found))


def _is_small(shape: Iterable[Index], most: int = MOST_LANE_ELEMENTS) -> bool:
    count = ex.product(shape)
    return type(count) is int and count <= most


def _fits_a_lane(step: Step) -> bool:
    if type(step) not in _IN_LANES:
        return False
    if isinstance(step, Nest):
        return _is_small(step.extents, _MOST_STEPS) and _are_narrow(step.nodes)
    if isinstance(step, SetRow):
        is_inline = step.layout is None or step.layout.inline_bytes is not None
        return is_inline and _is_small(step.value.shape) and step.value.buffer.dtype.size <= MOST_LANE_BYTES
    # Any other step moves its values one element at a time.
    moved = step.reads() if isinstance(step, plan.Host) else step.writes()
    if not all(_is_small(x.shape) for x in moved):
        return False
    return _are_narrow(ex.walk(plan.leaves(getattr(step, name) for name in step.read_fields)))


def _are_narrow(nodes: Iterable[Any]) -> bool:
    return all(x.dtype.size <= MOST_LANE_BYTES for x in nodes if type(x) is Expr)


def _total_bytes(buffers: Iterable[Buffer]) -> int:
    return max(1, sum(ex.fixed(x.bytes) for x in buffers))


def _lanes(step: ParallelFor) -> int:
    """Return how many of a map's rows would best run together, or 0 if they cannot."""
    steps, buffers = list(step.body.walk()), own_buffers(step.body)
    if not all(map(_fits_a_lane, steps)) or _typical(step.count) < _LEAST_ROWS:
        return 0
    if any(x.is_list or x.dtype.size > MOST_LANE_BYTES or type(x.bytes) is not int for x in buffers):
        return 0
    target, floats = processor(), [x.dtype.size for x in buffers if x.dtype.kind in "fc"]
    lanes, fitting = target.vector_bytes // max([4, *floats]), _STACK_BYTES // _total_bytes(buffers)
    if lanes > fitting:
        return 0
    loops = [inner for inner in steps if isinstance(inner, Loop)]
    carried = max((_total_bytes(x.buffer for x in loop.carries) for loop in loops), default=0)
    most, room = min(lanes * _MOST_VECTORS, fitting), _CARRIED_SHARE * target.registers * target.vector_bytes
    while loops and 2 * lanes <= most and 2 * lanes * carried <= room:
        lanes *= 2
    return min(lanes, MOST_LANES, 1 << (_typical(step.count) - 1).bit_length())


class Varying:
    """The buffers and symbols of a map's body that differ between the rows that reach them together."""

    def __init__(self, body: Block) -> None:
        self.found: set[Buffer | Expr] = set()
        count = -1
        while count != len(self.found):
            count = len(self.found)
            for step in body.walk():
                self.found.update(self._made_by(step))

    def __contains__(self, x: Any) -> bool:
        """Whether a buffer, an expression or an index varies."""
        if isinstance(x, Buffer):
            return x in self.found
        if type(x) is int:
            return False
        return not self.found.isdisjoint(x.buffers) or not self.found.isdisjoint(ex.walk([x]))

    def _made_by(self, step: Step) -> Iterable[Buffer | Expr]:
        if isinstance(step, NextRow) or (isinstance(step, plan.Define) and step.value in self):
            yield step.symbol
        elif isinstance(step, plan.CopyOnWrite) and step.source in self:
            yield step.target
        elif isinstance(step, Nest):
            yield from (x.buffer for x in step.stores + step.totals if x.value in self or x.address in self)
        elif isinstance(step, If):
            for y, *results in zip(step.outputs, *(arm.results for arm in step.branches)):
                if step.condition in self or any(x.buffer in self for x in results):
                    yield y.buffer
        elif isinstance(step, Loop):
            # A counter is the same for all the rows that are still in a loop, but not for those that left.
            diverges = step.carries[0].buffer in self
            for (carry, _), y, *given in zip(step.carries, step.outputs, step.initial, step.body.results):
                if any(x.buffer in self for x in given):
                    yield from (carry, y)
                elif diverges:
                    yield y


class _LaneCosts:
    def __init__(self, body: Block, lanes: int) -> None:
        self.varying, self.lanes = Varying(body), lanes
        self.row = next(step.symbol for step in body.steps if isinstance(step, NextRow))
        self.operation = _OPERATION * max(1, 4 * lanes // processor().vector_bytes)

    def cycles(self, block: Block) -> float:
        """Guess the cycles that one vector of rows takes for a block."""
        return sum(map(self._step_cycles, block.steps))

    def _step_cycles(self, step: Step) -> float:
        if isinstance(step, Nest):
            addresses = [x.address for x in step.loads] + [x.address for x in step.stores]
            gathers = sum(x in self.varying and x - ex.as_index(self.row) in self.varying for x in addresses)
            each = step.cost * self.operation + gathers * self.lanes * _GATHERED
            return _typical(ex.product(step.extents)) * each
        if isinstance(step, SetRow):
            count = _typical(ex.product(step.value.shape))
            return 1 if count == 1 and not step.layout else count * self.lanes * _GATHERED
        inside = 1 + sum(map(self.cycles, step.blocks()))
        if isinstance(step, Loop):
            return inside * _TYPICAL_TRIPS * (_DIVERGENCE if step.carries[0].buffer in self.varying else 1)
        return inside
