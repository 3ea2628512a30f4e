"""Chooses how a nest's loops run: which are joined, which is a vector, and their order."""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

from tailrace._src.native.codegen.emit import MOST_SHUFFLED_STRIDE
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Nest
from tailrace._src.native.jit.target import processor

# What an extent that is not known is taken to be, when costs are compared.
_TYPICAL = 200


class Schedule(NamedTuple):
    nest: Nest
    # The loops that the nest runs itself, outermost first. The reduced ones come last.
    order: list[int]
    # The vector loop, or None.
    axis: int | None
    lanes: int
    # Rough cycles for each element.
    cycles: float


def collapsed(nest: Nest, depth: int) -> Nest:
    """Join neighbouring loops that step through memory as one. The first `depth` stay."""
    for inner in range(len(nest.extents) - 1, depth, -1):
        outer, extent = inner - 1, nest.extents[inner]
        alike = all((outer in some) == (inner in some) for some in (nest.reduced, nest.ordered))
        bounded = any(ex.loops_of(n) >> outer & 3 for n in nest.extents)
        bare = any(store.value.op == "loop" for store in nest.stores + nest.totals)
        if alike and not bounded and not bare and ex.can_merge(nest.nodes, outer, inner, extent):
            extents = (*nest.extents[:inner], nest.extents[outer] * extent, *nest.extents[inner + 1 :])
            nest = dataclasses.replace(nest, extents=extents).without([outer])
    return nest


def _size(extent: Index) -> int:
    return extent if type(extent) is int else _TYPICAL


def _full_lanes(nest: Nest) -> int:
    values = [
        x for x in nest.nodes if type(x) is Expr and x.loops and x.op not in ("loop", "index", "nonnegative")
    ]
    sizes = {x.dtype.size for x in values} | {store.buffer.dtype.size for store in nest.stores + nest.totals}
    if 16 in sizes:
        return 1
    return processor().vector_bytes // (4 if 4 in sizes else max(sizes))


def _access_cycles(address: Index, axis: int, lanes: int, is_store: bool) -> float:
    step = ex.stride(address, axis)
    if step == 0:
        return 0
    if step == 1 or (not is_store and (step == -1 or ex.is_flag(step))):
        return 1 if is_store else 0.7
    if not is_store and type(step) is int and 1 < step <= MOST_SHUFFLED_STRIDE:
        return 1.2 * step
    return lanes * (2.5 if is_store else 1.3) + 6


def _option(nest: Nest, loops: list[int], axis: int | None, lanes: int) -> Schedule:
    kept = [i for i in loops if i not in nest.reduced and i != axis]
    reduced = [i for i in loops if i in nest.reduced and i != axis]
    if axis is not None:
        (reduced if axis in nest.reduced else kept).append(axis)
    order = kept + reduced
    # The work of the innermost loop, without what can be hoisted out of it.
    inside = sum(1 << i for i in order[-1:])
    varying = [x for x in nest.nodes if x.loops & inside]
    loads = [x for x in nest.loads if x.loops & inside]
    cycles = 0.5 * (ex.total_cost(varying) - len(loads)) + 1
    summed = math.prod(_size(nest.extents[i]) for i in nest.reduced) if not nest.scan else 1
    if axis is None:
        cycles += 0.5 * len(loads) + len(nest.stores)
        return Schedule(nest, order, None, 1, max(cycles, 3) if nest.totals else cycles)
    extent = _size(nest.extents[axis])
    lanes = min(lanes, 1 << (extent - 1).bit_length())
    cycles += sum(_access_cycles(x.args[1], axis, lanes, False) for x in loads)
    cycles += sum(_access_cycles(store.address, axis, lanes, True) for store in nest.stores)
    cycles += sum(_access_cycles(total.address, axis, lanes, True) / summed for total in nest.totals)
    if extent % lanes and not processor().free_masks:
        cycles += 2 * (len(loads) + len(nest.stores)) * lanes / max(extent, lanes)
    cycles *= math.ceil(extent / lanes) / extent
    if axis in nest.reduced:
        cycles += 10 * len(nest.totals) / summed
    # Several vectors at a time hide the latency of each step of a reduction.
    for _ in range(2 if type(nest.extents[axis]) is int else 1) if nest.totals else ():
        is_long = extent >= 2 * lanes and (extent % (2 * lanes) == 0 or extent >= 8 * lanes)
        if is_long and lanes < 64 and nest.cost * lanes < 48 * _full_lanes(nest):
            lanes *= 2
    return Schedule(nest, order, axis, lanes, cycles)


def schedule(nest: Nest, depth: int = 0) -> Schedule:
    """Plan the loops after the first `depth`."""
    nest = collapsed(nest, depth)
    loops, lanes = list(range(depth, len(nest.extents))), _full_lanes(nest)
    fixed = {*nest.ordered, *(nest.reduced if nest.scan else ())}
    fixed |= {i for i in loops if any(ex.loops_of(n) >> i & 1 for n in nest.extents)}
    options = [
        _option(nest, loops, axis, lanes) for axis in reversed(loops) if axis not in fixed and lanes > 1
    ]
    return min([*options, _option(nest, loops, None, 1)], key=lambda option: option.cycles)


def work(plan: Schedule) -> Index:
    """Return rough cycles for the whole nest."""
    # An extent that depends on a loop is at its largest in the first step.
    at_start = ex.reindexer([0] * len(plan.nest.extents))
    count = ex.product(map(at_start, plan.nest.extents))
    return ex.floor_divide(count * max(1, round(plan.cycles * 16)), 16)
