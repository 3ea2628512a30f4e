"""Compiles loop nests into functions `kernel(arguments, begin, end)`, which run a range of units.

The driver works out all that depends on no loop, and passes it in. So kernels that differ only in offsets
and scalars have the same text, and are compiled once.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tailrace._src.native.codegen.emit import MOST_SHUFFLED_STRIDE, Emitter, combined
from tailrace._src.native.codegen.gemm.tiles import transpose_function
from tailrace._src.native.codegen.long_sums import LongSums, may_drift
from tailrace._src.native.codegen.scalars import from_storage, storage_type, value_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import identity
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Kernel, Nest
from tailrace._src.native.jit.builder import BOOL, F64, I64, PTR, U64, Function, Int, Module, Slot, V
from tailrace._src.native.jit.target import processor
from tailrace._src.native.transform.schedule import Schedule, collapsed, schedule, work

# With more functions than this, a module passes numbers to kernels too, as an unrolled loop may vary them.
_MANY_FUNCTIONS = 64
# How many rows of a transposed result make a unit.
_BAND = 32


# A scalar, or the address of an element, of a function or of some words.
Argument: TypeAlias = Expr | tuple[Buffer, Index] | str | list[Index]


class Launch(NamedTuple):
    """How to call a kernel. Each argument has its word."""

    name: str
    arguments: list[tuple[int, Argument]]
    words: int
    units: Index
    work: Index


class KernelEmitter(Emitter):
    def __init__(self, module: Module) -> None:
        super().__init__(Function(module, None, (PTR, I64, I64)))
        self.begin, self.end = self.k.parameters[1:]
        self.rows: dict[Buffer, V] = {}
        self.written: set[Buffer] = set()
        self._arguments: dict[Expr | tuple[Buffer, Index], tuple[int, V]] = {}
        self._words = 0
        self.computes_scalars, self.passes_numbers = False, len(module.definitions) > _MANY_FUNCTIONS
        self._origins: dict[Buffer, int] = {}

    def _argument(self, what: Expr | tuple[Buffer, Index]) -> V:
        if what not in self._arguments:
            with self.k.at_entry():
                word = self.k.parameters[0].at(self._words, I64)
                if isinstance(what, Expr):
                    value = from_storage(word.load(storage_type(what.dtype)), what.dtype)
                else:
                    value = word.load(PTR)
            self._arguments[what] = self._words, value
            self._words += -(-value.t.bits // 64)
        return self._arguments[what][1]

    def passed(self, index: Index) -> Int:
        """Return an index that has no loops, as an argument even if it is a number."""
        return self._argument(ex.as_expr(index))

    def outer(self, x: Expr) -> V | None:
        if x.op == "constant":
            return self._argument(x) if x.dtype.is_floating and self.passes_numbers else None
        if self.computes_scalars and x.op != "symbol":
            return None
        return self._argument(x) if self.written.isdisjoint(x.buffers) else None

    def address(self, buffer: Buffer, index: Index) -> V:
        t = storage_type(buffer.dtype)
        if buffer in self.rows:
            return self.rows[buffer].at(self.index(index), t)
        moving, number = ex.part(index, -1), ex.terms_of(index).get((), 0)
        offset = number - self._origins.setdefault(buffer, number)
        return self._argument((buffer, index - moving - offset)).at(self.index(moving), t).at(offset, t)

    def finish(self, units: Index, cycles: Index) -> Launch:
        arguments: list[tuple[int, Argument]] = [(word, what) for what, (word, _) in self._arguments.items()]
        return Launch(self.k.module.merge(self.k), arguments, self._words, units, cycles)

    @contextlib.contextmanager
    def each_unit(self, extents: Sequence[Index]) -> Iterator[list[Int]]:
        """Loop over this call's units, which are the steps of nested loops."""
        with self.k.loop(self.begin, self.end) as unit:
            yield unflattened(self.k, unit, [self.index(n) for n in extents])


def unflattened(k: Function, number: Int, extents: Sequence[Int]) -> list[Int]:
    """Return the indices of an element, given its row-major position."""
    indices: list[Int] = []
    for extent in extents[:0:-1]:
        number, index = divided(k, number, extent)
        indices.append(index)
    return [number, *indices[::-1]][: len(extents)]


def divided(k: Function, a: Int, b: Int) -> tuple[Int, Int]:
    """Return the quotient and the remainder of numbers that are not negative. `b` is not 0."""
    if type(b) is int and (b == 1 or type(a) is int):
        return (a, 0) if b == 1 else divmod(a, b)
    quotient = (k.value(a).to(U64) // b).to(I64)
    return quotient, a - quotient * b


def compile_kernel(module: Module, step: Kernel | Nest) -> Launch:
    if isinstance(step, Nest) and (launch := _compile_transposition(module, step)):
        return launch
    kernel = step if isinstance(step, Kernel) else Kernel([step])
    e = KernelEmitter(module)
    e.written = {buffer for nest in kernel.nests for buffer in nest.writes()}
    if isinstance(step, Nest) and step.is_tiny:
        e.computes_scalars = e.passes_numbers = True
    plans = [schedule(nest, kernel.depth) for nest in kernel.nests]
    cycles = sum(map(work, plans))
    if not kernel.depth:
        return e.finish(_Loops(e, plans[0]).run_units(), cycles)
    e.rows = {
        buffer: e.k.alloca(storage_type(buffer.dtype), count, 64) for buffer, count in kernel.rows.items()
    }
    shared = kernel.nests[0].extents[: kernel.depth]
    with e.each_unit(shared) as indices:
        for plan in plans:
            with e.scope():
                e.loops = dict(enumerate(indices))
                _Loops(e, plan).run(plan.order)
    return e.finish(ex.product(shared), cycles)


def _compile_transposition(module: Module, nest: Nest) -> Launch | None:
    """A copy that reads along one loop and writes along another goes by squares, and not by gathers."""
    if (
        nest.totals
        or nest.updates
        or len(nest.stores) > 1
        or nest.stores[0].value.op != "load"
        or not processor().is_x86
    ):
        return None
    nest = collapsed(nest, 0)
    ((target, to, value, _),), axes = nest.stores, range(len(nest.extents))
    source, start, guard = value.args
    reads, writes = ([ex.stride(address, axis) for axis in axes] for address in (start, to))
    if (
        guard
        or any(step is None or ex.loops_of(step) for step in reads + writes)
        or 1 not in reads
        or 1 not in writes
    ):
        return None
    down, across = reads.index(1), writes.index(1)
    sides = [nest.extents[down], nest.extents[across]]
    if down == across or target.dtype.size > 8 or any(type(n) is int and n < 8 for n in sides):
        return None
    e, others = KernelEmitter(module), [axis for axis in axes if axis not in (down, across)]
    extents = [*(nest.extents[axis] for axis in others), ex.ceil_divide(sides[0], _BAND)]
    with e.each_unit(extents) as (*indices, band):
        e.loops = {**dict(zip(others, indices)), down: band * _BAND, across: 0}
        sizes = e.k.min(e.index(sides[0]) - band * _BAND, _BAND), e.index(sides[1])
        strides = e.index(reads[across] * target.dtype.size), e.index(writes[down])
        function = transpose_function(8 * target.dtype.size)
        e.k.call(function, None, e.address(target, to), e.address(source, start), *sizes, *strides)
    return e.finish(ex.product(extents), ex.floor_divide(ex.product(nest.extents), 3))


class _Loops:
    """Writes one nest."""

    def __init__(self, e: KernelEmitter, plan: Schedule) -> None:
        self.e, self.k, self.plan, self.nest = e, e.k, plan, plan.nest
        self.sums: list[Slot] = []
        self.long_sums: LongSums | None = None
        self.bounds: dict[int, tuple[Int, Int]] = {}
        # What an update reads may change in any iteration.
        own = set(self.nest.writes())
        self.hoistable = [
            x for x in self.nest.nodes if type(x) is Expr and own.isdisjoint(x.buffers) and x.cost
        ]

    def run_units(self) -> Index:
        """Write the loops with the outer ones cut into units for threads, and return how many there are."""
        e, k, nest, plan = self.e, self.k, self.nest, self.plan
        free: list[int] = []
        for axis in plan.order:
            if axis in nest.reduced or axis in nest.ordered:
                break
            free.append(axis)
            count = ex.product(nest.extents[i] for i in free)
            if axis == plan.axis or (count >= 32 if type(count) is int else len(plan.order) - len(free) < 3):
                break
        if plan.axis in free and (len(free) > 1 or any(i < plan.axis for i in nest.ordered)):
            free.pop()
        if not free:
            self.run(plan.order)
            return 1
        if free == [plan.axis]:
            # Units of whole cache lines.
            extent, size = nest.extents[free[0]], max(plan.lanes, 16)
            is_even = ex.is_multiple(extent, size)
            self.bounds[free[0]] = (
                e.begin * size,
                e.end * size if is_even else k.min(e.end * size, e.passed(extent)),
            )
            self.run(plan.order)
            return ex.ceil_divide(extent, size)
        with e.each_unit([nest.extents[axis] for axis in free]) as indices:
            e.loops = dict(zip(free, indices))
            self.run(plan.order[len(free) :])
        return ex.product(nest.extents[axis] for axis in free)

    def run(self, order: list[int]) -> None:
        """Write these loops and the body."""
        e, nest = self.e, self.nest
        if nest.totals and not self.sums and len(order) == len(nest.reduced):
            return self._reduce(order)
        if not order:
            return self._body()
        bound = sum(1 << axis for axis in e.loops)
        for x in self.hoistable:
            if x.loops and not x.loops & ~bound:
                e.value(x)
        axis, rest = order[0], order[1:]
        begin, end = self.bounds.get(axis) or (0, e.index(nest.extents[axis]))
        if axis == self.plan.axis:
            self._vector_loop(axis, begin, end, lambda: self.run(rest))
        else:
            with self.k.loop(begin, end) as e.loops[axis], e.scope():
                self.run(rest)
        del e.loops[axis]

    def _body(self) -> None:
        e, nest = self.e, self.nest
        # Every load comes before any store, as a result may take the place of an operand.
        values = [e.value(store.value) for store in nest.stores]
        for total, slot in zip(nest.totals, self.sums):
            slot.set(e.combine(total, slot.get(), total.value))
            if nest.scan:
                e.store(total, slot.get().to(value_type(total.value.dtype)))
        if self.long_sums:
            self.long_sums.step()
        for store, value in zip(nest.stores, values):
            e.store(store, value)

    def _reduce(self, order: list[int]) -> None:
        e, k, nest = self.e, self.k, self.nest
        drifting = [may_drift(total, self.plan) for total in nest.totals]
        for total, drifts in zip(nest.totals, drifting):
            dtype = total.value.dtype
            start = (
                -0.0
                if nest.scan and total.combine == "add" and dtype.is_floating
                else identity(total.combine, dtype).args[0]
            )
            # A running sum shows every total, so it is wide throughout.
            t = F64 if drifts and nest.scan else value_type(dtype)
            self.sums.append(k.slot(start, t.times(self.plan.lanes)))
        if any(drifting) and not nest.scan:
            self.long_sums = LongSums(k, list(itertools.compress(self.sums, drifting)))
        self.run(order)
        if self.long_sums:
            self.long_sums.finish()
        sums, self.sums, self.long_sums = self.sums, [], None
        for total, slot in zip(nest.totals, sums) if not nest.scan else ():
            value = slot.get()
            while self.plan.axis in nest.reduced and value.t.lanes > 1:
                half = value.t.lanes // 2
                value = combined(total, value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
            e.store(total, value)

    def _vector_loop(self, axis: int, begin: Int, end: Int, inside: Callable[[], None]) -> None:
        """Write the body with no masks for the interior, and with masks for the edges."""
        e, k, nest, lanes = self.e, self.k, self.nest, self.plan.lanes
        extent, bound = nest.extents[axis], sum(1 << i for i in (*e.loops, axis))
        has_tail = not ex.is_multiple(extent, lanes)
        steps = [ex.stride(x.args[1], axis) for x in nest.loads]
        flags = [step for step in dict.fromkeys(steps) if ex.is_flag(step)]
        is_shuffled = any(type(step) is int and 1 < step <= MOST_SHUFFLED_STRIDE for step in steps)
        guards = [
            x
            for x in nest.nodes
            if type(x) is Expr and x.op == "nonnegative" and not x.loops & ~bound and not x.buffers
            if type(ex.stride(x.args[0], axis)) is int
        ]

        def body(count: Int | None, is_interior: bool = False) -> None:
            # Those of outer loops have been hoisted, and are needed again at the edges.
            hoisted = {x: e.known[x] for x in guards if x in e.known}
            with e.scope():
                e.mask = None if count is None else k.first_lanes(k.min(count, lanes), lanes)
                e.flags_are_set = is_interior
                e.known.update((x, k.value(True, BOOL)) for x in guards if is_interior)
                inside()
            e.known.update(hoisted)

        e.lane, e.lanes = 1 << axis, lanes
        is_short = type(extent) is int and extent < lanes
        # One masked body halves the time to compile. Where masks are cheap it runs little slower.
        is_brief = (
            type(extent) is int and extent < (6 if guards else 16) * lanes and bool(guards or nest.cost > 16)
        )
        is_masked = processor().free_masks and not flags and not is_shuffled and is_brief
        if is_short or is_masked:
            with k.loop(begin, end, lanes) as e.loops[axis]:
                body(extent if is_short else end - e.loops[axis] if has_tail else None)
        elif guards or flags:
            with k.loop(begin, end, lanes) as e.loops[axis], e.scope():
                i, margin = e.loops[axis], k.value(0)
                for x in guards:
                    margin |= e.index(x.args[0] + min(0, ex.stride(x.args[0], axis)) * (lanes - 1))
                for step in flags:
                    margin |= e.index(step - 1)
                with k.when((margin | (end - i - lanes) if has_tail else margin) >= 0) as otherwise:
                    body(None, is_interior=True)
                    otherwise()
                    body(end - i if has_tail else None)
        else:
            whole = end - ((end - begin) & (lanes - 1)) if has_tail else end
            with k.loop(begin, whole, lanes) as e.loops[axis]:
                body(None)
            if has_tail:
                with k.loop(whole, end, lanes) as e.loops[axis]:
                    body(end - whole)
        e.lane, e.lanes, e.mask, e.flags_are_set = 0, 1, None, False


def compile_sort(
    module: Module, keys: Buffer, shape: Sequence[Index], order: Buffer, scratch: Buffer
) -> Launch:
    e, rows, length, count = KernelEmitter(module), ex.product(shape[:-1]), shape[-1], order.shape[-1]
    with e.each_unit([rows]) as (e.loops[0],):
        row = ex.loop(0)
        arguments = (
            e.address(keys, row * length),
            e.index(length),
            e.address(order, row * count),
            e.index(count),
        )
        if scratch.bytes == 0:
            e.k.call("tr_sort_few", None, *arguments)
        else:
            e.k.call("tr_sort", None, *arguments, e.address(scratch, row * length * 4))
    return e.finish(rows, rows * length * (4 if scratch.bytes == 0 else 40))
