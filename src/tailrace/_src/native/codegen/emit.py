"""Writes expressions as instructions, for one element or for a vector of them along one loop."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.codegen import scalars, wide_lanes
from tailrace._src.native.codegen.scalars import from_storage, storage_type, to_storage, value_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import stencils
from tailrace._src.native.ir.arithmetic import identity
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Store
from tailrace._src.native.ir.schedule import MOST_SHUFFLED_STRIDE
from tailrace._src.native.jit.builder import BOOL, F64, I32, I64, Int, IRFunction, T, V
from tailrace._src.native.jit.target import processor

# Offsets below this leave room to be added up in lanes of 32 bits, and so do steps below the second number.
_NARROW, _NARROW_STEP = 1 << 30, 1 << 20
_AVX_BITS = 256


class Emitter:
    """Remembers what it has computed. Subclasses say where buffers and symbols come from."""

    def __init__(self, k: IRFunction) -> None:
        self.k = k
        self.known: dict[Any, Any] = {}
        # The index of each loop that is open. For the vector loop it is that of the first lane.
        self.loops: dict[int, Int] = {}
        # A bit for the vector loop, and the lanes that are in range, if not all are.
        self.lane, self.lanes = 0, 1
        self.mask: V | None = None
        # Whether the strides that are 0 or 1, as a size of 1 broadcasts or not, are known to be 1.
        self.flags_are_set = False
        # For each staged load, the address that index 0 of the vector loop would have in the current row.
        self.staged: dict[Expr, V] = {}
        self._zeros: dict[T, V] = {}

    def address(self, buffer: Buffer, index: Index) -> V:
        """Return the address of an element, given an index in which the vector loop is at its first lane."""
        raise NotImplementedError

    def outer(self, x: Expr) -> V | None:
        """Return an expression without loops, unless it is to be computed here."""
        raise NotImplementedError

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Forget at the end what is computed inside, as it may not have run."""
        count = len(self.known)
        yield
        while len(self.known) > count:
            self.known.popitem()

    def index(self, index: Index) -> Int:
        """Evaluate an index. Only the atoms that are not loops can make it a vector."""
        if type(index) is int:
            return index
        if index not in self.known:
            # Outer loops first, so that LLVM can hoist the partial sums.
            total: Int = 0
            for factors, count in sorted(ex.terms_of(index).items(), key=lambda term: self._depth(term[0])):
                total = total + functools.reduce(operator.mul, map(self._atom, factors), count)
            self.known[index] = total
        return self.known[index]

    def _depth(self, factors: tuple[Expr, ...]) -> int:
        loops = functools.reduce(operator.or_, (atom.loops for atom in factors), 0)
        return max((i for i, axis in enumerate(self.loops) if loops >> axis & 1), default=-1)

    def _atom(self, atom: Expr) -> Int:
        if atom.op == "loop":
            return self.loops[atom.axis]
        value = self.value(atom)
        return value if value.constant is None or value.t.lanes > 1 else value.constant

    def _step(self, index: Index) -> Index | None:
        return ex.stride(index, self.lane.bit_length() - 1) if ex.loops_of(index) & self.lane else 0

    def each_lane(self, index: Index, t: T = I64) -> V:
        """Evaluate an index for every lane, in a type that may be narrower."""
        k, step = self.k, self._step(index)
        if step is None:
            terms = [(map(self.value, factors), count) for factors, count in ex.terms_of(index).items()]
            total = sum(functools.reduce(operator.mul, factors, count) for factors, count in terms)
            return k.value(total).to(t)
        first = k.value(self.index(index)).to(t)
        if step == 0:
            return first
        if type(step) is int:
            return k.vector([i * step for i in range(self.lanes)], t) + first
        return k.vector(range(self.lanes), t) * k.value(self.index(step)).to(t) + first

    def value(self, x: Expr) -> V:
        """Evaluate an expression. It is a scalar unless it depends on the vector loop."""
        if x not in self.known:
            outer = None if x.loops else self.outer(x)
            self.known[x] = self._compute(x) if outer is None else outer
        return self.known[x]  # type: ignore[no-any-return]

    def _compute(self, x: Expr) -> V:
        k, first = self.k, x.args[0]
        match x.op:
            case "constant":
                return k.value(x.number, value_type(x.dtype))
            case "loop" | "index":
                return self.each_lane(ex.as_index(x))
            case "nonnegative":
                step = self._step(first)
                if type(step) is int and 0 < abs(step) < _NARROW_STEP:
                    # Narrow lanes are enough for the sign.
                    near = k.value(k.max(k.min(self.index(first), _NARROW), -_NARROW)).to(I32)
                    return k.vector([-i * step for i in range(self.lanes)], I32) <= near
                return self.each_lane(first) >= 0
            case "load" if x in self.staged:
                t, index = storage_type(x.dtype), self.loops[self.lane.bit_length() - 1]
                return from_storage(
                    k.load(self.staged[x].at(index, t), t.times(self.lanes), self.mask), x.dtype
                )
            case "load":
                return self._load(*x.args)
            case "stencil":
                return self.stencils([x])[0]
            case "cast" if first.op in ("loop", "index") and x.dtype in (dtypes.int32, dtypes.uint32):
                return self.each_lane(ex.as_index(first), value_type(x.dtype))
        # In the interior of a padded tensor the conditions are known, and the borders need no code.
        if x.op == "select" and (known := self.value(first).constant) is not None:
            return self.value(x.args[1 if known else 2])
        args = [self.value(arg) for arg in x.args]
        if x.dtype is dtypes.bool_ and x.op == "bitwise_and" and all(arg.constant for arg in args):
            return args[0]
        if x.op == "select" and x.dtype is dtypes.complex128:
            return wide_lanes.select(*args)
        lanes = max(arg.t.lanes for arg in args)
        args = [k.splat(arg, lanes) for arg in args]
        return scalars.compute(k, x.op, x.dtype, [arg.dtype for arg in x.args], args)

    def stencils(self, copies: Sequence[Expr], row: Sequence[tuple[int, Expr]] = ()) -> list[V]:
        """Evaluate stencils that differ only in their terms, in one set of loops.

        A `row` takes the place of the last loop: see `stencils.unrolled`.
        """
        k, first = self.k, copies[0]
        combine, t = first.args[0], value_type(first.dtype)
        t = t.times(self.lanes if first.loops & self.lane else 1)
        extents = list(map(self.index, stencils.extents_of(first)))
        owners, terms = zip(*(row or enumerate(map(stencils.term_of, copies))))
        # These may be stencils too, whose loops have the same names.
        for operand in stencils.per_tap(map(stencils.term_of, copies))[1]:
            self.value(operand)
        margins, unguarded = ([], []) if row else stencils.interior(terms, self.lane, self.lanes)
        totals = [k.slot(identity(combine, first.dtype).number, t) for _ in copies]

        def take(terms: Sequence[Expr]) -> None:
            with self.scope():
                sums = [total.get() for total in totals]
                for i, term in zip(owners, terms):
                    if combine == "add" and term.op == "multiply":
                        a, b = map(self.value, term.args)
                        sums[i] = k.fma(a, b, sums[i])
                    else:
                        operands = [sums[i], k.splat(self.value(term), t.lanes)]
                        sums[i] = scalars.compute(k, combine, first.dtype, [first.dtype] * 2, operands)
                for total, value in zip(totals, sums):
                    total.set(value)

        with contextlib.ExitStack() as loops:
            for axis, extent in enumerate(extents[:-1] if row else extents, ex.FIRST_TAP):
                self.loops[axis] = loops.enter_context(k.loop(0, extent))
                loops.callback(self.loops.pop, axis)
            loops.enter_context(self.scope())
            if margins:
                nearest = functools.reduce(operator.or_, (k.value(self.index(n)) for n in margins))
                otherwise = loops.enter_context(k.when(nearest >= 0))
                take(unguarded)
                otherwise()
            take(terms)
        return [total.get() for total in totals]

    def _zero_vector(self, t: T) -> V:
        """Return the address of a vector of zeros."""
        if t not in self._zeros:
            self._zeros[t] = self.k.alloca(t, align=CACHE_LINE)
            with self.k.at_entry():
                self._zeros[t].store(self.k.value(0, t))
        return self._zeros[t]

    def _load(self, buffer: Buffer, index: Index, guard: Expr | None) -> V:
        k, t, step = self.k, storage_type(buffer.dtype), self._step(index)
        wanted = None if guard is None else self.value(guard)
        if wanted is not None and wanted.constant is not None:
            if not wanted.constant:
                return k.value(0, value_type(buffer.dtype))
            wanted = None
        if step == 0 and (wanted is None or wanted.t.lanes == 1):
            return from_storage(k.load(self.address(buffer, index), t, wanted), buffer.dtype)
        t, is_wide = t.times(self.lanes), self._is_wide(buffer)
        if step == 1 and wanted is not None and wanted.t.lanes == 1 and not is_wide:
            # Choosing the address is cheaper than a mask, which many processors take lane by lane.
            address = k.select(wanted, self.address(buffer, index), self._zero_vector(t))
            return from_storage(k.load(address, t, self.mask), buffer.dtype)
        mask = self.mask if wanted is None else wanted if self.mask is None else wanted & self.mask

        def load(address: V, mask: V | None) -> V:
            if mask is not None and (wanted is not None or is_wide) and address.t.lanes == 1:
                mask = _safe_to_split(mask, t)
            return wide_lanes.load(address, self.lanes, mask) if is_wide else k.load(address, t, mask)

        if step == 1 or (self.flags_are_set and ex.is_flag(step)):
            found = load(self.address(buffer, index), mask)
        elif step == -1:
            backwards = range(self.lanes)[::-1]
            mask = None if mask is None else k.splat(mask, self.lanes).shuffle(backwards)
            found = load(self.address(buffer, index).at(1 - self.lanes, t), mask)
            found = wide_lanes.backwards(found) if is_wide else found.shuffle(backwards)
        elif is_wide:
            found = load(self._scattered(buffer, index, step), mask)
        elif mask is None and type(step) is int and 1 < step <= min(MOST_SHUFFLED_STRIDE, self.lanes):
            found = self._shuffled(self.address(buffer, index), t, step)
        else:
            found = k.load(self._scattered(buffer, index, step), t, mask)
        return from_storage(found, buffer.dtype)

    def _is_wide(self, buffer: Buffer) -> bool:
        return buffer.dtype is dtypes.complex128 and self.lanes > 1

    def _shuffled(self, start: V, t: T, step: int) -> V:
        lanes, span = self.lanes, (self.lanes - 1) * step + 1
        found = start.load(t)
        order = [i * step if i * step < lanes else 0 for i in range(lanes)]
        for offset in range(lanes, span, lanes):
            # The last vector overlaps the one before, so as to end on the last element.
            begin = min(offset, span - lanes)
            order = [
                lanes + i * step - begin if 0 <= i * step - offset < lanes else j for i, j in enumerate(order)
            ]
            found, order = found.shuffle(order, start.at(begin, t).load(t)), list(range(lanes))
        return found

    def _scattered(self, buffer: Buffer, index: Index, step: Index | None) -> V:
        """Return an address for each lane."""
        moving, t = ex.part(index, self.lane), storage_type(buffer.dtype)
        if type(step) is int and abs(step) * self.lanes < _NARROW // 4:
            offsets = self.k.vector([i * step for i in range(self.lanes)], I32)
            return self.address(buffer, index).at(offsets, t)
        is_short = type(buffer.bytes) is int and buffer.bytes < 2 * _NARROW and self._is_whole(index - moving)
        offsets = self.k.splat(self.each_lane(moving, I32 if is_short else I64), self.lanes)
        return self.address(buffer, index - moving).at(offsets, t)

    @staticmethod
    def _is_whole(rest: Index) -> bool:
        """Whether the other terms of an address are too small to cancel a large offset."""
        terms = ex.terms_of(rest).items()
        return all(abs(count) < _NARROW and all(a.op == "loop" for a in fs) for fs, count in terms)

    def store(self, store: Store, value: V) -> None:
        k, buffer, step = self.k, store.buffer, self._step(store.address)
        value = to_storage(value, buffer.dtype)
        if step == 0:
            return self.address(buffer, store.address).store(value)
        index = store.address
        target = self.address(buffer, index) if step == 1 else self._scattered(buffer, index, step)
        if self._is_wide(buffer):
            return wide_lanes.store(target, value, self.lanes, self.mask)
        k.store(target, k.splat(value, self.lanes), _safe_to_narrow(self.mask, value.t))

    def store_rows(self, store: Store, columns: Sequence[V]) -> None:
        """Store a short row for each lane, given a vector for each place in the rows."""
        k, buffer, lanes, count = self.k, store.buffer, self.lanes, len(columns)
        first, *others = (k.splat(to_storage(column, buffer.dtype), lanes) for column in columns)
        for start in range(0, count * lanes, lanes):
            rows, places = zip(*(divmod(start + i, count) for i in range(lanes)))
            vector = first.shuffle(rows)
            for place, column in enumerate(others, 1):
                order = [lanes + rows[i] if places[i] == place else i for i in range(lanes)]
                vector = vector.shuffle(order, column)
            mask = None if self.mask is None else self.mask.shuffle(rows)
            k.store(self.address(buffer, store.address + start), vector, _safe_to_narrow(mask, vector.t))

    def combine(self, total: Store, so_far: V, x: Expr) -> V:
        """Take an expression into a reduction."""
        dtype = total.value.dtype
        is_wide = dtype is dtypes.float32 and so_far.t.scalar == F64
        if is_wide:
            result = so_far + self.k.splat(self.value(x), so_far.t.lanes).to(F64)
        elif total.combine == "add" and x.op == "multiply" and dtype.is_floating and self.mask is None:
            return self.k.fma(self.value(x.args[0]), self.value(x.args[1]), so_far)
        else:
            result = combined(total, so_far, self.k.splat(self.value(x), so_far.t.lanes))
        return result if self.mask is None else self.k.select(self.mask, result, so_far)


def _safe_to_split(mask: V, t: T) -> V:
    """Hide a computed mask from LLVM, if its load takes several registers of AVX.

    Where LLVM finds only after the split that one register's mask is empty, it may load all of that register.
    """
    target = processor()
    if not target.is_x86 or target.free_masks or t.bits * t.lanes <= _AVX_BITS:
        return mask
    return _hidden(mask.k.splat(mask, t.lanes))


def _safe_to_narrow(mask: V | None, t: T) -> V | None:
    """Hide a mask from LLVM, if AVX-512 may narrow the integers as it stores them.

    Where LLVM knows that such a store has one lane, it stores that lane without narrowing it.
    """
    may_narrow = processor().free_masks and t.kind in "iu" and t.bits < 64
    return _hidden(mask) if mask is not None and may_narrow else mask


def _hidden(mask: V) -> V:
    bits = T("u", mask.t.lanes)
    return mask.k.opaque(mask.bits_as(bits).to(I64)).to(bits).bits_as(BOOL)


def combined(total: Store, a: V, b: V) -> V:
    name, dtype = total.combine, total.value.dtype
    if a.t.scalar == BOOL:
        return a | b if name == "maximum" else a & b
    return scalars.compute(a.k, name, dtype, [dtype, dtype], [a, b])
