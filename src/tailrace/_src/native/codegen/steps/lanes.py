"""The driver of a map's body that takes several rows at once, each in a lane of vectors.

A value that differs between rows has a vector for each element, and any other stays a scalar. A mask says
which rows are on the current path. No path is taken without one, so its scalars are those of a real row.
The other lanes read no memory, fail no guard, and keep their values where paths meet.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.native.codegen.driver import Driver
from tailrace._src.native.codegen.emit import combined
from tailrace._src.native.codegen.scalars import from_storage, storage_type, value_type
from tailrace._src.native.codegen.steps.rows import RowDriver
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.arithmetic import identity
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.maps import NextRow, ParallelFor, SetRow
from tailrace._src.native.ir.plan import Block, Buffer, Dense, Nest, Step, Store
from tailrace._src.native.jit.builder import BOOL, I64, Int, Slot, T, V
from tailrace._src.native.runtime import heap
from tailrace._src.native.transform.maps import Varying, own_buffers

# The loop over the lanes. No nest has so many of its own.
_LANE = 60
# A nest of at most this many instructions is unrolled, so that its values can stay in registers.
_MOST_UNROLLED = 160
# Rows wait for a later one's loop for this many polls, about half a second, and the next time so much longer.
# What they did meanwhile is done again, so only rows that last far longer than usual should get there.
_PATIENCE, _PATIENCE_GROWTH = 1024, 8


def _size(buffer: Buffer | Dense) -> int:
    return ex.fixed(ex.product(buffer.shape))


class LaneDriver(RowDriver):
    mask: V

    def __init__(self, outer: Driver, step: ParallelFor) -> None:
        super().__init__(outer, step)
        self.varying, self.lanes, self.lane = Varying(step.body), step.lanes, 1 << _LANE
        self.loops[_LANE] = 0
        # For each buffer or symbol that varies, a buffer with one more axis, of the lanes.
        self.wide: dict[Buffer | Expr, Buffer] = {}
        for buffer in own_buffers(step.body):
            self._place(buffer)
        # The rows are a symbol, which is the first of them, plus the lane.
        self.first = ex.symbol()
        self.row_symbol = next(x.symbol for x in step.body.steps if isinstance(x, NextRow))
        self.widened = ex.rewriter(self._widened, lambda x: True)
        self.needed = {x for inner in step.body.walk() for x in inner.reads()}
        self.needed |= {y.buffer for inner in step.body.walk() for b in inner.blocks() for y in b.results}
        # An attempt runs the lanes from `begin` to `end`. Those from there to `count` get a later one.
        self.begin, self.end, self.count, self.polls, self.patience = (Slot(self.k, I64) for _ in range(5))
        self.has_failed, self.attempt = self.k.slot(False, BOOL), self.k.label()
        self.may_fail = any(isinstance(x, (plan.Guard, plan.Host)) for x in step.body.walk())

    def _place(self, buffer: Buffer, owner: Buffer | Expr | None = None) -> None:
        t, owner = storage_type(buffer.dtype), owner or buffer
        if owner in self.varying:
            self.wide[owner] = wide = Buffer(buffer.dtype, [_size(buffer), self.lanes])
            self.pointers[wide] = self.k.alloca(t.times(self.lanes), _size(buffer), 64)
        else:
            self.pointers[buffer] = self.k.alloca(t, _size(buffer))

    def _widened(self, x: Expr) -> Expr | None:
        if x is self.row_symbol:
            return ex.as_expr(ex.as_index(self.first) + ex.loop(_LANE))
        if x.op == "symbol":
            return ex.load(self.wide[x], ex.loop(_LANE)) if x in self.wide else x
        if x.op == "load" and x.buffer in self.wide:
            return ex.load(self.wide[x.buffer], self._in_lanes(x.address), self.widened(x.guard))
        return None

    def _in_lanes(self, address: Index) -> Index:
        return self.widened(address) * self.lanes + ex.loop(_LANE)  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def _masked(self, mask: Any) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def _access(self, buffer: Buffer, index: Index) -> Any:
        """All the lanes of an element of its own are there, and only unmasked ones can be in registers."""
        is_whole = buffer in self.pointers and buffer.storage == "" and self._step(index) == 1
        return self._masked(None if is_whole else self.mask)

    def _load(self, buffer: Buffer, index: Index, guard: Expr | None) -> V:
        if guard is not None:
            self.value(guard)  # What it reads needs the mask.
        with self._access(buffer, index):
            return super()._load(buffer, index, guard)

    def _set(self, store: Store, value: V) -> None:
        if store.buffer in self.wide:
            store = store._replace(buffer=self.wide[store.buffer], address=self._in_lanes(store.address))
        with self._access(store.buffer, store.address):
            self.store(store, value)

    def _evaluated(self, x: Expr) -> V:
        with self.scope():
            return self.value(self.widened(x))

    def _read(self, x: Buffer | Dense) -> list[V]:
        """Return a value's elements as they are stored."""
        buffer = x.buffer if isinstance(x, Dense) else x
        t = storage_type(buffer.dtype).times(self.lanes if buffer in self.wide else 1)
        start = self.pointer(self.wide.get(buffer, buffer))
        return [start.at(i * t.lanes, t).load(t) for i in range(_size(x))]

    def _write(self, buffer: Buffer, elements: Sequence[V], mask: V | None = None) -> None:
        """Set a buffer's elements, in all the lanes or in some."""
        lanes = self.lanes if buffer in self.wide else 1
        if mask is not None:
            elements = [self.k.select(mask, new, old) for new, old in zip(elements, self._read(buffer))]
        start = self.pointer(self.wide.get(buffer, buffer))
        for i, x in enumerate(elements):
            start.at(i * lanes, x.t).store(self.k.splat(x, lanes))

    def _clear(self, buffer: Buffer) -> None:
        self._write(buffer, [self.k.value(0, storage_type(buffer.dtype))] * _size(buffer))

    def run_unit(self, unit: Int) -> None:
        k = self.k
        self.symbols[self.first] = first = k.value(unit * self.lanes)
        self.count.set(k.min(self.index(self.map.count) - first, self.lanes))
        self.begin.set(0)
        self.end.set(self.count.get())
        self.polls.set(0)
        self.patience.set(_PATIENCE)
        k.jump(self.attempt, self.attempt)
        self.mask = k.first_lanes(self.end.get(), self.lanes) & ~k.first_lanes(self.begin.get(), self.lanes)
        self._block(self.map.body)
        with k.when(self.end.get() < self.count.get(), rare=True):
            self.begin.set(self.end.get())
            self.end.set(self.count.get())
            k.jump(self.attempt)
        k.jump_if(self.has_failed.get(), self.failed, rare=True)

    def _first_lane(self, mask: V) -> V:
        k, bits = self.k, T("u", self.lanes)
        lane: V = k.call(f"llvm.cttz.{bits.mangled}", bits, mask.bits_as(bits), k.value(False, BOOL))
        return lane.to(I64)

    def _let_earlier_rows_end(self, looping: V) -> None:
        """A loop may never end in some lanes, while a row before them would fail if it could go on."""
        lane = self._first_lane(looping)
        self.polls.set(self.polls.get() + 1)
        with self.k.when((self.polls.get() > self.patience.get()) & (lane > self.begin.get())):
            self.patience.set(self.polls.get() * _PATIENCE_GROWTH)
            self.end.set(lane)
            self.k.jump(self.attempt)

    def _fail(self, failing: V, site: int, words: Callable[[V], list[Int]]) -> None:
        """Leave the failure of the first of some lanes. Earlier rows start again, as one may yet fail."""
        k, lane = self.k, self._first_lane(failing)
        self.ask_host(site, words(lane))
        self.end.set(lane)
        self.count.set(lane)
        self.has_failed.set(True)
        k.jump_if(lane.eq(self.begin.get()), self.failed)
        k.jump(self.attempt)

    def _block(self, block: Block) -> None:
        for step in block.steps:
            self._run(step)

    @functools.singledispatchmethod
    def _run(self, step: Step) -> None:
        assert isinstance(step, NextRow)

    @_run.register
    def _define(self, step: plan.Define) -> None:
        value = self._evaluated(step.value)
        if step.symbol in self.varying:
            self._place(Buffer(dtypes.int64, ()), step.symbol)
            self.pointer(self.wide[step.symbol]).store(self.k.splat(value, self.lanes))
        else:
            self.symbols[step.symbol] = value

    @_run.register
    def _guard(self, step: plan.Guard) -> None:
        failing = self.mask & ~self._evaluated(step.ok)
        with self.k.when(self.k.any(failing), rare=True):
            self._fail(failing, step.site, lambda lane: [self._evaluated(x).lane(lane) for x in step.facts])

    @_run.register
    def _check(self, step: plan.Host) -> None:
        """A map calls Python only for a check that has failed."""

        def words(lane: V) -> list[Int]:
            found: list[Int] = []
            for x in step.inputs:
                block = self.allocate(_size(x) * x.buffer.dtype.size)
                self.write_small(block, [element.lane(lane) for element in self._read(x)])
                found += [block, *x.shape]
            return found

        self._fail(self.mask, step.site, words)

    @_run.register
    def _copy(self, step: plan.CopyOnWrite) -> None:
        self._write(step.target, self._read(Dense(step.source, step.target.shape)))

    @_run.register
    def _set_row(self, step: SetRow) -> None:
        dtype, start, size = step.value.buffer.dtype, self.pointer(step.target), _size(step.value)
        row = self.widened(ex.as_index(self.row_symbol))

        def view(first: V, dtype: dtypes.DType) -> Buffer:
            buffer = Buffer(dtype, [self.map.count], "view")
            self.pointers[buffer] = first
            return buffer

        if step.layout is not None:
            entries, words = heap.ListBlock(start).entry(0, 0), step.layout.words
            self.store(Store(view(entries, dtypes.int64), row * words, ex.truth(True)), self.k.value(1))
            start, size = entries.at(8), words * 8 // dtype.size
        target = view(start, dtype)
        for i, x in enumerate(self._read(step.value)):
            self.store(Store(target, row * size + i, ex.truth(True)), from_storage(x, dtype))

    @_run.register
    def _nest(self, nest: Nest) -> None:
        kept = [axis for axis in range(len(nest.extents)) if axis not in nest.reduced]
        conditions: dict[Expr, V] = {}

        def body(sums: Sequence[Slot]) -> None:
            # Every load comes before any store, as a result may take the place of an operand.
            values = [self.value(self.widened(store.value)) for store in nest.stores]
            for total, slot in zip(nest.totals, sums):
                term = self.k.splat(self.value(self.widened(total.value)), slot.t.lanes)
                slot.set(combined(total, slot.get(), term))
                if nest.scan:
                    self._set(total, slot.get())
            for store, value in zip(nest.stores, values):
                self._set(store, value)
                if value.t.kind == "b" and not nest.extents and not store.buffer.is_mutable:
                    conditions[self.widened(ex.load(store.buffer, store.address))] = value

        def reduce() -> None:
            sums = [self._start_total(total, nest.scan) for total in nest.totals]
            self._each(nest, nest.reduced, lambda: body(sums))
            for total, slot in zip(() if nest.scan else nest.totals, sums):
                self._set(total, slot.get())

        self._each(nest, kept, reduce)
        # A condition is used as the mask that it was computed as. Reading it back takes 8 cycles more.
        self.known.update(conditions)

    def _start_total(self, total: Store, is_running: bool) -> Slot:
        dtype = total.value.dtype
        is_running_sum = is_running and total.combine == "add" and dtype.is_floating
        start = -0.0 if is_running_sum else identity(total.combine, dtype).number
        return self.k.slot(start, value_type(dtype).times(self.lanes if total.buffer in self.wide else 1))

    def _each(self, nest: Nest, axes: Sequence[int], inside: Callable[[], None]) -> None:
        """Write some of a nest's loops."""
        if not axes:
            with self.scope():
                return inside()
        extent = ex.fixed(nest.extents[axes[0]])
        if ex.fixed(ex.product(nest.extents)) * nest.cost <= _MOST_UNROLLED or nest.is_tiny:
            for self.loops[axes[0]] in range(extent):
                self._each(nest, axes[1:], inside)
        else:
            with self.k.loop(0, extent) as self.loops[axes[0]]:
                self._each(nest, axes[1:], inside)
        del self.loops[axes[0]]

    @_run.register
    def _if(self, step: plan.If) -> None:
        k, condition = self.k, self._evaluated(step.condition)
        outputs = [y.buffer for y in step.outputs]

        def take(arm: Block, mask: V | None) -> None:
            with self.scope():
                self._block(arm)
            for y, x in zip(outputs, arm.results):
                self._write(y, self._read(x), mask)

        if step.condition not in self.varying:
            with k.when(condition) as otherwise:
                take(step.branches[0], None)
                otherwise()
                take(step.branches[1], None)
            return
        for y in outputs:
            self._clear(y)
        for arm, mask in zip(step.branches, (self.mask & condition, self.mask & ~condition)):
            if arm.steps or arm.results:
                with k.when(k.any(mask)), self._masked(mask):
                    take(arm, mask)

    @_run.register
    def _loop(self, step: plan.Loop) -> None:
        k, carries = self.k, [carry.buffer for carry in step.carries]
        diverges = carries[0] in self.wide
        # A row that has left keeps its floats, which might otherwise become numbers that are slow to use.
        # Other carries go on, so that they need not wait for the mask, and a row takes their values with it.
        kept = {x for x in carries if diverges and x in self.wide and x.dtype.kind in "fc"}
        ends = [(x, y) for x, y in zip(carries[1:], step.outputs[1:]) if y in self.needed]
        left = [(x, y) for x, y in ends if diverges and x not in kept]
        for carry, x in zip(carries, step.initial):
            self._write(carry, self._read(x))
        for carry, y in left:
            self._write(y, self._read(carry))
        goes_on = self._read(carries[0])[0].ne(0)
        active = k.slot(self.mask & goes_on)
        with k.when(k.any(active.get() if diverges else goes_on)), k.forever() as done:
            mask = active.get() if diverges else None
            with self._masked(self.mask if mask is None else mask), self.scope():
                self._block(step.body)
                goes_on = self._evaluated(ex.load(step.body.results[0].buffer, 0))
            results = list(map(self._read, step.body.results))
            for carry, elements in zip(carries, results):
                self._write(carry, elements, mask if carry in kept else None)
            for carry, y in left:
                self._write(y, self._read(carry), mask)
            if mask is not None:
                active.set(goes_on := mask & goes_on)
            k.jump_if(~k.any(goes_on), done)
            after_poll = functools.partial(self._let_earlier_rows_end, goes_on if diverges else self.mask)
            self.end_iteration(step.body, after_poll if self.may_fail else None)
        for carry, y in ends:
            if (carry, y) not in left:
                self._write(y, self._read(carry))
        self._clear(step.outputs[0])
