"""Primitives that index by data, update in place or sort. Guards come first, so no kernel can fail."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core import dtypes, errors
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast, number, operate
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Store
from tailrace._src.native.lower.reductions import reduced, running
from tailrace._src.native.lower.shared_scatters import Updates, by_owner, in_pieces
from tailrace._src.native.lower.state import FREE_COST, Lowering, Shape, Value, index_of, rule, stored
from tailrace._src.native.lower.views import common_shape, detached, region, spread, view
from tailrace._src.primitives.array.gather import SCATTER
from tailrace._src.primitives.math.sums import scatter_margins, total_dtype

# An operand that costs more is stored first, as the loops that index it may not run in vectors.
_MOST_GATHERED_COST, _MOST_SCATTERED_COST = 4, 8


def _are_positions(lo: Lowering, index: Expr, n: Index) -> bool:
    """Whether indices come from sorting rows of at most `n` elements."""
    while index.op == "cast" and index.dtype in (dtypes.int32, dtypes.int64):
        index = index.args[0]
    length = lo.facts.get(("positions", index.buffer)) if index.op == "load" and not index.guard else None
    return length is not None and ex.is_nonnegative(n - length)


def _check_range(lo: Lowering, index: Value, n: Index) -> None:
    name = lo.node.primitive.name
    if not index.shape:
        low = high = lo.size(index)
    elif _are_positions(lo, index.expr, n):
        return
    else:
        # A scatter's loops are scalar, and have time to spare for cheap arithmetic.
        if lo.node.primitive is not SCATTER or index.expr.cost > FREE_COST:
            lo.before_reuse(index)
        position = index_of(index.expr)
        if all(ex.is_nonnegative(side, index.shape) for side in (position, n - 1 - position)):
            return
        if any(type(m) is not int and not index.expr.loops >> i & 1 for i, m in enumerate(index.shape)):
            # No indices pass the check. A read that needs no loop would still be made, ahead of the loop.
            index.expr = stored(lo.realize(index, afresh=True).buffer).expr
        if index.bounds is None:
            # Unsigned and narrow indices are widened, so that the bounds of no indices pass.
            dtype = dtypes.int32 if index.dtype is dtypes.int32 else dtypes.int64
            wide, axes = Value(dtype, index.shape, cast(index.expr, dtype)), range(len(index.shape))
            index.bounds = reduced(lo, wide, axes, "minimum").expr, reduced(lo, wide, axes, "maximum").expr
        low, high = map(index_of, index.bounds)
    lo.guard(
        [ex.nonnegative(low), operate("less", ex.as_expr(high), ex.as_expr(n))],
        lambda index, n: errors.invalid(f"{name}: index {index} is not in [0, {n})"),
        [ex.choose(ex.nonnegative(low), high, low), n],
    )


def _picked(lo: Lowering, x: Value, indices: Sequence[Value], axis: int) -> tuple[Shape, list[Index]]:
    """Return the shape that indices pick out of `x`, and where in `x` each element is."""
    middle = common_shape(lo, [index.shape for index in indices])
    for index, n in zip(indices, x.shape[axis:]):
        _check_range(lo, index, n)
    shape = x.shape[:axis] + middle + x.shape[axis + len(indices) :]
    loops, end = ex.own_indices(shape), axis + len(middle)
    found = [
        index_of(ex.reindexer(loops[axis:end])(spread(lo, index, middle))) if index.shape else lo.size(index)
        for index in indices
    ]
    return shape, [*loops[:axis], *found, *loops[end:]]


@rule("gather")
def _gather(lo: Lowering, x: Value, *indices: Value, axis: int) -> Value:
    shape, place = _picked(lo, x, indices, axis)
    if x.expr.cost > _MOST_GATHERED_COST and any(index.shape for index in indices):
        lo.realize(x)
    return detached(lo, view(x, shape, place), x)


def _keep_apart(lo: Lowering, x: Value, update: Value) -> None:
    """An update must not read the buffer that it changes, or all of that would have to be copied."""
    if x.buffer in update.expr.buffers:
        lo.realize(update, afresh=True)


def _update(lo: Lowering, x: Value, updates: Updates, combine: str) -> Value:
    values, place, ordered = updates
    buffer, address = lo.to_update(x), ex.flat(x.shape, place)
    value = values.expr if combine == "set" else operate(combine, ex.load(buffer, address), values.expr)
    lo.nest(values.shape, [Store(buffer, address, value)], ordered=tuple(ordered), updates=True)
    return stored(buffer)


@rule("scatter")
def _scatter(lo: Lowering, x: Value, values: Value, *indices: Value, axis: int, combine: str) -> Value | None:
    # Native code has only the addresses of strings, so Python must join or compare them.
    if x.dtype is dtypes.string and combine != "set":
        return None
    for index in indices:
        if index.shape:
            _keep_apart(lo, x, index)
    shape, place = _picked(lo, x, indices, axis)
    lo.expect(list(map(ex.same, shape, values.shape)))
    if not lo.node.outputs:
        return x  # Only its guards are due.
    # The place has no loop for an axis that it knows to be 1, so the updates must not have one either.
    if (known := tuple(m if type(m) is int else n for m, n in zip(shape, values.shape))) != values.shape:
        values = view(values, known, ex.own_indices(known))
    indexed = range(axis, axis + len(shape) - len(x.shape) + len(indices))
    # Duplicates keep the loops from running in vectors, so the arithmetic is done first.
    if values.expr.cost > _MOST_SCATTERED_COST and indexed.stop == len(shape):
        lo.realize(values)
    _keep_apart(lo, x, values)
    # The steps of a loop that is itself one of the indices never meet.
    updates = Updates(values, place, [i for i in indexed if ex.loop(i) not in place])
    margins = scatter_margins(
        x.dtype, ex.product(shape[axis : indexed.stop]), ex.product(values.shape), ex.product(x.shape)
    )
    is_long = ex.both(*map(ex.nonnegative, margins)) if combine == "add" else ex.truth(False)
    is_plain = ex.is_constant(is_long, False) or not updates.ordered
    if len(updates.ordered) == len(indexed):
        dtype = x.dtype if is_plain else total_dtype(x.dtype, None)
        if (result := in_pieces(lo, x, updates, combine, dtype)) is not None:
            return result
        updates = by_owner(lo, x, updates)
    return _update(lo, x, updates, combine) if is_plain else _add_without_drift(lo, x, updates, is_long)


def _add_without_drift(lo: Lowering, x: Value, updates: Updates, is_long: Expr) -> Value:
    """Add through wider totals if `is_long`. The other way's loops are empty, as a branch would copy `x`."""
    values, place, ordered = updates
    flag = 1 if ex.is_constant(is_long, True) else lo.define(cast(is_long, dtypes.int64), nonnegative=True)
    size, wide = ex.product(x.shape) * flag, total_dtype(x.dtype, None)
    buffer, totals, address = lo.to_update(x), Buffer(wide, [size]), ex.flat(x.shape, place)
    totals.is_mutable = True

    def add(target: Buffer, times: Index) -> None:
        extents = [n * times if i == ordered[0] else n for i, n in enumerate(values.shape)]
        value = operate("add", ex.load(target, address), cast(values.expr, target.dtype))
        lo.nest(extents, [Store(target, address, value)], ordered=tuple(ordered), updates=True)

    each = ex.flat([size])
    lo.nest([size], [Store(totals, each, cast(ex.load(buffer, each), wide))])
    add(totals, flag)
    lo.nest([size], [Store(buffer, each, cast(ex.load(totals, each), x.dtype))], updates=True)
    if flag != 1:
        add(buffer, 1 - flag)
    return stored(buffer)


@rule("update_slice")
def _update_slice(lo: Lowering, x: Value, update: Value, start: Shape, step: Shape, add: bool) -> Value:
    place = region(lo, x.shape, start, update.shape, step)
    if not lo.node.outputs:
        return x  # Only its guards are due.
    _keep_apart(lo, x, update)
    return _update(lo, x, Updates(update, place, ()), "add" if add else "set")


@rule("nonzero")
def _nonzero(lo: Lowering, mask: Value) -> Value:
    lo.before_reuse(mask)
    (n,) = mask.shape
    counts = running(lo, Value(dtypes.int64, mask.shape, cast(mask.expr, dtypes.int64)), 0, "add")
    total = lo.define(ex.load(lo.realize(counts).buffer, n - 1, ex.nonnegative(n - 1)), nonnegative=True)
    # What is false goes to one more place at the end.
    buffer = Buffer(dtypes.int64, [total + 1])
    address = ex.choose(mask.expr, ex.as_index(counts.expr) - 1, total)
    lo.nest([n], [Store(buffer, address, ex.as_expr(ex.flat([n])))], ordered=(0,), updates=True)
    return stored(buffer, [total]) if n != 0 else Value(dtypes.int64, (0,), number(0, dtypes.int64))
