"""Writes a nest's loops as its schedule says. Nothing here makes a choice."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.codegen.emit import Emitter, combined
from tailrace._src.native.codegen.gemm.tiles import transpose_function
from tailrace._src.native.codegen.long_sums import LongSums, may_drift
from tailrace._src.native.codegen.scalars import storage_type, value_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import stencils
from tailrace._src.native.ir.arithmetic import identity
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Nest
from tailrace._src.native.ir.schedule import Level, Mode
from tailrace._src.native.jit.builder import BOOL, F64, Int, Slot, T, V


class Span(NamedTuple):
    """The indices that a level runs over. There are `size` of them, or fewer in the last tile."""

    begin: Int
    end: Int
    size: Index | None


class LoopWriter:
    def __init__(self, e: Emitter, nest: Nest) -> None:
        assert nest.schedule
        self.e, self.k, self.nest, self.schedule = e, e.k, nest, nest.schedule
        # The current tile of each loop that is split.
        self.tiles: dict[int, Span] = {}
        self.sums: list[Slot] = []
        self.long_sums: LongSums | None = None
        # What an update reads may change in any iteration.
        own = set(nest.writes())
        self.hoistable = [x for x in nest.nodes if type(x) is Expr and own.isdisjoint(x.buffers) and x.cost]

    def span(self, axis: int) -> Span:
        extent = self.nest.extents[axis]
        return self.tiles.get(axis) or Span(0, self.e.index(extent), extent)

    def enter(self, level: Level, index: Int) -> None:
        """Be at the step of a level that starts at this index."""
        axis, _, step = level
        if step == 1:
            self.e.loops[axis] = index
        elif ex.is_multiple(self.nest.extents[axis], step):
            self.tiles[axis] = Span(index, index + step, step)
        else:
            self.tiles[axis] = Span(index, self.k.min(index + step, self.span(axis).end), step)

    def write(self, levels: Sequence[Level]) -> None:
        """Write these levels and the body."""
        e, k, nest = self.e, self.k, self.nest
        if nest.totals and not self.sums and all(level.axis in nest.reduced for level in levels):
            return self._reduce(levels)
        if not levels:
            return self._body()
        # This comes first, as what is hoisted would take registers from it.
        jammed = self._jam(levels[0].axis) if levels[0].mode is Mode.JAMMED else {}
        bound = sum(1 << axis for axis in e.loops)
        for x in self.hoistable:
            if x.loops and not x.loops & ~bound:
                e.value(x)
        (level, *rest), tiles = levels, dict(self.tiles)
        begin, end, size = self.span(level.axis)

        staged = self._stage(level.axis, rest[0].axis) if self.schedule.staged and len(rest) == 1 else {}

        def inside(index: Int) -> None:
            with e.scope():
                self.enter(level, index)
                for x, (tile, width) in staged.items():
                    start = (index - begin) * width - self.span(rest[0].axis).begin
                    e.staged[x] = tile.at(start, storage_type(x.dtype))
                for x, (tile, t) in jammed.items():
                    e.known[x] = tile.at(index * t.lanes, t).load(t)
                self.write(rest)
            self.tiles = dict(tiles)

        if level.mode is Mode.TRANSPOSED:
            self._transpose(level.axis, rest[0].axis)
        elif level.mode is Mode.INTERLEAVED:
            self._interleave(level.axis)
        elif level.mode is Mode.VECTOR:
            self._vector_loop(level, begin, end, lambda: self.write(rest))
        elif level.mode is Mode.UNROLLED:
            is_whole = level.axis not in tiles or ex.is_multiple(nest.extents[level.axis], ex.fixed(size))
            for offset in range(0, ex.fixed(size), level.step):
                index = begin + offset
                with contextlib.nullcontext() if is_whole else k.when(k.value(index) < end):
                    inside(index)
        else:
            with k.loop(begin, end, level.step) as index:
                inside(index)
        e.loops.pop(level.axis, None)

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

    def _interleave(self, axis: int) -> None:
        e, stores, steps = self.e, self.nest.stores, []
        for place in range(ex.fixed(self.nest.extents[axis])):
            e.loops[axis] = place
            with e.scope():
                steps.append([e.value(store.value) for store in stores])
        e.loops[axis] = 0
        with e.scope():
            for store, columns in zip(stores, zip(*steps)):
                e.store_rows(store, columns)

    def _reduce(self, levels: Sequence[Level]) -> None:
        k, nest, vector = self.k, self.nest, self.schedule.vector
        across_lanes = vector.step if vector and vector.axis in nest.reduced else 1
        drifting = [may_drift(total, nest, across_lanes) for total in nest.totals]
        for total, drifts in zip(nest.totals, drifting):
            dtype = total.value.dtype
            is_running_sum = nest.scan and total.combine == "add" and dtype.is_floating
            start = -0.0 if is_running_sum else identity(total.combine, dtype).number
            # A running sum shows every total, so it is wide throughout.
            t = F64 if drifts and nest.scan else value_type(dtype)
            self.sums.append(k.slot(start, t.times(vector.step if vector else 1)))
        if any(drifting) and not nest.scan:
            self.long_sums = LongSums(k, list(itertools.compress(self.sums, drifting)))
        self.write(levels)
        if self.long_sums:
            self.long_sums.finish()
        if not nest.scan:
            for total, slot in zip(nest.totals, self.sums):
                value = slot.get()
                while across_lanes > 1 and value.t.lanes > 1:
                    half = value.t.lanes // 2
                    value = combined(total, value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
                self.e.store(total, value)
        self.sums, self.long_sums = [], None

    def _jam(self, axis: int) -> dict[Expr, tuple[V, T]]:
        """Work out the stencils for the current tile of a loop. Return where step 0 would be, and a type."""
        e, (begin, _, size), extents, tiles = self.e, self.span(axis), list(self.nest.extents), {}
        count, extent = ex.fixed(size), extents[axis]
        if type(extent) is int:
            # The last tile overlaps the one before, so that all are whole.
            count = min(count, extent)
            begin = self.k.min(begin, extent - count) if extent % count else begin
            extents[axis] = extent - count + 1
        e.loops[axis] = begin
        with e.scope():
            for x in (x for x in self.nest.stencils if x.loops >> axis & 1):
                copies = stencils.shifted(x, axis, count, extent)
                apart = stencils.slide(x, axis) if type(extent) is int else None
                values = e.stencils(copies, stencils.unrolled(copies, apart, extents) if apart else ())
                e.known.update(zip(copies, values))
                # From the stack, one copy of the body serves all the steps.
                t = values[0].t
                tile = self.k.alloca(t, count, CACHE_LINE)
                for i, value in enumerate(values):
                    tile.at(i * t.lanes, t).store(value)
                tiles[x] = tile.at(begin * -t.lanes, t), t
        del e.loops[axis]
        return tiles

    def _transpose(self, down: int, across: int) -> None:
        ((target, address, load, _),) = self.nest.stores
        with self._at_corner(down, across):
            self._copy_tile(load, down, across, self.e.address(target, address), ex.stride(address, down))

    def _stage(self, down: int, across: int) -> dict[Expr, tuple[V, int]]:
        """Transpose the current tile of each staged load onto the stack. Return its address and width."""
        height, length = (ex.fixed(ex.upper_bound(self.span(axis).size or 0)) for axis in (down, across))
        staged = {}
        with self._at_corner(down, across):
            for x in self.schedule.staged:
                # With an odd number of lines, the rows fall into different sets of the cache.
                width = (-(-length * x.dtype.size // CACHE_LINE) | 1) * CACHE_LINE // x.dtype.size
                tile = self.k.alloca(storage_type(x.dtype), height * width, CACHE_LINE)
                if (step := ex.stride(x.address, down)) == 1:
                    self._copy_tile(x, down, across, tile, width)
                else:
                    with self.k.when(self.k.value(self.e.index(step or 0)).eq(1)) as otherwise:
                        with self.e.scope():
                            self._copy_tile(x, down, across, tile, width)
                        otherwise()
                        self._spread_tile(x, down, across, tile, width)
                staged[x] = tile, width
        return staged

    @contextlib.contextmanager
    def _at_corner(self, down: int, across: int) -> Iterator[None]:
        """Be at the first element of the current tile of two loops."""
        with self.e.scope():
            self.e.loops |= {axis: self.span(axis).begin for axis in (down, across)}
            yield
        del self.e.loops[down], self.e.loops[across]

    def _copy_tile(self, load: Expr, down: int, across: int, target: V, width: Index | None) -> None:
        e, rows, columns = self.e, self.span(down), self.span(across)
        reading, size = ex.stride(load.address, across), load.dtype.size
        assert reading is not None and width is not None
        source = e.address(load.buffer, load.address)
        sizes = rows.end - rows.begin, columns.end - columns.begin
        self.k.call(
            transpose_function(8 * size),
            None,
            target,
            source,
            *sizes,
            e.index(reading * size),
            e.index(width),
        )

    def _spread_tile(self, load: Expr, down: int, across: int, target: V, width: int) -> None:
        """Fill a tile with a load that is the same in every row."""
        e, k, t = self.e, self.k, storage_type(load.dtype)
        with e.scope():
            rows, columns = (span.end - span.begin for span in map(self.span, (down, across)))
            source, step = e.address(load.buffer, load.address), e.index(ex.stride(load.address, across) or 0)
        with k.loop(0, columns) as j:
            target.at(j, t).store(source.at(j * step, t).load(t))
        with k.loop(1, rows) as i:
            k.copy(target.at(i * width, t), target, columns * load.dtype.size)

    def _vector_loop(self, level: Level, begin: Int, end: Int, inside: Callable[[], None]) -> None:
        """Write the body with no masks for the interior, and with masks for the edges."""
        e, k, (axis, _, lanes) = self.e, self.k, level
        extent, borders = self.nest.extents[axis], self.nest.borders(axis, e.loops)
        has_tail = not ex.is_multiple(extent, lanes)
        flags = [step for step in self.nest.strides(axis) if step is not None and ex.is_flag(step)]

        def body(count: Int | None, is_interior: bool = False) -> None:
            # Those of outer loops have been hoisted, and are needed again at the edges.
            hoisted = {x: e.known[x] for x in borders if x in e.known}
            with e.scope():
                e.mask = None if count is None else k.first_lanes(k.min(count, lanes), lanes)
                e.flags_are_set = is_interior
                e.known.update((x, k.value(True, BOOL)) for x in borders if is_interior)
                inside()
            e.known.update(hoisted)

        e.lane, e.lanes = 1 << axis, lanes
        if type(extent) is int and extent < lanes:
            with k.loop(begin, end, lanes) as e.loops[axis]:
                body(extent)
        elif self.schedule.is_masked:
            with k.loop(begin, end, lanes) as e.loops[axis]:
                body(end - e.loops[axis] if has_tail else None)
        elif borders or flags:
            with k.loop(begin, end, lanes) as e.loops[axis], e.scope():
                i, margin = e.loops[axis], k.value(0)
                for (distance,) in (x.args for x in borders):
                    margin |= e.index(distance + min(0, ex.fixed(ex.stride(distance, axis))) * (lanes - 1))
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
