"""Chooses each nest's schedule: the loops to join, their order, the vector loop and the parallel ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Block, Buffer, Fork, Kernel, Nest, Store
from tailrace._src.native.ir.schedule import (
    MOST_LANE_BYTES,
    MOST_LANES,
    MOST_SHUFFLED_STRIDE,
    Level,
    Mode,
    Schedule,
)
from tailrace._src.native.jit.target import processor
from tailrace._src.native.transform.stencils import jammable, register_tile, tap_cycles

# What an extent that is not known is taken to be, when costs are compared.
_TYPICAL = 200
# LLVM's time grows faster than a function's length. Past this many instructions, tiny nests are kernels too.
_MOST_INLINED = 12_000
# An inlined nest is charged for its time only if its body costs more than this.
_LEAST_CHARGED = 20
# Outer loops are parallel until they have this many steps. An unknown count leaves this many loops inside.
_ENOUGH_UNITS, _INNER_LOOPS = 32, 2
# A unit of a vector loop has at least this many elements, which are whole cache lines.
_LEAST_UNIT = 16
# Rows that may be too few for the threads are cut into units of this many elements.
_PART_OF_A_ROW = 2048
# How many rows of a transposed result make a unit, and the shortest side that is worth squares. If a square
# covers whole cache lines, half that many rows are up to 1.6 times as fast.
_BAND, _LEAST_SIDE = 32, 8
# A nest with mixed layouts goes by tiles of this size, if it has enough elements. They live on the stack.
_TILE_HEIGHT, _TILE_LENGTH, _LEAST_TILED, _MOST_STAGED_BYTES = 64, MOST_LANES, 4096, 1 << 16

# Rough cycles: for a plain operation, for the chain of a scalar total, and to combine the lanes of a total.
_OPERATION, _CHAIN, _ACROSS_LANES = 0.5, 3, 10
# For a vector: a load, each vector of a shuffled load, and the start of a gather or a scatter.
_LOAD, _SHUFFLED, _GATHER_START = 0.7, 1.2, 6
# For each lane: a gather, a scatter, and an access with a mask where those are slow.
_GATHERED, _SCATTERED, _SLOW_MASK = 1.3, 2.5, 2
_TRANSPOSED_PER_CYCLE = 3
# The operands of a block that touches more bytes than the first come from the last-level cache, or from
# another core. One thread then gets about the second number of them in a cycle.
_CACHED_BYTES, _UNCACHED_BYTES_PER_CYCLE = 1 << 22, 8
# A reduction takes several vectors at a time while its body stays below this cost. A tail needs many steps.
_MOST_WIDENED_COST, _STEPS_FOR_A_TAIL = 48, 8
# An interleaved body is repeated for each place in a row. Beyond this cost in all, it is slow to compile.
_MOST_INTERLEAVED_COST = 400
# One masked body serves a loop of fewer vectors than this: with borders, and with a body of this cost.
_BRIEF_WITH_BORDERS, _BRIEF, _COSTLY = 6, 16, 16


def schedule(block: Block, room: int = _MOST_INLINED) -> int:
    """Give every nest in a block its schedule. Return how much more may be inlined into its driver."""
    touched = {buffer for step in block.steps for buffer in (*step.reads(), *step.writes())}
    is_uncached = _bytes(touched) > _CACHED_BYTES
    for i, step in enumerate(block.steps):
        if isinstance(step, Kernel):
            step.nests = [_scheduled(nest, step.depth) for nest in step.nests]
        elif isinstance(step, Nest) and step.is_tiny and room > 0:
            block.steps[i], size = _inlined(step)
            room -= size
        elif isinstance(step, Nest):
            block.steps[i] = nest = _scheduled(step, 0)
            if is_uncached:
                _count_memory(nest)
        for inner in step.blocks():
            if isinstance(step, Fork):
                schedule(inner)
            else:
                room = schedule(inner, room)
    return room


def _bytes(buffers: Iterable[Buffer]) -> int:
    return sum(buffer.bytes for buffer in buffers if type(buffer.bytes) is int)


def _count_memory(nest: Nest) -> None:
    """Raise a nest's work to the time that its operands take to arrive, so that threads share that too."""
    assert nest.schedule
    work, steps = nest.schedule.work, nest.most_steps(range(len(nest.extents)))
    if type(work) is int and type(steps) is int:
        size = sum(min(_bytes([x]), steps * x.dtype.size) for x in {*nest.reads(), *nest.writes()})
        nest.schedule = nest.schedule._replace(work=max(work, size // _UNCACHED_BYTES_PER_CYCLE))


def _inlined(nest: Nest) -> tuple[Nest, int]:
    """Schedule a tiny nest for the driver itself. Also return about how many instructions it adds."""
    count = ex.fixed(ex.product(nest.extents))
    work = count * nest.cost if nest.cost > _LEAST_CHARGED else 0
    # Each access also computes an address.
    size = nest.cost + len(nest.loads) + len(nest.writes())
    # One whole vector does a polynomial up to three times as fast as its scalars. A mask would cost the gain.
    if count > 1 and count.bit_count() == 1 and any(map(ex.is_call_in_loop, nest.nodes)):
        flat = nest.collapsed()
        if len(flat.extents) == 1 and flat.can_vectorise(0):
            flat.schedule = Schedule((Level(0, Mode.VECTOR, count),), work, is_inline=True)
            return flat, size
    levels = [Level(axis, Mode.UNROLLED) for axis in _ordered(nest, 0, None)]
    nest.schedule = Schedule(tuple(levels), work, is_inline=True)
    return nest, count * size


def _scheduled(nest: Nest, depth: int) -> Nest:
    nest = nest.collapsed(depth)
    nest.schedule = choose(nest, depth)
    return nest


def choose(nest: Nest, depth: int) -> Schedule:
    """Return the schedule that looks fastest. The first `depth` loops are shared with other nests."""
    axes = range(len(nest.extents))
    sides = nest.transposed_loops() if not depth and processor().is_x86 else None
    if sides and all(_size(nest.extents[axis]) >= _LEAST_SIDE for axis in sides):
        levels = [Level(axis, Mode.PARALLEL) for axis in axes if axis not in sides]
        band = _BAND // 2 if processor().vector_bytes >= CACHE_LINE and min(nest.item_sizes()) >= 4 else _BAND
        levels += [Level(sides[0], Mode.PARALLEL, band), *(Level(axis, Mode.TRANSPOSED) for axis in sides)]
        return Schedule(tuple(levels), ex.floor_divide(ex.product(nest.extents), _TRANSPOSED_PER_CYCLE))
    options = [_vectorised(nest, depth, axis) for axis in reversed(axes[depth:]) if nest.can_vectorise(axis)]
    options += [_scalar(nest, depth), *(() if depth else _tilings(nest))]
    options += _interleavings(nest, depth)
    order, vector, cycles, tiles, staged, is_interleaved = min(options, key=lambda option: option.cycles)
    levels = [vector if vector and vector.axis == axis else Level(axis) for axis in order]
    if is_interleaved:
        levels[-1] = Level(order[-1], Mode.INTERLEAVED)
    if vector and nest.stencils:
        levels = _in_registers(nest, levels, vector)
        vector = next(level for level in levels if level.mode is Mode.VECTOR)
    if tiles:
        levels = _in_tiles(nest, levels, tiles)
    elif depth:
        levels = [Level(axis, Mode.PARALLEL) for axis in range(depth)] + levels
    else:
        levels = _shared(nest, levels)
    # In sixteenths of a cycle, as an index has no fractions.
    work = ex.floor_divide(nest.most_steps(axes) * max(1, round(cycles * 16)), 16)
    is_masked = vector is not None and not is_interleaved and _is_masked(nest, levels, vector)
    return Schedule(tuple(levels), work, is_masked, staged=staged)


class _Option(NamedTuple):
    order: list[int]
    vector: Level | None
    # Rough cycles for each element.
    cycles: float
    # The outer levels of the last two loops, if those are split.
    tiles: tuple[Level, ...] = ()
    staged: tuple[Expr, ...] = ()
    is_interleaved: bool = False


def _size(extent: Index) -> int:
    return extent if type(extent) is int else _TYPICAL


def _ordered(nest: Nest, depth: int, vector: int | None) -> list[int]:
    """The reduced loops go last, and the vector loop last among its kind."""
    return sorted(range(depth, len(nest.extents)), key=lambda axis: (axis in nest.reduced, axis == vector))


def _innermost(nest: Nest, order: list[int]) -> tuple[float, list[ex.Expr]]:
    """Return the cycles of the arithmetic that cannot be hoisted out of the innermost loop, and its loads."""
    inside = sum(1 << axis for axis in order[-1:])
    loads = [x for x in nest.loads if x.loops & inside]
    return _OPERATION * (ex.total_cost(x for x in nest.nodes if x.loops & inside) - len(loads)) + 1, loads


def _scalar(nest: Nest, depth: int) -> _Option:
    order = _ordered(nest, depth, None)
    cycles, loads = _innermost(nest, order)
    cycles += _OPERATION * len(loads) + len(nest.stores) + tap_cycles(nest, lambda address: _CHAIN / 2)
    return _Option(order, None, max(cycles, _CHAIN) if nest.totals else cycles)


def _access_cycles(address: Index, axis: int, lanes: int, is_store: bool) -> float:
    step = ex.stride(address, axis)
    if step == 0:
        return 0
    if is_store:
        return 1 if step == 1 else lanes * _SCATTERED + _GATHER_START
    if step in (1, -1) or ex.is_flag(step):
        return _LOAD
    return _SHUFFLED * ex.fixed(step) if _is_shuffled(step) else lanes * _GATHERED + _GATHER_START


def _is_shuffled(step: Index | None) -> bool:
    return type(step) is int and 1 < step <= MOST_SHUFFLED_STRIDE


def _full_lanes(nest: Nest) -> int:
    sizes = nest.item_sizes()
    return processor().vector_bytes // (4 if 4 in sizes else max(sizes))


def _vectorised(nest: Nest, depth: int, axis: int, crossing: Sequence[Expr] = ()) -> _Option:
    order, extent, full = _ordered(nest, depth, axis), _size(nest.extents[axis]), _full_lanes(nest)
    lanes = min(full, 1 << (extent - 1).bit_length())
    summed = 1 if nest.scan else math.prod(_size(nest.extents[i]) for i in nest.reduced)
    cycles, loads = _innermost(nest, order)
    cycles += sum(_access_cycles(x.address, axis, lanes, False) for x in loads if x not in crossing)
    cycles += tap_cycles(nest, lambda address: _access_cycles(address, axis, lanes, False))
    cycles += len(crossing) * (_LOAD + lanes / _TRANSPOSED_PER_CYCLE)
    cycles += sum(_access_cycles(store.address, axis, lanes, True) for store in nest.stores)
    cycles += sum(_access_cycles(total.address, axis, lanes, True) / summed for total in nest.totals)
    # A complex128 is never shuffled, and takes a gather or a scatter for each of its parts.
    accesses: list[Expr | Store] = [*loads, *nest.stores]
    wide = (x.address for x in accesses if x.buffer.dtype.size > MOST_LANE_BYTES)
    cycles += sum(lanes * _SCATTERED for address in wide if ex.stride(address, axis) not in (0, 1, -1))
    if extent % lanes and not processor().free_masks:
        cycles += _SLOW_MASK * (len(loads) + len(nest.stores)) * lanes / max(extent, lanes)
    cycles *= math.ceil(extent / lanes) / extent
    if axis in nest.reduced:
        cycles += _ACROSS_LANES * len(nest.totals) / summed
    if nest.totals and not nest.stencils:
        # Several vectors at a time hide the latency of each step of a reduction.
        most = min(lanes * (4 if type(nest.extents[axis]) is int else 2), MOST_LANES)
        while lanes < most and nest.cost * lanes < _MOST_WIDENED_COST * full:
            is_one_step = processor().free_masks and lanes < extent <= most
            if extent % (2 * lanes) and extent < _STEPS_FOR_A_TAIL * lanes and not is_one_step:
                break
            lanes *= 2
    return _Option(order, Level(axis, Mode.VECTOR, lanes), cycles)


def _interleavings(nest: Nest, depth: int) -> Iterator[_Option]:
    """Yield the way to give each lane a short row, such as a pixel, if there is one."""
    order = list(range(depth, len(nest.extents)))
    if len(order) < 2 or not nest.can_interleave(*order[-2:]) or not nest.can_vectorise(rows := order[-2]):
        return
    count, extent, lanes = ex.fixed(nest.extents[-1]), _size(nest.extents[rows]), _full_lanes(nest)
    is_long = type(nest.extents[rows]) is not int or math.prod(map(_size, nest.extents)) >= _LEAST_TILED
    if is_long and extent >= 2 * lanes and nest.cost * count <= _MOST_INTERLEAVED_COST:
        cycles, _ = _innermost(nest, order)
        for load in nest.loads:
            sharers = 1 if load.loops >> order[-1] else count
            cycles += _access_cycles(load.address, rows, lanes, False) / sharers
        cycles += len(nest.stores) * _SHUFFLED * count
        yield _Option(order, Level(rows, Mode.VECTOR, lanes), cycles / lanes, is_interleaved=True)


def _in_registers(nest: Nest, levels: list[Level], vector: Level) -> list[Level]:
    """Give a nest's stencils a tile: several vectors, at several steps of the loop around the vector loop."""
    *outer, last = levels
    jammed = outer[-1].axis if last == vector and outer and jammable(nest, outer[-1].axis) else None
    lanes, height = register_tile(nest, vector.axis, vector.step, jammed)
    levels = [level._replace(step=lanes) if level == vector else level for level in levels]
    if jammed is None or height == 1:
        return levels
    return [*outer[:-1], Level(jammed, Mode.SERIAL, height), levels[-1], Level(jammed, Mode.JAMMED)]


def _tilings(nest: Nest) -> Iterator[_Option]:
    """Yield the ways to go by tiles of two loops, for a nest that reads along one and runs along another."""
    extents, axes = nest.extents, range(len(nest.extents))
    is_ragged = any(ex.loops_of(extents[axis]) for axis in axes if axis not in nest.reduced)
    if nest.scan or nest.ordered or is_ragged or math.prod(map(_size, extents)) < _LEAST_TILED:
        return
    sides = [axis for axis in axes if _size(extents[axis]) >= _LEAST_SIDE and nest.can_vectorise(axis)]
    for down, across in itertools.permutations(sides, 2):
        crossing = nest.crossing_loads(down, across)
        if not crossing or (tiles := _tiles(nest, down, across, sum(x.dtype.size for x in crossing))) is None:
            continue
        order, vector, cycles, *_ = _vectorised(nest, 0, across, crossing)
        order = [*(axis for axis in order if axis not in (down, across)), down, across]
        # Squares need masks, which only x86 has. Elsewhere the tiles still keep the lines in the cache.
        yield _Option(order, vector, cycles, tiles, tuple(crossing) if processor().is_x86 else ())


def _tiles(nest: Nest, down: int, across: int, item_bytes: int) -> tuple[Level, ...] | None:
    """Return the levels that cut two loops into tiles, if the reduced loops can stay innermost."""
    if all((axis in nest.reduced) == bool(nest.reduced) for axis in (down, across)):
        length, tiles = _TILE_LENGTH, [Level(across, Mode.SERIAL, _TILE_LENGTH)]
    elif nest.reduced == (across,) and (extent := ex.upper_bound(nest.extents[across])):
        length, tiles = extent, []
    else:
        return None
    height = _TILE_HEIGHT
    while height * max(length, _TILE_LENGTH) * item_bytes > _MOST_STAGED_BYTES:
        height //= 2
    return (Level(down, Mode.SERIAL, height), *tiles) if height >= _LEAST_SIDE else None


def _in_tiles(nest: Nest, levels: list[Level], tiles: Sequence[Level]) -> list[Level]:
    """Put the tiles around the last two levels. Threads share all that is outside those and not reduced."""
    outer = [x if x.axis in nest.reduced else x._replace(mode=Mode.PARALLEL) for x in (*levels[:-2], *tiles)]
    return outer + levels[-2:]


def _shared(nest: Nest, levels: list[Level]) -> list[Level]:
    """Make the outer levels parallel, until they give threads enough units."""
    parallel: list[Level] = []
    for axis, mode, step in levels:
        if axis in nest.reduced or axis in nest.ordered:
            break
        if mode is Mode.VECTOR and parallel:
            is_long = type(n := nest.extents[axis]) is int and n >= 2 * _PART_OF_A_ROW
            is_few = all(type(nest.extents[level.axis]) is int for level in parallel)
            if is_long or (is_few and type(n) is not int and not ex.loops_of(n)):
                return [*parallel, Level(axis, Mode.PARALLEL, _PART_OF_A_ROW), *levels[len(parallel) :]]
            break
        if mode is Mode.VECTOR:
            return [Level(axis, Mode.PARALLEL, max(step, _LEAST_UNIT)), *levels]
        parallel.append(Level(axis, Mode.PARALLEL, step))
        units = ex.product(ex.ceil_divide(nest.extents[level.axis], level.step) for level in parallel)
        if units >= _ENOUGH_UNITS if type(units) is int else len(levels) - len(parallel) <= _INNER_LOOPS:
            break
    return parallel + levels[len(parallel) :]


def _is_masked(nest: Nest, levels: list[Level], vector: Level) -> bool:
    """One masked body halves the time to compile. Where masks are cheap it runs little slower."""
    extent, steps = nest.extents[vector.axis], nest.strides(vector.axis)
    if not processor().free_masks or type(extent) is not int:
        return False
    if any(ex.is_flag(step) or _is_shuffled(step) for step in steps):
        return False
    if nest.borders(vector.axis, (level.axis for level in levels[: levels.index(vector)])):
        return extent < _BRIEF_WITH_BORDERS * vector.step
    return nest.cost > _COSTLY and extent < _BRIEF * vector.step
