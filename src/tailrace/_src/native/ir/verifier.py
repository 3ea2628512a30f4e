"""Checks the rules that code generation relies on. It runs after each stage if TAILRACE_VERIFY is set."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import stencils
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.ir.plan import (
    Block,
    Buffer,
    Fork,
    Gemm,
    If,
    Kernel,
    Loop,
    Merge,
    Nest,
    Step,
    leaves,
    may_overwrite,
)
from tailrace._src.native.ir.schedule import MOST_LANES, Level, Mode
from tailrace._src.native.ir.strips import Strips


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise AssertionError(f"A plan breaks the rule that {rule}.")


class Verifier:
    """A scope holds the symbols that are defined at some point, and the buffers whose contents are there."""

    def __init__(self, stage: str) -> None:
        self.is_placed = stage == "placed"
        self.is_scheduled = stage in ("scheduled", "placed")
        self._borrowed: set[Any] = set()

    def plan(self, arguments: Sequence[Merge], block: Block) -> None:
        self._block(block, set(leaves(arguments)), block.arena)

    def _block(self, block: Block, scope: set[Any], arena: int) -> set[Any]:
        """Return the scope at the end of a block."""
        self._release(block.dying.get(-1, ()), scope)
        made = set[Buffer]()
        for i, step in enumerate(block.steps):
            self._step(step, scope, arena)
            made.update(step.writes())
            self._release(block.dying.get(i, ()), scope)
        self._use(leaves(block.results), scope)
        self._release(block.dying.get(len(block.steps), ()), scope)
        _require(all(buffer.storage != "heap" for buffer in made & scope), "every heap block is released")
        return scope

    def _release(self, buffers: Iterable[Buffer], scope: set[Any]) -> None:
        _require(scope.issuperset(buffers), "a heap block is released once")
        scope.difference_update(buffers)

    def _use(self, operands: Iterable[Any], scope: set[Any], loops: int = 0) -> None:
        operands = list(operands)
        for x in operands:
            is_bound = not getattr(x, "loops", 0) >> loops
            _require(is_bound, "an expression uses only the loops around it")
        for x in ex.walk(operands):
            if type(x) is Expr and x.op == "symbol":
                _require(x in scope, "a symbol is defined before it is used")
            elif type(x) is Expr and x.op == "load":
                operands.append(x.buffer)
        for x in operands:
            # Nothing needs to write an empty buffer.
            if type(x) is Buffer and x.kind == "local" and x.bytes != 0:
                _require(x in scope, "a buffer is read after it is written, and while it has its memory")

    def _make(self, outcomes: Iterable[Any], scope: set[Any], arena: int) -> None:
        for y in outcomes:
            if type(y) is Buffer and y not in scope:
                _require(y.storage or not self.is_placed, "every buffer has storage")
                if y.storage == "arena":
                    _require(y.place + ex.fixed(y.bytes) <= arena, "the arena holds its buffers")
                    scope -= {x for x in scope - self._borrowed if _overlap(x, y)}
            _require(type(y) is not Buffer or y.kind == "local", "only an assignment writes outside the plan")
            scope.add(y)

    def _step(self, step: Step, scope: set[Any], arena: int) -> None:
        if isinstance(step, Kernel):
            shared = step.nests[0].extents[: step.depth]
            scope.update(step.rows)
            for nest in step.nests:
                is_alike = nest.extents[: step.depth] == shared
                _require(is_alike and all(i >= step.depth for i in nest.reduced), "a kernel shares its rows")
                self._nest(nest, scope, arena, step.depth)
            scope.difference_update(step.rows)
        elif isinstance(step, Nest):
            self._nest(step, scope, arena, 0)
        else:
            skipped = (*step.written_fields, "carries", "collection", "branches", "arguments", "b")
            skipped += ("scratch", "turns") if isinstance(step, Strips) else ()
            operands = leaves(x for name, x in vars(step).items() if name not in skipped)
            self._use([*operands, *step.reads()], scope)
            self._blocks(step, scope, arena)
            self._make(step.outcomes(), scope, arena)
            for part in step.parts() if isinstance(step, Gemm) else ():
                self._step(part, scope, arena)
        # An output must not have taken the place of an operand that is still needed.
        kept = (x for x in step.reads() if not any(_replaces(step, x, y) for y in step.writes()))
        self._use(kept, scope)
        self._use((n for buffer in step.writes() for n in buffer.shape), scope)

    def _blocks(self, step: Step, scope: set[Any], arena: int) -> None:
        if isinstance(step, Loop):
            _check_landing(step.initial, step.carries)
            _check_landing(step.body.results, step.carries)
            self._make(leaves(step.carries), inner := set(scope), arena)
            after = self._block(step.body, inner, arena)
            # The next iteration reads the same things again. The carries' sizes outlast the loop.
            self._use(step.body.captured() & scope, after)
            scope.update(symbol for carry in step.carries for symbol in carry.symbols.values())
            scope -= {x for x in scope - after if x.storage == "arena"}
        elif isinstance(step, If):
            for arm in step.branches:
                _check_landing(arm.results, step.outputs)
            ends = [self._block(arm, set(scope), arena) for arm in step.branches]
            scope -= {x for end in ends for x in scope - end if x.storage == "arena"}
        elif isinstance(step, Fork):
            for block, outputs in step.branches:
                _check_landing(block.results, outputs)
                # It has an arena of its own, so nothing that it makes disturbs what it borrows.
                self._borrowed = set(scope)
                self._block(block, set(scope), block.arena)
                self._borrowed = set()

    def _nest(self, nest: Nest, scope: set[Any], arena: int, depth: int) -> None:
        self._use([*nest.roots(), *nest.extents], scope, len(nest.extents))
        for store in nest.stores + nest.totals:
            _require(store.value.dtype is store.buffer.dtype, "a store has its buffer's dtype")
        _require(nest.totals or not nest.reduced, "only totals have reduced loops")
        self._make([x for x in nest.writes() if x not in scope or x.kind != "local"], scope, arena)
        if self.is_scheduled:
            check_schedule(nest, depth)


def _overlap(x: Any, y: Buffer) -> bool:
    in_arena = type(x) is Buffer and x.storage == "arena"
    return bool(in_arena and x.place < y.place + y.bytes and y.place < x.place + x.bytes)


def _replaces(step: Step, old: Buffer, new: Buffer) -> bool:
    return old.storage == new.storage == "arena" and old.place == new.place and may_overwrite(step, old, new)


def _check_landing(values: Sequence[Any], merges: Sequence[Merge]) -> None:
    given, wanted = ([x.buffer.dtype for x in some] for some in (values, merges))
    _require(given == wanted, "a block's results have the dtypes of the places where they land")


def check_schedule(nest: Nest, depth: int = 0) -> None:
    """Raise AssertionError unless a schedule gives the nest's result. A kernel shares `depth` loops."""
    assert nest.schedule, "A plan breaks the rule that every nest has a schedule."
    levels = nest.schedule.levels
    axes, modes = [level.axis for level in levels], [level.mode for level in levels]
    _require(set(axes) == set(range(len(nest.extents))), "the levels are the nest's loops")
    for axis in set(axes):
        _check_levels(nest, [level for level in levels if level.axis == axis])
        inside = axes[axes.index(axis) :]
        is_known = not any(ex.loops_of(nest.extents[axis]) >> other & 1 for other in inside)
        _require(is_known, "a loop is inside those that its extent depends on")
    is_reduced = [axis in nest.reduced for axis in axes]
    _require(is_reduced == sorted(is_reduced), "the reduced loops are innermost")
    in_order = [axis for axis in axes if axis in nest.ordered]
    _require(in_order == sorted(in_order), "the ordered loops keep their order")
    parallel = [level for level in levels if level.mode is Mode.PARALLEL]
    _require(list(levels[: len(parallel)]) == parallel, "the parallel levels are outermost")
    rows = [Level(axis, Mode.PARALLEL) for axis in range(depth)]
    _require(not depth or parallel == rows, "the parallel levels of a kernel are its shared loops")
    _require(modes.count(Mode.VECTOR) <= 1, "at most one level is a vector")
    _require(not (nest.schedule.is_inline and (parallel or depth)), "the driver has only one thread")
    if Mode.TRANSPOSED in modes:
        is_last = modes.index(Mode.TRANSPOSED) == len(modes) - 2 and Mode.VECTOR not in modes
        is_square = modes[-1] is Mode.TRANSPOSED and tuple(axes[-2:]) == nest.transposed_loops()
        _require(is_last and is_square, "the transposed levels are the last two, of a copy")
    if Mode.JAMMED in modes:
        is_tile = modes.index(Mode.JAMMED) == len(modes) - 1 and axes.count(axes[-1]) > 1
        _require(is_tile, "a jammed level is the last, and runs over a tile")
        is_alike = not any(stencils.shaping_loops(x) >> axes[-1] & 1 for x in nest.stencils)
        _require(is_alike, "jammed stencils have the same taps")
    if Mode.INTERLEAVED in modes:
        is_last = modes[-2:] == [Mode.VECTOR, Mode.INTERLEAVED] and axes.count(axes[-1]) == 1
        _require(is_last and nest.can_interleave(*axes[-2:]), "an interleaved level is a whole short row")
    if nest.schedule.staged:
        down, across = levels[-2:]
        _require(down.step == 1 and across.mode is Mode.VECTOR, "a staged tile is read in rows of vectors")
        _require(down.mode is Mode.SERIAL and not depth, "a staged tile belongs to one unit of one nest")
        is_crossing = set(nest.schedule.staged) <= set(nest.crossing_loads(down.axis, across.axis))
        _require(is_crossing, "a staged load lies along the last level but one")
        is_bounded = all(axes.count(axis) > 1 or ex.upper_bound(nest.extents[axis]) for axis in axes[-2:])
        _require(is_bounded, "a staged tile has a known size")


def _check_levels(nest: Nest, levels: Sequence[Level]) -> None:
    """Check the levels of one loop."""
    *tiles, (axis, mode, step) = levels
    for outer, inner in zip(tiles, levels[1:]):
        _require(outer.step > 1 and outer.step % inner.step == 0, "a tile is a whole number of steps")
        _require(outer.mode not in (Mode.VECTOR, Mode.TRANSPOSED), "a vector is not split")
        _require(inner.mode is not Mode.PARALLEL, "only a loop's first level is parallel")
    is_static = type(nest.extents[axis]) is int
    _require(is_static or levels[0].mode is not Mode.UNROLLED, "an unrolled level has a known length")
    if levels[0].mode is Mode.PARALLEL:
        is_free = axis not in nest.reduced + nest.ordered and not ex.loops_of(nest.extents[axis])
        _require(is_free, "the steps of a parallel level are independent")
    if mode is Mode.VECTOR:
        _require(nest.can_vectorise(axis), "the lanes of a vector are independent")
        _require(1 < step <= MOST_LANES and step.bit_count() == 1, "a vector has a power of two of lanes")
    else:
        _require(step == 1, "a loop's last level visits every index")
