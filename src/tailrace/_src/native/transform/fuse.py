"""Merges loop nests, so that what one computes the next uses from registers or from the cache.

A nest only ever moves up, and never past a step that can fail or has an effect. A product may move down, to
take a nest as its epilogue.
"""

from __future__ import annotations

import dataclasses

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Block, Buffer, Gemm, Kernel, Nest, Step, Store
from tailrace._src.native.ir.routines import Routine
from tailrace._src.native.ir.strips import Strips
from tailrace._src.native.transform import epilogues

# How far back a step looks for a place. It keeps the time linear.
_WINDOW = 48
# Beyond these, a nest spills registers and a kernel is slow to compile.
_MOST_COST, _MOST_STORES, _MOST_NESTS = 240, 12, 8
# Rows shorter than this are better vectorised across, in separate passes.
_LEAST_ROW = 32
# Rows live on the stack: each of at most the first size, and all within the second.
_MOST_ROW_BYTES, _ROOM_FOR_ROWS = 1 << 14, 1 << 16
# The steps besides nests that can be dropped if nothing reads their results.
_PURE = (Gemm, Routine, Strips, plan.CopyOnWrite, plan.Read, plan.ListPut)


class _Ordered:
    def __init__(self, step: Step) -> None:
        self.step, self.writes = step, set(step.writes())


def fuse(block: Block, merging: bool = True) -> None:
    """Fuse a block and those inside it, and drop what nothing reads."""
    _drop_dead(block)
    placed: list[_Ordered] = []
    for step in block.steps:
        for inner in step.blocks():
            fuse(inner, merging)
        if merging:
            _place(placed, step)
        else:
            placed.append(_Ordered(step))
    block.steps = [each.step for each in placed]
    _drop_dead(block)


def _place(placed: list[_Ordered], step: Step) -> None:
    is_check = isinstance(step, (plan.Guard, plan.Define, plan.ListQuery, plan.ListGet))
    if not (is_check or isinstance(step, (Nest, plan.Read))):
        return placed.append(_Ordered(step))
    needs = set(step.reads()) | set(step.writes() if isinstance(step, Nest) and step.updates else ())
    # Find the last step that this one must follow.
    floor = max(0, len(placed) - _WINDOW)
    last = len(placed) - 1
    while last >= floor:
        before = placed[last].step
        if before.barrier or not needs.isdisjoint(placed[last].writes):
            break
        if isinstance(before, plan.Assign) and (
            is_check or (isinstance(step, plan.Read) and step.cell is before.cell)
        ):
            break
        last -= 1
    if not isinstance(step, Nest) or step.is_tiny:
        # Checks, reads and scalars go as early as they can, so that they part no nests.
        return placed.insert(last + 1, _Ordered(step))
    if not step.updates:
        if _joins_a_product(placed, step, last):
            return
        for i in range(max(last, floor), len(placed)):
            if merged := _merged(placed[i].step, step, is_needed=i == last):
                placed[i] = _Ordered(merged)
                return
    placed.append(_Ordered(step))


def _joins_a_product(placed: list[_Ordered], nest: Nest, last: int) -> bool:
    """Make a nest the epilogue of the latest product that it reads, if it can be. It must follow `last`."""
    needs = set(nest.reads())
    for i in reversed(range(max(0, len(placed) - _WINDOW), len(placed))):
        product = placed[i].step
        if product.barrier:
            return False
        if isinstance(product, Gemm) and not needs.isdisjoint(placed[i].writes):
            break
    else:
        return False
    if not epilogues.can_follow(product, nest):
        return False
    epilogue = _as_one(product.epilogue, nest) if product.epilogue else nest
    # What else the nest needs, such as the factors of a normalisation, comes ahead of the product.
    passed = [each.step for each in placed[i + 1 : last + 1]]
    if epilogue is None or not epilogues.can_follow(product, epilogue):
        return False
    for step in passed:
        is_update = isinstance(step, Nest) and step.updates
        if is_update or isinstance(step, (plan.Assign, plan.CopyOnWrite, plan.ListPut)):
            return False
        if not placed[i].writes.isdisjoint(step.reads()):
            return False
    product.epilogue = epilogue
    del placed[i]
    placed.insert(i + len(passed), _Ordered(product))
    return True


def _merged(earlier: Step, nest: Nest, is_needed: bool) -> Step | None:
    if isinstance(earlier, Nest):
        if earlier.is_tiny or earlier.updates or earlier.scan or nest.scan:
            return None
        # Unrelated nests gain nothing from each other's company, and would compete for the cache.
        if not is_needed and not _share_memory(earlier, nest):
            return None
        if one := _as_one(earlier, nest):
            return one
        earlier = Kernel([earlier], _row_depth(earlier))
    if not isinstance(earlier, Kernel) or not _fits_rows(earlier, nest):
        return None
    *others, last = earlier.nests
    one = _as_one(last, nest)
    return Kernel([*others, one] if one else [*others, last, nest], earlier.depth)


def _share_memory(a: Nest, b: Nest) -> bool:
    return any(not buffer.is_small for buffer in set(a.reads()) & set(b.reads()))


def _reduces_last(nest: Nest) -> bool:
    return nest.reduced == tuple(range(len(nest.extents) - len(nest.reduced), len(nest.extents)))


def _as_one(a: Nest, b: Nest) -> Nest | None:
    """Merge two nests over the same loops, if each element of `b` needs only the same one of `a`."""
    if a.extents != b.extents or a.cost + b.cost > _MOST_COST:
        return None
    if a.reduced != b.reduced and (a.stencils or b.stencils):
        return None
    if len(a.stores + a.totals + b.stores + b.totals) > _MOST_STORES:
        return None
    if a.reduced != b.reduced and ((a.reduced and b.reduced) or not (_reduces_last(a) and _reduces_last(b))):
        return None
    written = set(a.writes())
    values = {ex.load(store.buffer, store.address): store.value for store in a.stores}
    if any(x.buffer in written and x not in values for x in b.loads):
        return None
    b = b.mapped(ex.rewriter(values.get, lambda x: not written.isdisjoint(x.buffers)))
    return Nest(a.extents, a.stores + b.stores, a.totals + b.totals, a.reduced or b.reduced)


def _reads_across_rows(nest: Nest) -> bool:
    """Whether a nest, such as a vector times a matrix, is better vectorised along an outer loop."""
    last = len(nest.extents) - 1
    scattered = (x.address for x in nest.loads if ex.stride(x.address, last) not in (0, 1))
    return any(ex.stride(address, axis) == 1 for address in scattered for axis in range(last))


def _row_depth(nest: Nest) -> int:
    """Return how many outer loops a nest could share with others, or 0."""
    if not nest.reduced or not _reduces_last(nest) or _reads_across_rows(nest):
        return 0
    depth = nest.reduced[0]
    row = ex.product(nest.extents[depth:])
    return depth if (row >= _LEAST_ROW if isinstance(row, int) else not row.loops) else 0


def _row_of(nest: Nest, store: Store, depth: int) -> Index | None:
    """Return how many elements a store writes for each step of the outer loops, if they lie together."""
    kept = [axis for axis in range(len(nest.extents)) if not (store.combine and axis in nest.reduced)]
    if store.address != ex.flat([nest.extents[axis] for axis in kept], list(map(ex.loop, kept))):
        return None
    if ex.product(nest.extents[axis] for axis in kept) != ex.product(store.buffer.shape):
        return None
    return ex.product(nest.extents[axis] for axis in kept[depth:])


def _rows(kernel: Kernel) -> dict[Buffer, Index | None]:
    stores = ((nest, store) for nest in kernel.nests for store in nest.stores + nest.totals)
    return {store.buffer: _row_of(nest, store, kernel.depth) for nest, store in stores}


def _fits_rows(kernel: Kernel, nest: Nest) -> bool:
    """Whether a nest can run row by row after a kernel's others."""
    depth, rows = kernel.depth, _rows(kernel)
    outer = kernel.nests[0].extents[:depth]
    # A nest that makes one number for each row has little code.
    count = sum(1 if other.extents[depth:] else 0.25 for other in kernel.nests)
    if not depth or nest.scan or nest.extents[:depth] != outer or count >= _MOST_NESTS:
        return False
    if nest.extents[depth:] and _reads_across_rows(nest):
        return False
    if not _reduces_last(nest) or any(axis < depth for axis in nest.reduced):
        return False
    for load in nest.loads:
        if load.buffer in rows:
            if (row := rows[load.buffer]) is None:
                return False
            within = load.address - ex.flat(outer) * row
            if not all(ex.is_nonnegative(side, nest.extents) for side in (within, row - 1 - within)):
                return False
    return True


def _drop_dead(block: Block) -> set[Buffer]:
    """Drop the stores and steps whose results nothing reads. Return the buffers that the rest read."""
    live, steps = {y.buffer for y in block.results}, list[Step]()
    for step in reversed(block.steps):
        if isinstance(step, Kernel):
            outside, nests = set(live) & set(step.writes()), list[Nest]()
            for nest in reversed(step.nests):
                if kept := _live_part(nest, live):
                    nests.insert(0, kept)
                    live.update(kept.reads())
            if nests:
                steps.append(_with_rows(Kernel(nests, step.depth), outside) if nests[1:] else nests[0])
            continue
        if isinstance(step, _PURE) and live.isdisjoint(step.writes()):
            continue
        if isinstance(step, Gemm) and step.epilogue and not step.epilogue.schedule:
            step.epilogue = _live_part(step.epilogue, live)
            if step.epilogue:
                epilogues.finish(step, is_read_later=step.c in live)
        if remaining := _live_part(step, live) if isinstance(step, Nest) else step:
            steps.append(remaining)
            live.update(remaining.reads())
            for inner in remaining.blocks():
                live |= inner.captured()
    block.steps = steps[::-1]
    return live


def _live_part(nest: Nest, live: set[Buffer]) -> Nest | None:
    stores, totals = ([s for s in some if s.buffer in live] for some in (nest.stores, nest.totals))
    if len(stores + totals) == len(nest.stores + nest.totals):
        return nest
    if not stores and not totals:
        return None
    return dataclasses.replace(nest, stores=stores, totals=totals, reduced=nest.reduced if totals else ())


def _with_rows(kernel: Kernel, read_later: set[Buffer]) -> Kernel:
    """Shrink each buffer that only this kernel uses to one row."""
    start, room = ex.flat(kernel.nests[0].extents[: kernel.depth]), _ROOM_FOR_ROWS
    for buffer, row in _rows(kernel).items():
        is_own = buffer not in read_later
        if is_own and type(row) is int and (size := row * buffer.dtype.size) <= min(room, _MOST_ROW_BYTES):
            kernel.rows[buffer] = row
            room -= size

    def shortened(x: Expr) -> Expr | None:
        if x.op == "load" and x.buffer in kernel.rows:
            return ex.load(x.buffer, x.address - start * kernel.rows[x.buffer], visit(x.guard))
        return None

    def moved(stores: list[Store]) -> list[Store]:
        return [s._replace(address=s.address - start * kernel.rows.get(s.buffer, 0)) for s in stores]

    visit = ex.rewriter(shortened, lambda x: not x.buffers.isdisjoint(kernel.rows))
    nests = [nest.mapped(visit) for nest in kernel.nests]
    kernel.nests = [dataclasses.replace(n, stores=moved(n.stores), totals=moved(n.totals)) for n in nests]
    return kernel
