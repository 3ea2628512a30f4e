"""Merges loop nests, so that what one computes the next uses from registers or from the cache.

A nest only ever moves up, and never past a step that can fail or has an effect.
"""

from __future__ import annotations

import dataclasses

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import (
    Assign,
    Block,
    Buffer,
    CopyOnWrite,
    Define,
    Gemm,
    Guard,
    Kernel,
    ListGet,
    ListPut,
    ListQuery,
    Nest,
    Read,
    Sort,
    Step,
    Store,
)

# How far back a step looks for a place. It keeps the time linear.
_WINDOW = 48
_MOST_COST, _MOST_STORES, _MOST_NESTS = 240, 12, 8
# Rows shorter than this are better vectorised across, in separate passes.
_LEAST_ROW = 32
_MOST_ROW_BYTES = 1 << 14


@dataclasses.dataclass
class _Ordered:
    step: Step

    def __post_init__(self) -> None:
        self.writes = set(self.step.writes())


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
    is_check = isinstance(step, (Guard, Define, ListQuery, ListGet))
    if not (is_check or isinstance(step, (Nest, Read))):
        placed.append(_Ordered(step))
        return
    needs = set(step.reads()) | set(step.writes() if isinstance(step, Nest) and step.updates else ())
    # Find the last step that this one must follow.
    floor = max(0, len(placed) - _WINDOW)
    last = len(placed) - 1
    while last >= floor:
        before = placed[last].step
        if before.barrier or not needs.isdisjoint(placed[last].writes):
            break
        if isinstance(before, Assign) and (is_check or (isinstance(step, Read) and step.cell is before.cell)):
            break
        last -= 1
    if isinstance(step, Nest) and not step.is_tiny:
        for i in range(max(last, floor), len(placed)) if not step.updates else ():
            if merged := _merged(placed[i].step, step, is_needed=i == last):
                placed[i] = _Ordered(merged)
                return
        placed.append(_Ordered(step))
    else:
        # Checks, reads and scalars go as early as they can, so that they part no nests.
        placed.insert(last + 1, _Ordered(step))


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
    if len(a.stores + a.totals + b.stores + b.totals) > _MOST_STORES:
        return None
    if a.reduced != b.reduced and ((a.reduced and b.reduced) or not (_reduces_last(a) and _reduces_last(b))):
        return None
    written = set(a.writes())
    values = {ex.load(store.buffer, store.address): store.value for store in a.stores}
    if any(x.args[0] in written and x not in values for x in b.loads):
        return None
    b = b.mapped(ex.rewriter(values.get, lambda x: not written.isdisjoint(x.buffers)))
    return Nest(a.extents, a.stores + b.stores, a.totals + b.totals, a.reduced or b.reduced)


def _reads_across_rows(nest: Nest) -> bool:
    """Whether a nest, such as a vector times a matrix, is better vectorised along an outer loop."""
    last = len(nest.extents) - 1
    for load in nest.loads:
        address = load.args[1]
        if ex.stride(address, last) not in (0, 1) and any(
            ex.stride(address, axis) == 1 for axis in range(last)
        ):
            return True
    return False


def _row_depth(nest: Nest) -> int:
    """Return how many outer loops a nest could share with others, or 0."""
    if not nest.reduced or not _reduces_last(nest) or _reads_across_rows(nest):
        return 0
    depth = nest.reduced[0]
    row = ex.product(nest.extents[depth:])
    return depth if (row >= _LEAST_ROW if type(row) is int else not row.loops) else 0


def _row_of(nest: Nest, store: Store, depth: int) -> Index | None:
    """Return how many elements a store writes for each step of the outer loops, if they lie together."""
    kept = [axis for axis in range(len(nest.extents)) if not (store.combine and axis in nest.reduced)]
    if store.address != ex.flat([nest.extents[axis] for axis in kept], list(map(ex.loop, kept))):
        return None
    if ex.product(nest.extents[axis] for axis in kept) != ex.product(store.buffer.shape):
        return None
    return ex.product(nest.extents[axis] for axis in kept[depth:])


def _rows(kernel: Kernel) -> dict[Buffer, Index | None]:
    return {
        s.buffer: _row_of(nest, s, kernel.depth) for nest in kernel.nests for s in nest.stores + nest.totals
    }


def _fits_rows(kernel: Kernel, nest: Nest) -> bool:
    """Whether a nest can run row by row after a kernel's others."""
    depth, rows = kernel.depth, _rows(kernel)
    outer = kernel.nests[0].extents[:depth]
    if not depth or nest.scan or nest.extents[:depth] != outer or len(kernel.nests) >= _MOST_NESTS:
        return False
    if nest.extents[depth:] and _reads_across_rows(nest):
        return False
    if not _reduces_last(nest) or any(axis < depth for axis in nest.reduced):
        return False
    for load in nest.loads:
        if load.args[0] in rows:
            if (row := rows[load.args[0]]) is None:
                return False
            within = load.args[1] - ex.flat(outer) * row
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
        if isinstance(step, (Gemm, Sort, CopyOnWrite, Read, ListPut)) and live.isdisjoint(step.writes()):
            continue
        if remaining := _live_part(step, live) if isinstance(step, Nest) else step:
            steps.append(remaining)
            live.update(remaining.reads())
            for inner in remaining.blocks():
                live |= inner.captured()
    block.steps = steps[::-1]
    return live


def _live_part(nest: Nest, live: set[Buffer]) -> Nest | None:
    stores, totals = (
        [store for store in some if store.buffer in live] for some in (nest.stores, nest.totals)
    )
    if len(stores + totals) == len(nest.stores + nest.totals):
        return nest
    reduced = nest.reduced if totals else ()
    return (
        dataclasses.replace(nest, stores=stores, totals=totals, reduced=reduced) if stores or totals else None
    )


def _with_rows(kernel: Kernel, read_later: set[Buffer]) -> Kernel:
    """Shrink each buffer that only this kernel uses to one row."""
    start, room = ex.flat(kernel.nests[0].extents[: kernel.depth]), 4 * _MOST_ROW_BYTES
    for buffer, row in _rows(kernel).items():
        if (
            buffer not in read_later
            and type(row) is int
            and row * buffer.dtype.size <= min(room, _MOST_ROW_BYTES)
        ):
            kernel.rows[buffer], room = row, room - row * buffer.dtype.size

    def shortened(x: Expr) -> Expr | None:
        if x.op == "load" and x.args[0] in kernel.rows:
            return ex.load(x.args[0], x.args[1] - start * kernel.rows[x.args[0]], visit(x.args[2]))
        return None

    def moved(stores: list[Store]) -> list[Store]:
        return [s._replace(address=s.address - start * kernel.rows.get(s.buffer, 0)) for s in stores]

    visit = ex.rewriter(shortened, lambda x: not x.buffers.isdisjoint(kernel.rows))
    nests = [nest.mapped(visit) for nest in kernel.nests]
    kernel.nests = [dataclasses.replace(n, stores=moved(n.stores), totals=moved(n.totals)) for n in nests]
    return kernel
