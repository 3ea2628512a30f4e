"""Drops a large buffer if the nests that read it are quicker to work its elements out again.

Lowering stores most values that are used twice. Only after fusion is it known which nests remain, and what
else each reads: one that reads `x` anyway gets `relu(x - mean)` for less than a second pass over memory.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Block, Buffer, Gemm, Kernel, Nest, Store, nests_of
from tailrace._src.native.jit.target import processor

# A smaller buffer is likely to stay in the second-level cache. A size that is not known counts as typical.
_LEAST_BYTES, _TYPICAL = 1 << 17, 32
# Rough cycles: to read a byte from the last-level cache, to write one, and for an operation on a vector.
_READ, _WRITE, _OPERATION = 0.05, 0.08, 0.4
# After this many bytes of other traffic a buffer has left that cache too, and memory is this much slower.
_CACHED_BYTES, _UNCACHED = 1 << 25, 2.5
# The most that a repeated value may cost, and a nest that has taken one in.
_MOST_REPEATED, _MOST_COST = 64, 240


class _Place(NamedTuple):
    """Where a nest is: the index of a step in its block, and its own within a kernel."""

    step: int
    nest: int = 0


def _typical(size: Index) -> int:
    return ex.estimate(size, _TYPICAL)


def recompute(block: Block) -> None:
    """Drop such buffers from a block and from those inside it."""
    for step in block.steps:
        for inner in step.blocks():
            recompute(inner)
    if any(isinstance(step, Nest) and any(map(_is_large, step.writes())) for step in block.steps):
        _Recomputer(block).run()


def _is_large(buffer: Buffer) -> bool:
    return _typical(buffer.bytes) >= _LEAST_BYTES


class _Recomputer:
    def __init__(self, block: Block) -> None:
        self.block, self.steps = block, block.steps
        self.readers: dict[Buffer, dict[_Place, None]] = collections.defaultdict(dict)
        # The buffers that something other than a nest needs in memory.
        self.needed = {y.buffer for y in block.results}
        self.last_written: dict[Buffer, int] = {}
        # The bytes that the steps before each one read and write.
        moved = (sum(_typical(x.bytes) for x in (*step.reads(), *step.writes())) for step in self.steps)
        self.traffic = [0, *itertools.accumulate(moved)]
        for i, step in enumerate(self.steps):
            self.last_written |= dict.fromkeys(step.writes(), i)
            self.needed.update(*(inner.captured() for inner in step.blocks()))
            if isinstance(step, Gemm):
                self.needed.update(dataclasses.replace(step, epilogue=None).reads())
            elif not nests_of(step):
                self.needed.update(step.reads())
            for j, nest in enumerate(nests_of(step)):
                for buffer in nest.reads():
                    self.readers[buffer][_Place(i, j)] = None

    def run(self) -> None:
        for i, step in enumerate(self.steps):
            if isinstance(step, Nest) and not (step.updates or step.scan or step.ordered):
                for store in step.stores:
                    self._consider(i, store)
        self.block.steps = [step for step in self.steps if not isinstance(step, Nest) or step.writes()]

    def _consider(self, i: int, store: Store) -> None:
        maker, buffer = nests_of(self.steps[i])[0], store.buffer
        alone = Nest(maker.extents, [store])
        if buffer in self.needed or not _is_large(buffer) or not self._can_repeat(i, alone):
            return
        alone, changed = alone.collapsed(), {}
        rest = dataclasses.replace(maker, stores=[other for other in maker.stores if other is not store])
        end = max((place.step for place in self.readers[buffer]), default=i)
        slowness = _UNCACHED if self.traffic[end] - self.traffic[i] > _CACHED_BYTES else 1
        gain = _cycles(maker, slowness) - _cycles(rest, slowness)
        for place in self.readers[buffer]:
            reader = nests_of(self.steps[place.step])[place.nest]
            if (taken := _taken_in(reader, alone)) is None:
                return
            changed[place] = taken
            gain += _cycles(reader, slowness) - _cycles(taken, slowness)
        if gain > 0:
            for place, nest in {_Place(i): rest, **changed}.items():
                self._put(place, nest)

    def _can_repeat(self, i: int, nest: Nest) -> bool:
        """Whether the one store of step `i` fills its buffer, from operands that stay as they are."""
        ((buffer, address, _, _),) = nest.stores
        is_whole = address == ex.flat(nest.extents) and ex.product(nest.extents) == ex.product(buffer.shape)
        if not is_whole or self.last_written[buffer] != i or nest.stencils or nest.cost > _MOST_REPEATED:
            return False
        # To keep a large operand alive could make an update copy it.
        return not any(
            self.last_written.get(x, -1) >= i or x.kind == "cell" or (x.is_mutable and _is_large(x))
            for x in nest.reads()
        )

    def _put(self, place: _Place, nest: Nest) -> None:
        step = self.steps[place.step]
        for buffer in nests_of(step)[place.nest].reads():
            del self.readers[buffer][place]
        for buffer in nest.reads():
            self.readers[buffer][place] = None
        if isinstance(step, Gemm):
            step.epilogue = nest
        elif isinstance(step, Kernel):
            step.nests[place.nest] = nest
        else:
            self.steps[place.step] = nest


def _cycles(nest: Nest, slowness: float) -> float:
    """Estimate a nest's time, given how much slower its large buffers are than the last-level cache."""
    steps, last = _typical(ex.product(ex.upper_bound(n) or n for n in nest.extents)), len(nest.extents) - 1
    if not nest.writes():
        return 0
    moved = ((_READ, nest.reads()), (_WRITE, nest.writes()))
    traffic = sum(rate * _typical(x.bytes) for rate, buffers in moved for x in buffers if _is_large(x))
    operations = ex.total_cost(x for x in nest.nodes if x.loops >> max(last, 0))
    vectors = steps * max(nest.item_sizes()) / processor().vector_bytes
    return traffic * slowness + vectors * operations * _OPERATION


def _taken_in(reader: Nest, maker: Nest) -> Nest | None:
    """Return a nest that computes what it read of another's one store, if it still runs along memory."""
    ((buffer, _, value, _),) = maker.stores
    last, values = len(reader.extents) - 1, {}
    if reader.updates or last < 0 or reader.cost + maker.cost > _MOST_COST:
        return None
    for load in (x for x in reader.loads if x.buffer is buffer):
        is_plain = load.guard is None and len(load.buffers) == 1 and not load.loops >> ex.FIRST_TAP
        if not is_plain or ex.stride(load.address, last) != 1:
            return None
        if (indices := _indices(load.address, reader.extents, maker.extents)) is None:
            return None
        values[load] = ex.reindexer(indices, reader.extents)(value)
    taken = reader.mapped(ex.rewriter(values.get, lambda x: buffer in x.buffers))
    is_along = set(taken.strides(last)) <= {0, 1, *reader.strides(last)}
    return taken if is_along and taken.can_vectorise(last) else None


def _indices(address: Index, extents: Sequence[Index], shape: Sequence[Index]) -> list[Index] | None:
    """Split an address within a shape into an index for each axis. Its loops have these extents."""
    if tuple(extents) == tuple(shape) and address == ex.flat(shape):
        return ex.own_indices(shape)
    indices: list[Index] = []
    for size in reversed(shape[1:]):
        if type(size) is not int:
            return None
        index = ex.poly(dict(_remainders(address, size)))
        if not all(ex.is_nonnegative(side, extents) for side in (index, size - 1 - index)):
            return None
        indices.insert(0, index)
        address = ex.floor_divide(address - index, size)
    return [address, *indices]


def _remainders(address: Index, size: int) -> Iterator[tuple[tuple[Expr, ...], int]]:
    for factors, count in ex.terms_of(address).items():
        if count % size:
            yield factors, count if factors else count % size
