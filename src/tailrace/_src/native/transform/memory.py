"""Decides where each buffer lives and when it dies. Values are immutable until this pass.

A block owns the buffers that its steps make, a loop's body owns the carries, and a branch owns what
nothing needs after it. Heap blocks are counted, so an update copies one only if something still holds it.
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Iterable

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.plan import Assign, Block, Buffer, CopyOnWrite, Fork, If, Loop, Nest, Step

# Larger buffers are allocated only if a run reaches them.
_MOST_ARENA_BYTES = 1 << 26
_MOST_STACK_BUFFERS = 2048
# Padding after a buffer of a page or more keeps those that are streamed together in different cache sets.
_PAGE, _PADDING = 4096, 320
# Threads divide buffers of one size alike. If one takes the place of another, each thread writes lines that
# it has, and need not take them from another core. That made wide layers up to 1.5 times as fast. So
# places of the first size or more wait for such a buffer, up to the second number of bytes in all.
_LEAST_RESERVED, _MOST_RESERVED = 1 << 16, 1 << 25
# For each buffer, the place of a step in its block.
_Times = dict[Buffer, int]


class Arena:
    """Offsets in one block of memory. A buffer takes a place of its own size, or the first gap that fits."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = [(0, 1 << 62)]
        # The start and length of each place that waits for a buffer of its own size, oldest first.
        self._reserved: list[tuple[int, int]] = []

    @staticmethod
    def _length(buffer: Buffer) -> int:
        size = ex.fixed(buffer.bytes)
        lines = max(1, -(-size // CACHE_LINE))
        return lines * CACHE_LINE + (_PADDING if size >= _PAGE else 0)

    def take(self, buffer: Buffer) -> None:
        length = self._length(buffer)
        if alike := [place for place in self._reserved if place[1] == length]:
            self._reserved.remove(alike[-1])
            buffer.place = alike[-1][0]
            return
        i = next(i for i, (start, end) in enumerate(self._gaps) if end - start >= length)
        buffer.place, end = self._gaps[i]
        self._gaps[i : i + 1] = [(buffer.place + length, end)] if end - buffer.place > length else []
        self.size = max(self.size, buffer.place + length)

    def give_back(self, buffer: Buffer) -> None:
        length = self._length(buffer)
        if not _LEAST_RESERVED <= length <= _MOST_RESERVED // 4:
            return self._release(buffer.place, length)
        self._reserved.append((buffer.place, length))
        while sum(length for _, length in self._reserved) > _MOST_RESERVED:
            self._release(*self._reserved.pop(0))

    def _release(self, start: int, length: int) -> None:
        end = start + length
        i = bisect.bisect(self._gaps, (start, end))
        if i < len(self._gaps) and self._gaps[i][0] == end:
            end = self._gaps.pop(i)[1]
        if i and self._gaps[i - 1][1] == start:
            start, i = self._gaps.pop(i - 1)[0], i - 1
        self._gaps.insert(i, (start, end))


def plan_memory(block: Block) -> None:
    """Give every buffer its storage, and every block its `dying`."""
    planner = _Planner()
    planner.counted.update(y.buffer for y in block.results)
    for step in block.walk():
        planner.note_counted(step)
    planner.lay_out(block, [])
    block.arena = planner.arena.size


def _uses(step: Step) -> Iterable[Buffer]:
    yield from step.writes()
    yield from step.reads()
    for inner in step.blocks():
        yield from sorted(inner.captured(), key=lambda buffer: buffer.serial)


class _Planner:
    def __init__(self) -> None:
        self.arena = Arena()
        self.on_stack = 0
        # Buffers that are handed on by pointer unless they are small, and those that always are.
        self.counted: set[Buffer] = set()
        self.fetched: set[Buffer] = set()

    def note_counted(self, step: Step) -> None:
        if isinstance(step, (CopyOnWrite, If, Loop, plan.ListPut)):
            results = (y.buffer for inner in step.blocks() for y in inner.results)
            self.counted.update(step.writes(), step.reads(), results)
        if isinstance(step, Loop):
            self.counted.update(carry.buffer for carry in step.carries)
        if isinstance(step, plan.ListGet) and step.layout.inline_bytes is None:
            self.fetched.add(step.output.buffer)
        if isinstance(step, Fork):
            self.fetched.update(step.writes())
            self.counted.update(y.buffer for inner in step.blocks() for y in inner.results)

    def place(self, buffer: Buffer) -> None:
        is_counted = buffer in self.fetched or (buffer in self.counted and not buffer.is_small)
        is_large = type(buffer.bytes) is not int or buffer.bytes > _MOST_ARENA_BYTES
        if buffer.home is not None:
            buffer.storage = "cell"
        elif is_counted or buffer.is_list or is_large:
            buffer.storage = "heap"
        elif buffer.is_small and self.on_stack < _MOST_STACK_BUFFERS:
            buffer.storage = "stack"
            self.on_stack += 1
        else:
            buffer.storage = "arena"
            self.arena.take(buffer)

    def _in_place(self, step: Step, ending: list[Buffer]) -> None:
        """Give results the memory of operands that end here, which is in the cache already."""
        for new in step.writes():
            if new.storage or new.home or new in self.counted or new in self.fetched:
                continue
            alike = (old for old in ending if old.storage == "arena" and old.bytes == new.bytes)
            if old := next((old for old in alike if plan.may_overwrite(step, old, new)), None):
                new.storage, new.place = "arena", old.place
                ending.remove(old)

    def lay_out(self, block: Block, given: list[Buffer]) -> None:
        """`given` are heap blocks that the block owns from its start."""
        first: dict[Buffer, int] = dict.fromkeys(given, -1)
        last = dict(first)
        for i, step in enumerate(block.steps):
            for buffer in step.writes():
                first.setdefault(buffer, i)
            last.update((buffer, i) for buffer in _uses(step) if buffer in first)
        last.update((y.buffer, len(block.steps)) for y in block.results if y.buffer in first)
        _share_cells(block.steps, first, last)
        block.pinned = _pinned(block.steps, first, last)
        ending = collections.defaultdict(list)
        for buffer, i in last.items():
            ending[i].append(buffer)
        for i, step in enumerate(block.steps):
            self._in_place(step, ending[i])
            for buffer in step.writes():
                if not buffer.storage:
                    self.place(buffer)
            if isinstance(step, Loop):
                carries = [carry.buffer for carry in step.carries]
                for buffer in carries:
                    self.place(buffer)
                self.lay_out(step.body, [buffer for buffer in carries if buffer.storage == "heap"])
                self.free(carries)
            elif isinstance(step, If):
                for arm in step.branches:
                    self.lay_out(arm, [b for b in ending[i] if b.storage == "heap" and first[b] < i])
            elif isinstance(step, Fork):
                for inner in step.blocks():
                    outer, self.arena = self.arena, Arena()
                    self.lay_out(inner, [])
                    inner.arena, self.arena = self.arena.size, outer
            self.free(ending[i])
        self.free(ending[len(block.steps)])
        block.dying = {i: [b for b in buffers if b.storage == "heap"] for i, buffers in ending.items()}

    def free(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            if buffer.storage == "arena":
                self.arena.give_back(buffer)


def _pinned(steps: list[Step], first: _Times, last: _Times) -> dict[Buffer, int]:
    """Return the buffers in a variable's memory that are alive during a step that may return from Python."""
    pausing = plan.Host, Loop, Fork
    places = [i for i, step in enumerate(steps) if any(isinstance(s, pausing) for s in Block([step]).walk())]
    return {
        buffer: end
        for buffer, end in last.items()
        if buffer.home and bisect.bisect(places, first[buffer]) < bisect.bisect(places, end)
    }


def _share_cells(steps: list[Step], first: _Times, last: _Times) -> None:
    """Let a snapshot of a variable, and a value that is assigned to it, be the variable's own memory."""
    tenants: dict[Buffer, list[Buffer]] = {}
    # The last step that can fail, and for each cell the last that uses it. A write must not move above them.
    barrier, touched = -1, dict[Buffer, int]()

    def evict(cell: Buffer, i: int) -> None:
        for buffer in tenants.pop(cell, ()):
            if last[buffer] >= i:
                buffer.home = None

    for i, step in enumerate(steps):
        if isinstance(step, plan.Read) and not step.target.is_small:
            step.target.home, touched[step.cell] = step.cell, i
            tenants.setdefault(step.cell, []).append(step.target)
        elif isinstance(step, Assign):
            cell = step.cell
            # After a barrier the variable may have other memory, and another value.
            if step.source.home is cell and first.get(step.source, -1) > barrier:
                continue
            chain = _made_in_place(step, steps, first, last, tenants.get(cell, []))
            if chain and first[chain[-1]] > max(barrier, touched.get(cell, -1)):
                for buffer in chain:
                    buffer.home = cell
                tenants[cell] = chain[:1]
            else:
                evict(cell, i)
            touched[cell] = i
        elif step.barrier:
            barrier = i
            for inner in Block([step]).walk():
                if isinstance(inner, Assign):
                    evict(inner.cell, i)
                elif isinstance(inner, plan.Host) and inner.uses_variables:
                    for cell in list(tenants):
                        evict(cell, i)


def _made_in_place(
    assign: Assign, steps: list[Step], first: _Times, last: _Times, tenants: list[Buffer]
) -> list[Buffer]:
    """Return the assigned buffer and those that it updates, newest first, if they can all be the cell."""
    chain, buffer = [], assign.source
    while True:
        start = first.get(buffer, -1)
        if start < 0 or buffer.home or buffer.is_small or buffer.bytes != assign.cell.bytes:
            return []
        chain.append(buffer)
        maker = steps[start]
        if not isinstance(maker, CopyOnWrite) or maker.source in tenants or last.get(maker.source) != start:
            break
        buffer = maker.source
    for tenant in tenants:
        if last[tenant] > start:
            return []
        is_read = last[tenant] == start and not isinstance(maker, CopyOnWrite)
        if is_read and not plan.may_overwrite(maker, tenant, buffer):
            return []
    return chain if isinstance(maker, (Nest, plan.Gemm, CopyOnWrite)) else []
