"""What a nest's stencils cost, and the tile of registers in which they are worked out."""

from __future__ import annotations

import math
from collections.abc import Callable

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import stencils
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Nest
from tailrace._src.native.ir.schedule import MOST_LANES
from tailrace._src.native.jit.target import has, processor

# Rough cycles for each tap: an operation, the loop with its test for borders, and the wait for a total.
_OPERATION, _TAP_LOOP, _LATENCY = 0.5, 2, 4
# A loop whose last step is partly empty has more code, and slower code for that step.
_RAGGED = 1.1
# Larger tiles gain little, and take longer to compile.
_MOST_JAMMED, _MOST_SLIDING, _MOST_TOTALS = 8, 14, 16
# What an extent that is not known is taken to be.
_TYPICAL = 200


def tap_cycles(nest: Nest, load_cycles: Callable[[Index], float]) -> float:
    """Return the cycles that a nest's stencils take for one step, given those of a load from an address."""
    cycles = 0.0
    for x in nest.stencils:
        moving, _ = stencils.per_tap([stencils.term_of(x)])
        loads = sum(load_cycles(y.address) for y in moving if y.op == "load")
        cycles += stencils.typical_taps(x) * max(loads, _OPERATION)
    return cycles


def jammable(nest: Nest, axis: int) -> bool:
    """Whether the stencils at several steps of a loop can share their tap loops, and some of their loads."""
    is_ragged = any(map(ex.loops_of, nest.extents))
    if nest.totals or nest.ordered or is_ragged:
        return False
    along = [x for x in nest.stencils if x.loops >> axis & 1]
    return bool(along) and not any(stencils.shaping_loops(x) >> axis & 1 for x in along)


def register_tile(nest: Nest, vector: int, lanes: int, jammed: int | None) -> tuple[int, int]:
    """Return how many steps of the vector loop and of the jammed one go together. A register has `lanes`."""
    heaviest = max(nest.stencils, key=stencils.typical_taps)
    if (
        jammed is not None
        and type(extent := nest.extents[jammed]) is int
        and stencils.slide(heaviest, jammed)
    ):
        return lanes, _sliding_height(extent, ex.fixed(stencils.extents_of(heaviest)[-1]))
    loads = [x for x in stencils.per_tap([stencils.term_of(heaviest)])[0] if x.op == "load"]
    is_product = stencils.term_of(heaviest).op == "multiply"
    # A fused multiply-add needs no register but its total and one factor.
    room = processor().registers - (0 if is_product and has("fma") else 3)

    def reads(x: Expr, width: int, height: int) -> int:
        is_own = jammed is not None and x.loops >> jammed & 1
        return (width if x.loops >> vector & 1 else 1) * (height if is_own else 1)

    def cycles(tile: tuple[int, int]) -> float:
        width, height = tile
        work = max(width * height, sum(reads(x, width, height) for x in loads)) * _OPERATION
        steps = _steps(nest.extents[vector], width * lanes)
        if jammed is not None:
            steps *= _steps(nest.extents[jammed], height)
        return steps * max(work + _TAP_LOOP, _LATENCY)

    widths = [1 << i for i in range((MOST_LANES // lanes).bit_length())]
    heights = range(1, 2 if jammed is None else _MOST_JAMMED + 1)
    tiles = [(w, h) for w in widths for h in heights if w * h + min(w, h) <= room and w * h <= _MOST_TOTALS]
    width, height = min(tiles, key=cycles)
    return width * lanes, height


def _sliding_height(extent: int, taps: int) -> int:
    """Return how many places share an unrolled row of taps. Each total and each weight takes a register."""
    most = min(_MOST_SLIDING, processor().registers - taps - 1, extent)
    return min(range(1, most + 1), key=lambda n: math.ceil(extent / n) * max(n + 1, _LATENCY / _OPERATION))


def _steps(extent: Index, step: int) -> float:
    if type(extent) is not int:
        # On average, half of the last step is wasted.
        return (_TYPICAL / step + 0.5) * (_RAGGED if step > 1 else 1)
    return math.ceil(extent / step) * (_RAGGED if extent % step else 1)
